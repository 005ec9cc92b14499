"""Made-up rows on which an export is compared with Python: ordinary, edge and far-out ones."""

from __future__ import annotations

import numpy as np

from handrail.calibration.background import guessed_background
from handrail.fitted.export.columns import Inputs
from handrail.fitted.model import FittedModel
from handrail.rules.kinds.base import BoundRule
from handrail.rules.language.logic import is_exact
from handrail.rules.language.syntax import TARGET, Compare, Number
from handrail.tables.columns import UNSEEN
from handrail.utils.arrays import Floats

_ROWS_OF_A_KIND, _ROWS_FOR_A_RULE = 96, 24
_RANGES_AWAY = np.array([3, 1e3, 1e6, 1e30])


def probe_rows(model: FittedModel) -> Floats:
    """Rows x the schema's columns."""
    rng, stored = np.random.default_rng(0), model.training.background
    typical = guessed_background(model.schema, model.encoder) if stored is None else stored.rows

    def changed(columns: list[int], choices: list[Floats], count: int) -> Floats:
        rows = typical[rng.integers(len(typical), size=count)]
        for column, values in zip(columns, choices, strict=True):
            rows[:, column] = rng.permutation(np.resize(rng.permutation(values), count))
        return rows

    needed = sorted(model.needed_columns)
    count = -(-_ROWS_OF_A_KIND // max(len(needed), 1))
    parts = [typical, changed(needed, [_inside(model, c, rng) for c in needed], len(typical))]
    # No one value is far out here, so only the tests of whole rows can refer these.
    parts.append(changed(needed, [_corners(model, c) for c in needed], _ROWS_OF_A_KIND // 2))
    for column in needed:
        parts.append(changed([column], [np.array([np.nan])], 1))
        parts += [changed([column], [kind(model, column)], count) for kind in (_edges, _far_out)]
    for rule in model.rules.rules:
        columns = sorted(rule.columns & {*needed})
        choices = [_near_rule(model, rule, column, rng) for column in columns]
        parts += [changed(columns, choices, _ROWS_FOR_A_RULE)] if columns else []
    return np.vstack(parts)


def _inside(model: FittedModel, index: int, rng: np.random.Generator) -> Floats:
    column = model.schema.columns[index]
    values = rng.uniform(column.low - column.whole / 2, column.high + column.whole / 2, 32)
    return values.round() if column.whole else values


def _corners(model: FittedModel, index: int) -> Floats:
    column, bounds = model.schema.columns[index], model.training.familiarity.bounds[index]
    return np.array(
        [column.low, column.high, *(() if column.kind == "category" else 2 * [*bounds])]
    )


def _edges(model: FittedModel, index: int) -> Floats:
    column, bounds = model.schema.columns[index], model.training.familiarity.bounds[index]
    if column.kind == "category":
        return np.arange(len(column.categories), dtype=float)
    return np.array([column.low, column.high, 0, *bounds, *np.nextafter(bounds, [-np.inf, np.inf])])


def _far_out(model: FittedModel, index: int) -> Floats:
    column = model.schema.columns[index]
    if column.kind == "category":
        return np.array([UNSEEN])
    away = (column.high - column.low or 1) * _RANGES_AWAY
    if (exposure := model.encoder.exposure) and exposure.column == index:
        away = away[:-1]  # Python's own search for a quantile stops short of counts so large
    return np.concatenate([column.low - away, column.high + away])


def _near_rule(model: FittedModel, rule: BoundRule, index: int, rng: np.random.Generator) -> Floats:
    """On and beside each number that the rule sets against the column; missing; and ordinary."""
    values = [np.nan, *_inside(model, index, rng)[:2]]
    is_category = model.schema.columns[index].kind == "category"
    for test, _ in getattr(rule, "implication", rule.condition).walk():
        if isinstance(test, Compare) and index in test.columns and TARGET not in test.columns:
            numbers = [node.value for node, _ in test.walk() if isinstance(node, Number)]
            values += numbers
            if is_exact(test) and not is_category:
                values += [
                    np.nextafter(n, side) for n in numbers if n for side in (-np.inf, np.inf)
                ]
                values += [float(np.float32(n)) for n in numbers if abs(n) < 1e38]
    return np.array(values)


def feed_for(inputs: Inputs, rows: Floats) -> dict[str, np.ndarray]:
    """The rows as an exported model takes them. Each group of the calibration gets some."""
    model, feed = inputs.model, {}
    for name, column in inputs.columns.items():
        if (
            name in model.schema.names
            and model.schema.columns[model.schema.names.index(name)] is column
        ):
            values = rows[:, model.schema.names.index(name)]
        else:
            values = np.arange(len(rows)) % (len(column.categories) + 1) - 1.0
        if column.kind == "category":
            texts = [*map(str, column.categories)]
            unseen = "unseen" + "!" * max(map(len, texts), default=0)
            codes = np.nan_to_num(values, nan=len(texts)).astype(int)
            values = np.array([*texts, "", unseen], object)[codes]
            values[np.flatnonzero(codes == len(texts))[1::2]] = "NA"
        feed[name] = np.ascontiguousarray(values)
    return feed
