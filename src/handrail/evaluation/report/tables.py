"""The report's tables, as rows of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.report.wording import BETTER_SIDE, GROUP_SCORES, SCORE_NAMES, shown, signed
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


def _with_interval(figures: pd.Series, write: Callable[[float], str] = shown) -> Cell:
    value, low, high = figures
    return Cell(write(value), "" if np.isnan(low) else f"{write(low)} to {write(high)}")


def scores(table: pd.DataFrame, rivals: Collection[str], training: Mapping[str, float]) -> Table:
    """From `score_tables`. The titles of the user's `rivals` stay as they are written."""
    others = [title for title in table.columns if title not in ("model", "low", "high")]
    titles = {title: f"“{title}”" if title in rivals else title.capitalize() for title in others}
    return [
        {
            "Score": Cell(name),
            "Model": _with_interval(table.loc[key, ["model", "low", "high"]]),
            **({"Model in training": Cell(shown(training.get(key)))} if training else {}),
            **{title: Cell(shown(table.loc[key, column])) for column, title in titles.items()},
        }
        for key, name in SCORE_NAMES.items()
        if key in table.index
    ]


def differences(table: pd.DataFrame) -> Table:
    """From one challenger's differences in `score_tables`, for scores that have a better side."""
    lines = []
    for key in (key for key in SCORE_NAMES if key in table.index and key in BETTER_SIDE):
        low, high = sorted(BETTER_SIDE[key] * table.loc[key, ["low", "high"]])
        better = "the model" if low > 0 else "the challenger" if high < 0 else "cannot tell"
        cells = Cell(SCORE_NAMES[key]), _with_interval(table.loc[key], signed), Cell(better)
        lines.append(dict(zip(("Score", "Model less challenger", "Better"), cells, strict=True)))
    return lines


def _observed_and_expected(part: Forecasts, column: int) -> dict[str, Cell]:
    rows, scale = part.of_one(column), part.scale
    cells = {title: Cell(f"{count:,}") for title, count in scale.counts(rows.observed).items()}
    mean = Cell(scale.written(rows.mean(rows.expected)))
    return cells | {"Predicted": mean, "Observed": _estimate(part, rows.observed, scale)}


def deciles(forecasts: Forecasts, column: int) -> Table:
    """The highest predictions first."""
    observed, table, passed = forecasts.weight * forecasts.outcomes[0][:, column], [], 0.0
    for rank, rows in enumerate(forecasts.bands(10, column)[::-1], 1):
        expected = forecasts.outcomes[1][rows, column]
        ends = Cell(" to ".join(map(forecasts.scale.written, [expected.min(), expected.max()])))
        figures = _observed_and_expected(forecasts[rows], column)
        table.append({"Band": Cell(str(rank)), "Predictions": ends, **figures})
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
