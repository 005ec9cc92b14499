"""The options that say what to fit, which `fit` and `validate` share."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from handrail.cli.command import with_options_of

Weight = Annotated[
    str | None, typer.Option(metavar="COL", help="How many rows each row counts as.")
]


class Fitting(NamedTuple):
    """`roles` names columns, and `arguments` are the estimator's."""

    roles: dict[str, Any]
    rules: list[Path | str]
    task: str | None
    arguments: dict[str, Any]


def _options(
    target: Annotated[str, typer.Option(metavar="COL", help="The column to predict.")],
    rules: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file with one rule a line.")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="One rule; may be repeated.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Hide a column from the network; rules may still use it."),
    ] = None,
    use: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Use a column that looks like an ID, free text or a leak."
        ),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="Rows that share its value, such as a patient's, are not independent.",
        ),
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        typer.Option(help="By default, judged from the target."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="mclmc, sghmc, hmc, nuts, sgld, bbb, svgd, laplace, dropout, ensemble or map.",
        ),
    ] = "auto",
    conflicts: Annotated[
        Literal["keep", "drop"],
        typer.Option(help="What to do with training rows that break a rule."),
    ] = "keep",
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="The same seed gives the same model.")
    ] = 0,
    checkpoint_seconds: Annotated[
        float, typer.Option(min=0, help="How often progress is kept in MODEL.checkpoint.")
    ] = 30.0,
    time_budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Shorten the fit to about this. It is not resumable."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the chains on this Dask cluster."),
    ] = None,
    likelihood: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For a number: auto, normal, student, count, amount, proportion or mixture.",
        ),
    ] = None,
    exposure: Annotated[
        str | None,
        typer.Option(metavar="COL", help="A count or an amount is proportional to this column."),
    ] = None,
    weight: Weight = None,
    event: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="The target is a time, and this says if the event was seen then."
        ),
    ] = None,
    censored: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The value of --event for a censored row."),
    ] = None,
    cause: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL", help="Of the competing causes in --event, the one to predict."
        ),
    ] = None,
    horizon: Annotated[
        float | None,
        typer.Option(metavar="TIME", help="The time that risks are by. By default, the median."),
    ] = None,
    random: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Give each label, such as a centre, a pooled effect."),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The class that scores and reasons speak of."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Predict that class, of two, from this probability up."),
    ] = None,
) -> Fitting:
    arguments: dict[str, Any] = {
        "method": method,
        "conflicts": conflicts,
        "random_state": seed,
        "checkpoint_seconds": checkpoint_seconds,
        "time_budget": time_budget,
        "scheduler": scheduler,
    }
    for_one_task = {
        "likelihood": likelihood,
        "exposure": exposure,
        "positive_class": positive,
        "threshold": threshold,
        "censored": censored,
        "cause": cause,
        "horizon": horizon,
    }
    arguments |= {name: value for name, value in for_one_task.items() if value is not None}
    roles = {"target": target, "drop": drop or [], "use": use or [], "group": group}
    special = {"exposure": exposure, "weight": weight, "event": event, "random": random or []}
    return Fitting(roles | special, [*(rules or []), *(rule or [])], task, arguments)


fits_a_model = with_options_of(_options, "fitting")
