"""What a row would add to a batch of experiments, judged on the posterior's draws."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from handrail.utils.arrays import Floats


class Acquisition(ABC):
    """A batch is built one row at a time, and each row is valued beside those before it."""

    @abstractmethod
    def scores(self, draws: Floats) -> Floats:
        """Scores x rows, from draws x rows. Higher is better, and later scores break ties."""

    @abstractmethod
    def add(self, draws: Floats) -> None:
        """Put the row that has these (draws,) in the batch."""


class Improvement(Acquisition):
    """The expected gain in the batch's best value (Wilson, Hutter and Deisenroth, 2018).

    A row like one in the batch gains under no draw, so the batch spreads over the places that
    different draws favour. Where no draw passes the `record`, only the batch has to be beaten.

    Args:
        sign: 1 to maximise, and -1 to minimise.
        record: The best target in training.
    """

    def __init__(self, sign: int, record: float) -> None:
        self._sign, self._record = sign, sign * record
        self._best: Floats | None = None

    def scores(self, draws: Floats) -> Floats:
        values, best = self._sign * draws, self._best
        bars = [self._record] if best is None else [np.maximum(best, self._record), best]
        gains = [np.maximum(values - bar, 0).mean(axis=0) for bar in bars]
        return np.array([*gains, values.mean(axis=0)])

    def add(self, draws: Floats) -> None:
        values = self._sign * draws[:, None]
        self._best = values if self._best is None else np.maximum(self._best, values)


class Doubt(Acquisition):
    """The variance between the draws that would be left if the batch's values were known."""

    def __init__(self) -> None:
        self._known: list[Floats] = []

    def scores(self, draws: Floats) -> Floats:
        centred = draws - draws.mean(axis=0)
        if self._known:
            basis = np.linalg.qr(np.column_stack(self._known))[0]
            centred = centred - basis @ (basis.T @ centred)
        return np.asarray((centred**2).mean(axis=0)[None])

    def add(self, draws: Floats) -> None:
        self._known.append(draws - draws.mean())
