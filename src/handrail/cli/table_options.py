"""The options of every command that reads a table, declared once."""

import shlex
from typing import Annotated, Any, Literal

import typer

from handrail.cli.command import with_options_of

Reading = dict[str, Any]  # the arguments of ReadOptions, which cannot be imported without pandas


def _options(
    sep: Annotated[str | None, typer.Option(help="The separator, or 'tab'.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The text encoding, such as cp1250.")] = None,
    header_line: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The line with the column names.")
    ] = None,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="There are no names: call the columns x0, x1, ...")
    ] = False,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 01/02/2024.")
    ] = None,
    bad_lines: Annotated[
        Literal["error", "skip", "pad"], typer.Option(help="For lines of the wrong length.")
    ] = "error",
    missing: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Text that means a missing value.")
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Read a column as labels, exactly as written."),
    ] = None,
    number: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Read a column as numbers, even if it looks like codes."),
    ] = None,
) -> Reading:
    return {
        "sep": sep,
        "decimal": decimal,
        "encoding": encoding,
        "header_line": 0 if no_header else header_line,
        "sheet": sheet,
        "date_order": date_order,
        "bad_lines": bad_lines,
        "missing": tuple(missing or ()),
        "text": tuple(text or ()),
        "numbers": tuple(number or ()),
    }


def as_typed(reading: Reading) -> str:
    """The options that were given, as a shell would take them."""
    words = ["--no-header"] * (reading["header_line"] == 0)
    for name, value in reading.items():
        option = "--number" if name == "numbers" else f"--{name.replace('_', '-')}"
        if value and value != _options()[name]:
            words += [f"{option}={each}" for each in (value if type(value) is tuple else [value])]
    return shlex.join(words)


reads_a_table = with_options_of(_options, "reading")
