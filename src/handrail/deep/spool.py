"""Rows kept in a temporary file, for a fit that reads them many times and in any order."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from handrail.deep.batches import Batch, slices


class Spool:
    """The file has no name, and the system deletes it along with this object."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        first, targets = next(rest := iter(batches)), []
        dtype = first.examples.dtype
        with tempfile.TemporaryFile() as file:
            for inputs, values in itertools.chain([first], rest):
                file.write(inputs.astype(dtype, casting="same_kind", copy=False).tobytes())
                targets.append(values)
            file.flush()
            self.targets = np.concatenate(targets)
            shape = len(self.targets), *first.examples.shape[1:]
            self.inputs = np.asarray(np.memmap(file, dtype, "r", shape=shape))

    def __len__(self) -> int:
        return len(self.targets)

    def batches(self, max_rows: int) -> Iterator[Batch]:
        """All the rows, in order."""
        return (
            Batch(self.inputs[part], self.targets[part]) for part in slices(len(self), max_rows)
        )
