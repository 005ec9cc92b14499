"""Gathering the report's content, and writing it."""

from __future__ import annotations

import datetime
import functools
import warnings
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

import numpy as np

from handrail.errors import HandrailWarning, warn
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.report import class_tables, figures, tables
from handrail.evaluation.report.charts import CHARTS
from handrail.evaluation.report.cover import Cover, Report
from handrail.evaluation.report.wording import shown
from handrail.evaluation.uncertainty import score_tables
from handrail.fitted.explanation import background_for
from handrail.fitted.file_schema import LIVE_ARGUMENTS, file_digest
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import referrals
from handrail.networks.mlp import MLP
from handrail.tables.outcome import Outcome
from handrail.utils.files import PathLike, atomic_write, require_writable
from handrail.utils.pages import templates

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
    model, rivals, positive = assessment.model, assessment.rivals, assessment.model.positive
    column = positive if len(forecasts.names) > 1 else 0
    differences: Any
    if validation is None:
        scores, differences = score_tables(forecasts, {"baseline": forecasts.baseline}, rivals)
    else:
        scores, differences = validation.scores, validation.differences
    decisions = None
    if classes := model.schema.classes:
        decisions = {
            "confusion": class_tables.confusion(forecasts, classes, model.schema.target.order),
            "cut_offs": class_tables.cut_offs(forecasts, column, model.schema.outcome.threshold),
        }
    return {
        "scores": tables.scores(scores, rivals, model.training.scores),
        "differences": {name: tables.differences(differences.loc[name]) for name in rivals},
        "decisions": decisions,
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


def _title(outcome: Outcome) -> str:
    if outcome.is_observed:
        return outcome.target.name
    return f"the risk of “{outcome.event}”, with the time in “{outcome.columns[0]}”"


def _content(assessment: Assessment, validation: Any) -> dict[str, Any]:
    model, rows = assessment.model, assessment.rows
    content: dict[str, Any] = {"scores": None, "referral": None}
    if assessment.forecasts is not None:
        content = _about_outcomes(assessment, assessment.forecasts, validation)
    elif rows is not None:
        reasons = [referrals(model, rows[block], each) for block, each in model.blocks(rows)]
        content["referral"] = tables.referral(np.concatenate(reasons), None)
    return content | {
        "target": _title(model.schema.outcome),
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


def _sources(model: FittedModel, cover: Cover, is_validation: bool) -> dict[str, Any]:
    """Each use of rows, with the table that they came from if that is known."""
    if is_validation:
        return {"Fitted and validated on": cover.source}
    sources = {"Fitted to": model.training.source}
    sources |= {"Calibrated on": model.calibration.source} if model.calibration else {}
    return sources | ({"Checked on": cover.source} if cover.source else {})


def report(
    path: PathLike | None,
    gather: Callable[[], Assessment],
    arguments: Mapping[str, Any],
    cover: Cover,
    validation: Any = None,
) -> Report | None:
    """See `BNN.report`. The warnings that `gather` gives go into the page too.

    `arguments` are the estimator's present ones.
    """
    if path is not None:
        require_writable(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HandrailWarning)
        content = _content(gather(), validation)
    notes = {str(w.message): w.category for w in caught if issubclass(w.category, HandrailWarning)}
    for note, category in notes.items():
        warn(note, category)
    model = content["model"]
    page = (
        templates("handrail.evaluation.report", shown=shown)
        .get_template("page.html")
        .render(
            content,
            notes=list(notes),
            model_digest=file_digest(model, {name: arguments[name] for name in LIVE_ARGUMENTS}),
            cover=cover,
            sources=_sources(model, cover, validation is not None),
        )
    )
    if path is None:
        return Report(content["evidence"].verdict.headline, page)
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
    return None
