"""Objects to JSON records and arrays, and back.

A record names its type by a tag from a fixed list, so reading one can only build those types.
Tags and field names are the file format: renaming either needs a migration.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from handrail.curvature.bases import DenseBasis, KroneckerBasis, StandardBasis
from handrail.curvature.gaussian import Gaussian
from handrail.errors import ModelFileError
from handrail.likelihoods import Categorical, Continuous
from handrail.methods import Method
from handrail.model import Model
from handrail.networks.mlp import MLP
from handrail.networks.monotone import MonotoneMLP
from handrail.networks.user import UserNetwork
from handrail.posterior import Posterior, Trace
from handrail.predictor import Predictor
from handrail.priors import Conditional, Variational
from handrail.priors.gaussian import GaussianPrior
from handrail.rules.grammar import parse
from handrail.rules.ruleset import RuleSet
from handrail.rules.syntax import Custom, Statement
from handrail.storage.conformance import conforms, field_types
from handrail.tables.columns import Column, as_label
from handrail.tables.encoding import Encoder, Feature, Scaling
from handrail.tables.schema import Schema

T = TypeVar("T")

_TYPES: dict[str, type] = {
    "column": Column,
    "schema": Schema,
    "scaling": Scaling,
    "feature": Feature,
    "encoder": Encoder,
    "mlp": MLP,
    "monotone_mlp": MonotoneMLP,
    "continuous": Continuous,
    "categorical": Categorical,
    "gaussian_prior": GaussianPrior,
    "model": Model,
    "standard_basis": StandardBasis,
    "dense_basis": DenseBasis,
    "kronecker_basis": KroneckerBasis,
    "gaussian": Gaussian,
    "trace": Trace,
    "posterior": Posterior,
    "predictor": Predictor,
    "conditional": Conditional,
    "variational": Variational,
}


def storable(tag: str) -> Callable[[type[T]], type[T]]:
    """Add a dataclass from a higher layer to the list."""

    def register(cls: type[T]) -> type[T]:
        _TYPES[tag] = cls
        return cls

    return register


def _types() -> dict[str, type]:
    return _TYPES | {f"method_{name}": cls for name, cls in Method._by_name.items()}


def to_record(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as JSON. Its numeric arrays are appended to `arrays`, and referred to by position."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [to_record(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        return _array_record(value, arrays)
    if isinstance(value, Statement):
        if isinstance(value.demand, Custom):
            raise ModelFileError(
                f"The rule {value.text!r} is a Python function, and a model file holds no code. "
                "Write the rule as text, or keep the model with pickle, which is for files that "
                "you trust."
            )
        return {"type": "rule", "text": value.text, "weight": value.weight}
    if isinstance(value, UserNetwork):  # it is code, so only what tells it from others is kept
        tag, fields = "user_network", value.outline()
    elif isinstance(value, RuleSet):
        tag, fields = (
            "rules",
            {"statements": [rule.statement for rule in value.rules], "schema": value.schema},
        )
    elif isinstance(value, dict):
        tag, fields = "mapping", {"items": list(value.items())}
    elif tags := [tag for tag, cls in _types().items() if type(value) is cls]:
        tag, fields = (
            tags[0],
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)},
        )
    else:
        raise ModelFileError(
            f"A {type(value).__name__} cannot go into a model file. Use plain numbers and text."
        )
    return {"type": tag, **{name: to_record(item, arrays) for name, item in fields.items()}}


def _array_record(array: np.ndarray, arrays: list[np.ndarray]) -> dict[str, Any]:
    if array.dtype.kind in "biuf":
        arrays.append(array)
        return {"type": "array", "index": len(arrays) - 1}
    labels = [as_label(label) for label in array]
    if array.dtype.kind not in "OU" or labels != array.tolist():
        raise ModelFileError(
            f"Labels such as {array[0]!r} cannot be saved. Convert y to text first."
        )
    return {"type": "labels", "values": labels, "objects": array.dtype.kind == "O"}


def from_record(record: Any, arrays: Mapping[int, np.ndarray], network: Any = None) -> Any:
    """The inverse of `to_record`, with tuples for lists. `network` is the user's own, if any."""
    if isinstance(record, list):
        return tuple(from_record(item, arrays, network) for item in record)
    if not isinstance(record, dict):
        return record
    fields = {
        name: from_record(item, arrays, network) for name, item in record.items() if name != "type"
    }
    builders: dict[str, Callable[..., Any]] = {
        "float": lambda value: float(value),
        "array": lambda index: arrays[index],
        "labels": lambda values, objects: np.array(values, dtype=object if objects else str),
        "mapping": lambda items: dict(items),
        "rule": lambda text, weight: dataclasses.replace(parse(text), weight=float(weight)),
        "rules": RuleSet.of,
        "user_network": functools.partial(UserNetwork.matching, network),
    }
    if record["type"] in builders:
        return builders[record["type"]](**fields)
    cls = _types()[record["type"]]
    for name, value in fields.items():
        if not conforms(value, field_types(cls)[name]):
            raise TypeError(f"{name} of {record['type']} has the wrong type")
    return cls(**fields)
