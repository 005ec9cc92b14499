"""Laplace's method: a Gaussian at a mode, with the curvature there as its precision."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from handrail.errors import InputError, require_choice
from handrail.methods.base import Problem
from handrail.methods.curvature.blocks import require_room_for_full
from handrail.methods.curvature.evidence import mackay_update
from handrail.methods.curvature.factors import STRUCTURES, Factorisation
from handrail.methods.curvature.fisher import factorises, fisher
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.curvature.rules import add_rules
from handrail.methods.optimiser import Optimiser, ascend
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import compiled

_MAX_FULL_BY_DEFAULT = 3_000
_TUNING_ROUNDS = 6

_log_density = compiled(Model.log_density)


@dataclass(frozen=True, kw_only=True)
class Laplace(Optimiser):
    """N(mode, H^-1), where H is the Gauss-Newton matrix of the data and rules plus the prior's.

    Args:
        curvature: ``"full"``, ``"diag"`` or ``"kron"`` (KFAC). ``"auto"`` is full up to 3,000
            weights, and KFAC above.
        weights: ``"all"``, or ``"last_layer"`` to keep the others at the mode.
        prediction: ``"linearised"`` (closed form for numbers, probit for classes) or
            ``"monte_carlo"``, which runs the network itself and suits the last layer only. With
            a hard trend neither applies: each draw is a network fitted to a linearised draw.
        tune_prior: Whether to scale the prior to the highest evidence. None does so unless the
            prior was given. A constant noise level is always chosen by the evidence.
        draws: Draws kept for prediction.
    """

    name: ClassVar[str] = "laplace"

    curvature: str = "auto"
    weights: str = "all"
    prediction: str = "linearised"
    tune_prior: bool | None = None
    draws: int = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("draws")
        require_choice("curvature", self.curvature, ["auto", *STRUCTURES])
        require_choice("weights", self.weights, ["all", "last_layer"])
        require_choice("prediction", self.prediction, ["linearised", "monte_carlo"])

    def require_suitable(self, model: Model) -> None:
        if self._structure(model) == "full":
            advice = ", weights='last_layer' or a smaller network"
            require_room_for_full(self._random_weights(model), advice)
        if self.curvature == "kron" and not factorises(model):
            raise InputError(
                "KFAC cannot hold a variational prior or a hard trend. Use curvature='auto', "
                "'full' or 'diag'."
            )

    def infer(self, problem: Problem, run: Run) -> Posterior:
        data = problem.data
        model, mode = self._tune(problem.model, data, run)
        model, modes, objective = ascend(problem._replace(model=model), run, self._schedule, [mode])
        if len(shared := modes[0, model.network.size :]):
            model, modes = model.with_family(model.family.fixing(shared)), modes[:, : -len(shared)]
        gaussian, log_evidence = self._integrate(model, modes[0], data)
        if model.terms:  # the rules change the prior's normaliser, which the evidence divides by
            prior = Problem(model, data[:0])
            prior_mode = ascend(prior, run, self._schedule, [modes[0]]).parameters[0]
            log_evidence -= self._integrate(model, prior_mode, prior.data)[1]
        draws, trace = gaussian.sample(self.draws, run.rng), Trace(objective=objective)
        if model.network.keeps_trends:  # a tangent would not keep them
            from handrail.methods.matched_draws import matched_draws  # Optax is slow to import

            draws = matched_draws(model, data, gaussian, draws, run)
            return Posterior(model, draws, trace, log_evidence=log_evidence)
        return Posterior(
            model, draws, trace, gaussian, self.prediction == "linearised", log_evidence
        )

    def _random_weights(self, model: Model) -> int:
        """How many of the network's weights, counting from its end, are given a spread."""
        blocks = Factorisation(model.network, "diag", self.weights == "last_layer").positions
        return sum(block.size for block in blocks)

    def _structure(self, model: Model) -> str:
        if self.curvature != "auto":
            return self.curvature
        if self._random_weights(model) <= _MAX_FULL_BY_DEFAULT:
            return "full"
        return "kron" if factorises(model) else "diag"

    def _tune(self, model: Model, data: Data, run: Run) -> tuple[Model, Floats]:
        """Climb, then move the prior and noise to where the evidence peaks; and so on."""
        tunes_prior = model.prior.tunable if self.tune_prior is None else self.tune_prior
        has_trends = model.network.keeps_trends
        if noisy := model.free_noise:
            # Under much noise a trend's squared weights sink to zero, and never come back.
            share = 0.2 if has_trends else 0.5
            model = model.with_family(noisy.with_noise(share * float(noisy.scale)))
        mode = model.initial(run.rng)
        if not data.rows or not (tunes_prior or noisy):
            return model, mode
        rows, widened = data.total_weight, 1.0
        schedule = self._schedule._replace(steps=max(1, self.steps // 4))
        # Diagonal curvature counts every redundant weight as determined, and would prune them all.
        structure = "full" if model.size <= _MAX_FULL_BY_DEFAULT else self._structure(model)
        if structure == "full" and model.size > _MAX_FULL_BY_DEFAULT and self.weights != "all":
            structure = "kron" if factorises(model) else "diag"  # tuning looks at every layer
        for rounds_left in reversed(range(_TUNING_ROUNDS)):
            mode = ascend(Problem(model, data), run, schedule, [mode]).parameters[0]
            standardised = (mode - model.prior.mean) / model.prior.std
            distance = float(np.sum(standardised[: model.network.size] ** 2))
            ratios = fisher(model, mode, data, structure)[1]
            update = mackay_update(ratios, distance, rows, max_determined=0.9 * rows)
            if noisy:
                at_mode = Posterior(model, mode[None]).draws_at(np.asarray(data.inputs))
                residuals = np.asarray(data.targets[0], float) - at_mode.parameters[0, 0]
                # Matched draws spread less than tangents, so their noise must be the whole error
                # on new rows, which generalised cross-validation estimates.
                power = 1 if has_trends and not rounds_left else 0.5
                std = noisy.likeliest_noise(
                    residuals / update.residual_share**power, data.sample_weight
                )
                model = model.with_family(noisy.with_noise(std))
            if tunes_prior:
                factor = float(np.clip(math.sqrt(update.prior_variance), 0.7, 2))
                # With hidden layers a narrower prior can trap the mode at zero, where the evidence
                # looks good because no weight seems to matter. So the prior is only ever widened.
                factor = max(factor, 1 / widened) if model.network.width else factor
                model, widened = model.with_prior_scaled(factor), widened * factor
        return model, mode

    def _integrate(self, model: Model, mode: Floats, data: Data) -> tuple[Gaussian, float]:
        """The Gaussian, and log p(data, mode) + (M / 2) log 2 pi - (1 / 2) log det H."""
        structure, last_layer_only = self._structure(model), self.weights == "last_layer"
        basis, ratios = fisher(model, mode, data, structure, last_layer_only)
        part = slice(model.network.size - len(ratios), model.network.size)
        std = np.asarray(model.prior.std, float)
        gaussian = add_rules(
            Gaussian.of(mode, part.start, std[part], basis, 1 / np.sqrt(1 + ratios)), model
        )
        # Weights that stay at the mode are constants of the model, so their prior is taken out.
        held = np.delete(0.5 * ((mode - model.prior.mean) / std) ** 2 + np.log(std), part).sum()
        volume = gaussian.log_det_root + model.size / 2 * math.log(2 * math.pi)
        return gaussian, float(_log_density(model, mode, data.padded())) + volume + float(held)
