"""Laplace's method: a Gaussian at a mode, with the curvature there as its precision."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from handrail.arrays import Floats
from handrail.compiling import compiled
from handrail.curvature.fisher import STRUCTURES
from handrail.curvature.gaussian import Gaussian
from handrail.curvature.rules import add_rules
from handrail.errors import InputError, require_choice
from handrail.likelihoods import Continuous
from handrail.methods.noise import likeliest_noise
from handrail.methods.optimising import Optimising, ascend
from handrail.model import Data, Model
from handrail.networks.mlp import MLP
from handrail.networks.monotone import MonotoneMLP
from handrail.posterior import Posterior, Trace
from handrail.running import Run

# Decomposing a full matrix takes about 40 bytes an entry, so 4 GB at the limit.
MOST_FULL_WEIGHTS = 10_000
_MOST_FULL_BY_DEFAULT = 3_000
_TUNING_ROUNDS = 6

_log_density = compiled(Model.log_density)


@dataclass(frozen=True, kw_only=True)
class Laplace(Optimising):
    """N(mode, H^-1), where H is the Gauss-Newton matrix of the data and rules plus the prior's.

    Args:
        curvature: ``"full"``, ``"diag"`` or ``"kron"`` (KFAC). ``"auto"`` is full up to 3,000
            weights, and KFAC above.
        weights: ``"all"``, or ``"last_layer"`` to keep the others at the mode.
        prediction: ``"linearised"`` (closed form for numbers, probit for classes) or
            ``"monte_carlo"``, which runs the network itself and suits the last layer only.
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

    _prior_gain: ClassVar[float] = 1.25

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("draws")
        require_choice("curvature", self.curvature, ["auto", *STRUCTURES])
        require_choice("weights", self.weights, ["all", "last_layer"])
        require_choice("prediction", self.prediction, ["linearised", "monte_carlo"])

    def _fit(self, model: Model, data: Data, run: Run) -> Posterior:
        if isinstance(model.network, MonotoneMLP):
            raise InputError(
                "Laplace's draws cannot be held to a hard monotone rule. Use another method, or "
                "put 'prefer' before the rule."
            )
        settings = dataclasses.replace(self, curvature=self._structure(model))
        model, mode = settings._tune(model, data, run)
        model, modes, objective = ascend(model, data, run, self._schedule, [mode])
        gaussian, log_evidence = settings._integrate(model, modes[0], data)
        if model.terms:  # the rules change the prior's normaliser, which the evidence divides by
            no_data, quiet = data[:0], dataclasses.replace(run, refine=None)
            prior_mode = ascend(model, no_data, quiet, self._schedule, [modes[0]]).parameters[0]
            log_evidence -= settings._integrate(model, prior_mode, no_data)[1]
        draws, trace = gaussian.sample(self.draws, run.rng), Trace(objective=objective)
        return Posterior(
            model, draws, trace, gaussian, self.prediction == "linearised", log_evidence
        )

    def _part(self, model: Model) -> slice:
        size = model.network_size
        return slice(
            size - model.network.last_layer_size if self.weights == "last_layer" else 0, size
        )

    def _structure(self, model: Model) -> str:
        part = self._part(model)
        count = part.stop - part.start
        is_ours, stds = isinstance(model.network, MLP), model.split(model.prior.std)[0]
        factorises = is_ours and all(np.ptp(std, axis=0).max() == 0 for std in stds)
        if self.curvature == "kron" and not is_ours:
            raise InputError(
                "With your own network, use curvature='full' or 'diag'. For KFAC without rules, "
                "train the network and call handrail.deep.laplace."
            )
        if self.curvature == "full" and count > MOST_FULL_WEIGHTS:
            raise InputError(
                f"A full curvature matrix for {count:,} weights needs about "
                f"{40e-9 * count**2:,.0f} GB. Use curvature='kron', weights='last_layer' or a "
                "smaller network."
            )
        if self.curvature == "kron" and not factorises:
            raise InputError(
                "KFAC cannot hold a variational prior. Use curvature='full' or 'diag'."
            )
        if self.curvature != "auto":
            return self.curvature
        return "full" if count <= _MOST_FULL_BY_DEFAULT else "kron" if factorises else "diag"

    def _tune(self, model: Model, data: Data, run: Run) -> tuple[Model, Floats]:
        """MacKay's updates: climb, then move the prior and noise to where the evidence peaks."""
        tunes_prior = model.prior.tunable if self.tune_prior is None else self.tune_prior
        noisy = model.likelihood if model.learns_one_noise_level else None
        if isinstance(noisy, Continuous):
            model = model.with_noise(0.5 * float(noisy.scale))
        mode = model.initial(run.rng)
        if not data.rows or not (tunes_prior or noisy):
            return model, mode
        rows, widened = float(np.sum(data.counts)), 1.0
        schedule = self._schedule._replace(steps=max(1, self.steps // 4))
        # Diagonal curvature counts every redundant weight as determined, and would prune them all.
        fisher = STRUCTURES["full" if model.size <= _MOST_FULL_BY_DEFAULT else self.curvature]
        for _ in range(_TUNING_ROUNDS):
            mode = ascend(
                model, data, dataclasses.replace(run, refine=None), schedule, [mode]
            ).parameters[0]
            _, values = fisher(model, mode, data, slice(0, model.size))
            determined = min(float(np.sum(values / (1 + values))), 0.9 * rows)
            if isinstance(noisy, Continuous):
                means = Posterior(model, mode[None]).outputs(np.asarray(data.inputs)).draws[0, 0]
                residuals = (np.asarray(data.targets, float) - means) / np.sqrt(
                    1 - determined / rows
                )
                model = model.with_noise(likeliest_noise(residuals, noisy))
            if tunes_prior:
                distance = float(np.sum(((mode - model.prior.mean) / model.prior.std) ** 2))
                factor = float(np.clip(math.sqrt(distance / max(determined, 1e-9)), 0.7, 2))
                # With hidden layers a narrower prior can trap the mode at zero, where the evidence
                # looks good because no weight seems to matter. So the prior is only ever widened.
                factor = max(factor, 1 / widened) if model.network.width else factor
                model, widened = model.with_prior_scaled(factor), widened * factor
        return model, mode

    def _integrate(self, model: Model, mode: Floats, data: Data) -> tuple[Gaussian, float]:
        """The Gaussian, and log p(data, mode) + (M / 2) log 2 pi - (1 / 2) log det H."""
        part = self._part(model)
        basis, values = STRUCTURES[self.curvature](model, mode, data, part)
        std = np.asarray(model.prior.std, float)
        gaussian = add_rules(
            Gaussian.of(mode, part.start, std[part], basis, 1 / np.sqrt(1 + values)), model
        )
        # Weights that stay at the mode are constants of the model, so their prior is taken out.
        held = np.delete(0.5 * ((mode - model.prior.mean) / std) ** 2 + np.log(std), part).sum()
        volume = gaussian.log_det_root + model.size / 2 * math.log(2 * math.pi)
        return gaussian, float(_log_density(model, mode, data)) + volume + float(held)
