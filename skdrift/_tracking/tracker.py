"""Kalman filters on a network's features, racing at several speeds of drift."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np
from scipy import special

from .._online.gaussian import Gaussian, laplace
from .lesson import Guess, Lesson
from .speeds import SPEEDS, SWING_LIFE, aged, wanders_of
from .wander import Wander, regress

CELLS = 200  # In a training span. The weights stand still within a cell.
MEMORY = 0.2  # How long a filter's errors count against it.
SHARPNESS = 50  # A filter with 2% more squared error gets 1/e of the vote.
MOST_PENDING = 2048  # Logits. More in a cell are solved in parts, to bound the cost.


class Opening(NamedTuple):
    """What the filters expected when a cell began. Its rows are guessed from this."""

    means: np.ndarray  # (filters, weights)
    votes: np.ndarray
    doubt: float


class Pending(NamedTuple):
    """The labels of the current cell, kept to be solved again with the next ones."""

    priors: tuple[Gaussian, ...]  # The beliefs before them.
    rows: tuple[np.ndarray, ...]  # Features, outputs, labels, weights and ages.


@dataclass(frozen=True)
class Tracker:
    """Corrects a frozen network's output by ``unit · Φ(x, t)·w(t)``.

    w is a random walk, and the levels and gain also swing. There is one filter for each
    of the speeds. They vote by how well each has lately predicted the next cell.
    """

    unit: np.ndarray  # (k,), the size of the noise in each output
    shares: np.ndarray  # Of the wandering, for each principal component.
    classifies: bool
    first_votes: np.ndarray  # Those at the end of the fit.
    errors: np.ndarray  # Each filter's discounted squared error.
    beliefs: tuple[Gaussian, ...] = ()  # One for each filter, once labels arrive.
    opening: Opening | None = None
    pending: Pending | None = None  # For classes only.
    cell: int = 0  # The newest that has had labels.

    @classmethod
    def start(cls, unit: np.ndarray, shares: np.ndarray, classifies: bool) -> "Tracker":
        calm = np.eye(len(SPEEDS))[0]
        return cls(unit, shares, classifies, calm, 1e-9 * (1 - calm))

    def restart(self, shares: np.ndarray) -> "Tracker":
        """For another network: forget the weights, but not which speeds did well."""
        return Tracker(self.unit, shares, self.classifies, self.votes, self.errors)

    @property
    def votes(self) -> np.ndarray:
        best = self.errors.min() + 1e-12
        return special.softmax(-SHARPNESS * self.errors / best)

    @property
    def mean(self) -> np.ndarray:
        """The voted weights: those of the walk, then the swings."""
        return self.votes @ [belief.mean for belief in self.beliefs]

    @property
    def wanders(self) -> list[Wander]:
        return wanders_of(len(self.unit), tuple(self.shares))

    def correction(self, t: np.ndarray, features: np.ndarray) -> np.ndarray:
        """What to add to the output, (n, k). Earlier times get the newest weights."""
        kept = self.wanders[0].kept(np.maximum(_cell(t) - self.cell, 0) / CELLS)
        change = self._with_swings(features) @ (kept * self.mean)[..., None]
        return change[..., 0] * self.unit

    def doubt(self, t: np.ndarray | float) -> np.ndarray:
        """The variance of Φw for a typical row, in units of the noise's."""
        k = len(self.unit)
        # Each level serves one output in k. The swings are the last k + 1 weights.
        size = np.r_[np.full(k, 1 / k), np.ones(1 + len(self.shares))]
        walk, swing = np.r_[size, np.zeros(k + 1)], np.r_[0 * size, size[: k + 1]]
        starts = [wander.start for wander in self.wanders]
        now = [belief.covariance.diagonal() for belief in self.beliefs] or starts
        rates = [wander.rate for wander in self.wanders]
        start, now, rate = self.first_votes @ np.array([starts, now, rates])
        elapsed = np.maximum(t - self.cell / CELLS, 0)
        forgotten = -np.expm1(-2 * elapsed / SWING_LIFE) * (swing @ (start - now))
        return (walk + swing) @ now + elapsed * (walk @ rate) + forgotten

    def settled_doubt(self) -> float:
        """The doubt one cell ahead, under the votes that a restart would fix."""
        ahead = (self.cell + 1) / CELLS
        return float(replace(self, first_votes=self.votes).doubt(ahead))

    def learn(
        self, lesson: Lesson, chunks: Iterable[tuple[slice, np.ndarray]]
    ) -> tuple["Tracker", Guess]:
        """The tracker after a lesson, whose features come in chunks of rows."""
        tracker, guesses = self, []
        for chunk, features in chunks:
            part = lesson.where(chunk)
            cells = np.maximum(_cell(part.t), tracker.cell)
            starts = np.flatnonzero(np.diff(cells, prepend=-1))
            for start, stop in pairwise([*starts, len(cells)]):
                rows, tracker = slice(start, stop), tracker._open(int(cells[start]))
                tracker, guess = tracker._update(part.where(rows), features[rows])
                guesses.append(guess)
        return tracker, Guess.join(guesses)

    def _open(self, cell: int) -> "Tracker":
        """Let the weights wander on to a cell, and the old errors fade."""
        if self.beliefs and cell == self.cell:
            return self
        elapsed, wanders = (cell - self.cell) / CELLS, self.wanders
        before = self.beliefs or [wander.prior() for wander in wanders]
        beliefs = tuple(map(Wander.advance, wanders, before, repeat(elapsed)))
        means = np.array([belief.mean for belief in beliefs])
        return replace(
            self,
            errors=self.errors * np.exp(-min(elapsed / MEMORY, 5)),
            beliefs=beliefs,
            opening=Opening(means, self.votes, float(self.doubt(cell / CELLS))),
            pending=None,
            cell=cell,
        )

    def _update(self, rows: Lesson, features: np.ndarray) -> tuple["Tracker", Guess]:
        """Score each filter on some rows of the open cell, then show it them."""
        age = (self.cell - _cell(rows.t)) / CELLS  # Above 0 for late rows.
        features = self._with_swings(features) * self.wanders[0].kept(age)[:, None]
        in_units = features * self.unit[:, None]
        assert self.opening is not None
        means, votes, doubt = self.opening
        forecasts = rows.output + np.tensordot(means, in_units, (1, 2))
        miss = self._response(forecasts) - rows.y
        errors = self.errors + (rows.weight * miss**2).sum((1, 2))
        guess = Guess(np.tensordot(votes, forecasts, 1), np.full(len(age), doubt))
        tracker = replace(self, errors=errors)
        if self.classifies:
            return tracker._classify(rows, in_units, age), guess
        residual = (rows.y - rows.output) / self.unit
        beliefs = tuple(
            regress(belief, features, residual, weight)
            for belief, weight in zip(self.beliefs, aged(rows.weight, age), strict=True)
        )
        return replace(tracker, beliefs=beliefs), guess

    def _classify(
        self, rows: Lesson, features: np.ndarray, age: np.ndarray
    ) -> "Tracker":
        """Laplace's method depends on the batches, so a cell is solved as one."""
        labels = rows.y.argmax(1) if rows.y.shape[1] > 1 else (rows.y[:, 0] > 0) * 1
        priors = self.beliefs
        batch: tuple[np.ndarray, ...] = features, rows.output, labels, rows.weight, age
        if self.pending:
            priors, earlier = self.pending
            batch = tuple(map(np.concatenate, zip(earlier, batch, strict=True)))
        features, output, labels, weights, age = batch
        beliefs = tuple(
            laplace(prior, features, output, labels, weight[:, 0], tolerance=1e-3)[0]
            for prior, weight in zip(priors, aged(weights, age), strict=True)
        )
        pending = Pending(priors, batch) if output.size <= MOST_PENDING else None
        return replace(self, beliefs=beliefs, pending=pending)

    def _with_swings(self, features: np.ndarray) -> np.ndarray:
        """The features of the walk, then again those that also swing."""
        return np.dstack([features, features[..., : len(self.unit) + 1]])

    def _response(self, output: np.ndarray) -> np.ndarray:
        if not self.classifies:
            return output
        is_binary = output.shape[-1] == 1
        return special.expit(output) if is_binary else special.softmax(output, axis=-1)


def _cell(t: np.ndarray) -> np.ndarray:
    return np.floor(t * CELLS + 1e-6)
