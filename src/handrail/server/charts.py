"""Where the marks of the calculator's charts go. Positions are percentages of a chart's size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from handrail.utils.arrays import Floats

Writer = Callable[[float], str]


class Estimate(NamedTuple):
    """A figure with its interval. `label` says of what, and `at` where it lies along a curve."""

    label: str
    value: float
    low: float
    high: float
    at: float = 0.0
    is_referred: bool = False


@dataclass(frozen=True)
class Axis:
    """A range of values, with round ones to mark."""

    low: float
    high: float
    write: Writer

    @classmethod
    def over(cls, values: Sequence[float] | Floats, write: Writer) -> Axis:
        """One that spans the finite `values`."""
        finite = np.asarray(values, float)[np.isfinite(values)]
        return cls(float(finite.min()), float(finite.max()), write)

    def place(self, value: float) -> float:
        """From 0 to 100. An infinite end of an interval lies on the edge."""
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(100 * float(np.clip(share, 0, 1)), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """A few places, each with its text."""
        values = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(self.low, self.high))
        values = values[(self.low <= values) & (values <= self.high)]
        return [(self.place(v), self.write(v)) for v in (values if len(values) else [self.low])]


@dataclass(frozen=True)
class Chart:
    """Some estimates: a curve along `x`, or else a line for each. `here` is the case's own."""

    title: str
    along: str
    estimates: Sequence[Estimate]
    y: Axis
    x: Axis | None = None
    here: Estimate | None = None

    @classmethod
    def of(
        cls,
        title: str,
        along: str,
        estimates: Sequence[Estimate],
        write: Writer,
        write_x: Writer | None = None,
        here: Estimate | None = None,
    ) -> Chart:
        """With axes that hold every interval. It is a curve if `write_x` is given."""
        y = Axis.over(
            [end for each in estimates for end in (each.value, each.low, each.high)], write
        )
        x = None if write_x is None else Axis.over([each.at for each in estimates], write_x)
        return cls(title, along, estimates, y, x, here)

    def points(self, figure: str) -> list[str]:
        """One of the estimates' figures along the curve, as points of an SVG shape."""
        assert self.x is not None
        return [
            f"{self.x.place(each.at)},{100 - self.y.place(getattr(each, figure)):.2f}"
            for each in self.estimates
        ]
