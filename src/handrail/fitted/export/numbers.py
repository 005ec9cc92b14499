"""From the draws to the prediction of a number, its spread and its conformal interval."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.calibration.calibrated import Calibration, _GroupThresholds
from handrail.families.base import Draws
from handrail.families.location_scale import LocationScale
from handrail.families.shaped import Shaped
from handrail.fitted.export.answer import Answer, Question
from handrail.fitted.export.distributions import for_graph
from handrail.fitted.export.guarded import GuardedAverage
from handrail.fitted.export.intervals import FixedIntervals
from handrail.fitted.export.shapes import looked_up
from handrail.fitted.export.tensor import Tensor, Value
from handrail.predictive.mixture import _FAR
from handrail.predictive.noise import Noise
from handrail.predictive.shaped import _MIN_TAIL

LEVEL = 0.9  # of the interval


def _thresholds(calibration: Calibration, groups: Value) -> list[Value]:
    """Rows x 1, below and above. A group that calibration never met has no bounds."""
    codes = np.arange(len(calibration.conformal.scores))
    sides = _GroupThresholds(calibration.conformal, calibration.sides, codes).each_side(LEVEL)
    if groups is None:
        return [side[:, None] for side in sides]
    return [looked_up(np.append(side, np.inf), groups)[:, None] for side in sides]


def _answer(draws: Value, **outputs: Value) -> Answer:
    return Answer({name: value[:, 0] for name, value in outputs.items()}, draws[None])


def location_scale(family: LocationScale, question: Question) -> Answer:
    """See `RegressionPredictive`."""
    allowed, calibration = question.allowed, question.calibration

    def guarded(draws: Draws) -> Value:
        return allowed.nearest(family.scaling.undo(draws.parameters[:, 0].T))

    def summary(draws: Draws, temperature: float) -> tuple[Value, Value, Value]:
        centre = guarded(draws)
        scale = temperature * family.scaling.scale * draws.parameters[:, 1].T
        std = np.sqrt(_cut_variance(centre, scale, family.noise_shape, allowed))
        mean = guarded(question.central(draws)).mean(axis=1, keepdims=True)
        return centre, allowed.nearest(mean), std[:, None]

    draws, centre, unit = summary(question.draws, 1.0)
    if calibration is None:
        return _answer(draws, prediction=centre, std=unit)
    _, mean, std = summary(question.shifted(family), calibration.temperature)
    below, above = (
        side * np.maximum(unit, 1e-300) for side in _thresholds(calibration, question.groups)
    )
    rounding = 2.0**-50 * abs(centre)  # for a tied target
    lower, upper = (
        np.minimum(centre - below - rounding, mean),
        np.maximum(centre + above + rounding, mean),
    )
    lower, upper = (allowed & FixedIntervals(lower, upper)).ends
    return _answer(draws, prediction=mean, std=std, lower=lower, upper=upper)


def _cut_variance(centre: Value, scale: Value, noise: Noise, allowed: FixedIntervals) -> Value:
    """(rows,): see `Mixture.moments`."""
    if allowed.is_always_everything:
        return centre.var(axis=1) + (scale * scale).mean(axis=1)

    def z(edges: Value) -> Value:
        """Pieces x rows x draws."""
        edges = edges.T[:, :, None]
        if not isinstance(edges, Tensor) and np.isinf(edges).all():
            return np.clip(edges, -_FAR, _FAR)
        return np.clip((edges - centre) / scale, -_FAR, _FAR)

    start, stop = map(z, allowed.catchments())
    mass, low, high = (
        noise.mass(stop) - noise.mass(start),
        noise.moments(start),
        noise.moments(stop),
    )
    first = np.clip(high[0] - low[0], start * mass, stop * mass)
    second = np.clip(high[1] - low[1], 0, np.maximum(start * start, stop * stop) * mass)
    is_point = (allowed.lower == allowed.upper).T[:, :, None]
    if isinstance(is_point, Tensor) or is_point.any():
        at = z(allowed.lower)
        first, second = (
            np.where(is_point, at * mass, first),
            np.where(is_point, at * at * mass, second),
        )
    total = np.maximum(mass.sum(axis=0), np.finfo(float).tiny)
    first, second = first.sum(axis=0) / total, second.sum(axis=0) / total
    within = (scale * scale * np.maximum(second - first * first, 0)).mean(axis=1)
    return (centre - centre[:, :1] + scale * first).var(axis=1) + within


def shaped(family: Shaped, question: Question) -> Answer:
    """See `ShapedPredictive`."""
    allowed, calibration = _possible(family.kind, question.allowed), question.calibration

    def unguarded(draws: Draws) -> Value:
        rate = family.scaling.undo(family._mean(draws.parameters[:, 0].T))  # noqa: SLF001
        return rate * _exposure(draws)

    def summary(draws: Draws, temperature: float | None) -> tuple[Value, Value, Value, Any]:
        lines, exposure = draws.parameters.transpose((1, 2, 0)), _exposure(draws)
        free = unguarded(draws)
        means, log_exposure = np.clip(free, *allowed.ends), np.log(np.maximum(exposure, 1e-30))
        each = for_graph(family._in_user_units(means, log_exposure, lines[2:]))  # noqa: SLF001
        average = GuardedAverage(each.tempered(temperature) if temperature else each, allowed)
        central = np.clip(unguarded(question.central(draws)), *allowed.ends)
        mean = allowed.nearest(central.mean(axis=1, keepdims=True))
        return free, allowed.nearest(means), mean, average

    _, draws, mean, original = summary(question.draws, None)
    if calibration is None:
        return _answer(draws, prediction=mean, std=original.moments[1])
    free, guarded, mean, average = summary(question.shifted(family), calibration.temperature)
    ends = []
    for side, reach in enumerate(_thresholds(calibration, question.groups)):
        tail = np.clip(np.where(reach < 1, reach, 0.5), _MIN_TAIL, 1)
        bounded = original.quantile(tail if side else 1 - tail)
        ends.append(np.where(reach < 1, bounded, allowed.ends[side]))
    lower, upper = np.minimum(*ends), np.maximum(*ends)
    is_guarded = (guarded != free).any(axis=1, keepdims=True)
    lower = np.where(is_guarded, np.minimum(lower, mean), lower)
    upper = np.where(is_guarded, np.maximum(upper, mean), upper)
    return _answer(draws, prediction=mean, std=average.moments[1], lower=lower, upper=upper)


def _exposure(draws: Any) -> Value:
    """Rows x 1."""
    return draws.exposure[:, None]


def _possible(kind: Any, allowed: FixedIntervals) -> FixedIntervals:
    """The allowed values that can occur. If there is none, the rules come before the family."""
    lower, upper = np.maximum(allowed.lower, kind.minimum), allowed.upper
    if kind.is_whole:
        lower, upper = np.ceil(lower), np.floor(upper)
    possible = FixedIntervals.of(lower, upper, allowed.pieces)
    return possible.unless(possible.is_empty, allowed)
