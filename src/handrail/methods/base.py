"""What every method is: frozen settings that turn a log density into a posterior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from handrail.errors import FitError, InputError, require_between, require_count, suggestion
from handrail.model import Data, Model
from handrail.posterior import Posterior
from handrail.running import Run


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The base of all settings objects."""

    name: ClassVar[str]
    # What noise="auto" and prior_std=None mean. A method that seeks modes overfits a wide prior
    # or a noise level for each row, where a sampler averages over them.
    _suits_varying_noise: ClassVar[bool] = False
    _prior_gain: ClassVar[float] = 1.75
    _samples_prior: ClassVar[bool] = False  # a mode says nothing of a prior's spread
    _by_name: ClassVar[dict[str, type[Method]]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Method._by_name.setdefault(cls.name, cls)

    @abstractmethod
    def _fit(self, model: Model, data: Data, run: Run) -> Posterior:
        """Infer the posterior."""

    def _require_counts(self, *names: str, least: int = 1, optional: bool = False) -> None:
        for name in names:
            if not (optional and getattr(self, name) is None):
                require_count(f"{type(self).__name__}'s {name}", getattr(self, name), least)

    def _require_positive(self, *names: str, below: float = np.inf, optional: bool = False) -> None:
        for name in names:
            if not (optional and getattr(self, name) is None):
                require_between(f"{type(self).__name__}'s {name}", getattr(self, name), 0, below)


def choose_method(method: object) -> Method:
    """The settings that an estimator's `method` argument stands for."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    known = {"auto": Method._by_name["mclmc"], **Method._by_name}
    if not isinstance(method, str) or method.lower() not in known:
        raise InputError(f"There is no method {method!r}. {suggestion(method, known)}")
    return known[method.lower()]()


def require_finite(values: np.ndarray) -> None:
    """Stop a fit that has broken down, before it can give NaN predictions."""
    if not np.isfinite(values).all():
        raise FitError(
            "The log density stopped being finite. Lower the method's learning_rate or step_size, "
            "keep standardize=True, and check that noise and the rules are in the target's units."
        )
