"""From a column of text to labels."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from handrail.errors import DataWarning, listing, warn
from handrail.tables.labels import (
    MISSING,
    are_capitals,
    is_missing_word,
    missing_words,
    spelling,
    tidy,
    truth_of,
)

Distinct = tuple[np.ndarray, pa.Array]

_UNTIDY = r"[^ -~]|^ | $|  "
# What lower case, spaces for underscores and no final stop are not enough to give the spelling of.
_HARD_TO_SPELL = r"[^ -~]|^_|_$|[ _]{2}|^\.$|^-*\d+\.0*\.?$"
_SURELY_MISSING = ("", "?", "#n/a", "<na>", "\\n")
_CODE = re.compile(r"[A-Za-z][/|]?[A-Za-z]?|[A-Za-z]{0,3}[a-z][A-Z][A-Za-z]{0,3}")
_MIN_ROWS_OF_A_CODE = 5
_OTHERS = 300  # labels by which to judge a word for missing


class LabelOptions(NamedTuple):
    """How to read one column's labels.

    Attributes:
        exact: Whether to keep every spelling as it is written.
        known: A model's labels for the column, if it has any.
        missing: Lower-case words that mean a missing value in this file.
    """

    exact: bool
    known: Collection[object]
    missing: Collection[str]


def distinct_cells(cells: pa.ChunkedArray) -> Distinct:
    """Each cell's position among the distinct texts, and those in order of appearance."""
    encoded = pc.dictionary_encode(cells).combine_chunks()
    return np.asarray(encoded.indices), encoded.dictionary


def _applied(
    texts: pa.Array, function: Callable[[str], str], where: pa.Array, rest: pa.Array
) -> pa.Array:
    """`function` of the few texts that need Python, and `rest` for the others."""
    results = pa.array([function(text) for text in texts.filter(where).to_pylist()], rest.type)
    return pc.replace_with_mask(rest, where, results) if len(results) else rest


def read_labels(name: str, cells: Distinct, options: LabelOptions) -> pd.Series:
    """Unless `exact`, spellings that differ in case or spacing become the commonest one."""
    positions, written = cells
    texts = _applied(written, tidy, pc.match_substring_regex(written, _UNTIDY), written)
    labels = np.array((written if options.exact else texts).to_numpy(zero_copy_only=False), object)
    if known := [label for label in options.known if isinstance(label, str)]:
        is_known = pc.is_in(written, pa.array(known, written.type))
        labels[np.asarray(is_known)] = written.filter(is_known).to_pylist()
    is_missing = _missing(name, texts, labels, options)
    if not options.exact and not options.known:
        counts = np.bincount(positions, minlength=len(labels)) * ~is_missing
        _merge(name, texts, labels, counts)
    labels[is_missing] = None
    return pd.Series(labels[positions], dtype=object, copy=False)


def _missing(name: str, texts: pa.Array, labels: np.ndarray, options: LabelOptions) -> np.ndarray:
    lower = pc.utf8_lower(texts)

    def among(words: Collection[str]) -> np.ndarray:
        return np.asarray(pc.is_in(lower, pa.array(sorted(words), lower.type)))

    if options.exact:
        return among({"", *options.missing})
    if options.known:
        known = {spelling(label) for label in options.known if is_missing_word(label)} - {""}
        return among({*options.missing, *(word for word in MISSING if spelling(word) not in known)})
    is_sure = among({*_SURELY_MISSING, *options.missing})
    doubtful = labels[among(MISSING) & ~is_sure].tolist()
    others = labels[~among(MISSING) & ~is_sure][:_OTHERS].tolist()
    # Among abbreviations, the rules and the targets tell a fit whether NA is one more.
    doubtful = [word for word in doubtful if word != "NA" or not are_capitals(others)]
    if words := missing_words([*doubtful, *others]):
        warn(
            f"In column {name!r}, {listing(words, 3)} was read as a missing value. If it is a "
            "label, give --text with the column's name.",
            DataWarning,
        )
    return is_sure | np.asarray(pc.is_in(texts, pa.array(words, texts.type)))


def _merge(name: str, texts: pa.Array, labels: np.ndarray, counts: np.ndarray) -> None:
    simple = pc.replace_substring(pc.ascii_lower(texts), "_", " ")
    simple = pc.if_else(pc.ends_with(simple, "."), pc.utf8_slice_codeunits(simple, 0, -1), simple)
    keys = _applied(texts, spelling, pc.match_substring_regex(texts, _HARD_TO_SPELL), simple)
    groups = np.asarray(pc.dictionary_encode(keys).indices)
    shared = np.flatnonzero((np.bincount(groups)[groups] > 1) & (counts > 0))
    usage: dict[int, dict[str, int]] = {}
    for position in shared:
        forms = usage.setdefault(groups[position], {})
        forms[labels[position]] = forms.get(labels[position], 0) + counts[position]
    changed = []
    for position in shared:
        forms, label = usage[groups[position]], labels[position]
        commonest = max(forms, key=forms.__getitem__)
        # Case may be all that tells codes apart, as in AA and Aa. A fit then looks at the targets.
        is_code = truth_of(label) is None and any(map(_CODE.fullmatch, forms))
        if label != commonest and not (is_code and forms[label] >= _MIN_ROWS_OF_A_CODE):
            labels[position] = commonest
            changed.append(label)
    if changed:
        warn(
            f"In column {name!r}, {listing(dict.fromkeys(changed), 3)} differ only in form from "
            "other labels, and were merged with them. To keep them apart, give --text with the "
            "column's name.",
            DataWarning,
        )
