"""`handrail validate`."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path

from handrail.cli.console import say
from handrail.cli.fit_options import Fitting
from handrail.cli.inputs import check_output, source_of
from handrail.cli.report_options import Reporting
from handrail.cli.table_options import Reading
from handrail.cli.training_table import read_training_table
from handrail.errors import InputError
from handrail.evaluation.report.cover import Cover
from handrail.evaluation.validation import validate


def run(
    data: str,
    reading: Reading,
    fitting: Fitting,
    reporting: Reporting,
    folds: int,
    by: str | None,
    time: str | None,
    each_rule: bool,
    as_json: bool,
    output: Path | None,
) -> bool:
    """Print the scores and the verdict, and return whether that is not a failure."""
    if output is None and reporting.about:
        raise InputError("--about is for the report, so it needs -o.")
    if output is not None:
        check_output(
            output, data, *(source for source in fitting.rules if isinstance(source, Path))
        )
    aside = sys.stderr if as_json else sys.stdout
    with contextlib.redirect_stdout(aside):
        model, X, y, groups, weights, beside, rivals = read_training_table(
            data, reading, fitting, reporting.challengers, by=by, time=time
        )
    aside.flush()
    source = None if output is None else source_of(data, reading)  # before the file can change
    found = validate(
        model,
        X,
        y,
        folds,
        groups,
        sample_weight=weights,
        each_rule=each_rule,
        challengers=rivals,
        **beside,
    )
    say(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else f"\n{found}")
    if output is not None:
        cover = Cover.of(reporting.about, source, reporting.command)
        found._report(output, cover)  # noqa: SLF001
        say(f"Wrote {output}", aside)
    return found.verdict.level != "fail"
