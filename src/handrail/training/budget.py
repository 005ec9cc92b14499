"""How large the default network is, and how long it may be sampled."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handrail.methods import MCLMC, SGHMC, Method

# The first stage of every default run, so that trial fits share its compiled program.
FIRST_STAGE = MCLMC(chains=4, warmup=500, steps=700)

_MAX_RAMPS, _MAX_RAMPS_IN_ALL = 32, 192
_MIN_ROWS_FOR_RAMPS = 100  # fewer rows would get two or three, which add kinks and find no step
_MAX_RAMP_CELLS = 8_000_000  # a table this long teaches the network steps without them
_MIN_WIDTH, _MAX_WIDTH = 24, 48
_MAX_FULL_BATCH_ROWS = 3000
FULL_BATCH_TRIAL_ROWS, _BATCH_TRIAL_ROWS = 1000, 10_000
_MAX_DOUBLINGS = 4
_MAX_WORK = 3e10  # rows x weights x steps, for one chain
_BATCH_STEPS_A_ROW, _MAX_BATCH_STEPS = 2.5, 15_000


class Budget(NamedTuple):
    """A method, and how often its run may double in length while its chains disagree."""

    method: Method
    doublings: int = 0


def ramps_for(rows: int, independent_rows: int, numeric_columns: int) -> int:
    """How many ramps each numeric column may have."""
    if independent_rows < _MIN_ROWS_FOR_RAMPS:
        return 0
    in_all = min(_MAX_RAMPS_IN_ALL, _MAX_RAMP_CELLS / rows)
    return int(min(_MAX_RAMPS, 0.4 * math.sqrt(independent_rows), in_all / max(numeric_columns, 1)))


def layers_for(independent_rows: int) -> tuple[int, ...]:
    """The widths of the hidden layers."""
    width = int(np.clip(8 * round(3 * (independent_rows / 1500) ** 0.4), _MIN_WIDTH, _MAX_WIDTH))
    return (width,) * (4 if width == _MAX_WIDTH else 3)


def budget_for(rows: int, independent_rows: int, inputs: int) -> Budget:
    """The default method. Where it changes, the two take about as long."""
    if rows <= _MAX_FULL_BATCH_ROWS:
        width = layers_for(independent_rows)[0]
        stage = rows * width * (inputs + 2 * width) * (FIRST_STAGE.warmup + FIRST_STAGE.steps)
        doublings = math.floor(math.log2(_MAX_WORK / stage + 1)) - 1
        return Budget(FIRST_STAGE, int(np.clip(doublings, 0, _MAX_DOUBLINGS)))
    steps = 1000 * round(min(_BATCH_STEPS_A_ROW * rows, _MAX_BATCH_STEPS) / 1000)
    # The more rows, the less the draws differ.
    draws = int(np.clip(32 * math.sqrt(5000 / independent_rows), 4, 32))
    method = SGHMC(warmup=3 * steps // 4, steps=steps // 4, draws=draws)
    return Budget(method, doublings=1)


def trial_rows(rows: int) -> int:
    """How many of a table's rows a trial fit reads."""
    return min(rows, FULL_BATCH_TRIAL_ROWS if rows <= _MAX_FULL_BATCH_ROWS else _BATCH_TRIAL_ROWS)


def for_trial(method: Method) -> Method:
    """One short chain of a default method."""
    if isinstance(method, SGHMC):
        return replace(method, chains=1, warmup=method.warmup // 4, steps=method.steps // 4)
    return replace(method, chains=1) if isinstance(method, MCLMC) else method
