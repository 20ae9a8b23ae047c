"""Per-sample gradients of linear layers, from one forward pass.

A linear layer with input a and output gradient g has the weight gradient g ⊗ a
(Goodfellow, "Efficient per-example gradient computations", 2015).
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .factors import Block

TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4}  # relative, against autograd


class Trace(TorchFunctionMode):
    """Records the linear layers that use ``weights``, and keeps float64 in float64."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights, self.dtype = weights, next(iter(weights.values())).dtype
        self.names = {id(weight): name for name, weight in weights.items()}
        # By name of parameter: the layer's input (None for its bias) and its output.
        self.layers: dict[str, tuple[Tensor | None, Tensor]] = {}
        self.sigmoid_input: Tensor | None = None  # of the last sigmoid
        self.retained = 0  # floats in the graph
        self.shapes: set[torch.Size] = set()  # of every result

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is functional.embedding:  # a table brings its indices as floats
            args = (args[0].long(), *args[1:])
        elif func in (torch.sigmoid, Tensor.sigmoid, torch.special.expit) and args:
            self.sigmoid_input = args[0]
        result = func(*args, **(kwargs or {}))
        if not isinstance(result, Tensor):
            return result
        self.retained += result.numel() * result.requires_grad
        self.shapes.add(result.shape)
        if func is functional.linear and len(args) == 3:
            return self._record(result, *args)
        if func is torch.baddbmm and len(args) == 3:  # a packed ensemble's layer
            return self._record(result, args[1], args[2], args[0])
        return result.to(self.dtype) if result.dtype == torch.float32 else result

    def _record(self, z: Tensor, a: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        for parameter, factor in (weight, a), (bias, None):
            if id(parameter) in self.names:
                self.layers[self.names[id(parameter)]] = factor, z
        # An in-place activation must not overwrite z.
        return z.clone() if z.requires_grad else z

    def blocks(self, outputs: Tensor) -> dict[str, Block]:
        """The Jacobian's blocks for those parameters where it is an outer product.

        That fails for a layer used twice, tied, or fed a sequence or reordered rows.
        One test finds all of these: a random Jᵀv must match autograd's.
        """
        n, k = outputs.shape
        found = {
            name: (a, z)
            for name, (a, z) in self.layers.items()
            for weight in [self.weights[name]]
            if z.requires_grad
            and z.shape[:-1] == ((len(weight), n) if weight.ndim == 3 else (n,))
        }
        if not found:
            return {}
        ends = [z for _, z in found.values()]
        by_output = [gradients(column.sum(), ends) for column in outputs.T]
        v, expected = random_vjp(outputs, [self.weights[name] for name in found])

        blocks = {}
        for i, (name, (a, z)) in enumerate(found.items()):
            g = torch.stack([_by_row(each[i]) for each in by_output], dim=1)
            a = g.new_ones(n, g.shape[2], 1) if a is None else _by_row(a.detach())
            # nn.Linear keeps its weight as (out, in), a packed layer as (in, out).
            order = "oi" if z.ndim == 2 else "io"
            gv = torch.einsum("nk,nkmo->nmo", v, g)
            if agree([torch.einsum(f"nmo,nmi->m{order}", gv, a)], [expected[i]]):
                a = a[:, None].expand(-1, k, -1, -1)
                factors = {"o": g.flatten(0, 1), "i": a.flatten(0, 1).contiguous()}
                blocks[name] = Block(*(factors[side].numpy() for side in order))
        return blocks


def gradients(scalar: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    """Dense gradients, zero for a tensor that was not used. The graph is kept."""
    if not scalar.requires_grad:
        return [torch.zeros_like(tensor) for tensor in tensors]
    found = torch.autograd.grad(
        scalar, tensors, retain_graph=True, materialize_grads=True
    )
    return [gradient.detach().to_dense() for gradient in found]


def random_vjp(outputs: Tensor, tensors: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Random v, and Jᵀv by plain autograd: Freivalds' test for a faster way to J."""
    generator = torch.Generator().manual_seed(0)
    v = torch.randn(outputs.shape, generator=generator, dtype=outputs.dtype)
    return v, gradients((v * outputs).sum(), tensors)


def agree(actual: list[Tensor], expected: list[Tensor]) -> bool:
    """Whether two gradients differ by no more than the rounding of ``expected``."""
    a, b = (torch.cat([each.flatten() for each in side]) for side in (actual, expected))
    return len(a) == len(b) and bool(a.dist(b) <= TOLERANCE[b.dtype] * b.norm())


def _by_row(values: Tensor) -> Tensor:
    """(n, width) or (members, n, width), as (n, members, width) in float64."""
    return (values[:, None] if values.ndim == 2 else values.transpose(0, 1)).double()
