"""Gathering the suggestions, and keeping those that the model could be fitted with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from handrail.errors import HandrailWarning, RuleError, warn
from handrail.evaluation.suggestions.bounds import bounds
from handrail.evaluation.suggestions.questions import questions
from handrail.evaluation.suggestions.result import Suggestion, Suggestions
from handrail.evaluation.suggestions.shapes import shapes
from handrail.evaluation.suggestions.topic import Topic
from handrail.fitted.model import FittedModel
from handrail.rules.binding import bind
from handrail.rules.language.grammar import parse
from handrail.rules.ruleset import RuleSet

_MIN_DRAWS = 20
_MAX_ROWS = 5000  # for the regions of doubt


def suggest_rules(model: FittedModel, X: Any, y: Any) -> Suggestions:
    """See `BNN.suggest_rules`."""
    topic, rows = Topic.of(model), model.rows(X)
    targets = model.targets(y, rows).values
    found = list(bounds(topic, rows, targets)) if topic.is_number else []
    if (draws := len(model.posterior.weights)) < _MIN_DRAWS:
        warn(
            f"Only bounds are suggested, since {draws} posterior draws cannot tell a trend from "
            "chance. Fit with the default method for trends and shapes.",
            HandrailWarning,
        )
    else:
        if not model.diagnosis.ok:
            warn(
                "The fit has not converged, so the evidence may be overstated. See diagnose().",
                HandrailWarning,
            )
        some = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
        found = [*shapes(topic, rows), *found, *questions(topic, rows[some], targets[some])]
    return Suggestions(_usable(found, model.rules))


def _usable(found: Iterable[Suggestion], rules: RuleSet) -> Iterator[Suggestion]:
    """Without those that are stated already, or that this kind of target has no rule for."""
    stated = {rule.standard_form.removeprefix("prefer ") for rule in rules.rules}
    for each in found:
        try:
            text = bind(parse(each), rules.schema).standard_form
        except RuleError as error:
            if error.suggestion != f"prefer {each}":
                continue
            text = error.suggestion
        if text.removeprefix("prefer ") not in stated:
            yield Suggestion(text, each.kind, each.evidence)
