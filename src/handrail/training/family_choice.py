"""Which families can give the targets, and how well each suits their noise."""

from __future__ import annotations

import numpy as np

from handrail.errors import InputError, RuleError
from handrail.families import (
    Amount,
    Categorical,
    Count,
    Family,
    Mixture,
    Normal,
    NumberFamily,
    Ordered,
    Proportion,
    Student,
    Survival,
)
from handrail.families.base import FamilyOptions
from handrail.families.proportion import ends_of
from handrail.families.tasks import CLASSIFICATION, SURVIVAL
from handrail.predictive.regression import RegressionPredictive
from handrail.priors import Variational
from handrail.tables.encoding import Encoder
from handrail.tables.outcome import Outcome
from handrail.tables.targets import Targets
from handrail.training.architecture import can_build_shapes
from handrail.training.arguments import Request
from handrail.training.encoders import with_shapes
from handrail.training.table import MIN_PILE, TrainingTable
from handrail.utils.arrays import Floats

_MAX_BANDS, _BAND_ROWS = 4, 150
_NEAR_ONE = 0.9


def supported(request: Request, table: TrainingTable) -> tuple[list[type[Family]], str]:
    """The families that may be fitted, the one that assumes least first; and why that one."""
    families: list[type[Family]]
    if table.task is SURVIVAL:
        families, reason = [Survival], "the target is a time until an event"
    elif table.task is CLASSIFICATION:
        families, reason = _for_classes(request, table)
    else:
        families, reason = _for_number(request, table)
    if table.exposure and not families[0].takes_exposure:
        raise InputError(
            f"An exposure needs likelihood='count' or 'amount', not {families[0].name!r}. Leave "
            "one out."
        )
    for rule in () if families[0].keeps_curvature else table.rules.curves:
        raise RuleError(
            f"The hard rule {rule.text!r} cannot be kept with likelihood={families[0].name!r}, "
            "whose mean bends toward its ends. Put 'prefer' before it.",
            suggestion=f"prefer {rule.standard_form}",
        )
    if isinstance(request.points, Variational) and not families[0].has_plain_outputs:
        raise InputError(
            f"A variational prior cannot be learnt for the family {families[0].name!r}. Use "
            "rule_prior='conditional'."
        )
    return families, reason


def _for_classes(request: Request, table: TrainingTable) -> tuple[list[type[Family]], str]:
    target, order = table.schema.target, table.schema.target.ranking
    if len(order) >= 3 and not isinstance(request.points, Variational):
        plain = Encoder.of(table.schema, table.rows, table.features, True)
        encoder = with_shapes(plain, table)
        if can_build_shapes(table.rules, encoder, Ordered(len(order), order=order)):
            if target.order and not request.fixes_outputs:
                return [Ordered], "the classes have an order"
            if not can_build_shapes(table.rules, encoder, Categorical(len(order))):
                return [Ordered], "the hard trends need the classes in order"
    return [Categorical], "the target is a class"


def _for_number(request: Request, table: TrainingTable) -> tuple[list[type[Family]], str]:
    if request.family is not None:
        return [request.family], "you named it"
    y = table.targets.values
    is_count = y.min() >= 0 and np.array_equal(y, np.round(y))
    counts: list[type[Family]] = [Count] if is_count else []
    if table.exposure:
        return [*counts, Amount], "the target is proportional to an exposure"
    if request.fixes_outputs or isinstance(request.noise, float):
        return [Normal], "your settings describe a model with normal noise"
    if not np.ptp(y):
        return [Normal], "the target never varies"
    # Near 0, a positive mean loses its curvature. That is worth it only to give exact zeros.
    has_amounts = y.min() == 0 or (y.min() > 0 and not table.rules.curves)
    amounts: list[type[Family]] = [Amount] if has_amounts else []
    shares: list[type[Family]] = [Proportion] if _has_ends(table) else []
    families: list[type[Family]] = [Normal, Student, Mixture, *counts, *amounts, *shares]
    return families, "no other suits the noise clearly better"


def _has_ends(table: TrainingTable) -> bool:
    """Whether the targets lie between two ends, of which the upper is more than a guess.

    Many quantities merely happen to stay under 100, and a proportion could never predict past it.
    """
    outcome, y = table.schema.outcome, table.targets.values
    low, high = ends_of(outcome)
    is_shown = np.count_nonzero(y == high) >= MIN_PILE or (high == 1 and y.max() > _NEAR_ONE)
    is_inside = low <= y.min() and y.max() <= high
    return bool(is_inside and (outcome.ends[1] is not None or is_shown) and not table.rules.curves)


def log_scores(predictive: RegressionPredictive, y: Floats, resolution: float) -> Floats:
    """(rows,): the log probability of each target, to the `resolution` at which it is recorded.

    Unlike densities, these can be compared between counts, piles at 0 and continuous families.
    """
    mass = predictive.cdf(y + resolution / 2) - predictive.cdf(y - resolution / 2)
    return np.log(np.maximum(mass, 1e-14))


def resolution_of(y: Floats) -> float:
    """The usual gap between neighbouring values."""
    return float(np.median(np.diff(np.unique(y))))


def noise_scores(
    kind: type[NumberFamily], outcome: Outcome, targets: Targets, means: Floats
) -> Floats:
    """(rows,): the `log_scores` of a family around given means, less Akaike's price of its shape.

    The shape is fitted to each band of the means, since the noise may change with them.
    """
    scores, resolution = np.zeros(len(means)), resolution_of(targets.values)
    bands = int(np.clip(len(means) // _BAND_ROWS, 1, _MAX_BANDS))
    for band in np.array_split(np.argsort(means, kind="stable"), bands):
        own = Targets(targets.values[band], targets.weight[band])
        family = kind.of(own, FamilyOptions("y", np.zeros(0), None, "constant", outcome=outcome))
        outputs = np.zeros((family.outputs, len(band)))
        outputs[0] = family.level_link(means[band]) - family.level_link(means[band].mean())
        fitted = family.with_likeliest_shape(outputs, family.encode(own), own.weight)
        predictive = fitted.unguarded(fitted.drawn_parameters(outputs, np.zeros(0))[None])
        price = len(family.shared_prior_std) / own.weight.sum()
        scores[band] = log_scores(predictive, own.values, resolution) - price
    return scores
