"""Whether a value read from a file is of the type that its field is annotated with."""

from __future__ import annotations

import functools
import types
import typing
from typing import Any

field_types = functools.cache(typing.get_type_hints)


def conforms(value: Any, hint: Any) -> bool:
    """Covers the annotations of stored classes: unions, tuples, dicts, literals and classes."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return True
    if hasattr(origin, "__value__"):  # newer NumPy makes NDArray a `type` alias
        return conforms(value, origin.__value__)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return isinstance(value, str) and value in arguments
    kind: Any = int | float if hint is float else origin or hint
    if not isinstance(value, kind):
        return False
    if origin is tuple:
        return all(conforms(item, arguments[0]) for item in value)
    if origin is dict:
        return all(
            isinstance(key, str) and conforms(item, arguments[1]) for key, item in value.items()
        )
    return True
