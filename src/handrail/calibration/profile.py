"""The summaries of the training table that new rows are compared with, to find drift."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from handrail.calibration.histogram import Histogram
from handrail.calibration.links import Link
from handrail.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Profile:
    """It holds counts and correlations, and no row's own values.

    Attributes:
        columns: One for each of the schema's; None for a column that nothing reads.
        predictions: Of a sample of the training rows, before the guard and any calibration.
        referred: The share of that sample that would be referred.
    """

    columns: Sequence[Histogram | None]
    links: Sequence[Link]
    predictions: Histogram
    referred: float

    def fits(self, schema: Schema) -> bool:
        """Whether a file's profile is one of these columns."""
        if len(self.columns) != len(schema.columns):
            return False
        for column, histogram in zip(schema.columns, self.columns, strict=True):
            if (histogram is None) != (column.kind == "unused"):
                return False
            if histogram is not None and not histogram.is_sound(len(column.categories)):
                return False
        bins_of = {i: len(each.counts) for i, each in enumerate(self.columns) if each is not None}
        return (
            all(0 <= link.label < bins_of.get(link.column, 0) for link in self.links)
            and all(link.other in bins_of and abs(link.correlation) <= 1 for link in self.links)
            and self.predictions.is_sound()
            and 0 <= self.referred <= 1
        )
