"""What `method="auto"` means. It looks at the number of rows, and at nothing else in a table."""

from __future__ import annotations

import math

from handrail.methods import MCLMC, SGHMC, Method


def choose(rows: int) -> tuple[tuple[int, ...], Method]:
    """The hidden layers and the method for a table of this length."""
    if rows <= 500:  # steps are cheap, and few rows leave many modes for more chains to find
        return (24, 24, 24), MCLMC()
    if rows <= 2500:
        return (24, 24, 24), MCLMC(chains=4, warmup=2500, steps=4000, draws=100)
    thousands = min(round(math.sqrt(rows) / 3), 30)
    return (48, 48, 48, 48), SGHMC(warmup=800 * thousands, steps=200 * thousands)
