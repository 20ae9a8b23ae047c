"""A private copy of a module, and its outputs and Jacobian on one batch of rows."""

import contextlib
import copy
import re
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .factors import Block, Factors, Linearization
from .jacobian import Inputs, Sizes, take
from .trace import Trace, agree, gradients, random_vjp

_LOCK = threading.RLock()  # a pass changes the flags and weights of a shared module


def snapshot(module: nn.Module, double: bool = True) -> nn.Module:
    """A private, uncompiled copy of a module, on the CPU and in eval mode.

    It is in float64, unless ``double`` is false and the module holds no float64.
    """
    tensors = *module.parameters(), *module.buffers()
    double = double or any(each.dtype == torch.float64 for each in tensors)
    dtype = torch.float64 if double else torch.float32
    with _LOCK, torch.inference_mode(False):
        # Tensor attributes escape `to`, and those with a graph refuse to be copied.
        copies = {
            id(value): value.detach().to(
                "cpu", dtype if value.is_floating_point() else None, copy=True
            )
            for _, _, value in _tensor_attributes(module)
        }
        module = _uncompiled(copy.deepcopy(module, copies)).cpu()
        module = module.double() if double else module.float()
    module.eval()
    module.zero_grad()
    return module.requires_grad_()


@dataclass
class LinearizedNetwork:
    """A module as a function of its free parameters, to first order.

    Only the free parameters require gradients, so the layers before them build no
    graph, and one forward pass gives both the outputs and the Jacobian.
    """

    module: nn.Module  # a snapshot
    names: list[str]  # of the free parameters, as in named_parameters()
    output: int | None = None  # the one output to keep, or None for all
    link: str | None = None  # "log" or "logit", if the module returns probabilities
    integers: bool = False  # whether the module insists on integer inputs
    probed: tuple[list, Sizes] | None = None  # the last shapes probed, and the answer

    @classmethod
    def of(
        cls, module: nn.Module, parameters: str | Sequence[str] | None = None
    ) -> "LinearizedNetwork":
        """Free the named parameters and those of the named submodules, or else all."""
        every = list(module.named_parameters(remove_duplicate=False))
        free = {id(weight) for _, weight in every if parameters is None}
        for prefix in [parameters] if isinstance(parameters, str) else parameters or ():
            start = _uncompiled_name(prefix)
            matches = [w for n, w in every if _uncompiled_name(n).startswith(start)]
            if not matches:
                raise ValueError(
                    f"`parameters` has {prefix!r}, which is no parameter or submodule "
                    f"of the model. Choose among {[name for name, _ in every]}."
                )
            free.update(map(id, matches))
        if not free:
            raise ValueError("There are no parameters to differentiate.")
        return cls(module, [n for n, w in module.named_parameters() if id(w) in free])

    @property
    def weights(self) -> dict[str, Tensor]:
        """The free parameters."""
        every = dict(self.module.named_parameters())
        return {name: every[name] for name in self.names}

    @property
    def is_partly_frozen(self) -> bool:
        return len(self.names) < len(list(self.module.parameters()))

    def for_output(self, output: int) -> "LinearizedNetwork":
        """The same network with one output alone."""
        probed = self.probed and (self.probed[0], self.probed[1]._replace(outputs=1))
        return replace(self, output=output, probed=probed)

    def linearize(self, inputs: Inputs) -> Linearization:
        """The outputs and the Jacobian."""
        with self._differentiating() as weights:
            tensors, trace = self._tensors(inputs), Trace(weights)
            outputs = self._forward(tensors, trace)
            blocks = trace.blocks(outputs)
            if rest := {name: weights[name] for name in weights if name not in blocks}:
                for name, rows in self._per_row(tensors, outputs, rest).items():
                    blocks[name] = Block.of(rows.flatten(0, 1).double().numpy())
        factors = Factors([blocks[name] for name in weights])
        return Linearization(outputs.detach().numpy(), factors)

    def factors(self, inputs: Inputs) -> Factors:
        """The Jacobian alone."""
        return self.linearize(inputs).factors

    def probe(self, inputs: Inputs) -> Sizes:
        """Check the module on a few rows and measure it, once for each input shape."""
        shapes = [values.shape[1:] for values in inputs]
        if (probed := self.probed) is None or probed[0] != shapes:
            probed = self.probed = shapes, self._try(inputs)
        return probed[1]

    def find_link(self, inputs: Inputs) -> None:
        """If the module returns probabilities, return logits from now on."""
        with self._differentiating() as weights:
            few = self._tensors(take(inputs, np.array([0, -1])))
            outputs = self._forward(few, Trace(weights))
        step: Any = outputs.grad_fn
        while step and re.search("View|queeze|Select|Copy", step.name()):
            step = step.next_functions[0][0]
        values = outputs.detach().numpy()
        if step and step.name().startswith("Sigmoid"):
            self.link = "logit"
        elif values.shape[1] > 1 and values.min() >= 0:
            self.link = "log" if np.allclose(values.sum(axis=1), 1) else None

    def _try(self, inputs: Inputs) -> Sizes:
        """Measure three rows as floats, or failing that as integers such as tokens."""
        few, errors = take(inputs, np.array([0, len(inputs[0]) // 2, -1])), []
        for integers in self.integers, True:
            try:
                sizes = replace(self, integers=integers)._measure(few)
            except (RuntimeError, IndexError, AssertionError, TypeError) as error:
                errors.append(error)
                if not _are_whole(few):
                    break
            else:
                self.integers = integers
                return sizes
        raise ValueError(
            f"The model cannot take X, of shape {inputs[0].shape}. Give it the "
            f"features that it was built for. It said: {errors[0]}"
        ) from errors[0]

    def _measure(self, few: Inputs) -> Sizes:
        n = len(few[0])
        with self._differentiating() as weights, torch.random.fork_rng(devices=[]):
            tensors, trace = self._tensors(few), Trace(weights)
            outputs = self._forward(tensors, trace)
            alone = self._forward([each[[0] * n] for each in tensors], Trace(weights))
            rounding = 10 * torch.finfo(trace.dtype).eps * outputs.nan_to_num().abs()
            if not outputs[0].allclose(
                alone[0], 1e-4, 1e-8 + rounding.max().item(), True
            ):
                raise ValueError(
                    "In eval mode, the model's output for a row is random or depends "
                    "on the other rows. Remove dropout that ignores `self.training`, "
                    "and let batch normalisation track running statistics."
                )
            blocks = trace.blocks(outputs)
        stored = sum(weights[name].numel() for name in weights if name not in blocks)
        stored += sum(left[0].size + right[0].size for left, right in blocks.values())
        widths = [shape[1:].numel() for shape in trace.shapes if shape[:1] == (n,)]
        return Sizes(outputs.shape[1], stored, trace.retained // n, max([1, *widths]))

    @contextlib.contextmanager
    def _differentiating(self) -> Iterator[dict[str, Tensor]]:
        """Yield the free parameters, which alone require gradients meanwhile."""
        with (
            _LOCK,
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.device("cpu"),
            torch.autocast("cpu", enabled=False),
        ):
            flags = [(n, w, w.requires_grad) for n, w in self.module.named_parameters()]
            free = set(self.names)
            try:
                for name, weight, _ in flags:
                    weight.requires_grad_(name in free)
                yield {name: weight for name, weight, _ in flags if name in free}
            finally:
                for _, weight, flag in flags:
                    weight.requires_grad_(flag)
                # Hooks such as spectral_norm's leave a graph, which cannot be copied.
                for layer, name, value in _tensor_attributes(self.module):
                    if value.requires_grad:
                        vars(layer)[name] = value.detach()

    def _tensors(self, inputs: Inputs) -> list[Tensor]:
        if self.integers and not _are_whole(inputs):
            raise ValueError("The model takes integers, but X holds fractions.")
        dtype = torch.int64 if self.integers else self.weights[self.names[0]].dtype
        return [torch.tensor(np.ascontiguousarray(v), dtype=dtype) for v in inputs]

    def _forward(
        self, inputs: Sequence[Tensor], trace: Trace, weights: dict | None = None
    ) -> Tensor:
        """The outputs in float64, (n, k), with other ``weights`` if they are given."""
        copies = tuple(values.clone() for values in inputs)  # it may work in place
        with trace:
            if weights:
                result = torch.func.functional_call(self.module, weights, copies)
            else:
                result = self.module(*copies)
        outputs = _prediction(result).reshape(len(inputs[0]), -1).double()
        logits = trace.sigmoid_input if self.link == "logit" else None
        if logits is not None and logits.numel() == outputs.numel():
            outputs = logits.double().sigmoid().view_as(outputs)  # float32 rounds to 1
        if self.link:
            floor = 1e-300 if trace.dtype == torch.float64 else 1e-30
            outputs = getattr(torch, self.link)(outputs.clamp(floor, 1 - 1e-16))
        return outputs if self.output is None else outputs[:, [self.output]]

    def _per_row(
        self, inputs: list[Tensor], outputs: Tensor, weights: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """Per-sample gradients of any layer: (n, k, ...) for each parameter."""

        def one_row(swapped: dict | None, *row: Tensor) -> Tensor:
            batch = [values[None] for values in row]
            return self._forward(batch, Trace(weights), swapped)[0]

        wanted = list(weights.values())
        fixed = {name: weight.detach() for name, weight in weights.items()}
        v, expected = random_vjp(outputs, wanted)
        # vmap lacks recurrent layers and branches on the data, and gets PReLU wrong.
        with contextlib.suppress(RuntimeError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            with torch.no_grad():
                jacobian = torch.func.jacrev(one_row)
                found = torch.vmap(lambda *row: jacobian(fixed, *row))(*inputs)
            actual = [torch.tensordot(v.to(found[n]), found[n], 2) for n in weights]
            if agree(actual, expected):
                return found
        found = {name: w.new_empty(v.shape + w.shape) for name, w in fixed.items()}
        for i, row in enumerate(zip(*inputs, strict=True)):
            for j, value in enumerate(one_row(None, *row)):
                for name, each in zip(weights, gradients(value, wanted), strict=True):
                    found[name][i, j] = each
        return found


def _are_whole(inputs: Inputs) -> bool:
    return not any((values % 1).any() for values in inputs)


def _prediction(result: Any) -> Tensor:
    """A mapping's "logits", as in Hugging Face, or a tuple's first, as in skorch."""
    if isinstance(result, Mapping) and "logits" not in result:
        raise ValueError(
            f"The model returns {list(result)}, but no 'logits'. Use a model with a "
            "head, or wrap it in a module that returns its predictions as a tensor."
        )
    if isinstance(result, Mapping):
        return result["logits"]
    return result[0] if isinstance(result, tuple | list) else result


def _tensor_attributes(module: nn.Module) -> list[tuple[nn.Module, str, Tensor]]:
    """The tensors that are neither parameters nor buffers, and where they are."""
    return [
        (layer, name, value)
        for layer in module.modules()
        for name, value in vars(layer).items()
        if issubclass(type(value), Tensor)  # several times faster than isinstance
    ]


def _uncompiled(module: nn.Module) -> nn.Module:
    """Strip the wrappers of ``torch.compile``, at any depth and in place."""
    module = getattr(module, "_orig_mod", module)
    for name, child in module._modules.items():
        if child is not None and (plain := _uncompiled(child)) is not child:
            setattr(module, name, plain)
    return module


def _uncompiled_name(name: str) -> str:
    """A name without the wrappers of ``torch.compile``, and with a final dot."""
    return f"{name}.".replace("_orig_mod.", "")
