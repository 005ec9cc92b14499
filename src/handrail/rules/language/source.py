"""The ways in which users hand over rules: strings, objects and files."""

from __future__ import annotations

import codecs
import dataclasses
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from handrail.errors import RuleError, require_between
from handrail.rules.language.grammar import parse, parse_line, parse_part
from handrail.rules.language.syntax import ALWAYS, Call, Custom, Node, Number, Statement, Unreadable

MAX_CHARACTERS = 10_000


def read_line(text: str) -> list[Statement]:
    """The rules of one line, as a user has written it."""
    _require_short(text)
    statements = parse_line(text)
    for statement in statements:
        _refuse_dashed_ranges(statement, text)
    return statements


def read_part(text: str, part: Literal["condition", "sum"]) -> Node:
    """A condition or an expression by itself, as a user has written it."""
    _require_short(text)
    _refuse_dashed_ranges(node := parse_part(text, part), text)
    return node


def _require_short(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise RuleError(f"A rule may have {MAX_CHARACTERS:,} characters, not {len(text):,}.")


def _refuse_dashed_ranges(tree: Node, text: str) -> None:
    for node, _ in tree.walk():
        match node:
            case Call("-", (Call("*", (Number(-1.0), Number())), Number())):
                pass
            case Call("-", (Number(low), Number(high))) if low < high:
                pass
            case _:
                continue
        raise RuleError(
            f"In the rule {text.strip()!r}: two numbers with - between them could be a range or a "
            "difference. Write 'between a and b', or the result."
        )


@dataclass(frozen=True)
class Rule:
    """One rule, checked for syntax as soon as it is made.

    Args:
        text: The rule, such as ``"if map <= 65 then action == 1"``.
        weight: Multiplies the rule's pull on the network, like ``with weight`` in the text.
    """

    text: str
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_between("weight", self.weight)
        if not isinstance(self.text, str):
            raise RuleError(f"A rule's text must be a string, not {self.text!r}.")
        read_line(self.text)


@dataclass(frozen=True)
class FunctionRule:
    """A rule in Python. It shapes the prior and is audited, but it is never hard.

    Args:
        function: ``function(X, y)`` returns, for each row, how far the rule is broken: positive
            if broken, zero or less if not, in the units of ``y``. ``X`` maps the names of numeric
            columns to (rows,) arrays. ``y`` is the prediction, (rows,), or the probabilities,
            (rows, classes). Use arithmetic and ``jax.numpy``: the function is differentiated.
        where: A condition, such as ``"age > 28"``, that limits the rule to a region.
        name: What audits call the rule; by default the function's name.
        weight: Multiplies the rule's pull on the network.
    """

    function: Callable[..., Any]
    where: str | None = None
    name: str | None = None
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_between("weight", self.weight)
        if not callable(self.function):
            raise RuleError(f"A FunctionRule needs a function, not {self.function!r}.")


def _from_function(rule: FunctionRule) -> Statement:
    text = rule.name or getattr(rule.function, "__name__", "function")
    condition = ALWAYS if rule.where is None else parse(f"if {rule.where} then y > 0").condition
    text = text if rule.where is None else f"if {rule.where} then {text}"
    return Statement(text, True, condition, Custom(rule.function), float(rule.weight))


def _file_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise RuleError(f"Cannot read the rules file {path}: {error.strerror}.") from error
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        # A wrong guess cannot pass silently: it would garble a name, which then matches nothing.
        return content.decode("cp1252", errors="replace")


def _lines(text: str, waits: bool, path: Path | None = None) -> list[Statement]:
    statements = []
    for number, line in enumerate(text.splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            place = "" if path is None else f"{path}, line {number}. "
            try:
                found = read_line(line)
            except RuleError as error:
                if not waits:
                    raise RuleError(f"{place}{error}") from None
                found = [Statement(line.strip(), False, ALWAYS, Unreadable(str(error)), 1)]
            statements += [dataclasses.replace(each, place=place) for each in found]
    if path is not None and not statements:
        raise RuleError(f"The rules file {path} holds no rule. Write one rule a line.")
    return statements


def read_rules(rules: object, *, waits: bool = False) -> list[Statement]:
    """Parse the `rules` argument of an estimator.

    If it `waits`, a line that cannot be read is refused only when it is bound to a table.
    """
    if rules is None:
        return []
    if isinstance(rules, Statement):
        return [rules]
    if isinstance(rules, str):
        if len(rules) < 250 and rules.isprintable() and Path(rules).is_file():
            raise RuleError(f"{rules!r} is a file. Pass pathlib.Path({rules!r}) to read it.")
        return _lines(rules, waits)
    if isinstance(rules, os.PathLike):
        return _lines(_file_text(Path(rules)), waits, Path(rules))
    if isinstance(rules, Rule):
        weight = float(rules.weight)
        return [dataclasses.replace(s, weight=s.weight * weight) for s in read_line(rules.text)]
    if isinstance(rules, FunctionRule):
        return [_from_function(rules)]
    if callable(rules):
        return [_from_function(FunctionRule(rules))]
    if isinstance(rules, Iterable) and not isinstance(rules, bytes | dict | set):
        return [statement for rule in rules for statement in read_rules(rule, waits=waits)]
    raise RuleError(f"rules must be a list of strings or Rule objects, or a Path; not {rules!r}.")
