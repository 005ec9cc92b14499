"""The whole graph, from a table's columns to its answers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx

from handrail.families.base import Draws
from handrail.fitted.export import arithmetic, shapes, special  # noqa: F401 (they register)
from handrail.fitted.export.columns import Inputs
from handrail.fitted.export.graph import Graph, Node, described
from handrail.fitted.export.network import drawn_parameters
from handrail.fitted.export.tensor import ROWS, Tensor, Value, lifted
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import reasons_to_refer
from handrail.utils.symbolic import repeat_while, table_rows

LEVEL = 0.9  # of the interval
_NUMBERS_AT_ONCE = 2**17  # which stay in the processor's cache
_MIN_BLOCK_ROWS, _BATCH_ROWS = 8, 2**14

Answers = Callable[[Tensor, Tensor], Sequence[Tensor]]  # for the rows from a start up to a stop


def empty_outputs(model: FittedModel) -> dict[str, np.ndarray]:
    """Each output in order, for no rows."""
    predictive = model.predictive(np.zeros((0, len(model.schema.columns))), np.zeros(0, int))
    outputs = predictive.exported(LEVEL)
    codes = outputs.pop("prediction")
    prediction = labels_of(model)[codes] if model.schema.classes else codes
    return {"prediction": prediction, "refer": np.zeros(0, bool), **outputs}


def labels_of(model: FittedModel) -> np.ndarray:
    """The classes in a type that ONNX has, and then what stands for no answer."""
    labels = np.array(model.family.labels.tolist())
    if labels.dtype.kind in "iu":
        return np.append(labels, min(labels.min(), 0) - 1).astype(np.int64)
    if labels.dtype.kind in "bf":
        return np.append(labels, np.nan if labels.dtype.kind == "f" else False)
    return np.array([*map(str, model.family.labels), ""], object)


def _block_rows(numbers_per_row: int) -> int:
    return int(np.clip(_NUMBERS_AT_ONCE // numbers_per_row, _MIN_BLOCK_ROWS, _BATCH_ROWS))


def _draws(model: FittedModel, rows: Value) -> Draws:
    """The network takes far more numbers a row than the rest does, so it has smaller blocks."""
    posterior, graph = model.posterior, rows.graph
    inputs: Value = np.concatenate([*model.encoder.parts(rows)]).astype(float)
    _, parameters, _ = posterior.draws_at(np.zeros((len(inputs), 0), np.float32)).parameters.shape
    empty = lifted(graph, np.zeros((0, parameters, len(posterior.weights))))

    def block(start: Tensor, stop: Tensor) -> list[Tensor]:
        return [drawn_parameters(posterior, _between(inputs, start, stop)).T]

    count = Tensor(graph, graph.rows, (1,), np.int64)
    width = max(posterior.model.network.width, model.family.outputs)
    [drawn] = _joined(block, _block_rows(len(posterior.weights) * width), [empty], 0 * count, count)
    return Draws(drawn.T)


def _scored(inputs: Inputs, cells: Mapping[str, Tensor]) -> dict[str, Value]:
    """`FittedModel.predictive` and the referrals, on a graph's arrays."""
    model, rows = inputs.model, inputs.rows(cells)
    draws, rules = _draws(model, rows), model.predictor.enforced(model.guard)
    allowed = rules.allowed(rows, rules.guards)
    shiftable = model.predictor.guarded(draws, rows, allowed, np.zeros(1, bool))
    predictive = model.calibrated(shiftable, inputs.groups(cells))
    outputs = predictive.exported(LEVEL)
    # Where Python would raise an error, the row has no answer, and the other rows keep theirs.
    is_void = allowed.is_empty | np.isinf(rows).any(axis=1)
    if exposure := model.encoder.exposure:
        is_void = is_void | (rows[:, exposure.column] < 0)
    for value in (draws.parameters.sum(axis=(0, 1)), *outputs.values()):
        is_void = is_void | np.isnan(value if value.ndim == 1 else value.sum(axis=1))
    outputs = {name: np.where(is_void, np.nan, value.T).T for name, value in outputs.items()}
    if classes := len(model.schema.classes):
        codes = np.where(is_void, classes, outputs["prediction"])
        outputs["prediction"] = table_rows(labels_of(model), codes)
    reasons = (mask for _, mask in reasons_to_refer(model, rows, predictive))
    return outputs | {"refer": functools.reduce(operator.or_, reasons, is_void)}


def graph_of(inputs: Inputs) -> onnx.ModelProto:
    """It scores a block of rows at a time, so that memory does not grow with the table."""
    model, nothing = inputs.model, empty_outputs(inputs.model)
    graph = Graph({*inputs.columns, *nothing})
    columns = {name: Tensor(graph, name, (ROWS,), inputs.dtype(name)) for name in inputs.columns}
    lengths = [each.then("Shape", shape=(1,), dtype=np.int64) for each in columns.values()]
    length = np.concatenate(lengths).max(keepdims=True)
    empty = [lifted(graph, output) for output in nothing.values()]

    def block(start: Tensor, stop: Tensor) -> list[Tensor]:
        scored = _scored(inputs, {n: _between(each, start, stop) for n, each in columns.items()})
        return [scored[name] for name in nothing]

    # Joining a block on copies all the answers so far, so blocks are first joined into batches.
    batch = functools.partial(_joined, block, _block_rows(model.predictor.numbers_per_row), empty)
    outputs = []
    for name, result in zip(
        nothing, _joined(batch, _BATCH_ROWS, empty, 0 * length, length), strict=True
    ):
        graph.scopes[0].append(Node("Identity", (result.name,), (name,), {}))
        outputs.append(described(name, result.dtype, ("rows", *result.shape[1:])))
    given = [described(name, each.dtype, ("rows",)) for name, each in columns.items()]
    return graph.model(given, outputs)


def _between(values: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """Some of the rows."""
    ends = (end.astype(np.int64).name for end in (start, stop))
    return values.then("Slice", *ends, values.graph.integers(values.shape.index(ROWS)))


def _joined(
    answers: Answers, size: int, empty: list[Tensor], first: Tensor, last: Tensor
) -> list[Tensor]:
    """The answers for the rows from `first` up to `last`, asked for `size` rows at a time."""
    graph, outer_rows = first.graph, first.graph.rows

    def step(start: Tensor, *so_far: Tensor) -> tuple[Value, list[Value]]:
        stop = np.minimum(start + size, last)
        graph.rows = (stop - start).astype(np.int64).name
        pairs = zip(so_far, answers(start, stop), strict=True)
        return stop < last, [stop, *(old.then("Concat", new.name, axis=0) for old, new in pairs)]

    _, *joined = repeat_while(step, [first, *empty], 2**62, starts=first < last)
    graph.rows = outer_rows
    return [Tensor(graph, each.name, (ROWS, *each.shape[1:]), each.dtype) for each in joined]
