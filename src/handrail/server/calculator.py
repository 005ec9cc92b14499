"""The calculator: its form, and the answer for one case."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from handrail.errors import InputError
from handrail.fitted.explanation import MAX_COLUMNS, explain_rows
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import referrals
from handrail.predictive.base import Predictive
from handrail.rules.kinds.restriction import GuardRule
from handrail.server.charts import Chart, Estimate
from handrail.server.fields import Field, rounded
from handrail.server.outcomes import view_of
from handrail.server.records import Record
from handrail.utils.arrays import Floats
from handrail.utils.pages import templates

_MAX_REASONS, _CURVE_POINTS, _MAX_LABELS = 8, 41, 30


class Reason(NamedTuple):
    """`share` is the push as a signed fraction of the largest."""

    text: str
    size: str
    share: float


class Calculator:
    """It holds nothing of any case."""

    def __init__(self, model: FittedModel, fields: list[Field]) -> None:
        self._model, self._fields, self._view = model, fields, view_of(model)
        self._templates = templates("handrail.server")

    def page(self, example: Record) -> str:
        """The whole page, with an empty form."""
        return self._templates.get_template("page.html").render(
            title=self._view.title,
            model=self._model,
            fields=self._fields,
            example=example,
        )

    def answer(self, record: Record, along: int | None) -> str:
        """A part of the page. `along` is the position among the fields of the what-if's column."""
        model, record = self._model, dict.fromkeys(field.name for field in self._fields) | record
        X = [record or {"": None}]  # a model may read no column at all
        rows = model.rows(X)
        predictive = model.predictive(rows, model.calibration_groups(X))
        output = self._view.output(predictive)
        return self._templates.get_template("answer.html").render(
            headline=self._view.headline(predictive),
            subject=self._view.subject(output),
            varied_subject=self._view.varied_subject(output),
            referral=referrals(model, rows, predictive)[0],
            blanks=[name for name, cell in record.items() if cell is None],
            rules=list(self._rules(rows, predictive)),
            has_rules=bool(model.rules.rules),
            what_if=None if along is None else self._what_if(record, rows, along, output),
            **self._reasons(rows),
        )

    def _reasons(self, rows: Floats) -> dict[str, Any]:
        if len(self._model.needed_columns) > MAX_COLUMNS:
            return {"reasons": []}
        found = explain_rows(self._model, rows)
        pushes = found.values.to_numpy()[0]
        ranked = [i for i in np.argsort(-np.abs(pushes), kind="stable") if pushes[i]]
        lines = [(found.stated(0, i), pushes[i]) for i in ranked[:_MAX_REASONS]]
        if others := ranked[_MAX_REASONS:]:
            lines.append(("all the others together", pushes[others].sum()))
        largest = max((abs(push) for _, push in lines), default=1)
        return {
            "reasons": [Reason(text, self._view.push(float(p)), p / largest) for text, p in lines],
            "base": self._view.write(np.ravel(found.base)[0]),
            "is_guessed": self._model.training.background is None,
        }

    def _rules(self, rows: Floats, predictive: Predictive) -> Iterator[tuple[str, str]]:
        """Each rule whose condition the case meets, with how far it can be relied on."""
        model = self._model
        for rule in model.rules.rules:
            promise = model.promise(rule)
            if model.rules.unchecked(rule, rows)[0]:
                yield rule.text, "not checked, since a value that it needs is blank or unknown"
            elif not rule.applies(rows)[0]:
                continue
            elif promise.is_hard:
                yield rule.text, f"kept {promise.scope or 'for every case'}"
            elif isinstance(rule, GuardRule) and rule.excess(rows, lambda _: predictive).max() > 0:
                yield rule.text, "not guaranteed, and this answer breaks it"
            else:
                yield rule.text, "not guaranteed"

    def _what_if(self, record: Record, row: Floats, along: int, output: int) -> Chart | None:
        """The answer at other values of one column, but for those that the rules leave none."""
        if along >= len(self._fields) or not (field := self._fields[along]).can_vary:
            raise InputError("along must be the position of a column whose values vary.")
        model, column = self._model, field.column
        own = column.values(model.frame([record])[field.name])[0]
        values = _values_along(field, own)
        rows = row.repeat(len(values), axis=0)
        if field.index is not None:
            rows[:, field.index] = values
        groups = model.calibration_groups([record | {field.name: column.cell(v)} for v in values])
        if not (kept := model.answerable(rows)).any():
            return None
        predictive = model.predictive(rows[kept], None if groups is None else groups[kept])
        is_referred = referrals(model, rows[kept], predictive) != ""
        write = field.written
        figures = zip(
            *self._view.varied(predictive, output), values[kept], is_referred, strict=True
        )
        estimates = [Estimate(write(each[3]), *each) for each in figures]
        here = next((each for each in estimates if each.at == own), None)
        is_curve = column.kind in ("number", "date") and len(estimates) > 2
        title = f"What if {field.name} were different?"
        return Chart.of(
            title, field.name, estimates, self._view.write, write if is_curve else None, here
        )


def _values_along(field: Field, own: float) -> Floats:
    """Labels' codes in order, or numbers over the training range; with the case's own."""
    column = field.column
    if column.kind == "category":
        codes = column.codes(field.labels)
        return codes[(np.arange(len(codes)) < _MAX_LABELS) | (codes == own)]
    grid = [rounded(column, value) for value in np.linspace(column.low, column.high, _CURVE_POINTS)]
    values = np.unique([*grid, own])
    return values[~np.isnan(values) & ~np.isin(values, column.missing_codes)]
