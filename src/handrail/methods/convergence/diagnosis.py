"""Judging a fit by its predictions. Weights have symmetries, so theirs would never agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.methods.base import Method
from handrail.methods.convergence.chains import effective_size, halves, r_hat
from handrail.methods.posterior import Posterior, Trace
from handrail.utils.arrays import Floats
from handrail.utils.display import Result

MAX_R_HAT = 1.1
MAX_DISAGREEMENT = 0.5
MAX_TEMPERATURE = 4.0
MAX_DIVERGENT_SHARE = 0.05
MAX_LATE_GAIN, NEGLIGIBLE_GAIN = 0.1, 0.015  # log density per row
MAX_LATE_SHARE = 0.06
_MIN_DRAWS = 4
_STUCK = 0.05  # a chain's spread, as a share of what it should be


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """Whether a fit converged and reproduces its targets. A figure that does not apply is None.

    Attributes:
        warnings: Each reason not to trust the fit, with what to do about it.
        r_hat, max_r_hat: The median and the largest rank-normalised, folded R-hat of predictions
            at training rows.
        effective_size, min_effective_size: Likewise, their effective sample size.
        disagreement: The share of the predictive variance, noise included, that lies between
            half-chains, at the median row.
        divergences: Transitions after warm-up whose integration broke down.
        levelled_off: Whether an optimiser's objective had stopped rising.
        temperature: The sampler's kinetic temperature. It is 1 if the step has no bias, and higher
            where too long a step makes the posterior too wide.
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
    temperature: float | None = None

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
        if self.temperature is not None:
            lines.append(f"  temperature, which is 1 for an unbiased step: {self.temperature:.2f}")
        if self.divergences is not None:
            few = ", too few to matter" * (self.ok and self.divergences > 0)
            lines.append(f"  divergences (steps that were too long): {self.divergences:,}{few}")
        if self.levelled_off is not None:
            lines.append(
                f"  the objective {'had' if self.levelled_off else 'had not'} levelled off"
            )
        return "\n".join([*lines, *(f"  ! {warning}" for warning in self.warnings)])


def diagnose(method: Method, posterior: Posterior, inputs: Floats, rows: float) -> Diagnosis:
    """Check a posterior at some `inputs`; `rows` is the size of the training table."""
    if posterior.trace.chains:
        return _diagnose_chains(method, posterior, inputs)
    if posterior.trace.objective.size:
        return _diagnose_ascent(method.name, posterior.trace, rows)
    return Diagnosis(method.name)


def _step_warnings(trace: Trace) -> Iterator[str]:
    advice = "Use smaller steps (step_size, target_acceptance or energy_variance)"
    if trace.divergences > MAX_DIVERGENT_SHARE * trace.transitions:
        yield (
            f"{trace.divergences / trace.transitions:.0%} of transitions diverged. {advice}, or "
            "give the rules less weight."
        )
    if trace.temperature is not None and trace.temperature > MAX_TEMPERATURE:
        yield (
            f"The step is too coarse: the chains run at a temperature of {trace.temperature:.1f} "
            f"rather than 1, so the posterior is too wide. {advice}."
        )


def _diagnose_chains(method: Method, posterior: Posterior, inputs: Floats) -> Diagnosis:
    trace, warnings = posterior.trace, list(_step_warnings(posterior.trace))
    of_steps = Diagnosis(method.name, divergences=trace.divergences, temperature=trace.temperature)
    drawn = posterior.draws_at(inputs).parameters.astype(float)
    values, noise = posterior.model.family.prediction_and_noise(drawn)
    chains = values.reshape(trace.chains, -1, values.shape[1])
    if len(values) < 2 * _MIN_DRAWS or chains.shape[1] < _MIN_DRAWS:
        warnings.append(
            f"Convergence cannot be checked. Keep at least {_MIN_DRAWS} draws a chain, and "
            f"{2 * _MIN_DRAWS} in all."
        )
        return dataclasses.replace(of_steps, warnings=tuple(warnings))
    r_hats, sizes, spread = r_hat(chains), effective_size(chains), values.std(axis=0) + 1e-30
    typical = float(np.median(r_hats))
    disagreement = float(np.median(halves(chains).mean(axis=1).var(axis=0) / (spread**2 + noise)))
    # Before any link, since a probability can stay at exactly 1 while its chain moves freely.
    location = np.hstack(list(posterior.model.family.location(drawn.transpose(1, 0, 2))))
    movement = _movement(location.reshape(*chains.shape[:2], -1))
    # A network's chains settle in different modes, so a high R-hat alone is ordinary. It matters
    # when their disagreement is much of the answer, or when they have hardly moved at all.
    is_unsettled = method.is_reference or disagreement > MAX_DISAGREEMENT or movement.mean() < 1 / 3
    if not np.ptp(location, axis=0).any():
        warnings.append(
            "The chains never moved. Use a smaller step_size, or leave it to be adapted."
        )
    elif typical > MAX_R_HAT and is_unsettled:
        warnings.append(
            f"The chains have not converged: predictions have R-hat {typical:.2f}, and "
            f"{disagreement:.0%} of the predictive variance lies between chains. Raise the "
            "method's warmup and steps."
        )
    elif movement.min() < _STUCK * np.median(movement) or not np.median(movement):
        warnings.append(
            "A chain has frozen, so its draws repeat one function. Use a smaller step, or another "
            "random_state."
        )
    return dataclasses.replace(
        of_steps,
        warnings=tuple(warnings),
        r_hat=typical,
        max_r_hat=float(r_hats.max()),
        effective_size=float(np.median(sizes)),
        min_effective_size=float(sizes.min()),
        disagreement=disagreement,
    )


def _movement(chains: Floats) -> Floats:
    """For each half-chain, its spread as a share of all draws', at the median row that varies.

    Spreads are of ranks, since one chain's long tail would swamp all the others.
    """
    from scipy import stats

    split = halves(chains)
    ranks = stats.rankdata(split.reshape(-1, split.shape[2]), axis=0)
    spread = ranks.std(axis=0)
    shares = ranks.reshape(split.shape).std(axis=1)[:, spread > 0] / spread[spread > 0]
    return np.median(shares, axis=1) if shares.size else np.zeros(len(split))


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
