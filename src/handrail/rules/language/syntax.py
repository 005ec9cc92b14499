"""The tree that a rule's text is parsed into."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
        """The same part, with each of those changed."""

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
class Text(Node):
    value: str


@dataclass(frozen=True)
class Name(Node):
    value: str


@dataclass(frozen=True)
class Cell(Node):
    """A name bound to a column's position."""

    index: int


TARGET = -1  # the position that stands for the target


@dataclass(frozen=True)
class Call(Node):
    """Arithmetic or a named function."""

    function: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Compare(Node):
    left: Node
    operator: str
    right: Node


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
    is_round: bool = False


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
class Restriction(Node):
    """A condition that the target must meet."""

    condition: Node


@dataclass(frozen=True)
class Trend(Node):
    subject: Node
    sign: int
    column: Node  # a name, or an expression such as a ratio
    max_slope: Node | None = None


@dataclass(frozen=True)
class Curvature(Node):
    """`sign` is 1 for convex and -1 for concave. What saturates is concave, and `rises`."""

    subject: Node
    sign: int
    column: Name
    rises: bool = False


@dataclass(frozen=True)
class Peak(Node):
    """`sign` is 1 for a peak and -1 for a dip."""

    subject: Node
    sign: int
    column: Name
    at: Node | None


@dataclass(frozen=True)
class Ignoring(Node):
    subject: Node
    column: Name


@dataclass(frozen=True)
class About(Node):
    subject: Node
    values: tuple[Node, ...]
    tolerance: Node | None


@dataclass(frozen=True)
class Parity(Node):
    subject: Node
    column: Name
    tolerance: Node | None


@dataclass(frozen=True)
class Order(Node):
    """A column's labels, from the lowest to the highest."""

    column: Node
    labels: tuple[Node, ...]


@dataclass(frozen=True)
class Proportion(Node):
    subject: Node
    column: Name


@dataclass(frozen=True)
class Custom(Node):
    """A demand given as Python code instead of text."""

    function: Callable[..., Any]


@dataclass(frozen=True)
class Unreadable(Node):
    """A refusal that waits for the table, with which a working sentence may be found."""

    message: str


@dataclass(frozen=True)
class Statement(Node):
    """A whole rule.

    Attributes:
        text: As the user wrote it.
        source: The sentence of the grammar that it was read as.
        is_audited: Whether the network was fitted without this shape built in.
    """

    text: str
    prefer: bool
    condition: Node
    demand: Node
    weight: float
    source: str = dataclasses.field(default="", compare=False)
    is_audited: bool = dataclasses.field(default=False, compare=False)
