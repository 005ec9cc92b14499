"""The rules as a fit would understand them, without fitting."""

from __future__ import annotations

from typing import Any

import pandas as pd

from handrail.families.tasks import Task
from handrail.rules.promises import promise_of
from handrail.training.arguments import request_for
from handrail.training.candidates import Option
from handrail.training.fallback import buildable
from handrail.training.family_choice import supported
from handrail.training.pipeline import shaping_rules
from handrail.training.trainer import checked_table

COLUMNS = {"rule": object, "standard_form": object, "hard": bool, "rows": int, "conflicts": int}


def check_rules(arguments: dict[str, Any], task: Task, X: Any, y: Any) -> pd.DataFrame:
    """See `BNN.check_rules`."""
    request = request_for(arguments, task)
    _, table, _ = checked_table(arguments, request, task, X, y)
    rule_counts = table.rule_counts
    candidate, table = buildable(Option(supported(request, table)[0][0], ""), request, table, None)
    ruleset, family = table.rules, candidate.model.family
    shaping_rules(ruleset, candidate.encoder, family)  # it refuses a rule that cannot be learnt
    lines = [
        (
            rule.text,
            rule.standard_form,
            promise_of(rule, ruleset, family, request.guard).is_hard and not rule.is_partly_audited,
            *counts,
        )
        for rule, counts in zip(ruleset.rules, rule_counts, strict=True)
    ]
    return pd.DataFrame(lines, columns=list(COLUMNS)).astype(COLUMNS)
