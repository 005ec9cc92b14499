"""Correcting a model's level, such as a base rate, together with its temperature."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from handrail.calibration.temperature import nearby_temperature
from handrail.families import Family
from handrail.predictive.base import Predictive
from handrail.tables.columns import Column
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

Shiftable = Callable[[tuple[float, ...]], Predictive]

_MAX_STEPS, _MAX_GAIN = 25, 10.0
_MAX_SHIFT = 50.0  # reached only where the guard keeps the level from being met


class LevelFit:
    """The shift that makes the average prediction meet the average outcome, at each temperature.

    Rows whose target a hard rule forbids are left out.
    """

    def __init__(
        self, family: Family, target: Column, blocks: Sequence[tuple[Shiftable, Targets]]
    ) -> None:
        self._family, self._shiftables = family, [shiftable for shiftable, _ in blocks]
        self._targets, plain = [targets for _, targets in blocks], self._at((), 1.0)
        self._is_possible = self._log_likelihoods(plain) > -np.inf
        targets = Targets.joined(self._targets)
        self._weight = targets.weight * self._is_possible
        self._goal: Floats = np.zeros(0)
        self._shift: Floats = np.zeros(0)
        if self._weight.any():
            expected = self._average([each.expectation for each in plain])
            gap = self._average([family.task.observed_expectations(target, targets)]) - expected
            chance = self._average([each.outcome_variance for each in plain]) / self._weight.sum()
            # James and Stein's shrinkage: a gap that chance would explain is left alone.
            evidence = float(np.mean(gap**2 / np.maximum(chance, 1e-300)))
            self._goal = family.level_link(expected + gap * (1 - 1 / max(evidence, 1)))
            self._shift = np.zeros(len(self._goal))

    def _at(self, shift: tuple[float, ...], temperature: float) -> list[Predictive]:
        return [shiftable(shift).tempered(temperature) for shiftable in self._shiftables]

    def _average(self, blocks: Sequence[Floats]) -> Floats:
        return np.asarray(np.average(np.concatenate(blocks), axis=0, weights=self._weight))

    def _log_likelihoods(self, blocks: Sequence[Predictive]) -> Floats:
        pairs = zip(blocks, self._targets, strict=True)
        return np.concatenate([each.log_likelihood(targets) for each, targets in pairs])

    def _levelled(self, temperature: float, tolerance: float) -> list[Predictive]:
        """Secant steps from the last shift."""
        gain, last = 1.0, None
        for _ in range(_MAX_STEPS):
            blocks = self._at(tuple(self._shift), temperature)
            if not len(self._goal):
                break
            gap = self._goal - self._family.level_link(
                self._average([b.expectation for b in blocks])
            )
            if np.abs(gap).max() < tolerance:
                break
            if last is not None:
                closed = float(last @ (last - gap) / (last @ last))
                gain = min(gain / max(closed, 0.25), _MAX_GAIN)
            self._shift, last = np.clip(self._shift + gain * gap, -_MAX_SHIFT, _MAX_SHIFT), gap
        return blocks

    def best(self) -> tuple[float, tuple[float, ...]]:
        """The likeliest temperature, and its shift."""

        def log_likelihood(temperature: float) -> float:
            each, kept = self._log_likelihoods(self._levelled(temperature, 1e-3)), self._is_possible
            # One row's pull toward 1, or a few rows that are all right would drive it to 0.
            return float(each[kept] @ self._weight[kept] - np.log(temperature) ** 2)

        temperature = nearby_temperature(log_likelihood)
        self._levelled(temperature, 1e-5)
        return temperature, tuple(self._shift.tolist())
