"""What `method="auto"` means. It looks at the number of rows, and at nothing else in a table."""

from __future__ import annotations

import math

from handrail.methods import SGHMC, Method

MOST_ROWS_FOR_FULL_BATCHES = 2500


def for_large_table(rows: int) -> tuple[tuple[int, ...], Method]:
    """The hidden layers and the method, above `MOST_ROWS_FOR_FULL_BATCHES`."""
    steps = 1000 * min(round(math.sqrt(rows) / 6), 30)
    return (64, 64, 64), SGHMC(warmup=steps * 4 // 5, steps=steps // 5)
