"""A variational prior once learnt: kept, saved, reused and extended."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.arrays import Floats
from handrail.errors import InputError
from handrail.files import PathLike
from handrail.methods.optimising import Schedule, ascend
from handrail.model import Data, Model, flatten
from handrail.networks.base import Network
from handrail.priors import Variational
from handrail.priors.gaussian import GaussianPrior
from handrail.priors.variational import direction
from handrail.rules.syntax import Statement
from handrail.running import Run
from handrail.storage.container import write_file
from handrail.storage.records import storable
from handrail.tables.encoding import Encoder
from handrail.tables.schema import Schema

_FIRST_SPREAD = (
    0.3  # as a share of the plain prior's: at its full width, gradients are mostly noise
)


@storable("vocp")
@dataclass(frozen=True, eq=False, repr=False)
class VOCP:
    """A learnt variational output-constrained prior. Get one from a model's `rule_prior_`.

    Passed as `rule_prior`, it brings its rules, its network and its scaling of the columns. If
    the new model has further rules, learning continues from where it stood.

    Attributes:
        mean, std: (weights,) the Gaussian, before `settings.shrink`.
    """

    settings: Variational
    statements: tuple[Statement, ...]
    schema: Schema
    classes: np.ndarray
    encoder: Encoder
    network: Network
    plain_std: Floats
    mean: Floats
    std: Floats

    @property
    def rules(self) -> list[str]:
        """The rules that it was learnt from."""
        return [statement.text for statement in self.statements]

    def save(self, path: PathLike) -> None:
        """Write one file, which `handrail.load` reads."""
        write_file(path, "prior", {"prior": self})

    def __repr__(self) -> str:
        return f"VOCP(rules={self.rules!r}, weights={len(self.mean)})"

    def __deepcopy__(self, memo: dict[int, Any]) -> VOCP:
        return self  # it is immutable, and scikit-learn's clone copies every argument

    def _knows(self, statement: Statement) -> bool:
        return any(_meaning(statement) == _meaning(known) for known in self.statements)

    def _with_rules(self, statements: Sequence[Statement]) -> list[Statement]:
        """The given rules, then its own that they do not repeat."""
        given = [_meaning(statement) for statement in statements]
        return [*statements, *(known for known in self.statements if _meaning(known) not in given)]

    def _require_fit(self, model: Model) -> None:
        if model.network != self.network:
            raise InputError(
                f"The learnt prior is for {self.network} and its own noise model and monotone "
                "rules. Keep those as they were, or learn a new prior."
            )

    def _as_prior_of(self, model: Model) -> Model:
        prior = _replacing(model.prior, self.mean, self.std / np.float32(self.settings.shrink))
        return dataclasses.replace(model, prior=prior)


def _meaning(statement: Statement) -> Statement:
    return dataclasses.replace(statement, text="", prefer=False)


def _replacing(prior: GaussianPrior, mean: Floats, std: Floats) -> GaussianPrior:
    """New values for the network's part; the noise keeps its own prior."""
    return GaussianPrior(
        np.append(mean, prior.mean[len(mean) :]), np.append(std, prior.std[len(std) :])
    )


def learn(
    model: Model, settings: Variational, run: Run, earlier: VOCP | None
) -> tuple[Floats, Floats, Floats]:
    """The network's plain standard deviations, and the mean and spread that meet `model.terms`."""
    size = model.network_size
    # The means start apart: at zero, RBF units get no gradient.
    mean, std = model.initial(run.rng), _FIRST_SPREAD * np.asarray(model.prior.std)
    if earlier is not None:
        plain = _replacing(model.prior, flatten(model.network.prior_mean), earlier.plain_std)
        model = dataclasses.replace(model, prior=plain)
        mean[:size], std[:size] = earlier.mean, earlier.std
    start = np.stack([mean, std + np.log(-np.expm1(-std))]).astype(np.float32)
    schedule = Schedule(settings.steps, settings.learning_rate, settings.optimizer)
    no_data = Data.of(np.zeros((model.network.inputs, 0)), np.zeros(0))
    mean, rho = ascend(model, no_data, run, schedule, [start], direction, settings).parameters[0]
    return np.asarray(model.prior.std[:size]), mean[:size], np.logaddexp(0, rho[:size])
