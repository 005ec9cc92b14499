"""What counts and amounts share: a mean that is positive, and proportional to any exposure."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np

from handrail.errors import InputError, counted
from handrail.families.base import Draws, FamilyOptions
from handrail.families.baseline import FamilyBaseline
from handrail.families.shaped import Shaped
from handrail.predictive.baselines import Baseline
from handrail.predictive.intervals import Intervals
from handrail.predictive.regression import RegressionPredictive
from handrail.tables.encoding import Scaling
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, namespace
from handrail.utils.codecs import ARRAY, BOOLEAN, NUMBER, Codec
from handrail.utils.jit import Array, pytree, static

_MIN_LOG_MEAN = -30.0
LINEAR_FLOOR = 0.05


@pytree
class LogLink(Shaped):
    """log mean = `level` + `gain` x output, up to `knee`. Past that the mean is linear in it.

    Far from the data, an exponential would let one draw swamp the average.

    Attributes:
        is_linear: Whether the mean is instead exp(`level`) x (1 + `gain` x output), as rules about
            curvature need. Below `LINEAR_FLOOR` of the average it decays, and so stays positive.
    """

    takes_exposure = True
    stored_fields: ClassVar[dict[str, Codec]] = {
        **Shaped.stored_fields,
        "level": ARRAY,
        "knee": ARRAY,
        "gain": NUMBER,
        "is_linear": BOOLEAN,
    }

    level: Array
    knee: Array
    gain: float = static()
    is_linear: bool = static(default=False, kw_only=True)

    @classmethod
    def _link_for(cls, targets: Targets, options: FamilyOptions) -> dict[str, Any]:
        """The fields that place the mean."""
        y, weight = targets.values, targets.weight
        cls._require(y >= 0, y, "numbers from 0", "'mixture' or 'normal'")
        exposure = targets.extras.get("exposure", np.ones(len(y)))
        spread = Scaling.of(options.target_name, y, targets.sample_weight)
        unit = (options.scaling or spread).scale if y.min() < y.max() else y.max() or 1.0
        rate = max(float(weight @ y) / unit, 1e-3) / float(weight @ exposure)
        highest = max(float(np.max(y / np.maximum(exposure, 1))) / unit, rate)
        numbers = {"unit": unit, "level": np.log(rate), "knee": np.log(highest)}
        fields = {name: np.asarray(value, np.float32) for name, value in numbers.items()}
        return fields | {"scaling": Scaling(0.0, unit), "gain": options.link_gain}

    @classmethod
    def _require(cls, fits: Bools, y: np.ndarray, wanted: str, others: str) -> None:
        if not fits.all():
            raise InputError(
                f"likelihood={cls.name!r} is for {wanted}, but y is not in "
                f"{counted(int((~fits).sum()), 'row')}, such as {y[~fits][0]:g}. Correct those, or "
                f"use {others}."
            )

    def inverse_link(self, output: Any) -> Any:
        xp, log_mean, knee = namespace(output), self.level + self.gain * output, self.knee
        if self.is_linear:
            knee = self.level + math.log(LINEAR_FLOOR)
            log_mean = knee + (1 + self.gain * output) / LINEAR_FLOOR - 1
        past_knee = xp.maximum(log_mean - knee, 0)
        return xp.exp(xp.clip(log_mean, _MIN_LOG_MEAN, knee)) * (1 + past_knee)

    def with_mean_scaled(self, factor: float) -> Self:
        """A copy of the family with every mean multiplied."""
        level, knee = (np.asarray(each + np.log(factor), "f4") for each in (self.level, self.knee))
        return dataclasses.replace(self, level=level, knee=knee)

    def for_curvature(self) -> Self:
        return dataclasses.replace(self, is_linear=True)

    @property
    def concave_scope(self) -> str | None:
        return f"wherever the mean is above {LINEAR_FLOOR:.0%} of its training average"

    def predictive(
        self, draws: Draws, allowed: Intervals, unchecked: Bools, seed: int
    ) -> RegressionPredictive:
        predictive = super().predictive(draws, allowed, unchecked, seed)
        if self.is_linear:
            is_low = (1 + self.gain * draws.parameters[:, 0] < LINEAR_FLOOR).any(axis=0)
            predictive.is_held = predictive.is_held | is_low
        return predictive

    def level_link(self, expectation: Floats) -> Floats:
        return np.log(np.maximum(np.atleast_1d(expectation), 1e-300))

    def shifted(self, draws: Draws, shift: Floats) -> Draws:
        """As if every row's exposure had been multiplied."""
        exposure = (
            np.ones(len(draws.parameters[0, 0])) if draws.exposure is None else draws.exposure
        )
        return draws._replace(exposure=exposure * np.exp(shift[0]))

    def baseline(self, targets: Targets) -> Baseline:
        outputs = np.zeros((self.outputs + 1, len(targets)))
        with np.errstate(divide="ignore"):
            outputs[-1] = np.log(targets.extras.get("exposure", 1.0))
        family = self.with_likeliest_shape(outputs, self.encode(targets), targets.weight)
        return FamilyBaseline(family)
