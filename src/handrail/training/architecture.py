"""Building the network that the plan has chosen, with the hard shapes in its structure."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from handrail.errors import InputError, RuleError
from handrail.families import Family
from handrail.networks.mlp import MLP
from handrail.networks.monotone import MonotoneMLP
from handrail.networks.user import UserNetwork
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder, Piece, Scaling
from handrail.training.encoders import shapes_kept_by
from handrail.utils.arrays import Ints


def _hard_shapes(rules: RuleSet, encoder: Encoder) -> list[ShapeRule]:
    """A column that the network never sees gives ties, which every shape allows."""
    return [rule for rule in rules.shapes if set(rule.varied) & set(encoder.columns)]


def perceptron(
    rules: RuleSet,
    encoder: Encoder,
    family: Family,
    hidden: tuple[int, ...],
    activation: str,
    tower_units: int = 1,
) -> MLP:
    """Our own network. It is widened if it lacks so many units for each tower."""
    plain = MLP(encoder.width, hidden, family.outputs, activation)
    if not _hard_shapes(rules, encoder):
        return plain
    return MonotoneMLP.of(plain, *_signs(rules, encoder, family), tower_units)


def can_build_shapes(rules: RuleSet, encoder: Encoder, family: Family) -> bool:
    """Whether the hard shapes fit this family's outputs."""
    try:
        _signs(rules, encoder, family)
    except RuleError:
        return False
    return True


def imported_network(source: object, rules: RuleSet, encoder: Encoder) -> UserNetwork:
    """The user's network."""
    for rule in _hard_shapes(rules, encoder):
        raise RuleError(
            f"The hard rule {rule.text!r} is built into our own network, and cannot be "
            "into yours. Put 'prefer' before it, or leave out the network argument.",
            suggestion=f"prefer {rule.standard_form}",
        )
    return UserNetwork(source, encoder.width, binary=len(rules.schema.classes) == 2)


def require_outputs(network: UserNetwork, family: Family) -> None:
    """Refuse a user's network that does not give what the family reads."""
    if network.outputs != family.outputs:
        raise InputError(
            f"The network has {network.outputs} outputs. It needs {family.outputs_in_words}."
        )


class ShapeClashError(RuleError):
    """Two hard shapes, `rules`, do not go together."""

    rules: tuple[ShapeRule, ...] = ()


def _clash(first: ShapeRule, second: ShapeRule, advice: str) -> ShapeClashError:
    error = ShapeClashError(
        f"The hard rules {first.text!r} and {second.text!r} contradict each other or cannot both "
        f"be built in. {advice}"
    )
    error.rules = first, second
    return error


def _signs(rules: RuleSet, encoder: Encoder, family: Family) -> tuple[Ints, Ints]:
    """Outputs x inputs: 1 where the output must rise with the input, and -1 where it must fall.

    Then the same for its curvature in the input's column.
    """
    shapes = _hard_shapes(rules, encoder)
    outputs = max((len(family.trend_directions(rule.subject)) for rule in shapes), default=0)
    directions, curvatures = np.zeros((2, outputs, encoder.width), int)
    starts = itertools.accumulate((feature.width for feature in encoder.features), initial=0)
    for feature, start in zip(encoder.features, starts, strict=False):
        if not (own := shapes_kept_by(feature, rules)):
            continue
        inputs = slice(start, start + feature.rising)
        trends = [(r, each) for r in own for each in r.stretches if each.column == feature.column]
        pieces = feature.pieces or [Piece(None, None, feature.scaling)] * (1 + feature.ramps)
        if feature.upper_sets:
            directions[:, inputs] = _upward(own, family)[:, None]
        elif curves := [rule for rule in own if rule.curvature]:
            bend = _curvature(curves, own, family)
            _trend_directions(trends, _segments_of([each for _, each in trends]), family, outputs)
            curvatures[:, inputs] = bend[:, None]
            directions[:, inputs] = np.outer(bend, [piece.curvature for piece in pieces])
        else:
            directions[:, inputs] = _trend_directions(trends, pieces, family, outputs)
    return directions, curvatures


def _upward(rules: list[ShapeRule], family: Family) -> Ints:
    """For each output, which way it moves up a partial order of labels."""
    first, *others = (rule.orientation * family.trend_directions(rule.subject) for rule in rules)
    for rule, other in zip(rules[1:], others, strict=True):
        if not np.array_equal(first, other):
            raise _clash(rules[0], rule, "Say both of the same class, or put 'prefer' before one.")
    return np.asarray(first)


def _segments_of(stretches: list[Stretch]) -> list[Piece]:
    """Each overlap of two, so that a contradiction between them shows."""
    overlaps = ((max(a.low, b.low), min(a.high, b.high)) for a in stretches for b in stretches)
    return [Piece(low, high, Scaling()) for low, high in overlaps if low < high]


def _curvature(curves: list[ShapeRule], rules: list[ShapeRule], family: Family) -> Ints:
    """For each output, its curvature in one column. `rules` are all of that column's."""
    first, carried = curves[0], family.curved_outputs(curves[0].subject)
    if np.count_nonzero(carried) > 1:
        raise RuleError(
            f"The hard rule {first.text!r} is about several classes, and curvature can be built in "
            "for one only. Put 'prefer' before it.",
            suggestion=f"prefer {first.standard_form}",
        )
    for rule in rules:
        relative = rule.orientation * first.orientation
        if not np.array_equal(relative * family.curved_outputs(rule.subject), carried):
            raise _clash(first, rule, "Say both of the same class, or put 'prefer' before one.")
        if relative * rule.curvature == -first.curvature:
            raise _clash(first, rule, "Only a straight line is both. Keep one of them.")
    return np.asarray(first.curvature * carried)


def _holds(stretch: Stretch, piece: Piece) -> bool:
    low = -math.inf if piece.low is None else piece.low
    return stretch.low <= low and (math.inf if piece.high is None else piece.high) <= stretch.high


def _trend_directions(
    trends: list[tuple[ShapeRule, Stretch]], pieces: Sequence[Piece], family: Family, outputs: int
) -> Ints:
    """Outputs x pieces."""
    directions = np.zeros((len(pieces), outputs), int)
    for so_far, piece in zip(directions, pieces, strict=True):
        holding = [(rule, stretch) for rule, stretch in trends if _holds(stretch, piece)]
        for rule, stretch in holding:
            wanted = stretch.sign * family.trend_directions(rule.subject)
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
                raise _clash(holding[0][0], rule, advice)
            so_far[:] = np.where(wanted, wanted, so_far)
    return directions.T
