"""Writing a prediction once, for NumPy's arrays and for those of an exported graph.

A graph's array has no values yet. Code that serves both changes no array in place, and branches on
values, picks rows or loops only through these functions. Rows lie along the first axis.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from handrail.utils.arrays import Ints

Rows = Ints | slice
Step = Callable[..., tuple[Any, Sequence[Any]]]

ALL_ROWS = slice(None)
_PAIRWISE_FROM = 8  # terms of a sum


class Symbolic(ABC):
    """An array whose values come later. NumPy's functions work on it.

    The `len` of its rows is 1, so a constant that is made for each row is made once and broadcasts.
    """

    @abstractmethod
    def looked_up_in(self, table: np.ndarray) -> Any:
        """table[self]."""

    @abstractmethod
    def loop(self, step: Step, state: Sequence[Any], limit: int, starts: Any) -> Sequence[Any]:
        """`repeat_while`, in the graph that this array belongs to."""


def may_hold(mask: Any) -> bool:
    """False if the mask is known to be true nowhere, so that the work for it can be skipped."""
    return isinstance(mask, Symbolic) or bool(np.any(mask))


def distinct(codes: Any, count: int) -> list[int]:
    """The codes that occur; or all `count` of them, if the values are not known yet."""
    return [*range(count)] if isinstance(codes, Symbolic) else np.unique(codes).tolist()


def contiguous(values: Any) -> Any:
    """The values as float64 in C order, in which a row is summed alike whatever its batch."""
    return values if isinstance(values, Symbolic) else np.ascontiguousarray(values, float)


def summable(values: Any) -> Any:
    """`contiguous`, for rows x anything that is only summed along one axis at a time.

    NumPy adds fewer than eight terms in order, whatever their layout. In C order it would be slow
    to loop over so few, so such an array keeps its layout.
    """
    if isinstance(values, Symbolic) or max(values.shape[1:]) >= _PAIRWISE_FROM:
        return contiguous(values)
    return values.astype(float)


def table_rows(table: np.ndarray, positions: Any) -> Any:
    """table[positions]. The positions are whole numbers of any type, and -1 is the last."""
    if isinstance(positions, Symbolic):
        return positions.looked_up_in(table)
    return table[positions.astype(int)]


def looked_up(table: Any, codes: Any) -> Any:
    """The table's entry for each code; NaN for one that is missing or negative."""
    return table_rows(np.append(np.asarray(table, float), np.nan), np.where(codes >= 0, codes, -1))


def where_rows(mask: Any, compute: Callable[[Rows], Any], otherwise: Any) -> Any:
    """`compute(rows)` in the rows of the (rows,) mask, and `otherwise` in the rest.

    NumPy computes only the rows that are needed. If none is, `otherwise` comes back as it is.
    """
    if isinstance(mask, Symbolic):
        computed = compute(ALL_ROWS)
        return np.where(mask[(..., *[None] * (computed.ndim - 1))], computed, otherwise)  # type: ignore[index]
    if mask.all():
        return compute(ALL_ROWS)
    if not mask.any():
        return otherwise
    computed = compute(rows := np.flatnonzero(mask))
    result = np.array(np.broadcast_to(otherwise, (len(mask), *computed.shape[1:])), float)
    result[rows] = computed
    return result


def repeat_while(step: Step, state: Sequence[Any], limit: int, starts: Any = True) -> Sequence[Any]:
    """If `starts` is true anywhere, take steps until the first result of `step` is true nowhere.

    The second result of `step` is the next `state`, which keeps its shapes and types.
    """
    for value in state:
        if isinstance(value, Symbolic):
            return value.loop(step, state, limit, starts)
    goes_on = starts
    for _ in range(limit):
        if not np.any(goes_on):
            break
        goes_on, state = step(*state)
    return state
