"""Builds a module from its class or instance, and checks that it can be trained."""

import copy
import inspect
from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from .._checks import unknown_name
from ..nn._protocol import evaluating
from .data import Batch
from .targets import Labels, Target

# Other names under which a constructor may ask for the widths.
SYNONYMS = {
    "n_features": ("in_features", "input_dim", "n_inputs"),
    "n_outputs": ("out_features", "output_dim"),
}


def build(factory: Any, routed: dict[str, Any], offered: dict[str, Any]) -> nn.Module:
    """Copy an instance, or call a class with ``module__*`` and the offers it takes."""
    if isinstance(factory, nn.Module):
        if routed:
            raise ValueError(
                f"{next(iter(routed))} needs module to be a class, but it is an "
                f"instance. Pass module={name_of(factory)}."
            )
        return _uncompiled(_copy(factory))
    module = _call(factory, routed, offered) if callable(factory) else None
    if not isinstance(module, nn.Module):
        raise ValueError(
            "module must be a torch module with forward(x, t), as a class or an "
            f"instance, not {factory!r}. Pass the time column as time_column=."
        )
    return _uncompiled(module)


def detach_attributes(module: nn.Module) -> None:
    """Cut loose what a hook, such as ``spectral_norm``, has left in the graph.

    Until then the module cannot be copied.
    """
    for part, name, value in _computed(module):
        setattr(part, name, value.detach())


def _computed(module: nn.Module) -> list[tuple[nn.Module, str, torch.Tensor]]:
    return [
        (part, name, value)
        for part in module.modules()
        for name, value in vars(part).items()
        if torch.is_tensor(value) and not value.is_leaf
    ]


def _copy(module: nn.Module) -> nn.Module:
    detached = {id(value): value.detach().clone() for *_, value in _computed(module)}
    return copy.deepcopy(module, detached)


def _uncompiled(module: nn.Module) -> nn.Module:
    """Without ``torch.compile``, which has no second derivatives."""
    module = getattr(module, "_orig_mod", module)
    vars(module).pop("_compiled_call_impl", None)
    for name, child in list(module.named_children()):
        if (plain := _uncompiled(child)) is not child:
            setattr(module, name, plain)
    return module


def check_routed(names: Collection[str], factory: Any) -> None:
    """Each ``route__name`` must name an argument of the class that it goes to."""
    asked = inspect.signature(factory).parameters
    if any(p.kind is p.VAR_KEYWORD for p in asked.values()):
        return
    for name in names:
        route, _, argument = name.partition("__")
        if argument not in {*asked, "param_groups"}:
            raise unknown_name(name, name_of(factory), [f"{route}__{a}" for a in asked])


def name_of(factory: Any) -> str:
    return getattr(factory, "__name__", type(factory).__name__)


def _call(factory: Any, routed: dict[str, Any], offered: dict[str, Any]) -> Any:
    check_routed(routed, factory)
    for name, synonyms in SYNONYMS.items():
        offered = offered | dict.fromkeys(synonyms, offered[name])
    asked = inspect.signature(factory).parameters
    arguments = {name: value for name, value in offered.items() if name in asked}
    arguments |= {name.removeprefix("module__"): v for name, v in routed.items()}
    try:
        return factory(**arguments)
    except TypeError as error:
        raise ValueError(
            f"{name_of(factory)} could not be built: {error}. Set its arguments as "
            "module__name=. It is given n_features and n_outputs if it names them."
        ) from error


@torch.no_grad()
def check_module(module: nn.Module, batch: Batch, target: Target) -> None:
    """Try a few rows, which also builds lazy layers. Nothing may broadcast later."""
    if not any(weights.requires_grad for weights in module.parameters()):
        raise ValueError(
            f"{name_of(module)} has no weights to train. Give it a layer with "
            "requires_grad=True."
        )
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
        raise ValueError(f"{name_of(module)} failed: {error}. {contract}") from error
    allowed: list[tuple] = [(len(x), target.n_outputs)]
    if target.n_outputs == 1:
        allowed.append((len(x),))
        if isinstance(target, Labels):
            allowed.append((len(x), 2))  # A logit for each of two classes.
    found = tuple(output.shape) if torch.is_tensor(output) else type(output).__name__
    if found not in allowed:
        raise ValueError(
            f"{name_of(module)} returned {found} for n={len(x)}. {contract}"
        )
