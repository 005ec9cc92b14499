"""`handrail rules`."""

from __future__ import annotations

import contextlib
import json
import sys

from handrail.cli.console import aligned, say
from handrail.cli.fit_options import Fitting
from handrail.cli.table_options import Reading
from handrail.cli.training_table import read_training_table


def run(data: str, reading: Reading, fitting: Fitting, as_json: bool) -> None:
    """Print each rule as it is understood, with the rows that meet it and break it."""
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        model, X, y, *_ = read_training_table(data, reading, fitting)
    found = model.check_rules(X, y).to_dict("records")
    if as_json:
        say(json.dumps(found, indent=2))
        return
    lines = [
        (
            each["standard_form"],
            "hard" if each["hard"] else "audited",
            f"{each['rows']:,}",
            f"{each['conflicts']:,}",
        )
        for each in found
    ]
    header = "Rule, as it is understood", "Promise", "Rows that meet it", "Rows that break it"
    say(f"\n{aligned([header, *lines])}" if lines else "No rule was given. Use --rules or --rule.")
