"""The commands and their options."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

import handrail
from handrail.cli import console
from handrail.cli.cache import use_cache
from handrail.cli.command import Command
from handrail.cli.fit_options import Fitting, Weight, fits_a_model
from handrail.cli.report_options import Reporting, writes_a_report
from handrail.cli.table_options import Reading, reads_a_table

app = typer.Typer(
    help="Bayesian neural networks that obey your rules and say how sure they are.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # brackets in users' text stay brackets
)

_DATA_HELP = "CSV, TSV, xlsx, Parquet, JSON or JSON Lines, gzipped or not; - for standard input."
DataFile = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A file that `handrail fit` wrote.")
]
NewModelFile = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Folder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
]
OptionalData = Annotated[str | None, typer.Argument(metavar="[DATA]", help=_DATA_HELP)]
TableFile = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="CSV; or .jsonl, .json or .parquet. By default, CSV on standard output.",
    ),
]
_VARY = typer.Option(
    metavar="COL[=LOW:HIGH]", help="A column that may change, or COL=LABEL,LABEL; may be repeated."
)
Where = Annotated[
    str | None, typer.Option(metavar="TEXT", help="A condition that each answer must meet.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Level = Annotated[float, typer.Option(help="The probability that an interval holds the target.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"handrail {handrail.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


@app.command(cls=Command)
def demo(output: Folder = Path("handrail-demo")) -> None:
    """Fit a real table with rules, and show the results. It needs no network."""
    from handrail.cli import demo

    demo.run(output)


@app.command(cls=Command)
@reads_a_table
@fits_a_model
def rules(data: DataFile, reading: Reading, fitting: Fitting, as_json: AsJson = False) -> None:
    """Show how each rule is understood. It counts the rows that meet and break it."""
    from handrail.cli import rules as command

    command.run(data, reading, fitting, as_json)


@app.command(cls=Command)
@reads_a_table
@fits_a_model
def fit(data: DataFile, output: NewModelFile, reading: Reading, fitting: Fitting) -> None:
    """Fit a model to a table. If a long fit is interrupted, the same command resumes it."""
    from handrail.cli import fit as command

    command.run(data, reading, fitting, output)


@app.command(cls=Command)
@reads_a_table
@fits_a_model
@writes_a_report
def validate(
    data: DataFile,
    reading: Reading,
    fitting: Fitting,
    reporting: Reporting,
    folds: Annotated[int, typer.Option(min=1, metavar="N", help="How many folds.")] = 5,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Also check each group of this column.")
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Predict each fold from the rows that are earlier in it."),
    ] = None,
    each_rule: Annotated[
        bool, typer.Option("--each-rule", help="Measure what each rule gains. It takes longer.")
    ] = False,
    as_json: AsJson = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="REPORT", help="The HTML file to write."),
    ] = None,
) -> None:
    """Cross-validate a model beside simpler ones. Exits 1 if the verdict is a failure."""
    from handrail.cli import validate as command

    if not command.run(
        data, reading, fitting, reporting, folds, by, time, each_rule, as_json, output
    ):
        raise typer.Exit(1)


@app.command(cls=Command)
@reads_a_table
def predict(
    model: ModelFile,
    data: DataFile,
    reading: Reading,
    output: TableFile = None,
    level: Level = 0.9,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy a column to the output; may be repeated."),
    ] = None,
    at: Annotated[
        list[float] | None,
        typer.Option(
            min=0, metavar="TIME", help="For survival: the risk by then; may be repeated."
        ),
    ] = None,
    above: Annotated[
        list[float] | None,
        typer.Option(
            metavar="VALUE", help="For a number: the chance of exceeding it; may be repeated."
        ),
    ] = None,
    cost: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=COST", help="The cost of missing a class; may be repeated."),
    ] = None,
    reasons: Annotated[
        int, typer.Option(min=0, metavar="N", help="Write each row's N main reasons in words.")
    ] = 0,
    direction: Annotated[
        Literal["up", "down"] | None,
        typer.Option(help="Give only the reasons that push this way."),
    ] = None,
) -> None:
    """Write one prediction for each row, in order."""
    from handrail.cli import predict as command

    points = {"--at": at or [], "--above": above or []}
    command.run(
        model, data, reading, output, level, keep or [], points, cost or [], reasons, direction
    )


@app.command(cls=Command)
@reads_a_table
def effects(
    model: ModelFile,
    data: DataFile,
    reading: Reading,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="By default, every input; may be repeated."),
    ] = None,
    level: Annotated[float, typer.Option(help="The probability of the intervals.")] = 0.95,
    output: TableFile = None,
) -> None:
    """Write a column's effect. It is the average prediction if every row had each value."""
    from handrail.cli import decisions

    decisions.effects(model, data, reading, column or [], level, output)


@app.command(cls=Command)
@reads_a_table
def counterfactuals(
    model: ModelFile,
    data: DataFile,
    reading: Reading,
    goal: Annotated[str, typer.Option(metavar="TEXT", help="Such as 'P(bad) <= 0.2'.")],
    vary: Annotated[list[str], _VARY],
    where: Where = None,
    cost: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="What to minimise. By default, the size of the change."),
    ] = None,
    confidence: Annotated[
        float | None,
        typer.Option(metavar="P", help="The chance with which a number must meet the goal."),
    ] = None,
    output: TableFile = None,
) -> None:
    """Write each row with the least change that meets a goal."""
    from handrail.cli import decisions

    decisions.counterfactuals(model, data, reading, goal, vary, where, cost, confidence, output)


@app.command(cls=Command)
@reads_a_table
def propose(
    model: ModelFile,
    reading: Reading,
    data: Annotated[
        str | None, typer.Argument(metavar="[CANDIDATES]", help="A table of rows to choose from.")
    ] = None,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many rows.")] = 5,
    goal: Annotated[
        Literal["maximize", "minimize", "explore"], typer.Option(help="What the rows are for.")
    ] = "maximize",
    vary: Annotated[list[str] | None, _VARY] = None,
    where: Where = None,
    output: TableFile = None,
) -> None:
    """Write the rows to try next."""
    from handrail.cli import decisions

    decisions.propose(model, data, reading, n, goal, vary or [], where, output)


@app.command(cls=Command)
@reads_a_table
def evaluate(
    model: ModelFile,
    data: DataFile,
    reading: Reading,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Also score each group of this column.")
    ] = None,
    level: Level = 0.9,
    as_json: AsJson = False,
    weight: Weight = None,
    at: Annotated[
        float | None, typer.Option(metavar="TIME", help="For survival: score the risk by then.")
    ] = None,
) -> None:
    """Score a model on rows that it was not fitted to."""
    from handrail.cli import checks

    checks.evaluate(model, data, reading, by, level, as_json, weight, at)


@app.command(cls=Command)
@reads_a_table
def audit(
    model: ModelFile,
    reading: Reading,
    data: OptionalData = None,
    as_json: AsJson = False,
    weight: Weight = None,
) -> None:
    """Check that each rule holds. It tries new points, your rows and a search. Exits 1 if not."""
    from handrail.cli import checks

    if not checks.audit(model, data, reading, as_json, weight):
        raise typer.Exit(1)


@app.command(cls=Command)
@reads_a_table
def suggest(model: ModelFile, data: DataFile, reading: Reading, as_json: AsJson = False) -> None:
    """Print rules that the data support. Each comes with its evidence."""
    from handrail.cli import checks

    checks.suggest(model, data, reading, as_json)


@app.command(cls=Command)
@reads_a_table
def drift(
    model: ModelFile,
    data: DataFile,
    reading: Reading,
    as_json: AsJson = False,
    weight: Weight = None,
) -> None:
    """Compare new rows with the training rows. It needs no targets. Exits 1 if there is drift."""
    from handrail.cli import drift as command

    if command.run(model, data, reading, as_json, weight):
        raise typer.Exit(1)


@app.command(cls=Command)
@reads_a_table
def calibrate(
    model: ModelFile,
    data: DataFile,
    output: NewModelFile,
    reading: Reading,
    by: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Give each of its groups the coverage; or 'class'."),
    ] = None,
    max_error: Annotated[
        float | None,
        typer.Option(metavar="E", help="Refer enough rows to keep the error of the rest below E."),
    ] = None,
    confidence: Annotated[float, typer.Option(help="With which --max-error is to hold.")] = 0.95,
    weight: Weight = None,
) -> None:
    """Correct a model's level and confidence. Give rows that it was not fitted to."""
    from handrail.cli import checks

    checks.calibrate(model, data, reading, by, max_error, confidence, output, weight)


@app.command(cls=Command)
@reads_a_table
@writes_a_report
def report(
    model: ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")
    ],
    reading: Reading,
    reporting: Reporting,
    data: OptionalData = None,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Also score each group of this column.")
    ] = None,
    weight: Weight = None,
) -> None:
    """Write one HTML file for a reviewer. Give held-out rows, if you have them."""
    from handrail.cli import checks

    checks.report(model, data, reading, reporting, by, output, weight)


@app.command(cls=Command)
def serve(
    model: ModelFile,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The default is this machine alone.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
) -> None:
    """Serve a calculator and a JSON endpoint. Stop it with Ctrl-C."""
    from handrail.cli import serve as command

    command.run(model, host, port)


@app.command(cls=Command)
def export(
    model: ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")
    ],
) -> None:
    """Write the model and its rules as one ONNX file. It is first checked against Python."""
    from handrail.cli import export as command

    command.run(model, output)


@app.command(cls=Command)
def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="all, narrow-band, three-classes, same-sign, two-modes, fair-hiring, "
            "noisy-cosine, cubic, error-bound, recidivism or clinical.",
        ),
    ],
    output: Folder,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help=("For recidivism or clinical; may be repeated.")),
    ] = None,
) -> None:
    """Run the thesis's experiments. It writes their figures and results.json."""
    from handrail.cli import reproduce as command

    command.run(name, data or [], output)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit: 0 done, 1 a check did not pass, 2 bad input."""
    use_cache()
    with console.reporting():
        app(arguments, prog_name="handrail")
