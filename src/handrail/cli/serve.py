"""`handrail serve`."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path

from handrail.cli.console import say
from handrail.cli.inputs import open_model
from handrail.errors import HandrailError


def run(model_path: Path, host: str, port: int) -> None:
    """Serve until the process is told to stop."""
    if not all(importlib.util.find_spec(name) for name in ("fastapi", "uvicorn")):
        raise HandrailError(
            "Serving needs the packages fastapi and uvicorn. Install handrail with its extra "
            "'serve': in a clone, run pip install '.[serve]'"
        )
    from handrail.server.running import serve

    def announce(address: str) -> None:
        say(f"The calculator is at {address}")
        say(f"Programs can POST to {address}predict. Stop it with Ctrl-C.")
        sys.stdout.flush()

    serve(open_model(model_path).fitted_model_, host, port, announce)
