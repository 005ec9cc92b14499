"""What a network's posterior knows, which is also what its file holds: no weights and no data."""

from __future__ import annotations

import math
from dataclasses import dataclass

from handrail.calibration.calibrated import Calibration
from handrail.deep.gaussian import WEIGHTS, LaplaceFit
from handrail.deep.heads import HEADS
from handrail.methods.curvature.blocks import Block
from handrail.predictive.baselines import Baseline
from handrail.storage.schema import BASELINE, CALIBRATION, ROTATION
from handrail.utils.arrays import Floats
from handrail.utils.codecs import (
    ARRAY,
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    choice,
    optional,
    record,
    sequence,
)

_MAX_NUMBERS = 2**33


@dataclass(frozen=True, eq=False)
class DeepState:
    """`method` is "laplace", "dropout", "ensemble" or "temperature".

    Attributes:
        fingerprints: A digest of each network's weights.
        noise: The standard deviation of a target about the output; 1 for classes.
        example_shape: That of one example, if any was given.
        takes_integers: Whether examples are whole numbers, such as tokens.
        probe: Each network's outputs at a made-up example, which tell its architecture.
    """

    method: str
    task: str
    fingerprints: tuple[str, ...]
    noise: float = 1.0
    draws: int = 1
    seed: int = 0
    example_shape: tuple[int, ...] | None = None
    takes_integers: bool = False
    probe: Floats | None = None
    baseline: Baseline | None = None
    laplace: LaplaceFit | None = None
    calibration: Calibration | None = None

    def check(self) -> None:
        """See that what a file says is sound, before anything is allocated on its word."""
        fit, shape, calibration = self.laplace, self.example_shape, self.calibration
        blocks = fit.blocks if fit else ()
        weights = sum(block.values.size for block in blocks)
        is_sound = (
            (fit is not None) == (self.method == "laplace")
            and 0 < self.noise < math.inf
            and 0 < self.draws * max(weights, 2**16) <= _MAX_NUMBERS
            and self.seed >= 0
            and (shape is None or (self.probe is not None and 0 < math.prod(shape) < 2**28))
            and (fit is None or 0 < fit.prior_precision < math.inf)
            and (fit is None or fit.shift is None or fit.shift.shape == (weights,))
            and all(b.rotation.fits(b.values.shape) and b.values.min() >= 0 for b in blocks)
            and (calibration is None or calibration.temperature > 0)
            and (calibration is None or len(calibration.conformal.scores) == 1)
        )
        if not is_sound:
            raise ValueError("its parts do not fit each other")


# The file format: see `storage.schema`.
_LAPLACE = record(
    LaplaceFit,
    weights=choice(*WEIGHTS),
    curvature=TEXT,
    prediction=TEXT,
    blocks=sequence(record(Block, values=ARRAY, rotation=ROTATION)),
    prior_precision=NUMBER,
    log_evidence=optional(NUMBER),
    shift=optional(ARRAY),
)
DEEP_STATE = record(
    DeepState,
    method=choice("laplace", "dropout", "ensemble", "temperature"),
    task=choice(*HEADS),
    fingerprints=sequence(TEXT),
    noise=NUMBER,
    draws=INTEGER,
    seed=INTEGER,
    example_shape=optional(sequence(INTEGER)),
    takes_integers=BOOLEAN,
    probe=optional(ARRAY),
    baseline=optional(BASELINE),
    laplace=optional(_LAPLACE),
    calibration=optional(CALIBRATION),
)
