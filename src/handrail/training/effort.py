"""How large the default network is, and how long it is sampled: both grow with the table."""

from __future__ import annotations

import math

import numpy as np

from handrail.methods import MCLMC, SGHMC, Method

_MAX_RAMPS, _MAX_RAMPS_IN_ALL = 32, 192
_MAX_RAMP_CELLS = 24_000_000  # a table this long teaches the network steps without them
_MIN_WIDTH, _MAX_WIDTH = 24, 48
_MAX_FULL_BATCH_ROWS, _MAX_ROWS_FOR_FOUR_CHAINS = 3000, 250_000
_MAX_GRADIENTS, _MIN_GRADIENTS = 40_000, 8000  # of MCLMC, over all chains
_SMALL_STEP = 250_000  # rows x weights, below which a gradient costs little beyond its overhead


def ramps_for(rows: int, independent_rows: int, numeric_columns: int) -> int:
    """How many ramps each numeric column may have."""
    in_all = min(_MAX_RAMPS_IN_ALL, _MAX_RAMP_CELLS / rows)
    return int(min(_MAX_RAMPS, 0.4 * math.sqrt(independent_rows), in_all / max(numeric_columns, 1)))


def layers_and_method(
    rows: int, independent_rows: int, inputs: int
) -> tuple[tuple[int, ...], Method]:
    """For ``method="auto"``. Where the method changes, the two take about as long."""
    width = int(np.clip(8 * round(3 * (independent_rows / 1500) ** 0.4), _MIN_WIDTH, _MAX_WIDTH))
    hidden = (width,) * (4 if width == _MAX_WIDTH else 3)
    if rows <= _MAX_FULL_BATCH_ROWS:
        step = rows * width * (inputs + 2 * width)
        gradients = max(_MAX_GRADIENTS * min(_SMALL_STEP / step, 1) ** 0.4, _MIN_GRADIENTS)
        # Few rows leave many modes, for more chains to find.
        chains = 8 if gradients >= 0.75 * _MAX_GRADIENTS else 4
        steps = 250 * round(gradients / chains / 500)  # few values, so that programs are shared
        return hidden, MCLMC(chains=chains, warmup=steps, steps=steps)
    thousands = min(round(rows / 400), 30)
    # The more rows, the less the draws and the chains differ.
    draws = int(np.clip(32 * math.sqrt(5000 / independent_rows), 4, 32))
    chains = 4 if independent_rows <= _MAX_ROWS_FOR_FOUR_CHAINS else 2
    warmup, steps = 750 * thousands, 250 * thousands
    return hidden, SGHMC(
        chains=chains, warmup=warmup, steps=steps, draws=draws, corrects_noise=True
    )
