"""From a module's recipe to the built thing."""

import copy
import inspect
from typing import Any

import torch
from torch import nn

from .._training import Batch, evaluating
from .parameters import unknown_name
from .targets import Labels, Target

# Other names under which a constructor may ask for the widths.
SYNONYMS = {
    "n_features": ("in_features", "input_dim", "n_inputs"),
    "n_outputs": ("out_features", "output_dim"),
}


def build(recipe: Any, given: dict[str, Any], offered: dict[str, Any]) -> nn.Module:
    """Copy an instance, or call a class with ``given`` and what it asks of ``offered``."""
    if isinstance(recipe, nn.Module):
        if given:
            raise ValueError(
                f"module__{next(iter(given))} needs module to be a class, but it is an "
                f"instance. Pass module={type(recipe).__name__}."
            )
        return copy.deepcopy(recipe)
    if not callable(recipe):
        raise ValueError(
            "module must be a torch module with forward(x, t), as a class or an "
            f"instance, not {recipe!r}. Pass the time column as time_column=."
        )
    asked = inspect.signature(recipe).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in asked.values()):
        for name in given.keys() - asked.keys():
            known = [f"module__{parameter}" for parameter in asked]
            raise unknown_name(f"module__{name}", _name(recipe), known)
    for name, synonyms in SYNONYMS.items():
        offered = offered | dict.fromkeys(synonyms, offered[name])
    return recipe(**{k: v for k, v in offered.items() if k in asked} | given)


@torch.no_grad()
def check_shapes(module: nn.Module, batch: Batch, target: Target) -> None:
    """Try a few rows, which also builds lazy layers. Nothing may broadcast later."""
    x, t = batch.x, batch.t
    contract = (
        f"forward(x, t) gets x of shape (n, {x.shape[1]}), the encoded table without "
        f"its time, and t of shape (n, 1), and must return (n, {target.n_outputs}). "
        "To be given those widths, pass a class that takes n_features and n_outputs."
    )
    try:
        with evaluating(module):
            output = module(x, t)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"{_name(module)} failed: {error}. {contract}") from error
    allowed = [(len(x), target.n_outputs)]
    if target.n_outputs == 1:
        allowed += [(len(x),), (len(x), 1 + isinstance(target, Labels))]
    found = tuple(output.shape) if torch.is_tensor(output) else type(output).__name__
    if found not in allowed:
        raise ValueError(f"{_name(module)} returned {found} for n={len(x)}. {contract}")


def _name(recipe: Any) -> str:
    return getattr(recipe, "__name__", type(recipe).__name__)
