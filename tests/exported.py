"""Running an exported model as a user would, and comparing it with Python."""

import numpy as np
import pandas as pd
import pytest

onnxruntime = pytest.importorskip("onnxruntime")

from handrail.fitted.export import writer  # noqa: E402
from handrail.fitted.export.columns import Inputs  # noqa: E402


class Exported:
    """A file as a user runs it, on a frame."""

    def __init__(self, source):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(source, options)

    def __call__(self, X):
        feed = {}
        for each in self.session.get_inputs():
            cells = X[each.name]
            if each.type == "tensor(string)":
                feed[each.name] = cells.astype(object).fillna("").map(str).to_numpy(object)
            elif cells.dtype.kind == "M":
                feed[each.name] = ((cells - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
            else:
                feed[each.name] = cells.to_numpy(float, na_value=np.nan)
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feed), strict=True))


def unchecked(model):
    """Without the export's own comparison, so that a test does not lean on it."""
    return Exported(writer.built(Inputs.of(model.fitted_model_)))


def assert_agrees(exported, model, X):
    found, dist, decided = exported(X), model.predict_dist(X), model.decide(X)
    np.testing.assert_array_equal(found.pop("refer"), decided["refer"])
    wanted, spread = {"prediction": decided["prediction"]}, 1
    if hasattr(dist, "proba"):
        assert found.pop("prediction").tolist() == wanted.pop("prediction").tolist()
        wanted["probabilities"] = dist.proba
    elif not hasattr(dist, "risk"):
        wanted["std"], spread = dist.std, model.fitted_model_.family.scaling.scale
        if hasattr(model, "temperature_"):
            wanted["lower"], wanted["upper"] = dist.interval(0.9)
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        # A short chain can leave an amount's std at a million spreads, rounded in float32.
        unit = np.maximum(spread, values) if name == "std" else spread
        np.testing.assert_allclose(found[name] / unit, values / unit, 0, 1e-4, err_msg=name)
