"""The answers that ignore X, which every score is set beside."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from handrail.predictive.scores import ClassScores, RegressionScores, RowScores
from handrail.tables.encoding import Scaling
from handrail.tables.targets import Targets


class Baseline(Protocol):
    """One distribution for all rows, learnt from the training targets."""

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        """The baseline's figures for each row."""


@dataclass(frozen=True)
class NormalBaseline:
    """A normal distribution with the targets' mean and spread."""

    mean: float
    std: float

    @classmethod
    def of(cls, targets: Targets) -> NormalBaseline:
        """Summarise training targets."""
        moments = Scaling.of("y", targets.values, targets.sample_weight)
        return cls(moments.centre, moments.scale)

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        from scipy import stats

        y, normal = targets.values, stats.norm(self.mean, self.std)
        z = (y - self.mean) / self.std
        crps = z * special.erf(z / np.sqrt(2)) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
        mean, lower, upper = (
            np.full(len(y), each) for each in (self.mean, *normal.interval(level))
        )
        return RegressionScores(y, normal.logpdf(y), mean, self.std * crps, lower, upper, level)


@dataclass(frozen=True)
class SharesBaseline:
    """Each class's share of the rows."""

    shares: tuple[float, ...]

    @classmethod
    def of(cls, targets: Targets, classes: int) -> SharesBaseline:
        """Summarise training targets. Half a row is added to each class."""
        counts = np.bincount(targets.codes, targets.sample_weight, classes) + 0.5
        return cls(tuple((counts / counts.sum()).tolist()))

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        proba = np.tile(self.shares, (len(targets), 1))
        return ClassScores(targets.values, np.log(self.shares)[targets.codes], proba)
