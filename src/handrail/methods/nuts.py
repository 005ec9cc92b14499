"""The No-U-Turn sampler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from handrail.methods.hamiltonian import Hamiltonian, LogDensity, blackjax
from handrail.utils.jit import Array


@dataclass(frozen=True, kw_only=True)
class NUTS(Hamiltonian):
    """HMC that chooses each trajectory's length (Hoffman and Gelman, 2014).

    Args:
        max_depth: A trajectory has at most 2 ** max_depth leapfrog steps.
    """

    name: ClassVar[str] = "nuts"

    max_depth: int = 7

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("max_depth")
        self._require_positive("max_depth", below=21)

    def _move(
        self,
        key: Array,
        point: Any,
        density: LogDensity,
        step_size: Array,
        inverse_mass: Array,
    ) -> tuple[Any, Any]:
        point, info = blackjax().mcmc.nuts.build_kernel()(
            key, point, density, step_size, inverse_mass, self.max_depth
        )
        return point, info
