"""The fitted attributes of a format 1 GI estimator, as today's model.

Every number here is one that format 1 left in the code. It must never change.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._gi.basis import Basis
from .._gi.encoder import Encoder
from .._gi.model import Clock, Forecaster, Model
from .._gi.settings import Hyperparameters
from .._online.calibration import Bands, Temperature
from .._online.filters import LAGS, Belief, FilterBank
from .._online.level import Level
from .._online.likelihood import Likelihood
from .._online.seasons import Seasons

SCORES = np.array([-2.3, -1.645, -0.8, 0, 0.8, 1.645, 2.3])
PROCESS_NOISE = np.array(
    [(0.1, 0.1, 0.003), (0.1, 0.1, 0.1), (1, 2, 0.1), (10, 30, 0.1), (300, 1000, 0.1)]
)
LIFE = 0.01  # Of the Ornstein-Uhlenbeck terms.
FADE_IN = 0.02  # Of the last level and gain, before the end.
BENDS = {"absolute_error": 0.05}  # Any other loss has 1.
BOUND = 7  # Past which a residual is wild, in deviations of the noise.


def gi_model(old: dict[str, Any], target: Any) -> Model:
    k, end, noise = target.n_outputs, old["end_"], old.get("noise_")
    encoder = Encoder(
        table=old["encoder_"],
        seasons=Seasons(old["periods_"]),
        likelihood=target.likelihood,
        zero=np.zeros(k) if noise is None else -target.centre / target.scale,
        level=Level.constant(np.zeros(k)),
        unit=np.ones(k),
    )
    forecaster = Forecaster(
        encoder=encoder,
        module=old["module_"],
        clock=Clock(end, old["extrapolation_"], reach=0.5, fade=0.0),
        residual=_residual(old["catch_up_"], end),
        basis=_basis(old["basis_"]),
    )
    calibration = (
        Temperature(**vars(old["temperature_"]))
        if noise is None
        else Bands(**vars(old["bands_"]), scores=SCORES, prior_count=30.0, snap=0.25)
    )
    chosen = "drift", "extrapolation", "gi_weight", "max_delta"
    return Model(
        target=target,
        forecaster=forecaster,
        filters=_filters(old["tracker_"], target.likelihood, noise),
        noise=noise,
        calibration=calibration,
        hyperparameters=Hyperparameters(**{name: old[f"{name}_"] for name in chosen}),
        epochs=old["history_"],
        mean_weight=1.0,
    )


def _residual(old: Any, end: float) -> Level:
    """F + d·(level + gain·(F - centre)), where d rises to 1 just before the end."""
    k = len(old.centre)
    return replace(
        Level.constant(np.zeros(k)),
        end=end,
        knots=np.array([end - FADE_IN, end]),
        trend=np.tile([0.0, 1.0], (k, 1)),
        variance=np.zeros((k, 2)),
        shift=old.level - old.gain * old.centre,
        gain=old.gain,
        min_scale=-np.inf,
    )


def _basis(old: Any) -> Basis:
    """``mix`` took [levels, output - centre, Jacobian] to [gain, components]."""
    k, mix = len(old.centre), old.mix
    if not old.layer:  # It then took the output alone.
        mix = np.vstack([np.zeros((k, 1)), mix])
    return Basis(
        layer=old.layer,
        centre=old.centre,
        gain=float(mix[k, 0]),
        directions=mix[k + 1 :, 1:],
        explained=-mix[: k + 1, 1:],
        shares=old.shares,
    )


def _filters(old: Any, likelihood: Likelihood, noise: Any) -> FilterBank:
    k = len(old.unit)
    plain = np.r_[np.ones(k), 1 / 3]
    level, shape, passing = PROCESS_NOISE.T[..., None]
    walk = np.hstack([level * plain, shape * old.shares])
    start = np.hstack([0.05 * walk + 0.03 * np.r_[plain, old.shares], passing * plain])
    mean, covariance = 0 * start, start[..., None] * np.eye(start.shape[1])
    if old.beliefs:
        mean = np.array([belief.mean for belief in old.beliefs])
        covariance = np.array([belief.covariance for belief in old.beliefs])

    likelihood = replace(likelihood, bend=BENDS.get(likelihood.name, 1.0))
    dispersion, bound = np.ones(k), np.full(k, np.inf)
    if noise is not None:
        # A row with a small residual had the precision 1 / unit².
        dispersion = likelihood.derivatives(np.zeros(k), np.zeros(k))[1] * old.unit**2
        inner = noise.gaps[:, 1:-1].sum(1).numpy()  # From 5% to 95%.
        bound = BOUND * np.maximum(old.unit, inner / (2 * special.ndtri(0.95)))
    errors = np.tile(old.errors / dispersion.mean(), (len(LAGS), 1))
    return FilterBank(
        likelihood=likelihood,
        unit=old.unit,
        dispersion=dispersion,
        bound=bound,
        start=start,
        rate=np.hstack([walk, 2 * passing * plain / LIFE]),
        variance_weights=old.first_votes,
        belief=Belief(mean, covariance, errors, recent=np.empty((0, k))),
        n_bins=200,
        life=LIFE,
        memory=0.2,
        sharpness=50.0,
        bin=old.cell,
        past=((old.cell - LAGS[-1], mean),),  # No earlier forecast was kept.
    )
