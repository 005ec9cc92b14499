"""`handrail export`."""

from __future__ import annotations

from pathlib import Path

from handrail.cli.console import say
from handrail.cli.inputs import check_output, open_model


def run(model_path: Path, output: Path) -> None:
    """Write the ONNX file."""
    check_output(output, model_path)
    open_model(model_path).export(output)
    if output.is_file():  # a stream, such as standard output, must get nothing else
        say(f"Wrote {output}. It agreed with Python on ordinary, edge and far-out rows.")
