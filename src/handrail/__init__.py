"""Bayesian neural networks that obey your rules and say how sure they are."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from handrail.errors import (
    ConvergenceWarning,
    DataWarning,
    FitError,
    HandrailError,
    HandrailWarning,
    InputError,
    ModelFileError,
    RuleError,
    RuleWarning,
)

if TYPE_CHECKING:
    from handrail.estimators import BNNClassifier, BNNRegressor, BNNSurvival, load
    from handrail.evaluation.validation import validate
    from handrail.fitted.vocp import VOCP
    from handrail.rules import FunctionRule, Rule
    from handrail.tables.reading import read_table

__version__ = "0.1.0"
__all__ = [
    "VOCP",
    "BNNClassifier",
    "BNNRegressor",
    "BNNSurvival",
    "ConvergenceWarning",
    "DataWarning",
    "FitError",
    "FunctionRule",
    "HandrailError",
    "HandrailWarning",
    "InputError",
    "ModelFileError",
    "Rule",
    "RuleError",
    "RuleWarning",
    "load",
    "read_table",
    "validate",
]

# Imported on first use, so that `handrail --help` does not wait for JAX.
_HOMES = {
    "BNNClassifier": "estimators",
    "BNNRegressor": "estimators",
    "BNNSurvival": "estimators",
    "load": "estimators",
    "validate": "evaluation.validation",
    "VOCP": "fitted.vocp",
    "FunctionRule": "rules",
    "Rule": "rules",
    "read_table": "tables.reading",
}
_SUBPACKAGES = (
    "audit",
    "calibration",
    "deep",
    "diagnostics",
    "methods",
    "plots",
    "predictive",
    "priors",
    "rules",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"handrail.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"handrail.{name}")
    raise AttributeError(f"module 'handrail' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
