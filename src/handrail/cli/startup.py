"""Importing what every command needs, as quickly as Python can."""

from __future__ import annotations

import gc
import importlib
import sys


def import_the_core() -> None:
    """Import JAX, pandas and the model, out of the garbage collector's sight.

    Their objects live until the process ends. Scanning them, during the import and again at exit,
    would take a fifth of a short command's time.
    """
    if "jax" in sys.modules or not gc.isenabled():
        return  # a program that calls `main` keeps its own settings
    gc.disable()
    try:
        importlib.import_module("handrail.fitted.file_schema")
        importlib.import_module("handrail.tables.reading.reader")
    finally:
        gc.freeze()
        gc.enable()
