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
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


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


def _expected_log_weight(term: Term, model: Model, mean: Array, std: Array) -> Array:
    """The rule's conditional factor, averaged over the linearised network by quadrature."""

    def statistic(outputs: Array) -> Array:
        return term.statistic(model.likelihood.describe(outputs, model.split(mean)[1])).ravel()

    centre, pull_back = jax.vjp(statistic, model.outputs(mean, term.inputs))
    slopes = pull_back(jnp.ones_like(centre))[0]  # each point's statistic has its own outputs
    gradients = jnp.sum(slopes[:, :, None] * _gradients(model, mean, term.inputs), axis=0)
    spread = jnp.sqrt(gradients**2 @ std**2 + 1e-12)
    each = jax.vmap(lambda node: term.log_weights(centre + node * spread).sum())(_NODES)
    return each @ (_NODE_WEIGHTS / _NODE_WEIGHTS.sum())


def satisfaction(term: Term, model: Model, mean: Array, std: Array, as_printed: bool) -> Array:
    """How well the prior meets one rule.

    The thesis asks it of the prior predictive: eq. 2.23, or minus eq. 2.24. A probability can be
    right on average while every draw is wrong, and the first few rows then undo the rule. So
    unless `as_printed`, rules about probabilities are asked of the draws.
    """
    if isinstance(term, RangeTerm):
        predictive = prior_predictive(model, mean, std, term.inputs)
        return jnp.sum(term.strength * _RANGE_SHARE * _log_mass(term, *predictive))
    if as_printed and not isinstance(term, GaussianTerm):
        return term.log_weight(prior_predictive(model, mean, std, term.inputs))
    return _expected_log_weight(term, model, mean, std)


def direction(
    settings: Variational, parameters: Array, key: Array, model: Model, data: Data
) -> tuple[Array, Array]:
    """The objective of (mu, rho) and its gradient, to be ascended (thesis, Algorithm 1)."""
    as_printed = settings.penalty == "thesis"

    def objective(parameters: Array) -> Array:
        mean, std = parameters[0], jax.nn.softplus(parameters[1])
        return sum(
            (satisfaction(term, model, mean, std, as_printed) for term in model.terms),
            -settings.anchor * model.prior.kl_from(mean, std),
        )

    value, gradient = jax.value_and_grad(objective)(parameters)
    return value, gradient
