"""The tree that a rule's text is parsed into."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self


@dataclass(frozen=True)
class Node:
    """Any part of a rule."""

    def children(self) -> Iterator[Node]:
        """The parts directly below this one."""
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            yield from (
                v for v in (value if isinstance(value, tuple) else (value,)) if isinstance(v, Node)
            )

    def with_children(self, change: Callable[[Node], Node]) -> Self:
        """A copy with each of its children changed."""

        def changed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Node) else value

        fields = (field.name for field in dataclasses.fields(self))
        return dataclasses.replace(self, **{name: changed(getattr(self, name)) for name in fields})

    def walk(self) -> Iterator[tuple[Node, int]]:
        """This part and all below it, each with its depth."""
        pending: list[tuple[Node, int]] = [(self, 1)]
        while pending:
            node, depth = pending.pop()
            yield node, depth
            pending.extend((child, depth + 1) for child in node.children())

    @cached_property
    def columns(self) -> frozenset[int]:
        """The columns mentioned, once names have been bound."""
        return frozenset(node.index for node, _ in self.walk() if isinstance(node, Cell))


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Percent(Node):
    value: float

    @property
    def share(self) -> float:
        """The value over 100, with no rounding error in its digits."""
        return float(Decimal(repr(self.value)) / 100)


@dataclass(frozen=True)
class Text(Node):
    value: str


@dataclass(frozen=True)
class Name(Node):
    value: str


@dataclass(frozen=True)
class Cell(Node):
    """A name bound to a column's position. A label in `unknown_codes` might be any other."""

    index: int
    unknown_codes: tuple[float, ...] = ()


TARGET = -1  # the position that stands for the target


@dataclass(frozen=True)
class Call(Node):
    """Arithmetic or a named function."""

    function: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Compare(Node):
    """`if_near` is its truth where the sides differ by rounding alone. None leaves it exact."""

    left: Node
    operator: str
    right: Node
    if_near: bool | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True)
class AllOf(Node):
    parts: tuple[Node, ...]


@dataclass(frozen=True)
class AnyOf(Node):
    parts: tuple[Node, ...]


@dataclass(frozen=True)
class Not(Node):
    part: Node


@dataclass(frozen=True)
class Among(Node):
    """`in [...]`. Round brackets may also have been meant as an interval."""

    subject: Node
    values: tuple[Node, ...]
    is_round: bool = dataclasses.field(default=False, compare=False)


@dataclass(frozen=True)
class Missing(Node):
    """A test that, unlike a comparison, is never undefined."""

    column: Node
    is_missing: bool


ALWAYS = AllOf(())


@dataclass(frozen=True)
class Outcome(Node):
    """The target, in a sentence that does not name it."""


@dataclass(frozen=True)
class Chance(Node):
    """P(event)."""

    event: Node


@dataclass(frozen=True)
class Demand(Node):
    """What follows 'then'."""


@dataclass(frozen=True)
class Restriction(Demand):
    """A condition that the target must meet."""

    condition: Node


@dataclass(frozen=True)
class Trend(Demand):
    subject: Node
    sign: int
    column: Node  # a name, or an expression such as a ratio
    max_slope: Node | None = None


@dataclass(frozen=True)
class Curvature(Demand):
    """`sign` is 1 for convex and -1 for concave. What saturates is concave, and `rises`."""

    subject: Node
    sign: int
    column: Name
    rises: bool = False


@dataclass(frozen=True)
class Peak(Demand):
    """`sign` is 1 for a peak and -1 for a dip."""

    subject: Node
    sign: int
    column: Name
    at: Node | None


@dataclass(frozen=True)
class Contrast(Demand):
    """`sign` is 1 if the subject is higher for the `first` label. The table fills in a None."""

    subject: Node
    sign: int
    column: Name | None
    first: Node
    second: Node | None


@dataclass(frozen=True)
class Additive(Demand):
    """A `column` of None stands for all of them."""

    subject: Node
    column: Name | None


@dataclass(frozen=True)
class Imputation(Demand):
    """The value that a blank counts as."""

    column: Name
    value: Node


@dataclass(frozen=True)
class Ignoring(Demand):
    subject: Node
    column: Node


@dataclass(frozen=True)
class About(Demand):
    subject: Node
    values: tuple[Node, ...]
    tolerance: Node | None


@dataclass(frozen=True)
class Parity(Demand):
    subject: Node
    column: Name
    tolerance: Node | None


@dataclass(frozen=True)
class Order(Demand):
    """A column's labels, from the lowest to the highest."""

    column: Node
    labels: tuple[Node, ...]


@dataclass(frozen=True)
class Proportion(Demand):
    subject: Node
    column: Name


@dataclass(frozen=True)
class Custom(Demand):
    """A demand given as Python code instead of text."""

    function: Callable[..., Any]


@dataclass(frozen=True)
class Unreadable(Demand):
    """A refusal that waits for the table, with which a working sentence may be found."""

    message: str


@dataclass(frozen=True)
class Statement(Node):
    """A whole rule.

    Attributes:
        text: As the user wrote it.
        source: Its standard form before the table is known, which a model file holds.
        is_audited: Whether the network was fitted without this shape built in.
        is_gated: Whether the network's inputs are switched by its condition, to make it hard.
        place: The file and line that it came from, for messages.
    """

    text: str
    prefer: bool
    condition: Node
    demand: Node
    weight: float
    source: str = dataclasses.field(default="", compare=False)
    is_audited: bool = dataclasses.field(default=False, compare=False)
    is_gated: bool = dataclasses.field(default=False, compare=False)
    place: str = dataclasses.field(default="", compare=False)


def names_of(statements: Iterable[Statement]) -> set[str]:
    """Every name that they use, as it was written."""
    return {node.value for each in statements for node, _ in each.walk() if isinstance(node, Name)}
