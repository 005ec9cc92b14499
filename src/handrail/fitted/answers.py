"""The columns that `handrail predict` writes, and that the server sends."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from handrail.fitted.model import FittedModel
from handrail.fitted.referral import cost_vector, decisions, in_words, referrals
from handrail.tables.writers import Block
from handrail.utils.arrays import Floats, Ints


def prediction_blocks(
    fitted: FittedModel,
    rows: Floats,
    groups: Ints | None,
    level: float = 0.9,
    kept: Mapping[str, Sequence[Any]] | None = None,
    points: Sequence[float] = (),
    costs: Mapping[str, float] | None = None,
    reasons: int = 0,
    direction: str | None = None,
) -> Iterator[Block]:
    """The output's columns, for some rows at a time. `groups` are the `calibration_groups`."""
    cost_of_missing = cost_vector(fitted, costs)
    if fitted.guard:
        fitted.rules.guard(rows)  # so that a refusal comes before any output
    flags = in_words(
        ((flag.note, flag.rows) for flag in fitted.predictor.flags(rows, fitted.guard)), len(rows)
    )
    for block, predictive in fitted.blocks(rows, groups):
        reason = referrals(fitted, rows[block], predictive)
        columns: list[tuple[str, Any]] = [
            ("prediction", decisions(predictive, cost_of_missing)),
            *predictive.summary(level)[1:],
            ("refer", reason != ""),
            ("reason", reason),
            ("flags", flags[block]),
        ]
        last = predictive.further_summary(level, list(dict.fromkeys(points)))
        if reasons:
            from handrail.fitted.explanation import explain_rows  # it is slow to import

            words = (
                explain_rows(fitted, rows[block]).reasons(reasons, direction) if len(rows) else None
            )
            names = (f"reason_{rank + 1}" for rank in range(reasons))
            last += [(name, np.zeros(0) if words is None else words[name]) for name in names]
        taken = {name for name, _ in (*columns, *last)}
        columns += [
            (f"input_{name}" if name in taken else name, cells[block])
            for name, cells in (kept or {}).items()
        ]
        yield columns + last
