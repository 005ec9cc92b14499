"""The rows from which a rate can be learnt."""

from __future__ import annotations

import numpy as np

from handrail.errors import DataWarning, InputError, counted, warn
from handrail.utils.arrays import Bools, Floats


def exposed_rows(name: str, exposure: Floats, y: Floats, counted_rows: Bools) -> Bools:
    """The counted rows that have some exposure. The others must have nothing to show."""

    def some(rows: Bools) -> str:
        return f"{counted(int(rows.sum()), 'row')} (first: row {int(rows.argmax()) + 1})"

    if (unusable := counted_rows & ~(exposure >= 0)).any():
        raise InputError(
            f"The exposure, {name!r}, is negative or missing in {some(unusable)}. Correct those "
            "rows, or leave them out."
        )
    unexposed = counted_rows & (exposure == 0)
    if (impossible := unexposed & (y != 0)).any():
        raise InputError(
            f"The exposure, {name!r}, is 0 in {some(impossible)} whose target is not. Nothing can "
            "happen without exposure: correct those rows, or leave them out."
        )
    if unexposed.any():
        warn(
            f"The exposure, {name!r}, is 0 in {some(unexposed)}. Such rows say nothing, and were "
            "left out.",
            DataWarning,
        )
    return np.asarray(counted_rows & ~unexposed)
