"""What a model predicts, and how a table records it."""

from __future__ import annotations

from dataclasses import dataclass

from handrail.tables.columns import Column
from handrail.tables.labels import Label


@dataclass(frozen=True)
class Outcome:
    """It is stored with the model, so nothing is inferred from a column when the model is used.

    Attributes:
        task: The `name` of a `Task`.
        target: What rules speak of: the number, the class, or the risk of the event.
        columns: The columns of `y`. For a risk they are the time's and the event's.
        censored: The event column's label for a censored row, if the user gave it.
        causes: Its labels for competing events, with the one that `target` is the risk of first.
        horizon: The time by which the risk is meant, if the user gave it.
        ends: The least and the greatest value that rules allow a number in every row, if any.
    """

    task: str
    target: Column
    columns: tuple[str, ...]
    censored: Label | None = None
    causes: tuple[Label, ...] = ()
    horizon: float | None = None
    ends: tuple[float | None, ...] = (None, None)

    @classmethod
    def of(cls, target: Column) -> Outcome:
        """The outcome that one column of numbers or classes records."""
        return cls("classification" if target.categories else "regression", target, (target.name,))

    @property
    def is_observed(self) -> bool:
        """Whether `y` holds the target itself, which it does not for a risk."""
        return self.columns == (self.target.name,)
