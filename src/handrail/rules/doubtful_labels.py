"""Labels that a model tells apart, though a hard rule may have been meant for them too.

`Y` beside a rule's "yes" is one, and so is a word for blank. The rule treats those as unknown. It
is applied as written to `A` beside its "a", since a fit merges two such labels unless the targets
tell them apart. Either way, the rows where it matters are referred.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.restriction import RestrictionRule
from handrail.rules.language.syntax import TARGET
from handrail.tables.labels import Label, missing_words, spelling, truth_of


class DoubtfulLabel(NamedTuple):
    """The category `code` of the column at `position`, and whether the rule `is_held` to it."""

    position: int
    code: int
    is_held: bool


def _meaning(label: Label) -> str | bool:
    truth = truth_of(label) if isinstance(label, str) else None
    return spelling(label) if truth is None else truth


def doubtful_labels(rule: BoundRule, named: Collection[tuple[int, int]]) -> Iterator[DoubtfulLabel]:
    """A label that some rule has `named` is known to the user, and so is in no doubt."""
    for position in sorted({position for position, _ in rule.named_labels}):
        if position == TARGET and not isinstance(rule, RestrictionRule):
            continue
        labels = rule.schema.column(position).categories
        ours = {_meaning(labels[code]) for at, code in rule.named_labels if at == position}
        blank = () if position == TARGET else missing_words(labels)
        for code, label in enumerate(labels):
            if (position, code) not in named and (_meaning(label) in ours or label in blank):
                is_held = position == TARGET or label in blank or isinstance(_meaning(label), bool)
                yield DoubtfulLabel(position, code, is_held)
