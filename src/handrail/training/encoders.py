"""Choosing the network's inputs, so that wild values do no harm and signs can keep a shape."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from handrail.errors import RuleError, listing
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.syntax import Missing
from handrail.rules.ruleset import RuleSet
from handrail.tables.encoding import Encoder, Feature, Piece, Scaling
from handrail.tables.robust import Distinct
from handrail.training.budget import ramps_for
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Floats

_MIN_HINGES, _MAX_HINGES = 4, 12
_TAPER = 0.5  # past the data, a curve's last slope starts to fade after this share of their range
_LOG_KNEE = 0.1  # the share of the range over which the logarithmic piece is still straight


def robust_encoder(encoder: Encoder, table: TrainingTable, ramps: int) -> Encoder:
    """The default network's: numbers are compressed and have ramps, and are also given straight."""
    shaped = {column for rule in table.rules.shapes for column in rule.varied}
    features, straight = [], []
    for plain in encoder.features:
        values, weight = table.rows[:, plain.column], table.targets.sample_weight
        distinct = Distinct.of(values, weight)
        features.append(plain if plain.levels else plain.made_robust(distinct, ramps))
        # A wild value, in these rows or in new ones, would carry a straight line to any height.
        if features[-1].knee and plain.column not in shaped and not distinct.wild.any():
            line = Piece(*distinct.fences, plain.scaling, "value")
            straight.append(Feature(plain.column, plain.scaling, plain.fill, pieces=(line,)))
    return dataclasses.replace(encoder, features=tuple(features), straight=tuple(straight))


def without_wild_scales(encoder: Encoder, table: TrainingTable) -> Encoder:
    """A plain network's: only a column with values such as -999 is compressed."""
    features = (
        f.made_robust(table.wild_inputs[f.column], 0) if f.column in table.wild_inputs else f
        for f in encoder.features
    )
    return dataclasses.replace(encoder, features=tuple(features))


def with_additive_curves(encoder: Encoder, table: TrainingTable) -> Encoder:
    """An additive number gets no curve from the hidden layers, so it needs ramps for one."""
    ramps = max(_MIN_HINGES, ramps_for(len(table.rows), len(table.rows), len(encoder.features)))

    def curved(feature: Feature) -> Feature:
        if feature.column not in table.rules.additive or feature.is_coded or feature.ramps >= ramps:
            return feature
        values = table.rows[:, feature.column]
        return feature.made_robust(Distinct.of(values, table.targets.sample_weight), ramps)

    return dataclasses.replace(encoder, features=tuple(map(curved, encoder.features)))


def with_shapes(encoder: Encoder, table: TrainingTable) -> Encoder:
    """A copy of the encoder, with pieces and gates for each column whose rules need them."""
    rules = table.rules
    tested = {
        column
        for rule in rules.rules
        for node, _ in rule.condition.walk()
        if isinstance(node, Missing)
        for column in node.columns
    }
    features = []
    for plain in encoder.features:
        # Or the rule's penalty would fall on the value that stands in for a gap.
        marks_missing = plain.marks_missing or plain.column in tested
        for muted_by in _gatings(plain.column, rules):
            copy = dataclasses.replace(plain, marks_missing=marks_missing, muted_by=muted_by)
            features.append(_shaped(copy, table))
    straight = (
        dataclasses.replace(f, muted_by=_gatings(f.column, rules)[0]) for f in encoder.straight
    )
    return dataclasses.replace(
        encoder, features=tuple(features), straight=tuple(straight), gates=rules.gates
    )


def _gatings(column: int, rules: RuleSet) -> list[tuple[int, ...]]:
    """The gates that mute each copy of a column's inputs.

    The first copy is muted by all of the column's gated rules. Each gated trend gets a copy that
    keeps it, and which only rules that say something else mute.
    """
    claims = {
        position: rule.claim if isinstance(rule, ShapeRule) else None
        for position, rule in rules.gated.items()
        if column in rule.varied
    }
    distinct = dict.fromkeys(claim for claim in claims.values() if claim)
    others = (tuple(p for p, claim in claims.items() if claim != kept) for kept in distinct)
    return [tuple(claims), *others]


def shapes_kept_by(feature: Feature, rules: RuleSet) -> list[ShapeRule]:
    """The hard shapes along the feature's column, but for those that mute it."""
    muting = [rules.rules[position] for position in feature.muted_by]
    return [rule for rule in rules.shapes if feature.column in rule.varied and rule not in muting]


def _with_upper_sets(feature: Feature, rules: list[ShapeRule]) -> Feature:
    """Whatever rises with each of these inputs is no lower for a label that lies above another."""
    schema = rules[0].schema
    above: dict[int, set[int]] = {}
    for rule in rules:
        for stretch in (each for each in rule.stretches if each.column == feature.column):
            codes = stretch.codes(schema)[:: stretch.sign * rule.orientation]
            for place, code in enumerate(codes):
                above.setdefault(code, set()).update(codes[place + 1 :])
    for middle, code in itertools.product(above, repeat=2):  # Warshall's closure
        if middle in above[code]:
            above[code] |= above[middle]
    if any(code in higher for code, higher in above.items()):
        raise RuleError(
            f"The hard rules {listing(rule.text for rule in rules)} contradict each other: they "
            f"put labels of {schema.names[feature.column]!r} in a circle."
        )
    upper_sets = tuple(tuple(sorted({code, *higher})) for code, higher in sorted(above.items()))
    free = tuple(level for level in feature.levels if level not in above)
    return dataclasses.replace(feature, upper_sets=upper_sets, levels=free)


def _shaped(feature: Feature, table: TrainingTable) -> Feature:
    position, column = feature.column, table.schema.columns[feature.column]
    if not (rules := shapes_kept_by(feature, table.rules)):
        return feature
    trends = [
        stretch._replace(sign=stretch.sign * rule.orientation)
        for rule in rules
        for stretch in rule.stretches
        if stretch.column == position
    ]
    if column.unordered or any(trend.labels for trend in trends):
        return _with_upper_sets(feature, rules)
    curvature = next((rule.curvature * rule.orientation for rule in rules if rule.curvature), 0)
    distinct = Distinct.of(column.to_ranks(table.rows[:, position]), table.targets.sample_weight)
    feature = dataclasses.replace(feature, cycles=())
    if column.categories:
        moments = Scaling.of(column.name, distinct.values, distinct.counts)
        ranks = tuple(np.argsort(column.ranking).tolist())
        knots = tuple(distinct.knots(32).tolist()) if len(distinct) > 2 else ()
        feature = Feature(
            position,
            moments,
            moments.centre,
            knots=knots,
            ranks=ranks,
            marks_missing=feature.marks_missing,
            muted_by=feature.muted_by,
        )
    elif not curvature and all(trend.is_whole for trend in trends):
        return feature
    cuts = sorted({end for each in trends for end in (each.low, each.high) if math.isfinite(end)})
    if not len(distinct):
        distinct = Distinct(np.zeros(1), np.ones(1))
    if curvature:
        pieces = tuple(_hinges(feature, distinct, curvature, trends, cuts))
    else:
        pieces = tuple(_segments(feature, cuts))
    centred = (
        dataclasses.replace(piece, offset=_mean(piece.value(distinct.values, 1e12), distinct))
        for piece in pieces
    )
    # With no piece at all, the rules leave the column no effect.
    flat = Piece(0.0, 0.0, Scaling(), "value")
    return dataclasses.replace(feature, pieces=tuple(centred) or (flat,), knots=())


def _mean(values: Floats, distinct: Distinct) -> float:
    return float(np.average(values, weights=distinct.counts))


def _segments(feature: Feature, cuts: list[float]) -> Iterator[Piece]:
    """The value and its ramps, divided at each cut."""
    for low, high in itertools.pairwise([None, *cuts, None]):
        yield Piece(low, high, feature.scaling, "value", feature.knee)
        knots = np.unique(np.clip(feature.knots, -np.inf if low is None else low, high)).tolist()
        for start, stop in itertools.pairwise(knots if len(knots) > 2 else ()):
            yield Piece(start, stop, Scaling(start, stop - start))


def _hinges(
    feature: Feature, distinct: Distinct, curvature: int, trends: list[Stretch], cuts: list[float]
) -> Iterator[Piece]:
    """Inputs that are all concave or all convex, once each has its sign.

    min(x, t) is concave and rises before t; -max(x, t) is concave and falls after it. For a convex
    function the signs are reversed. A hinge is left out if it moves against a trend.
    """
    tame = distinct[~distinct.wild]
    knots = tame.knots(int(np.clip(feature.ramps, _MIN_HINGES, _MAX_HINGES)))
    first, last = distinct.values[[0, -1]].tolist()
    spread = Scaling.of("", tame.values, tame.counts).scale
    knee = _TAPER * (np.ptp(tame.values) or spread) / spread

    # A curve has no reason to bend just where the data end, so the outer hinges lie past them.
    inner = knots[(knots > first) & (knots < last)]
    knots = np.union1d([first - knee * spread, *inner, last + knee * spread], cuts)

    def hinge(low: float | None, high: float | None) -> Piece:
        values = np.clip(distinct.values, -np.inf if low is None else low, high)
        own = Scaling.of("", values, distinct.counts)
        return Piece(
            low, high, Scaling(own.centre, max(own.scale * bool(np.ptp(values)), spread / 4))
        )

    def logarithm(start: float, side: int) -> Piece:
        """Hinges are level past the data. This curve carries the bend that it learns onwards."""
        bend = _LOG_KNEE * (np.ptp(tame.values) or spread)
        size = Scaling.of("", np.arcsinh((tame.values - start) / bend), tame.counts).scale
        return Piece(None, None, Scaling(start, float(bend * size)), "value", 1 / size, side)

    # What goes on past the data does so like a logarithm, which bends the same way.
    before = [t for t in trends if t.sign == curvature]
    if not before:
        yield Piece(None, None, Scaling(last, spread), "value", float(knee), 1)
        yield logarithm(first, 1)
    for knot in knots.tolist():
        if knot > first and all(knot <= trend.low for trend in before):
            yield hinge(None, knot)
    after = [t for t in trends if t.sign == -curvature]
    if not after:
        yield Piece(None, None, Scaling(first, spread), "value", float(knee), -1)
        yield logarithm(last, -1)
    for knot in knots.tolist():
        if knot < last and all(knot >= trend.high for trend in after):
            yield hinge(knot, None)
