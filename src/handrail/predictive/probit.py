"""The probit approximation of a sigmoid or softmax averaged over Gaussian logits."""

from __future__ import annotations

import math
from typing import Any


def probit(logits: Any, variance: Any) -> Any:
    """Logits shrunk by their variance (thesis, eq. 2.21), for NumPy or JAX arrays.

    Several logits of a row must be centred first, since a shift that they share means nothing.
    """
    return logits / (1 + math.pi * variance / 8) ** 0.5
