"""What the package needs of a user's network."""

from __future__ import annotations

import contextlib
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.errors import HandrailError, InputError
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array

NO_LAST_LAYER = (
    "The network does not end in a linear layer. Have it return that layer's outputs (for classes, "
    "the logits), or use weights='all'."
)


@dataclass(frozen=True, eq=False)
class Function:
    """A network in JAX: `apply(arrays, one example)` is a vector, and `arrays` are its weights."""

    apply: Callable[[Sequence[Array], Array], Array]
    arrays: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class LastLayer:
    """A network's final linear map.

    Attributes:
        matrix: Outputs x features; a bias is one more column.
        run: Some examples to what enters the layer, and to the network's own outputs.
    """

    matrix: Floats
    run: Callable[[np.ndarray], tuple[Floats, Floats]]


class Adapter(ABC):
    """A network in inference mode. Examples run along the first axis; results are 2-D."""

    @abstractmethod
    def state(self) -> Iterator[np.ndarray]:
        """Every array that it holds: its weights, and such statistics as batch normalisation's."""

    @abstractmethod
    def outputs(self, examples: np.ndarray, dropout_seed: int | None = None) -> Floats:
        """With a seed, its dropout layers are on, and every row gets the same masks."""

    @abstractmethod
    def function(self, examples: np.ndarray) -> Function:
        """The network as a JAX function, for inputs like these."""

    @abstractmethod
    def last_layer(self, examples: np.ndarray) -> LastLayer:
        """The last linear layer that it runs on inputs like these."""

    def fingerprint(self) -> str:
        """A digest of its state."""
        digest = hashlib.sha256()
        for array in self.state():
            digest.update(str(array.shape).encode())
            digest.update(np.ascontiguousarray(array, "<f4").tobytes())
        return digest.hexdigest()


@contextlib.contextmanager
def running_on(examples: np.ndarray) -> Iterator[None]:
    """Say which inputs a network failed on, since its own error seldom does."""
    try:
        yield
    except (HandrailError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"The network failed on examples of shape {examples.shape[1:]} and type "
            f"{examples.dtype} ({type(error).__name__}: {str(error)[:300]})"
        ) from error


def one_output(result: Any) -> Any:
    """The array in what a network returned. Classifiers from `transformers` call it `logits`."""
    result = getattr(result, "logits", result)
    if not hasattr(result, "shape"):
        raise InputError(
            f"The network returns a {type(result).__name__}. Wrap it so that it returns one array."
        )
    return result


def probe_values(shape: tuple[int, ...], modulus: int = 101) -> Floats:
    """Made-up numbers, the same in every release. A file knows a network by its outputs at them."""
    return np.cos(np.arange(math.prod(shape)) ** 2 % modulus).reshape(shape)
