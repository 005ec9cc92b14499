"""Exporting a fitted model as one ONNX file, from raw columns to the guarded answer."""

from __future__ import annotations

import importlib.util

from handrail.errors import HandrailError
from handrail.fitted.model import FittedModel
from handrail.utils.files import PathLike


def export_model(model: FittedModel, path: PathLike, digest: str | None) -> None:
    """Write the file, once it has been run and found to agree with Python.

    Args:
        digest: The SHA-256 of the model's own file, which goes in the metadata.
    """
    if not all(importlib.util.find_spec(name) for name in ("onnx", "onnxruntime")):
        raise HandrailError(
            "Exporting needs the packages onnx and onnxruntime. Install handrail with its extra "
            "'onnx', or run: pip install onnx onnxruntime"
        )
    from handrail.fitted.export.writer import write

    write(model, path, digest)
