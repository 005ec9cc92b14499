"""A rule about a trained network's outputs, over a region that is known only by examples."""

from __future__ import annotations

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handrail.deep.batches import Stream
from handrail.deep.demands import Demand, Probabilities, Sentence, can_all_hold, require_compatible
from handrail.deep.fitted_network import FittedNetwork
from handrail.errors import InputError, require_between

MIN_POINTS = 1024  # that a function is asked for


@dataclass(frozen=True, eq=False)
class Constraint:
    """The thesis's output constraint (Definitions 2.1.1 and 2.1.3), for `deep.constrain`.

    Args:
        inputs: The region: an array with an example along each step of its first axis; an iterable
            of such batches that can be read again, such as a `DataLoader`; or a function from a
            NumPy generator to a batch.
        rule: A sentence about ``y``, such as ``"y != 3"``, ``"y in [1, 7]"`` or ``"0 <= y <= 5"``;
            or (classes,) a probability for each class.
        weight: Multiplies the rule's pull on the network.
    """

    inputs: Any
    rule: Any
    weight: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        require_between("weight", self.weight)
        if isinstance(self.inputs, str):
            raise InputError("A Constraint takes the region's inputs first, and then the rule.")
        if isinstance(self.inputs, Iterator):
            raise InputError(
                "A region is read more than once, which a generator cannot be. Give an array, a "
                "DataLoader, or a function from a NumPy generator to a batch."
            )

    def __repr__(self) -> str:
        return f"Constraint(<{type(self.inputs).__name__}>, {self.rule!r})"

    def demand(self, shape: tuple[int, ...]) -> Demand:
        """Its rule, for a network whose predictions have this shape: (classes,), or ()."""
        kind = Sentence if isinstance(self.rule, str) else Probabilities
        return kind(self.rule, float(self.weight), shape)

    def stream(self, network: FittedNetwork, count: int, seed: Sequence[int]) -> Stream:
        """Its examples. A function is called until it has given at least `count`."""
        source = self._drawn(count, seed) if callable(self.inputs) else self.inputs
        try:
            stream, expected = network.stream(source), network.state.example_shape
            if expected not in (None, shape := stream.first.shape[1:]):
                raise InputError(
                    f"they must be a batch of examples of shape {expected}, not {shape}."
                )
            network.expectation_shape(stream.first)  # which fails if the network cannot take them
        except InputError as error:
            raise InputError(f"In the inputs of {self!r}: {error}") from error
        return stream

    def _drawn(self, count: int, seed: Sequence[int]) -> Iterator[Any]:
        rng = np.random.default_rng(seed)
        while count > 0:
            batch = self.inputs(rng)
            if not getattr(batch, "shape", ()) or not len(batch):
                raise InputError("the function must return an array that holds some examples.")
            count -= len(batch)
            yield batch


def as_list(constraints: Any) -> list[Constraint]:
    """The argument of that name, checked."""
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    if not listed or not all(isinstance(each, Constraint) for each in listed):
        raise InputError("constraints must be a list of at least one deep.Constraint.")
    return listed


def require_consistent(
    constraints: Sequence[Constraint], demands: Sequence[Demand], regions: Sequence[Stream]
) -> None:
    """Refuse rules that no output obeys together, if they have one region or share an example."""
    if can_all_hold(demands):
        return
    covering: dict[int | bytes, set[int]] = defaultdict(set)
    for position, (constraint, region) in enumerate(zip(constraints, regions, strict=True)):
        covering[id(constraint.inputs)].add(position)
        for example in itertools.chain.from_iterable(b.examples for b in region.batches()):
            covering[hashlib.blake2b(example.tobytes(), digest_size=16).digest()].add(position)
    for positions in sorted({tuple(sorted(each)) for each in covering.values()}):
        require_compatible([demands[position] for position in positions])
