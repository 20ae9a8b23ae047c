"""A network's Jacobian on any number of rows, computed a chunk at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .factors import Factors, Linearization

CHUNK_ROWS = 2048
CHUNK_FLOATS = 2**25  # 256 MB; up to two chunks' worth is cached, more is recomputed
ACTIVATION_FLOATS = 2**21  # in one layer of a chunk: larger batches run slower
MAX_SAVED_FLOATS = 2**23  # 64 MB of factors in a fitted estimator
MAX_SIDE = 20_000  # of a square matrix: 3.2 GB

Inputs = tuple[np.ndarray, ...]  # a module's arguments, each with one entry a row


class Sizes(NamedTuple):
    """A model's number of outputs, and the floats that one input needs."""

    outputs: int
    factors: int  # for each output
    graph: int  # for each output
    activation: int  # in the widest layer


class Differentiable(Protocol):
    """A linearized network, or a prior that adds features of its own to one."""

    @property
    def is_partly_frozen(self) -> bool: ...

    def linearize(self, inputs: Inputs, /) -> Linearization: ...

    def probe(self, inputs: Inputs, /) -> Sizes: ...


Saved = tuple[Differentiable, Inputs, Linearization | None]


class Jacobian:
    """The matrix J = ∂outputs/∂weights, with row i·k + j for output j of input i.

    ``read`` gives the linearization at some positions of the inputs, for a matrix that
    follows from one already computed. By default the network is run.
    """

    def __init__(
        self,
        network: Differentiable,
        inputs: Inputs,
        read: Callable[[np.ndarray], Linearization] | None = None,
    ) -> None:
        self.network, self.inputs = network, inputs
        self._read = read or (lambda rows: network.linearize(take(inputs, rows)))
        k, factors, graph, activation = network.probe(inputs)
        self.n_inputs, self.n_outputs = len(inputs[0]), k
        # How many inputs to cache, to predict at once, and to run at once.
        cache_size = 2 * CHUNK_FLOATS // (k * factors)
        self.is_cached = self.n_inputs <= max(1, cache_size)
        self.batch_size = max(1, min(CHUNK_ROWS // k, cache_size))
        limits = (
            CHUNK_FLOATS // (k * (factors + graph)),
            ACTIVATION_FLOATS // activation,
        )
        self.chunk_size = max(1, min(self.batch_size, *limits))
        self._cache: dict[int, Linearization] = {}

    def __len__(self) -> int:
        return self.n_inputs * self.n_outputs

    @cached_property
    def width(self) -> int:
        """The number of columns."""
        return self._chunk(0).factors.shape[1]

    def save(self) -> Saved:
        """Plain state for :meth:`restore`. Small factors spare the frozen layers."""
        floats = len(self) * self.network.probe(self.inputs).factors
        keep = self.network.is_partly_frozen and floats <= MAX_SAVED_FLOATS
        known = self.at(np.arange(self.n_inputs)) if keep else None
        return self.network, self.inputs, known

    @classmethod
    def restore(cls, saved: Saved) -> "Jacobian":
        network, inputs, known = saved
        return cls(network, inputs, None if known is None else known.take)

    def at(self, rows: np.ndarray) -> Linearization:
        """The outputs and the factors at increasing positions of the inputs."""
        if not self.is_cached:
            return self._read(rows)
        numbers, offsets = np.divmod(rows, self.chunk_size)
        parts = [self._chunk(i).take(offsets[numbers == i]) for i in np.unique(numbers)]
        return Linearization.stack(parts)

    def split(self) -> Iterator["Jacobian"]:
        """The same matrix in parts of one chunk each."""
        return (self._on(self._positions(i)) for i in self._numbers())

    def subsample(self, size: int) -> "Jacobian":
        """The same matrix on the inputs that :func:`sample` chooses."""
        return self._on(sample(self.n_inputs, size))

    def outputs(self) -> np.ndarray:
        """The network's outputs, (n, k)."""
        outputs = np.vstack([self._chunk(i).outputs for i in self._numbers()])
        if not np.isfinite(outputs).all():
            raise ValueError("The model gives NaN or infinity on X. Did it diverge?")
        return outputs

    def chunks(self, first: int = 0) -> Iterator[tuple[slice, Factors]]:
        """Consecutive rows of the matrix and their factors, from chunk ``first``."""
        for i in self._numbers()[first:]:
            start = i * self.chunk_size * self.n_outputs
            factors = self._chunk(i).factors
            yield slice(start, start + factors.shape[0]), factors

    def dot(self, weights: np.ndarray) -> np.ndarray:
        """J w."""
        return np.concatenate([factors.dot(weights) for _, factors in self.chunks()])

    def transpose_dot(self, values: np.ndarray) -> np.ndarray:
        """Jᵀ v."""
        parts = (factors.transpose_dot(values[rows]) for rows, factors in self.chunks())
        return sum(parts, start=np.zeros(1))

    def diagonal(self) -> np.ndarray:
        """Each input's own block of J Jᵀ, (n, k, k)."""
        return np.vstack([each.diagonal(self.n_outputs) for _, each in self.chunks()])

    def gram(self, other: "Jacobian | None" = None) -> np.ndarray:
        """J J'ᵀ, or J Jᵀ."""
        shape = len(self), len(other or self)
        check_size(*shape, "Use fewer rows, Nystroem or LinearizedRegressor.")
        gram = np.empty(shape)
        for i, (rows, mine) in enumerate(self.chunks()):
            if other is None:
                mine.gram(mine, out=gram[rows, rows])
            for columns, theirs in other.chunks() if other else self.chunks(i + 1):
                mine.gram(theirs, out=gram[rows, columns])
                if other is None:
                    gram[columns, rows] = gram[rows, columns].T
        return gram

    def _on(self, rows: np.ndarray) -> "Jacobian":
        if len(rows) == self.n_inputs:
            return self
        inputs = take(self.inputs, rows)
        return Jacobian(self.network, inputs, lambda some: self.at(rows[some]))

    def _numbers(self) -> range:
        return range(-(-self.n_inputs // self.chunk_size))

    def _positions(self, number: int) -> np.ndarray:
        start = number * self.chunk_size
        return np.arange(start, min(start + self.chunk_size, self.n_inputs))

    def _chunk(self, number: int) -> Linearization:
        chunk = self._cache.get(number) or self._read(self._positions(number))
        if self.is_cached:
            self._cache[number] = chunk
        return chunk


def check_size(rows: int, columns: int, cure: str) -> None:
    """Refuse a matrix that is too large, before it is allocated."""
    if rows * columns > MAX_SIDE**2:
        needed, limit = 8e-9 * rows * columns, 8e-9 * MAX_SIDE**2
        raise ValueError(
            f"This needs a {rows:,} x {columns:,} matrix, {needed:,.1f} GB of memory; "
            f"the limit is {limit:.1f} GB. {cure}"
        )


def take(inputs: Inputs, rows: np.ndarray | slice) -> Inputs:
    return tuple(values[rows] for values in inputs)


def sample(n: int, size: int) -> np.ndarray:
    """At most ``size`` of n positions, spread at random but the same each time."""
    return np.sort(np.random.default_rng(0).permutation(n)[:size])
