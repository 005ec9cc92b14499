"""A user's own network in the place of the perceptron."""

from __future__ import annotations

import dataclasses
import hashlib
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np

from handrail.errors import InputError, counted
from handrail.networks.base import Network
from handrail.networks.frameworks import adapt
from handrail.networks.frameworks.base import probe_values, running_on
from handrail.networks.frameworks.tracing import Program
from handrail.networks.layers import Layer
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

_MAX_INPUTS = 2**21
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
        # In float32, as in saved files: beyond 1,024 inputs that differs from `probe_values`.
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
        return f"your own network of {self.size:,} weights"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array."""
        return [self._program.function.arrays[index].shape for index in self._order]

    @cached_property
    def layers(self) -> Sequence[Layer]:
        """The program's, with positions in this network's order of arrays."""
        as_given = np.concatenate([self._program.positions(i).ravel() for i in self._order])
        moved = np.argsort(as_given)
        return [
            dataclasses.replace(
                layer,
                positions=moved[layer.positions],
                arrays=tuple(map(self._order.index, layer.arrays)),
            )
            for layer in self._program.layers
        ]

    @property
    def prior_mean(self) -> list[np.ndarray]:
        """Zero for the layers, and their own values for the other arrays."""
        arrays, loose = self._program.function.arrays, self._program.loose
        return [arrays[index] * (index in loose) for index in self._order]

    def _as_given(self, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[position] for position in np.argsort(self._order)]

    def _contrasted(self, outputs: Array) -> Array:
        return outputs[1:] - outputs[:1] if self._subtracts else outputs

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        each_row = jax.vmap(self._program.function.apply, (None, 1), 1)
        return self._contrasted(each_row(self._as_given(arrays), inputs))

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        outputs, entering = self._program.run(self._as_given(arrays), example, perturbations)
        return self._contrasted(outputs), entering

    def outline(self) -> dict[str, Any]:
        """What a file keeps of it. Outputs at made-up weights and inputs tell its architecture."""
        arrays = [std * probe_values(std.shape, 103) for std in self._stds(2.0, 1.0, 1.0)]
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
        if not 0 < inputs <= _MAX_INPUTS:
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
