"""From an estimator's arguments and a table to a fitted model."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import numpy as np

from handrail.calibration.background import background_of
from handrail.calibration.familiarity import Familiarity
from handrail.calibration.overlap import Overlap
from handrail.errors import (
    DataWarning,
    HandrailWarning,
    InputError,
    ModelFileError,
    RuleError,
    warn,
)
from handrail.families.tasks import Task, task_of
from handrail.fitted.file_schema import LIVE_ARGUMENTS, arguments_codec
from handrail.fitted.interest import class_code
from handrail.fitted.model import FittedModel, TrainingSummary
from handrail.fitted.plan import PARTS, Choice, Plan
from handrail.fitted.profiler import with_profile
from handrail.methods.runtime import Run
from handrail.methods.runtime.cluster import connected
from handrail.rules.language.source import read_rules
from handrail.storage import schema as parts
from handrail.storage.checkpoint import Checkpoint
from handrail.storage.container import fingerprint
from handrail.tables.groups import MISSING_GROUP, group_codes
from handrail.tables.reading.formats import formats_of
from handrail.training import pipeline
from handrail.training.arguments import Request, deadline_for, kept_arguments, request_for, run_for
from handrail.training.candidates import Option, left_to_guard
from handrail.training.cleaning import cleaned
from handrail.training.contest import ranked_options
from handrail.training.fallback import buildable
from handrail.training.family_choice import supported
from handrail.training.table import TrainingTable, in_standard_order, prepare
from handrail.training.variational_prior import with_rules_of
from handrail.utils.arrays import Ints

_MAX_MEAN_WEIGHT = 3.0
_SAMPLED_ROWS = 512
_LEEWAY = 0.25  # the share of a time budget by which a fit may overrun without a warning


@contextlib.contextmanager
def training(
    arguments: dict[str, Any],
    task: Task,
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    prior_only: bool,
) -> Iterator[FittedModel]:
    """Check everything, and only then fit. The checkpoint stays until the block has ended well."""
    request = request_for(arguments, task)
    deadline = deadline_for(arguments, request)
    run = dataclasses.replace(run_for(arguments, request.seed), deadline=deadline)
    stored, table, kept = checked_table(
        arguments, request, task, X, y, groups, sample_weight, prior_only
    )
    given = table
    groups = given_groups = None if groups is None else _groups(X, groups, kept)
    choices: list[Choice] = []
    if not prior_only:
        table, groups, choices = cleaned(table, groups, request.standardize)
    table, groups = in_standard_order(table, groups)
    checkpoint = None
    if arguments["checkpoint"] is not None:
        digest = _fingerprint(stored, request, table, groups, prior_only)
        checkpoint = Checkpoint(arguments["checkpoint"], digest, arguments["checkpoint_seconds"])
    with _placed(dataclasses.replace(run, journal=checkpoint), arguments["scheduler"]) as run:
        fit = _best_fit(request, table, groups, run, prior_only)
    if deadline is not None:
        _warn_if_late(time.monotonic() - deadline, arguments["time_budget"])
    schema, columns, family = table.schema, fit.predictor.encoder.columns, fit.predictor.family
    some = table.rows[np.random.default_rng(0).permutation(len(table.rows))[:_SAMPLED_ROWS]]
    formats = formats_of(y) | formats_of(X)
    summary = TrainingSummary(
        rows=len(given.rows),
        baseline=family.baseline(table.targets),
        margin=request.points.margin,
        familiarity=Familiarity.of(
            schema, columns, table.rows, fit.predictor.predictive(some, guard=False)
        ),
        overlap=Overlap.of(given.rows[:, columns], given.targets.values),
        formats={n: formats[n] for n in (*schema.target_names, *schema.names) if n in formats},
        likelihood_power=fit.likelihood_power,
        background=background_of(schema, table.rows, table.targets.weight),
        is_weighted=bool(np.any(given.targets.weight != 1)),
        log_unit=float(table.targets.weight @ family.log_unit_of(table.targets)),
    )
    as_given = Choice("data", "every row, as given", "no wild value or duplicate was found")
    plan = Plan(
        tuple(sorted([*(choices or [as_given]), *fit.choices], key=lambda c: PARTS.index(c.part)))
    )
    model = FittedModel(
        stored, fit.method, fit.predictor, fit.diagnosis, plan, summary, fit.learnt_prior
    )
    yield with_profile(model, given.rows, given.targets.weight, given_groups)
    if checkpoint is not None:
        checkpoint.finish()


def checked_table(
    arguments: dict[str, Any],
    request: Request,
    task: Task,
    X: Any,
    y: Any,
    groups: Any = None,
    sample_weight: Any = None,
    prior_only: bool = False,
) -> tuple[dict[str, Any], TrainingTable, np.ndarray]:
    """The arguments to store, the table with its rules, and which of the given rows it keeps."""
    statements, earlier = read_rules(arguments["rules"], waits=True), request.earlier_prior
    if earlier is not None and task_of(earlier.schema.target) is not task:
        raise InputError(f"The learnt prior is not one for {task.name}.")
    stored = kept_arguments(arguments, statements, request)
    names = stored["rule_only"]
    rule_only = [names] if isinstance(names, str) else list(names or ())
    table, kept = prepare(
        X,
        y,
        with_rules_of(earlier, statements) if earlier else statements,
        task=task,
        rule_only=[*rule_only, groups] if isinstance(groups, str) else rule_only,
        conflicts=None if prior_only else arguments["conflicts"],
        earlier=None if earlier is None else (earlier.schema, earlier.classes),
        exposure=request.exposure,
        sample_weight=sample_weight,
    )
    if arguments.get("positive_class") is not None:
        class_code(table.schema.target, arguments["positive_class"], "positive_class")
    _warn_of_relative_weights(table.targets.weight)
    return stored, table, kept


def _best_fit(
    request: Request, table: TrainingTable, groups: Ints | None, run: Run, prior_only: bool
) -> pipeline.Fit:
    """The first candidate that passes its checks; or, if none does, the one that fails least."""
    fits: dict[tuple[str, ...], pipeline.Fit] = {}
    for option in ranked_options(request, table, groups, run):
        try:
            candidate, table = buildable(option, request, table, groups)
            if (name := tuple(choice.choice for choice in candidate.choices)) in fits:
                continue
            fit = pipeline.fit(table, groups, request, candidate, run, prior_only=prior_only)
        except RuleError:  # such as a rule about a value that has no probability in this family
            if not fits:
                raise
            continue
        fits[name] = fit
        if fit.diagnosis.ok or prior_only or time.monotonic() > (run.deadline or np.inf):
            break
    best = min(fits.values(), key=lambda fit: (fit.misses_total, len(fit.diagnosis.warnings)))
    rejected = [
        Choice("family", f"not {', '.join(name[:2])}", fit.diagnosis.warnings[0].split(". ")[0])
        for name, fit in fits.items()
        if fit is not best
    ]
    return best._replace(choices=[*best.choices, *rejected])


@contextlib.contextmanager
def _placed(run: Run, scheduler: Any) -> Iterator[Run]:
    """The same run, on the user's cluster if there is one."""
    if scheduler is None:
        yield run
    else:
        with connected(scheduler) as cluster:
            yield dataclasses.replace(run, workers=cluster)


def _warn_if_late(seconds: float, budget: float) -> None:
    if seconds > max(1, _LEEWAY * budget):
        warn(
            f"The fit overran its time_budget by {seconds:.1f} seconds. Only sampling is "
            "shortened, and to no less than a 25th. Allow more time for reading the table and "
            "compiling, and for groups or a variational prior.",
            HandrailWarning,
        )


def _warn_of_relative_weights(weight: np.ndarray) -> None:
    """Survey weights, or shares that sum to 1, would make the model far too sure or too unsure."""
    mean, is_whole = weight.mean(), np.array_equal(weight, np.round(weight))
    if not is_whole and not 1 / _MAX_MEAN_WEIGHT <= mean <= _MAX_MEAN_WEIGHT:
        warn(
            f"The weights count as {weight.sum():,.6g} rows of evidence, where the table has "
            f"{len(weight):,}. If they only say how much rows matter, divide them by their mean.",
            DataWarning,
        )


def _groups(X: Any, groups: Any, kept: np.ndarray) -> np.ndarray:
    labels, codes = group_codes(X, groups, len(kept))
    if MISSING_GROUP in labels:
        raise InputError(
            "Some rows have no group. Give each a label of its own, or leave them out."
        )
    codes = np.unique(codes[kept], return_inverse=True)[1]
    if codes.max() < 3:
        raise InputError(
            f"There are {codes.max() + 1} groups. Holding whole groups out needs at least 4."
        )
    return codes


def _fingerprint(
    arguments: dict[str, Any],
    request: Request,
    table: TrainingTable,
    groups: np.ndarray | None,
    prior_only: bool,
) -> str:
    """A digest of everything that decides the fit."""
    ignored = *LIVE_ARGUMENTS, "checkpoint_seconds"
    deciding = {name: value for name, value in arguments.items() if name not in ignored}
    network = None
    if request.network is not None:
        option = Option(supported(request, table)[0][0], "")
        network = buildable(option, request, table, groups)[0].model.network
    try:
        settings = [
            arguments_codec(None).encode(deciding),
            parts.SCHEMA.encode(table.schema),
            network and parts.network_codec(None).encode(network),
        ]
    except ModelFileError as error:
        raise InputError(f"This fit cannot have a checkpoint. {error}") from error
    versions = [metadata.version(package) for package in ("handrail", "jax", "numpy")]
    data = [table.rows, vars(table.targets), table.features, groups]
    return fingerprint(
        [settings, data, prior_only, len(left_to_guard(request, table.rules)), versions]
    )
