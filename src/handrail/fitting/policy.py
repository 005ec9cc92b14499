"""What `method="auto"` means. It looks at a table's length, and not at what is in it."""

from __future__ import annotations

import math

from handrail.methods import MCLMC, SGHMC, Method


def choose_for_groups(rows: int) -> tuple[tuple[int, ...], Method]:
    """Grouped rows say less than their number suggests, and weighing them takes 40 trial fits."""
    return (32, 32), MCLMC() if rows <= 20_000 else choose(rows)[1]


def choose(rows: int) -> tuple[tuple[int, ...], Method]:
    """The hidden layers and the method for a table of this length."""
    if rows <= 500:  # steps are cheap, and few rows leave many modes for more chains to find
        return (24, 24, 24), MCLMC()
    if rows <= 2500:
        return (24, 24, 24), MCLMC(chains=4, warmup=2500, steps=4000, draws=100)
    thousands = min(round(math.sqrt(rows) / 3), 30)
    return (48, 48, 48, 48), SGHMC(warmup=800 * thousands, steps=200 * thousands)
