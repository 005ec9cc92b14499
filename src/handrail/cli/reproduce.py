"""`handrail reproduce`."""

from __future__ import annotations

import functools
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from handrail.cli.console import say
from handrail.cli.inputs import make_folder
from handrail.errors import DataWarning, HandrailWarning, InputError, listing, require_choice, warn
from handrail.experiments import APPLICATIONS, TOYS
from handrail.experiments.common import Result
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.reader import RawTable
from handrail.utils.files import atomic_write


def _experiments(name: str, data: list[str]) -> dict[str, Callable[[], Result]]:
    require_choice("NAME", name, ["all", *TOYS, *APPLICATIONS])
    chosen = {key: toy for key, toy in TOYS.items() if name in (key, "all")}
    unused = [RawTable.open(source, ReadOptions()) for source in data]
    for key, (experiment, columns, where) in APPLICATIONS.items():
        if name not in (key, "all"):
            continue
        if table := next((table for table in unused if set(columns) <= set(table.names)), None):
            unused.remove(table)
            chosen[key] = functools.partial(experiment, table.frame(columns))
        elif name == key:
            raise InputError(f"{key} needs --data: {where}")
        else:
            warn(f"Skipping {key}, which needs --data: {where}", DataWarning)
    if unused:
        raise InputError(
            f"{name} has no use for {listing(table.name for table in unused)}. Check its columns, "
            "or leave it out."
        )
    return chosen


def _earlier_results(path: Path) -> dict[str, Any]:
    """What other runs wrote into this folder, to be kept."""
    try:
        results = json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError):
        results = None
    if not isinstance(results, dict) or not results.keys() <= {*TOYS, *APPLICATIONS}:
        raise InputError(f"{path} is not from `handrail reproduce`. Choose another folder.")
    return results


def run(name: str, data: list[str], folder: Path) -> None:
    """Write each experiment's figure, and `results.json` with the thesis's figures beside ours."""
    experiments = _experiments(name, data)
    make_folder(folder)
    results = _earlier_results(folder / "results.json")
    for key, experiment in experiments.items():
        say(f"Running {key}...", sys.stderr)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", HandrailWarning)
            result = experiment()
        notes = list(dict.fromkeys(str(warning.message) for warning in caught))
        for note in notes:
            warn(f"{key}: {note}", HandrailWarning)
        for title, figure in result.figures.items():
            with atomic_write(folder / f"{title}.png") as stream:
                figure.savefig(stream, format="png", dpi=110)
        results[key] = {
            "shows": result.shows,
            "ours": result.ours,
            "thesis": result.thesis,
            "warnings": notes,
        }
        with atomic_write(folder / "results.json") as stream:
            stream.write(
                json.dumps(results, indent=2, default=lambda number: number.item()).encode()
            )
        for claim, holds in result.shows.items():
            say(f"{key}: {claim}: {'yes' if holds else 'NO'}")
    say(f"The figures and results.json are in {folder}")
