"""Building the file, describing it, checking it and writing it."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import onnx

from handrail.errors import InputError, ModelFileError, listing
from handrail.fitted.export.check import check
from handrail.fitted.export.columns import Inputs
from handrail.fitted.export.scoring import LEVEL, empty_outputs, graph_of, labels_of
from handrail.fitted.export.tensor import NotExpressibleError
from handrail.fitted.model import FittedModel
from handrail.tables.columns import Column
from handrail.utils.files import PathLike, atomic_write, require_writable


def write(model: FittedModel, path: PathLike, digest: str | None) -> None:
    """See `export_model`."""
    require_writable(path)
    inputs = Inputs.of(model)
    content = built(inputs, digest)
    check(inputs, content)
    with atomic_write(path) as stream:
        stream.write(content)


def built(inputs: Inputs, digest: str | None = None) -> bytes:
    """The file's content, as yet unchecked."""
    model = inputs.model
    if model.posterior.linearised:
        raise ModelFileError(
            "A linearised Laplace posterior cannot be exported, since its predictions need the "
            "network's gradients. Fit with another method, such as the default, or with "
            "Laplace(prediction='monte_carlo')."
        )
    names = list(empty_outputs(model))
    if taken := [name for name in inputs.columns if name in ("", *names)]:
        raise InputError(
            f"An exported model cannot have a column named {listing(taken)}, since its outputs are "
            f"{listing(names)}. Rename the column, and fit again."
        )
    if not inputs.columns:
        raise InputError("This model reads no column, so an exported one could not count its rows.")
    try:
        with np.errstate(all="ignore"):
            graph = graph_of(inputs)
    except NotExpressibleError as error:
        raise ModelFileError(
            f"This model cannot be exported: it needs {error}, which the export cannot express. "
            "Write the network or the family without that."
        ) from None
    graph.producer_name = "handrail"
    onnx.helper.set_model_props(graph, _metadata(inputs, digest))
    return bytes(graph.SerializeToString())


def _described(column: Column) -> dict[str, Any]:
    if column.kind == "category":
        return {"kind": column.kind, "labels": [*map(str, column.categories)]}
    notes = {"kind": column.kind, "zone": column.zone, "unit": column.unit}
    return {name: note for name, note in notes.items() if note}


def _metadata(inputs: Inputs, digest: str | None) -> dict[str, str]:
    model = inputs.model
    texts = {
        "target": model.schema.target.name,
        "likelihood": model.family.name,
        "rules": "\n".join(rule.text for rule in model.rules.rules),
        "digest": digest,
    }
    facts = {
        "guard": model.guard,
        "columns": {name: _described(column) for name, column in inputs.columns.items()},
        "classes": labels_of(model)[:-1].tolist() if model.schema.classes else None,
        "level": LEVEL if "lower" in empty_outputs(model) else None,
        "horizon": getattr(model.family, "horizon", None),
        "threshold": model.arguments.get("threshold"),
        "cause": next(iter(model.schema.outcome.causes), None),
    }
    texts |= {name: json.dumps(fact) for name, fact in facts.items() if fact is not None}
    return {name: text for name, text in texts.items() if text is not None}
