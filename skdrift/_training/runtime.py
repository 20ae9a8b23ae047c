"""Runs torch, and leaves its global generator, threads and device as they were."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from ..nn._protocol import hints_of

BLOCK_CELLS = 2**18  # Predictions are made in blocks of about this many inputs.

_GLOBAL_GENERATOR = threading.RLock()


def blocks(module: nn.Module, x: Tensor, t: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """A module's arguments in blocks that fit the cache, on its device and dtype."""
    weights = next(module.parameters())
    n, width = x.shape
    rows = min(max(BLOCK_CELLS // max(width, 1), 16), 512)
    if n <= rows:
        yield x.to(weights), t.to(weights)
        return
    for start in range(0, n, rows):
        yield x[start : start + rows].to(weights), t[start : start + rows].to(weights)


def forecast(module: nn.Module, x: Tensor, t: Tensor) -> Tensor:
    """The outputs of a module in eval mode, as ``(n, outputs)`` on the CPU.

    It calls the module directly: skorch's loader is 50 times slower.
    """
    # Inference mode is faster, but would spoil whatever a larger network may cache.
    with torch.inference_mode() if hints_of(module).small else torch.no_grad():
        outputs = [module(*block) for block in blocks(module, x, t)]
    return torch.cat(outputs).reshape(t.shape[0], -1).cpu()


@contextmanager
def seeded(generator: torch.Generator, device: str | torch.device) -> Iterator[None]:
    """Seed torch's global generator from a private one, for one thread at a time.

    Initialisers and dropout draw from the global generator, and take no other.
    """
    seed = int(torch.randint(2**62, (), generator=generator))
    gpus = [device] if torch.device(device).type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def on_cpu() -> Iterator[None]:
    """Make new tensors on the CPU, whatever ``torch.set_default_device`` says."""
    # A device context slows every call of torch, so it is entered only if needed.
    with nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
        yield


@contextmanager
def threads(module: Any) -> Iterator[None]:
    """One thread for a small network, and the caller's number for any other.

    Small products gain nothing from threads, whose number would change the sums.
    On busy cores, threads that wait for each other also make them many times slower.
    It includes :func:`on_cpu`.
    """
    with on_cpu(), ExitStack() as stack:
        for pool in _pools() if hints_of(module).small else []:
            # A pool at 1 may be another Python thread's doing, which it will undo.
            if (before := pool.get_num_threads()) > 1:
                stack.callback(pool.set_num_threads, before)
                pool.set_num_threads(1)
        yield


@cache
def _pools() -> list[Any]:
    return [torch, *ThreadpoolController().select(user_api="blas").lib_controllers]
