"""Running every check on every column, and deciding which have drifted."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from handrail.calibration.histogram import Histogram
from handrail.calibration.links import Link
from handrail.calibration.profile import Profile
from handrail.calibration.weights import effective_weights
from handrail.errors import InputError, counted, listing
from handrail.evaluation.drift import changes
from handrail.evaluation.drift.changes import Change, Sizes, percent
from handrail.evaluation.drift.result import Drift
from handrail.evaluation.drift.statistics import stability_terms
from handrail.fitted.model import FittedModel
from handrail.fitted.profiler import answers
from handrail.tables.columns import UNSEEN
from handrail.tables.frames import as_frame
from handrail.tables.labels import Label, as_label
from handrail.tables.schema import match_names
from handrail.tables.weights import read_weights
from handrail.utils.arrays import Floats

FALSE_ALARMS = 0.05  # the chance of any flag on an unchanged table, which the checks share
# A model is surer of its training rows than of any others, and refers fewer of them.
_MIN_PREDICTION_PSI, _ORDINARY_REFERRALS = 0.1, 0.05
_MIN_PSI_SHARE = 0.01  # rarer labels share a bin of the index
_MIN_EMPTY_ROWS, _FEW_ROWS = 100, 50
_MAX_SAMPLED_ROWS = 20_000
_MAX_LISTED_LABELS = 20


@dataclass
class _Line:
    """One line of the result, before it is judged."""

    changes: list[Change] = field(default_factory=list)
    psi: float = np.nan
    missing: float = np.nan
    missing_in_training: float = np.nan
    new_labels: tuple[Label, ...] = ()
    remark: str = ""

    def found(self, lines: int) -> list[str]:
        """The changes that are beyond chance, by Bonferroni's rule over lines and their checks."""
        limit = FALSE_ALARMS / lines / (sum(each.weight for each in self.changes) or 1)
        clear = (each for each in self.changes if each.p <= (each.level or limit * each.weight))
        return list({each.topic: each.text for each in clear}.values())


def drift(model: FittedModel, X: Any, sample_weight: Any = None) -> Drift:
    """See `BNN.drift`. A column that the table lacks is a finding here, not an error."""
    schema = model.schema
    frame = schema.align(*as_frame(X), model.name)
    matched = match_names(schema.names, frame.columns)
    read = {i for i, c in enumerate(schema.columns) if c.kind != "unused" and c.name in matched}
    if model.needed_columns and not model.needed_columns & read:
        wanted = listing(schema.names[index] for index in sorted(model.needed_columns))
        raise InputError(f"The table has none of the model's columns: {wanted}. Check its header.")
    rows = schema.rows(frame, read)
    return drift_of_rows(model, rows, frame, sample_weight, read | model.needed_columns)


def drift_of_rows(
    model: FittedModel,
    rows: Floats,
    frame: pd.DataFrame,
    sample_weight: Any,
    columns: Collection[int],
) -> Drift:
    """`rows` are those of `frame`, in which at least `columns` have been read."""
    if not len(rows):
        raise InputError("The table holds no rows, so there is nothing to compare.")
    schema, profile = model.schema, model.training.profile
    given = read_weights(sample_weight, len(rows))
    weight = np.ones(len(rows)) if given is None else effective_weights(given)
    matched = match_names(schema.names, frame.columns)
    lines = {index: _column(model, index, rows[:, index], weight) for index in sorted(columns)}
    for index, line in lines.items():
        if (name := matched.get(schema.names[index])) is None:
            line.changes = [Change("missing", 0.0, "the table lacks this column")]
        elif schema.columns[index].kind == "category":
            _name_new_labels(line, frame[name][(rows[:, index] == UNSEEN) & (weight > 0)])
    count = len(lines) + 2
    some = np.random.default_rng(0).permutation(np.flatnonzero(weight))[:_MAX_SAMPLED_ROWS]
    if profile is not None:
        _check_links(model, profile, lines, rows[some], count)
    named = {
        column.name: lines.get(index) or _Line(remark="not compared: the model does not use it")
        for index, column in enumerate(schema.columns)
    }
    of_answers = _answers(model, rows[some], effective_weights(weight[some]))
    for name, line in zip(("(prediction)", "(referrals)"), of_answers, strict=True):
        while name in schema.names:
            name = f"({name})"
        named[name] = line
    notes = tuple(_notes(model, weight.sum(), given is not None))
    return Drift(_table(named, count), len(rows), notes)


def _column(model: FittedModel, index: int, values: Floats, weight: Floats) -> _Line:
    column, profile = model.schema.columns[index], model.training.profile
    old = profile.columns[index] if profile else None
    missing, total = weight[np.isnan(values)].sum(), weight.sum()
    line, unseen = _Line(missing=missing / total), 0.0
    if old is None:
        present = Sizes(model.training.rows, total - missing)
        line.changes += _missing_without_profile(model, index, missing, total)
    else:
        present = Sizes(old.counts.sum(), total - missing, old.design_effect)
        whole = Sizes(present.old + old.missing, total, old.design_effect)
        line.missing_in_training = old.missing / whole.old
        line.changes.append(changes.in_missing(old.missing, missing, whole))
    if column.kind == "category":
        # Good and Turing: new labels are about as common as those that training saw only once.
        once = len(column.categories) if old is None else _seen_once(old)
        unseen = weight[values == UNSEEN].sum()
        line.changes.append(present.excess("new", unseen, "have new labels", once))
    elif column.kind != "date":
        line.changes += changes.in_range(column, values, weight, present)
    elif index in model.encoder.columns:
        # Time moves on, so later dates are no news until the model would refer them.
        low, high = model.training.familiarity.bounds[index]
        what = f"are far outside the training dates ({column.summary})"
        far = weight[(values < low) | (values > high)].sum()
        line.changes.append(present.excess("far", far, what))
    if old is not None:
        new = old.refilled(values, weight)
        line.psi = _psi(old, new, unseen if column.categories else 0.0)
        if column.categories:
            line.changes += changes.in_labels(column, old, new)
        elif column.whole and (column.low, column.high, len(old.counts)) == (0, 1, 2):
            labels = (False, True) if column.kind == "boolean" else (0, 1)
            truths = dataclasses.replace(column, categories=labels)
            line.changes += changes.in_labels(truths, old, new)
        elif column.kind != "date":
            line.changes += changes.in_numbers(old, new, "{:,.10g}".format)
    return line


def _seen_once(old: Histogram) -> float:
    return float(old.counts[old.counts < 1.5 * old.design_effect].sum())


def _missing_without_profile(
    model: FittedModel, index: int, missing: float, total: float
) -> Iterator[Change]:
    """An older file says only whether any training row lacked a value."""
    if any(f.column == index and not f.marks_missing for f in model.encoder.features):
        yield changes.in_missing(0, missing, Sizes(model.training.rows, total))
    elif missing >= total >= _MIN_EMPTY_ROWS:
        yield Change("missing", 0.0, "100% are missing")


def _psi(old: Histogram, new: Histogram, unseen: float = 0.0) -> float:
    is_rare = (old.counts < _MIN_PSI_SHARE * old.counts.sum()) & (old.edges is None)
    before, after = (
        np.array([*each.counts[~is_rare], each.counts[is_rare].sum() + more, each.missing])
        for each, more in ((old, 0.0), (new, unseen))
    )
    return float(stability_terms(before, before.sum(), after, after.sum()).sum())


def _name_new_labels(line: _Line, cells: pd.Series) -> None:
    labels = [as_label(label) for label in cells.astype(object).value_counts().index]
    line.new_labels = tuple(labels[:_MAX_LISTED_LABELS])
    line.changes = [
        each._replace(text=f"{each.text}: {listing(labels, 3)}") if each.topic == "new" else each
        for each in line.changes
    ]


def _check_links(
    model: FittedModel, profile: Profile, lines: Mapping[int, _Line], rows: Floats, count: int
) -> None:
    """Only between columns that have not drifted themselves, or one would taint the others."""
    steady = {
        index: histogram
        for index, line in lines.items()
        if (histogram := profile.columns[index]) is not None and not line.found(count)
    }
    by_column: dict[int, list[Link]] = {}
    for link in profile.links:
        if link.column in steady and link.other in steady:
            by_column.setdefault(link.column, []).append(link)
    for index, links in by_column.items():
        lines[index].changes.append(changes.in_links(model.schema, links, steady, rows))


def _answers(model: FittedModel, rows: Floats, weight: Floats) -> tuple[_Line, _Line]:
    predictions, is_referred = answers(model, rows)
    referred, total = weight[is_referred].sum(), weight.sum()
    remark = f"{percent(referred / total)} are referred"
    if (profile := model.training.profile) is None:
        return _Line(remark="not compared"), _Line(remark=f"{remark}; not compared")
    old, new = profile.predictions, profile.predictions.refilled(predictions, weight)
    predicted = _Line(psi=_psi(old, new))
    if predicted.psi >= _MIN_PREDICTION_PSI:
        predicted.changes += changes.in_numbers(old, new, "{:,.10g}".format)
    sizes = Sizes(old.counts.sum(), total, old.design_effect)
    before = sizes.old * np.array([profile.referred, 1 - profile.referred])
    psi = stability_terms(before, sizes.old, [referred, max(total - referred, 0)], total).sum()
    allowed = min(profile.referred + _ORDINARY_REFERRALS, 1) * sizes.old
    text = sizes.against(before[0], referred, "are referred")
    change = Change("referred", sizes.shares(allowed, referred, only_rises=True)[1], text)
    return predicted, _Line([change], float(psi), remark=text)


def _table(lines: Mapping[str, _Line], count: int) -> pd.DataFrame:
    records = [
        {
            "psi": line.psi,
            "drifted": bool(found := line.found(count)),
            "change": "; ".join(found) or line.remark,
            "missing": line.missing,
            "missing_in_training": line.missing_in_training,
            "new_labels": list(line.new_labels),
        }
        for line in lines.values()
    ]
    return pd.DataFrame(records, pd.Index(list(lines), name="column"))


def _notes(model: FittedModel, rows: float, has_weights: bool) -> Iterator[str]:
    if model.training.profile is None:
        yield (
            "This model was saved by an earlier release, without summaries of its training rows. "
            "Only ranges, new labels and missing values were checked. Fit it again to compare "
            "distributions, predictions and referrals."
        )
    if round(rows) < _FEW_ROWS:
        yield (
            f"{counted(round(rows), 'row')} can show only gross changes, and chance alone makes "
            "the stability index large. Collect a few hundred to rule out drift."
        )
    if model.training.is_weighted and not has_weights:
        yield (
            "The training rows were weighted, and these are not. If the weights did more than "
            "count repeated rows, give these rows theirs, or the weighting will look like drift."
        )
