"""From an estimator's arguments and a table to a fitted model."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any

import numpy as np

from handrail.calibration.familiarity import Familiarity
from handrail.calibration.overlap import Overlap
from handrail.decisions.draw_weights import with_draw_weights
from handrail.errors import (
    HandrailWarning,
    InputError,
    ModelFileError,
    RuleError,
    warn,
)
from handrail.families.tasks import Task, task_of
from handrail.fitted.file_schema import LIVE_ARGUMENTS, arguments_codec
from handrail.fitted.interest import class_code, class_of_interest, threshold_for
from handrail.fitted.model import FittedModel, TrainingSummary
from handrail.fitted.plan import PARTS, Choice, Plan
from handrail.fitted.profiler import with_background, with_profile, with_scores
from handrail.methods.runtime import Run
from handrail.methods.runtime.cluster import connected
from handrail.predictive.baselines import SharesBaseline
from handrail.rules.language.source import read_rules
from handrail.rules.ruleset import RuleSet
from handrail.storage import schema as parts
from handrail.storage.checkpoint import Checkpoint
from handrail.storage.container import fingerprint
from handrail.tables.frames import as_frame, require_aligned
from handrail.tables.groups import MISSING_GROUP, group_codes
from handrail.tables.reading.formats import formats_of
from handrail.tables.schema import match_names
from handrail.training import pipeline
from handrail.training.arguments import (
    Request,
    deadline_for,
    kept_arguments,
    names_in,
    request_for,
    run_for,
)
from handrail.training.candidates import Option, left_to_guard
from handrail.training.cleaning import cleaned
from handrail.training.contest import ranked_options
from handrail.training.fallback import buildable
from handrail.training.family_choice import supported
from handrail.training.identifiers import MIN_GROUPS, identifier_codes, repeating_identifier
from handrail.training.leaks import leaking_columns
from handrail.training.random_effects import effect_choices, with_random_effects
from handrail.training.table import TrainingTable, in_standard_order, prepare
from handrail.training.variational_prior import with_rules_of
from handrail.utils.arrays import Bools, Ints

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
    grouped_by, groups = (None, None) if prior_only else _groups(X, groups, table, kept)
    given_groups, choices, leaks = groups, list[Choice](), tuple[str, ...]()
    if not prior_only:
        leaks = leaking_columns(
            table, match_names(names_in(stored["use"]), table.schema.names).values()
        )
        table, groups, choices = cleaned(table, groups, request.standardize)
    if grouped_by is not None:
        choices.append(Choice("data", f"rows grouped by {grouped_by}", "they are not independent"))
    table, groups = in_standard_order(table, groups)
    checkpoint = None
    if arguments["checkpoint"] is not None:
        digest = _fingerprint(stored, request, table, groups, prior_only)
        checkpoint = Checkpoint(arguments["checkpoint"], digest, arguments["checkpoint_seconds"])
    with _placed(dataclasses.replace(run, journal=checkpoint), arguments["scheduler"]) as run:
        fit = _best_fit(request, table, groups, run, prior_only)
    if deadline is not None:
        _warn_if_late(time.monotonic() - deadline, arguments["time_budget"])
    schema, encoder, family = table.schema, fit.predictor.encoder, fit.predictor.family
    formats = formats_of(y) | formats_of(X)
    summary = TrainingSummary(
        rows=len(given.rows),
        baseline=family.baseline(table.targets),
        margin=request.points.margin,
        familiarity=Familiarity.of(
            schema, encoder, table.rows, functools.partial(fit.predictor.predictive, guard=False)
        ),
        overlap=Overlap.of(given.rows[:, encoder.columns]),
        formats={n: formats[n] for n in (*schema.outcome.columns, *schema.names) if n in formats},
        likelihood_power=fit.likelihood_power,
        leaks=leaks,
        grouped_by=grouped_by,
        is_weighted=bool(np.any(given.targets.weight != 1)),
        log_unit=float(table.targets.weight @ family.log_unit_of(table.targets)),
    )
    as_given = Choice("data", "every row, as given", "no wild value or duplicate was found")
    choices = [*(choices or [as_given]), *fit.choices, *effect_choices(table, stored)]
    plan = Plan(tuple(sorted(choices, key=lambda choice: PARTS.index(choice.part))))
    model = FittedModel(
        stored, fit.method, fit.predictor, fit.diagnosis, plan, summary, fit.learnt_prior
    )
    model = with_background(model, table.rows, table.targets.weight)
    if not prior_only:
        model = with_draw_weights(model, table.rows, table.targets.weight)
        model = with_scores(model, table.rows, table.targets)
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
    if earlier is not None and task_of(earlier.schema) is not task:
        raise InputError(f"The learnt prior is not one for {task.name}.")
    require_aligned(X, y=y, sample_weight=sample_weight, groups=groups)
    stored = kept_arguments(arguments, statements, request)
    rule_only, pooled = names_in(stored["rule_only"]), names_in(stored["random_effects"])
    if isinstance(groups, str) and not match_names([groups], pooled):
        rule_only.append(groups)
    table, kept = prepare(
        X,
        y,
        with_rules_of(earlier, statements) if earlier else statements,
        task=task,
        rule_only=rule_only,
        use=names_in(stored["use"]),
        random_effects=pooled,
        conflicts=None if prior_only else arguments["conflicts"],
        earlier=None if earlier is None else (earlier.schema, earlier.classes),
        exposure=request.exposure,
        arguments=arguments,
        sample_weight=sample_weight,
    )
    if arguments.get("positive_class") is not None:
        class_code(table.schema.target, arguments["positive_class"], "positive_class")
    return stored, with_random_effects(_with_threshold(table, arguments), request), kept


def _with_threshold(table: TrainingTable, arguments: Mapping[str, Any]) -> TrainingTable:
    """The rules are bound again, since parity is learnt for the decisions at the threshold."""
    if arguments.get("threshold") is None:
        return table
    schema = table.schema
    shares = SharesBaseline.of(table.targets, len(schema.classes)).shares
    positive = class_of_interest(arguments["positive_class"], table.rules, shares)
    threshold = threshold_for(schema.target, positive, arguments["threshold"])
    outcome = dataclasses.replace(schema.outcome, threshold=threshold)
    rules = RuleSet.of(table.rules.statements, dataclasses.replace(schema, outcome=outcome))
    return dataclasses.replace(table, rules=rules)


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
    """The run, on the user's cluster if there is one."""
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


def _groups(
    X: Any, groups: Any, table: TrainingTable, kept: Bools
) -> tuple[str | None, Ints | None]:
    """The name of the grouping's column, if it has one, and each kept row's group."""
    if groups is None:
        frame = as_frame(X)[0]
        unused = [c.name for c in table.schema.columns if c.kind == "unused" and c.name in frame]
        name = repeating_identifier(frame.loc[kept, unused], unused)
        return name, None if name is None else identifier_codes(frame[name][kept])
    labels, codes = group_codes(X, groups, len(kept))
    if MISSING_GROUP in labels:
        raise InputError(
            "Some rows have no group. Give each a label of its own, or leave them out."
        )
    codes = np.unique(codes[kept], return_inverse=True)[1]
    if (count := codes.max() + 1) < MIN_GROUPS:
        raise InputError(
            f"There are {count} groups. Holding whole groups out needs at least {MIN_GROUPS}."
        )
    name = groups if isinstance(groups, str) else getattr(groups, "name", None)
    return (name if isinstance(name, str) and name else None), codes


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
