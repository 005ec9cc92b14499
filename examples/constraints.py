"""Rules for a trained PyTorch network: what it may not say of negatives, and doubt about noise."""

import numpy as np
import torch
from digits import trained
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from handrail import deep


def noise(rng):
    return rng.random((128, 1, 8, 8))


def compare(picture="constraints.png"):
    torch.manual_seed(0)
    digits = load_digits()
    images = digits.images[:, None].astype("float32") / 16
    X, test_X, y, test_y = train_test_split(images, digits.target, random_state=0)
    network = trained(
        nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)), X, y
    )

    plain = deep.laplace(network, X, y)
    favourite = np.bincount(plain.predict(1 - X)).argmax()  # its commonest answer to a negative
    rule = f"y != {favourite}"
    constraints = [deep.Constraint(1 - X, rule), deep.Constraint(noise, [0.1] * 10, weight=10)]
    posteriors = {
        "Laplace": plain,
        "Constrained": deep.constrain(network, X, y, constraints, weights="all"),
    }

    on_new_negatives, new_noise = deep.Constraint(1 - test_X, rule), noise(np.random.default_rng(1))
    shown = {"A digit": test_X[0], f"A negative: {rule}": 1 - test_X[0], "Noise": new_noise[0]}
    draw(shown, posteriors).savefig(picture, dpi=90)
    return {
        name: {
            "accuracy": np.mean(posterior.predict(test_X) == test_y),
            "negatives that break the rule": posterior.audit([on_new_negatives])[0].violation_rate,
            "entropy on noise": posterior.predict_dist(new_noise).entropy.mean(),
        }
        for name, posterior in posteriors.items()
    }


def draw(images, posteriors):
    figure = Figure((9, 4), layout="constrained")
    columns = figure.subplots(2, len(images)).T
    for (title, image), (above, below) in zip(images.items(), columns, strict=True):
        above.imshow(image[0], cmap="gray_r")
        above.set(title=title, xticks=[], yticks=[])
        for side, (name, posterior) in zip((-0.2, 0.2), posteriors.items(), strict=True):
            below.bar(
                np.arange(10) + side, posterior.predict_proba(image[None])[0], 0.4, label=name
            )
        below.set(xticks=range(10), ylim=(0, 1), xlabel="Class")
    columns[0][1].set_ylabel("Probability")
    columns[-1][1].legend()
    return figure


if __name__ == "__main__":
    for name, figures in compare().items():
        print(f"{name}:", "; ".join(f"{key} {value:.3f}" for key, value in figures.items()))
