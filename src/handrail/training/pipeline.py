"""The statistical steps of a fit, in order."""

from __future__ import annotations

import dataclasses
import zlib
from typing import NamedTuple

import numpy as np

from handrail.errors import RuleError
from handrail.families import Family, NumberFamily
from handrail.fitted.plan import Choice
from handrail.fitted.predictor import Predictor
from handrail.fitted.vocp import VOCP
from handrail.methods import MCLMC, Method
from handrail.methods.base import Problem
from handrail.methods.convergence.diagnosis import Diagnosis
from handrail.methods.convergence.stopping import Monitor
from handrail.methods.posterior import Posterior
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.priors.settings import Conditional, Variational, sized_for
from handrail.rules.kinds.base import BoundRule, TermContext
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.language.syntax import ALWAYS
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder
from handrail.tables.targets import Targets
from handrail.training.arguments import Request
from handrail.training.candidates import Candidate, defaults_for, left_to_guard
from handrail.training.means import with_sound_means
from handrail.training.misfit import training_misfits
from handrail.training.noise import cross_validate_noise, cross_validate_shape
from handrail.training.random_effects import with_new_labels
from handrail.training.rule_points import RulePoints
from handrail.training.table import TrainingTable
from handrail.training.tempering import temper
from handrail.training.variational_check import warn_of_broken_rules
from handrail.training.variational_objective import LEARNABLE_RULES
from handrail.training.variational_prior import learnt_prior, under_prior
from handrail.utils.arrays import Floats, Ints

_DIAGNOSED_ROWS = 64
_PRIOR_DRAWS = 400
_MAX_SEARCHED_DRAWS = 8


class Fit(NamedTuple):
    """The result of a fit. It holds no training row."""

    predictor: Predictor
    diagnosis: Diagnosis
    learnt_prior: VOCP | None
    likelihood_power: float | None
    method: Method
    choices: list[Choice]
    misses_total: bool


def fit(
    table: TrainingTable,
    groups: Ints | None,
    request: Request,
    candidate: Candidate,
    run: Run,
    *,
    prior_only: bool = False,
) -> Fit:
    """Infer the posterior; or the prior, for which the table only gives columns and scales."""
    (encoder, model, (method, max_doublings), choices), settings = candidate, request.points
    data = encoded(table.rows, table.targets, encoder, model.family)
    rows = data.total_weight
    rules = shaping_rules(table.rules, encoder, model.family)
    guarded = [] if prior_only else left_to_guard(request, table.rules)
    rules = [rule for rule in rules if rule not in guarded or rule.condition != ALWAYS]
    context = term_context(encoder, model.family, data, settings)
    prior = None
    if isinstance(settings, Variational):
        learnt = [rule for rule in rules if isinstance(rule, LEARNABLE_RULES)]
        if prior_only or not settings.conditional:
            rules = [rule for rule in rules if rule not in learnt]
        prior = learnt_prior(learnt, table, model, context, settings, request.earlier_prior, run)
        model = under_prior(model, prior)

    if request.guard:
        model = dataclasses.replace(model, family=model.family.with_pile(*table.largest_pile))
    power = None
    if groups is not None:
        model, power = temper(model, data, groups, method, run)
        data = data.weighted(power)

    def predictor(posterior: Posterior) -> Predictor:
        plain = dataclasses.replace(posterior.model, family=posterior.model.family.with_pile(None))
        bare = dataclasses.replace(posterior, model=plain.without_rules)
        own = zlib.crc32(bare.weights[0].tobytes(), request.seed % 2**32)
        return Predictor(encoder, table.rules, bare, request.seed, own)

    weight = table.targets.sample_weight
    points = RulePoints(rules, table.rows, settings, context, run.rng, weight, near_data=guarded)

    def refine(model: Model, weights: np.ndarray) -> Model:
        draws = predictor(Posterior(model, weights[:_MAX_SEARCHED_DRAWS]))
        points.add_counterexamples(lambda rows: draws.predictive(rows, guard=False))
        return dataclasses.replace(model, terms=points.terms())

    model = dataclasses.replace(model, terms=points.terms())
    method = method if method.explores_prior or not prior_only else MCLMC()
    # These rows have a stream of their own, so that checking the draws cannot change them.
    chosen = np.random.default_rng([request.seed, 2]).choice(
        data.rows, min(data.rows, _DIAGNOSED_ROWS), replace=False
    )
    monitor = Monitor(method, np.asarray(data.inputs)[:, chosen], rows, max_doublings)
    if prior_only and not model.terms:
        posterior = _prior_draws(model, run.rng)
    else:
        problem = Problem(
            model,
            data[:0] if prior_only else data,
            refine if settings.placement == "informed" else None,
            monitor.extension if request.method is None else None,
        )
        posterior = infer(method, problem, groups, run)
    diagnosis, missed = monitor.diagnosis(posterior), {}
    if not prior_only:
        posterior = with_new_labels(posterior, encoder, table)
        posterior, corrections = with_sound_means(posterior, table, data)
        choices = [*choices, *corrections]
        missed = training_misfits(predictor(posterior), table, request.guard)
    diagnosis = dataclasses.replace(diagnosis, warnings=(*diagnosis.warnings, *missed.values()))
    if isinstance(settings, Variational):
        rng = np.random.default_rng([request.seed, 3])
        usual = Conditional(margin=settings.margin)  # however few points the prior learnt from
        unseen = RulePoints(learnt, table.rows, usual, context, rng).points
        alone = None if prior_only else predictor(_prior_draws(model, rng))
        warn_of_broken_rules(unseen, predictor(posterior), alone, settings)
    choices = [*choices, _spent(monitor, posterior, request)]
    if power is not None:
        choices.append(Choice("data", f"each row counts as {power:.2g}", "rows share groups"))
    return Fit(predictor(posterior), diagnosis, prior, power, method, choices, "total" in missed)


def _spent(monitor: Monitor, posterior: Posterior, request: Request) -> Choice:
    trace, choice = posterior.trace, f"{monitor.method.name}, {len(posterior.weights):,} draws"
    if trace.chains:
        choice += f" from {trace.chains} chains of {trace.transitions // trace.chains:,} steps"
    if request.method is not None:
        return Choice("budget", choice, "you named the method")
    if not trace.chains:
        return Choice("budget", choice, "these draws need no chain")
    ending = "the chains had settled" if monitor.is_settled else "the budget allows no more"
    return Choice("budget", choice, ending)


def _prior_draws(model: Model, rng: np.random.Generator) -> Posterior:
    noise = rng.normal(size=(_PRIOR_DRAWS, model.size)).astype(np.float32)
    return Posterior(model, np.asarray(model.prior.mean + model.prior.std * noise))


def infer(method: Method, problem: Problem, groups: Ints | None, run: Run) -> Posterior:
    """Run the method, after fixing the noise for it if its defaults say so."""
    method.require_suitable(problem.model)
    model, defaults = problem.model, defaults_for(method)
    if defaults.held_out_noise:
        model = cross_validate_noise(model, problem.data, groups, run)
    if defaults.held_out_shape:
        model = cross_validate_shape(model, problem.data, groups, run)
    return method.infer(problem._replace(model=model), run)


def encoded(rows: Floats, targets: Targets, encoder: Encoder, family: Family) -> Data:
    """A table in the network's units."""
    return Data.of(encoder.inputs(rows), family.encode(targets), targets.sample_weight)


def term_context(
    encoder: Encoder, family: Family, data: Data, settings: Conditional
) -> TermContext:
    """What the rules need to build their terms."""
    _, gamma, concentration = sized_for(settings, data.total_weight)
    return TermContext(
        encoder,
        family,
        largest_input=max(float(np.abs(data.inputs).max()), 1.0),
        gamma=gamma,
        concentration=concentration,
        as_printed=settings.penalty == "thesis",
    )


def shaping_rules(rules: RuleSet, encoder: Encoder, family: Family) -> list[BoundRule]:
    """The rules that get a factor in the prior."""
    shaping = []
    for rule in rules.rules:
        unseen = (
            sorted(rule.columns - set(encoder.read_columns)) if not rule.about_population else []
        )
        if unseen and not rule.guarantee:
            raise RuleError(
                f"In the rule {rule.text!r}: the network is not shown "
                f"{rules.schema.names[unseen[0]]!r}, so it cannot learn this rule. Let it see "
                "that column, or remove the rule."
            )
        if not unseen and rule.has_penalty and not _is_moot(rule, family):
            shaping.append(rule)
    return shaping


def _is_moot(rule: BoundRule, family: Family) -> bool:
    """Whether the family's mean obeys it anyway, as a count's does `y >= 0`."""
    bounds = rule.fixed_bounds() if isinstance(rule, RangeRule) else None
    if bounds is None or not isinstance(family, NumberFamily):
        return False
    return bool(family.range_of_mean(bounds).is_everything[0])
