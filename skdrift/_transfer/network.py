"""A frozen copy of a module, and its exact Jacobian on one batch of rows."""

import contextlib
import copy
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .factors import Block, Factors
from .trace import Trace, gradients, mixed_gradients

Inputs = tuple[np.ndarray, ...]  # a module's arguments, each with one entry a row

_LOCK = threading.RLock()  # functional_call swaps a shared module's weights


@contextlib.contextmanager
def _differentiating() -> Iterator[None]:
    with _LOCK, torch.inference_mode(False), torch.enable_grad():
        yield


def snapshot(module: nn.Module) -> nn.Module:
    """A private copy of a module: on the CPU, in float64, in eval mode."""
    with _differentiating():
        # Tensors kept as plain attributes escape `to`, and may refuse to be copied.
        loose = {
            id(value): value.detach().to(
                "cpu", torch.float64 if value.is_floating_point() else None, copy=True
            )
            for layer in module.modules()
            for value in vars(layer).values()
            if isinstance(value, Tensor)
        }
        module = copy.deepcopy(module, loose).cpu().double()
    module.eval()
    module.zero_grad()
    return module.requires_grad_()


class Network:
    """A function of chosen parameters, to be differentiated.

    Parameters
    ----------
    module : torch.nn.Module
        A :func:`snapshot`.
    parameters : str or sequence of str, optional
        Names of parameters or of submodules. By default, all.
    output : int, optional
        The one output to keep. By default, all.
    """

    def __init__(
        self,
        module: nn.Module,
        parameters: str | Sequence[str] | None = None,
        output: int | None = None,
    ) -> None:
        self.module, self.output = module, output
        self.names = _select(
            [name for name, _ in module.named_parameters()], parameters
        )
        self.link: str | None = None  # a torch function applied to the outputs

    @property
    def weights(self) -> dict[str, Tensor]:
        everything = dict(self.module.named_parameters())
        return {name: everything[name] for name in self.names}

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """The outputs, (n, k)."""
        with _LOCK, torch.no_grad():
            return self._forward(_tensors(inputs), Trace()).numpy()

    def factors(self, inputs: Inputs) -> Factors:
        """The Jacobian, with row i·k + j for output j of input i."""
        weights = self.weights
        with _differentiating():
            trace = Trace(weights.values())
            outputs = self._forward(_tensors(inputs), trace)
            blocks = trace.blocks(outputs, weights)
            if rest := {name: weights[name] for name in weights if name not in blocks}:
                for name, rows in self._by_row(inputs, outputs, rest).items():
                    blocks[name] = Block.of(rows.flatten(0, 1).numpy())
        return Factors([blocks[name] for name in weights])

    def probe(self, inputs: Inputs) -> tuple[int, int]:
        """Try a few rows. Return the number of outputs and the floats a row needs."""
        weights = self.weights
        few = tuple(values[[0, len(values) // 2, -1]] for values in inputs)
        with _differentiating(), torch.random.fork_rng(devices=[]):
            trace = Trace(weights.values())
            try:
                outputs = self._forward(_tensors(few), trace)
            except (RuntimeError, IndexError) as error:
                raise ValueError(
                    f"The model cannot take X, of shape {inputs[0].shape}. Give it the "
                    f"features that it was built for. It said: {error}"
                ) from error
            first, k = outputs[0].detach().numpy(), outputs.shape[1]
            beside_itself = self(tuple(values[[0, 0]] for values in few))[0]
            if not np.allclose(first, beside_itself, rtol=1e-4, equal_nan=True):
                raise ValueError(
                    "In eval mode, the model's output for a row is random or depends "
                    "on the other rows. Remove dropout that ignores `self.training`, "
                    "and let batch normalisation track running statistics."
                )
            blocks = trace.blocks(outputs, weights)
        dense = sum(weights[name].numel() for name in weights if name not in blocks)
        return k, k * (trace.floats // 3 + dense)

    def undo_squashing(self, inputs: Inputs) -> None:
        """If the module returns probabilities, return logits from now on."""
        with _differentiating():
            few = _tensors(tuple(values[[0, -1]] for values in inputs))
            outputs = self._forward(few, Trace())
        step: Any = outputs.grad_fn
        while step and re.search("View|queeze|Select|Copy", step.name()):
            step = step.next_functions[0][0]
        values = outputs.detach().numpy()
        if step and step.name().startswith("Sigmoid"):
            self.link = "logit"
        elif values.shape[1] > 1 and values.min() >= 0:
            self.link = "log" if np.allclose(values.sum(axis=1), 1) else None

    def _forward(
        self, inputs: Sequence[Tensor], trace: Trace, weights: dict | None = None
    ) -> Tensor:
        copies = tuple(values.clone() for values in inputs)  # it may work in place
        with trace:
            if weights:
                outputs = torch.func.functional_call(self.module, weights, copies)
            else:
                outputs = self.module(*copies)
        if isinstance(outputs, tuple | list):  # as in skorch, the first one counts
            outputs = outputs[0]
        outputs = outputs.reshape(len(inputs[0]), -1)
        if self.link:
            outputs = getattr(torch, self.link)(outputs.clamp(1e-300, 1 - 1e-16))
        return outputs if self.output is None else outputs[:, [self.output]]

    def _by_row(
        self, inputs: Inputs, outputs: Tensor, weights: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """The general path: every row's gradients, (n, k, ...) for each parameter."""

        def one_row(swapped: dict | None, *row: Tensor) -> Tensor:
            return self._forward([values[None] for values in row], Trace(), swapped)[0]

        tensors, wanted = _tensors(inputs), list(weights.values())
        fixed = {name: weight.detach() for name, weight in weights.items()}
        mix, truths = mixed_gradients(outputs, wanted)
        # vmap lacks recurrent layers and branches on the data, and gets PReLU wrong.
        with contextlib.suppress(RuntimeError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            with torch.no_grad():
                jacobian = torch.func.jacrev(one_row)
                found = torch.vmap(lambda *row: jacobian(fixed, *row))(*tensors)
            claims = [torch.tensordot(mix, found[name], 2) for name in weights]
            claim, truth = (_joined(each) for each in (claims, truths))
            if claim.dist(truth) <= 1e-7 * truth.norm():
                return found
        found = {name: mix.new_empty(mix.shape + w.shape) for name, w in fixed.items()}
        for i, row in enumerate(zip(*tensors, strict=True)):
            for j, value in enumerate(one_row(None, *row)):
                for name, each in zip(weights, gradients(value, wanted), strict=True):
                    found[name][i, j] = each
        return found


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _tensors(inputs: Inputs) -> list[Tensor]:
    return [torch.from_numpy(np.array(v, dtype=float, order="C")) for v in inputs]


def _select(names: list[str], wanted: str | Sequence[str] | None) -> list[str]:
    """The names that are wanted, or that lie in a wanted submodule."""
    if wanted is not None:
        chosen: set[str] = set()
        for prefix in [wanted] if isinstance(wanted, str) else wanted:
            matches = [name for name in names if f"{name}.".startswith(f"{prefix}.")]
            if not matches:
                raise ValueError(
                    f"`parameters` has {prefix!r}, which is no parameter or submodule "
                    f"of the model. Choose among {names}."
                )
            chosen.update(matches)
        names = [name for name in names if name in chosen]
    if not names:
        raise ValueError("There are no parameters to differentiate.")
    return names
