"""Finding a JAX function's dense and convolutional layers, whichever library built it.

A layer is a product or a convolution in the traced program with an operand that is a weight array,
perhaps rearranged, and used nowhere else. Its bias is an array that is added straight afterwards.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from handrail.networks.frameworks.base import Function
from handrail.networks.frameworks.windows import windows
from handrail.networks.layers import Layer, arrays_outside
from handrail.utils.arrays import Ints
from handrail.utils.jit import Array

_FEW_CHANNELS = 16


@dataclass(frozen=True, eq=False)
class TracedLayer(Layer):
    """A layer of a traced program.

    Attributes:
        input_side: Which of the equation's operands is not the weights.
        unit_axes: The axes of the equation's output that run over units.
    """

    equation: Any
    positions: Ints
    arrays: tuple[int, ...]
    input_side: int
    unit_axes: tuple[int, ...]

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of the equation's output."""
        return tuple(self.equation.outvars[0].aval.shape)

    def by_unit(self, output: Array) -> Array:
        """Something shaped like the equation's output, as places x units."""
        return _as_matrix(output, self.unit_axes)

    def by_input(self, operand: Array) -> Array:
        """What the matrix is applied to, as places x inputs."""
        ones = [(0, 0), (0, len(self.arrays) - 1)]
        return jnp.pad(self._patches(operand), ones, constant_values=1)

    @property
    def is_thin_convolution(self) -> bool:
        """Whether it has too few input channels to fill a vector register."""
        if self.equation.primitive.name == "dot_general":
            return False
        channel = self.equation.params["dimension_numbers"][0][1]
        return bool(self.equation.invars[0].aval.shape[channel] < _FEW_CHANNELS)

    def as_product(self, image: Array, kernel: Array) -> Array:
        """A convolution's output, as one matrix product."""
        _, (_, channel, *space), (batch, unit, *places) = self.equation.params["dimension_numbers"]
        product = self._patches(image) @ _as_matrix(kernel, (*space, channel)).T
        order = batch, *places, unit
        shaped = product.reshape([self.output_shape[axis] for axis in order])
        return shaped.transpose(np.argsort(order).tolist())

    def _patches(self, operand: Array) -> Array:
        settings = self.equation.params
        if self.equation.primitive.name == "dot_general":
            return _as_matrix(operand, settings["dimension_numbers"][0][self.input_side])
        (batch, channel, *space), kernel_axes, _ = settings["dimension_numbers"]
        kernel = [self.equation.invars[1].aval.shape[axis] for axis in kernel_axes[2:]]
        image = jnp.pad(
            operand.transpose(batch, *space, channel), [(0, 0), *settings["padding"], (0, 0)]
        )
        geometry = zip(kernel, settings["window_strides"], settings["rhs_dilation"], strict=True)
        # An axis at a time takes far fewer slices than every offset at once.
        for axis, (width, stride, gap) in reversed(list(enumerate(geometry, 1))):
            image = jnp.concatenate(windows(image, axis, [width], [stride], [gap]), axis=-1)
        return image.reshape(self.places, -1)


def _as_matrix(array: Any, column_axes: Sequence[int]) -> Any:
    others = [axis for axis in range(array.ndim) if axis not in column_axes]
    columns = math.prod(array.shape[axis] for axis in column_axes)
    return array.transpose(*others, *column_axes).reshape(-1, columns)


def _rearranged(equation: Any, labels: Ints) -> Ints | None:
    """Where an equation puts each labelled entry; None if it does more than move them."""
    name, shape = equation.primitive.name, equation.outvars[0].aval.shape
    if name == "transpose":
        return labels.transpose(equation.params["permutation"])
    if name == "broadcast_in_dim":
        sizes = dict(zip(equation.params["broadcast_dimensions"], labels.shape, strict=True))
        return np.broadcast_to(labels.reshape([sizes.get(i, 1) for i in range(len(shape))]), shape)
    if name == "reshape" and equation.params["dimensions"] is None:
        return labels.reshape(shape)
    return labels.reshape(shape) if name in ("squeeze", "convert_element_type", "copy") else None


class Program:
    """A function traced for one shape of example. It is `Layered`.

    Attributes:
        layers: In the order in which they run.
        loose: The arrays that are in no layer, such as a normalisation's scales.
    """

    def __init__(self, function: Function, example: np.ndarray) -> None:
        self.function = function
        # Without this, a jitted function would be one equation.
        with jax.enable_x64(False), jax.disable_jit():
            self.traced = jax.make_jaxpr(function.apply)(function.arrays, example)
        graph = self.traced.jaxpr
        self._users: dict[Any, list[Any]] = collections.defaultdict(list)
        for user in (*graph.eqns, None):
            for variable in graph.outvars if user is None else user.invars:
                if not isinstance(variable, Literal):
                    self._users[variable].append(user)
        self._starts = np.cumsum([0, *(array.size for array in function.arrays)])
        self._weights = {}
        for index, variable in enumerate(graph.invars[:-1]):
            variable, positions = self._followed(variable, self.positions(index))
            if len(self._users[variable]) == 1:
                self._weights[variable] = index, positions
        self.layers = [layer for equation in graph.eqns if (layer := self._layer(equation))]
        self.loose = arrays_outside(self.layers, len(function.arrays))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array."""
        return [array.shape for array in self.function.arrays]

    @property
    def outputs(self) -> int:
        """The length of the function's result."""
        return math.prod(self.traced.out_avals[0].shape)

    def positions(self, index: int) -> Ints:
        """Where an array's entries are in the flattened arrays."""
        return np.arange(*self._starts[index : index + 2]).reshape(
            self.function.arrays[index].shape
        )

    def split(self, flat: Array) -> list[Array]:
        """The inverse of flattening the arrays."""
        ends = zip(self._starts[:-1], self._starts[1:], self.function.arrays, strict=True)
        return [flat[start:stop].reshape(array.shape) for start, stop, array in ends]

    def _followed(self, variable: Any, labels: Ints) -> tuple[Any, Ints]:
        """Follow a value for as long as all that is done with it is to rearrange it."""
        while len(self._users[variable]) == 1 and (user := self._users[variable][0]):
            if not user.outvars or (moved := _rearranged(user, labels)) is None:
                break
            variable, labels = user.outvars[0], moved
        return variable, labels

    def _weight_sides(self, equation: Any) -> list[int]:
        return [
            side
            for side, variable in enumerate(equation.invars)
            if not isinstance(variable, Literal) and variable in self._weights
        ]

    def _layer(self, equation: Any) -> TracedLayer | None:
        if len(sides := self._weight_sides(equation)) != 1:
            return None
        index, positions = self._weights[equation.invars[sides[0]]]
        settings, shape = equation.params, equation.outvars[0].aval.shape
        if equation.primitive.name == "dot_general" and not settings["dimension_numbers"][1][0]:
            summed = settings["dimension_numbers"][0][sides[0]]
            free = positions.ndim - len(summed)
            unit_axes = tuple(range(len(shape) - free, len(shape)) if sides[0] else range(free))
        elif equation.primitive.name == "conv_general_dilated" and sides[0] and _is_plain(settings):
            _, (_, channel, *space), output_axes = settings["dimension_numbers"]
            summed, unit_axes = (*space, channel), output_axes[1:2]
        else:
            return None
        if positions.size != self.function.arrays[index].size:
            return None
        matrix = _as_matrix(positions, summed)
        sizes = [size if axis in unit_axes else 1 for axis, size in enumerate(shape)]
        units = np.broadcast_to(np.arange(len(matrix)).reshape(sizes), shape)
        if (bias := self._bias(equation.outvars[0], units)) is None:
            return TracedLayer(equation, matrix, (index,), 1 - sides[0], unit_axes)
        matrix = np.column_stack([matrix, bias[1]])
        return TracedLayer(equation, matrix, (index, bias[0]), 1 - sides[0], unit_axes)

    def _bias(self, output: Any, units: Ints) -> tuple[int, Ints] | None:
        """The array that adds one entry to each unit, and the position of each unit's entry."""
        output, units = self._followed(output, units)
        user = self._users[output][0] if len(self._users[output]) == 1 else None
        if user is None or user.primitive.name != "add" or not (sides := self._weight_sides(user)):
            return None
        index, positions = self._weights[user.invars[sides[0]]]
        units, positions = np.broadcast_arrays(units, positions)
        by_unit = np.zeros(units.max() + 1, int)
        by_unit[units] = positions
        is_whole = np.array_equal(np.sort(by_unit), self.positions(index).ravel())
        return (index, by_unit) if is_whole and np.array_equal(by_unit[units], positions) else None

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        """See `Layered.run`."""
        graph = self.traced.jaxpr
        given = *self.traced.consts, *arrays, example
        values = dict(zip((*graph.constvars, *graph.invars), given, strict=True))
        perturbed, entering = (
            {id(self.layers[index].equation): index for index in perturbations},
            {},
        )

        def read(variable: Any) -> Any:
            return variable.val if isinstance(variable, Literal) else values[variable]

        for equation in graph.eqns:
            primitive, operands = equation.primitive, [read(v) for v in equation.invars]
            result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
            if (index := perturbed.get(id(equation))) is not None:
                layer = self.layers[index]
                entering[index] = layer.by_input(operands[layer.input_side])
                if layer.is_thin_convolution:  # XLA's own backward pass is slow for those
                    result = layer.as_product(*operands)
                result = result + perturbations[index]
            results = result if primitive.multiple_results else [result]
            values.update(zip(equation.outvars, results, strict=True))
        return read(graph.outvars[0]), entering


def _is_plain(convolution: dict[str, Any]) -> bool:
    """Whether a convolution is neither grouped, transposed nor cropped."""
    groups = convolution["feature_group_count"], convolution["batch_group_count"]
    crops = np.min(convolution["padding"], initial=0) < 0
    return {*groups, *convolution["lhs_dilation"]} == {1} and not crops
