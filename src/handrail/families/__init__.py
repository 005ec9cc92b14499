"""Outcome families: from a network's outputs to a distribution over the target.

Importing a family's module registers it under its `name`.
"""

from handrail.families.base import Family
from handrail.families.categorical import Categorical
from handrail.families.normal import Normal
from handrail.families.student import Student

__all__ = ["Categorical", "Family", "Normal", "Student"]
