"""The steps of a fit, in order."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handrail.convergence.diagnosis import Diagnosis, diagnose
from handrail.errors import InputError, RuleError
from handrail.fitting import policy
from handrail.fitting.architecture import Architecture
from handrail.fitting.table import TrainingTable
from handrail.fitting.tempering import temper
from handrail.fitting.vocp import VOCP, learn
from handrail.likelihoods import Continuous
from handrail.methods import MCLMC, Method
from handrail.model import Data, Model
from handrail.networks.base import Network
from handrail.networks.mlp import MLP
from handrail.networks.user import UserNetwork
from handrail.posterior import Posterior
from handrail.predictor import Predictor
from handrail.priors import Conditional, Variational
from handrail.priors.points import RulePoints
from handrail.priors.variational import LEARNABLE_RULES
from handrail.rules.base import BoundRule, TermContext
from handrail.running import Run
from handrail.tables.encoding import Encoder

_DIAGNOSED_ROWS = 256
_PRIOR_DRAWS = 400
_MOST_SEARCHED_DRAWS = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """An estimator's settings, checked."""

    architecture: Architecture
    method: Method
    rule_prior: Conditional | VOCP
    standardize: bool
    seed: int
    is_automatic: bool = False

    def sized_for(self, rows: int, grouped: bool) -> Plan:
        """With what `method="auto"` chooses for a table of this length."""
        if not self.is_automatic:
            return self
        hidden, method = (policy.choose_for_groups if grouped else policy.choose)(rows)
        architecture = self.architecture
        is_free = architecture.network is None and not isinstance(self.rule_prior, VOCP)
        if architecture.chooses_widths and is_free:
            architecture = dataclasses.replace(architecture, hidden=hidden)
        return dataclasses.replace(self, architecture=architecture, method=method)

    @property
    def points(self) -> Conditional:
        """How the rules' points are placed."""
        return self.rule_prior.settings if isinstance(self.rule_prior, VOCP) else self.rule_prior


@dataclass(frozen=True, eq=False)
class Fit:
    """What a fit leaves. It holds no training row."""

    predictor: Predictor
    diagnosis: Diagnosis
    vocp: VOCP | None
    likelihood_power: float
    method: Method


def fit(table: TrainingTable, plan: Plan, run: Run, *, prior_only: bool = False) -> Fit:
    """Infer the posterior; or the prior, for which the table only gives columns and scales."""
    plan = plan.sized_for(len(table.y), run.groups is not None)
    encoder, model = _model(table, plan)
    data = encoded(table, encoder)
    rules = shaping_rules(table, encoder)
    context = term_context(encoder, model, data, plan.points)
    vocp = None
    if isinstance(plan.points, Variational):
        learnt = [rule for rule in rules if isinstance(rule, LEARNABLE_RULES)]
        rules = [rule for rule in rules if rule not in learnt]
        vocp = _variational_prior(table, plan, run, model, learnt, context)
        model = vocp._as_prior_of(model)

    power = 1.0
    if run.groups is not None:
        model, power = temper(model, data, run.groups, plan.method, run)
        data = dataclasses.replace(data, counts=data.counts * np.float32(power))

    def predictor(posterior: Posterior) -> Predictor:
        bare = dataclasses.replace(posterior, model=dataclasses.replace(posterior.model, terms=()))
        return Predictor(encoder, table.rules, bare, table.classes, plan.seed)

    points = RulePoints(rules, table.rows, plan.points, context, run.rng)

    def refine(model: Model, weights: np.ndarray) -> Model:
        draws = predictor(Posterior(model, weights[:_MOST_SEARCHED_DRAWS]))
        points.add_counterexamples(lambda rows: draws.predictive(rows, guard=False))
        return dataclasses.replace(model, terms=points.terms())

    model = dataclasses.replace(model, terms=points.terms())
    run = dataclasses.replace(run, refine=refine if plan.points.placement == "informed" else None)
    method = plan.method if plan.method._samples_prior or not prior_only else MCLMC()
    # These rows have a stream of their own, so that checking the draws cannot change them.
    chosen = np.random.default_rng([plan.seed, 2]).choice(
        data.rows, min(data.rows, _DIAGNOSED_ROWS), replace=False
    )

    @functools.lru_cache(maxsize=1)
    def diagnosed(posterior: Posterior) -> Diagnosis:
        return diagnose(method.name, posterior, np.asarray(data.inputs)[:, chosen], data.rows)

    if plan.is_automatic:
        run = dataclasses.replace(run, has_converged=lambda posterior: diagnosed(posterior).ok)
    if prior_only and not model.terms:
        noise = run.rng.normal(size=(_PRIOR_DRAWS, model.size)).astype(np.float32)
        posterior = Posterior(model, np.asarray(model.prior.mean + model.prior.std * noise))
    else:
        posterior = method._fit(model, data[:0] if prior_only else data, run)
    return Fit(predictor(posterior), diagnosed(posterior), vocp, power, method)


def encoded(table: TrainingTable, encoder: Encoder) -> Data:
    """The table in the network's units."""
    return Data.of(encoder.inputs(table.rows), encoder.target.apply(table.y))


def term_context(encoder: Encoder, model: Model, data: Data, settings: Conditional) -> TermContext:
    """What the rules need to build their terms."""
    _, gamma, concentration = settings._sized_for(data.rows)
    return TermContext(
        encoder,
        largest_input=max(float(np.abs(data.inputs).max()), 1.0),
        gamma=gamma,
        concentration=concentration,
        as_printed=settings.penalty == "thesis",
        heavy_tails=isinstance(model.likelihood, Continuous)
        and model.likelihood.shape == "student",
    )


def _model(table: TrainingTable, plan: Plan) -> tuple[Encoder, Model]:
    earlier, architecture = plan.rule_prior, plan.architecture
    if not isinstance(earlier, VOCP):
        encoder = Encoder.of(table.schema, table.rows, table.y, table.features, plan.standardize)
        return encoder, architecture.build(
            table, encoder, plan.method, may_vary=not isinstance(earlier, Variational)
        )
    if not set(earlier.encoder.columns) <= set(table.features):
        raise InputError("The learnt prior uses a column that this model hides. Learn a new prior.")
    if isinstance(earlier.network, UserNetwork) and architecture.chooses_widths:
        source = earlier.network.source if architecture.network is None else architecture.network
        architecture = dataclasses.replace(architecture, network=source)
    elif (
        isinstance(earlier.network, MLP)
        and architecture.chooses_widths
        and architecture.network is None
    ):
        architecture = dataclasses.replace(
            architecture, hidden=earlier.network.hidden, activation=earlier.network.activation
        )
    if architecture.noise == "auto":
        architecture = dataclasses.replace(
            architecture, noise="varying" if earlier.network.outputs == 2 else "constant"
        )
    model = architecture.build(table, earlier.encoder, plan.method)
    earlier._require_fit(model)
    return earlier.encoder, model


def network_of(table: TrainingTable, plan: Plan) -> Network | None:
    """The user's own network, as it will be fitted."""
    return None if plan.architecture.network is None else _model(table, plan)[1].network


def shaping_rules(table: TrainingTable, encoder: Encoder) -> list[BoundRule]:
    """The rules that get a factor in the prior."""
    shaping = []
    for rule in table.rules.rules:
        unseen = sorted(rule.columns - set(encoder.columns)) if not rule.about_population else []
        if unseen and not rule.guarantee:
            raise RuleError(
                f"In the rule {rule.text!r}: the network is not shown "
                f"{table.schema.names[unseen[0]]!r}, so it cannot learn this rule. Let it see "
                "that column, or remove the rule."
            )
        if not unseen and rule.guarantee != "structure":
            shaping.append(rule)
    return shaping


def _variational_prior(
    table: TrainingTable,
    plan: Plan,
    run: Run,
    model: Model,
    rules: Sequence[BoundRule],
    context: TermContext,
) -> VOCP:
    settings = plan.points
    assert isinstance(settings, Variational)
    earlier = plan.rule_prior if isinstance(plan.rule_prior, VOCP) else None
    if earlier is not None and all(earlier._knows(rule.statement) for rule in rules):
        return earlier
    if not rules:
        raise RuleError(
            "A variational prior needs a range, class, 'about' or probabilistic rule to learn from."
        )
    terms = RulePoints(rules, table.rows, settings, context, run.rng).terms()
    gaussian = learn(dataclasses.replace(model, terms=terms), settings, run, earlier)
    statements = tuple(rule.statement for rule in rules)
    return VOCP(
        settings, statements, table.schema, table.classes, context.encoder, model.network, *gaussian
    )
