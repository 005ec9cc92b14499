"""The columns that say who or which a row is, and so are no inputs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from handrail.tables.columns import Column
from handrail.tables.labels import spelling
from handrail.utils.arrays import Ints

MIN_GROUPS = 4  # to hold whole groups out
_MANY, _FEW = 20, 5  # distinct values
_MOST = 0.9

# Headers are matched as lower-case words, one space apart.
_PERSON = (
    "(patient|pt|pat|subject|subj|participant|person|individual|customer|cust|client|member|user|"
    "employee|emp|student|pupil|applicant|borrower|policyholder|claimant|defendant|respondent|"
    "donor|mother|account|acct)"
)
_PERSONAL_NAME = re.compile(r"(.* )?((first|last|given|family|middle|sur|fore) ?name)")
_PERSONAL_KEY = re.compile(
    rf"(.* )?({_PERSON} ?(id|no|nr|nbr|num|number|name|key|code|ref)|full ?name|ssn|mrn|iban|"
    r"(social security|national insurance|nhs|passport|medical record) (no|number))|name"
)
_CONTACT = re.compile(
    r"(.* )?(e ?mail|(tele)?phone|mobile|address|passport)( (address|no|number))?"
)
_KEY = re.compile(r"(.* )?(id|uuid|guid)|id .*")
_COUNTER = re.compile(
    r"(.* )?(no|nr|num|number|index|idx|order|row|record|serial|key|pid)|unnamed.*|"
    r"(row ?names?|case|obs|observation|seq|sno|)"
)
_PERSONAL_VALUE = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+|\d{3}-\d\d-\d{4}|\+?[\d ]{0,4}\(?\d{3}\)?[-. ]\d{3,4}[-. ]\d{4}|"
    r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
)
_FULL_NAME = re.compile(r"[^\W\d_](?:[^\W\d]|[-'’.])*+(,? [^\W\d_](?:[^\W\d]|[-'’.])*+){1,2}")
_SERIAL = re.compile(r"(\D+)\d{3,}")


class Identifier(NamedTuple):
    """`rank` is how surely rows that share a value are of one person; 0 if they need not be."""

    what: str
    rank: int


_OF_PERSON, _OF_THING = Identifier("an ID", 2), Identifier("an ID", 1)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower()))


def is_key_name(name: str) -> bool:
    """Whether a column of this name may identify people or things."""
    return any(
        re.fullmatch(each, _words(name)) for each in (_PERSONAL_KEY, _CONTACT, _KEY, _PERSON)
    )


def identifier(column: Column, cells: pd.Series) -> Identifier | None:
    """What the column is, if it names rows and does not describe them."""
    is_text = column.kind == "category"
    words = _words(column.name)
    if not is_text and not (
        column.kind == "number"
        and (is_key_name(column.name) or _COUNTER.fullmatch(words))
        and (cells.dropna() % 1 == 0).all()
    ):
        return None
    distinct, present = cells.nunique(), cells.count()
    labels = [label for label in column.categories[:1000] if isinstance(label, str)]
    is_many = distinct >= _MANY or distinct >= max(MIN_GROUPS, present / 10)
    if _PERSONAL_KEY.fullmatch(words) or _mostly(map(_PERSONAL_VALUE.fullmatch, labels)):
        return _OF_PERSON if distinct > 2 or is_text else None
    if _PERSONAL_NAME.fullmatch(words):
        return Identifier("a name", 0)
    is_contact = _CONTACT.fullmatch(words) and (is_text or column.low >= 1e5)
    if is_many and (is_contact or re.fullmatch(_PERSON, words)):
        return _OF_PERSON
    if _KEY.fullmatch(words) and (distinct == present or (is_many and distinct >= 2 * _FEW)):
        return _OF_THING
    if distinct == present >= _MANY and _COUNTER.fullmatch(words):
        return Identifier("an ID or a row number", 0)
    return _by_labels(labels, present) if is_text else None


def _by_labels(labels: list[str], present: int) -> Identifier | None:
    distinct = len(labels)
    is_many = distinct >= _MANY or distinct >= max(_FEW, present / 4)
    if is_many and _mostly(_FULL_NAME.fullmatch(label) and label.istitle() for label in labels):
        return _OF_THING._replace(what="a name")
    serials = [_SERIAL.fullmatch(label) for label in labels]
    if distinct >= _MANY and all(serials) and len({each[1] for each in serials if each}) == 1:
        return _OF_THING
    return None


def _mostly(matches: Iterable[object]) -> bool:
    found = list(map(bool, matches))
    return bool(found) and sum(found) >= _MOST * len(found)


def is_free_text(column: Column, cells: pd.Series) -> bool:
    """Whether too few labels recur to learn from. Declared categories need only recur at all."""
    distinct, present = len(column.categories), cells.count()
    if distinct == present >= _FEW:
        return True
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
    return not is_declared and distinct >= _MANY and distinct > present / 2


def reason_to_leave_out(column: Column, cells: pd.Series) -> str | None:
    """Why the column is no input unless the user names it, if so."""
    if not cells.count():
        return "empty"
    if is_free_text(column, cells):
        return "an ID or free text"
    found = identifier(column, cells)
    return found and found.what


def unusable_columns(frame: pd.DataFrame) -> dict[str, str]:
    """The columns that a model of this table need not ask for, each with the reason."""
    reasons = {}
    for name, cells in frame.items():
        if reason := reason_to_leave_out(Column.of(name, cells), cells):
            reasons[name] = reason
        elif cells.nunique(dropna=False) == 1:
            reasons[name] = "constant"
    return reasons


def repeating_identifier(frame: pd.DataFrame, names: Collection[str]) -> str | None:
    """The one among `names` that best tells which rows are of one person, if any repeats."""
    ranks = {}
    for name in names:
        cells = frame[name]
        if MIN_GROUPS <= cells.nunique() < cells.count():
            found = identifier(Column.of(name, cells), cells)
            if found and found.rank:
                ranks[name] = found.rank, cells.nunique()
    return max(ranks, key=ranks.__getitem__, default=None)


def identifier_codes(cells: pd.Series) -> Ints:
    """Each row's group, from 0. A row without an identifier is a group by itself."""
    positions, distinct = pd.factorize(cells)
    codes = np.append(np.unique([spelling(v) for v in distinct], return_inverse=True)[1], -1)
    codes = np.where(positions < 0, len(distinct) + np.arange(len(cells)), codes[positions])
    return np.unique(codes, return_inverse=True)[1]
