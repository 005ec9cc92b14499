"""Doubt and rules for trained networks, on scikit-learn's digits."""

import copy
import functools
import runpy
import warnings
from pathlib import Path

import numpy as np
import torch
from common import run_named, show, timed
from scipy import special
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from torch import nn

from handrail import RuleWarning, deep

trained = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "digits.py"))["trained"]


def normalised():
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(256, 10)),
    )


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


def dense():
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(64, 64), nn.ReLU()),
        *(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


@functools.cache
def task(design, seed):
    """The trained network; its training X and y; and its test X and y."""
    digits = load_digits()
    images = digits.images[:, None].astype("float32") / 16
    X, test_X, y, test_y = train_test_split(images, digits.target, random_state=seed)
    torch.manual_seed(seed)
    return trained(design(), X, y), X, y, test_X, test_y


def proba_of(network):
    return lambda X: network(torch.tensor(X).float()).double().softmax(1).detach().numpy()


def shuffled(X):
    return np.random.default_rng(0).permuted(X.reshape(len(X), -1), axis=1).reshape(X.shape)


def auroc(doubt, familiar, strange):
    is_strange = np.repeat([False, True], [len(familiar), len(strange)])
    return roc_auc_score(is_strange, np.append(doubt(familiar), doubt(strange)))


def entropy_of(predict_proba):
    return lambda X: special.entr(predict_proba(X)).sum(axis=1)


def information_of(posterior):
    return lambda X: posterior.predict_dist(X).mutual_information


def doubt():
    for design in (normalised, convolutional, dense):
        for seed in (1, 2, 3):
            network, X, y, test_X, test_y = task(design, seed)
            posterior = deep.laplace(network, X, y)
            show(
                f"{design.__name__}, seed {seed}",
                auroc=auroc(information_of(posterior), test_X, shuffled(test_X)),
                added_log_loss=log_loss(test_y, posterior.predict_proba(test_X))
                - log_loss(test_y, proba_of(network)(test_X)),
            )


def fine_tuned(network, X, y, region, log_factor):
    """Adam on every weight, with the labels and the Dirichlet penalty of c = 300."""
    network = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    X, y, region = torch.tensor(X), torch.tensor(y), torch.tensor(region).float()
    for _ in range(1000):
        rows, points = (torch.randint(len(each), (128,)) for each in (y, region))
        penalty = -299 / len(y) * log_factor(network(region[points]).log_softmax(1)).mean()
        optimizer.zero_grad()
        (nn.functional.cross_entropy(network(X[rows]), y[rows]) + penalty).backward()
        optimizer.step()
        schedule.step()
    return network


def contenders(network, X, y, region, rule, log_factor):
    """Each one's name, `predict_proba`, posterior if it has one, and seconds."""
    for weights in ("last_layer", "all"):
        posterior, seconds = timed(deep.laplace, network, X, y, weights=weights)
        yield f"Laplace, {weights}", posterior.predict_proba, posterior, seconds
        with warnings.catch_warnings(action="ignore", category=RuleWarning):
            constraints = [deep.Constraint(region, rule)]
            posterior, seconds = timed(deep.constrain, network, X, y, constraints, weights)
        yield f"constrain, {weights}", posterior.predict_proba, posterior, seconds
    tuned, seconds = timed(fine_tuned, network, X, y, region, log_factor)
    yield "fine-tuned", proba_of(tuned), None, seconds


def forbidden():
    """The rule forbids the network's commonest answer to the altered images."""
    changes = {"negatives": lambda X: 1 - X, "turned": lambda X: np.rot90(X, axes=(2, 3)).copy()}
    for design in (normalised, dense):
        network, X, y, test_X, test_y = task(design, 1)
        for change, altered in changes.items():
            unwanted = np.bincount(proba_of(network)(altered(X)).argmax(axis=1)).argmax()
            allowed = torch.arange(10) != unwanted

            def log_factor(log_proba, allowed=allowed):
                return log_proba[:, allowed].logsumexp(1)

            each = contenders(network, X, y, altered(X), f"y != {unwanted}", log_factor)
            for name, predict_proba, _, seconds in each:
                proba = predict_proba(altered(test_X))
                show(
                    f"{design.__name__}, {change}, {name}",
                    obey=np.mean(proba.argmax(axis=1) != unwanted),
                    forbidden_mass=proba[:, unwanted].mean(),
                    accuracy=np.mean(predict_proba(test_X).argmax(axis=1) == test_y),
                    seconds=seconds,
                )


def undecided():
    """The rule asks for equal probabilities on uniform noise. Three other kinds are scored."""
    for design in (normalised, dense):
        (network, X, y, test_X, test_y), rng = task(design, 1), np.random.default_rng(1)
        others = [shuffled(test_X), rng.normal(0.3, 0.4, test_X.shape)]
        others.append(1.0 * (rng.random(test_X.shape) < 0.3))
        each = contenders(
            network, X, y, rng.random(X.shape), [0.1] * 10, lambda log_p: log_p.mean(1)
        )
        for name, predict_proba, posterior, _ in each:
            doubts = {"entropy": entropy_of(predict_proba)}
            doubts |= {"information": information_of(posterior)} if posterior else {}
            show(
                f"{design.__name__}, {name}",
                **{k: np.mean([auroc(f, test_X, Z) for Z in others]) for k, f in doubts.items()},
                accuracy=np.mean(predict_proba(test_X).argmax(axis=1) == test_y),
                log_loss=log_loss(test_y, predict_proba(test_X)),
            )


if __name__ == "__main__":
    run_named(doubt, forbidden, undecided)
