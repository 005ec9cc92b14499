"""Reading the columns that a fitted model needs from a table."""

from __future__ import annotations

from collections.abc import Collection

import pandas as pd

from handrail.fitted.model import FittedModel
from handrail.tables.reading.reader import RawTable
from handrail.tables.schema import match_names


def typed_for(
    fitted: FittedModel, table: RawTable, also: Collection[str | None] = ()
) -> pd.DataFrame:
    """Only the columns that are needed, so that a fault in another one does not matter."""
    names = fitted.schema.names
    wanted = [names[index] for index in fitted.needed_columns]
    wanted += filter(None, [*also, fitted.group_column, fitted.training.grouped_by])
    found = match_names(dict.fromkeys(wanted), table.names)
    frame = table.frame(set(found.values()), fitted.known_columns)
    # The others stay as empty columns, so that a misspelt name can be pointed out.
    spare = [name for name in table.names if name not in found.values() and name not in names]
    return frame.rename(columns={theirs: ours for ours, theirs in found.items()}).reindex(
        columns=[*found, *spare]
    )
