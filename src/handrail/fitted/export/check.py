"""Running an export, and comparing it with Python, before it is written."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from handrail.errors import HandrailWarning, ModelFileError, counted
from handrail.fitted.export.columns import Inputs
from handrail.fitted.export.probes import feed_for, probe_rows
from handrail.fitted.export.scoring import LEVEL, labels_of
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import referrals
from handrail.rules.language.logic import is_exact
from handrail.tables.groups import group_codes
from handrail.utils.arrays import Bools, Floats, Ints

Arrays = Mapping[str, np.ndarray]

TOLERANCE = 1e-4  # of the target's spread, or of a probability
_NUDGE = 2.0**-17  # of every weight: a little more than float32's rounding does to a network
_ROUNDING = 1e-12  # of a bound that has exp, log, sin, cos or a power in it


def run(content: bytes, feed: Arrays) -> dict[str, np.ndarray]:
    """The outputs of an exported model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        results = session.run(None, dict(feed))
    except Exception as error:  # the runtime's errors have no class in common
        raise ModelFileError(
            f"The export was not written, since ONNX Runtime {onnxruntime.__version__} could not "
            f"run it: {error} Upgrade onnxruntime, and please report the fault if it stays."
        ) from error
    return dict(zip((output.name for output in session.get_outputs()), results, strict=True))


def check(inputs: Inputs, content: bytes, rows: Floats | None = None) -> None:
    """Raises `ModelFileError` unless the file answers as Python does, and keeps the hard rules."""
    model = inputs.model
    rows = probe_rows(model) if rows is None else rows
    feed = feed_for(inputs, rows)
    # Python reads the same strings: an empty one may be a label.
    rows = np.array(rows)
    for index in model.needed_columns:
        if (column := model.schema.columns[index]).kind == "category":
            rows[:, index] = column.values(pd.Series(feed[column.name], dtype=object))
        else:
            rows[:, index] = column.with_blanks_read(rows[:, index])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", HandrailWarning)
        for fault, wrong in _faults(model, rows, _groups(inputs, feed), run(content, feed)):
            if len(wrong):
                cells = {name: column[wrong[:1]].item() for name, column in feed.items()}
                raise ModelFileError(
                    f"The export was not written. In {counted(len(wrong), 'row')} of the "
                    f"{len(rows):,} that it was tried on, {fault}. The first is {cells}. "
                    "Score this model in Python, and please report the fault."
                )


def _groups(inputs: Inputs, feed: Arrays) -> Ints | None:
    if inputs.grouped_by is None or (calibration := inputs.model.calibration) is None:
        return None
    cells = pd.Series(feed[name := inputs.grouped_by.name]).replace("", None)
    labels, codes = group_codes(cells.to_frame(name), name, len(cells), inputs.model.schema.columns)
    return np.nan_to_num(calibration.conformal.groups.codes(labels), nan=-1).astype(int)[codes]


def _faults(
    model: FittedModel, rows: Floats, groups: Ints | None, found: Arrays
) -> Iterator[tuple[str, Ints]]:
    guards = model.predictor.enforced(model.guard).guards
    is_void = model.rules.allowed(rows, guards).is_empty
    if exposure := model.encoder.exposure:
        is_void |= rows[:, exposure.column] < 0
    figures = found.get("probabilities", found["prediction"]).reshape(len(rows), -1)
    is_withheld = np.isnan(figures).all(axis=1) & found["refer"]
    yield "it answers where Python refuses to", np.flatnonzero(is_void & ~is_withheld)

    def differences(model: FittedModel, kept: Ints) -> dict[str, Bools]:
        outputs = {name: values[kept] for name, values in found.items()}
        return _differences(model, rows[kept], None if groups is None else groups[kept], outputs)

    kept = np.flatnonzero(~is_void)
    for name, differs in differences(model, kept).items():
        wrong = kept[differs]
        # On a knife's edge, such as a tie of two classes, Python's own rounding decides.
        for factor in (1 - _NUDGE, 1 + _NUDGE):
            wrong = wrong[differences(_nudged(model, factor), wrong)[name]] if len(wrong) else wrong
        yield f"its {name!r} differs from Python's", wrong
    outputs = {name: values[kept] for name, values in found.items()}
    for rule in guards:
        yield f"it breaks the rule {rule.text!r}", kept[_breaks(model, rule, rows[kept], outputs)]


def _nudged(model: FittedModel, factor: float) -> FittedModel:
    weights = np.asarray(model.posterior.weights) * np.float32(factor)
    posterior = dataclasses.replace(model.posterior, weights=weights)
    predictor = dataclasses.replace(model.predictor, posterior=posterior)
    return dataclasses.replace(model, predictor=predictor)


def _differences(
    model: FittedModel, rows: Floats, groups: Ints | None, found: Arrays
) -> dict[str, Bools]:
    """For each output, the rows in which it is not Python's."""
    predictive = model.predictive(rows, groups)
    wanted = predictive.exported(LEVEL)
    spread, differs = _spread(model, rows) if "std" in wanted else 1.0, {}
    for name, values in wanted.items():
        if values.dtype.kind == "i":
            is_same = found[name] == labels_of(model)[values]
        else:
            is_same = np.isclose(found[name], values, rtol=_NUDGE, atol=TOLERANCE * spread)
        differs[name] = ~(is_same if values.ndim == 1 else is_same.all(axis=1))
    return differs | {"refer": found["refer"] != (referrals(model, rows, predictive) != "")}


def _spread(model: FittedModel, rows: Floats) -> Floats:
    """The target's; or, far from the data, the size of the numbers that float32 has rounded."""
    free: Any = model.predictor.predictive(rows, guard=False)
    size = np.hypot(free.mean - model.family.scaling.centre, free.std)
    return np.asarray(np.maximum(model.family.scaling.scale, size))


def _breaks(model: FittedModel, rule: Any, rows: Floats, found: Arrays) -> Bools:
    allowed = rule.allowed(rows)
    if model.schema.classes:
        proba, is_chosen = (
            found["probabilities"],
            found["prediction"][:, None] == labels_of(model)[:-1],
        )
        is_broken = (~allowed.mask & (is_chosen | (proba != 0))).any(axis=1)
        for chosen, floor, ceiling in allowed.bounds:
            # Each from the side on which a certainty is an exact 0.
            is_broken |= (floor > 0) & (proba @ ~chosen > 1 - floor)
            is_broken |= (ceiling < 1) & (proba @ chosen > ceiling)
        return np.asarray(is_broken)
    values = np.column_stack(
        [found[name] for name in ("prediction", "lower", "upper") if name in found]
    )
    room = (
        0 if is_exact(rule.implication) else _ROUNDING * (abs(values) + model.family.scaling.scale)
    )
    return np.asarray((abs(allowed.nearest(values) - values) > room).any(axis=1))
