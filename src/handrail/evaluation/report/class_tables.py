"""The report's tables of decisions between classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.report.tables import Cell, Table
from handrail.tables.labels import Label
from handrail.tables.outcome import Threshold
from handrail.utils.arrays import Bools, Floats

_MAX_CLASSES = 12


def confusion(forecasts: Forecasts, classes: Sequence[Label], order: Sequence[int]) -> Table:
    """The weight of the rows of each observed class that got each prediction.

    Classes come in their `order`, if they have one. The rarest of many are put together.
    """
    observed, weight = forecasts.scores.y.astype(int), forecasts.weight
    commonest = np.argsort(-np.bincount(observed, weight, len(classes)), kind="stable")
    shown = [code for code in order or range(len(classes)) if code in commonest[:_MAX_CLASSES]]
    place = np.full(len(classes), len(shown))
    place[shown] = np.arange(len(shown))
    names = [str(classes[code]) for code in shown] + ["(others)"] * (len(shown) < len(classes))
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (place[observed], place[forecasts.figures["decided"]]), weight)
    return [
        {"Observed": Cell(name)}
        | {
            f"Predicted {other}": Cell(f"{count:,.0f}", f"{count / line.sum():.0%}" * bool(count))
            for other, count in zip(names, line, strict=True)
        }
        for name, line in zip(names, counts, strict=True)
        if line.any()
    ]


def cut_offs(forecasts: Forecasts, column: int, threshold: Threshold | None) -> Table:
    """What acting from each probability up would do: at the deciles' boundaries, and in use."""
    observed, risk = (each[:, column] for each in forecasts.outcomes)
    # Each figure is that of the cut-off as it is printed.
    notes = {float(f"{risk[rows].min():.3g}"): "" for rows in forecasts.bands(10, column)[1:]}
    if len(forecasts.names) == 1:
        notes[threshold.probability if threshold else 0.5] = "in use"

    def share(values: Floats | Bools, among: Bools) -> Cell:
        if not among.any():
            return Cell("n/a")
        return Cell(f"{np.average(values[among], weights=forecasts.weight[among]):.1%}")

    table, is_case = [], observed == 1
    for cut_off in sorted(notes, reverse=True):
        flagged = risk >= cut_off
        table.append(
            {
                "Cut-off": Cell(f"{cut_off:g}", notes[cut_off]),
                "Rows flagged": share(flagged, np.ones_like(flagged)),
                "Sensitivity": share(flagged, is_case),
                "Specificity": share(~flagged, ~is_case),
                "Rate if flagged": share(observed, flagged),
                "Rate if not": share(observed, ~flagged),
            }
        )
    return table
