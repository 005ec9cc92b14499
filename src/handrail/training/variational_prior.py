"""Learning a variational prior, or going on from one that was learnt before."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from handrail.errors import RuleError
from handrail.fitted.vocp import VOCP
from handrail.methods.base import Problem
from handrail.methods.optimiser import Schedule, ascend
from handrail.methods.runtime import Run
from handrail.model import Data, Model, flatten
from handrail.priors import Variational
from handrail.priors.gaussian import GaussianPrior
from handrail.rules.kinds.base import BoundRule, TermContext
from handrail.rules.language.syntax import Statement
from handrail.training.rule_points import RulePoints
from handrail.training.table import TrainingTable
from handrail.training.variational_objective import direction
from handrail.utils.arrays import Floats

# As a share of the plain prior's. At its full width, gradients are mostly noise.
_INITIAL_STD = 0.3


def _meaning(statement: Statement) -> Statement:
    return dataclasses.replace(statement, text="", prefer=False)


def with_rules_of(prior: VOCP, statements: Sequence[Statement]) -> list[Statement]:
    """The given rules, then those of the prior's that they do not repeat."""
    given = [_meaning(statement) for statement in statements]
    return [*statements, *(known for known in prior.statements if _meaning(known) not in given)]


def under_prior(model: Model, prior: VOCP) -> Model:
    """The model with the learnt prior on its network."""
    std = prior.std / np.float32(prior.settings.shrink)
    return dataclasses.replace(model, prior=_replacing(model.prior, prior.mean, std))


def _replacing(prior: GaussianPrior, mean: Floats, std: Floats) -> GaussianPrior:
    """New values for the network's part; the noise keeps its own prior."""
    return GaussianPrior(
        np.append(mean, prior.mean[len(mean) :]), np.append(std, prior.std[len(std) :])
    )


def learnt_prior(
    rules: Sequence[BoundRule],
    table: TrainingTable,
    model: Model,
    context: TermContext,
    settings: Variational,
    earlier: VOCP | None,
    run: Run,
) -> VOCP:
    """A prior that meets the rules: `earlier` itself, if it has learnt them all."""
    if earlier is not None:
        known = [_meaning(statement) for statement in earlier.statements]
        if all(_meaning(rule.statement) in known for rule in rules):
            return earlier
    if not rules:
        raise RuleError(
            "A variational prior needs a range, class, 'about' or probabilistic rule to learn from."
        )
    terms = RulePoints(rules, table.rows, settings, context, run.rng).terms()
    return VOCP(
        settings,
        tuple(rule.statement for rule in rules),
        table.schema,
        table.classes,
        context.encoder,
        model.network,
        *_learn(dataclasses.replace(model, terms=terms), settings, run, earlier),
        model.family.scaling,
    )


def _learn(
    model: Model, settings: Variational, run: Run, earlier: VOCP | None
) -> tuple[Floats, Floats, Floats]:
    """The network's plain standard deviations, and the mean and spread that meet `model.terms`."""
    size = model.network.size
    # The means start apart: at zero, RBF units get no gradient.
    mean, std = model.initial(run.rng), _INITIAL_STD * np.asarray(model.prior.std)
    if settings.initial_mean is not None:
        drawn = run.rng.normal(model.prior.mean, model.prior.std)
        mean[:size] = drawn[:size] + settings.initial_mean
    if earlier is not None:
        plain = _replacing(model.prior, flatten(model.network.prior_mean), earlier.plain_std)
        model = dataclasses.replace(model, prior=plain)
        mean[:size], std[:size] = earlier.mean, earlier.std
    start = np.stack([mean, std + np.log(-np.expm1(-std))]).astype(np.float32)
    schedule = Schedule(settings.steps, settings.learning_rate, settings.optimizer)
    no_data = Data.of(np.zeros((model.network.inputs, 0)), np.zeros(0))
    mean, rho = ascend(
        Problem(model, no_data), run, schedule, [start], direction, settings
    ).parameters[0]
    return np.asarray(model.prior.std[:size]), mean[:size], np.logaddexp(0, rho[:size])
