"""Handing the draws to ArviZ."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.diagnostics.problem import fitted_of
from handrail.errors import HandrailError
from handrail.estimators.base import BNN


def to_arviz(model: BNN, X: Any = None) -> Any:
    """The draws as ArviZ data, with `weights` and, if `X` is given, `prediction` at its rows.

    Judge convergence by `prediction`: weights have symmetries, so chains need not agree on them.
    A method without chains appears as one chain.
    """
    try:
        import arviz
    except ImportError as error:
        raise HandrailError(
            "This needs ArviZ, which is an extra. Install it with: pip install arviz"
        ) from error
    posterior = fitted_of(model).posterior
    draws, dims, coords = {"weights": posterior.weights}, {"weights": ["weight"]}, {}
    if X is not None:
        draws["prediction"], dims["prediction"] = model.fitted_model_.predict_dist(X).draws, ["row"]
        if hasattr(model, "classes_"):
            dims["prediction"], coords = ["row", "class"], {"class": model.classes_}
    chains = max(posterior.trace.chains, 1)
    by_chain = {
        name: np.reshape(values, (chains, -1, *values.shape[1:])) for name, values in draws.items()
    }
    groups = by_chain if arviz.__version__.startswith("0.") else {"posterior": by_chain}
    return arviz.from_dict(groups, dims=dims, coords=coords)
