"""Building the network that the policy has chosen, with the hard trends in its structure."""

from __future__ import annotations

import numpy as np

from handrail.errors import InputError, RuleError
from handrail.families import Family
from handrail.networks.mlp import MLP
from handrail.networks.monotone import MonotoneMLP
from handrail.networks.user import UserNetwork
from handrail.rules.kinds.monotone import MonotoneRule
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder
from handrail.utils.arrays import Ints


def _hard_trends(rules: RuleSet, encoder: Encoder) -> list[MonotoneRule]:
    """A column that the network never sees gives ties, which every monotone rule allows."""
    return [rule for rule in rules.monotone if rule.column in encoder.columns]


def perceptron(
    rules: RuleSet, encoder: Encoder, family: Family, hidden: tuple[int, ...], activation: str
) -> MLP:
    """Our own network."""
    plain = MLP(encoder.width, hidden, family.outputs, activation)
    trends = _hard_trends(rules, encoder)
    return MonotoneMLP.of(plain, _directions(trends, encoder, family)) if trends else plain


def can_build_trends(rules: RuleSet, encoder: Encoder, family: Family) -> bool:
    """Whether the hard trends fit this family's outputs."""
    try:
        return not (trends := _hard_trends(rules, encoder)) or bool(
            _directions(trends, encoder, family).any()
        )
    except RuleError:
        return False


def imported_network(source: object, rules: RuleSet, encoder: Encoder) -> UserNetwork:
    """The user's network."""
    for rule in _hard_trends(rules, encoder):
        raise RuleError(
            f"The hard rule {rule.text!r} is built into our own network, and cannot be "
            "into yours. Put 'prefer' before it, or leave out the network argument."
        )
    return UserNetwork(source, encoder.width, binary=len(rules.schema.classes) == 2)


def require_outputs(network: UserNetwork, family: Family) -> None:
    """Refuse a user's network that does not give what the family reads."""
    if network.outputs != family.outputs:
        raise InputError(
            f"The network has {network.outputs} outputs. It needs {family.outputs_in_words}."
        )


def _directions(rules: list[MonotoneRule], encoder: Encoder, family: Family) -> Ints:
    """Outputs x inputs: 1 where the output must rise with the input, -1 where it must fall."""
    outputs = len(family.trend_directions(rules[0].subject))
    directions = np.zeros((outputs, encoder.width), int)
    first: dict[int, MonotoneRule] = {}
    for rule in rules:
        wanted = rule.sign * family.trend_directions(rule.subject)
        inputs = encoder.rising_inputs(rule.column)
        so_far, earlier = directions[:, inputs.start], first.setdefault(rule.column, rule)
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
        directions[:, inputs] = np.where(wanted, wanted, so_far)[:, None]
    return directions
