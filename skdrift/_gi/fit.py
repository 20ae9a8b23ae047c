"""From settings and a table to a fitted model, top to bottom."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from .._neural import Data
from .._online.calibration import Bands, Temperature
from .._online.filters import FilterBank
from .._online.level import Level
from .._training import Batch, Rows, Trainer, threads
from .basis import Basis
from .encoder import Encoder
from .levels import common_level, residual_level, working_likelihood
from .memory import Memory, root_mean_square
from .model import Clock, Forecaster, Labelled, Model, noise_errors
from .noise import Noise, fit_noise
from .prepare import Prepared, sample
from .search import Candidate, HoldoutSearch, count_older
from .settings import Settings, unless_auto
from .stages import Stages

# The rows that each part is fitted to.
MAX_HOLDOUT_ROWS, MAX_NOISE_ROWS, MAX_RESIDUAL_ROWS = 4096, 8192, 32_768


class Workings(NamedTuple):
    """What a fit has worked out and does not keep, for a stack to build on."""

    data: Data
    table: Prepared
    n_older: int  # The rows before the holdout.
    older: tuple[Encoder, Labelled]  # All the rows, by an encoder that knows those,
    whole: tuple[Encoder, Labelled]  # and by the model's own.
    holdout: np.ndarray  # Positions,
    forecast: np.ndarray  # and their outputs from the older rows, before the link.


_RECORD: ContextVar[list[Workings] | None] = ContextVar("record", default=None)


@contextmanager
def recording() -> Iterator[list[Workings]]:
    """Collect the workings of the fits that this thread makes within the block."""
    token = _RECORD.set(record := list[Workings]())
    try:
        yield record
    finally:
        _RECORD.reset(token)


def fit_model(settings: Settings, data: Data, trainer: Trainer, seed: int) -> Model:
    with threads(settings.factory):
        table, level = prepare(settings, data, seed)
        axis, n_numeric = table.encoder.time_, table.encoder.table.n_numeric_
        stages = Stages(settings.on_axis(axis), trainer, axis, n_numeric)

        # Choose the hyperparameters on a holdout, whose labels nothing has seen.
        record, n_older = _RECORD.get(), count_older(table.columns.t[table.order])
        best, rehearsal, labelled, held = _search(stages, table, n_older, seed)
        holdout = labelled.where(held)
        older = None if record is None else (rehearsal.encoder, labelled)
        del labelled

        # Go on training the winner, on all the rows.
        encoder, labelled, rows = encode(table, len(table.order), level, seed)
        chosen, net = best.hyperparameters, stages.net(copy.deepcopy(best.module))
        stages.pretrain(net, rows, chosen)
        stages.finetune(net, rows, chosen)
        module, epochs = trainer.finish(net)
        clock = Clock.of(rows.t, chosen.extrapolation)
        forecaster = _forecaster(encoder, module, clock, rows, labelled, settings)

        # Learn the noise's shape from all the rows, and its size from the holdout.
        noise = None
        if encoder.likelihood.link != "logit":
            some = labelled.where(rows.subsample(MAX_NOISE_ROWS).index.numpy())
            noise = fit_noise(forecaster, some, trainer.generator)
        filters, calibration = _calibrate(rehearsal, holdout, noise, forecaster.basis)
        if record is not None and older:
            unseen, whole = holdout.rows, (encoder, labelled)
            u = unseen.offset + unseen.scale * rehearsal.run(unseen)[0]
            record.append(Workings(data, table, n_older, older, whole, held, u))
    parts = filters, noise, calibration, chosen, epochs, float(data.weight.mean())
    return Model(data.target, forecaster, *parts)


def prepare(settings: Settings, data: Data, seed: int) -> tuple[Prepared, Level]:
    """Read the table, and fit the common level: it says whether the year repeats."""
    table = Prepared.of(settings, data, seed)
    speed = unless_auto(settings.extrapolation, 1.0)
    level = common_level(table, len(table.order), speed)
    return table if level.year else table.without_year(), level


def encode(
    table: Prepared, n: int, level: Level, seed: int
) -> tuple[Encoder, Labelled, Rows]:
    """An encoder that knows the first n rows in time, and all the rows by it.

    Those rows see the history across a random gap. Later ones see it as it ended.
    """
    known, columns, weight = table.order[:n], table.columns, table.weight
    encoder, cutoff = replace(table.encoder, level=level), columns.t.copy()
    if table.history and columns.keys:
        keys, link = columns.keys.where(known), encoder.likelihood.link
        values = encoder.detrended(columns, table.y)[known]
        history = table.history.learn(keys, values, weight[known])
        cutoff[known] = history.random_cutoffs(keys, seed)
        memory = Memory.fit(history, table.hampel, link, keys, cutoff[known], values)
        encoder = replace(encoder, memory=memory)
    rows = encoder.encode(columns, cutoff)
    if encoder.likelihood.link == "identity":
        unit = root_mean_square(((table.y - rows.offset) / rows.scale)[known])
        encoder = replace(encoder, unit=unit)
        rows = rows._replace(scale=rows.scale * unit)
        # A loss weighs a series by its size to some power. Go halfway to equal weights.
        power = 1 if encoder.likelihood.name in ("absolute_error", "quantile") else 2
        size = np.exp(np.log(rows.size).mean(1))
        weight = weight * size ** (power / 2)
        weight = weight / weight[known].mean() / (size * rows.widening[:, 0]) ** power
    batch = Batch.of(rows.x, rows.t, table.y, weight, rows.offset, rows.scale)
    everything = Labelled(rows, table.y, table.weight)
    return encoder.pruned(), everything, Rows(batch, torch.from_numpy(table.order))


def _search(
    stages: Stages, table: Prepared, n_older: int, seed: int
) -> tuple[Candidate, Forecaster, Labelled, np.ndarray]:
    """The winner and its forecaster, the rows as it sees them, and the holdout's."""
    settings = stages.settings
    level = common_level(table, n_older, unless_auto(settings.extrapolation, 1.0))
    encoder, labelled, rows = encode(table, n_older, level, seed)
    older = rows.where(slice(n_older))
    # A table too short to cut is its own holdout.
    newer = rows.where(slice(n_older % len(rows), None)).subsample(MAX_HOLDOUT_ROWS)
    search = HoldoutSearch(replace(stages, searching=True), rows, older, newer.take())
    best = search.run()
    rehearsal = _forecaster(encoder, best.module, best.clock, older, labelled, settings)
    return best, rehearsal, labelled, newer.index.numpy()


def _forecaster(
    encoder: Encoder,
    module: nn.Module,
    clock: Clock,
    rows: Rows,
    labelled: Labelled,
    settings: Settings,
) -> Forecaster:
    """Add to a trained module the level of its residuals, and its basis."""
    some = labelled.where(rows.index.numpy()[sample(len(rows), MAX_RESIDUAL_ROWS)])
    residual = Level.constant(np.zeros(1))
    if settings.finetunes:
        residual = residual_level(encoder, module, clock, some)
    x = torch.from_numpy(some.rows.x)
    basis = Basis.fit(module, x, torch.full((len(x), 1), clock.end))
    return Forecaster(encoder, module, clock, residual, basis)


def _calibrate(
    rehearsal: Forecaster, holdout: Labelled, noise: Noise | None, basis: Basis
) -> tuple[FilterBank, Bands | Temperature]:
    """Forecast the holdout frozen, and then one step at a time, as ``adapt`` would."""
    rows, seen = holdout.rows, rehearsal.observe(holdout)
    likelihood = working_likelihood(rehearsal.encoder, seen.y - seen.output)
    bank, tracked, _ = FilterBank.of(likelihood, seen, rehearsal.basis.shares).learn(
        seen
    )
    filters = replace(
        bank.restarted(basis.shares), follows_jumps=not rehearsal.encoder.is_panel
    )
    stale = filters.variance(seen.t)
    if noise is None:
        return filters, Temperature.fit(seen.output, seen.y, seen.weight, stale)
    settled = replace(bank, variance_weights=filters.variance_weights, bin=0)
    fresh = settled.variance(np.full(len(stale), 1 / bank.n_bins))
    frozen, tracked = rows.size * seen.output, rows.size * tracked
    return filters, Bands.fit(
        rehearsal.spread(noise, rows, frozen, stale, seen.t),
        noise_errors(likelihood, rows, frozen, holdout.y),
        rehearsal.spread(noise, rows, tracked, fresh, 0 * seen.t),
        noise_errors(likelihood, rows, tracked, holdout.y),
    )
