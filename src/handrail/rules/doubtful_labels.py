"""Labels that a model tells apart, though a hard rule may have been meant for them too.

`Yes` beside a rule's "yes" is one, and so is a label that is blank. The rule is applied as written,
and the rows where the other reading would give another answer are flagged.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from handrail.rules.kinds.restriction import GuardRule
from handrail.rules.language.syntax import TARGET
from handrail.tables.columns import Column
from handrail.tables.labels import missing_words, spelling
from handrail.utils.arrays import Bools, Floats


class DoubtfulLabel(NamedTuple):
    """The category `code` at `position` may mean the category `meant`; or, for None, nothing."""

    rule: GuardRule[Any]
    position: int
    code: int
    meant: int | None

    @property
    def column(self) -> Column:
        """The column that has the label."""
        return _column(self.rule, self.position)

    def matters(self, rows: Floats) -> Bools:
        """The rows in which the other reading changes what the rule allows."""
        if self.position == TARGET:
            allowed = self.rule.allowed(rows).mask
            return np.asarray(allowed[:, self.code] & ~allowed[:, self.meant])
        affected = rows[:, self.position] == self.code
        as_given, as_meant = rows[affected], rows[affected]
        as_meant[:, self.position] = np.nan if self.meant is None else self.meant
        differs = self.rule.allowed(as_given).differs_from(self.rule.allowed(as_meant))
        affected[affected] = differs | self.rule.unchecked(as_meant)
        return np.asarray(affected)


def _column(rule: GuardRule[Any], position: int) -> Column:
    return rule.schema.target if position == TARGET else rule.schema.columns[position]


def doubtful_labels(
    rule: GuardRule[Any], named: Collection[tuple[int, int]]
) -> Iterator[DoubtfulLabel]:
    """A label that some rule has `named` is known to the user, and so is in no doubt."""
    for position in sorted({position for position, _ in rule.named_labels}):
        labels = _column(rule, position).categories
        ours = {spelling(labels[code]): code for at, code in rule.named_labels if at == position}
        blank = () if position == TARGET else missing_words(labels)
        for code, label in enumerate(labels):
            if (position, code) not in named and (spelling(label) in ours or label in blank):
                yield DoubtfulLabel(rule, position, code, ours.get(spelling(label)))
