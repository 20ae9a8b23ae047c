"""Torch's global settings belong to the caller: borrow them, and give them back."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_GLOBAL_GENERATOR = threading.RLock()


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
def one_thread() -> Iterator[None]:
    """Small products gain nothing from threads, whose number would change the sums.

    On busy cores, threads that wait for each other also make them many times slower.
    """
    with ExitStack() as stack:
        for pool in _pools():
            # A pool at 1 may be another Python thread's doing, which it will undo.
            if (before := pool.get_num_threads()) > 1:
                stack.callback(pool.set_num_threads, before)
                pool.set_num_threads(1)
        yield


@cache
def _pools() -> list[Any]:
    return [torch, *ThreadpoolController().select(user_api="blas").lib_controllers]
