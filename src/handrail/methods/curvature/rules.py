"""The rules' share of the curvature."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.curvature.gaussian import Gaussian
from handrail.model import Model
from handrail.rules.kinds.base import Term
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

ROUNDS = 12
_NODES = np.linspace(-4, 4, 161, dtype=np.float32)
_NODE_WEIGHTS = np.exp(-0.5 * _NODES**2) / np.exp(-0.5 * _NODES**2).sum()


@compiled
def _statistics(model: Model, term: Term, weights: Array) -> tuple[Array, Array]:
    def statistic(w: Array) -> Array:
        return term.statistic(model.parameters(w, term.inputs))

    value, backward = jax.vjp(statistic, weights)
    units = jnp.eye(value.size).reshape(-1, *value.shape)
    return value, jax.lax.map(lambda unit: backward(unit)[0], units)


def expected_log_weight(term: Term, mean: Array, std: Array) -> Array:
    """E[g] for a Gaussian statistic, where g is the term's log factor."""
    each = jax.vmap(lambda node: jnp.sum(term.log_weights(mean + node * std)))(_NODES)
    return jnp.dot(_NODE_WEIGHTS, each)


@compiled
def expected_curvature(term: Term, mean: Array, std: Array) -> Array:
    """-E[g''] for a Gaussian statistic, from g' alone by Stein's lemma."""
    slope = jax.grad(lambda statistic: jnp.sum(term.log_weights(statistic)))
    slopes = jax.vmap(lambda node: slope(mean + node * std))(_NODES)
    return jnp.maximum(-jnp.tensordot(_NODE_WEIGHTS * _NODES, slopes, axes=1) / std, 0)


def add_rules(gaussian: Gaussian, model: Model) -> Gaussian:
    """Tighten the Gaussian by each rule's Gauss-Newton curvature, whatever its own structure.

    A wall has no curvature at a mode that stands clear of it, yet draws would cross it. So the
    curvature is averaged over the Gaussian itself, until the two agree.
    """
    if not model.terms:
        return gaussian
    means, jacobians = zip(
        *(_statistics(model, term, gaussian.mean) for term in model.terms), strict=True
    )
    jacobian = np.vstack(jacobians).astype(float)
    whitened = gaussian.whiten(jacobian)
    covariance = whitened @ whitened.T
    ends = np.cumsum([mean.size for mean in means])[:-1]

    def curvature_given(variance: Floats) -> Floats:
        stds = np.split(np.sqrt(np.maximum(variance, 1e-8)), ends)
        each = zip(model.terms, means, stds, strict=True)
        return np.concatenate(
            [np.ravel(expected_curvature(t, m, s.reshape(m.shape))) for t, m, s in each]
        )

    curvature = curvature_given(np.diag(covariance)).astype(float)
    for _ in range(ROUNDS):
        root = np.sqrt(curvature)[:, None]
        reached = root * covariance
        explained = reached * np.linalg.solve(np.eye(len(root)) + reached * root.T, reached)
        curvature = (curvature + curvature_given(np.diag(covariance) - explained.sum(axis=0))) / 2
    return gaussian.tightened(np.sqrt(curvature)[:, None] * jacobian)
