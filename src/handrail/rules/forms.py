"""Forms of rule in a table's own columns, to show beside a line that could not be understood."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.repairs import harmful_class, mentioned
from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.tables.schema import Schema

_MAX_COLUMNS = 3


def nearest_forms(text: str, schema: Schema) -> list[str]:
    """Sentences about the columns that the line mentions, with those most like it first."""
    columns, target = [c for c in schema.columns if c.kind != "unused"], schema.target
    subject, bound = name_text(target.name), f"<= {target.high:.3g}"
    if target.categories:
        label = [*_labels_in(text, target), harmful_class(target) or target.categories[-1]][0]
        subject, bound = f"P({subject} == {label_text(label)})", "<= 0.5"
    chosen = (mentioned(text, columns) or columns)[:_MAX_COLUMNS]
    forms = [form for column in chosen for form in _forms(text, column, target, subject, bound)]
    return sorted(
        [f"{subject} {bound}", *forms],
        key=lambda form: (
            -difflib.SequenceMatcher(None, form.casefold(), text[:200].casefold()).ratio()
        ),
    )


def _labels_in(text: str, column: Column) -> list[Label]:
    words = set(re.findall(r"\w+", text.casefold()))
    return [label for label in column.categories if str(label).casefold() in words]


def _forms(text: str, column: Column, target: Column, subject: str, bound: str) -> Iterator[str]:
    examples = dict.fromkeys(
        [*_labels_in(text, column), *map(column.cell, (column.low, column.high))]
    )
    shown = [label_text(float(f"{v:.3g}") if isinstance(v, float) else v) for v in examples]
    name, first, last = name_text(column.name), shown[0], shown[:2][-1]
    yield f"{name_text(target.name)} ignores {name}"
    yield f"{name_text(target.name)} is additive in {name}"
    yield f"missing {name} counts as {first}"
    if column.kind in ("category", "boolean"):
        yield f"{subject} is higher for {name} == {last} than for {first}"
        yield f"if {name} == {last} then {subject} {bound}"
        yield f"{subject} has parity across {name} within 0.05"
    else:
        yield from (
            f"{subject} {verb} with {name}" for verb in ("increases", "decreases", "saturates")
        )
        yield f"if {name} >= {last} then {subject} {bound}"
