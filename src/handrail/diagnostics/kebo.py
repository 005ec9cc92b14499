"""KEBO-VPME: the thesis's chapter 3, on the largest error of an approximate predictive mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from handrail.diagnostics.importance import importance_draws, importance_mean
from handrail.diagnostics.problem import CheckResult, fitted_of, gaussian_of, rebuild, run_of
from handrail.errors import InputError, require_between, require_count
from handrail.estimators.base import BNN
from handrail.fitted.model import FittedModel
from handrail.networks.mlp import MLP
from handrail.utils.arrays import Floats


@dataclass(frozen=True, repr=False)
class Kebo(CheckResult):
    """Figures for the largest error of the predictive mean, over all inputs.

    They are in the target's units; for a classifier, in logits. The bounds need draws from the
    true posterior, are None without them, and hold up to those draws' Monte Carlo error.

    Attributes:
        estimate: r MMD (eq. 3.24) with the corrected r. It is no bound, and is often too low.
        printed_estimate: The same with r as printed in eq. 3.9.
        bound: |E_p b - E_q b| + T + r MMD, where T sums E|v| over both posteriors' output weights.
        printed_bound: The square root of eq. 3.19, which leaves out the output bias.
        range_bound: From where the output weights let each mean lie. The tightest of the three.
    """

    estimate: float
    printed_estimate: float
    bound: float | None = None
    printed_bound: float | None = None
    range_bound: float | None = None

    def __str__(self) -> str:
        lines = [
            f"KEBO-VPME estimate (not a bound): {self.estimate:.4g}; as printed: "
            f"{self.printed_estimate:.4g}"
        ]
        if self.bound is not None:
            lines += [
                f"strict bound: {self.bound:.4g}; as printed: {self.printed_bound:.4g}",
                f"range bound: {self.range_bound:.4g}",
            ]
        return "\n".join(lines)


def _b(length: float) -> float:
    return 2 * length**2 / (length**2 + 2 + length * math.sqrt(4 + length**2))


def eigenvalue(length: float, order: int) -> float:
    """The Gaussian kernel's, in one dimension (eq. 3.11, corrected)."""
    return math.sqrt(_b(length)) * (_b(length) / length**2) ** order


def radius(length: float, weights: int, width: int, *, as_printed: bool = False) -> float:
    """The r of eq. 3.9, worked in logs; it may still be infinite."""
    if as_printed:
        log_square = math.log(width / 2) - (1 + weights / 2) * math.log(_b(length))
    else:
        t = length * (math.sqrt(4 + length**2) - length) / 2
        log_square = math.log(width * length**2) - (1 + weights / 2) * math.log(t * (2 - t))
    return math.exp(log_square / 2) if log_square < 1400 else math.inf


def squared_mmd(p: Floats, log_ratios: Floats, q: Floats, length: float) -> float:
    """Eq. 3.24 for r = 1, with its normalisers. Equal ratios make `p` plain draws from p."""

    def kernel(a: Floats, b: Floats) -> Floats:
        return np.asarray(rbf_kernel(a.astype(float), b.astype(float), gamma=0.5 / length**2))

    within_p = importance_mean(log_ratios, importance_mean(log_ratios, kernel(p, p)))
    return max(
        float(
            within_p - 2 * importance_mean(log_ratios, kernel(p, q)).mean() + kernel(q, q).mean()
        ),
        0.0,
    )


def last_layer(network: MLP, draws: Floats) -> tuple[Floats, Floats]:
    """Draws x outputs x width, and draws x outputs, as if the activations lay in [0, 1]."""
    outputs, width = network.shapes[-2]
    size = sum(map(math.prod, network.shapes))
    v = (
        draws[:, size - outputs * (width + 1) : size - outputs]
        .reshape(-1, outputs, width)
        .astype(float)
    )
    b = draws[:, size - outputs : size].astype(float)
    return (2 * v, b - v.sum(axis=2)) if network.activation == "tanh" else (v, b)


def bounds(
    p: tuple[Floats, Floats], q: tuple[Floats, Floats], estimate: float, printed: float
) -> tuple[float, float, float]:
    """The corrected, printed and range bounds, from each posterior's `last_layer`."""
    slack = sum(np.abs(v).sum(axis=2).mean(axis=0) for v, _ in (p, q))
    corrected = np.abs(p[1].mean(axis=0) - q[1].mean(axis=0)) + slack + estimate
    as_printed = math.hypot(printed, math.sqrt(3) * max(printed, float(np.max(slack)), 1))
    (p_low, p_high), (q_low, q_high) = (
        [(b + part(v, 0).sum(axis=2)).mean(axis=0) for part in (np.minimum, np.maximum)]
        for v, b in (p, q)
    )
    return (
        float(corrected.max()),
        as_printed,
        float(np.maximum(p_high - q_low, q_high - p_low).max()),
    )


def _comparable(ours: FittedModel, reference: object) -> Floats:
    theirs = fitted_of(reference)
    if (
        theirs.posterior.model.network != ours.posterior.model.network
        or theirs.encoder != ours.encoder
        or theirs.family.scaling != ours.family.scaling
    ):
        raise InputError(
            "The reference must have the same network and noise model, and be fitted to the same "
            "rows."
        )
    return theirs.posterior.weights[:, : theirs.posterior.model.network.size]


def kebo(
    model: BNN,
    X: Any = None,
    y: Any = None,
    *,
    reference: BNN | None = None,
    kernel_length: float = 5.0,
    draws: int = 1000,
    random_state: int | None = None,
) -> Kebo:
    """Estimate, or bound, the error of `model`'s predictive mean.

    Args:
        X, y: The training rows, for the importance-sampled estimate.
        reference: Instead, the same model fitted by a long run of HMC or NUTS, whose draws stand
            for the true posterior. This gives the bounds too.
        kernel_length: Of the Gaussian kernel on the weights.
        draws: In each of the two sets.
    """
    require_between("kernel_length", kernel_length)
    require_count("draws", draws, minimum=2)
    fitted = fitted_of(model)
    posterior, rng = fitted.posterior, run_of(model, random_state).rng
    network, size = posterior.model.network, posterior.model.network.size
    if (
        type(network) is not MLP
        or not network.hidden
        or network.activation not in ("rbf", "tanh")
        or posterior.linearised
        or not fitted.family.has_plain_outputs
    ):
        raise InputError(
            "KEBO-VPME needs hidden layers with a bounded activation ('rbf' or 'tanh'), no hard "
            "monotone rule, no linearised prediction, and the thesis's likelihoods. For any other "
            "model, use "
            "approximation_error."
        )
    if reference is not None:
        p, q = (
            rng.permutation(each)[:draws]
            for each in (_comparable(fitted, reference), posterior.weights[:, :size])
        )
        log_ratios: Floats = np.zeros(len(p))
    elif X is None or y is None:
        raise InputError("Give the training rows as X and y, or a reference model.")
    else:
        gaussian = gaussian_of(fitted, "The importance-sampled estimate")
        p, log_ratios = importance_draws(gaussian, *rebuild(model, X, y, rng), draws, rng)
        p, q = p[:, :size], gaussian.sample(draws, rng)[:, :size]
    mmd = math.sqrt(squared_mmd(p, log_ratios, q, kernel_length)) * (
        2 if network.activation == "tanh" else 1
    )
    figures = [
        radius(kernel_length, size, network.hidden[-1], as_printed=flag) * mmd if mmd else 0.0
        for flag in (False, True)
    ]
    if reference is not None:
        means = fitted.family.location(np.arange(network.outputs))  # not a noise output
        (p_v, p_b), (q_v, q_b) = last_layer(network, p), last_layer(network, q)
        figures += bounds((p_v[:, means], p_b[:, means]), (q_v[:, means], q_b[:, means]), *figures)
    return Kebo(*(fitted.family.scaling.scale * figure for figure in figures))


def choose_run(
    models: Sequence[BNN],
    X: Any = None,
    y: Any = None,
    *,
    max_error: float = math.inf,
    **options: Any,
) -> BNN | None:
    """The run with the lowest `kebo` estimate, or None if even that exceeds `max_error`.

    This is the use that the thesis proposes. The estimate ranks runs poorly; prefer
    `approximation_error`. `options` go to `kebo`.
    """
    estimates = [kebo(model, X, y, **options).estimate for model in models]
    return models[int(np.argmin(estimates))] if estimates and min(estimates) <= max_error else None
