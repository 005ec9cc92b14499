"""Gathering the report's content, and writing it."""

from __future__ import annotations

import warnings
from collections import Counter
from importlib import metadata
from typing import Any

import jinja2
import numpy as np

from handrail.audit.auditor import audit as audit_rules
from handrail.errors import HandrailWarning, InputError, warn
from handrail.evaluation.report import figures, verdict
from handrail.evaluation.report.wording import WORDING
from handrail.evaluation.scores import evaluate
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import decide
from handrail.networks.mlp import MLP
from handrail.plots.quality import draw_reliability, draw_risk_coverage
from handrail.rules.kinds.parity import MAX_GROUPS, ParityRule
from handrail.utils.files import PathLike, atomic_write, require_writable

_SCORES = {
    "rmse": "Typical error (RMSE; lower is better)",
    "mae": "Average error (MAE; lower is better)",
    "coverage": "Coverage (the share inside the 90% interval; should be near 0.9)",
    "interval_width": "Width of that interval",
    "crps": "Error of the whole distribution (CRPS; lower is better)",
    "deviance": "Deviance (the error for counts and amounts; lower is better)",
    "concordance": "Concordance (0.5 is chance, 1 is a perfect order)",
    "observed": "Share with the event by the horizon (Kaplan-Meier)",
    "expected": "Share predicted to have it",
    "observed_over_expected": "Observed over expected (should be near 1)",
    "accuracy": "Accuracy (the share of rows predicted right)",
    "auc": "Ranking (AUC; 0.5 is chance, 1 is perfect)",
    "f1": "F1 (higher is better)",
    "brier": "Error of the probabilities (Brier; lower is better)",
    "ece": "Gap between confidence and accuracy (ECE)",
    "log_likelihood": "Log-likelihood (higher is better)",
}
_MAX_GROUPINGS = 3
_MAX_GROUPS_UNASKED = 6


def _groupings(model: FittedModel, by: str | None) -> list[str]:
    """The column asked for, those of the fairness rules and calibration, then small categories."""
    columns = model.schema.columns
    fairness = [
        *(r.column for r in model.rules.rules if isinstance(r, ParityRule)),
        *model.rules.ignored,
    ]
    names = [by, model.group_column]
    names += [
        columns[i].name
        for i in fairness
        if columns[i].whole and columns[i].high - columns[i].low < MAX_GROUPS
    ]
    names += [
        columns[i].name
        for i in model.encoder.columns
        if columns[i].whole
        and 0
        < columns[i].high - columns[i].low
        < (_MAX_GROUPS_UNASKED if columns[i].categories else 2)
    ]
    return list(dict.fromkeys(filter(None, names)))[:_MAX_GROUPINGS]


def _referral(model: FittedModel, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    decided = decide(model, X)
    kept = ~decided["refer"].to_numpy()
    reasons = Counter(
        reason for joined in decided["reason"][~kept] for reason in joined.split("; ")
    )
    found = {
        "rows": len(kept),
        "referred": int((~kept).sum()),
        "reasons": reasons.most_common(8),
        "error": None,
    }
    if y is not None and kept.any():
        parts = [(p.losses(block), block.weight) for p, block in model.scored(X, y, sample_weight)]
        losses, weight = map(np.concatenate, zip(*parts, strict=True))
        error = float(
            model.task.average_errors((losses * weight)[kept].sum() / (weight[kept].sum() or 1))
        )
        found["error"] = WORDING[model.task].error_among_answered.format(error)
    return found


def _columns(model: FittedModel) -> list[tuple[str, str, str, str]]:
    roles = dict.fromkeys(model.rules.columns, "rules only") | dict.fromkeys(
        model.encoder.columns, "input"
    )
    if model.encoder.exposure:
        roles[model.encoder.exposure.column] = "exposure"
    listed = [
        (model.schema.target, "target"),
        *((c, roles.get(i, "not used")) for i, c in enumerate(model.schema.columns)),
    ]
    return [
        (
            c.name,
            role,
            "" if c.kind == "unused" else c.kind,
            "" if c.kind == "unused" else c.summary,
        )
        for c, role in listed
    ]


def _content(
    model: FittedModel, X: Any, y: Any, by: str | None, sample_weight: Any
) -> dict[str, Any]:
    rows = figures.typical_row(model) if X is None else model.rows(X)
    if not len(rows):
        raise InputError("X holds no rows. Leave it out for a report without data.")
    audit, wording = audit_rules(model, X, y, sample_weight=sample_weight), WORDING[model.task]
    targets = None if y is None else model.targets(y, rows).values
    content: dict[str, Any] = {
        "scores": None,
        "groups": {},
        "referral": None if X is None else _referral(model, X, y, sample_weight),
    }
    trained_on = None
    if targets is not None:
        trained_on = model.training.overlap.includes_training(
            model.schema.as_in_training(rows)[:, model.encoder.columns], targets
        )
        content |= {
            "scores": evaluate(model, X, y, sample_weight=sample_weight),
            "groups": {
                name: evaluate(model, X, y, by=name, sample_weight=sample_weight)["groups"]
                for name in _groupings(model, by)
            },
            "reliability": figures.image(lambda ax: draw_reliability(model, X, y, ax)),
            "risk": figures.image(lambda ax: draw_risk_coverage(model, X, y, ax)),
        }
    findings = verdict.findings(audit, model.diagnosis, content["scores"], wording, trained_on)
    settings = {
        name: value
        for name, value in model.arguments.items()
        if name not in ("rules", "verbose", "n_jobs", "network", "scheduler")
        and "checkpoint" not in name
    }
    network = model.posterior.model.network
    return content | {
        "target": model.schema.target.name,
        "wording": wording,
        "model": model,
        "level": findings[0].level,
        "headline": verdict.HEADLINES[findings[0].level],
        "findings": findings,
        "audit": audit,
        "from_training": trained_on,
        "effects": figures.effects(model, rows),
        "columns": _columns(model),
        "settings": settings
        | {
            "likelihood": model.family.name,
            "method": model.method,
            "hidden": network.hidden if isinstance(network, MLP) else str(network),
            "guard": model.guard,
        },
        "versions": [
            f"{package} {metadata.version(package)}" for package in ("handrail", "jax", "numpy")
        ],
    }


def write_report(
    model: FittedModel, path: PathLike, X: Any, y: Any, by: str | None, sample_weight: Any = None
) -> None:
    """See `BNN.report`."""
    require_writable(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HandrailWarning)
        content = _content(model, X, y, by, sample_weight)
    notes = {str(w.message): w.category for w in caught if issubclass(w.category, HandrailWarning)}
    for note, category in notes.items():
        warn(note, category)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("handrail.evaluation.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["shown"] = content["wording"].shown
    page = environment.get_template("page.html").render(
        content, score_names=_SCORES, notes=list(notes)
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
