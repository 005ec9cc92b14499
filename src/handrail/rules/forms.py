"""Forms of rule in a table's own columns, to show beside a line that could not be understood."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.repairs import mentioned
from handrail.rules.language.shorthand import affirmative
from handrail.tables.columns import Column
from handrail.tables.schema import Schema

_MAX_COLUMNS = 3


def nearest_forms(text: str, schema: Schema) -> list[str]:
    """Sentences about the columns that the line mentions, with those most like it first."""
    columns, target = [c for c in schema.columns if c.kind != "unused"], schema.target
    subject, bound = name_text(target.name), f"<= {target.high:.3g}"
    if target.categories:
        named = [each for each in target.categories if str(each).casefold() in text.casefold()]
        label = (named or [affirmative(target) or target.categories[-1]])[0]
        subject, bound = f"P({subject} == {label_text(label)})", "<= 0.5"
    chosen = (mentioned(text, columns) or columns)[:_MAX_COLUMNS]
    forms = [form for column in chosen for form in _forms(column, target, subject, bound)]
    return sorted(
        [f"{subject} {bound}", *forms],
        key=lambda form: (
            -difflib.SequenceMatcher(None, form.casefold(), text[:200].casefold()).ratio()
        ),
    )


def _forms(column: Column, target: Column, subject: str, bound: str) -> Iterator[str]:
    name, first, last = name_text(column.name), *map(column.cell, (column.low, column.high))
    first, last = (
        label_text(float(f"{v:.3g}") if isinstance(v, float) else v) for v in (first, last)
    )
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
