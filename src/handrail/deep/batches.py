"""Arrays, or an iterable of batches, as one stream of checked NumPy batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from handrail.errors import InputError
from handrail.utils.arrays import Floats

_NUMBERS_AT_ONCE = 2**21
_MAX_ROWS = 256


class Batch(NamedTuple):
    """Examples along the first axis, and their targets if there are any."""

    examples: np.ndarray
    targets: Floats


def rows_at_once(example: np.ndarray) -> int:
    """How many examples like this a batch should hold at most."""
    return min(_MAX_ROWS, _NUMBERS_AT_ONCE // max(example.size, 1))


def batch_size(max_rows: int) -> int:
    """The largest power of two up to `max_rows`, so that few shapes are compiled."""
    return 1 << max(max_rows, 1).bit_length() - 1


def slices(rows: int, max_rows: int) -> Iterator[slice]:
    """That many rows, a batch at a time."""
    size = batch_size(max_rows)
    return (slice(start, start + size) for start in range(0, rows, size))


def _numbers(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a PyTorch tensor, of a type that NumPy may lack
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{name} must hold numbers, all of one shape, as the network takes or gives them."
        ) from None


def _is_batches(X: Any, example_axes: int | None) -> bool:
    if hasattr(X, "shape") or isinstance(X, str) or not isinstance(X, Iterable):
        return False
    if not isinstance(X, list | tuple):
        return True
    if X and isinstance(X[0], list | tuple):
        return bool(X[0]) and bool(getattr(X[0][0], "shape", ()))
    return bool(X) and hasattr(X[0], "shape") and len(X[0].shape) != example_axes


def _pairs(X: Any, y: Any, labelled: bool, example_axes: int | None) -> Iterator[tuple[Any, Any]]:
    if (y is not None and isinstance(X, list | tuple)) or not _is_batches(X, example_axes):
        yield X, y
        return
    if y is not None:
        raise InputError("When X is an iterable, each batch is (inputs, targets). Leave y out.")
    for batch in X:
        is_pair = isinstance(batch, list | tuple)
        inputs, targets = (*batch, None)[:2] if is_pair else (batch, None)
        yield inputs, targets if labelled else None


def _checked(inputs: Any, targets: Any, labelled: bool) -> Batch:
    examples = _numbers(inputs, "X")
    if labelled and targets is None:
        raise InputError("y is missing. Pass it, or let each batch be (inputs, targets).")
    values = _numbers(targets, "y") if labelled else np.zeros(examples.shape[:1])
    if not examples.ndim or not values.ndim:
        raise InputError("X must hold several examples. For a Dataset, pass a DataLoader.")
    if len(values) != len(examples) or values.size != len(values):
        raise InputError(
            f"X has {len(examples):,} examples, but y has shape {values.shape}. It needs one "
            "number for each: a class's position, not a one-hot code; or a single target."
        )
    return Batch(examples, values.ravel())


class Stream:
    """It reads its source once, so that may be a generator.

    Attributes:
        floats: Whether whole numbers are converted too.
        first_targets: Those of the source's first batch; for arrays, all of them.
    """

    def __init__(
        self, X: Any, y: Any = None, *, labelled: bool, example_axes: int | None = None
    ) -> None:
        checked = (_checked(*pair, labelled) for pair in _pairs(X, y, labelled, example_axes))
        rest = (batch for batch in checked if len(batch.examples))
        if (first := next(rest, None)) is None:
            raise InputError("X holds no examples. A generator can be read only once.")
        self._batches = itertools.chain([first], rest)
        self._first, self.floats = np.array(first.examples[:4]), False
        self.first_targets = first.targets

    @property
    def first(self) -> np.ndarray:
        """A few of the first examples."""
        return self._converted(self._first, 0)

    def _converted(self, examples: np.ndarray, start: int) -> np.ndarray:
        is_whole = examples.dtype.kind in "iu" and not self.floats
        if is_whole and np.any(examples != examples.astype(np.int32)):
            raise InputError("X holds a whole number of more than 32 bits, which can be no id.")
        with np.errstate(over="ignore"):
            examples = examples.astype(np.int32 if is_whole else np.float32)
        if not (finite := np.isfinite(examples.reshape(len(examples), -1)).all(axis=1)).all():
            raise InputError(
                f"Example {start + int(finite.argmin()) + 1:,} of X holds a NaN or an infinity. "
                "Mend it, or leave it out."
            )
        return examples

    def batches(self, max_rows: int = _MAX_ROWS) -> Iterator[Batch]:
        """Batches of one size, a power of two, whatever the source's were; then the rest."""
        size, start = batch_size(min(max_rows, rows_at_once(self._first[0]))), 0
        waiting: list[Batch] = []
        for examples, targets in self._batches:
            if examples.shape[1:] != self._first.shape[1:]:
                raise InputError(
                    f"X holds examples of shapes {self._first.shape[1:]} and {examples.shape[1:]}. "
                    "Resize them to one."
                )
            while len(examples):
                room = size - start % size
                waiting.append(Batch(self._converted(examples[:room], start), targets[:room]))
                start += len(waiting[-1].targets)
                examples, targets = examples[room:], targets[room:]
                if start % size == 0:
                    yield _joined(waiting)
                    waiting = []
        if waiting:
            yield _joined(waiting)


def _joined(parts: list[Batch]) -> Batch:
    examples, targets = map(np.concatenate, zip(*parts, strict=True))
    return Batch(examples, targets.astype(float))
