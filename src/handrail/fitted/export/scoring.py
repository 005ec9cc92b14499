"""The whole graph, from a table's columns to its answers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from handrail.families.base import Draws
from handrail.families.categorical import Categorical
from handrail.families.location_scale import LocationScale
from handrail.families.ordered import Ordered
from handrail.families.shaped import Shaped
from handrail.families.survival import Survival
from handrail.fitted.export import arithmetic, numbers, probabilities, special  # noqa: F401
from handrail.fitted.export.answer import Answer, Question
from handrail.fitted.export.columns import Inputs
from handrail.fitted.export.encoding import network_inputs, relative_exposure
from handrail.fitted.export.graph import Graph, Node, described
from handrail.fitted.export.guard import Guard
from handrail.fitted.export.network import drawn_parameters
from handrail.fitted.export.referral import unfamiliar
from handrail.fitted.export.shapes import looked_up
from handrail.fitted.export.tensor import (
    ROWS,
    NotExpressibleError,
    Tensor,
    Value,
    lifted,
    repeat_while,
)
from handrail.fitted.model import FittedModel

_NUMBERS_AT_ONCE, _MAX_BLOCK_ROWS, _BATCH_ROWS = 2**17, 4096, 2**14
_FAMILIES: dict[type, Callable[[Any, Question], Answer]] = {
    LocationScale: numbers.location_scale,
    Shaped: numbers.shaped,
    Ordered: probabilities.ordered,
    Categorical: probabilities.categorical,
    Survival: probabilities.survival,
}


def output_names(model: FittedModel) -> list[str]:
    """In order."""
    if model.schema.classes:
        return ["prediction", "refer", "probabilities"]
    if isinstance(model.family, Survival):
        return ["prediction", "refer"]
    return ["prediction", "refer", "std", *(("lower", "upper") if model.calibration else ())]


def labels_of(model: FittedModel) -> np.ndarray:
    """The classes in a type that ONNX has, and then what stands for no answer."""
    labels = np.array(model.family.labels.tolist())
    if labels.dtype.kind in "iu":
        return np.append(labels, min(labels.min(), 0) - 1).astype(np.int64)
    if labels.dtype.kind in "bf":
        return np.append(labels, np.nan if labels.dtype.kind == "f" else False)
    return np.array([*map(str, model.family.labels), ""], object)


def _scored(inputs: Inputs, cells: Mapping[str, Tensor]) -> dict[str, Value]:
    model, rows = inputs.model, inputs.rows(cells)
    encoder, family = model.encoder, model.family
    guard = Guard(model.rules, rows, model.guard)
    encoded = network_inputs(encoder, model.schema, rows)
    for gate, is_met in guard.gates.items():
        is_muted = np.isin(np.arange(encoder.width), encoder.muted_by(gate))
        encoded = np.where(is_muted[:, None] & is_met[None], 0.0, encoded)
    parameters = drawn_parameters(model.posterior, encoded)
    draws = Draws(parameters, None, relative_exposure(encoder, rows))
    kind = next((kind for kind in type(family).__mro__ if kind in _FAMILIES), None)
    if kind is None:
        raise NotExpressibleError(f"likelihood={family.name!r}")
    groups, is_curved = inputs.groups(cells), bool(model.rules.curves)
    question = Question(draws, guard.allowed, model.calibration, groups, is_curved)
    outputs, expectations, is_doubtful = _FAMILIES[kind](family, question)
    # Where Python would raise an error, the row has no answer, and the other rows keep theirs.
    is_void = guard.is_stuck | np.isinf(rows).any(axis=1) | np.isnan(parameters.sum(axis=(0, 1)))
    if encoder.exposure:
        is_void |= rows[:, encoder.exposure.column] < 0
    for value in outputs.values():
        is_void |= np.isnan(value if value.ndim == 1 else value.sum(axis=1))
    outputs = {name: np.where(is_void, np.nan, value.T).T for name, value in outputs.items()}
    if classes := len(model.schema.classes):
        codes = np.where(is_void, classes, outputs["prediction"])
        outputs["prediction"] = looked_up(labels_of(model), codes)
    reasons = is_void, is_doubtful, *guard.unchecked(), *unfamiliar(model, rows, expectations)
    return outputs | {"refer": functools.reduce(operator.or_, reasons)}


def graph_of(inputs: Inputs) -> onnx.ModelProto:
    """It scores a block of rows at a time, so that memory does not grow with the table."""
    model, names = inputs.model, output_names(inputs.model)
    graph = Graph({*inputs.columns, *names})
    columns = {name: Tensor(graph, name, (ROWS,), inputs.dtype(name)) for name in inputs.columns}
    lengths = [each.then("Shape", shape=(1,), dtype=np.int64) for each in columns.values()]
    length, posterior = np.concatenate(lengths).max(keepdims=True), model.posterior
    per_row = len(posterior.weights) * max(posterior.model.network.width, model.family.outputs)
    size = int(np.clip(_NUMBERS_AT_ONCE // per_row, 8, _MAX_BLOCK_ROWS))

    types = {"refer": bool, "prediction": labels_of(model).dtype if model.schema.classes else float}
    shapes = {"probabilities": (0, len(model.schema.classes))}
    empty = [lifted(graph, np.zeros(shapes.get(name, 0), types.get(name, float))) for name in names]

    def block(start: Tensor, stop: Tensor) -> list[Tensor]:
        graph.rows = (stop - start).astype(np.int64).name
        ends = [end.astype(np.int64).name for end in (start, stop)]
        cells = {name: each.then("Slice", *ends) for name, each in columns.items()}
        scored = _scored(inputs, cells)
        return [scored[name] for name in names]

    # Joining a block on copies all the answers so far, so blocks are first joined into batches.
    batch = functools.partial(_joined, block, size, empty)
    results = _joined(batch, _BATCH_ROWS, empty, 0 * length, length)
    outputs = []
    for name, result in zip(names, results, strict=True):
        graph.scopes[0].append(Node("Identity", (result.name,), (name,), {}))
        outputs.append(described(name, result.dtype, ("rows", *result.shape[1:])))
    given = [described(name, each.dtype, ("rows",)) for name, each in columns.items()]
    return graph.model(given, outputs)


def _joined(
    answers: Callable[[Tensor, Tensor], list[Tensor]],
    size: int,
    empty: list[Tensor],
    first: Tensor,
    last: Tensor,
) -> list[Tensor]:
    """The answers for the rows from `first` up to `last`, asked for `size` rows at a time."""

    def step(start: Tensor, *so_far: Tensor) -> tuple[Value, list[Value]]:
        stop = np.minimum(start + size, last)
        pairs = zip(so_far, answers(start, stop), strict=True)
        return stop < last, [stop, *(old.then("Concat", new.name, axis=0) for old, new in pairs)]

    return repeat_while(step, [first, *empty], 2**62, starts=first < last)[1:]
