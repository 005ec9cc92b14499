"""Telling when a row is unlike the training rows, without keeping any of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats

_MAX_COLUMNS = 300
_MAX_ROWS = 50_000
_RIDGE = 0.01  # keeps columns that move together in training from making any slip look huge
_ROOM = 1.5  # times the training rows' 99th percentile


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Two tests on the numeric columns: each one's range, and the Mahalanobis distance of all."""

    columns: tuple[int, ...]
    mean: Floats
    whitening: Floats
    limit: float
    range_margin: float = 0.25  # how far past its range a value may lie, as a share of the range

    @classmethod
    def of(cls, schema: Schema, columns: list[int], rows: Floats) -> Familiarity:
        """Summarise the training rows."""
        varying = [
            c
            for c in columns
            if schema.columns[c].kind == "number"
            and schema.columns[c].high - schema.columns[c].low > 1e-150
        ]
        # A rare 0/1 value is far from its mean, and yet nothing new.
        chosen = [
            c
            for c in varying
            if not (schema.columns[c].whole and schema.columns[c].high - schema.columns[c].low == 1)
        ]
        values = rows[:: -(-len(rows) // _MAX_ROWS), chosen[:_MAX_COLUMNS]]
        present = ~np.isnan(values)
        mean = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
        centred = np.where(present, values - mean, 0)
        std = np.where(centred.std(axis=0) > 0, centred.std(axis=0), 1)
        spreads, axes = np.linalg.eigh(
            (centred / std).T @ (centred / std) / len(values) + _RIDGE * np.eye(len(std))
        )
        whitening = axes / np.sqrt(spreads) / std[:, None]
        distance = ((centred @ whitening) ** 2).sum(axis=1)
        # A training row has pulled the covariance toward itself; a new row has not.
        left_out = distance / np.maximum(1 - distance / len(values), 1e-6)
        return cls(
            tuple(chosen[:_MAX_COLUMNS]),
            mean,
            whitening,
            _ROOM * float(np.quantile(left_out, 0.99)),
        )

    def doubts(
        self, schema: Schema, columns: list[int], rows: Floats
    ) -> Iterator[tuple[str, Bools]]:
        """Each reason in words, with the rows that it applies to."""
        beyond = np.zeros(len(rows), bool)
        for index in columns:
            column, values = schema.columns[index], rows[:, index]
            room = self.range_margin * (column.high - column.low)
            if column.kind != "category" and np.any(
                outside := (values < column.low - room) | (values > column.high + room)
            ):
                beyond |= outside
                yield (
                    f"{column.name} is far outside its training range ({column.summary})",
                    outside,
                )
        centred = np.clip(np.nan_to_num(rows[:, list(self.columns)] - self.mean), -1e100, 1e100)
        unusual = (((centred @ self.whitening) ** 2).sum(axis=1) > self.limit) & ~beyond
        if unusual.any():
            share = centred * (centred @ self.whitening @ self.whitening.T)
            culprit = share.argmax(axis=1)
            for position in np.unique(culprit[unusual]):
                name = schema.columns[self.columns[position]].name
                yield (
                    f"{name} is unusual beside the row's other values",
                    unusual & (culprit == position),
                )
