"""A variational prior once learnt, which can be kept, saved, reused and extended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.families.base import SCALING
from handrail.families.categorical import LABELS
from handrail.networks.base import Network
from handrail.priors import Variational
from handrail.rules.language.syntax import Statement
from handrail.storage import schema as parts
from handrail.storage.container import write_file
from handrail.tables.encoding import Encoder, Scaling
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats
from handrail.utils.codecs import ARRAY, Codec, record, sequence
from handrail.utils.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class VOCP:
    """A learnt variational output-constrained prior. Get one from a model's `rule_prior_`.

    Passed as `rule_prior`, it brings its rules, its network and its scaling of the columns. If
    the new model has further rules, learning continues from where it stood.

    Attributes:
        mean, std: (weights,) the Gaussian, before `settings.shrink`.
    """

    settings: Variational
    statements: tuple[Statement, ...]
    schema: Schema
    classes: np.ndarray
    encoder: Encoder
    network: Network
    plain_std: Floats
    mean: Floats
    std: Floats
    target_scaling: Scaling = Scaling()

    def __post_init__(self) -> None:
        if self.mean.shape != self.std.shape or self.std.min() <= 0:
            raise ValueError("its prior is malformed")

    @property
    def rules(self) -> list[str]:
        """The rules that it was learnt from."""
        return [statement.text for statement in self.statements]

    def save(self, path: PathLike) -> None:
        """Write one file, which `handrail.load` reads."""
        write_file(path, "prior", vocp_codec(None).encode(self))

    def __repr__(self) -> str:
        return f"VOCP(rules={self.rules!r}, weights={len(self.mean)})"

    def __deepcopy__(self, memo: dict[int, Any]) -> VOCP:
        return self  # it is immutable, and scikit-learn's clone copies every argument


def vocp_codec(users_network: Any) -> Codec:
    """Its file format."""
    return record(
        VOCP,
        settings=parts.VARIATIONAL,
        statements=sequence(parts.STATEMENT),
        schema=parts.SCHEMA,
        classes=LABELS,
        encoder=parts.ENCODER,
        network=parts.network_codec(users_network),
        plain_std=ARRAY,
        mean=ARRAY,
        std=ARRAY,
        target_scaling=SCALING,
    )
