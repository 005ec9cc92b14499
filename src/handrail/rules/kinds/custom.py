"""Rules given as Python functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families import Family
from handrail.families.tasks import Task
from handrail.rules.kinds.base import (
    WALL_WIDTH,
    BoundRule,
    Predict,
    Term,
    TermContext,
    answers,
    soft_hinge,
)
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Custom, Statement
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array, pytree, static


@pytree
class CustomTerm(Term):
    """-gamma times the average amount by which the function says that it is broken."""

    cells: dict[str, Array]
    centre: Array
    scale: Array
    strength: Array
    family: Family
    function: Callable[..., Any] = static()

    def statistic(self, parameters: Array) -> Array:
        y = self.centre + self.scale * self.family.expectation(parameters)
        return jnp.asarray(self.function(self.cells, y)) / self.scale

    def log_weights(self, statistic: Array) -> Array:
        return -self.strength * soft_hinge(statistic, WALL_WIDTH)


class CustomRule(BoundRule):
    """See `handrail.FunctionRule`."""

    kind = "function"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        assert isinstance(statement.demand, Custom)
        self.function = statement.demand.function
        self._numeric = {
            c.name: i for i, c in enumerate(self.schema.columns) if c.kind != "category"
        }
        rows = 7
        cells = _Recording({name: np.ones(rows, np.float32) for name in self._numeric})
        y = np.ones((rows, *self.task.expectation_shape(self.schema.target)), np.float32)
        try:
            result = jax.eval_shape(lambda y: jnp.asarray(self.function(cells, y)), y)
        except Exception as error:
            raise binder.error(
                f"calling function(X, y) failed with {type(error).__name__}: {str(error)[:200]}. "
                "It gets X's numeric columns by name, and must use jax.numpy rather than NumPy "
                "or `if`."
            ) from error
        if result.shape != (rows,) or not jnp.issubdtype(result.dtype, jnp.floating):
            raise binder.error(
                "the function must return one number a row: how far the rule is broken, as in "
                "`y - limit`. True and False give the network no direction to move in."
            )
        self.columns |= {self._numeric[name] for name in cells.read}

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Custom)

    def _cells(self, rows: Floats) -> dict[str, Array]:
        return {name: rows[:, index] for name, index in self._numeric.items()}

    def defined(self, rows: Floats) -> Bools:
        return np.asarray(~np.isnan(rows[:, sorted(self.columns)]).any(axis=1))

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, extrapolation = context.inputs(rows)
        target = context.family.scaling
        return CustomTerm(
            inputs,
            {name: np.asarray(cells, np.float32) for name, cells in self._cells(rows).items()},
            np.asarray(target.centre, np.float32),
            np.asarray(target.scale, np.float32),
            (context.gamma * self.weight / len(rows) / extrapolation).astype(np.float32),
            context.family,
            self.function,
        )

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        cells = self._cells(rows)
        return np.array([self.function(cells, y) for y in answers(predict(rows), each_draw)], float)


class _Recording(dict[str, Array]):
    """Notes which columns a function reads, so that a gap in another one does not matter."""

    def __init__(self, cells: dict[str, Array]) -> None:
        super().__init__(cells)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Array:
        cells = super().__getitem__(name)
        self.read.add(name)
        return cells
