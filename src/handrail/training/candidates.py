"""Building a candidate model: its inputs, network, prior, noise and method."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from handrail.errors import InputError, RuleWarning, warn
from handrail.families.base import Family, FamilyOptions
from handrail.families.tasks import REGRESSION
from handrail.fitted.plan import Choice
from handrail.methods import MCLMC, SGHMC, Laplace, Method
from handrail.methods.conjugate import Conjugate
from handrail.methods.optimiser import Optimiser
from handrail.methods.sampler import Sampler
from handrail.model import Model
from handrail.networks.adaptive import AdaptiveMLP
from handrail.networks.base import Network
from handrail.networks.mlp import MLP
from handrail.networks.user import UserNetwork
from handrail.priors import Variational
from handrail.rules.kinds.base import BoundRule
from handrail.rules.language.syntax import ALWAYS
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder, Scaling
from handrail.training import budget
from handrail.training.architecture import imported_network, perceptron, require_outputs
from handrail.training.arguments import Request
from handrail.training.budget import Budget
from handrail.training.encoders import (
    robust_encoder,
    with_additive_curves,
    with_shapes,
    without_wild_scales,
)
from handrail.training.random_effects import with_effects
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Ints

DEFAULT_HIDDEN: tuple[int, ...] = (32, 32)
LINK_GAIN, SHAPE_GAIN = 0.3, 0.15
_MIN_ROWS_FOR_VARYING_NOISE = 100
_TOWER_UNITS = 6


class Defaults(NamedTuple):
    """What suits a method. A mode overfits a wide prior or a noise level for each row, where a
    sampler averages over them.

    Attributes:
        prior_gain: A weight's prior standard deviation, times the root of its fan-in.
        varying_noise: Whether ``noise="auto"`` may give each row its own level.
        held_out_noise: Whether a constant level is fixed beforehand, by cross-validation.
        held_out_shape: Likewise for the shape of a count, an amount or a mixture.
    """

    prior_gain: float
    varying_noise: bool = False
    held_out_noise: bool = False
    held_out_shape: bool = False


_DEFAULTS: dict[type, Defaults] = {
    MCLMC: Defaults(2.5, varying_noise=True),
    SGHMC: Defaults(3.5, varying_noise=True),
    Sampler: Defaults(2.5),
    Laplace: Defaults(1.25, held_out_shape=True),  # it goes on to tune both by the evidence
    Optimiser: Defaults(1.75, held_out_noise=True, held_out_shape=True),
    Method: Defaults(1.75),
}


class Option(NamedTuple):
    """What tells one candidate from another. A `noise` of None is as the request has it."""

    family: type[Family]
    reason: str
    noise: str | None = None
    is_linear: bool = False


class Candidate(NamedTuple):
    """What will be fitted, and how. The model has no rules' terms yet."""

    encoder: Encoder
    model: Model
    budget: Budget
    choices: list[Choice]


def defaults_for(method: Method) -> Defaults:
    """The defaults of the method's nearest listed class."""
    return next(_DEFAULTS[cls] for cls in type(method).__mro__ if cls in _DEFAULTS)


def left_to_guard(request: Request, rules: RuleSet) -> list[BoundRule]:
    """The rules whose penalty is needed only near the training rows, if at all.

    At combinations of columns that never occur, a right model may run past a bound, which the guard
    then applies. A penalty there would flatten the model where the data are.
    """
    is_the_thesis = request.fixes_outputs or request.points.penalty == "thesis"
    return [*rules.guarded] if request.guard and not is_the_thesis else []


def may_be_linear(request: Request, table: TrainingTable) -> bool:
    """Whether a linear model in closed form may stand in for the network."""
    guarded = [rule for rule in left_to_guard(request, table.rules) if rule.condition == ALWAYS]
    shaping = [rule for rule in table.rules.rules if rule.has_penalty and rule not in guarded]
    is_open = request.leaves_network_open and request.method is None and not table.effects
    return is_open and request.noise in (None, "constant") and not shaping + table.rules.shapes


def candidate_for(
    option: Option, request: Request, table: TrainingTable, groups: Ints | None
) -> Candidate:
    """Settle all that the request and the option leave open."""
    if option.is_linear:
        request = dataclasses.replace(request, hidden=(), method=Conjugate())
    # Fine ramps or wide layers would let the network recognise a group by what its rows share.
    units = len(table.rows) if groups is None else int(groups.max()) + 1
    independent_rows = min(units, math.ceil(table.targets.weight.sum()))
    encoder = _encoder(request, table, independent_rows, option.is_linear)
    chosen = Budget(request.method) if request.method else None
    chosen = chosen or budget.budget_for(len(table.rows), independent_rows, encoder.width)
    defaults = defaults_for(chosen.method)
    if request.hidden is None:
        is_sampled = request.method is None or request.leaves_network_open
        hidden = budget.layers_for(independent_rows) if is_sampled else DEFAULT_HIDDEN
    else:
        hidden = request.hidden
    noise, why_noise = _noise(option, request, table, defaults.varying_noise and bool(hidden))
    family, network = _family_and_network(option.family, noise, hidden, request, table, encoder)
    body, (encoder, network) = network, with_effects(encoder, network, family, table)
    std, is_tunable = network.prior_std(defaults.prior_gain), not request.leaves_network_open
    if request.prior_std is not None:
        std[: len(body.shapes)] = [np.full(shape, request.prior_std) for shape in body.shapes]
        is_tunable = False

    choices = [Choice("family", family.name, option.reason)]
    if table.task is REGRESSION:
        choices.append(Choice("family", f"noise={getattr(family, 'noise', noise)!r}", why_noise))
    if option.is_linear:
        choices.append(Choice("network", "a linear model", "no network predicted as well"))
    elif request.leaves_network_open:
        reason = f"the default, sized for {independent_rows:,} independent rows"
        choices.append(Choice("network", f"{body}, on {body.inputs:,} inputs", reason))
    else:
        choices.append(Choice("network", str(body), "your settings describe a plain network"))
    return Candidate(encoder, Model.of(network, family, std, is_tunable), chosen, choices)


def _encoder(
    request: Request, table: TrainingTable, independent_rows: int, is_linear: bool
) -> Encoder:
    if (earlier := request.earlier_prior) is not None:
        if not set(earlier.encoder.columns) <= set(table.features):
            raise InputError(
                "The learnt prior uses a column that this model hides. Learn a new prior."
            )
        return dataclasses.replace(earlier.encoder, exposure=table.exposure)
    singly = [column for column in table.features if column not in table.effects]
    known = table.schema, table.rows, singly, request.standardize
    encoder = Encoder.of(*known, table.targets.sample_weight, table.exposure)
    if request.leaves_network_open:
        numbers = sum(not feature.levels for feature in encoder.features)
        ramps = budget.ramps_for(len(table.rows), independent_rows, numbers)
        encoder = robust_encoder(encoder, table, ramps)
    elif request.standardize and not is_linear:
        encoder = without_wild_scales(encoder, table)
    if request.hidden != ():
        encoder = with_additive_curves(encoder, table)
    return with_shapes(encoder, table)


def _noise(
    option: Option, request: Request, table: TrainingTable, can_vary: bool
) -> tuple[float | str, str]:
    """The noise model, and why."""
    if request.noise is not None:
        return request.noise, "you named it"
    if option.noise is not None:
        return option.noise, "this candidate has one level for all rows"
    if not can_vary or isinstance(request.rule_prior, Variational):
        return "constant", "this method, network or prior cannot learn a level for each row"
    if min(len(table.rows), table.targets.weight.sum()) < _MIN_ROWS_FOR_VARYING_NOISE:
        return "constant", f"there are fewer than {_MIN_ROWS_FOR_VARYING_NOISE} rows"
    return "varying", "there are rows enough to learn how it differs between them"


def _family_and_network(
    kind: type[Family],
    noise: float | str,
    hidden: tuple[int, ...],
    request: Request,
    table: TrainingTable,
    encoder: Encoder,
) -> tuple[Family, Network]:
    earlier, activation, source = request.earlier_prior, request.activation, request.network
    if earlier is not None and request.hidden is None and source is None:
        if isinstance(earlier.network, UserNetwork):
            source = earlier.network.source
        elif isinstance(earlier.network, MLP):
            hidden, activation = earlier.network.hidden, earlier.network.activation
    imported = None if source is None else imported_network(source, table.rules, encoder)
    target, given = table.schema.target, earlier.network if earlier else imported
    scaling = earlier.target_scaling if earlier else None if request.standardize else Scaling()
    options = FamilyOptions(target.name, table.classes, scaling, noise, target.ranking)
    options = options._replace(outcome=table.schema.outcome)
    if given is None and hidden:
        options = options._replace(link_gain=LINK_GAIN, shape_gain=SHAPE_GAIN)
    family = kind.of(table.targets, options)
    if given is not None and request.noise is None:  # its outputs say whether the noise varies
        each = [kind.of(table.targets, options._replace(noise=n)) for n in ("constant", "varying")]
        family = next((family for family in each if family.outputs == given.outputs), each[0])
    if imported is not None:
        require_outputs(imported, family)
    family = family.for_curvature() if table.rules.curves else family
    family = family.for_additivity() if table.rules.additive else family
    family = family.for_bounded_trends() if table.rules.guards and table.rules.trends else family
    network: Network
    if request.leaves_network_open or (table.rules.additive and hidden):
        seen = dataclasses.replace(encoder, straight=())
        body = perceptron(table.rules, seen, family, hidden, activation, _TOWER_UNITS)
        shape_outputs = family.outputs - 1 if table.task is REGRESSION else 0
        additive = tuple(i for i, f in enumerate(seen.sources) if f.column in table.rules.additive)
        network = AdaptiveMLP(body, encoder.groups, len(encoder.straight), shape_outputs, additive)
    else:
        network = imported or perceptron(table.rules, encoder, family, hidden, activation)
    if isinstance(network, MLP) and request.hidden not in (None, network.hidden):
        warn(f"These rules need hidden={network.hidden}, so that was used.", RuleWarning)
    if earlier is not None and network != earlier.network:
        raise InputError(
            f"The learnt prior is for {earlier.network} and its own noise model and monotone "
            "rules. Keep those as they were, or learn a new prior."
        )
    return family, network
