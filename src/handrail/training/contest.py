"""Ranking the candidate models of a number by their predictions of held-out training rows.

A quick forest first shows which of them are worth a trial fit, since each costs a compilation.
"""

from __future__ import annotations

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from handrail.families import Family, Normal, NumberFamily
from handrail.families.tasks import REGRESSION
from handrail.methods.base import Extension, Problem
from handrail.methods.posterior import Posterior
from handrail.methods.runtime import Run
from handrail.priors import Conditional
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder
from handrail.tables.targets import Targets
from handrail.training import budget
from handrail.training.arguments import Request
from handrail.training.candidates import Option, candidate_for, may_be_linear
from handrail.training.family_choice import log_scores, noise_scores, resolution_of, supported
from handrail.training.means import with_sound_means
from handrail.training.misfit import misfits
from handrail.training.pipeline import encoded
from handrail.training.table import MIN_ROWS, TrainingTable
from handrail.utils.arrays import Floats, Ints

_FOLDS, _TREES, _LONG_TABLE = 4, 8, 3000
_TOLERATED_ERROR = 0.03
_FAR_BEHIND = 2.0  # times the RMSE
_LONGER_TRIAL = 2  # doublings
_INWARD = 0.99  # of the way from the average target to the furthest


class _Trial(NamedTuple):
    """A candidate's mean and error at each held-out row, its scores, and what it misses."""

    option: Option
    means: Floats
    squared_errors: Floats
    rmse: float
    log_score: float
    misses: tuple[str, ...]

    def __str__(self) -> str:
        name = "linear" if self.option.is_linear else self.option.family.name
        misses = "".join(f", and misses the {each}" for each in self.misses)
        return f"{name} has RMSE {self.rmse:.4g} and log score {self.log_score:.2f}{misses}"


def ranked_options(
    request: Request, table: TrainingTable, groups: Ints | None, run: Run
) -> list[Option]:
    """What to fit; and then what to try, in order, if that fails its checks."""
    families, reason = supported(request, table)
    options = [Option(families[0], reason)]
    if table.task is not REGRESSION:
        return options
    # More rows than a trial reads would favour the network.
    is_whole = len(table.rows) <= budget.FULL_BATCH_TRIAL_ROWS and groups is None
    tries_linear = is_whole and Normal in families and may_be_linear(request, table)
    if len(table.rows) < MIN_ROWS and len(families) > 1:
        options = [Option(families[0], f"fewer than {MIN_ROWS} rows cannot tell families apart")]
    elif len(table.rows) >= MIN_ROWS and (tries_linear or len(families) > 1):
        options = _contest(request, *_sample(table, groups), families, tries_linear, run) or options
    if request.noise is None:  # a noise that varies can excuse any mean
        last = Normal if Normal in families else options[0].family
        steady = [
            Option(f, "others failed their checks", "constant") for f in (options[0].family, last)
        ]
        options = [*[*options, steady[0]][:2], steady[1]]
    return options


def _sample(table: TrainingTable, groups: Ints | None) -> tuple[TrainingTable, Ints]:
    """Some rows without the rules, and the fold of each. A group stays in one fold."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(table.rows))[: budget.trial_rows(len(table.rows))])
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    sample = dataclasses.replace(table.subset(rows), rules=RuleSet((), table.schema))
    return sample, rng.permutation(units.max() + 1)[units] % _FOLDS


def _contest(
    request: Request,
    table: TrainingTable,
    folds: Ints,
    families: list[type[Family]],
    tries_linear: bool,
    run: Run,
) -> list[Option]:
    """The contenders from best to worst; or nothing, if the first family has no challenger."""
    y, weight = table.targets.values, table.targets.weight
    if not np.ptp(y) or not np.ptp(folds):
        return []
    # Trials use the default network and method, so that naming either leaves the family as it is.
    defaults = {"method": None, "hidden": None, "prior_std": None, "activation": "silu"}
    request = dataclasses.replace(request, rule_prior=Conditional(), **defaults)  # type: ignore[arg-type]
    means, trials = _forest_means(table, folds), []
    forest_rmse = np.sqrt(np.average((y - means) ** 2, weights=weight))
    if tries_linear:
        linear = _trial(Option(Normal, "", "constant", is_linear=True), request, table, folds, run)
        if linear.rmse < forest_rmse:
            trials.append(linear)
    challengers = _challengers(families, table, means)
    if run.deadline is not None:
        reason = "it suits a quick forest's errors best, and a time budget allows no trial fits"
        return [Option(family, reason) for family in challengers]
    if not challengers and not trials:
        return []
    trials.append(_trial(Option(families[0], ""), request, table, folds, run))
    if trials[-1].rmse < forest_rmse:  # its errors are then nearer to the noise itself
        earlier = challengers if trials[-1].misses else []
        challengers = _challengers(families, table, trials[-1].means) or earlier
    trials += [_trial(Option(family, ""), request, table, folds, run) for family in challengers]
    best, *others = ranked = _ranked(trials, table.targets)
    # A network that is not far behind may only have needed a longer trial.
    if best.option.is_linear and others[0].rmse < _FAR_BEHIND * best.rmse:
        longer = _trial(others[0].option, request, table, folds, run, _LONGER_TRIAL)
        ranked = _ranked([best, longer, *others[1:]], table.targets)
    figures = "; ".join(map(str, ranked))
    return [t.option._replace(reason=f"on {len(y):,} held-out rows, {figures}") for t in ranked]


def _z_score(values: Floats, weight: Floats) -> float:
    """How many standard errors their mean lies above 0."""
    mean = np.average(values, weights=weight)
    variance = np.average((values - mean) ** 2, weights=weight) / weight.sum()
    return float(mean / np.sqrt(variance)) if variance else 0.0


def _challengers(
    families: list[type[Family]], table: TrainingTable, means: Floats
) -> list[type[Family]]:
    """The families that suit the errors of these means best, and clearly better than the first.

    A long table gets two, since it can teach a shape that differs by row, which this cannot see.
    """
    if len(families) == 1:
        return []
    targets = table.targets
    y, centre = targets.values, np.average(targets.values, weights=targets.weight)
    inner = centre + _INWARD * (np.array([y.min(), y.max()]) - centre)
    means = np.clip(means, *inner)  # a count or an amount cannot have a mean of 0 or less
    kinds = [family for family in families if issubclass(family, NumberFamily)]
    scores = np.array([noise_scores(kind, table.schema.outcome, targets, means) for kind in kinds])
    best = np.argsort(-scores @ targets.weight)[: 2 if len(means) > _LONG_TABLE else 1]
    return [kinds[i] for i in best if _z_score(scores[i] - scores[0], targets.weight) > 1]


def _ranked(trials: list[_Trial], targets: Targets) -> list[_Trial]:
    """By what they miss; by error, if it is clearly worse; networks first; and by log score."""
    weight, least = targets.weight, min(trials, key=lambda trial: trial.rmse)
    # A better density may cost a share of the targets' spread. A linear model offers none.
    unit = least.rmse if least.option.is_linear else max(least.rmse, targets.values.std())

    def rank(trial: _Trial) -> tuple[bool, bool, float, bool, float]:
        is_clear = _z_score(trial.squared_errors - least.squared_errors, weight) > 1
        is_worse = is_clear and trial.rmse > least.rmse + _TOLERATED_ERROR * unit
        failings = "total" in trial.misses, bool(trial.misses), trial.rmse * is_worse
        # The log of the RMSE is the log score of the mean alone, so the two can be added.
        return *failings, trial.option.is_linear, np.log(trial.rmse + 1e-30) - trial.log_score

    return sorted(trials, key=rank)


def _forest_means(table: TrainingTable, folds: Ints) -> Floats:
    from sklearn.tree import ExtraTreeRegressor

    encoder = Encoder.of(table.schema, table.rows, table.features, True, exposure=table.exposure)
    inputs, y, weight = encoder.inputs(table.rows).T, table.targets.values, table.targets.weight
    centre, scale, sums = np.average(y, weights=weight), y.std(), np.zeros(len(y))
    for seed in range(_TREES * _FOLDS):
        if (held := folds == seed % _FOLDS).any():
            tree = ExtraTreeRegressor(min_samples_leaf=3, random_state=seed)
            tree.fit(inputs[~held], (y[~held] - centre) / scale, weight[~held])
            sums[held] += tree.predict(inputs[held])
    return np.asarray(centre + scale * sums / _TREES)


def _trial(
    option: Option,
    request: Request,
    table: TrainingTable,
    folds: Ints,
    run: Run,
    doublings: int = 0,
) -> _Trial:
    """One short chain without each fold."""
    encoder, model, (method, _), _ = candidate_for(option, request, table, None)
    method = budget.for_trial(method)
    data = encoded(table.rows, table.targets, encoder, model.family)

    def extension(_: Posterior, done: int) -> Extension | None:
        return Extension.LONGER if done < doublings else None

    def weights_without(fold: int) -> Floats:
        problem = Problem(model, data.weighted(folds != fold), extension=extension)
        return method.infer(problem, Run(np.random.default_rng([request.seed, fold]))).weights

    with ThreadPoolExecutor(run.threads) as pool:
        weights = np.concatenate(list(pool.map(weights_without, range(_FOLDS))))
    posterior = with_sound_means(Posterior(model, weights), table, data)[0]
    drawn = posterior.draws_at(np.asarray(data.inputs)).parameters
    predictive = posterior.model.family.unguarded(np.choose(folds, np.split(drawn, _FOLDS)))
    y, misses = table.targets.values, tuple(misfits(predictive, table.targets, table.targets))
    errors, scores = (y - predictive.mean) ** 2, log_scores(predictive, y, resolution_of(y))
    error, score = np.average([errors, scores], axis=1, weights=table.targets.weight)
    return _Trial(option, predictive.mean, errors, float(np.sqrt(error)), float(score), misses)
