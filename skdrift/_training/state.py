"""Torch's global settings belong to the caller: borrow them, and give them back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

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
    before = torch.get_num_threads()
    if before == 1:  # Perhaps another Python thread's doing, which it will undo.
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
