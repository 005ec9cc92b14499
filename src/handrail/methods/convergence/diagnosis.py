"""Judging a fit by its predictions. Weights have symmetries, so theirs would never agree."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.methods.convergence.chains import effective_size, halves, r_hat
from handrail.methods.posterior import Posterior, Trace
from handrail.utils.arrays import Floats

MAX_R_HAT = 1.1
MAX_DISAGREEMENT = 0.5
MAX_DIVERGENT_SHARE = 0.05
MAX_LATE_GAIN, NEGLIGIBLE_GAIN = 0.1, 0.015  # log density per row
MAX_LATE_SHARE = 0.06
_MIN_DRAWS = 4


@dataclass(frozen=True)
class Diagnosis:
    """What is known of a fit's convergence. A figure that does not apply to the method is None.

    Attributes:
        warnings: Each reason not to trust the fit, with what to do about it.
        r_hat, max_r_hat: The median and the largest split R-hat of predictions at training rows.
        effective_size, min_effective_size: Likewise, their effective sample size.
        disagreement: The share of the predictive variance, noise included, that lies between
            half-chains, at the median row.
        divergences: Transitions after warm-up whose integration broke down.
        levelled_off: Whether an optimiser's objective had stopped rising.
    """

    method: str
    warnings: tuple[str, ...] = ()
    r_hat: float | None = None
    max_r_hat: float | None = None
    effective_size: float | None = None
    min_effective_size: float | None = None
    disagreement: float | None = None
    divergences: int | None = None
    levelled_off: bool | None = None

    @property
    def ok(self) -> bool:
        """Whether nothing speaks against the fit."""
        return not self.warnings

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {"ok": self.ok, **dataclasses.asdict(self), "warnings": list(self.warnings)}

    def __str__(self) -> str:
        lines = [
            f"{self.method}: {'no sign of trouble' if self.ok else 'do not trust this fit yet'}"
        ]
        if self.r_hat is not None:
            lines += [
                f"  R-hat of predictions: median {self.r_hat:.2f}, largest {self.max_r_hat:.2f}",
                f"  effective draws: median {self.effective_size:.0f}, least "
                f"{self.min_effective_size:.0f}",
                f"  predictive variance that lies between chains: {self.disagreement:.0%}",
            ]
        if self.divergences is not None:
            lines.append(f"  divergences: {self.divergences:,}")
        if self.levelled_off is not None:
            lines.append(
                f"  the objective {'had' if self.levelled_off else 'had not'} levelled off"
            )
        return "\n".join([*lines, *(f"  ! {warning}" for warning in self.warnings)])


def diagnose(method: str, posterior: Posterior, inputs: Floats, rows: float) -> Diagnosis:
    """Check a posterior at some `inputs`; `rows` is the size of the training table."""
    if posterior.trace.chains:
        return _diagnose_chains(method, posterior, inputs)
    if posterior.trace.objective.size:
        return _diagnose_ascent(method, posterior.trace, rows)
    return Diagnosis(method)


def _diagnose_chains(method: str, posterior: Posterior, inputs: Floats) -> Diagnosis:
    trace, warnings = posterior.trace, []
    if trace.divergences > MAX_DIVERGENT_SHARE * trace.transitions:
        warnings.append(
            f"{trace.divergences / trace.transitions:.0%} of transitions diverged. Use smaller "
            "steps (step_size, target_acceptance or energy_variance), or give the rules less "
            "weight."
        )
    drawn = posterior.draws_at(inputs).parameters.astype(float)
    values, noise = posterior.model.family.monitored(drawn)
    chains = values.reshape(trace.chains, -1, values.shape[1])
    if chains.shape[1] < _MIN_DRAWS:
        warnings.append(f"Convergence cannot be checked. Keep at least {_MIN_DRAWS} draws a chain.")
        return Diagnosis(method, tuple(warnings), divergences=trace.divergences)
    r_hats, sizes = r_hat(chains), effective_size(chains)
    disagreement = float(
        np.median(halves(chains).mean(axis=1).var(axis=0) / (values.var(axis=0) + noise + 1e-30))
    )
    # A network's chains settle in different modes, so a high R-hat alone is ordinary. It matters
    # when their disagreement is much of the answer, or when they have hardly moved at all.
    typical = float(np.median(r_hats))
    if typical > 3 or (typical > MAX_R_HAT and disagreement > MAX_DISAGREEMENT):
        warnings.append(
            f"The chains have not converged: predictions have R-hat {typical:.2f}, and "
            f"{disagreement:.0%} of the predictive variance lies between chains. Raise the "
            "method's warmup and steps."
        )
    elif not np.ptp(values, axis=0).any():
        warnings.append(
            "The chains never moved. Use a smaller step_size, or leave it to be adapted."
        )
    figures = (
        typical,
        float(r_hats.max()),
        float(np.median(sizes)),
        float(sizes.min()),
        disagreement,
    )
    return Diagnosis(method, tuple(warnings), *figures, trace.divergences)


def _diagnose_ascent(method: str, trace: Trace, rows: float) -> Diagnosis:
    """Compare the objective's last quarter with the one before, allowing for its jitter."""
    history = trace.objective.mean(axis=0)
    quarter = len(history) // 4
    levelled_off = False
    if quarter >= 5:
        earlier, later = history[-2 * quarter : -quarter], history[-quarter:]
        gain = later.mean() - earlier.mean() - 2 * np.diff(later).std()
        # A falling learning rate flattens any curve, so the gain is also set against the whole
        # rise.
        is_small = gain <= MAX_LATE_GAIN * rows and gain <= MAX_LATE_SHARE * (
            later.mean() - history[0]
        )
        levelled_off = bool(is_small or gain <= max(1, NEGLIGIBLE_GAIN * rows))
    warning = "The optimiser had not levelled off. Raise the method's steps, or its learning_rate."
    return Diagnosis(method, () if levelled_off else (warning,), levelled_off=levelled_off)
