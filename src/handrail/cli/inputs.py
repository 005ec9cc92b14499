"""Opening a model, and the table that goes with it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from handrail.cli.table_options import Reading, as_typed
from handrail.errors import DataWarning, InputError, counted, warn
from handrail.fitted.file_schema import decode_model
from handrail.fitted.model import Estimator, FittedModel
from handrail.storage import container
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.reader import RawTable
from handrail.tables.reading.sources import source_name
from handrail.tables.schema import match_names
from handrail.tables.source import Source
from handrail.utils.files import require_writable, sha256_of
from handrail.utils.threads import threads_for

if TYPE_CHECKING:
    from handrail.estimators.base import BNN


class Opened(NamedTuple):
    """What prediction needs of an estimator, without scikit-learn and the training code."""

    fitted_model_: FittedModel


def open_fitted(path: Path) -> Estimator:
    """Like `open_model`, for the commands that must start quickly."""
    with container.reading(path):
        kind, content = container.read_file(path)
        if kind not in ("prior", "checkpoint", "deep"):
            model, live = decode_model(content, None)
            threads = threads_for(live["n_jobs"])
            return Opened(model.with_settings(live["guard"], threads, model.name))
    return open_model(path)  # which says what the file is instead


def open_model(path: Path) -> BNN:
    """A fitted estimator."""
    from handrail.estimators import load
    from handrail.estimators.base import BNN

    model = load(path)
    if not isinstance(model, BNN):
        raise InputError(
            f"{path} holds a learnt prior, not a model. Pass it as rule_prior in Python."
        )
    return model


def check_output(output: Path, *inputs: str | Path) -> None:
    """Before any work: `output` must be writable, and must not replace what is being read."""
    if (final := output.resolve()).is_file():
        for source in inputs:
            with contextlib.suppress(OSError):  # a missing input is reported when it is read
                status = os.fstat(0) if source == "-" else Path(source).stat()
                if os.path.samestat(status, final.stat()):
                    raise InputError(
                        f"Writing {output} would replace one of the inputs. Choose another name."
                    )
    require_writable(output)


def source_of(data: str, reading: Reading) -> Source:
    """A file's name, digest and reading options. Standard input and pipes get no digest."""
    digest = sha256_of(data) if data != "-" and Path(data).is_file() else None
    name = Path(source_name(data)).name.encode(errors="backslashreplace").decode()
    return Source(name, digest, as_typed(reading))


def make_folder(folder: Path) -> None:
    """Before any work: `folder` must exist and take new files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    require_writable(folder / "results")


def open_table(model: Estimator, data: str, reading: Reading) -> RawTable:
    """A table whose header is expected to name the model's columns."""
    return RawTable.open(data, ReadOptions(**reading), model.fitted_model_.known_columns)


def challenger_columns(table: RawTable, names: Iterable[str], targets: Iterable[str]) -> list[str]:
    """The columns that `--challenger` names, in the table's spelling."""
    found = list(dict.fromkeys(table.find(name, "--challenger") for name in names))
    if clashing := match_names(targets, found):
        raise InputError(f"{next(iter(clashing))!r} is the target, so it cannot be a challenger.")
    return found


def with_target(frame: pd.DataFrame, *names: str) -> tuple[pd.DataFrame, Any]:
    """Split off the target, or the time and the event, and skip the rows that have none."""
    present, target = frame[list(names)].notna().all(axis="columns"), " and ".join(map(repr, names))
    if not present.any():
        raise InputError(f"No row has a value for the target, {target}.")
    if not present.all():
        skipped = counted(int((~present).sum()), "row")
        warn(f"Skipped {skipped} without a value for {target}.", DataWarning)
    if len(names) > 1:
        return frame[present].drop(columns=list(names)), frame.loc[present, list(names)]
    y = frame.loc[present, names[0]]
    if y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53:
        y = y.astype("int64")  # the gaps had turned class 1 into 1.0
    return frame[present].drop(columns=names[0]), y
