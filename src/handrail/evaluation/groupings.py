"""The groups of rows that a verdict and a report look at apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.fitted.model import FittedModel
from handrail.rules.kinds.parity import MAX_GROUPS, ParityRule
from handrail.utils.arrays import Ints

_MAX_GROUPS_UNASKED = 6
_MAX_UNBINNED, _BINS = 10, 4
Groupings = dict[str, dict[str, Ints]]  # for each column, the rows of each of its groups


def _columns(model: FittedModel, by: str | None) -> list[str]:
    """The column asked for, those of the fairness rules and calibration, then small categories."""
    columns = model.schema.columns
    fairness = [
        *(r.column for r in model.rules.rules if isinstance(r, ParityRule)),
        *model.rules.ignored,
    ]
    names = [by, model.group_column]
    names += [
        columns[i].name
        for i in fairness
        if columns[i].whole and columns[i].high - columns[i].low < MAX_GROUPS
    ]
    names += [
        columns[i].name
        for i in model.encoder.columns
        if columns[i].whole
        and 0
        < columns[i].high - columns[i].low
        < (_MAX_GROUPS_UNASKED if columns[i].categories else 2)
    ]
    return list(dict.fromkeys(filter(None, names)))


def groupings_of(model: FittedModel, X: Any, by: Any, kept: Ints) -> Groupings:
    """`by` is a column's name, or labels beside `X`. Rows are positions among the `kept` ones."""
    is_name, present = isinstance(by, str | None), set(model.frame(X).columns)
    names = [n for n in _columns(model, by if is_name else None) if n in present or n is by]
    sources = ({} if is_name else {str(getattr(by, "name", None) or "group"): by}) | {
        n: n for n in names
    }
    found: Groupings = {}
    for name, source in sources.items():
        labels, codes = model.groups(X, source)
        words = _binned(labels, np.bincount(codes[kept], minlength=len(labels)))
        position = {word: code for code, word in enumerate(dict.fromkeys(words))}
        codes = np.array([position[word] for word in words])[codes[kept]]
        members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        found[name] = {
            word: rows for word, rows in zip(position, members, strict=False) if len(rows)
        }
    return found


def _binned(labels: list[Any], rows: Ints) -> list[str]:
    """Each label in words. Many numbers are put in a few bins of equally many rows."""
    words = [str(label) for label in labels]
    numeric = np.flatnonzero([not isinstance(label, str) for label in labels])
    if len(numeric) > _MAX_UNBINNED:
        bins = (rows[numeric].cumsum() - rows[numeric] / 2) * _BINS // max(rows[numeric].sum(), 1)
        for members in (numeric[bins == each] for each in np.unique(bins)):
            low, high = (f"{labels[end]:.6g}" for end in members[[0, -1]])
            for position in members:
                words[position] = low if low == high else f"{low} to {high}"
    return words
