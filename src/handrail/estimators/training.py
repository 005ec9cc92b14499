"""From an estimator's arguments and a table to its fitted state."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import time
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import numpy as np

from handrail.calibration.familiarity import Familiarity
from handrail.calibration.metrics import Baseline
from handrail.calibration.overlap import Overlap
from handrail.errors import HandrailWarning, InputError, ModelFileError, warn
from handrail.estimators.arguments import deadline_for, plan_for, run_for
from handrail.estimators.state import LIVE_ARGUMENTS, FittedState
from handrail.fitting import pipeline
from handrail.fitting.table import TrainingTable, prepare
from handrail.fitting.vocp import VOCP
from handrail.rules.source import read_rules
from handrail.running import Run
from handrail.running.cluster import connected
from handrail.storage.checkpoint import Checkpoint
from handrail.storage.records import to_record
from handrail.tables.grouping import MISSING_GROUP, group_codes
from handrail.tables.reading.reader import formats_of

_LEEWAY = 0.25  # the share of a time budget by which a fit may overrun without a warning


def train(
    arguments: dict[str, Any], task: str, X: Any, y: Any, groups: Any, prior_only: bool
) -> FittedState:
    """Check everything, and only then fit."""
    plan = plan_for(arguments)
    run = dataclasses.replace(run_for(arguments, plan.seed), deadline=deadline_for(arguments, plan))
    statements = read_rules(arguments["rules"])
    classifies = task == "classification"
    earlier = plan.rule_prior if isinstance(plan.rule_prior, VOCP) else None
    if earlier is not None and bool(earlier.schema.classes) != classifies:
        raise InputError(f"The learnt prior is not one for {task}.")
    stored = FittedState.storable_arguments(arguments, statements, plan)
    rule_only = (
        [stored["rule_only"]]
        if isinstance(stored["rule_only"], str)
        else list(stored["rule_only"] or ())
    )
    table, kept = prepare(
        X,
        y,
        earlier._with_rules(statements) if earlier else statements,
        classifies=classifies,
        rule_only=[*rule_only, groups] if isinstance(groups, str) else rule_only,
        conflicts=None if prior_only else arguments["conflicts"],
        earlier=None if earlier is None else (earlier.schema, earlier.classes),
    )
    if groups is not None:
        run = dataclasses.replace(run, groups=_groups(X, groups, kept))
    checkpoint = None
    if arguments["checkpoint"] is not None:
        deciding = stored | {"network": pipeline.network_of(table, plan)}
        fingerprint = _fingerprint(deciding, table, run.groups, prior_only)
        checkpoint = Checkpoint(
            arguments["checkpoint"], fingerprint, arguments["checkpoint_seconds"]
        )
    with _placed(dataclasses.replace(run, journal=checkpoint), arguments["scheduler"]) as run:
        fit = pipeline.fit(table, plan, run, prior_only=prior_only)
    if run.deadline is not None:
        _warn_if_late(time.monotonic() - run.deadline, arguments["time_budget"])
    if checkpoint is not None:
        checkpoint.finish()
    names = {*table.schema.names, table.schema.target.name}
    return FittedState(
        arguments=stored,
        predictor=fit.predictor,
        diagnosis=fit.diagnosis,
        vocp=fit.vocp,
        baseline=Baseline.of(table.y, len(table.classes)),
        margin=plan.points.margin,
        rows=len(table.y),
        familiarity=Familiarity.of(table.schema, fit.predictor.encoder.columns, table.rows),
        overlap=Overlap.of(table.rows[:, fit.predictor.encoder.columns], table.y),
        formats={
            name: found for name, found in (formats_of(y) | formats_of(X)).items() if name in names
        },
        likelihood_power=None if groups is None else fit.likelihood_power,
        method=fit.method,
    )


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
    arguments: dict[str, Any], table: TrainingTable, groups: np.ndarray | None, prior_only: bool
) -> str:
    deciding = {
        name: value
        for name, value in arguments.items()
        if name not in (*LIVE_ARGUMENTS, "checkpoint_seconds")
    }
    arrays = [table.rows, table.y]
    try:
        versions = [metadata.version(package) for package in ("handrail", "jax", "numpy")]
        record = to_record(
            [deciding, table.schema, table.features, groups, prior_only, versions], arrays
        )
    except ModelFileError as error:
        raise InputError(f"This fit cannot have a checkpoint. {error}") from error
    digest = hashlib.sha256(json.dumps(record).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
