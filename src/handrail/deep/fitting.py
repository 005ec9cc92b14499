"""Laplace's method for a trained network: from one pass over the data to a Gaussian."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from handrail.deep.batches import Batch, slices
from handrail.deep.confidence import Reservoir, confident_scales
from handrail.deep.gaussian import WEIGHTS, LaplaceFit
from handrail.deep.losses import LossAccumulator
from handrail.deep.weights import Weights
from handrail.errors import FitError, require_between, require_choice, require_count
from handrail.methods.curvature.blocks import Block, Sums
from handrail.methods.curvature.evidence import log_occam_factor, maximise_evidence
from handrail.methods.curvature.factors import total

_DRAWS, _MIN_DRAWS = 100, 10
_MAX_DRAWN_NUMBERS = 2**29  # draws x weights. Only one of each mirrored pair is held: 1 GB.


@dataclass(frozen=True)
class Settings:
    """The arguments of `deep.laplace` that have the same names."""

    weights: str
    curvature: str
    prediction: str
    prior_precision: float | None
    noise: float | None
    draws: int | None
    random_state: int

    def __post_init__(self) -> None:
        require_choice("weights", self.weights, WEIGHTS)
        require_choice("curvature", self.curvature, ["kron", "diag", "full"])
        require_choice("prediction", self.prediction, ["linearised", "monte_carlo"])
        require_count("random_state", self.random_state, minimum=0)
        if self.prior_precision is not None:
            require_between("prior_precision", self.prior_precision)
        if self.draws is not None:
            require_count("draws", self.draws)

    def draws_for(self, weights: Weights) -> int:
        """`draws`, with its default worked out."""
        fitting = _MAX_DRAWN_NUMBERS // len(weights.trained)
        return int(self.draws or np.clip(fitting, _MIN_DRAWS, _DRAWS))


class Fitted(NamedTuple):
    """The Gaussian and the noise, with the sums over the training rows that they come from."""

    fit: LaplaceFit
    noise: float
    losses: LossAccumulator
    sums: Sequence[Sums]


def fit_laplace(weights: Weights, batches: Iterable[Batch], settings: Settings) -> Fitted:
    """The Gaussian about the mean of `weights`. The batches hold inputs, and are read once."""
    losses, sample = LossAccumulator(weights.head), Reservoir()

    def each_sums() -> Iterator[list[Sums]]:
        for outputs, targets, sums in weights.sums(sample.sampling(batches)):
            losses.add(outputs, targets)
            yield sums

    sums = total(each_sums())
    blocks, has_noise = blocks_of(sums, losses.rows), weights.head.has_noise
    precision, noise, log_evidence = _tuned(
        weights, blocks, losses, settings.prior_precision, settings.noise if has_noise else 1.0
    )
    form, factor = (settings.weights, settings.curvature, settings.prediction), 1.0
    if settings.prior_precision is None and not has_noise:
        rows = sample.rows
        without = _blocks_without(weights, sums, losses.rows, rows)
        trial = LaplaceFit(*form, without, precision, None)
        factor, precision = confident_scales(weights, trial, losses.rows, rows)
        log_evidence = _tuned(weights, blocks, losses, precision, noise)[2]
    fit = LaplaceFit(*form, blocks, precision, log_evidence, weights.shift)
    return Fitted(fit.narrowed(factor, precision), noise, losses, sums)


def blocks_of(sums: Sequence[Sums], rows: float) -> tuple[Block, ...]:
    """The curvature, from its sums over that many rows."""
    if not all(np.isfinite(part).all() for block in sums for part in block):
        raise FitError("The network's gradients are not finite. Use weights='last_layer'.")
    return tuple(Block.of(block, rows) for block in sums)


def _blocks_without(
    weights: Weights, sums: Sequence[Sums], rows: int, sample: Batch
) -> tuple[Block, ...]:
    count = len(sample.targets)
    parts = (Batch(*(each[part] for each in sample)) for part in slices(count, weights.max_rows))
    negated = ([tuple(-part for part in b) for b in each] for *_, each in weights.sums(parts))
    return blocks_of(total([sums, total(negated)]), rows - count)


def _tuned(
    weights: Weights,
    blocks: tuple[Block, ...],
    losses: LossAccumulator,
    precision: float | None,
    noise: float | None,
) -> tuple[float, float, float]:
    """The prior precision, the noise and the log evidence. Those given as None are chosen."""
    values = np.concatenate([np.ravel(block.values) for block in blocks]).astype(float)
    # The true matrix has no greater rank than this. Kronecker factors can, and the evidence would
    # then take more weights for determined than there are rows, and answer with a huge noise.
    values = np.sort(values)[-losses.rows * max(math.prod(losses.shape) - 1, 1) :]
    squared_norm = float(np.sum(weights.mean.astype(float) ** 2))
    precision, noise = maximise_evidence(
        values, squared_norm, losses.rows, losses.rms_error, precision, noise
    )
    occam = log_occam_factor(values / (precision * noise**2), precision * squared_norm)
    log_likelihood = weights.head.log_likelihood(losses.loss, losses.rows, noise)
    return float(precision), float(noise), log_likelihood + occam
