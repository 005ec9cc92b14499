"""The report's opening: what speaks for and against the model, in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from handrail.audit import Audit
from handrail.errors import counted
from handrail.evaluation.report.wording import Wording
from handrail.methods.convergence.diagnosis import Diagnosis
from handrail.predictive.scores import Scores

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


def _about_scores(scores: Scores, wording: Wording, trained_on: bool | None) -> Iterator[Finding]:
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
    text, is_better = wording.accuracy(scores)
    yield Finding("good" if is_better else "problem", f"{text} ({counted(scores['rows'], 'row')}).")
    text, is_honest = wording.calibration(scores)
    yield (
        Finding("good", text) if is_honest else Finding("problem", f"{text} It needs calibrating.")
    )


def findings(
    audit: Audit,
    diagnosis: Diagnosis,
    scores: Scores | None,
    wording: Wording,
    trained_on: bool | None,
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
        found += _about_scores(scores, wording, trained_on)
    return sorted(found, key=lambda finding: list(HEADLINES).index(finding.level))
