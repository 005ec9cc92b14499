"""The exact posterior of a linear model with normal noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from handrail.errors import InputError
from handrail.families import Normal
from handrail.methods.base import Method, Problem
from handrail.methods.posterior import Posterior
from handrail.methods.runtime import Run
from handrail.model import Model
from handrail.networks.mlp import MLP

_LOG_PRIOR_SCALE_STD = 2.0
_GRID_POINTS = 161


@dataclass(frozen=True, kw_only=True)
class Conjugate(Method, is_general=False):
    """Independent draws, in closed form given the noise and the scale of the weights' prior.

    Those two are drawn from a grid, by their marginal likelihood (Bishop, 2006, eq. 3.86). No
    chain is needed, so columns that nearly repeat each other cost nothing.
    """

    name: ClassVar[str] = "conjugate"

    draws: int = 400

    def require_suitable(self, model: Model) -> None:
        is_linear = type(model.network) is MLP and not model.network.hidden
        if not is_linear or not isinstance(model.free_noise, Normal) or model.terms:
            raise InputError("A closed form needs a linear model, normal noise and no rules.")

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model, data, family = problem.model, problem.data, problem.model.free_noise
        assert family is not None
        std, root = (
            np.asarray(model.prior.std, float),
            np.sqrt(np.asarray(data.sample_weight, float)),
        )
        design = (np.vstack([data.inputs, np.ones(data.rows)]) * root).T * std[:-1]
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        targets = root * np.asarray(data.targets[0], float)
        projected = targets @ left
        unexplained = np.sum((targets - left @ projected) ** 2)

        def noise_of(shared: np.ndarray) -> np.ndarray:
            return np.asarray(family.scale * (family.floor + np.exp(shared + family.offset)))

        z = np.linspace(-5, 5, _GRID_POINTS)  # in prior standard deviations
        shared, scales = std[-1] * z, np.exp(_LOG_PRIOR_SCALE_STD * z)
        log_posterior = np.empty((len(scales), len(shared)))
        noise = noise_of(shared)
        for line, scale in zip(log_posterior, scales, strict=True):
            inflation = 1 + (scale * singular / noise[:, None]) ** 2
            squares = (unexplained + np.sum(projected**2 / inflation, axis=1)) / noise**2
            volume = data.total_weight * np.log(noise) + np.log(inflation).sum(axis=1) / 2
            line[:] = -squares / 2 - volume
        chances = special.softmax(log_posterior - (z[:, None] ** 2 + z**2) / 2).ravel()
        rows, columns = np.divmod(run.rng.choice(len(chances), self.draws, p=chances), len(z))

        # A draw from the prior, moved by the data (Matheron's rule).
        scale, noise = scales[rows, None], noise[columns, None]
        prior = scale * run.rng.normal(size=(self.draws, design.shape[1]))
        simulated = prior @ right.T * singular + noise * run.rng.normal(
            size=(self.draws, len(right))
        )
        moved = (projected - simulated) * singular / (singular**2 + (noise / scale) ** 2) @ right
        weights = np.column_stack([(prior + moved) * std[:-1], shared[columns]])
        return Posterior(
            model.with_prior_scaled(float(np.median(scale))), weights.astype(np.float32)
        )
