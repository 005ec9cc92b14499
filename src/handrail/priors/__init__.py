"""How rules enter the prior. Pass one of these settings objects as `rule_prior`."""

from handrail.priors.settings import Conditional, Variational

__all__ = ["Conditional", "Variational"]
