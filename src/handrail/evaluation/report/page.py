"""Gathering the report's content, and writing it."""

from __future__ import annotations

import datetime
import functools
import warnings
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

import jinja2
import numpy as np

from handrail.errors import HandrailWarning, warn
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.report import figures, tables
from handrail.evaluation.report.charts import CHARTS
from handrail.evaluation.report.wording import shown
from handrail.evaluation.uncertainty import score_table
from handrail.fitted.explanation import background_for
from handrail.fitted.file_schema import LIVE_ARGUMENTS, file_digest
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import referrals
from handrail.networks.mlp import MLP
from handrail.utils.files import PathLike, atomic_write, require_writable

_UNSHOWN = (
    "rules",
    "verbose",
    "n_jobs",
    "network",
    "scheduler",
    "checkpoint",
    "checkpoint_seconds",
)


def _about_outcomes(
    assessment: Assessment, forecasts: Forecasts, validation: Any
) -> dict[str, Any]:
    positive = assessment.model.positive
    column = positive if len(forecasts.names) > 1 else 0
    if validation is None:
        scores = score_table(forecasts, {"baseline": forecasts.baseline})
    else:
        scores = validation.scores
    return {
        "scores": tables.scores(scores),
        "subject": forecasts.names[column],
        "horizon": forecasts.scores.settings.get("at"),
        "charts": [
            (figures.image(functools.partial(draw, forecasts, column)), title, caption)
            for draw, title, caption in CHARTS[forecasts.task]
        ],
        "deciles": tables.deciles(forecasts, column),
        "groups": [
            tables.groups(forecasts, name, members, column, positive)
            for name, members in assessment.groupings.items()
        ],
        "referral": tables.referral(forecasts.figures["reason"], forecasts),
    }


def _settings(model: FittedModel) -> dict[str, Any]:
    network = model.posterior.model.network
    return {name: value for name, value in model.arguments.items() if name not in _UNSHOWN} | {
        "likelihood": model.family.name,
        "method": model.method,
        "hidden": network.hidden if isinstance(network, MLP) else str(network),
        "guard": model.guard,
    }


def _title(target: str, event: str | None = None) -> str:
    return target if event is None else f"the risk of “{event}”, with the time in “{target}”"


def _content(assessment: Assessment, validation: Any) -> dict[str, Any]:
    model, rows = assessment.model, assessment.rows
    content: dict[str, Any] = {"scores": None, "referral": None}
    if assessment.forecasts is not None:
        content = _about_outcomes(assessment, assessment.forecasts, validation)
    elif rows is not None:
        reasons = [referrals(model, rows[block], each) for block, each in model.blocks(rows)]
        content["referral"] = tables.referral(np.concatenate(reasons), None)
    return content | {
        "target": _title(*model.schema.outcome.columns),
        "model": model,
        "evidence": assessment,
        "validation": validation,
        "drift": assessment.compare() if assessment.compare else None,
        "effects": figures.effects(model, background_for(model).rows if rows is None else rows),
        "columns": tables.columns(model, rows),
        "settings": _settings(model),
        "date": datetime.date.today().isoformat(),
        "versions": [f"{name} {metadata.version(name)}" for name in ("handrail", "jax", "numpy")],
    }


def write_report(
    path: PathLike,
    gather: Callable[[], Assessment],
    arguments: Mapping[str, Any],
    data_digest: str | None,
    validation: Any = None,
) -> None:
    """See `BNN.report`. The warnings that `gather` gives go into the page too.

    `arguments` are the estimator's present ones.
    """
    require_writable(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HandrailWarning)
        content = _content(gather(), validation)
    notes = {str(w.message): w.category for w in caught if issubclass(w.category, HandrailWarning)}
    for note, category in notes.items():
        warn(note, category)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("handrail.evaluation.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["shown"] = shown
    model_digest = file_digest(content["model"], {name: arguments[name] for name in LIVE_ARGUMENTS})
    page = environment.get_template("page.html").render(
        content, notes=list(notes), model_digest=model_digest, data_digest=data_digest
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
