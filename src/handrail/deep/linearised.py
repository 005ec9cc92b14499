"""What a Gaussian over the weights makes of some rows' outputs, to first order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from handrail.deep.heads import OutputDraws, pooled_logits
from handrail.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class LinearisedOutputs:
    """Each array but `changes` is rows x outputs.

    Attributes:
        variance: Of each output of the linearised network.
        centred_variance: The same, of each output less the mean of all.
        changes: Rows x outputs x draws: each draw's first-order change.
    """

    outputs: Floats
    variance: Floats
    centred_variance: Floats
    changes: Floats

    @property
    def draws(self) -> Floats:
        """Rows x outputs x draws, in mirrored pairs."""
        return self.outputs[:, :, None] + np.concatenate([self.changes, -self.changes], axis=2)

    def with_closed_form(self) -> OutputDraws:
        """One variance for all of a row's logits keeps the network's own ranking of them.

        It also came closer to the average over draws than one for each logit did.
        """
        if (count := self.outputs.shape[1]) == 1:
            return OutputDraws(self.draws, self.outputs, self.variance)
        # A shift that all logits share is no doubt. This is each against the mean of the others.
        each = self.centred_variance * (count / (count - 1)) ** 2
        pooled = pooled_logits(self.outputs, each.mean(axis=1, keepdims=True))
        variance = (special.softmax(pooled, axis=1) * each).sum(axis=1, keepdims=True)
        return OutputDraws(self.draws, self.outputs, variance)
