"""Making sense of a network's outputs as logits or as numbers, and of the targets beside them."""

from __future__ import annotations

import numpy as np
from scipy import special

from handrail.arrays import Floats
from handrail.calibration.metrics import Baseline
from handrail.errors import InputError


def class_count(outputs: Floats, classifies: bool) -> int:
    """How many classes rows x outputs stand for; 0 for a number."""
    if not classifies:
        if outputs.shape[1] != 1:
            raise InputError(
                f"For regression the network must return one number an example, not "
                f"{outputs.shape[1]}. Wrap it so that it returns one target's."
            )
        return 0
    if outputs.shape[1] > 1 and outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1):
        raise InputError("The network returns probabilities. Have it return logits instead.")
    return max(outputs.shape[1], 2)


def logits(outputs: Floats) -> Floats:
    """Classes along the second axis. A single output is the log odds of class 1."""
    return np.concatenate([0 * outputs, outputs], axis=1) if outputs.shape[1] == 1 else outputs


def checked_targets(targets: Floats, classes: int) -> Floats:
    """Refuse what is not a class's position, or not a finite number."""
    fine = np.isin(targets, np.arange(classes)) if classes else np.isfinite(targets)
    if not fine.all():
        wanted = f"class positions from 0 to {classes - 1}" if classes else "finite numbers"
        hint = " For a number, pass task='regression'." if classes else ""
        raise InputError(f"y must hold {wanted}, not {targets[~fine][0]:g}.{hint}")
    return targets


def require_finite(outputs: Floats) -> None:
    """Stop before a NaN spreads."""
    if not np.isfinite(outputs).all():
        raise InputError(
            "The network's outputs are not finite for some examples. Check its weights, and that X "
            "is scaled as it was in training."
        )


class Tally:
    """Sums over the rows that a network was trained on, kept batch by batch.

    Attributes:
        loss: The negative log-likelihood of the classes, or the sum of squared errors.
    """

    def __init__(self, classes: int) -> None:
        self.classes, self.rows, self.loss = classes, 0, 0.0
        self._targets: list[Floats] = []

    def add(self, outputs: Floats, targets: Floats) -> None:
        """Count rows x outputs."""
        require_finite(outputs)
        self._targets.append(checked_targets(targets, self.classes))
        self.rows += len(targets)
        if self.classes:
            log_proba = special.log_softmax(logits(outputs).astype(float), axis=1)
            self.loss -= float(log_proba[np.arange(len(targets)), targets.astype(int)].sum())
        else:
            self.loss += float(np.sum((outputs[:, 0] - targets) ** 2))

    @property
    def baseline(self) -> Baseline:
        """The answer that ignores the inputs."""
        return Baseline.of(np.concatenate(self._targets), self.classes)

    @property
    def noise(self) -> float:
        """The root mean squared error, kept clear of 0."""
        return max(float(np.sqrt(self.loss / self.rows)), 1e-6 * self.baseline.std)
