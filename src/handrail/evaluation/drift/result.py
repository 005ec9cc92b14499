"""What a comparison with the training table found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from handrail.errors import counted, listing


@dataclass(frozen=True, eq=False)
class Drift:
    """`table` is what `BNN.drift` returns. `notes` say what could not be checked."""

    table: pd.DataFrame
    rows: int
    notes: tuple[str, ...]

    @property
    def drifted(self) -> list[str]:
        """The names of the lines that are flagged."""
        return list(self.table.index[self.table["drifted"]])

    @property
    def headline(self) -> str:
        """The result in a sentence."""
        rows = counted(self.rows, "row")
        if self.drifted:
            return f"Drift was found in {listing(self.drifted)}, from {rows}."
        return f"No drift was found in {rows}."

    @property
    def worst_first(self) -> pd.DataFrame:
        """The flagged lines, and then the others, each by their stability index."""
        return self.table.sort_values(["drifted", "psi"], ascending=False)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        plain = self.table.astype(object).where(self.table.notna(), None)
        return {
            "drifted": bool(self.drifted),
            "rows": self.rows,
            "columns": plain.to_dict("index"),
            "notes": list(self.notes),
        }
