"""The quantiles of a regressor's residuals, as a function of the row."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._online.calibration import SCORES
from .._training import Batch, Net, Rows, seeded
from ..nn import TimeMLP
from .model import Forecaster, Labelled, noise_errors

STEPS = 90
MAX_EPOCHS = 12
BATCH_SIZE = 256
RATE = 0.025


class Noise(nn.Module):
    """Maps ``[x, prediction]`` and t to quantiles at Φ(z), ``(n, outputs · scores)``.

    They start as those of all the residuals. A small network moves the median, and
    stretches the gaps between neighbouring quantiles, so they never cross.
    """

    gaps: Tensor  # Between neighbouring quantiles, (outputs, scores - 1)
    median: Tensor
    sums: Tensor  # From the gaps to each quantile's distance from the median.

    def __init__(self, rows: Batch) -> None:
        super().__init__()
        k, n = rows.y.shape[1], len(SCORES)
        self.network = TimeMLP(
            rows.x.shape[1],
            k * (n + 1),
            hidden=(32,),
            members=1,
            n_trelu=0,
            n_time=5,
            ramps=True,
            sample=rows.x,
            times=rows.t,
        )
        start = rows.y.quantile(_levels(), dim=0).T
        gaps = start.diff()
        self.register_buffer("gaps", gaps + 0.02 * gaps.mean(1, True) + 1e-6)
        self.register_buffer("median", start[:, n // 2, None].clone())
        above = torch.ones(n - 1, n).triu(1)
        self.register_buffer("sums", above - above[:, n // 2, None])

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        raw = self.network(x, t).view(len(x), len(self.gaps), -1)
        shift, scale, stretch = raw.tensor_split([1, 2], dim=-1)
        gaps = self.gaps * (scale + stretch).clamp(-6, 4).exp()
        move = shift * self.gaps.mean(1, True) * scale.clamp(-6, 4).exp()
        return (self.median + move + gaps @ self.sums).flatten(1)

    @classmethod
    def fit(cls, rows: Batch, generator: torch.Generator) -> "Noise":
        """From rows whose x ends in the prediction, and whose y is the residual."""
        with seeded(generator, "cpu"):
            noise = cls(rows).float()
        net = Net(
            noise,
            criterion=lambda: _pinball,
            optimizer=torch.optim.AdamW,
            optimizer__weight_decay=0.3,
            optimizer__fused=True,
            lr=RATE,
            batch_size=BATCH_SIZE,
            verbose=0,
            generator=generator,
        )
        n = len(rows.y)
        epochs = min(max(round(STEPS * BATCH_SIZE / n), 1), MAX_EPOCHS)
        net.initialize().run("noise", Rows(rows, torch.arange(n)), epochs)
        noise.zero_grad()
        return noise.double()


def _levels() -> Tensor:
    return torch.special.ndtr(torch.from_numpy(SCORES)).float()


def _pinball(quantiles: Tensor, rows: Batch) -> Tensor:
    y, weight = rows.y, rows.weight
    miss = y[..., None] - quantiles.view(*y.shape, -1)
    return (weight[..., None] * (_levels() * miss + functional.relu(-miss))).mean()


def fit_noise(
    forecaster: Forecaster, labelled: Labelled, generator: torch.Generator
) -> Noise:
    """From a trained model's residuals on some of its training rows."""
    rows, (output, _) = labelled.rows, forecaster.run(labelled.rows)
    u = rows.offset + rows.scale * output
    errors = noise_errors(forecaster.encoder.likelihood, rows, u, labelled.y)
    batch = Batch.of(np.c_[rows.x, output], rows.t, errors, labelled.weight)
    return Noise.fit(batch, generator)
