"""Exponentially decayed means of many groups, as they stood at earlier times."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack


@dataclass(frozen=True)
class Records:
    """For a group and a time T: Σ w·(1, v)·2^(-(T - t) / half_life), over t ≤ T.

    A record's place is ``key + iT``. NumPy orders complex numbers by their real part
    first, so one search finds a group's last record before any time.
    """

    half_lives: np.ndarray  # (h,)
    places: np.ndarray  # (records,), sorted. The first belongs to no group.
    sums: np.ndarray  # (records, h, 1 + values)

    @classmethod
    def empty(cls, half_lives: np.ndarray, n_values: int) -> "Records":
        sums = np.zeros((1, len(half_lives), 1 + n_values))
        return cls(half_lives, np.array([-1 + 0j]), sums)

    def before(self, key: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The position of each key's last record strictly before t, or else 0."""
        found = self.places.searchsorted(_place(key, t)) - 1
        return found * (self.places[found].real == key)

    def add(
        self, key: np.ndarray, t: np.ndarray, values: np.ndarray, weight: np.ndarray
    ) -> "Records":
        """With a record for each new time. A late row joins its group's last record."""
        last = self.before(key, np.full(len(t), np.inf))
        recorded = np.where(last > 0, np.maximum(t, self.places[last].imag), t)
        resumed = np.unique(last[last > 0])
        terms = self._decay(recorded - t)[..., None] * weight[:, None, None]
        terms = terms * np.c_[np.ones(len(t)), values][:, None]
        places = np.r_[self.places[resumed], _place(key, recorded)]
        order = np.argsort(places, kind="stable")
        places = places[order]
        terms = np.concatenate([self.sums[resumed], terms])[order]
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        places, sums = places[starts], np.add.reduceat(terms, starts)

        # Sᵢ = termᵢ + decayᵢ·Sᵢ₋₁ within a group: a bidiagonal system.
        elapsed = np.where(np.diff(places.real), np.inf, np.diff(places.imag))
        band = np.ones((2, len(places)), order="F")
        for j, decay in enumerate(self._decay(elapsed).T):
            band[1, :-1] = -decay
            sums[:, j] = lapack.dtbtrs(band, sums[:, j], uplo="L", diag="U")[0]

        others = np.delete(self.places, resumed)
        at = others.searchsorted(places)
        sums = np.insert(np.delete(self.sums, resumed, axis=0), at, sums, axis=0)
        return replace(self, places=np.insert(others, at, places), sums=sums)

    def without_strays(self, key: np.ndarray, t: np.ndarray, gap: float) -> "Records":
        """Drop a group's last record if it alone is far after a new row: a typo's."""
        last = self.before(key, np.full(len(t), np.inf))
        time, is_alone = self.places.imag[last], self.before(key, t) == last - 1
        strays = last[is_alone & (time > np.maximum(t + gap, 1))]
        if not len(strays):
            return self
        places, sums = (np.delete(a, strays, axis=0) for a in (self.places, self.sums))
        return replace(self, places=places, sums=sums)

    def pruned(self, n_blocks: int) -> "Records":
        """Keep a group's first and last two records, and one for each training block.

        That bounds the size, and still leaves past rows something earlier to see.
        """
        key, t = self.places.real, self.places.imag
        block = np.ceil(t * n_blocks).clip(0, n_blocks + 1)
        edge = np.diff(key, prepend=-2, append=(-2, -2)) != 0
        keep = edge[:-2] | edge[1:-1] | edge[2:] | (np.diff(block, append=0) != 0)
        return replace(self, places=self.places[keep], sums=self.sums[keep])

    def _decay(self, elapsed: np.ndarray) -> np.ndarray:
        return np.exp2(-elapsed[:, None] / self.half_lives)


def _place(key: np.ndarray, t: np.ndarray) -> np.ndarray:
    places = key.astype(complex)
    places.imag = t
    return places
