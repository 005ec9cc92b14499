"""Gathering the report's content, and writing it."""

from __future__ import annotations

import warnings
from collections import Counter
from importlib import metadata
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from handrail import plots
from handrail.arrays import Floats
from handrail.errors import HandrailWarning, InputError, warn
from handrail.files import PathLike, atomic_write, require_writable
from handrail.methods.base import choose_method
from handrail.networks.mlp import MLP
from handrail.report import figures, verdict
from handrail.rules.parity import MOST_GROUPS, ParityRule

if TYPE_CHECKING:
    from handrail.estimators.base import BNN

_SCORES = {
    "rmse": "Typical error (RMSE; lower is better)",
    "mae": "Average error (MAE; lower is better)",
    "coverage": "Share inside the 90% interval (should be near 0.9)",
    "interval_width": "Width of that interval",
    "crps": "Error of the whole distribution (CRPS; lower is better)",
    "accuracy": "Share right",
    "auc": "Ranking (AUC; 0.5 is chance, 1 is perfect)",
    "f1": "F1 (higher is better)",
    "brier": "Error of the probabilities (Brier; lower is better)",
    "ece": "Gap between confidence and accuracy (ECE)",
    "log_likelihood": "Log-likelihood (higher is better)",
}
_MOST_GROUPINGS = 3
_MOST_GROUPS_UNASKED = 6


def _shown(value: float | None, classifies: bool) -> str:
    return (
        "n/a"
        if value is None
        else f"{value:.3f}"
        if abs(value) < 1 and classifies
        else f"{value:.4g}"
    )


def _groupings(model: BNN, by: str | None) -> list[str]:
    """The column asked for, those of the fairness rules and calibration, then small categories."""
    state = model._fitted
    predictor, columns = state.predictor, state.predictor.schema.columns
    fairness = [
        *(r.column for r in predictor.rules.rules if isinstance(r, ParityRule)),
        *predictor.rules.ignored,
    ]
    names = [by, state.calibration.group_column if state.calibration else None]
    names += [
        columns[i].name
        for i in fairness
        if columns[i].whole and columns[i].high - columns[i].low < MOST_GROUPS
    ]
    names += [
        columns[i].name
        for i in predictor.encoder.columns
        if columns[i].whole
        and 0
        < columns[i].high - columns[i].low
        < (_MOST_GROUPS_UNASKED if columns[i].categories else 2)
    ]
    return list(dict.fromkeys(filter(None, names)))[:_MOST_GROUPINGS]


def _referral(model: BNN, X: Any, targets: Floats | None) -> dict[str, Any]:
    decided = model.decide(X)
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
    if targets is not None and kept.any():
        predicted = decided["prediction"].to_numpy()[kept]
        if hasattr(model, "classes_"):
            found["error"] = (
                f"{np.mean(predicted != model.classes_[targets[kept].astype(int)]):.1%} were wrong"
            )
        else:
            found["error"] = (
                "the typical error (RMSE) was "
                f"{np.sqrt(np.mean((predicted - targets[kept]) ** 2)):.3g}"
            )
    return found


def _columns(model: BNN) -> list[tuple[str, str, str, str]]:
    predictor = model._fitted.predictor
    roles = dict.fromkeys(predictor.rules.columns, "rules only") | dict.fromkeys(
        predictor.encoder.columns, "input"
    )
    listed = [
        (predictor.schema.target, "target"),
        *((c, roles.get(i, "not used")) for i, c in enumerate(predictor.schema.columns)),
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


def _content(model: BNN, X: Any, y: Any, by: str | None) -> dict[str, Any]:
    state = model._fitted
    predictor = state.predictor
    rows = figures.typical_row(model) if X is None else model._rows(X)
    if not len(rows):
        raise InputError("X holds no rows. Leave it out for a report without data.")
    audit, targets = model.audit(X, y), None if y is None else model._targets(y, len(rows))
    content: dict[str, Any] = {
        "scores": None,
        "groups": {},
        "referral": None if X is None else _referral(model, X, targets),
    }
    trained_on = None
    if targets is not None:
        trained_on = state.overlap.includes_training(rows[:, predictor.encoder.columns], targets)
        content |= {
            "scores": model.evaluate(X, y),
            "groups": {
                name: model.evaluate(X, y, by=name)["groups"] for name in _groupings(model, by)
            },
            "reliability": figures.image(lambda ax: plots.reliability(model, X, y, ax=ax)),
            "risk": figures.image(lambda ax: plots.risk_coverage(model, X, y, ax=ax)),
        }
    findings = verdict.findings(audit, state.diagnosis, content["scores"], trained_on)
    settings = {
        name: value
        for name, value in state.arguments.items()
        if name not in ("rules", "verbose", "n_jobs", "network", "scheduler")
        and "checkpoint" not in name
    }
    network = predictor.posterior.model.network
    return content | {
        "target": predictor.schema.target.name,
        "classifies": bool(predictor.schema.classes),
        "state": state,
        "level": findings[0].level,
        "headline": verdict.HEADLINES[findings[0].level],
        "findings": findings,
        "audit": audit,
        "from_training": trained_on,
        "effects": figures.effects(model, rows),
        "columns": _columns(model),
        "settings": settings
        | {
            "method": state.method or choose_method(settings["method"]),
            "hidden": network.hidden if isinstance(network, MLP) else str(network),
            "guard": model.guard,
        },
        "versions": [
            f"{package} {metadata.version(package)}" for package in ("handrail", "jax", "numpy")
        ],
    }


def write_report(model: BNN, path: PathLike, X: Any, y: Any, by: str | None) -> None:
    """See `BNN.report`."""
    require_writable(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HandrailWarning)
        content = _content(model, X, y, by)
    notes = {str(w.message): w.category for w in caught if issubclass(w.category, HandrailWarning)}
    for note, category in notes.items():
        warn(note, category)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("handrail.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["shown"] = lambda value: _shown(value, content["classifies"])
    page = environment.get_template("page.html").render(
        content, score_names=_SCORES, notes=list(notes)
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
