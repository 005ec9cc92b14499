"""Choosing the network, the likelihood and the weight prior for a table."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.arrays import Floats
from handrail.errors import InputError, RuleError, require_between, require_choice, require_count
from handrail.fitting.table import TrainingTable
from handrail.likelihoods import Categorical, Continuous, Likelihood
from handrail.likelihoods.continuous import LEAST_NOISE, NOISE_SHAPES
from handrail.methods import Method
from handrail.model import Model
from handrail.networks.activations import ACTIVATIONS
from handrail.networks.base import Network
from handrail.networks.mlp import MLP
from handrail.networks.monotone import MonotoneMLP
from handrail.networks.user import UserNetwork
from handrail.rules.monotone import MonotoneRule
from handrail.tables.encoding import Encoder, Scaling

DEFAULT_HIDDEN = (32, 32)
_FEWEST_ROWS_FOR_VARYING_NOISE = 100
_MOST_RATINGS = 20


@dataclass(frozen=True)
class Architecture:
    """The estimators' arguments of the same names, checked."""

    hidden: Sequence[int] | int | str = "auto"
    activation: str = "silu"
    prior_std: float | None = None
    noise: float | str = "auto"
    likelihood: str = "normal"
    network: Any = None

    def __post_init__(self) -> None:
        for width in self.widths:
            require_count("Each width in hidden", width)
        require_choice("activation", self.activation, ACTIVATIONS)
        require_choice("likelihood", self.likelihood, NOISE_SHAPES)
        if self.prior_std is not None:
            require_between("prior_std", self.prior_std)
        if isinstance(self.noise, str):
            require_choice("noise", self.noise, ["auto", "constant", "varying"])
        else:
            require_between("noise", self.noise)
        if self.network is not None and (self.activation != "silu" or not self.chooses_widths):
            raise InputError(
                "hidden and activation describe our network. With yours, leave them out."
            )

    @property
    def chooses_widths(self) -> bool:
        """Whether `hidden` was left to us."""
        return isinstance(self.hidden, str)

    @property
    def widths(self) -> tuple[int, ...]:
        """The width of each hidden layer."""
        if isinstance(self.hidden, str):
            require_choice("hidden", self.hidden, ["auto"])
            return DEFAULT_HIDDEN
        given = self.hidden if isinstance(self.hidden, Iterable) else [self.hidden]
        return tuple(int(w) if isinstance(w, np.integer) else w for w in given)

    def build(
        self, table: TrainingTable, encoder: Encoder, method: Method, may_vary: bool = True
    ) -> Model:
        """The model, without its rules' terms."""
        network: Network
        if self.network is None:
            likelihood = self._likelihood(table, encoder, may_vary and method._suits_varying_noise)
            network = self._network(table, encoder, likelihood)
        else:
            network, likelihood = self._users_network(table, encoder)
        if self.prior_std is None:
            return Model.of(
                network, likelihood, network.prior_std(method._prior_gain), tunable=True
            )
        return Model.of(
            network, likelihood, [np.full(shape, self.prior_std) for shape in network.shapes]
        )

    def _users_network(self, table: TrainingTable, encoder: Encoder) -> tuple[Network, Likelihood]:
        for rule in table.rules.monotone:
            if rule.column in encoder.columns:
                raise RuleError(
                    f"The hard rule {rule.text!r} is built into our own network, and cannot be "
                    "into yours. Put 'prefer' before it, or leave out the network argument."
                )
        network = UserNetwork(self.network, encoder.width, binary=len(table.classes) == 2)
        noise = "varying" if network.outputs == 2 else "constant"
        settled = dataclasses.replace(self, noise=noise) if self.noise == "auto" else self
        likelihood = settled._likelihood(table, encoder, may_vary=False)
        if network.outputs != likelihood.outputs:
            wanted = (
                f"a logit for each of the {len(table.classes)} classes"
                if len(table.classes)
                else "one number; or two, for a noise level that varies"
            )
            raise InputError(f"The network has {network.outputs} outputs. It needs {wanted}.")
        return network, likelihood

    def _likelihood(self, table: TrainingTable, encoder: Encoder, may_vary: bool) -> Likelihood:
        if len(table.classes):
            return Categorical(len(table.classes))
        if isinstance(self.noise, numbers.Real):
            scale, noise = float(self.noise), "fixed"
        else:
            scale, noise = Scaling.of(table.schema.target.name, table.y).scale, str(self.noise)
        if noise == "auto":
            varies = may_vary and self.widths and len(table.y) >= _FEWEST_ROWS_FOR_VARYING_NOISE
            noise = "varying" if varies else "constant"
        floor = np.asarray(max(LEAST_NOISE, _rounding_noise(table.y) / scale), np.float32)
        return Continuous(
            np.asarray(scale / encoder.target.scale, np.float32), noise, self.likelihood, floor
        )

    def _network(self, table: TrainingTable, encoder: Encoder, likelihood: Likelihood) -> MLP:
        plain = encoder.width, self.widths, likelihood.outputs, self.activation
        # A column that the network never sees gives ties, which every monotone rule allows.
        rules = [rule for rule in table.rules.monotone if rule.column in encoder.columns]
        if not rules:
            return MLP(*plain)
        directions = _directions(
            rules, encoder, likelihood.outputs if len(table.classes) > 2 else 1
        )
        towers = sorted({tuple(row) for row in directions.tolist() if any(row)})
        if min(self.widths, default=len(towers)) < len(towers):
            raise InputError(
                f"These monotone rules need hidden layers at least {len(towers)} wide."
            )
        feeds = [towers.index(tuple(row)) if any(row) else None for row in directions.tolist()]
        noise_outputs = tuple(range(len(feeds), likelihood.outputs))
        return MonotoneMLP(
            *plain, tuple(towers), (*feeds, *[None] * len(noise_outputs)), noise_outputs
        )


def _rounding_noise(y: Floats) -> float:
    """The noise that rounding alone gives a count or a rating; 0 for any other target.

    Without it a varying noise shrinks to nothing around the commonest values, and a row that lands
    on the next one gets a probability of nearly 0.
    """
    values = np.unique(y)
    is_rounded = len(values) <= _MOST_RATINGS or np.array_equal(values, np.round(values))
    return float(np.diff(values).min() / np.sqrt(12)) if is_rounded and len(values) > 1 else 0.0


def _directions(rules: list[MonotoneRule], encoder: Encoder, outputs: int) -> np.ndarray:
    """Outputs x inputs: 1 where the output must rise with the input, -1 where it must fall."""
    directions = np.zeros((outputs, encoder.width), int)
    first: dict[int, MonotoneRule] = {}
    for rule in rules:
        if rule.chosen is None or outputs == 1:
            wanted = np.array([rule.sign if rule.chosen is None or rule.chosen[1] else -rule.sign])
        else:
            # Raising these logits together against the rest raises their classes' probability.
            fewer = rule.chosen if 2 * rule.chosen.sum() <= outputs else ~rule.chosen
            wanted = fewer * (rule.sign if fewer is rule.chosen else -rule.sign)
        position = encoder.position(rule.column)
        so_far, earlier = directions[:, position], first.setdefault(rule.column, rule)
        # Beside one set of rising logits there is room for one separate set of falling ones.
        fits = (
            not (so_far * wanted).any()
            and np.sign(so_far.sum()) == -np.sign(wanted.sum())
            and len(set(so_far)) == 2
        )
        repeats = np.array_equal(
            np.where(np.sign(so_far) == np.sign(wanted.sum()), so_far, 0), wanted
        )
        if so_far.any() and not (fits or repeats):
            advice = (
                "If the column should have no effect, use 'ignores'."
                if outputs == 1
                else "Put 'prefer' before one."
            )
            raise RuleError(
                f"The hard rules {earlier.text!r} and {rule.text!r} contradict each other or "
                f"cannot both be built in. {advice}"
            )
        directions[:, position] = np.where(wanted, wanted, so_far)
    return directions
