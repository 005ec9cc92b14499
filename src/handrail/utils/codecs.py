"""The vocabulary in which the file schema is written.

A codec turns a value into plain data and back. Plain data is what JSON holds, plus numeric NumPy
arrays. A file is untrusted, so decoding checks every type and raises `TypeError` or `ValueError`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Codec:
    """`attribute` is where a record finds the value, if that is not the file's own key for it."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    attribute: str | None = None

    def held_as(self, attribute: str) -> Codec:
        """For a field whose name in the code differs from its key, which can never change."""
        return dataclasses.replace(self, attribute=attribute)

    def converted(
        self, to_stored: Callable[[Any], Any], from_stored: Callable[[Any], Any]
    ) -> Codec:
        """A codec that stores a value of another type as this one's data."""
        return Codec(
            lambda value: self.encode(to_stored(value)),
            lambda plain: from_stored(self.decode(plain)),
        )


def checked(plain: Any, *types: type) -> Any:
    """`plain` itself, if it has exactly one of the types."""
    if type(plain) not in types:
        raise TypeError(f"a {type(plain).__name__} stands where a {types[0].__name__} belongs")
    return plain


def _scalar(*types: type) -> Codec:
    return Codec(
        lambda value: value.item() if isinstance(value, np.generic) else value,
        lambda plain: checked(plain, *types),
    )


TEXT, INTEGER, BOOLEAN = _scalar(str), _scalar(int), _scalar(bool)
NUMBER, LABEL = _scalar(float, int), _scalar(str, int, float, bool)
ARRAY = Codec(np.asarray, lambda plain: checked(plain, np.ndarray))


def choice(*options: str) -> Codec:
    """One of some fixed words."""
    return TEXT.converted(str, lambda word: options[options.index(word)])


def optional(codec: Codec) -> Codec:
    """A value, or None."""
    return Codec(
        lambda value: None if value is None else codec.encode(value),
        lambda plain: None if plain is None else codec.decode(plain),
    )


def sequence(codec: Codec) -> Codec:
    """A list in the file, and a tuple in the code."""
    return Codec(
        lambda values: [codec.encode(value) for value in values],
        lambda plain: tuple(codec.decode(item) for item in checked(plain, list)),
    )


def named(codec: Codec) -> Codec:
    """A dict whose keys are users' text. It is stored as pairs, so no key can pass for ours."""
    return Codec(
        lambda values: [[name, codec.encode(value)] for name, value in values.items()],
        lambda plain: {TEXT.decode(name): codec.decode(item) for name, item in plain},
    )


def record(build: Callable[..., Any], /, **fields: Codec) -> Codec:
    """An object with these keys in the file. `build` takes the fields by their attribute names."""

    def encode(value: Any) -> dict[str, Any]:
        read = value.__getitem__ if build is dict else lambda name: getattr(value, name)
        return {key: codec.encode(read(codec.attribute or key)) for key, codec in fields.items()}

    def decode(plain: Any) -> Any:
        if unexpected := checked(plain, dict).keys() ^ fields.keys():
            raise ValueError(f"a record does not match its schema at {sorted(unexpected)}")
        return build(
            **{codec.attribute or key: codec.decode(plain[key]) for key, codec in fields.items()}
        )

    return Codec(encode, decode)


def one_of(kinds: Mapping[str, tuple[type, Codec]]) -> Codec:
    """A record of one of several classes, which the file tells apart by its key `kind`."""

    def encode(value: Any) -> dict[str, Any]:
        kind = next(kind for kind, (cls, _) in kinds.items() if type(value) is cls)
        return {"kind": kind, **kinds[kind][1].encode(value)}

    def decode(plain: Any) -> Any:
        fields = dict(checked(plain, dict))
        return kinds[fields.pop("kind")][1].decode(fields)

    return Codec(encode, decode)
