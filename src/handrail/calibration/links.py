"""What each common label goes with in the other columns.

Two labels that are equally common can change places without changing any column's shares. Only
their correlations with the other columns show it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from handrail.calibration.histogram import Histogram
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

RANK = -1  # in the place of a label's code: the column's bins, in their order
_MIN_LABEL_ROWS, _MIN_LABEL_SHARE = 20, 0.03
_LINKS_PER_LABEL = 5
_MIN_Z = 3.0
MAX_ROWS, _MAX_TERMS = 5000, 600


@dataclass(frozen=True)
class Link:
    """The correlation of having `label` in `column` with having `other_label` in `other`."""

    column: int
    label: int
    other: int
    other_label: int
    correlation: float


def standardised(histogram: Histogram, values: Floats, label: int) -> Floats:
    """Having the label, or the bin for `RANK`, at mean 0 and variance 1; 0 where it is missing."""
    bins = histogram.bins(values)
    term, known = (bins if label == RANK else bins == label).astype(float), bins >= 0
    if not known.any() or not (std := term[known].std()):
        return np.zeros(len(values))
    return np.where(known, (term - term[known].mean()) / std, 0)


def links_of(schema: Schema, histograms: Mapping[int, Histogram], rows: Floats) -> Sequence[Link]:
    """The strongest few of each common label. A number with two bins counts as two labels."""
    rows = rows[:: -(-len(rows) // MAX_ROWS)]
    terms: list[tuple[int, int]] = []
    for index, histogram in histograms.items():
        counts, kind = histogram.counts, schema.columns[index].kind
        is_common = counts >= max(_MIN_LABEL_ROWS, _MIN_LABEL_SHARE * counts.sum())
        if kind == "category" or len(counts) == 2:
            labels = np.flatnonzero(is_common).tolist() if is_common.sum() > 1 else []
            terms += [(index, label) for label in labels[len(counts) == 2 :]]
        elif kind != "date" and len(counts) > 2:
            terms.append((index, RANK))
    terms = terms[:_MAX_TERMS]
    if all(label == RANK for _, label in terms):
        return ()
    lines = np.array([standardised(histograms[i], rows[:, i], label) for i, label in terms])
    correlations, columns, links = lines @ lines.T / len(rows), np.array(terms)[:, 0], []
    for (index, label), found in zip(terms, correlations.round(3), strict=True):
        strength = np.where((columns != index) & (label != RANK), np.abs(found), 0)
        for other in np.argsort(-strength, kind="stable")[:_LINKS_PER_LABEL]:
            if strength[other] * np.sqrt(len(rows)) >= _MIN_Z:
                column, its_label = terms[other]
                links.append(Link(index, label, column, its_label, float(found[other])))
    return tuple(links)
