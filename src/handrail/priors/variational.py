"""The objective of the variational prior (thesis, section 2.3)."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from handrail.compiling import Array
from handrail.likelihoods import Categorical
from handrail.model import Data, Model
from handrail.priors.settings import Variational
from handrail.rules.about import AboutRule, GaussianTerm
from handrail.rules.base import Term
from handrail.rules.classes import ClassRule
from handrail.rules.probability import ProbabilityRule
from handrail.rules.ranges import RangeRule, RangeTerm

LEARNABLE_RULES = (RangeRule, ClassRule, AboutRule, ProbabilityRule)
# gamma is a price per unit of distance. As a price per unit of log mass, this share of it puts
# range rules on a par with class rules.
_RANGE_SHARE = 0.12
_SAMPLES = 8


def _gradients(model: Model, mean: Array, inputs: Array) -> Array:
    """Outputs x points x weights: the g of eqs. 2.18 and 2.22."""
    one_row = jax.jacrev(lambda w, x: model.outputs(w, x[:, None])[:, 0])
    return jax.vmap(one_row, in_axes=(None, 1), out_axes=1)(mean, inputs)


def prior_predictive(model: Model, mean: Array, std: Array, inputs: Array) -> Array:
    """The likelihood's description of each row, with the weights averaged out.

    For a number that is eq. 2.17. For classes it is eq. 2.21, whose logit is the network's
    output at the mean; with more than two, each centred logit is scaled by its own variance.
    """
    gradients, likelihood = _gradients(model, mean, inputs), model.likelihood
    if not isinstance(likelihood, Categorical):
        centre, noise = model.describe(mean, inputs)
        return jnp.stack([centre, jnp.sqrt(noise**2 + gradients[0] ** 2 @ std**2)])
    logits = model.outputs(mean, inputs)
    if likelihood.classes > 2:
        logits, gradients = logits - logits.mean(axis=0), gradients - gradients.mean(axis=0)
    return likelihood.describe(logits / jnp.sqrt(1 + np.pi * (gradients**2 @ std**2) / 8), mean[:0])


def _log_mass(term: RangeTerm, centre: Array, spread: Array) -> Array:
    """The log of the permitted mass (eq. 2.23); a lone permitted value is given a small width."""
    widen = jnp.where(term.upper == term.lower, 0.01, 0)
    low, high = (
        jnp.clip(bound - centre, -1e3 * spread, 1e3 * spread) / spread
        for bound in (term.lower - widen, term.upper + widen)
    )
    # Mirrored into the lower tail, where the log of the normal cdf stays accurate.
    near, far = jnp.minimum(high, -low), jnp.minimum(low, -high)
    near, far = jax.scipy.special.log_ndtr(near), jax.scipy.special.log_ndtr(far)
    each = near + jnp.log(-jnp.expm1(jnp.minimum(far - near, -1e-6)))
    return jax.nn.logsumexp(jnp.where(term.lower <= term.upper, each, -1e30), axis=0)


def _linearised_fit(term: Term, model: Model, mean: Array, std: Array) -> Array:
    """How well the approximate prior predictive meets one rule: eq. 2.23, or minus eq. 2.24."""
    predictive = prior_predictive(model, mean, std, term.inputs)
    if isinstance(term, RangeTerm):
        return jnp.sum(term.strength * _RANGE_SHARE * _log_mass(term, *predictive))
    if isinstance(term, GaussianTerm):
        excess_spread = term.strength * predictive[1] ** 2 / (2 * term.std**2)
        return term.log_weight(predictive) - jnp.sum(excess_spread)
    return term.log_weight(predictive)


def direction(
    settings: Variational, parameters: Array, key: Array, model: Model, no_data: Data
) -> tuple[Array, Array]:
    """The objective of (mu, rho) and its gradient, to be ascended (thesis, Algorithm 1)."""

    def objective(parameters: Array) -> Array:
        mean, std = parameters[0], jax.nn.softplus(parameters[1])
        if settings.objective == "linearised":
            fit = jnp.stack([_linearised_fit(term, model, mean, std) for term in model.terms]).sum()
        else:
            draws = mean + std * jax.random.normal(key, (_SAMPLES, model.size))
            fit = jax.vmap(model.log_fit, (0, None))(draws, no_data).mean()
        return fit - settings.anchor * model.prior.kl_from(mean, std)

    value, gradient = jax.value_and_grad(objective)(parameters)
    return value, gradient
