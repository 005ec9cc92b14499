"""The thesis's toy model and data, and the form of an experiment's outcome."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from handrail.methods import BBB, HMC, SVGD
from handrail.priors import Variational

TOY: dict[str, Any] = {
    "hidden": (10,),
    "activation": "rbf",
    "prior_std": 1.0,
    "standardize": False,
    "guard": False,
    "random_state": 0,
}
LONG_HMC = HMC(chains=16, warmup=400, steps=800, draws=64)
THESIS_VOCP = Variational(conditional=False)
THESIS_SVGD = SVGD(particles=50, steps=1000, optimizer="adagrad", learning_rate=0.75)
# The thesis's start, but Adam: under its AdaGrad the first huge gradients stall every later step.
LONG_BBB = BBB(
    steps=10_000, learning_rate=0.05, samples=5, draws=1000, initial_mean=0, initial_std=1
)


@dataclass(frozen=True)
class Result:
    """`shows` says, for each claim that the experiment is meant to show, whether it did."""

    shows: dict[str, bool]
    ours: dict[str, Any]
    thesis: dict[str, Any]
    figures: dict[str, Figure] = field(default_factory=dict)


def line(low: float, high: float, count: int = 401) -> pd.DataFrame:
    """Evenly spaced values of a column called x."""
    return pd.DataFrame({"x": np.linspace(low, high, count)})


def quartic() -> tuple[pd.DataFrame, np.ndarray]:
    """Six points of y = -x^4 + 3x^2 + 1."""
    x = np.array([-2, -1.8, -1, 1, 1.8, 2])
    return pd.DataFrame({"x": x}), -(x**4) + 3 * x**2 + 1


def panels(*titles: str) -> tuple[Figure, list[Axes]]:
    """A figure with one titled panel for each, in at most two rows."""
    rows = 1 if len(titles) < 4 else 2
    across = -(-len(titles) // rows)
    figure = Figure(figsize=(4.6 * across, 3.5 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, across, i, title=t) for i, t in enumerate(titles, 1)]


def mark(ax: Axes, X: pd.DataFrame, y: Any) -> None:
    """Put the training points on a plot along x."""
    ax.plot(X["x"], y, "kx")
