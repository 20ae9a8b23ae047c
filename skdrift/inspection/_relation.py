"""Whether the target's dependence on the inputs moved, and through which of them.

A time-blind model is cross-fitted on the whole span, so that no row is new ground to
it. If the relation holds, its residual r has mean zero in every period, also when
multiplied by any function of the inputs. Those products are scanned for a change d(t).

A model's misfit moves with the inputs too. So a change must also show in
r·(d - E[d | x]), the generalised covariance measure (Shah and Peters, 2020), which is
biased only by the product of two models' errors. The features are named by regressing r
on (d - E[d | x])·x, as in the R-learner (Nie and Wager, 2021).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from ._changes import LIVES, Change, Timeline
from ._columns import Finding
from ._model import Inputs, Regression
from ._words import listed

MAX_TERMS = 60  # Functions of single inputs that are scanned.
MIN_Z = 3.3
MIN_SHARE = 0.05  # Of the target's standard deviation, that a change must reach.
MIN_OVERLAP = 0.2  # Of the time's variance, that the inputs leave unexplained.
LEVEL, JOINT = -1, -2  # In place of a feature's position.


@dataclass(frozen=True)
class Relation:
    finding: Finding
    effects: dict = field(default_factory=dict)  # By column: the change, and its z.
    t: np.ndarray | None = None  # Of each bin.
    overlaps: bool = True  # Whether like inputs occur at different times.


def examine_relation(inputs: Inputs, y: np.ndarray, timeline: Timeline) -> Relation:
    """``y`` has standardised columns, and ``timeline`` bins the rows of ``inputs``."""
    x, index = np.c_[inputs.x, inputs.year], timeline.index
    residuals = y - _cross_fit(x, y, index, 40)
    t = timeline.t[index, None]
    unexpected = t - _cross_fit(x, t, index, 15)
    steady = Relation(
        Finding("relation"), overlaps=unexpected.var() > MIN_OVERLAP * t.var()
    )
    terms, sources = _terms(inputs)
    # One more term is learnt, for the changes that no single input shows.
    joint = _cross_fit(x, residuals * unexpected, index, 15)
    found = []
    for residual, learnt in zip(residuals.T, joint.T, strict=True):
        functions = np.c_[terms, (learnt - learnt.mean()) / (learnt.std() or 1)]
        for k, signal, change in _scan(residual, functions, timeline):
            source = [*sources, JOINT][k]
            n_alike = y.shape[1] * (1 if source < 0 else len(sources) - 1)
            change = replace(change, evidence=change.evidence - np.log(n_alike))
            if change.is_drift and abs(change.size) * signal.std() >= MIN_SHARE:
                found.append((change, source, signal, residual))
    # The change that accounts for most of the residual comes first.
    found.sort(key=lambda f: -abs(f[0].size) * f[2].std() * f[0].shape[index].std())
    if not found:
        return steady
    after = found[0][0].shape[index]
    innovation = after - _cross_fit(x, after[:, None], index, 30)[:, 0]
    for change, source, signal, residual in found:
        z = _regress(innovation[:, None], signal, timeline)[1][0]
        if source == JOINT:  # Each half learnt it from the other, so they count once.
            z /= np.sqrt(2)
        if z * np.sign(change.size) > MIN_Z:
            coef, z = _regress(terms * innovation[:, None], residual, timeline)
            effects = _effects(coef, z, sources, inputs.owners)
            level = coef[0] * (abs(z[0]) > MIN_Z and abs(coef[0]) > MIN_SHARE)
            text = _words(change.size if source == LEVEL else level, effects)
            name = "inputs" if source < 0 else inputs.owners[source]
            label = "mean residual" + f" × {name}" * (source != LEVEL)
            finding = _finding(change, signal, text, label, timeline)
            return Relation(finding, effects, timeline.t)
    return steady


def _scan(
    residual: np.ndarray, functions: np.ndarray, timeline: Timeline
) -> Iterator[tuple[int, np.ndarray, Change]]:
    """The position of each function, its product with the residual, and their change.

    A function that varies within the bins is centred in each. That cancels whatever the
    residual's level does, so the product has no reason to wander for long.
    """
    within = functions - timeline.means(functions)[timeline.index]
    is_local = within.var(0) > 0.5
    centred = residual - timeline.means(residual)[timeline.index]
    signals = np.where(
        is_local, within * centred[:, None], functions * residual[:, None]
    )
    # Of many functions, those whose running sums stray furthest are worth the scan.
    sums = timeline.means(signals - signals.mean(0)) * timeline.n_rows[:, None]
    reach = abs(sums.cumsum(0)).max(0) / (signals.std(0) + 1e-12)
    best = np.argsort(-reach)[: min(MAX_TERMS, np.count_nonzero(reach > 1e-3))]
    for group, lives in (
        (best[is_local[best]], LIVES[:2]),
        (best[~is_local[best]], LIVES),
    ):
        if len(group):
            changes = timeline.scan(signals[:, group], lives=lives)
            yield from zip(group, signals.T[group], changes, strict=False)


def _cross_fit(
    x: np.ndarray, y: np.ndarray, index: np.ndarray, n_trees: int
) -> np.ndarray:
    """Predict the odd bins from the even ones, and the reverse, without the time."""
    predicted = np.empty(y.shape)
    for rows in index % 2 == 0, index % 2 == 1:
        predicted[rows] = Regression(x[~rows], y[~rows], n_trees).predict(x[rows])
    return predicted.clip(y.min(0), y.max(0))


def _terms(inputs: Inputs) -> tuple[np.ndarray, list[int]]:
    """A constant, each feature, and its distance from its mean; and whose they are."""
    terms, sources = [np.ones(len(inputs.x))], [LEVEL]
    for j, values in enumerate(inputs.x.T):
        if inputs.owners[j] is not None:
            is_binary = np.isin(values, [values.min(), values.max()]).all()
            bend = [] if is_binary else [abs(values.clip(-3, 3))]
            for term in values.clip(-3, 3), *bend:
                if term.std() > 1e-6:
                    terms.append(stats.zscore(term))
                    sources.append(j)
    return np.column_stack(terms), sources


def _regress(
    design: np.ndarray, values: np.ndarray, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and their z, by the larger sandwich error: of rows, or of bins."""
    gram = design.T @ design
    inverse = np.linalg.inv(gram + np.diag(0.02 * gram.diagonal() + 1e-9))
    coef = inverse @ (design.T @ values)
    influence = design * (values - design @ coef)[:, None] @ inverse
    by_bin = timeline.means(influence) * timeline.n_rows[:, None]
    errors = np.maximum(*(np.linalg.norm(part, axis=0) for part in (influence, by_bin)))
    return coef, coef / (errors + 1e-12)


def _effects(coef: np.ndarray, z: np.ndarray, sources: list[int], owners: list) -> dict:
    """Each column's surest change of effect, given the others'."""
    effects: dict = {}
    is_sure = abs(z) > max(MIN_Z, stats.norm.isf(0.01 / len(z)))  # Bonferroni
    largest = abs(coef * is_sure)[1:].max(initial=0)
    for k in np.argsort(-abs(z)):
        is_large = abs(coef[k]) >= max(MIN_SHARE, largest / 4)
        if sources[k] != LEVEL and is_sure[k] and is_large:
            effects.setdefault(owners[sources[k]], (coef[k], z[k]))
    return effects


def _words(level: float, effects: dict) -> str:
    parts = [f"the effect of {listed(effects)} changed"] if effects else []
    if level:
        verb = "rose" if level > 0 else "fell"
        parts.insert(0, f"for the same inputs, the target {verb}")
    return ", and ".join(parts) or "the inputs' joint effect changed"


def _finding(
    change: Change, signal: np.ndarray, text: str, label: str, timeline: Timeline
) -> Finding:
    size, kind = change.size * signal.std(), "step" if change.is_step else "trend"
    verdict = True, change.since, abs(size), change.evidence
    fitted = signal.mean() + size * (change.shape - change.shape[timeline.index].mean())
    return Finding(
        "relation", kind, text, *verdict, label, timeline.means(signal), fitted
    )
