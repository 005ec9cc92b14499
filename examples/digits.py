"""Uncertainty for a trained PyTorch convolutional network, in one call.

The network learns the digits 0 to 6. It is then shown turned digits, and 7, 8 and 9.
"""

import numpy as np
import torch
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from torch import nn

import handrail

KNOWN = 7


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, KNOWN)),
    )


def trained(network, images, labels):
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3, weight_decay=1e-4)
    images, labels = torch.tensor(images), torch.tensor(labels)
    for _ in range(30):
        for batch in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return network.eval()


def compare(seed=0, design=convolutional):
    torch.manual_seed(seed)
    digits = load_digits()
    images, labels = digits.images[:, None].astype("float32") / 16, digits.target
    known = labels < KNOWN
    X, test_X, y, test_y = train_test_split(images[known], labels[known], random_state=seed)
    rotated = ndimage.rotate(test_X, 30, axes=(2, 3), reshape=False, order=1)
    network = trained(design(), X, y)

    posterior = handrail.deep.laplace(network, X, y)

    def plain(images):
        return network(torch.tensor(images)).double().softmax(1).detach().numpy()

    def scores(predict_proba):
        familiar, unseen = predict_proba(test_X), predict_proba(images[~known])
        is_unseen = np.repeat([False, True], [len(familiar), len(unseen)])
        return {
            "accuracy": np.mean(familiar.argmax(axis=1) == test_y),
            "log-loss": log_loss(test_y, familiar),
            "log-loss, rotated": log_loss(test_y, predict_proba(rotated)),
            "AUROC, unseen digits": roc_auc_score(is_unseen, -np.vstack([familiar, unseen]).max(1)),
        }

    return {"plain": scores(plain), "Laplace": scores(posterior.predict_proba)}


if __name__ == "__main__":
    for name, figures in compare().items():
        print(f"{name}:", "; ".join(f"{key} {value:.3f}" for key, value in figures.items()))
