"""The objective of the variational prior (thesis, section 2.3)."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from handrail.model import Data, Model
from handrail.priors.settings import Variational
from handrail.rules.kinds.about import AboutRule, GaussianTerm
from handrail.rules.kinds.base import Term
from handrail.rules.kinds.classes import ClassRule
from handrail.rules.kinds.probability import ProbabilityRule
from handrail.rules.kinds.ranges import RangeRule, RangeTerm
from handrail.utils.jit import Array

LEARNABLE_RULES = (RangeRule, ClassRule, AboutRule, ProbabilityRule)
# gamma is a price per unit of distance. As a price per unit of log mass, this share of it puts
# range rules on a par with class rules.
_RANGE_SHARE = 0.12
_SAMPLES = 8


def prior_predictive(model: Model, mean: Array, std: Array, inputs: Array) -> Array:
    """Each row's distribution parameters, with the weights averaged out (eqs. 2.17 and 2.21)."""
    variance = model.family.identifiable(model.output_gradients(mean, inputs)) ** 2 @ std**2
    outputs, shared = model.outputs(mean, inputs), model.split(mean)[1]
    return model.family.marginal_parameters(outputs, shared, variance)


def _log_mass(term: RangeTerm, centre: Array, std: Array) -> Array:
    """The log of the permitted mass (eq. 2.23); a lone permitted value is given a small width."""
    widen = jnp.where(term.upper == term.lower, 0.01, 0)
    low, high = (
        jnp.clip(bound - centre, -1e3 * std, 1e3 * std) / std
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
