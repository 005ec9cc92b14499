"""Where each rule is evaluated. This matters more than how many points it has."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from handrail.errors import RuleError
from handrail.priors.settings import Conditional, sized_for
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext
from handrail.rules.kinds.ranges import with_ranges_joined
from handrail.rules.region import Region
from handrail.rules.search import climb
from handrail.utils.arrays import Floats

_MAX_POPULATION_ROWS = 20_000
_CANDIDATES = 4  # times the number of points
_CLIMBING_STEPS = 6
# More rules than this share their points, if the guard keeps them anyway.
_GUARDED_RULES, _MIN_POINTS = 4, 8


class RulePoints:
    """The points of the rules that shape the prior, in the user's units.

    Those of the rules in `near_data` are all training rows, moved into the rule's region.
    """

    def __init__(
        self,
        rules: Sequence[BoundRule],
        rows: Floats,
        settings: Conditional,
        context: TermContext,
        rng: np.random.Generator,
        sample_weight: Floats | None = None,
        near_data: Sequence[BoundRule] = (),
    ) -> None:
        self._near_data = near_data
        self._weight = np.ones(len(rows)) if sample_weight is None else sample_weight
        self._population_weights: dict[BoundRule, Floats] = {}
        self._rows, self._settings, self._context, self._rng = rows, settings, context, rng
        self._regions = {
            rule: Region(rule.condition, rule.schema, settings.margin) for rule in rules
        }
        self._count = sized_for(settings, len(rows))[0]
        self._replaced = dict.fromkeys(rules, 0)
        self.points = {rule: self._first_points(rule) for rule in rules}

    def terms(self) -> tuple[Term, ...]:
        """Each rule's factor at its current points."""
        return with_ranges_joined(
            rule.weighted_term(points, self._population_weights[rule], self._context)
            if rule.about_population
            else rule.term(points, self._context)
            for rule, points in self.points.items()
        )

    def _moved_rows(self, rule: BoundRule, count: int, onto_edge: bool = False) -> Floats:
        rows = self._rows[self._rng.choice(len(self._rows), count, replace=count > len(self._rows))]
        return self._regions[rule].move_into(rows, self._rng, onto_edge=onto_edge)

    def _first_points(self, rule: BoundRule) -> Floats:
        if rule.about_population:
            chosen = self._rng.permutation(np.flatnonzero(rule.covers(self._rows)))[
                :_MAX_POPULATION_ROWS
            ]
            self._population_weights[rule] = self._weight[chosen]
            return self._rows[chosen]
        count, region = self._count, self._regions[rule]
        if rule in self._near_data and self._settings.points is None:
            share = min(1, _GUARDED_RULES / len(self._near_data))
            count = max(round(count * share), _MIN_POINTS)
        informed = self._settings.placement == "informed"
        on_edge, moved = (count // 8, 3 * count // 8) if informed else (0, 0)
        moved = count - on_edge if rule in self._near_data else moved
        # Spread points come first, because counterexamples replace points from the front.
        parts = [
            region.sample(count - on_edge - moved, self._rng, spread=informed),
            self._moved_rows(rule, moved),
            self._moved_rows(rule, on_edge, onto_edge=True),
        ]
        points = np.vstack(parts)
        if not rule.covers(points).all():
            spare = [region.sample(8 * count, self._rng), self._rows]
            points = np.vstack([points, *spare])
        if not rule.covers(points).any():
            raise RuleError(
                f"In the rule {rule.text!r}: its region is too small to put points in. Widen it."
            )
        return np.resize(points[rule.covers(points)], (count, points.shape[1]))

    def add_counterexamples(self, predict: Predict) -> None:
        """Search where some draw breaks each rule, and put up to a sixth of its points there."""
        count = self._count
        for rule, points in self.points.items():
            if rule.about_population or rule in self._near_data:
                continue

            def score(rows: Floats, rule: BoundRule = rule) -> Floats:
                return rule.excess(rows, predict, each_draw=True).max(axis=0)

            half = _CANDIDATES * count // 2
            candidates = np.vstack(
                [self._regions[rule].sample(half, self._rng), self._moved_rows(rule, half)]
            )
            scores = score(candidates)
            # A random few of the worst, or every climb would end in the same corner.
            chosen = self._rng.permutation(np.argsort(-scores)[: count // 2])[: max(1, count // 6)]
            columns = {*self._context.encoder.read_columns, *rule.columns}
            found, scores = climb(
                score, self._regions[rule], candidates[chosen], columns, _CLIMBING_STEPS, self._rng
            )
            found = found[scores > 0]
            points[(self._replaced[rule] + np.arange(len(found))) % max(1, 2 * count // 3)] = found
            self._replaced[rule] += len(found)
