"""A rule's region: the inputs that meet its condition, and ways to find points in it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handrail.predictive.intervals import Intervals
from handrail.rules.language.logic import holds, shortfall
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import AllOf, AnyOf, Node
from handrail.rules.spans import EVERYTHING, Span, data_range
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats

_MAX_BRANCHES = 64
_HUNT_STEPS = 400


@dataclass(frozen=True, eq=False)
class _Branch:
    """One way to meet a condition: limits on single columns, and the tests that are left."""

    limits: dict[int, Intervals]
    coupled: tuple[Node, ...] = ()
    missing: frozenset[int] = frozenset()

    def __and__(self, other: _Branch) -> _Branch:
        both = {c: self.limits.get(c, EVERYTHING) & limit for c, limit in other.limits.items()}
        return _Branch(
            self.limits | both, self.coupled + other.coupled, self.missing | other.missing
        )


@dataclass(frozen=True, eq=False)
class Region:
    """Rows are in the user's units. `margin` is how many data ranges an open side extends."""

    condition: Node
    schema: Schema
    margin: float = 0.0

    def contains(self, rows: Floats) -> Bools:
        """Which rows are surely inside."""
        return holds(self.condition, rows)

    def sample(self, count: int, rng: np.random.Generator, *, spread: bool = False) -> Floats:
        """`count` points, uniform or else evenly `spread`; none if the region seems empty."""
        from scipy.stats import qmc  # slow to import, and a prediction does not need it

        width = len(self.schema.columns)
        fractions = (
            qmc.LatinHypercube(width, rng=rng).random(count)
            if spread
            else rng.random((count, width))
        )
        rows = np.column_stack([self.span(c).at(fractions[:, c]) for c in range(width)])
        rows = self._place(rows, fractions, rng, keep=False)
        inside = self.contains(rows)
        if inside.sum() < count / 4 and self._branches:
            rows = self._hunt(rows, rng)
            inside = self.contains(rows)
        return np.resize(rows[inside], (count if inside.any() else 0, width))

    def move_into(
        self, rows: Floats, rng: np.random.Generator, *, onto_edge: bool = False
    ) -> Floats:
        """Change only the cells that keep each row out. A row that cannot be moved stays out."""
        moved = self._place(rows, rng.random(rows.shape), rng, keep=True, onto_edge=onto_edge)
        return moved if onto_edge else np.where(self.contains(rows)[:, None], rows, moved)

    def span(self, column: int, limits: Intervals = EVERYTHING) -> Span:
        """The values that a column is drawn from."""
        return Span.of(self.schema.columns[column], limits, self.margin)

    def extent(self, column: int) -> Span:
        """The values of a column that some point of the region may take."""
        limits = [branch.limits.get(column, EVERYTHING) for branch in self._branches]
        lower, upper = np.hstack([s.lower for s in limits]), np.hstack([s.upper for s in limits])
        return self.span(column, Intervals.of(lower, upper))

    @cached_property
    def _branches(self) -> list[_Branch]:
        return self._split(self.condition)

    def _split(self, condition: Node) -> list[_Branch]:
        blank = np.zeros((1, len(self.schema.columns)))
        columns = condition.columns
        if not columns:
            return [_Branch({})] if holds(condition, blank)[0] else []
        if len(columns) == 1:
            empty = [_Branch({}, (), columns)] if holds(condition, blank + np.nan)[0] else []
            try:
                limits = {c: solve(condition, c, blank) for c in columns}
                return self._possible([_Branch(limits), *empty])
            except NotSolvableError:
                pass
        if isinstance(condition, AnyOf):
            return self._possible([b for part in condition.parts for b in self._split(part)])
        if not isinstance(condition, AllOf):
            return [_Branch({}, (condition,))]
        branches = [_Branch({})]
        for part in condition.parts:
            branches = self._possible(
                [a & b for a, b in itertools.product(branches, self._split(part))]
            )
        return branches

    def _possible(self, branches: list[_Branch]) -> list[_Branch]:
        kept = [
            b
            for b in branches
            if all(c not in b.missing and len(self.span(c, s).lower) for c, s in b.limits.items())
        ]
        return kept[:: max(1, -(-len(kept) // _MAX_BRANCHES))]

    def _place(
        self,
        rows: Floats,
        fractions: Floats,
        rng: np.random.Generator,
        keep: bool,
        onto_edge: bool = False,
    ) -> Floats:
        rows = rows.copy()
        choice = rng.integers(max(1, len(self._branches)), size=len(rows))
        for number, branch in enumerate(self._branches):
            part, fraction = rows[choice == number], fractions[choice == number]
            for column, limits in branch.limits.items():
                stays = limits.contains(part[:, column]) & keep
                fresh = self.span(column, limits).at(fraction[:, column])
                part[:, column] = np.where(stays, part[:, column], fresh)
            part[:, sorted(branch.missing)] = np.nan
            if onto_edge:
                self._snap_to_edge(part, branch, rng)
            if branch.coupled:
                self._meet_coupled(part, branch, rng, onto_edge)
            rows[choice == number] = part
        return rows

    def _snap_to_edge(self, rows: Floats, branch: _Branch, rng: np.random.Generator) -> None:
        ordered = [c for c in branch.limits if self.schema.columns[c].kind in ("number", "date")]
        choice = rng.integers(max(1, len(ordered)), size=len(rows))
        for number, column in enumerate(ordered):
            limits = branch.limits[column]
            edges = np.hstack([limits.lower, limits.upper]).ravel()
            if len(edges := edges[np.isfinite(edges)]):
                picked = rng.choice(edges, size=np.sum(choice == number))
                rows[choice == number, column] = self.span(column, limits).nearest(picked)

    def _meet_coupled(
        self, rows: Floats, branch: _Branch, rng: np.random.Generator, onto_edge: bool
    ) -> None:
        """Redraw the columns of the remaining tests, solving for one of them where possible."""
        condition = AllOf(branch.coupled)
        columns = sorted(condition.columns)
        for column in np.concatenate([rng.permutation(columns) for _ in range(4)]).tolist():
            failing = ~holds(condition, rows)
            span = self.span(column, branch.limits.get(column, EVERYTHING))
            values = span.at(rng.random(int(failing.sum())))
            try:
                allowed = solve(condition, column, rows[failing]) & span.as_intervals()
            except NotSolvableError:
                rows[failing, column] = values
                continue
            if span.whole:
                allowed = Intervals.of(np.ceil(allowed.lower), np.floor(allowed.upper))
            wanted = np.nan_to_num(rows[failing, column]) if onto_edge else values
            rows[failing, column] = np.where(allowed.is_empty, values, allowed.nearest(wanted))

    def _hunt(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Random descent, with steps of every size, toward a region that is small or far away."""
        columns = [
            c for c in self.condition.columns if self.schema.columns[c].kind in ("number", "date")
        ]
        ranges = np.array([data_range(self.schema.columns[c]) for c in columns])
        whole = np.array([self.schema.columns[c].whole for c in columns], bool)
        floor = np.where(rows[:, columns].min(axis=0) >= 0, 0, -np.inf)
        gap = shortfall(self.condition, rows)
        for step in range(_HUNT_STEPS):
            if np.mean(gap == 0) > 0.5:
                break
            sizes = ranges * 10 ** rng.uniform(-7, 2, (len(rows), 1))
            sizes *= rng.random(sizes.shape) < 0.7  # a column that is pinned has to stay put
            moved = rows[:, columns] + sizes * rng.normal(size=sizes.shape)
            if step < _HUNT_STEPS / 2 or np.any(gap == 0):  # values like the data's, if any will do
                moved = np.maximum(np.where(whole, np.round(moved), moved), floor)
            trial = rows.copy()
            trial[:, columns] = moved
            trial_gap = shortfall(self.condition, trial)
            rows, gap = (
                np.where((trial_gap < gap)[:, None], trial, rows),
                np.minimum(gap, trial_gap),
            )
        return rows
