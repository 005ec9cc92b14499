"""LeNet-5. Run in laplace-torch's environment, this is that library's half of `networks.py`."""

import json
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def lenet(bias=True):
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, bias=bias), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5, bias=bias), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(256, 120, bias), nn.ReLU(), nn.Linear(120, 84, bias), nn.ReLU()),
        nn.Linear(84, 10, bias),
    )


def saved(folder):
    """The network, the training images and labels, and new images."""
    weights, data = torch.load(f"{folder}/weights.pt"), np.load(f"{folder}/data.npz")
    network = lenet("0.bias" in weights)
    network.load_state_dict(weights)
    return network.eval(), data["X"], data["y"], data["new"]


if __name__ == "__main__":
    from laplace import Laplace

    network, *arrays = saved(sys.argv[1])
    X, y, new = map(torch.tensor, arrays)
    if network[0].bias is None:  # this run is for the variances, so rounding is taken out of it
        network, X, new = network.double(), X.double(), new.double()
    start = time.perf_counter()
    posterior = Laplace(network, "classification", "all", "kron", prior_precision=1.0)
    posterior.fit(DataLoader(TensorDataset(X, y), batch_size=256))
    fitted = time.perf_counter()
    # This is what its probit prediction spends its time on.
    covariances = [posterior._glm_predictive_distribution(batch)[1] for batch in new.split(16)]
    seconds = [fitted - start, time.perf_counter() - fitted]
    print(json.dumps([*seconds, torch.cat(covariances).diagonal(dim1=1, dim2=2).tolist()]))
