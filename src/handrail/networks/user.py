"""A user's own network in the place of the perceptron."""

from __future__ import annotations

import hashlib
import math
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from handrail.arrays import Floats, Ints
from handrail.compiling import Array, compiled
from handrail.errors import InputError, counted
from handrail.frameworks import adapt
from handrail.frameworks.base import NO_LAST_LAYER, running_on
from handrail.frameworks.layers import Program
from handrail.networks.base import Network

_LOOSE_STD = 0.25
_MOST_INPUTS = 2**21
_unpickled: weakref.WeakValueDictionary[str, UserNetwork] = weakref.WeakValueDictionary()


class UserNetwork(Network):
    """Its dense and convolutional layers are learnt afresh, under the perceptron's prior.

    Nothing is known of its other arrays, such as a normalisation's scales, so their prior is
    centred on the values that they came with. Its arrays are those, and then each layer's.

    Args:
        source: Anything that `frameworks.adapt` takes.
        binary: Whether it tells two classes apart, so that two logits can become one.
    """

    def __init__(self, source: Any, inputs: int, binary: bool) -> None:
        self.source, self.inputs, self.binary = source, inputs, binary
        examples = np.cos(np.arange(4 * inputs, dtype=np.float32) ** 2 % 101).reshape(4, inputs)
        adapter = adapt(source)
        try:
            adapter.outputs(examples)
        except InputError as error:
            raise InputError(
                f"The network must take rows of {counted(inputs, 'number')}: one for each numeric "
                f"column, one for each category, and one for each column with gaps. {error}"
            ) from error
        with running_on(examples):
            self._program = program = Program(adapter.function(examples), examples[0])
        self._subtracts = binary and program.outputs == 2
        self.outputs = program.outputs - self._subtracts
        self._order = [*program.loose, *(i for layer in program.layers for i in layer.arrays)]
        self._probe_inputs = examples.T
        # Equal programs share compiled code. Layers' values are left out, since they are not used.
        held = (*program.traced.consts, *(program.function.arrays[i] for i in program.loose))
        digest = hashlib.sha256(f"{program.traced.jaxpr} {binary}".encode())
        for array in held:
            is_key = jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(array) if is_key else array).tobytes())
        self._digest = digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserNetwork) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._digest, self.source, self.inputs, self.binary)

    def __str__(self) -> str:
        return f"your own network of {sum(map(math.prod, self.shapes)):,} weights"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array."""
        return [self._program.function.arrays[index].shape for index in self._order]

    @property
    def width(self) -> int:
        """The widest output of a layer before the last."""
        hidden = [math.prod(layer.output_shape) for layer in self._program.layers[:-1]]
        return max(hidden, default=0)

    @property
    def last_layer_size(self) -> int:
        """How many weights, at the end of the flat vector, are the last layer's."""
        if not self._program.layers:
            raise InputError(NO_LAST_LAYER)
        return self._program.layers[-1].positions.size

    def _spreads(self, gain: float, of_bias: float, of_loose: float) -> list[np.ndarray]:
        each = [of_loose] * len(self._program.loose)
        for layer in self._program.layers:
            biases = len(layer.arrays) - 1
            each += [gain / math.sqrt(layer.positions.shape[1] - biases), *[of_bias] * biases]
        return [np.full(shape, spread) for shape, spread in zip(self.shapes, each, strict=True)]

    def prior_std(self, gain: float) -> list[np.ndarray]:
        """As the perceptron's, and narrow for the arrays that are in no layer."""
        return self._spreads(gain, 1.0, _LOOSE_STD)

    @property
    def prior_mean(self) -> list[np.ndarray]:
        """Zero for the layers, and their own values for the other arrays."""
        arrays, loose = self._program.function.arrays, self._program.loose
        return [arrays[index] * (index in loose) for index in self._order]

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Random offsets from the prior's mean."""
        return [rng.normal(0, spread) for spread in self._spreads(0.7, 0.4, _LOOSE_STD / 4)]

    def source_units(self) -> list[Ints]:
        """Each input of each layer after the first counts as a unit."""
        units, first = np.zeros(sum(map(math.prod, self.shapes)), int), 1
        for layer in self._program.layers[1:]:
            count = layer.positions.shape[1] - (len(layer.arrays) - 1)
            units[layer.positions[:, :count]] = first + np.arange(count)
            first += count
        return [units[self._program.positions(index)] for index in self._order]

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """Inputs x rows to outputs x rows."""
        as_given = [arrays[position] for position in np.argsort(self._order)]
        outputs = jax.vmap(self._program.function.apply, (None, 1), 1)(as_given, inputs)
        return outputs[1:] - outputs[:1] if self._subtracts else outputs

    def outline(self) -> dict[str, Any]:
        """What a file keeps of it. Outputs at made-up weights and inputs tell its architecture."""
        arrays = [
            std * np.cos(np.arange(std.size) ** 2 % 103).reshape(std.shape)
            for std in self._spreads(2.0, 1.0, 1.0)
        ]
        probe = np.nan_to_num(compiled(self.apply)(arrays, self._probe_inputs), posinf=0, neginf=0)
        return {
            "inputs": self.inputs,
            "binary": self.binary,
            "shapes": tuple(self.shapes),
            "probe": probe,
        }

    @classmethod
    def matching(
        cls, source: Any, inputs: int, binary: bool, shapes: Any, probe: Floats
    ) -> UserNetwork:
        """The network that has this outline, given again by the user."""
        if source is None:
            raise InputError(
                "it was fitted with your own network, and a model file holds no code. In Python, "
                "call handrail.load(path, network=...)."
            )
        if not 0 < inputs <= _MOST_INPUTS:
            raise ValueError("its network is malformed")
        network = cls(source, inputs, binary)
        ours = network.outline()
        if ours["shapes"] != shapes or not np.allclose(ours["probe"], probe, rtol=1e-2, atol=1e-3):
            raise InputError(
                "it was fitted with another network than this. Give one with the same layers."
            )
        return network


def _rebuilt(digest: str, *arguments: Any) -> UserNetwork:
    """Importing takes a while, and a cluster's worker unpickles one network many times."""
    network = _unpickled.get(digest) or UserNetwork(*arguments)
    _unpickled[digest] = network
    return network
