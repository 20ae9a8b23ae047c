"""Gradient interpolation (Nasery et al., 2021) and its ablations, as functions.

Each takes a module ``F(x, t)``, with ``t`` of shape ``(n, 1)``, and a
``criterion(output, y)`` that returns the mean loss. Terms that vary time are computed
in eval mode: dropout would give each pass another mask, and batch statistics would mix
the rows' derivatives.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ._protocol import at_times, evaluating, outputs

Criterion = Callable[[Tensor, Tensor], Tensor]

STEP = 0.005  # Of the central difference, for time that spans about [0, 1].


def gi_loss(
    module: nn.Module,
    criterion: Criterion,
    x: Tensor,
    t: Tensor,
    y: Tensor,
    *,
    weight: float = 1.0,
    max_delta: float = 0.1,
    delta_steps: int = 0,
    delta_lr: float = 0.05,
    shared_delta: bool = False,
    generator: torch.Generator | None = None,
) -> Tensor:
    """``ℓ(F(x, t), y) + λ·ℓ(G(δ), y)``, with ``G(δ) = F(x, t-δ) + δ·∂F/∂t(x, t-δ)``.

    Parameters
    ----------
    module, criterion, x, t, y
        The network, the loss ℓ and a batch. If the module has a method
        ``forward_members``, ℓ is given that method's ``(members, n, outputs)``.
    weight : float, default=1.0
        λ.
    max_delta : float, default=0.1
        δ lies within ``±max_delta``, and starts uniform.
    delta_steps : int, default=0
        Steps of gradient ascent on δ, with exact derivatives. With 0, δ stays as drawn
        and G comes from a central difference, which is several times cheaper.
    delta_lr : float, default=0.05
        The rate of the ascent.
    shared_delta : bool, default=False
        Use one δ for the batch, not one for each row.
    generator : torch.Generator, optional
        A CPU generator to draw δ from.

    Examples
    --------
    >>> from skdrift.nn import TimeMLP
    >>> x, t, y = torch.randn(8, 3), torch.rand(8, 1), torch.randn(8, 1)
    >>> squared = lambda output, y: (output - y).square().mean()
    >>> gi_loss(TimeMLP(3), squared, x, t, y, max_delta=0.2).backward()
    """

    def interpolated(delta: Tensor) -> Tensor:
        value, slope = time_derivative(module, x, t - delta)
        return criterion(value + delta * slope, y)

    delta = _draw_delta(t, max_delta, shared_delta, generator)
    if delta_steps:
        delta = _ascend(interpolated, delta, max_delta, delta_steps, delta_lr)
        # First, as the plain pass moves the statistics of batch norm.
        return weight * interpolated(delta) + criterion(outputs(module, x, t), y)
    now, before, after = at_times(module, x, t, t - delta - STEP, t - delta + STEP)
    value, slope = (before + after) / 2, (after - before) / (2 * STEP)
    return criterion(now, y) + weight * criterion(value + delta * slope, y)


def time_perturb_loss(
    module: nn.Module,
    criterion: Criterion,
    x: Tensor,
    t: Tensor,
    y: Tensor,
    *,
    max_delta: float = 0.1,
    delta_steps: int = 0,
    delta_lr: float = 0.05,
    shared_delta: bool = False,
    generator: torch.Generator | None = None,
) -> Tensor:
    """``ℓ(F(x, t+δ), y)``, with δ chosen as in :func:`gi_loss`."""

    def perturbed(delta: Tensor) -> Tensor:
        return criterion(outputs(module, x, t + delta), y)

    with evaluating(module):
        start = _draw_delta(t, max_delta, shared_delta, generator)
        delta = _ascend(perturbed, start, max_delta, delta_steps, delta_lr)
    return perturbed(delta)


def grad_reg_loss(
    module: nn.Module,
    criterion: Criterion,
    x: Tensor,
    t: Tensor,
    y: Tensor,
    *,
    weight: float = 1.0,
) -> Tensor:
    """``ℓ(F(x, t), y) + λ·‖∂F/∂t‖²``, with arguments as in :func:`gi_loss`."""
    _, slope = time_derivative(module, x, t)
    return criterion(outputs(module, x, t), y) + weight * slope.square().sum(-1).mean()


@torch.enable_grad()
def time_derivative(module: nn.Module, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """``F(x, t)`` and the exact ``∂F/∂t`` of every output. Both carry gradients.

    Examples
    --------
    >>> class Square(nn.Module):
    ...     def forward(self, x, t):
    ...         return x * t**2
    >>> x, t = torch.ones(1, 1), torch.tensor([[3.0]])
    >>> value, slope = time_derivative(Square(), x, t)
    >>> value.item(), slope.item()
    (9.0, 6.0)
    """
    t = t if t.requires_grad else t.detach().requires_grad_()
    # The fused kernels of attention have no second derivative.
    with evaluating(module), sdpa_kernel(SDPBackend.MATH):
        value = outputs(module, x, t)
    # One pass an output. Getting all at once takes a third derivative for the weights'
    # gradient, which torch gets wrong through LayerNorm.
    slopes = [_gradient(total, t) for total in value.sum(-2).flatten()]
    by_row = torch.cat(slopes, dim=1).view(len(t), *value.shape[:-2], -1)
    return value, by_row.movedim(0, -2)


def _draw_delta(
    t: Tensor, limit: float, shared: bool, generator: torch.Generator | None
) -> Tensor:
    uniform = torch.rand(1 if shared else len(t), 1, generator=generator, device="cpu")
    return (limit * (2 * uniform - 1)).to(t, non_blocking=True)


def _ascend(
    loss: Callable[[Tensor], Tensor], delta: Tensor, limit: float, steps: int, lr: float
) -> Tensor:
    for _ in range(steps):
        delta = delta.detach().requires_grad_()
        # The loss is a mean: scale it so that each δ climbs its own rows' loss.
        gradient = _gradient(len(delta) * loss(delta), delta, create_graph=False)
        # A δ that has run a whole span away could overflow the module.
        delta = (delta + lr * gradient).clamp(-limit - 1, limit + 1)
    return delta.detach().clamp(-limit, limit)


def _gradient(value: Tensor, variable: Tensor, create_graph: bool = True) -> Tensor:
    """Zero where ``value`` ignores ``variable``, as a time-blind module does."""
    if not value.requires_grad:
        return torch.zeros_like(variable)
    return torch.autograd.grad(
        value, variable, create_graph=create_graph, materialize_grads=True
    )[0]
