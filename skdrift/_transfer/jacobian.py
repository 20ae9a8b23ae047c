"""A network's Jacobian on any number of rows, computed a chunk at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from .factors import Factors
from .network import Inputs

CHUNK_ROWS = 2048
CHUNK_FLOATS = 2**25  # 256 MB; up to two chunks' worth is kept, more is recomputed
MAX_SIDE = 20_000  # of a square matrix: 3.2 GB


class Differentiable(Protocol):
    """A :class:`Network`, or a model that adds weights of its own to one."""

    def __call__(self, inputs: Inputs, /) -> np.ndarray: ...

    def factors(self, inputs: Inputs, /) -> Factors: ...

    def probe(self, inputs: Inputs, /) -> tuple[int, int]: ...


def check_size(rows: int, columns: int, cure: str) -> None:
    """Refuse a matrix that is too large, before it is allocated."""
    if rows * columns > MAX_SIDE**2:
        needed, limit = 8e-9 * rows * columns, 8e-9 * MAX_SIDE**2
        raise ValueError(
            f"This needs a {rows:,} x {columns:,} matrix, {needed:,.1f} GB of memory; "
            f"the limit is {limit:.1f} GB. {cure}"
        )


class Jacobian:
    """The matrix J = ∂outputs/∂weights, with row i·k + j for output j of input i."""

    def __init__(self, network: Differentiable, inputs: Inputs) -> None:
        self.network, self.inputs = network, inputs
        self.n_outputs, floats = network.probe(inputs)
        self.n_inputs = len(inputs[0])
        self._step = max(1, min(CHUNK_ROWS // self.n_outputs, CHUNK_FLOATS // floats))
        self._keep = self.n_inputs * floats <= 2 * CHUNK_FLOATS
        self._kept: dict[int, Factors] = {}

    def __len__(self) -> int:
        return self.n_inputs * self.n_outputs

    @cached_property
    def width(self) -> int:
        """The number of columns."""
        return next(self.chunks())[1].shape[1]

    def split(self) -> Iterator["Jacobian"]:
        """The same matrix in parts of one chunk each."""
        for start in range(0, self.n_inputs, self._step):
            yield Jacobian(self.network, self._inputs(start))

    def subset(self, size: int) -> "Jacobian":
        """The same matrix on at most ``size`` of the inputs."""
        if self.n_inputs <= size:
            return self
        rows = sample(self.n_inputs, size)
        return Jacobian(self.network, tuple(values[rows] for values in self.inputs))

    def outputs(self) -> np.ndarray:
        """The network's outputs, (n, k)."""
        starts = range(0, self.n_inputs, self._step)
        outputs = np.vstack([self.network(self._inputs(start)) for start in starts])
        if not np.isfinite(outputs).all():
            raise ValueError("The model gives NaN or infinity on X. Did it diverge?")
        return outputs

    def chunks(self, first: int = 0) -> Iterator[tuple[slice, Factors]]:
        """Consecutive rows of the matrix, from row ``first``, and their factors."""
        k = self.n_outputs
        for start in range(first // k, self.n_inputs, self._step):
            factors = self._kept.get(start) or self.network.factors(self._inputs(start))
            if self._keep:
                self._kept[start] = factors
            yield slice(start * k, start * k + factors.shape[0]), factors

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
        for rows, mine in self.chunks():
            if other is None:
                mine.gram(mine, out=gram[rows, rows])
            later = self.chunks(rows.stop) if rows.stop < len(self) else ()
            for columns, theirs in other.chunks() if other else later:
                mine.gram(theirs, out=gram[rows, columns])
                if other is None:
                    gram[columns, rows] = gram[rows, columns].T
        return gram

    def _inputs(self, start: int) -> Inputs:
        return tuple(values[start : start + self._step] for values in self.inputs)


def sample(n: int, size: int) -> np.ndarray:
    """At most ``size`` of n positions, spread at random but the same each time."""
    return np.sort(np.random.default_rng(0).permutation(n)[:size])
