"""The options of the commands that write a report."""

from typing import Annotated, NamedTuple

import typer

from handrail.cli.command import with_options_of
from handrail.errors import InputError


class Reporting(NamedTuple):
    """`challengers` are names of columns, and `command` is the whole one as it was typed."""

    challengers: list[str]
    about: dict[str, str]
    command: str


def _options(
    context: typer.Context,
    challenger: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Another model's predictions; may be repeated."),
    ] = None,
    about: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=TEXT", help="For the report's head, such as Purpose or title."),
    ] = None,
) -> Reporting:
    texts = {}
    for key, sign, text in (each.partition("=") for each in about or ()):
        if not (sign and key.strip()):
            raise InputError(f"--about needs KEY=TEXT, not {key + sign + text!r}.")
        if key in texts:
            raise InputError(f"--about names {key!r} twice.")
        texts[key] = text
    return Reporting(challenger or [], texts, context.meta["command"])


writes_a_report = with_options_of(_options, "reporting")
