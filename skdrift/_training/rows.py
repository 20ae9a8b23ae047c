"""Training rows as tensors, and batches of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    x: Tensor  # (n, features)
    t: Tensor  # (n, 1)
    y: Tensor  # (n, outputs)
    weight: Tensor  # (n, 1), with mean 1 over the table


@dataclass(frozen=True, eq=False)
class Rows(torch.utils.data.Dataset):
    """Some rows of a table, in time order. Selecting from them copies no data."""

    table: Batch
    index: Tensor

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Any) -> tuple[dict[str, Tensor], Tensor]:
        """The ``(X, y)`` that skorch and its callbacks expect."""
        inputs = self.take(which)._asdict()
        return inputs, inputs.pop("y")

    @property
    def t(self) -> Tensor:
        return self.table.t[self.index, 0]

    def take(self, which: Any = slice(None)) -> Batch:
        index = self.index[which].reshape(-1)
        return Batch(*(part.index_select(0, index) for part in self.table))

    def where(self, which: Any) -> "Rows":
        return replace(self, index=self.index[which])

    def thinned(self, most: int) -> "Rows":
        """At most so many rows, spread over time but in step with no season."""
        if len(self) <= most:
            return self
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return self.where(order[:most].sort().values)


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
        n = len(self.rows)
        if self.generator is None:
            order = torch.arange(n)
        else:
            order = torch.randperm(n, generator=self.generator)
        return (self.rows[part] for part in order.tensor_split(len(self)))
