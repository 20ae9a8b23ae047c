"""Training rows as tensors, and batches of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._table import row_digest

MIN_ROWS_TO_VALIDATE = 200
MAX_VALIDATION_ROWS = 8192
GATHERED_CELLS = 2**18  # Batches are gathered about this many inputs at a time.


class Batch(NamedTuple):
    """Rows on which ``offset + scale · F(x, t)`` is to match y."""

    x: Tensor  # (n, features)
    t: Tensor  # (n, 1)
    y: Tensor  # (n, outputs)
    weight: Tensor  # (n, 1), with mean 1 over the table
    offset: Tensor  # (n, outputs)
    scale: Tensor

    @classmethod
    def of(
        cls, x: Any, t: Any, y: Any, weight: Any, offset: Any = 0, scale: Any = 1
    ) -> "Batch":
        """From arrays, which are converted to float32."""
        n = len(x)
        parts = x, np.reshape(t, (n, 1)), y, np.reshape(weight, (n, 1)), offset, scale
        x, t, y, weight, offset, scale = (
            torch.from_numpy(np.asarray(part, np.float32)) for part in parts
        )
        return cls(x, t, y, weight, offset.expand_as(y), scale.expand_as(y))


@dataclass(frozen=True, eq=False)
class Rows(torch.utils.data.Dataset):
    """Some rows of a table, in time order. Selecting from them copies no data."""

    table: Batch
    index: Tensor

    @classmethod
    def sorted(cls, table: Batch, t: np.ndarray) -> "Rows":
        """Ties go by a hash of the row, so the table's own order does not matter."""
        digest = row_digest(*(part.numpy() for part in table[:4]))
        return cls(table, torch.from_numpy(np.lexsort((digest, t))))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Any) -> tuple[dict[str, Tensor], Tensor]:
        """The ``(X, y)`` that skorch and its callbacks expect."""
        return _for_skorch(self.take(which))

    @property
    def t(self) -> Tensor:
        return self.table.t[self.index, 0].cpu()

    def take(self, which: Any = slice(None)) -> Batch:
        index = self.index[which].reshape(-1)
        index = index.to(self.table.x.device, non_blocking=True)
        return Batch(*(part.index_select(0, index) for part in self.table))

    def where(self, which: Any) -> "Rows":
        return replace(self, index=self.index[which])

    def subsample(self, size: int) -> "Rows":
        """At most so many rows, spread over time but in step with no season."""
        if len(self) <= size:
            return self
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return self.where(order[:size].sort().values)

    def split(self, whole_times: bool = True) -> tuple["Rows", "Rows | None"]:
        """Blocked validation: hold out 13 short blocks, as neighbours are too alike.

        The blocks are placed by the whole table, so its older rows keep theirs.
        """
        n = len(self.table.t)
        position = (torch.arange(len(self), dtype=torch.float64) * 13 / n + 0.6) % 1
        held = position < min(1 / 8, MAX_VALIDATION_ROWS / n)
        if len(self) < MIN_ROWS_TO_VALIDATE or not held.any():
            return self, None
        # Rows of one time follow their middle row, unless that holds too few or many.
        _, tie, size = self.t.unique_consecutive(True, True)
        by_time = held[size.cumsum(0) - size // 2 - 1]
        by_time[-1] = False  # The newest time is always trained on.
        if whole_times and 0.3 < by_time[tie].sum() / held.sum() < 1.7:
            held = by_time[tie]
        return self.where(~held), self.where(held)


@dataclass
class Batches:
    """Slices whole batches from the tensors; a row-by-row loader is 4 times slower.

    With a ``generator`` the rows are shuffled on every pass. Sizes are evened out, so
    that no batch is left with a single row.
    """

    rows: Rows
    batch_size: int
    generator: torch.Generator | None = None

    def __len__(self) -> int:
        n = len(self.rows)
        return max(1, min(-(-n // self.batch_size), n // min(self.batch_size, 2)))

    def __iter__(self) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        n, count = len(self.rows), len(self)
        if self.generator is None:
            order = torch.arange(n)
        else:
            order = torch.randperm(n, generator=self.generator)
        sizes = [n // count + (i < n % count) for i in range(count)]
        step = max(GATHERED_CELLS // max(sizes[0] * self.rows.table.x.shape[1], 1), 1)
        groups = [sizes[i : i + step] for i in range(0, count, step)]
        return (
            _for_skorch(parts)
            for group, which in zip(
                groups, order.split([*map(sum, groups)]), strict=True
            )
            for parts in zip(
                *(a.split(group) for a in self.rows.take(which)), strict=True
            )
        )


def _for_skorch(parts: tuple[Tensor, ...]) -> tuple[dict[str, Tensor], Tensor]:
    inputs = dict(zip(Batch._fields, parts, strict=True))
    return inputs, inputs.pop("y")
