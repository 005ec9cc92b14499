"""Opening a saved model or prior."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.errors import ModelFileError
from handrail.estimators.arguments import plan_for
from handrail.estimators.classifier import BNNClassifier
from handrail.estimators.deciding import referrals
from handrail.estimators.regressor import BNNRegressor
from handrail.estimators.state import LIVE_ARGUMENTS, FittedState
from handrail.files import PathLike
from handrail.fitting.vocp import VOCP
from handrail.storage.container import read_file, reading

_ESTIMATORS = {cls._task: cls for cls in (BNNRegressor, BNNClassifier)}


def load(path: PathLike, *, network: Any = None) -> Any:
    """The `BNNRegressor`, `BNNClassifier` or `VOCP` that `save` wrote.

    A file holds no code, so a model that was fitted with your own `network` needs it again.
    """
    with reading(path):
        kind, content = read_file(path, network)
        if kind == "prior":
            prior = content["prior"]
            if (
                not isinstance(prior, VOCP)
                or prior.mean.shape != prior.std.shape
                or prior.std.min() <= 0
            ):
                raise ValueError("its prior is malformed")
            return prior
        if kind == "checkpoint":
            raise ModelFileError(
                "it is the checkpoint of an unfinished fit. Run that fit again to finish it."
            )
        if kind == "deep":
            raise ModelFileError("it belongs to a network. Use handrail.deep.load(path, network).")
        state = content["state"]
        _check(state, classifies=kind == "classification")
        model = _ESTIMATORS[kind](
            **state.constructor_arguments()
            | {name: content["live"][name] for name in LIVE_ARGUMENTS}
        )
        if network is not None and model.network is None:
            raise ModelFileError("it was not fitted with a network of yours. Leave that out.")
        plan_for(model.get_params(deep=False))
        model._adopt(state)
        return model


def _check(state: FittedState, classifies: bool) -> None:
    """See that the parts fit each other, before anything is allocated on their word."""
    predictor = state.predictor
    schema, model, weights = (
        predictor.schema,
        predictor.posterior.model,
        predictor.posterior.weights,
    )
    size = model.network_size + len(model.likelihood.own_prior_std)
    agrees = (
        weights.ndim == 2
        and len(weights) > 0
        and weights.shape[1] == model.size == size
        and model.network.inputs == predictor.encoder.width
        and model.network.outputs == model.likelihood.outputs
        and len(predictor.classes)
        == len(schema.classes)
        == len(state.baseline.shares)
        == getattr(model.likelihood, "classes", 0)
        and len(set(schema.names)) == len(schema.columns)
        and all(column.low <= column.high for column in schema.columns)
        and all(schema.columns[column].kind != "unused" for column in predictor.encoder.columns)
        and classifies == bool(schema.classes)
        and all(0 <= column < len(schema.columns) for column in predictor.encoder.columns)
        and all(
            0 < scaling.scale < np.inf
            for scaling in (
                predictor.encoder.target,
                *(f.scaling for f in predictor.encoder.features),
            )
        )
    )
    if not agrees:
        raise ValueError("its parts do not fit each other")
    # Whatever else is amiss should show now, rather than at the user's first prediction.
    probe = np.array([[column.low for column in schema.columns]], float)
    predictive = predictor.predictive(probe, guard=False)
    referrals(state, False, probe, predictive)
    schema.describe(probe[0])
    str(state.diagnosis)
    if (calibration := state.calibration) is not None:
        groups = len(calibration.conformal.scores)
        if calibration.temperature <= 0 or groups != len(calibration.conformal.groups.categories):
            raise ValueError("its calibration is malformed")
