"""The report's opening: what speaks for and against the model, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from handrail.audit import Audit
from handrail.calibration.metrics import Scores
from handrail.convergence.diagnosis import Diagnosis
from handrail.errors import counted

HEADLINES = {
    "problem": "Do not rely on this model yet.",
    "caution": "No fault was found, but read the cautions before relying on this model.",
    "good": "This model passed every check in this report.",
}


class Finding(NamedTuple):
    """One sentence of the verdict."""

    level: Literal["problem", "caution", "good"]
    text: str


def _about_rules(audit: Audit) -> Iterator[Finding]:
    for rule in audit.rules:
        if rule.holds is False:
            yield Finding("problem", f"The rule “{rule.text}” is broken for some inputs.")
        elif rule.holds is None:
            yield Finding("caution", f"The rule “{rule.text}” was {rule.verdict}.")
        elif not rule.guaranteed:
            yield Finding(
                "caution", f"No violation of “{rule.text}” was found, but it is not guaranteed."
            )
        if rule.conflicting_rows:
            yield Finding(
                "caution",
                f"What really happened contradicts “{rule.text}” in "
                f"{counted(rule.conflicting_rows, 'row')}.",
            )
    if guaranteed := sum(rule.guaranteed for rule in audit.rules):
        yield Finding(
            "good",
            f"{guaranteed} of {counted(len(audit.rules), 'rule')} cannot be broken by any input.",
        )


def _about_scores(scores: Scores, trained_on: bool | None) -> Iterator[Finding]:
    rows, baseline = scores["rows"], scores["baseline"]
    if trained_on is None:
        yield Finding(
            "caution",
            "It could not be told whether the scored rows are training rows. If they are, the "
            "scores flatter it.",
        )
    elif trained_on:
        yield Finding(
            "caution",
            "The scores come from training rows, in whole or in part, so they flatter the model. "
            "Score it on new rows.",
        )
    if "rmse" in scores:
        text = (
            f"Its typical error is {scores['rmse']:.3g}, against {baseline['rmse']:.3g} for "
            "always answering the average"
        )
        is_better = scores["rmse"] < baseline["rmse"]
    else:
        text = (
            f"It is right in {scores['accuracy']:.1%} of cases, against "
            f"{baseline['accuracy']:.1%} for always answering the commonest class"
        )
        is_better = scores["brier"] < baseline["brier"]
    yield Finding("good" if is_better else "problem", f"{text} ({counted(rows, 'row')}).")
    if "coverage" in scores:
        level, coverage = scores["level"], scores["coverage"]
        is_honest = coverage >= level - 0.02 - 2 * math.sqrt(level * (1 - level) / rows)
        text = f"Its {level:.0%} intervals held the true value in {coverage:.0%} of cases."
    else:
        is_honest = scores["ece"] <= 0.03 + 1 / math.sqrt(rows)
        text = (
            f"Its stated confidence was off by {100 * scores['ece']:.1f} percentage points on "
            "average."
        )
    yield (
        Finding("good", text) if is_honest else Finding("problem", f"{text} It needs calibrating.")
    )


def findings(
    audit: Audit, diagnosis: Diagnosis, scores: Scores | None, trained_on: bool | None
) -> list[Finding]:
    """The worst first."""
    found = [*_about_rules(audit), *(Finding("problem", warning) for warning in diagnosis.warnings)]
    if scores is None:
        found.append(
            Finding(
                "caution",
                "No rows with known outcomes were given, so its accuracy was not checked.",
            )
        )
    else:
        found += _about_scores(scores, trained_on)
    return sorted(found, key=lambda finding: list(HEADLINES).index(finding.level))
