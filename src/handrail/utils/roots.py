"""Solving one equation for each row at once.

Unlike SciPy's `elementwise.find_root`, it runs in an exported graph, and on whole numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from handrail.utils.arrays import Bools, Floats
from handrail.utils.symbolic import ALL_ROWS, Rows, repeat_while, where_rows

_TOLERANCE = 1e-11
_EPSILON = float(np.finfo(float).eps)
_MAX_STEPS = 2000  # enough to halve any bracket of doubles down to the tolerance


def rising_roots(
    function: Callable[[Floats, Rows], Floats], low: Floats, high: Floats, is_whole: bool = False
) -> Floats:
    """The least x at which each row's rising `function(x, rows)` reaches 0.

    It is Chandrupatla's (1997) method. A row's answer does not depend on the others. If the root is
    outside the bracket, which rounding can cause, the answer is the nearer end.
    """

    def least_step(a: Floats, b: Floats) -> Floats:
        """As a share of the bracket."""
        return (_TOLERANCE / 2 + is_whole / 2 + 2 * _EPSILON * abs(a)) / abs(b - a)

    def step(*state: Any) -> tuple[Bools, list[Any]]:
        # `a` is the newest point, the root lies between it and `b`, and `c` has just been dropped.
        a, b, fa, fb, share, is_open = state
        x = a + share * (b - a)
        x = np.where(is_open, np.floor(x + 0.5) if is_whole else x, a)
        fx = where_rows(is_open, lambda rows: function(x[rows], rows), fa)
        keeps_b = (fx < 0) == (fa < 0)
        c, fc = np.where(keeps_b, a, b), np.where(keeps_b, fa, fb)
        a, fa, b, fb = x, fx, np.where(keeps_b, b, a), np.where(keeps_b, fb, fa)
        least = least_step(a, b)
        share = np.clip(_next_share(a, b, c, fa, fb, fc), least, 1 - least)
        is_open = is_open & (least < 0.5) & (abs(fa) >= 0 if is_whole else abs(fa) > 0)
        return is_open, [a, b, fa, fb, share, is_open]

    with np.errstate(all="ignore"):
        at_low = function(low, ALL_ROWS)
        at_high = where_rows(at_low < 0, lambda rows: function(high[rows], rows), at_low)
        is_open = (at_low < 0) & (at_high >= 0) & (least_step(low, high) < 0.5)
        start = np.broadcast_arrays(low, high, at_low, at_high, np.full(1, 0.5), is_open)
        a, b, fa, *_ = repeat_while(step, start, _MAX_STEPS, is_open)
        return np.where(np.isnan(fa), np.nan, np.where(fa >= 0, a, b))


def _next_share(a: Floats, b: Floats, c: Floats, fa: Floats, fb: Floats, fc: Floats) -> Floats:
    """The share of the way from `a` to `b`: by inverse quadratic interpolation if safe, or half."""
    xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
    share = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return np.where((phi * phi < xi) & ((1 - phi) * (1 - phi) < 1 - xi), share, 0.5)
