"""Likelihoods: from a network's outputs to a distribution over the target."""

from handrail.likelihoods.categorical import Categorical
from handrail.likelihoods.continuous import Continuous

Likelihood = Continuous | Categorical
