"""From settings and a table to a fitted model, top to bottom."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from .._checks import is_auto
from .._neural import Data
from .._table import TableEncoder
from .._tracking import (
    LOOK_BACK,
    Bands,
    Basis,
    CatchUp,
    Guess,
    Noise,
    Temperature,
    Tracker,
)
from .._training import Batch, Labels, Rows, Trainer, forecast, threads
from ..nn._protocol import hints_of
from .model import Clock, Model, lesson_of, noise_of, with_seasons
from .search import MAX_ROWS, MIN_ROWS, HoldoutSearch, is_older
from .seasons import find_seasons
from .settings import Settings
from .stages import Stages


def fit_model(settings: Settings, data: Data, trainer: Trainer, seed: int) -> Model:
    hints, target = hints_of(settings.factory), data.target
    encoder = TableEncoder(
        settings.time_column, shared_scale=hints.images, random_state=seed
    )
    x, t = encoder.fit_transform(data.X, data.y)
    settings = settings.on_axis(encoder.time_)
    periods = np.array([] if is_auto(settings.seasons) else settings.seasons)
    is_built = isinstance(settings.factory, nn.Module)
    if is_auto(settings.seasons) and hints.time_features and not is_built:
        periods = find_seasons(encoder.time_, x, t, data.y)
    x = with_seasons(x, t, periods)
    rows = Rows.sorted(Batch.of(x, t, data.y, data.weight / data.weight.mean()), t)

    with threads(settings.factory):
        # Choose the hyperparameters on a holdout.
        older = newer = rows
        if len(rows) >= 5 * MIN_ROWS:
            older, newer = rows.where(cut := is_older(rows.t)), rows.where(~cut)
        holdout = newer.subsample(MAX_ROWS).take()
        stages = Stages(settings, trainer, encoder.time_, encoder.n_numeric_)
        best = HoldoutSearch(
            replace(stages, searching=True), rows, older, holdout
        ).run()

        # Go on training the winner on all the rows.
        chosen, net = best.hyperparameters, stages.net(copy.deepcopy(best.module))
        stages.pretrain(net, rows, chosen)
        stages.finetune(net, rows, chosen)
        module, epochs = trainer.finish(net)
        clock = Clock.of(rows.t, chosen.extrapolation)

        # Track the holdout, to see how fast things move.
        x_, t_, y_, w_ = holdout[:4]
        since = t_[:, 0].numpy() - best.clock.end
        lesson = lesson_of(target, since, best.forecast, y_, w_)
        if isinstance(target, Labels):
            p = target.probabilities(torch.from_numpy(lesson.output)).numpy()
            variance = max((p * (1 - p)).mean(), 1 / 16)
            unit = np.full(lesson.y.shape[1], variance**-0.5)
        else:
            pull = lesson.weight * (lesson.y - lesson.output)
            unit = np.sqrt((pull**2).mean(0) / lesson.weight.mean(0)).clip(1e-3)
        basis = Basis.fit(best.module, x_, best.clock(t_))
        tracker = Tracker.start(unit, basis.shares, isinstance(target, Labels))
        guess = Guess(lesson.output, np.zeros(len(t_)))
        if basis.layer:
            features = basis.features(best.module, x_, best.clock(t_), best.forecast)
            tracker, guess = tracker.learn(lesson, features)
            guess.doubt[:] = tracker.settled_doubt()
        few = rows.subsample(1024).take()
        basis = Basis.fit(module, few.x, torch.full_like(few.t, clock.end))
        tracker, k = tracker.restart(basis.shares), len(basis.centre)
        catch_up = CatchUp.none(k)
        if settings.finetunes and basis.layer:
            last = rows.where((rows.t > clock.end - LOOK_BACK) & (rows.t <= clock.end))
            few = last.subsample(4096 // k).take()
            since, output = few.t[:, 0].numpy() - clock.end, forecast(module, *few[:2])
            newest = lesson_of(target, since, output, few.y, few.weight)
            catch_up = CatchUp.fit(tracker, newest)

        # Calibrate on the holdout's errors.
        noise, doubt = None, tracker.doubt(lesson.t)
        if isinstance(target, Labels):
            calibration = Temperature.fit(*lesson[1:], doubt)
        else:
            few = rows.subsample(8192).take()
            output = forecast(module, few.x, few.t).float()
            few = few._replace(x=torch.cat([few.x, output], dim=1), y=few.y - output)
            noise = Noise.fit(few, trainer.generator)
            time = torch.full_like(t_, best.clock.end)
            quantiles = noise_of(noise, x_, time, best.forecast)
            calibration = Bands.fit(quantiles, lesson, doubt, guess)
    parts = catch_up, basis, tracker, noise, calibration
    return Model(encoder, periods, target, module, epochs, chosen, clock, *parts)
