"""What the server says of its model, and of its own requests and answers."""

from __future__ import annotations

from typing import Any

from handrail.fitted.model import FittedModel
from handrail.server.fields import Field

LEVEL = 0.9  # of every interval, as in `handrail predict`

_TYPES = {
    "number": ["number"],
    "boolean": ["boolean"],
    "date": ["string"],
    "category": ["string", "number", "boolean"],
}
ERROR_SCHEMA = {
    "type": "object",
    "properties": {"error": {"type": "string"}},
    "required": ["error"],
}
ANSWERS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "description": "The columns that `handrail predict` writes.",
        "properties": {
            "prediction": {"type": ["number", "string", "boolean"]},
            "refer": {"type": "boolean", "description": "Whether a person should decide."},
            "reason": {"type": "string", "description": "Why the row is referred."},
            "flags": {"type": "string"},
        },
        "required": ["prediction", "refer", "reason", "flags"],
    },
}


def describe(model: FittedModel, fields: list[Field]) -> dict[str, Any]:
    """The answer to `GET /model`."""
    outcome, classes = model.schema.outcome, model.schema.classes
    return {
        "target": outcome.target.name,
        "task": outcome.task,
        "likelihood": model.family.name,
        "classes": list(classes) or None,
        "positive_class": classes[model.positive] if classes else None,
        "threshold": outcome.threshold.probability if outcome.threshold else None,
        "horizon": getattr(model.family, "horizon", None),
        "cause": outcome.causes[0] if outcome.causes else None,
        "level": LEVEL,
        "calibrated": model.calibration is not None,
        "warnings": list(model.diagnosis.warnings),
        "digest": model.file_digest,
        "columns": [field.described() for field in fields],
        "rules": [
            {
                "rule": rule.text,
                "standard_form": rule.standard_form,
                "kept": str(model.promise(rule)),
            }
            for rule in model.rules.rules
        ],
    }


def records_schema(fields: list[Field], example: dict[str, Any], max_rows: int) -> dict[str, Any]:
    """The JSON Schema of a request to `POST /predict`."""

    def of_field(field: Field) -> dict[str, Any]:
        kind = field.column.kind
        schema: dict[str, Any] = {"type": [*_TYPES[kind], "null"]}
        schema |= {"examples": field.labels} if field.labels else {}
        return schema | ({"format": "date"} if kind == "date" and field.column.whole else {})

    record = {
        "type": "object",
        "description": "One row. A null is a blank.",
        "properties": {field.name: of_field(field) for field in fields},
        "required": [field.name for field in fields],
    }
    return {"type": "array", "items": record, "maxItems": max_rows, "examples": [[example]]}
