"""Warning when a fit breaks a rule that its variational prior was to hold."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from handrail.errors import RuleWarning, warn
from handrail.fitted.predictor import Predictor
from handrail.priors import Variational
from handrail.rules.kinds.base import BoundRule
from handrail.utils.arrays import Floats

# A smooth function must cut corners of some regions, as that of x * y >= 0 at the origin.
_MAX_BROKEN_SHARE = 0.05


def warn_of_broken_rules(
    points: Mapping[BoundRule, Floats],
    fitted: Predictor,
    prior: Predictor | None,
    settings: Variational,
) -> None:
    """Say whether the prior or the data is at fault. `prior` is None if `fitted` saw no data."""
    for rule, rows in points.items():
        if (share := _broken_share(rule, rows, fitted)) <= _MAX_BROKEN_SHARE:
            continue
        if prior is None or _broken_share(rule, rows, prior) > _MAX_BROKEN_SHARE:
            cause = (
                "The variational prior did not learn it. Give the rule a higher weight, or "
                "Variational a lower anchor or more steps."
            )
        else:
            cause = "The variational prior had learnt it, but the data outweighs that. " + (
                "Give the rule a higher weight."
                if settings.conditional
                else "Use Variational(conditional=True), which holds the fit to the rule as well."
            )
        where = " before the guard" if rule.guarantee else ""
        warn(
            f"The prediction{where} breaks the rule {rule.text!r} at {share:.0%} of "
            f"{len(rows):,} points in its region. {cause}",
            RuleWarning,
        )


def _broken_share(rule: BoundRule, rows: Floats, predictor: Predictor) -> float:
    excess = rule.excess(rows, functools.partial(predictor.predictive, guard=False))
    return float(np.mean(excess > 0))
