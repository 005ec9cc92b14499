"""What is known of each row's outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from handrail.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Targets:
    """Every array is (rows,).

    Attributes:
        values: Numbers in the user's units, or the codes of classes.
        sample_weight: How many rows each counts as; None counts each once.
        extras: By name, further numbers that a family reads, such as whether a time is censored.
    """

    values: Floats
    sample_weight: Floats | None = None
    extras: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> Targets:
        return Targets(
            self.values[rows],
            None if self.sample_weight is None else self.sample_weight[rows],
            {name: numbers[rows] for name, numbers in self.extras.items()},
        )

    @classmethod
    def joined(cls, parts: Sequence[Targets]) -> Targets:
        """Blocks of the same kind, one after another."""
        weights = [part.sample_weight for part in parts if part.sample_weight is not None]
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate(weights) if weights else None,
            {name: np.concatenate([p.extras[name] for p in parts]) for name in parts[0].extras},
        )

    @property
    def weight(self) -> Floats:
        """`sample_weight`, or ones."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def with_extras(self, **extras: Floats) -> Targets:
        """A copy with further numbers for each row."""
        return Targets(self.values, self.sample_weight, {**self.extras, **extras})

    @property
    def codes(self) -> np.ndarray:
        """The values as positions among the classes."""
        return self.values.astype(int)
