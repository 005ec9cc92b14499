"""Settling which spellings in a training column are one label."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from handrail.errors import DataWarning, listing, warn
from handrail.tables.columns import Column
from handrail.tables.labels import ANSWERS, as_label, label_order, missing_words, spelling, tidy
from handrail.utils.arrays import Floats

_LEVEL = 1e-3  # the chance that mere misspellings are taken for labels of their own
_MIN_ROWS_TO_COMPARE = 5
_MAX_DISCRETE_VALUES = 20


def settled_labels(
    column: Column, cells: pd.Series, y: Floats, quoted: Collection[str], *, quiet: bool = False
) -> Column:
    """The column with misspellings merged, as a file's reader merges them.

    Spellings stay apart where the user plainly tells them apart: the rules have `quoted` more than
    one of them, or the targets differ between them.
    """
    if len({spelling(label) for label in column.categories}) == len(column.categories) and not (
        missing_words(column.categories)
    ):
        return column
    positions, distinct = pd.factorize(cells)
    labels, counts = [as_label(value) for value in distinct], np.bincount(positions + 1)[1:]
    blank = [word for word in missing_words(labels) if word not in quoted]
    variants: dict[str | None, list[int]] = {}
    for position in np.argsort(-counts, kind="stable").tolist():
        label = labels[position]
        variants.setdefault(None if label in blank else spelling(label), []).append(position)
    kept: list[Any] = []
    merged, blanked = [], []
    for key, members in variants.items():
        forms = [labels[position] for position in members]
        compared = [-1, *members] if key is None else members  # with the cells that are empty
        if len(set(forms) & set(quoted)) > 1 or (
            key not in ANSWERS and _differ([y[positions == position] for position in compared])
        ):
            kept += forms
        elif key is None:
            blanked += [form for form in forms if str(form).strip()]
        else:
            kept.append(tidy(forms[0]) if isinstance(forms[0], str) and forms[1:] else forms[0])
            merged += [form for form in forms if form != kept[-1]]
    if merged and not quiet:
        warn(
            f"In column {column.name!r}, {listing(merged, 3)} differ only in form from other "
            "labels, and were merged with them. To keep them apart, rename them.",
            DataWarning,
        )
    if blanked and not quiet:
        warn(
            f"In column {column.name!r}, {listing(blanked, 3)} was taken as a missing value. If it "
            "is a label, rename it, or name it in a rule.",
            DataWarning,
        )
    if not kept:
        return Column(column.name)
    return Column.of_labels(column.name, sorted(set(kept), key=label_order))


def _differ(samples: list[Floats]) -> bool:
    """Whether the targets of some spellings are too unlike for chance."""
    samples = [sample for sample in samples if len(sample) >= _MIN_ROWS_TO_COMPARE]
    if len(samples) < 2 or len(values := np.unique(np.concatenate(samples))) < 2:
        return False
    if len(values) > _MAX_DISCRETE_VALUES:
        return bool(stats.kruskal(*samples).pvalue < _LEVEL)
    table = [(sample[:, None] == values).sum(axis=0) for sample in samples]
    return bool(stats.chi2_contingency(table).pvalue < _LEVEL)
