"""Solving many equations in one unknown at once.

SciPy's `elementwise.find_root` does the same, but importing it is a tenth of a short command.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from handrail.utils.arrays import Floats, Ints

_TOLERANCE = 1e-11
_EPSILON = float(np.finfo(float).eps)


def rising_roots(
    function: Callable[[Floats, Ints], Floats], low: ArrayLike, high: ArrayLike, rows: Ints
) -> Floats:
    """Where each row's rising `function(x, rows)` is 0, by Chandrupatla's (1997) method.

    A row's answer does not depend on the others. If its root is outside its bracket, which rounding
    can cause, the answer is the nearer end.
    """
    a, b = (np.broadcast_to(end, rows.shape).astype(float) for end in (low, high))
    fa, fb = function(a, rows), function(b, rows)
    roots = np.where(fa >= 0, a, b)
    unsolved = np.flatnonzero((fa < 0) & (fb > 0))
    a, b, fa, fb = (each[unsolved] for each in (a, b, fa, fb))
    step = np.full(len(unsolved), 0.5)
    while len(unsolved):
        # `a` is the newest point, the root lies between it and `b`, and `c` has just been dropped.
        x = a + step * (b - a)
        fx = function(x, rows[unsolved])
        keeps_b = np.sign(fx) == np.sign(fa)
        c, fc = np.where(keeps_b, a, b), np.where(keeps_b, fa, fb)
        a, fa, b, fb = x, fx, np.where(keeps_b, b, a), np.where(keeps_b, fb, fa)
        roots[unsolved] = best = np.where(np.abs(fa) < np.abs(fb), a, b)
        with np.errstate(all="ignore"):
            least = (_TOLERANCE / 2 + 2 * _EPSILON * np.abs(best)) / np.abs(b - a)
            step = np.clip(_next_step(a, b, c, fa, fb, fc), least, 1 - least)
        goes_on = (least < 0.5) & (np.abs(fa) > 0)
        unsolved, a, b, fa, fb, step = (each[goes_on] for each in (unsolved, a, b, fa, fb, step))
    return roots


def _next_step(a: Floats, b: Floats, c: Floats, fa: Floats, fb: Floats, fc: Floats) -> Floats:
    """The share of the way from `a` to `b`: by inverse quadratic interpolation if safe, or half."""
    xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
    step = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return np.where((phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi), step, 0.5)
