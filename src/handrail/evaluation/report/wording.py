"""How the report speaks of each task's scores."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.predictive.scores import Scores


class Wording(NamedTuple):
    """`accuracy` and `calibration` give a sentence, and whether it speaks for the model."""

    accuracy: Callable[[Scores], tuple[str, bool]]
    calibration: Callable[[Scores], tuple[str, bool]]
    error_among_answered: str
    group_scores: dict[str, str]
    small_format: str

    def shown(self, value: float | None) -> str:
        """A score in a table."""
        if value is None:
            return "n/a"
        return format(value, self.small_format if abs(value) < 1 else ".4g")


def _typical_error(scores: Scores) -> tuple[str, bool]:
    ours, trivial = scores["rmse"], scores["baseline"]["rmse"]
    text = (
        f"Its typical error is {ours:.3g}, against {trivial:.3g} for always answering the average"
    )
    return text, ours < trivial


def _coverage(scores: Scores) -> tuple[str, bool]:
    level, coverage = scores["level"], scores["coverage"]
    is_honest = coverage >= level - 0.02 - 2 * math.sqrt(level * (1 - level) / scores["rows"])
    return f"Its {level:.0%} intervals held the true value in {coverage:.0%} of cases.", is_honest


def _accuracy(scores: Scores) -> tuple[str, bool]:
    text = (
        f"It is right in {scores['accuracy']:.1%} of cases, against "
        f"{scores['baseline']['accuracy']:.1%} for always answering the commonest class"
    )
    return text, scores["brier"] < scores["baseline"]["brier"]


def _calibration_error(scores: Scores) -> tuple[str, bool]:
    points = 100 * scores["ece"]
    text = f"Its stated confidence was off by {points:.1f} percentage points on average."
    return text, scores["ece"] <= 0.03 + 1 / math.sqrt(scores["rows"])


def _concordance(scores: Scores) -> tuple[str, bool]:
    if (concordance := scores["concordance"]) is None:
        return "No two cases have a known order, so its ranking could not be checked", False
    text = (
        f"It puts {concordance:.1%} of pairs of cases in the right order, where chance gives half"
    )
    return text, scores["log_likelihood"] > scores["baseline"]["log_likelihood"]


def _observed_risk(scores: Scores) -> tuple[str, bool]:
    observed, expected = scores["observed"], scores["expected"]
    text = f"It expected the event by time {scores['at']:.4g} in {expected:.1%} of cases"
    if observed is None:
        return f"{text}, but no case was followed for that long.", False
    chance = 2 * math.sqrt(expected * (1 - expected) / scores["rows"])
    return f"{text}; it came in {observed:.1%}.", abs(observed - expected) <= 0.02 + chance


WORDING: dict[Task, Wording] = {
    REGRESSION: Wording(
        _typical_error,
        _coverage,
        "the typical error (RMSE) was {:.3g}",
        {"rmse": "RMSE", "coverage": "Coverage"},
        ".4g",
    ),
    CLASSIFICATION: Wording(
        _accuracy,
        _calibration_error,
        "{:.1%} were wrong",
        {"accuracy": "Accuracy", "auc": "AUC", "ece": "ECE"},
        ".3f",
    ),
    SURVIVAL: Wording(
        _concordance,
        _observed_risk,
        "the Brier score was {:.3f}",
        {"concordance": "Concordance", "observed": "Observed", "expected": "Expected"},
        ".3f",
    ),
}
