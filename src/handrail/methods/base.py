"""What every method is: frozen settings that turn a log density into a posterior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

import numpy as np

from handrail.errors import FitError, InputError, require_between, require_count, suggestion
from handrail.methods.posterior import Posterior
from handrail.methods.runtime import Run
from handrail.model import Data, Model

METHODS: dict[str, type[Method]] = {}


class Extension(Enum):
    """How a sampler goes on: for twice as long, and perhaps also with a finer step."""

    LONGER = auto()
    FINER = auto()


class Problem(NamedTuple):
    """What a method is given to infer.

    Attributes:
        refine: Moves the rules' points to where given weights break the rules. It changes the
            density, so methods call it during warm-up only.
        extension: Given a sampler's draws and how often it has doubled its length, how it should
            go on; or None, if it should stop.
    """

    model: Model
    data: Data
    refine: Callable[[Model, np.ndarray], Model] | None = None
    extension: Callable[[Posterior, int], Extension | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The base of all settings objects. Its members other than `name` are for internal use."""

    name: ClassVar[str]
    explores_prior: ClassVar[bool] = False  # a mode says nothing of a prior's spread
    is_reference: ClassVar[bool] = False  # chosen for being exact, so its chains must agree

    def __init_subclass__(cls, is_general: bool = True) -> None:
        if is_general and "name" in vars(cls):
            METHODS.setdefault(cls.name, cls)

    def require_suitable(self, model: Model) -> None:  # noqa: B027
        """Refuse a model that it cannot infer, before any work is done."""

    @abstractmethod
    def infer(self, problem: Problem, run: Run) -> Posterior:
        """The posterior."""

    def _require_counts(self, *names: str, minimum: int = 1, optional: bool = False) -> None:
        for name in names:
            if not (optional and getattr(self, name) is None):
                require_count(f"{type(self).__name__}'s {name}", getattr(self, name), minimum)

    def _require_positive(self, *names: str, below: float = np.inf, optional: bool = False) -> None:
        for name in names:
            if not (optional and getattr(self, name) is None):
                require_between(f"{type(self).__name__}'s {name}", getattr(self, name), 0, below)


def choose_method(method: object) -> Method | None:
    """The settings that an estimator's `method` argument stands for; None for "auto"."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    known = ["auto", *METHODS]
    if not isinstance(method, str) or method.lower() not in known:
        raise InputError(f"There is no method {method!r}. {suggestion(method, known)}")
    return None if method.lower() == "auto" else METHODS[method.lower()]()


def require_finite(values: np.ndarray) -> None:
    """Stop a fit that has broken down, before it can give NaN predictions."""
    if not np.isfinite(values).all():
        raise FitError(
            "The log density stopped being finite. Lower the method's learning_rate or step_size, "
            "keep standardize=True, and check that noise and the rules are in the target's units."
        )
