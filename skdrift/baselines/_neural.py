"""What the baselines with a network of their own share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import is_auto
from .._neural import Data
from .._table import TableEncoder
from .._training import Batch, Net, Rows, Target, Trainer, forecast, threads
from ..nn._images import Shape, shape_of


@dataclass(frozen=True)
class NetworkState:
    """A fitted baseline: the module's output is the prediction."""

    encoder: TableEncoder
    target: Target
    module: nn.Module
    epochs: list[dict]

    def module_inputs(self, X: Any) -> tuple[Tensor, Tensor]:
        x, t = self.encoder.transform(X)
        return torch.from_numpy(x), torch.from_numpy(t)[:, None].float()

    def outputs(self, X: Any) -> np.ndarray:
        with threads(self.module):
            return forecast(self.module, *self.module_inputs(X)).double().numpy()


def encode(
    data: Data, time_column: Any, image_shape: Any, seed: int
) -> tuple[TableEncoder, np.ndarray, Rows, Shape | None]:
    """The fitted encoder, the times in float64, the rows, and the images' shape."""
    images = image_shape is not None
    encoder = TableEncoder(time_column, shared_scale=images, random_state=seed)
    x, t = encoder.fit_transform(data.X, data.y)
    shape = shape_of(image_shape, x.shape[1], encoder.n_numeric_) if images else None
    table = Batch.of(x, t, data.y, data.weight / data.weight.mean())
    return encoder, t, Rows.sorted(table, t), shape


def n_epochs(trainer: Trainer, net: Net, rows: Rows) -> int:
    if is_auto(trainer.settings.max_epochs):
        return net.epochs(rows, trainer.steps(net.module_))
    return int(trainer.settings.max_epochs)
