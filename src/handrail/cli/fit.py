"""`handrail fit`."""

from __future__ import annotations

import sys
from pathlib import Path

from handrail.cli.console import aligned, say
from handrail.cli.fit_options import Fitting
from handrail.cli.inputs import check_output, source_of
from handrail.cli.table_options import Reading
from handrail.cli.training_table import read_training_table
from handrail.utils.files import is_stream


def run(data: str, reading: Reading, fitting: Fitting, output: Path) -> None:
    """Say how the table was read, fit, and save."""
    check_output(output, data, *(source for source in fitting.rules if isinstance(source, Path)))
    model, X, y, groups, weights, *_ = read_training_table(data, reading, fitting)
    source = source_of(data, reading)
    if not is_stream(output) and model.time_budget is None:
        model.set_params(checkpoint=(checkpoint := output.with_name(f"{output.name}.checkpoint")))
        if checkpoint.exists():
            say(f"Found {checkpoint}: resuming if it is from this fit.", sys.stderr)
    sys.stdout.flush()
    model._fit_and_save(output, source, X, y, groups=groups, sample_weight=weights)  # noqa: SLF001
    family = model.fitted_model_.family
    if rules := model.fitted_model_.rules.rules:
        say("Rules, as they were understood:")
        say(
            aligned(
                [(rule.standard_form, str(model.fitted_model_.promise(rule))) for rule in rules]
            )
        )
    say(f"Likelihood: {family.name}, {family.description}.")
    if groups is not None:
        say(
            f"With these groups, a row counts for {model.likelihood_power_:.2g} of an "
            "independent one."
        )
    say(f"{model.diagnose()}\nSaved {output}")
