"""Opening a saved model or prior."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from handrail.errors import ModelFileError
from handrail.estimators.classifier import BNNClassifier
from handrail.estimators.regressor import BNNRegressor
from handrail.estimators.survival import BNNSurvival
from handrail.fitted.file_schema import decode_model
from handrail.fitted.vocp import vocp_codec
from handrail.storage.container import read_file, reading
from handrail.training.arguments import constructor_arguments, request_for
from handrail.utils.files import PathLike, sha256_of

ESTIMATORS = {"regression": BNNRegressor, "classification": BNNClassifier, "survival": BNNSurvival}


def load(path: PathLike, *, network: Any = None) -> Any:
    """The estimator or `VOCP` that `save` wrote.

    A file holds no code, so a model that was fitted with your own `network` needs it again.
    """
    with reading(path):
        kind, content = read_file(path)
        if kind == "prior":
            return vocp_codec(network).decode(content)
        if kind == "checkpoint":
            raise ModelFileError(
                "it is the checkpoint of an unfinished fit. Run that fit again to finish it."
            )
        if kind == "deep":
            raise ModelFileError("it belongs to a network. Use handrail.deep.load(path, network).")
        model, live = decode_model(content, network)
        estimator = ESTIMATORS[model.task.name](**constructor_arguments(model) | live)
        if network is not None and estimator.network is None:
            raise ModelFileError("it was not fitted with a network of yours. Leave that out.")
        request_for(estimator.get_params(deep=False), model.task)
        digest = sha256_of(path) if Path(path).is_file() else None
        estimator._adopt(dataclasses.replace(model, file_digest=digest))  # noqa: SLF001
        return estimator
