"""Watch a forward pass, and read weight gradients off its linear layers."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .factors import Block


class Trace(TorchFunctionMode):
    """Keeps a forward pass in float64, and records the linear layers that it meets.

    Parameters
    ----------
    watched : iterable of Tensor
        The parameters whose layers to record.
    """

    def __init__(self, watched: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self.watched = {id(parameter) for parameter in watched}
        # By id of parameter: the layer's input (None for its bias) and its output.
        self.layers: dict[int, tuple[Tensor | None, Tensor]] = {}
        self.floats = 0

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is functional.embedding:  # a table brings its indices as floats
            args = (args[0].long(), *args[1:])
        result = func(*args, **(kwargs or {}))
        if not isinstance(result, Tensor):
            return result
        self.floats += result.numel()
        if func is functional.linear and len(args) == 3:
            return self._record(result, *args)
        if func is torch.baddbmm and len(args) == 3:  # a packed ensemble's layer
            return self._record(result, args[1], args[2], args[0])
        return result.double() if result.dtype == torch.float32 else result

    def _record(self, z: Tensor, a: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        for parameter, factor in (weight, a), (bias, None):
            if id(parameter) in self.watched:
                self.layers[id(parameter)] = factor, z
        return z.clone()  # an in-place activation must not overwrite z

    def blocks(
        self, outputs: Tensor, parameters: dict[str, Tensor]
    ) -> dict[str, Block]:
        """The Jacobian's blocks for those parameters where it is an outer product.

        That fails for a layer used twice, tied, or fed a sequence or reordered rows.
        One test finds all of these: a random mix of the rows must match autograd's.
        """
        n, k = outputs.shape
        found = {
            name: self.layers[id(parameter)]
            for name, parameter in parameters.items()
            if id(parameter) in self.layers
            and self.layers[id(parameter)][1].shape[:-1]
            == ((len(parameter), n) if parameter.ndim == 3 else (n,))
        }
        if not found or not outputs.requires_grad:
            return {}
        ends = [z for _, z in found.values()]
        by_output = [gradients(column.sum(), ends) for column in outputs.T]
        mix, truths = mixed_gradients(outputs, [parameters[name] for name in found])

        blocks = {}
        for i, (name, (a, z)) in enumerate(found.items()):
            g = torch.stack([_by_row(each[i]) for each in by_output], dim=1)
            a = g.new_ones(n, g.shape[2], 1) if a is None else _by_row(a.detach())
            mixed = torch.einsum("nk,nkmo->nmo", mix, g)
            # nn.Linear keeps its weight as (out, in), a packed layer as (in, out).
            order = "oi" if z.ndim == 2 else "io"
            claim = torch.einsum(f"nmo,nmi->m{order}", mixed, a).flatten()
            truth = truths[i].flatten()
            if len(claim) == len(truth) and claim.dist(truth) <= 1e-10 * truth.norm():
                a = a[:, None].expand(-1, k, -1, -1)
                factors = {"o": g.flatten(0, 1), "i": a.flatten(0, 1)}
                blocks[name] = Block(*(factors[side].numpy() for side in order))
        return blocks


def gradients(scalar: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    """Dense gradients, zero for a tensor that was not used. The graph is kept."""
    found = torch.autograd.grad(
        scalar, tensors, retain_graph=True, materialize_grads=True
    )
    return [gradient.detach().to_dense() for gradient in found]


def mixed_gradients(
    outputs: Tensor, tensors: list[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """Random v, and Jᵀv by plain autograd: a test for any faster way to J."""
    generator = torch.Generator().manual_seed(0)
    mix = torch.randn(outputs.shape, generator=generator, dtype=outputs.dtype)
    return mix, gradients((mix * outputs).sum(), tensors)


def _by_row(values: Tensor) -> Tensor:
    """(n, width) or (members, n, width), as (n, members, width)."""
    return values[:, None] if values.ndim == 2 else values.transpose(0, 1)
