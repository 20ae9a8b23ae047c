"""A Jacobian kept as outer products, and the algebra that never expands them.

A linear layer's weight gradient is g ⊗ a, and (g ⊗ a)·(g' ⊗ a') = (g·g')(a·a') costs a
sum of widths in place of their product. These are the structured derivatives of Novak,
Sohl-Dickstein and Schoenholz, "Fast finite width neural tangent kernel" (2022).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

TILE = 128  # rows of a Gram matrix worked on at once, to stay in the processor's cache


class Block(NamedTuple):
    """The columns of one parameter: row n holds left[n, m] ⊗ right[n, m] for each m."""

    left: np.ndarray  # (rows, members, u)
    right: np.ndarray  # (rows, members, v)

    @classmethod
    def of(cls, columns: np.ndarray) -> "Block":
        """Plain columns, as an outer product with 1."""
        return cls(np.ones((len(columns), 1, 1)), columns.reshape(len(columns), 1, -1))

    @classmethod
    def stack(cls, blocks: Sequence["Block"]) -> "Block":
        """One block above another, expanded if they are not factored alike."""
        if len({block.left.shape[1:] for block in blocks}) > 1:
            return cls.of(np.vstack([block.dense() for block in blocks]))
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def width(self) -> int:
        return self.left[0].size * self.right.shape[2]

    @property
    def thin(self) -> bool:
        """Whether expanding the product is cheaper than keeping it."""
        u, v = self.left.shape[2], self.right.shape[2]
        return u * v <= u + v + 32

    def dense(self) -> np.ndarray:
        outer = self.left[..., :, None] * self.right[..., None, :]
        return outer.reshape(len(outer), -1)


class Factors:
    """A matrix J whose columns are a sequence of blocks."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.shape = len(blocks[0].left), sum(block.width for block in blocks)

    def take(self, rows: np.ndarray | slice) -> "Factors":
        """J[rows]."""
        return Factors([Block(left[rows], right[rows]) for left, right in self.blocks])

    def extend(self, columns: np.ndarray, scale: float) -> "Factors":
        """[columns, scale · J]."""
        scaled = [Block(scale * left, right) for left, right in self.blocks]
        return Factors([Block.of(columns), *scaled])

    def dense(self) -> np.ndarray:
        """J itself."""
        return np.hstack([block.dense() for block in self.blocks])

    def dot(self, weights: np.ndarray) -> np.ndarray:
        """J w."""
        ends = np.cumsum([block.width for block in self.blocks])
        result = np.zeros(self.shape[0])
        parts = np.split(weights, ends[:-1])
        for (left, right), part in zip(self.blocks, parts, strict=True):
            part = part.reshape(*left.shape[1:], -1)
            result += np.einsum("mnu,nmu->n", right.swapaxes(0, 1) @ part.mT, left)
        return result

    def transpose_dot(self, values: np.ndarray) -> np.ndarray:
        """Jᵀ v."""
        parts = [
            (left.transpose(1, 2, 0) * values) @ right.swapaxes(0, 1)
            for left, right in self.blocks
        ]
        return np.concatenate(parts, axis=None)

    def diagonal(self, size: int) -> np.ndarray:
        """The size x size blocks on the diagonal of J Jᵀ."""

        def products(factor: np.ndarray) -> np.ndarray:
            grouped = factor.reshape(-1, size, *factor.shape[1:]).swapaxes(1, 2)
            return grouped @ grouped.mT

        terms = [products(left) * products(right) for left, right in self.blocks]
        return np.sum([term.sum(axis=1) for term in terms], axis=0)

    def gram(self, other: "Factors", out: np.ndarray) -> None:
        """Write J J'ᵀ to ``out``."""
        pairs = list(zip(self.blocks, other.blocks, strict=True))
        thin = [(a, b) for a, b in pairs if a.thin or b.thin]
        wide = [(a, b) for a, b in pairs if not (a.thin or b.thin)]
        if thin:
            mine, theirs = (Factors(side) for side in zip(*thin, strict=True))
            columns = mine.dense()
            np.matmul(
                columns, (columns if other is self else theirs.dense()).T, out=out
            )
        else:
            out[:] = 0
        for start in range(0, len(out), TILE):
            rows = slice(start, start + TILE)
            upto = slice(rows.stop if other is self else None)  # half, if symmetric
            for a, b in wide:
                for m in range(a.left.shape[1]):
                    term = a.left[rows, m] @ b.left[upto, m].T
                    term *= a.right[rows, m] @ b.right[upto, m].T
                    out[rows, upto] += term
            if other is self:
                out[:start, rows] = out[rows, :start].T


class Linearization(NamedTuple):
    """A model's outputs on a batch, and their Jacobian."""

    outputs: np.ndarray  # (n, k)
    factors: Factors  # row i·k + j is for output j of input i

    @classmethod
    def stack(cls, parts: Sequence["Linearization"]) -> "Linearization":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part.factors.blocks for part in parts), strict=True)
        factors = Factors([Block.stack(blocks) for blocks in columns])
        return cls(np.vstack([part.outputs for part in parts]), factors)

    def take(self, positions: np.ndarray) -> "Linearization":
        """The same for increasing positions of the batch."""
        n, k = self.outputs.shape
        if len(positions) == n:
            return self
        rows = (k * positions[:, None] + np.arange(k)).ravel()
        return Linearization(self.outputs[positions], self.factors.take(rows))

    def for_output(self, output: int) -> "Linearization":
        rows = slice(output, None, self.outputs.shape[1])
        return Linearization(self.outputs[:, [output]], self.factors.take(rows))
