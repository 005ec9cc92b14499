"""The report's tables, as rows of text."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.report.wording import GROUP_SCORES, SCORE_NAMES, shown
from handrail.evaluation.scales import RISK, Scale
from handrail.fitted.model import FittedModel
from handrail.predictive.censoring import SurvivalScores
from handrail.utils.arrays import Floats, Ints

_MAX_GROUP_ROWS = 40
_MAX_REASONS = 8


class Cell(NamedTuple):
    """`aside` is written small, under the text."""

    text: str
    aside: str = ""


Table = list[dict[str, Cell]]  # each row's cells, under their headings


def _estimate(forecasts: Forecasts, values: np.ndarray, scale: Scale) -> Cell:
    low, high = map(scale.written, forecasts.interval(values, scale))
    return Cell(scale.written(forecasts.mean(values)), f"{low} to {high}")


def scores(table: pd.DataFrame) -> Table:
    """From `score_table`."""
    others = [title for title in table.columns if title not in ("model", "low", "high")]
    return [
        {
            "Score": Cell(name),
            "Model": Cell(
                shown(row["model"]),
                "" if np.isnan(row["low"]) else f"{shown(row['low'])} to {shown(row['high'])}",
            ),
            **{title.capitalize(): Cell(shown(row[title])) for title in others},
        }
        for key, name in SCORE_NAMES.items()
        if key in table.index and (row := table.loc[key]) is not None
    ]


def _observed_and_expected(part: Forecasts, column: int) -> dict[str, Cell]:
    rows, scale = part.of_one(column), part.scale
    cells = {title: Cell(f"{count:,}") for title, count in scale.counts(rows.observed).items()}
    mean = Cell(scale.written(rows.mean(rows.expected)))
    return cells | {"Predicted": mean, "Observed": _estimate(part, rows.observed, scale)}


def deciles(forecasts: Forecasts, column: int) -> Table:
    """The highest predictions first."""
    observed, table, passed = forecasts.weight * forecasts.outcomes[0][:, column], [], 0.0
    for rank, rows in enumerate(forecasts.bands(10, column)[::-1], 1):
        table.append({"Band": Cell(str(rank)), **_observed_and_expected(forecasts[rows], column)})
        if observed.min() >= 0 < observed.sum():
            passed += observed[rows].sum() / observed.sum()
            table[-1]["Share so far"] = Cell(f"{passed:.0%}")
    return table


def groups(
    forecasts: Forecasts, name: str, members: dict[str, Ints], column: int, positive: int
) -> Table:
    """The largest groups of one column, in their own order."""
    largest, table = sorted(members, key=lambda k: -len(members[k]))[:_MAX_GROUP_ROWS], []
    for label in (label for label in members if label in largest):
        part = forecasts[members[label]]
        cells, figures = _observed_and_expected(part, column), part.scores.averages(part.weight)
        if "decided" in part.figures:
            cells["Decided so"] = _estimate(part, part.figures["decided"] == positive, RISK)
        cells |= {
            title: Cell(shown(figures[k])) for k, title in GROUP_SCORES.items() if k in figures
        }
        # A space keeps a column that is named like a heading apart from that heading.
        table.append({f"{name} ": Cell(label), **cells})
    if (left := len(members) - len(largest)) > 0:
        table.append({f"{name} ": Cell(f"and {left:,} smaller groups")})
    return table


def referral(reasons: np.ndarray, forecasts: Forecasts | None) -> dict[str, Any]:
    """How many rows were referred and why, and the error among the rest."""
    counts = Counter(reason for joined in reasons if joined for reason in joined.split("; "))
    kept, error = reasons == "", None
    if forecasts is not None and kept.any():
        rest = forecasts[kept]
        if isinstance(rest.scores, SurvivalScores):  # its weights depend on all the rows together
            average = rest.scores.averages(rest.weight)["brier"]
        else:
            average = float(rest.task.average_errors(np.array(rest.mean(rest.figures["loss"]))))
        error = f"the {forecasts.task.error_name} was {shown(average)}"
    found = {"rows": len(kept), "referred": int((~kept).sum()), "error": error}
    return found | {"reasons": counts.most_common(_MAX_REASONS)}


def columns(model: FittedModel, rows: Floats | None) -> list[tuple[str, ...]]:
    """Each column's name, role, type, training values, and share missing among the `rows`."""
    roles = dict.fromkeys(model.rules.columns, "rules only")
    roles |= dict.fromkeys(model.encoder.columns, "input")
    if model.encoder.exposure:
        roles[model.encoder.exposure.column] = "exposure"
    target = model.schema.target
    listed: list[tuple[str, ...]] = [
        (
            " and ".join(model.schema.outcome.columns),
            "target",
            target.kind,
            target.summary if model.schema.outcome.is_observed else "",
            "",
        )
    ]
    for index, column in enumerate(model.schema.columns):
        described = ("", "") if column.kind == "unused" else (column.kind, column.summary)
        missing = ""
        if rows is not None and index in model.needed_columns:
            count = int(np.isnan(rows[:, index]).sum())
            missing = f"{count:,} ({count / len(rows):.1%})" if count else "0"
        listed.append((column.name, roles.get(index, "not used"), *described, missing))
    return listed
