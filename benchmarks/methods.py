"""Every method with its defaults on the same tables; and an SVGD step beside BlackJAX's."""

import blackjax
import jax
import numpy as np
import optax
from common import THESIS_TOY, quartic, run_named, show, table, timed
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from uci import scores

from handrail import BNNClassifier, BNNRegressor
from handrail.families import Categorical
from handrail.methods import svgd
from handrail.methods.base import METHODS
from handrail.model import Data, Model
from handrail.networks.mlp import MLP


def concrete():
    for name in METHODS:
        show(name, **scores("concrete", 5, method=name))


def known_answers():
    rng = np.random.default_rng(1)
    X = rng.uniform(-2, 2, (500, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.25, len(X))
    train, test, labels, test_labels = train_test_split(
        *load_breast_cancer(return_X_y=True), test_size=0.3, random_state=0
    )
    reference = table("reference/quartic_posterior.csv")
    for name in METHODS:
        noisy = BNNRegressor(method=name, random_state=0).fit(X, y)
        classifier = BNNClassifier(method=name, random_state=0).fit(train, labels)
        toy = (
            BNNRegressor(method=name, random_state=0, **THESIS_TOY)
            .fit(*quartic())
            .predict_dist(reference[["x"]])
        )
        show(
            name,
            noise_ratio=noisy.predict_dist(X).aleatoric_std.mean() / 0.25,
            cancer_log_loss=classifier.evaluate(test, test_labels)["log_loss"],
            quartic_mean_error=np.abs(toy.mean - reference["mean"]).max(),
            quartic_spread_error=np.abs(toy.epistemic_std - reference["std"]).max(),
            warned=sum(not model.diagnose().ok for model in (noisy, classifier)),
        )


def svgd_step():
    """50 particles, two layers of 100, 62 rows. Both steps include gradients and the bandwidth."""
    rng, network = np.random.default_rng(0), MLP(9, (100, 100), 1, "rbf")
    model = Model.of(network, Categorical(2), network.prior_std(1.0))
    data = Data.of(rng.normal(size=(9, 62)), rng.integers(2, size=62))
    particles = jax.device_put(np.stack([model.initial(rng) for _ in range(50)]))
    theirs = blackjax.svgd(jax.grad(lambda w: model.log_density(w, data)), optax.sgd(1e-3))
    steps = {
        "handrail": (
            jax.jit(lambda p: p + 1e-3 * svgd._direction(None, p, None, model, data)[1]),
            particles,
        ),
        "blackjax": (jax.jit(theirs.step), theirs.init(particles)),
    }

    def seconds(step, state):
        return np.median([timed(lambda: jax.block_until_ready(step(state)))[1] for _ in range(20)])

    rounds = np.array([[seconds(*step) for step in steps.values()] for _ in range(5)])
    ours, peer = np.median(rounds, axis=0)
    show("svgd step", handrail_ms=1e3 * ours, blackjax_ms=1e3 * peer, speed_up=peer / ours)


if __name__ == "__main__":
    run_named(concrete, known_answers, svgd_step)
