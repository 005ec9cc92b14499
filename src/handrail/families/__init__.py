"""Outcome families: from a network's outputs to a distribution over the target.

Importing a family's module registers it under its `name`.
"""

from handrail.families.amount import Amount
from handrail.families.base import Family
from handrail.families.categorical import Categorical
from handrail.families.count import Count
from handrail.families.mixture import Mixture
from handrail.families.normal import Normal
from handrail.families.number import NumberFamily
from handrail.families.ordered import Ordered
from handrail.families.proportion import Proportion
from handrail.families.student import Student
from handrail.families.survival import Survival

__all__ = [
    "Amount",
    "Categorical",
    "Count",
    "Family",
    "Mixture",
    "Normal",
    "NumberFamily",
    "Ordered",
    "Proportion",
    "Student",
    "Survival",
]
