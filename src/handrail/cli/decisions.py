"""`handrail effects`, `handrail counterfactuals` and `handrail propose`."""

from __future__ import annotations

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from handrail.cli.inputs import check_output, open_fitted, open_table
from handrail.cli.table_options import Reading
from handrail.decisions import counterfactuals as search
from handrail.decisions import effects as averages
from handrail.decisions import proposals
from handrail.decisions.cells import with_answers
from handrail.decisions.sentences import bind_where
from handrail.errors import InputError, counted
from handrail.fitted.inputs import typed_for
from handrail.fitted.model import Estimator
from handrail.tables.csv_writer import write_rows
from handrail.tables.reading.reader import RawTable
from handrail.tables.schema import Schema, find_name, match_names
from handrail.tables.writers import rows_of, write_table


def _checked(output: Path | None, *inputs: str | Path) -> Path | None:
    if output is None or output == Path("-"):
        return None
    check_output(output, *inputs)
    return output


def _write(frame: pd.DataFrame, output: Path | None) -> None:
    blocks = [[(str(name), cells.to_numpy()) for name, cells in frame.items()]]
    if output is None:
        write_rows(sys.stdout, rows_of(blocks))
    else:
        write_table(output, blocks)


def _vary(given: list[str], schema: Schema) -> dict[str, Any]:
    """Each is COL, COL=LOW:HIGH or COL=LABEL,LABEL. A name may itself hold a sign."""
    vary: dict[str, Any] = {}
    for text in given:
        cuts = [len(text), *(place for place, sign in enumerate(text) if sign == "=")]
        cut = next((each for each in cuts if find_name(text[:each], schema.names)), cuts[-1])
        column, values = schema.columns[schema.position(text[:cut])], text[cut + 1 :]
        if column.name in vary:
            raise InputError(f"--vary names {column.name!r} twice.")
        if cut == len(text):
            vary[column.name] = None
        elif column.kind in ("category", "boolean"):
            is_one = column.kind == "category" and column.codes([values])[0] >= 0
            vary[column.name] = [values] if is_one else values.split(",")
        else:
            # A time of day has colons of its own, and as many at each end.
            parts = values.split(":")
            if (half := len(parts) // 2) * 2 != len(parts):
                raise InputError(f"--vary needs COL or COL=LOW:HIGH, not {text!r}.")
            vary[column.name] = ":".join(parts[:half]), ":".join(parts[half:])
    return vary


def _inputs(model: Estimator, table: RawTable, also: Collection[int]) -> pd.DataFrame:
    names = model.fitted_model_.schema.names
    return typed_for(model.fitted_model_, table, [names[index] for index in also])


def _as_in_file(result: pd.DataFrame, X: pd.DataFrame, table: RawTable) -> pd.DataFrame:
    """The file's columns in order, and then the answers. One that was not read, such as an ID, is
    copied as it was written.
    """
    ours = {theirs: own for own, theirs in match_names(X.columns, table.names).items()}
    read = {name: result[own] for name, own in ours.items() if result[own].notna().any()}
    columns = {
        name: read.get(name, pd.Series(table.verbatim(name), X.index, object).loc[result.index])
        for name in table.names
    }
    answers = {name: result[name].to_numpy() for name in result.columns[len(X.columns) :]}
    return with_answers(pd.DataFrame(columns), answers)


def effects(
    model_path: Path,
    data: str,
    reading: Reading,
    columns: list[str],
    level: float,
    output: Path | None,
) -> None:
    """One line for each value of each column; by default, of every input."""
    output, model = _checked(output, model_path, data), open_fitted(model_path)
    fitted = model.fitted_model_
    indices = [*map(fitted.schema.position, columns)] or sorted(fitted.needed_columns)
    X, parts = _inputs(model, open_table(model, data, reading), indices), []
    for name in (fitted.schema.names[index] for index in indices):
        found = pd.DataFrame(averages.effects(fitted, X, name, None, level))
        found.insert(0, "value", found.index.astype(object))
        found.insert(0, "column", name)
        parts.append(found)
    if not parts:
        raise InputError("This model reads no column, so none has an effect.")
    _write(pd.concat(parts, ignore_index=True), output)
    print(averages.CAUTION, file=sys.stderr)


def counterfactuals(
    model_path: Path,
    data: str,
    reading: Reading,
    goal: str,
    vary: list[str],
    where: str | None,
    cost: str | None,
    confidence: float | None,
    output: Path | None,
) -> None:
    """Every row of the table, changed where a change was found."""
    output, model = _checked(output, model_path, data), open_fitted(model_path)
    fitted = model.fitted_model_
    question = search.Question.of(fitted, goal, _vary(vary, fitted.schema), where, cost, confidence)
    X = _inputs(model, table := open_table(model, data, reading), question.columns)
    result = search.counterfactuals(fitted, X, question)
    _write(_as_in_file(result, X, table), output)
    found = int(result.iloc[:, -2].sum())
    print(f"The goal can be met in {found:,} of {counted(len(X), 'row')}.", file=sys.stderr)


def propose(
    model_path: Path,
    data: str | None,
    reading: Reading,
    n: int,
    goal: str,
    vary: list[str],
    where: str | None,
    output: Path | None,
) -> None:
    """New rows; or rows of the table of candidates."""
    output = _checked(output, model_path, *filter(None, [data]))
    fitted = (model := open_fitted(model_path)).fitted_model_
    ranges = _vary(vary, fitted.schema) or None
    if data is None:
        _write(proposals.propose(fitted, n, goal, ranges, where, None), output)
        return
    table = open_table(model, data, reading)
    X = _inputs(model, table, bind_where(where, fitted.schema).columns)
    _write(_as_in_file(proposals.propose(fitted, n, goal, ranges, where, X), X, table), output)
