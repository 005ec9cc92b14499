"""Sliding windows as slices, whose gradients a CPU handles far better than a pooling kernel's."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax

from handrail.utils.jit import Array


def windows(
    image: Array,
    first_axis: int,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilation: Sequence[int],
) -> list[Array]:
    """For each offset within the kernel, row by row: what it meets at every position of `image`."""
    axes = slice(first_axis, first_axis + len(kernel))
    before, sizes, after = image.shape[:first_axis], image.shape[axes], image.shape[axes.stop :]
    offsets = list(itertools.product(*map(range, kernel)))
    if tuple(kernel) == tuple(strides) and set(dilation) == {1}:  # tiles need no strided slice
        tiles = [(size // width, width) for size, width in zip(sizes, kernel, strict=True)]
        lead: Any = (slice(None),) * first_axis
        whole = image[*lead, *(slice(count * width) for count, width in tiles)]
        tiled: Any = whole.reshape(*before, *itertools.chain(*tiles), *after)
        return [
            tiled[*lead, *itertools.chain(*((slice(None), step) for step in offset))]
            for offset in offsets
        ]
    views: list[Array] = []
    for offset in offsets:
        starts, stops, steps = [0] * image.ndim, list(image.shape), [1] * image.ndim
        starts[axes] = [step * gap for step, gap in zip(offset, dilation, strict=True)]
        stops[axes] = [
            size - (width - 1 - step) * gap
            for size, width, step, gap in zip(sizes, kernel, offset, dilation, strict=True)
        ]
        steps[axes] = strides
        views.append(jax.lax.slice(image, starts, stops, steps))
    return views
