"""Every choice that the user leaves to us: the method, the network, the prior and the noise."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from handrail.errors import InputError, RuleWarning, warn
from handrail.families.base import FamilyOptions
from handrail.methods import MCLMC, SGHMC, Laplace, Method
from handrail.methods.optimiser import Optimiser
from handrail.methods.sampler import Sampler
from handrail.model import Model
from handrail.networks.adaptive import AdaptiveMLP
from handrail.networks.base import Network
from handrail.networks.mlp import MLP
from handrail.networks.user import UserNetwork
from handrail.priors import Conditional, Variational
from handrail.rules.kinds.base import BoundRule
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder, Scaling
from handrail.training import effort
from handrail.training.architecture import imported_network, perceptron, require_outputs
from handrail.training.arguments import Request
from handrail.training.bases import with_shapes
from handrail.training.family_choice import family_for, uses_default_network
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


class Plan(NamedTuple):
    """What will be fitted, and how. The model has no rules' terms yet."""

    encoder: Encoder
    model: Model
    method: Method


def defaults_for(method: Method) -> Defaults:
    """Those of the method's nearest listed class."""
    return next(_DEFAULTS[cls] for cls in type(method).__mro__ if cls in _DEFAULTS)


def choose(rows: int) -> tuple[tuple[int, ...], Method]:
    """The layers and method of ``method="auto"`` for a plain network."""
    if rows <= 500:  # steps are cheap, and few rows leave many modes for more chains to find
        return (24, 24, 24), MCLMC()
    if rows <= 2500:
        return (24, 24, 24), MCLMC(chains=4, warmup=2500, steps=4000, draws=100)
    thousands = min(round(math.sqrt(rows) / 3), 30)
    return (48, 48, 48, 48), SGHMC(warmup=800 * thousands, steps=200 * thousands)


def choose_for_groups(rows: int) -> tuple[tuple[int, ...], Method]:
    """Grouped rows say less than their number suggests, and weighing them takes many trial fits."""
    return DEFAULT_HIDDEN, MCLMC() if rows <= 20_000 else choose(rows)[1]


def left_to_guard(request: Request, rules: RuleSet) -> list[BoundRule]:
    """The rules whose penalty is needed only near the training rows, if at all.

    At combinations of columns that never occur, a right model may run past a bound, which the guard
    then applies. A penalty there would flatten the model where the data are.
    """
    is_open = uses_default_network(request) and request.rule_prior == Conditional()
    return [*rules.guards] if is_open and request.guard else []


def plan_for(request: Request, table: TrainingTable, groups: Ints | None) -> Plan:
    """Settle all that the request leaves open."""
    earlier, activation, source = request.earlier_prior, request.activation, request.network
    if earlier is None:
        encoder = Encoder.of(
            table.schema,
            table.rows,
            table.features,
            request.standardize,
            table.targets.sample_weight,
            table.exposure,
        )
        scaling = None if request.standardize else Scaling()
    else:
        if not set(earlier.encoder.columns) <= set(table.features):
            raise InputError(
                "The learnt prior uses a column that this model hides. Learn a new prior."
            )
        encoder = dataclasses.replace(earlier.encoder, exposure=table.exposure)
        scaling = earlier.target_scaling
    kind, rows = family_for(request, table, encoder), len(table.rows)
    if adapts := uses_default_network(request):
        # Fine ramps would let the network recognise a group by a value that its rows share.
        units = rows if groups is None else int(groups.max()) + 1
        ramps = effort.ramps_for(rows, units, sum(not f.levels for f in encoder.features))
        encoder = with_shapes(
            encoder.made_robust(table.rows, table.targets.sample_weight, ramps), table
        )
        hidden, method = effort.layers_and_method(rows, units, encoder.width)
    else:
        encoder = with_shapes(encoder, table) if earlier is None else encoder
        hidden, method = (choose if groups is None else choose_for_groups)(rows)
    if request.method is not None:
        hidden, method = DEFAULT_HIDDEN, request.method
    defaults = defaults_for(method)
    if earlier is not None and request.hidden is None and source is None:
        if isinstance(earlier.network, UserNetwork):
            source = earlier.network.source
        elif isinstance(earlier.network, MLP):
            hidden, activation = earlier.network.hidden, earlier.network.activation
    hidden = hidden if request.hidden is None else request.hidden

    imported = None if source is None else imported_network(source, table.rules, encoder)
    target, given = table.schema.target, earlier.network if earlier else imported
    noise = request.noise or (
        "varying" if _varies(request, defaults, hidden, table) else "constant"
    )
    options = FamilyOptions(target.name, table.classes, scaling, noise, target.ranking)
    if given is None and hidden:
        options = options._replace(link_gain=LINK_GAIN, shape_gain=SHAPE_GAIN)
    family = kind.of(table.targets, options)
    if given is not None and request.noise is None:  # its outputs say whether the noise varies
        each = [kind.of(table.targets, options._replace(noise=n)) for n in ("constant", "varying")]
        family = next((family for family in each if family.outputs == given.outputs), each[0])
    if imported is not None:
        require_outputs(imported, family)
    family = family.for_curvature() if table.rules.curves else family
    tower_units = _TOWER_UNITS if adapts else 1
    network: Network = imported or perceptron(
        table.rules, encoder, family, hidden, activation, tower_units
    )
    if isinstance(network, MLP) and request.hidden not in (None, network.hidden):
        warn(f"These rules need hidden={network.hidden}, so that was used.", RuleWarning)
    if adapts and isinstance(network, MLP):
        network = AdaptiveMLP(network, encoder.groups)
    if earlier is not None and network != earlier.network:
        raise InputError(
            f"The learnt prior is for {earlier.network} and its own noise model and monotone "
            "rules. Keep those as they were, or learn a new prior."
        )
    if request.prior_std is None:
        model = Model.of(
            network, family, network.prior_std(defaults.prior_gain), tunable=not adapts
        )
    else:
        model = Model.of(network, family, [np.full(s, request.prior_std) for s in network.shapes])
    return Plan(encoder, model, method)


def _varies(
    request: Request,
    defaults: Defaults,
    hidden: tuple[int, ...],
    table: TrainingTable,
) -> bool:
    """Whether ``noise="auto"`` gives each row its own level."""
    return (
        defaults.varying_noise
        and bool(hidden)
        and min(len(table.rows), table.targets.weight.sum()) >= _MIN_ROWS_FOR_VARYING_NOISE
        and not isinstance(request.rule_prior, Variational)
    )
