"""Finding a quantile in few steps, since each works out the distribution of every draw."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from handrail.fitted.export.tensor import Value, repeat_while

_PRECISION = 1e-8  # in standard deviations
_MAX_STEPS, _SPARE_STEPS = 200, 4  # the second is how many more than halving it may ever need
_PULL = 0.1  # toward the middle, so that both ends of the bracket move
_EDGE = 1e-12


def _log_odds(probability: Value) -> Value:
    """A cdf is nearly straight on this scale."""
    kept = np.clip(probability, _EDGE, 1 - _EDGE)
    return np.log(kept / (1 - kept))


def first_reaching(
    cdf: Callable[[Value], Value], level: Value, low: Value, high: Value, std: Value | None
) -> tuple[Value, Value]:
    """A narrow bracket of the least value from `low` to `high` whose `cdf` reaches the `level`.

    It is Oliveira and Takahashi's (2020) ITP method. Without `std`, values are whole numbers.
    """
    wanted, at_low, first_width = _log_odds(level), cdf(low), high - low

    def is_open(short: Value, enough: Value) -> Value:
        middle = (short + enough) / 2
        gap = 1 if std is None else _PRECISION * np.minimum(std, abs(enough) + _PRECISION * std)
        return (enough - short > gap) & (short < middle) & (middle < enough)

    def step(
        short: Value, enough: Value, below: Value, above: Value, widest: Value
    ) -> tuple[Value, list[Value]]:
        width, middle = enough - short, (short + enough) / 2
        away = width * (below / (below - above) - 0.5)  # where a straight line would cross
        reach = np.minimum(abs(away) - _PULL * width * width / first_width, widest - width / 2)
        tried = middle + np.sign(away) * reach
        tried = np.where((reach > 0) & (short < tried) & (tried < enough), tried, middle)
        if std is None:
            tried = np.maximum(np.floor(tried), np.minimum(short + 1, enough))
        reached, moves = cdf(tried), is_open(short, enough)
        is_short, is_enough = moves & (reached < level), moves & (reached >= level)
        gap = _log_odds(reached) - wanted
        short, below = np.where(is_short, tried, short), np.where(is_short, gap, below)
        enough, above = np.where(is_enough, tried, enough), np.where(is_enough, gap, above)
        enough = enough + 0 * reached  # a cdf that failed must show
        return is_open(short, enough), [short, enough, below, above, widest / 2]

    enough = np.where(at_low >= level, low, high) + 0 * at_low
    gaps = _log_odds(at_low) - wanted, _log_odds(cdf(high)) - wanted
    start = [low, enough, *gaps, first_width * 2.0 ** (_SPARE_STEPS - 1)]
    short, enough, *_ = repeat_while(step, start, _MAX_STEPS, is_open(low, enough).any())
    return short, enough
