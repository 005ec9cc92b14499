"""The statistical checks of a verdict, in plain words.

Six of them can fail a true model by chance, and each does so at most `FALSE_ALARMS` of the time.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from handrail.errors import counted, listing
from handrail.evaluation import departures
from handrail.evaluation.departures import Departure
from handrail.evaluation.findings import Finding, Level
from handrail.evaluation.forecasts import LEVELS, Forecasts
from handrail.evaluation.groupings import Groupings
from handrail.families.tasks import CLASSIFICATION, REGRESSION
from handrail.tables.outcome import Threshold
from handrail.utils.arrays import Ints

FALSE_ALARMS = 0.008
_MIN_ROWS, _MIN_EVENTS = 100, 30
_MIN_PART_ROWS, _MIN_PART_EVENTS, _BANDS = 10, 8, 5
_PART_SLACK = 2.0  # a part of the rows may be off by twice as much as the whole
_MIN_GAIN = 0.001  # of the baseline's loss
_MORE_REFERRED, _MANY_REFERRED, _NEARLY_ALL_REFERRED = 0.05, 0.25, 0.9
_UNSURE = "These rows are too few to rule out a serious error."
_MIN_SAVING = 0.02  # of the errors of giving every row one answer


def findings_of(
    forecasts: Forecasts, groupings: Groupings, referred: float = 0.0
) -> Iterator[Finding]:
    """Every check that needs outcomes. `referred` is that share of the training rows."""
    yield from _amount_of_evidence(forecasts)
    yield _gain(forecasts)
    yield _level(forecasts)
    yield _slope(forecasts)
    columns = range(len(forecasts.names))
    bands = [
        (f"band {rank + 1} of its predictions, counted from the lowest", rows, column)
        for column in columns
        for rank, rows in enumerate(forecasts.bands(_BANDS, column))
    ]
    yield from _parts(forecasts, "bands", "band of prediction", bands)
    parts = [
        (f"{name} = {label}", rows, column)
        for name, groups in groupings.items()
        for label, rows in groups.items()
        for column in columns
    ]
    yield from _parts(forecasts, "groups", f"group of {listing(groupings, 12)}", parts)
    if forecasts.task in _FURTHER_CHECKS:
        yield from _FURTHER_CHECKS[forecasts.task](forecasts)
    yield _referral(forecasts, referred)


def _worst(found: Mapping[Any, Departure]) -> tuple[Any, Level]:
    """The key and level of the worst, with the false alarms shared among them all."""
    levels = {key: each.level(FALSE_ALARMS / len(found)) for key, each in found.items()}
    key = max(found, key=lambda k: (("pass", "caution", "fail").index(levels[k]), found[k].size))
    return key, levels[key]


def _advice(level: Level, departure: Departure, fault: str) -> str:
    if level == "fail":
        return f" {fault}. It needs calibrating, or fitting to rows more like these."
    if level == "caution":
        return (
            " That gap may be chance: check it on more rows."
            if departure.size > 1
            else f" {_UNSURE}"
        )
    return ""


def _amount_of_evidence(forecasts: Forecasts) -> Iterator[Finding]:
    rows, shares = forecasts.independent_rows, (forecasts.outcomes[0] > 0).mean(axis=0)
    events = round(min(forecasts.scale.cases(len(forecasts), share) for share in shares))
    if not forecasts.scores.is_observed:
        text = "No row was followed until the time at which risks are checked."
        yield Finding("evidence", "caution", text)
    elif rows < _MIN_ROWS:
        unit = "row" if forecasts.clusters is None else "independent group"
        text = f"There are only {counted(rows, unit)}. A pass needs at least {_MIN_ROWS}."
        yield Finding("evidence", "caution", text)
    elif events < _MIN_EVENTS:
        text = f"The rarest outcome has only {counted(events, 'case')}."
        yield Finding("evidence", "caution", f"{text} A pass needs at least {_MIN_EVENTS}.")


def _gain(forecasts: Forecasts) -> Finding:
    (name, ours), trivial = forecasts.scores.losses, forecasts.baseline.losses[1]
    gain, error = forecasts.mean(trivial - ours), forecasts.standard_error(trivial - ours)
    least, freedom = (
        _MIN_GAIN * abs(forecasts.mean(trivial)),
        max(forecasts.independent_rows - 1, 1),
    )
    figures = f"({name} {forecasts.mean(ours):.3g}, against {forecasts.mean(trivial):.3g})"
    rival = f"one answer for every case {figures}."
    if gain > max(least, stats.t.isf(0.025, freedom) * error):
        return Finding("gain", "pass", f"It predicts better than giving {rival}")
    if gain + stats.t.isf(FALSE_ALARMS, freedom) * error <= least:
        return Finding("gain", "fail", f"It predicts no better than giving {rival}")
    return Finding("gain", "caution", f"These rows do not show it to be better than giving {rival}")


def _compared(forecasts: Forecasts, column: int, level: Departure) -> str:
    """What was expected and what happened, to follow "it expected"."""
    name, horizon = forecasts.names[column], forecasts.scores.settings.get("at")
    name = name if horizon is None else f"the event by time {horizon:.4g}"
    return forecasts.scale.compared(name, level.ideal, level.found)


def _level(forecasts: Forecasts) -> Finding:
    found = {k: departures.of_level(forecasts, k) for k in range(len(forecasts.names))}
    column, level = _worst(found)
    fault = f"Its predictions are too {'low' if found[column].gap > 0 else 'high'}"
    text = f"It expected {_compared(forecasts, column, found[column])}."
    return Finding("level", level, text + _advice(level, found[column], fault))


def _slope(forecasts: Forecasts) -> Finding:
    each = {k: departures.of_slope(forecasts, k) for k in range(len(forecasts.names))}
    found = {column: slope for column, slope in each.items() if slope is not None}
    if not found or (len(found) < len(each) and _worst(found)[1] != "fail"):
        return Finding(
            "slope", "caution", "These rows cannot show whether its predictions are too extreme."
        )
    column, level = _worst(found)
    slope = found[column]
    whose = f" for {forecasts.names[column]}" if len(each) > 1 else ""
    fault = f"Its predictions are too {'cautious' if slope.gap > 0 else 'extreme'}"
    text = (
        f"Outcomes varied {slope.found:.2f} times as much as it predicted{whose} (the calibration "
        "slope, which should be near 1)."
    )
    return Finding("slope", level, text + _advice(level, slope, fault))


def _parts(
    forecasts: Forecasts, check: str, noun: str, parts: list[tuple[str, Ints, int]]
) -> Iterator[Finding]:
    """Only a fault is looked for: to pass, each part would need as many rows as the whole."""
    found = {}
    for name, rows, column in parts:
        if len(rows) < _MIN_PART_ROWS:
            continue
        level = departures.of_level(part := forecasts[rows], column, _PART_SLACK)
        cases = [part.scale.cases(len(rows), mean) for mean in (level.found, level.ideal)]
        is_judged = max(*cases, abs(level.gap) * len(rows)) >= _MIN_PART_EVENTS
        if is_judged and part.independent_rows >= _MIN_PART_EVENTS:
            found[name, column] = level
    if found:
        (name, column), worst = _worst(found)
        if worst == "fail":
            text = f"For {name}, it expected {_compared(forecasts, column, found[name, column])}."
            yield Finding(check, "fail", f"{text} That is more than chance explains.")
        else:
            unjudged = len({name for name, _, _ in parts} - {name for name, _ in found})
            rest = f" {unjudged:,} had too few rows to be judged." if unjudged else ""
            yield Finding(check, "pass", f"No {noun} was found to be seriously off.{rest}")


def _intervals(forecasts: Forecasts) -> Iterator[Finding]:
    found = {at: departures.of_coverage(forecasts, n) for n, at in enumerate(LEVELS)}
    worst, level = _worst(found)
    stated = ", ".join(f"{at:.0%}" for at in LEVELS[:-1]) + f" and {LEVELS[-1]:.0%}"
    *first, last = (f"{each.found:.0%}" for each in found.values())
    text = f"Its {stated} intervals held {', '.join(first)} and {last} of the true values."
    if found[LEVELS[0]].ideal > LEVELS[0] + 0.02:
        text += " Values that recur, such as zeros, make them hold more than they state."
    fault = f"They are too {'wide' if found[worst].gap > 0 else 'narrow'}"
    yield Finding("coverage", level, text + _advice(level, found[worst], fault))
    both: tuple[Any, Any] = forecasts.scores, forecasts.baseline
    ours, trivial = (forecasts.mean(each.upper - each.lower) for each in both)
    if not np.isfinite(ours):
        yield Finding("width", "fail", "Some of its intervals have no end. Calibrate on more rows.")
    elif ours > 1.5 * trivial > 0:
        text = f"Its intervals are {ours / trivial:.1f} times as wide as the baseline's."
        yield Finding("width", "caution", text)


def _decisions_at(threshold: Threshold, forecasts: Forecasts) -> Iterator[Finding]:
    """A threshold t says that a missed case costs 1 - t, and a false alarm t."""
    is_case, limit = forecasts.scores.y == threshold.positive, threshold.probability
    costs = np.where(is_case, 1 - limit, limit)
    ours = forecasts.mean(costs * forecasts.figures["loss"])
    trivial = min(forecasts.mean(costs * is_case), forecasts.mean(costs * ~is_case))
    if ours >= (1 - _MIN_SAVING) * trivial:
        text = (
            f"At the threshold of {limit:g}, its decisions are hardly better than giving every "
            "case the same answer."
        )
        yield Finding("decisions", "caution", text)


def _decisions(forecasts: Forecasts) -> Iterator[Finding]:
    baseline: Any = forecasts.baseline
    if baseline.threshold is not None:
        yield from _decisions_at(baseline.threshold, forecasts)
        return
    ours = 1 - forecasts.mean(forecasts.figures["loss"])
    trivial = forecasts.mean(baseline.proba.argmax(axis=1) == baseline.y)
    if ours - trivial <= _MIN_SAVING * (1 - trivial):
        text = (
            f"Its predicted class is right in {ours:.1%} of cases, and always answering the "
            f"commonest class in {trivial:.1%}. Use its probabilities, or decide by costs."
        )
        yield Finding("decisions", "caution", text)


def _referral(forecasts: Forecasts, in_training: float) -> Finding:
    reasons = forecasts.figures["reason"]
    share = forecasts.mean(reasons != "")
    text = f"It hands {share:.1%} of cases to a person."
    each = pd.Series(forecasts.weight, reasons).drop("", errors="ignore").groupby(level=0).sum()
    cause = f" The commonest reason is “{each.idxmax()}”." if share else ""
    if share > _NEARLY_ALL_REFERRED:
        return Finding("referral", "fail", f"{text} It would decide almost nothing.{cause}")
    # Referrals for `max_error` are asked for, and say nothing of the rows being unlike training's.
    is_unusual = np.isin(reasons, [r for r in each.index if not r.startswith("too uncertain")])
    excess = forecasts.mean(is_unusual) - in_training
    if excess > max(
        _MORE_REFERRED, stats.norm.isf(FALSE_ALARMS) * forecasts.standard_error(is_unusual)
    ):
        text += f" Of the training rows it would hand on {in_training:.1%}."
        return Finding("referral", "caution", text + cause)
    if share > _MANY_REFERRED:
        return Finding("referral", "caution", text + cause)
    return Finding("referral", "pass", text)


_FURTHER_CHECKS = {REGRESSION: _intervals, CLASSIFICATION: _decisions}
