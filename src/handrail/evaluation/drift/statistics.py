"""Two-sample tests and the stability index, on counts. Training's counts always come first."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from handrail.utils.arrays import Floats

_MIN_EXPECTED = 5


def stability_terms(old: ArrayLike, old_rows: float, new: ArrayLike, new_rows: float) -> Floats:
    """Each bin's part of the population stability index (PSI). An empty bin gets half a row."""
    before, after = np.asarray(old) / old_rows, np.asarray(new) / new_rows
    half_before, half_after = 0.5 / max(old_rows, 1), 0.5 / max(new_rows, 1)
    p = np.where(before > 0, before, np.minimum(half_before, after))
    q = np.where(after > 0, after, np.minimum(half_after, before))
    return np.asarray(special.rel_entr(p, q) + special.rel_entr(q, p))


def share_stability(old: Floats, old_rows: float, new: Floats, new_rows: float) -> Floats:
    """The PSI of each share, against all the other rows."""
    rest = np.maximum(old_rows - old, 0), old_rows, np.maximum(new_rows - new, 0), new_rows
    return stability_terms(old, old_rows, new, new_rows) + stability_terms(*rest)


def chance_of_rise(old: Floats, old_rows: float, new: Floats, new_rows: float) -> Floats:
    """Fisher's exact test: the chance of so many of the new rows or more, if nothing changed."""
    before, after = max(round(old_rows), 1), max(round(new_rows), 1)
    old, new = np.minimum(np.round(old), before), np.minimum(np.round(new), after)
    return np.asarray(stats.hypergeom.sf(new - 1, before + after, old + new, after))


def chi_squared_test(old: Floats, new: Floats) -> tuple[float, float]:
    """Pearson's test on the bins that are full enough: their PSI less chance's part, and p."""
    is_full = (old + new) * min(old.sum(), new.sum()) >= _MIN_EXPECTED * (old + new).sum()
    old, new = old[is_full], new[is_full]
    if len(old) < 2 or not (n := old.sum()) or not (m := new.sum()):
        return 0.0, 1.0
    distance = float(((old / n - new / m) ** 2 / ((old + new) / (n + m))).sum())
    by_chance, freedom = 1 / n + 1 / m, len(old) - 1
    return distance - freedom * by_chance, float(special.chdtrc(freedom, distance / by_chance))


def rank_test(old: Floats, new: Floats) -> tuple[float, float]:
    """Mann-Whitney on ordered bins: the chance that a new value is the higher, and the p-value."""
    n, m, both = old.sum(), new.sum(), old + new
    higher = float(new @ (old.cumsum() - old / 2) / (n * m))
    ties = (both**3 - both).sum() / ((n + m) * (n + m - 1))
    variance = (n + m + 1 - ties) / (12 * n * m)
    if variance <= 1e-12 / (n + m):
        return higher, 1.0
    return higher, float(2 * special.ndtr(-abs(higher - 0.5) / np.sqrt(variance)))
