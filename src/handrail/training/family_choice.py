"""Choosing the family of the target, and warning of a choice that the targets contradict."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from scipy import stats

from handrail.errors import DataWarning, InputError, warn
from handrail.families import Categorical, Family, Ordered, Student, Survival
from handrail.families.base import FAMILIES
from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.methods.sampler import Sampler
from handrail.priors import Variational
from handrail.tables.encoding import Encoder
from handrail.training.architecture import can_build_shapes
from handrail.training.arguments import Request
from handrail.training.bases import with_shapes
from handrail.training.evidence import MIN_ROWS, Evidence, tail_evidence
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Floats

# Margins are in log likelihood per row.
_MARGIN, _MIXTURE_MARGIN, _PLAIN_MARGIN = 0.05, 0.15, 0.2
_MIN_PILE, _PLAIN_PILE = 0.02, 0.1  # shares of rows at exactly 0
_SMALL_COUNT = 20
_MIN_ROWS_FOR_TAILS = 500
_MAX_OFFSET = 0.075
_MAX_EXPLAINED = 0.9  # above it, the bands hold more signal than noise


def family_for(request: Request, table: TrainingTable, encoder: Encoder) -> type[Family]:
    """The one that was asked for, or that `likelihood="auto"` stands for."""
    family = _CHOOSERS[table.task](request, table, encoder)
    if encoder.exposure and not family.takes_exposure:
        raise InputError(
            f"An exposure needs likelihood='count' or 'amount', not {family.name!r}. Leave one out."
        )
    if isinstance(request.points, Variational) and not family.has_plain_outputs:
        raise InputError(
            f"A variational prior cannot be learnt for the family {family.name!r}. Use "
            "rule_prior='conditional'."
        )
    return family


def _needs_plain_outputs(request: Request) -> bool:
    """Whether the arguments describe one of the thesis's models, which its checks may be put to."""
    return (
        request.network is not None
        or not request.standardize
        or request.activation in ("rbf", "tanh")
        or isinstance(request.points, Variational)
    )


def uses_default_network(request: Request) -> bool:
    """Whether the network is left to us. Only a sampler can average over the scales it learns."""
    is_open = request.hidden is None and request.prior_std is None
    is_sampled = request.method is None or isinstance(request.method, Sampler)
    return is_open and is_sampled and not _needs_plain_outputs(request)


def _for_classes(request: Request, table: TrainingTable, encoder: Encoder) -> type[Family]:
    target = table.schema.target
    order = target.ranking
    if len(order) < 3 or isinstance(request.points, Variational):
        return Categorical
    encoder = with_shapes(encoder, table)
    if not can_build_shapes(table.rules, encoder, Ordered(len(order), order=order)):
        return Categorical
    if target.order and not _needs_plain_outputs(request):
        return Ordered
    fits = can_build_shapes(table.rules, encoder, Categorical(len(order)))
    return Categorical if fits else Ordered


def _for_number(request: Request, table: TrainingTable, encoder: Encoder) -> type[Family]:
    y = table.targets.values
    evidence = functools.cache(lambda: Evidence.of(table, encoder))
    if request.family is not None:
        family = request.family
    elif encoder.exposure:
        return FAMILIES["count" if _is_count(y, evidence) else "amount"]
    elif request.noise is None and not _needs_plain_outputs(request):
        name = _likeliest(y, evidence)
        if name == "amount" and table.rules.curves and y.min() > 0:
            name = "normal"  # whose mean keeps its curvature all the way down
        if table.has_wild_targets and not FAMILIES[name].takes_exposure:
            return Student
        is_open = name == "normal" and uses_default_network(request)
        return Student if is_open and _has_heavy_tails(table, encoder) else FAMILIES[name]
    else:
        family = FAMILIES["normal"]
    if len(y) >= MIN_ROWS and (problem := _contradiction(family, y, evidence)):
        warn(f"The targets contradict likelihood={family.name!r}: {problem}", DataWarning)
    return family


def _has_heavy_tails(table: TrainingTable, encoder: Encoder) -> bool:
    """Only tails that are about even count: Student's centre is not the mean of skewed noise."""
    y = table.targets.values
    if len(y) < _MIN_ROWS_FOR_TAILS or not 0 < len(encoder.features) <= encoder.width <= len(y) / 4:
        return False
    if len(np.unique(y)) <= _SMALL_COUNT:  # a rating's errors pile up at 0, whatever its tails
        return False
    gain, offset = tail_evidence(table, encoder)
    return gain > 0 and offset < _MAX_OFFSET


def _has_pile(y: Floats, share: float) -> bool:
    return bool(y.min() == 0 < y.max() and np.sum(y == 0) >= max(5, share * len(y)))


def _is_count(y: Floats, evidence: Callable[[], Evidence]) -> bool:
    """As against an amount: whole numbers that are small, or that reach down to 0 or 1."""
    if y.min() < 0 or not np.array_equal(y, np.round(y)):
        return False
    if not y.any() or np.median(y[y > 0]) <= _SMALL_COUNT:
        return True
    return y.min() <= 1 and not evidence().clearly_prefers("amount", "count", _MARGIN)


def _likeliest(y: Floats, evidence: Callable[[], Evidence]) -> str:
    if len(y) < MIN_ROWS or len(np.unique(y)) < 2:
        return "normal"
    found, is_whole = evidence(), np.array_equal(y, np.round(y))
    if _is_count(y, evidence):
        if found.gain("count", "normal") > 0 and y.max() > 1:
            return "count"
        if not _has_pile(y, _MIN_PILE) or (
            np.median(y[y > 0]) <= _SMALL_COUNT and y.max() <= _SMALL_COUNT
        ):
            return "normal"  # a rating, which a count's spread is too wide for
    if _has_pile(y, _MIN_PILE) and (not is_whole or found.gain("amount", "normal") > 0):
        return "amount"
    if found.explained > _MAX_EXPLAINED:
        return "normal"
    margins = {"amount": _MARGIN, "mixture": _MIXTURE_MARGIN}
    better = [name for name in margins if found.clearly_prefers(name, "normal", margins[name])]
    if len(better) == 2:
        return "mixture" if found.gain("mixture", "amount") > _MARGIN else "amount"
    return better[0] if better else "normal"


def _contradiction(family: type[Family], y: Floats, evidence: Callable[[], Evidence]) -> str | None:
    if y.min() < 0 or not np.ptp(y):
        return None
    if family.takes_exposure:
        is_narrow = family.name == "count" and evidence().gain("count", "normal") < -_PLAIN_MARGIN
        advice = (
            "they vary much less than counts do. Use 'normal', or ordered classes for a rating."
        )
        return advice if is_narrow and np.array_equal(y, np.round(y)) else None
    has_pile = _has_pile(y, _PLAIN_PILE)
    if not has_pile and (family.name == "mixture" or stats.skew(y / y.max()) < 2):
        return None
    better = _likeliest(y, evidence)
    if not FAMILIES[better].takes_exposure:
        return None
    if not has_pile and not evidence().clearly_prefers(better, "normal", _PLAIN_MARGIN):
        return None
    fact = f"{np.mean(y == 0):.0%} of them are exactly 0" if has_pile else "they are very skewed"
    return f"{fact}, so totals and intervals will be wrong. Use likelihood={better!r}."


_CHOOSERS: dict[Task, Callable[[Request, TrainingTable, Encoder], type[Family]]] = {
    REGRESSION: _for_number,
    CLASSIFICATION: _for_classes,
    SURVIVAL: lambda *_: Survival,
}
