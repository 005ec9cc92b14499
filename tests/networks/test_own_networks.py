"""Networks from Equinox and Flax, and a user's network in the estimators."""

import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.base import clone
from support import SHORTER, ignoring, line

from handrail import BNNClassifier, BNNRegressor, InputError, ModelFileError, RuleError, deep, load
from handrail.families import Categorical
from handrail.methods import MAP, Laplace
from handrail.methods.base import METHODS
from handrail.methods.curvature.fisher import fisher
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.posterior import Posterior
from handrail.model import Data, Model
from handrail.networks.frameworks import adapt
from handrail.networks.frameworks.tracing import Program
from handrail.networks.mlp import MLP
from handrail.networks.user import UserNetwork
from handrail.priors import Variational

pytestmark = pytest.mark.slow

IMAGES = np.random.default_rng(0).normal(size=(10, 4, 4, 2)).astype("f4")
LABELS = np.arange(10) % 3


def with_equinox():
    class Net(eqx.Module):
        layers: list

        def __init__(self):
            first, second = jax.random.split(jax.random.key(0))
            self.layers = [
                eqx.nn.Conv2d(2, 3, 3, key=first),
                eqx.nn.BatchNorm(3, "batch", mode="batch"),
                eqx.nn.Dropout(0.3),
                eqx.nn.Linear(12, 3, key=second),
            ]

        def __call__(self, x, state, *, key):
            convolution, norm, dropout, linear = self.layers
            x, state = norm(convolution(x.transpose(2, 0, 1)), state)
            return linear(dropout(jax.nn.relu(x), key=key).ravel()), state

    model, state = eqx.nn.make_with_state(Net)()

    def run(model, state):
        def one(x):
            return model(x, state, key=jax.random.key(1))

        return jax.jit(jax.vmap(one, out_axes=(0, None), axis_name="batch"))(IMAGES)

    state = run(model, state)[1]
    return (model, state), run(eqx.nn.inference_mode(model), state)[0]


def from_flax(module):
    """For a while after a release of JAX, the newest Flax may fail to import beside it."""
    return pytest.importorskip(f"flax.{module}", exc_type=ImportError)


def with_nnx():
    nnx = from_flax("nnx")

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.convolution = nnx.Conv(2, 3, (3, 3), padding="VALID", rngs=rngs)
            self.norm, self.dropout = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.3, rngs=rngs)
            self.linear = nnx.Linear(12, 3, rngs=rngs)

        def __call__(self, x):
            x = self.dropout(nnx.relu(self.norm(self.convolution(x))))
            return self.linear(x.reshape(len(x), -1))

    frozen = nnx.clone(model := Net(nnx.Rngs(0)))
    frozen.eval()
    return model, nnx.jit(Net.__call__)(frozen, IMAGES)


def with_linen():
    linen = from_flax("linen")

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x, train):
            x = linen.BatchNorm(not train)(linen.Conv(3, (3, 3), padding="VALID")(x))
            x = linen.Dropout(0.3, deterministic=not train)(linen.relu(x))
            return linen.Dense(3)(x.reshape(len(x), -1))

    expected, variables = jax.jit(lambda key: Net().init_with_output(key, IMAGES, False))(
        jax.random.key(0)
    )
    return (Net(), variables), expected


@pytest.mark.parametrize("build", [with_equinox, with_nnx, with_linen])
def test_each_librarys_layers_are_found_and_only_its_dropout_is_turned_on(build):
    network, logits = build()
    program = Program(adapt(network).function(IMAGES), IMAGES[0])
    assert [layer.positions.shape for layer in program.layers] == [(3, 19), (3, 13)]
    for weights in ("all", "last_layer"):
        posterior = deep.laplace(network, IMAGES, LABELS, weights=weights, prior_precision=1e9)
        np.testing.assert_allclose(
            posterior.predict_proba(IMAGES), jax.nn.softmax(logits), atol=1e-5
        )
    draws = np.log(deep.dropout(network, draws=1000).predict_dist(IMAGES[[0, 0]]).draws)
    # A row's place in a batch changes the order of float32 sums, by about 1e-7. Another mask would
    # change the log probabilities by about 0.1.
    np.testing.assert_allclose(draws[:, 0], draws[:, 1], rtol=0, atol=1e-5)
    odds = draws[:, 0, 1] - draws[:, 0, 0]  # linear in the mask, so its mean is the plain network's
    assert 0 < abs(odds.mean() - (logits[0, 1] - logits[0, 0])) < 4 * odds.std() / np.sqrt(1000)


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["all", "last_layer"])
@pytest.mark.parametrize("build", [with_equinox, with_nnx, with_linen])
def test_each_librarys_network_is_constrained(build, weights):
    network, region = build()[0], IMAGES[:4] + 5
    unwanted = deep.laplace(network, IMAGES, LABELS, weights="last_layer").predict(region)[0]
    rule = deep.Constraint(region, f"y != {unwanted}")
    posterior = deep.constrain(network, IMAGES, LABELS, [rule], weights, steps=300)
    assert unwanted not in posterior.predict(region)


def test_importing_handrail_imports_no_network_library():
    program = (
        "import sys, handrail; handrail.BNNRegressor, handrail.deep;"
        "print({'torch', 'equinox', 'flax', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def skipping(params, x):
    hidden = params["gain"] * jnp.tanh(x @ params["first"] + params["bias"])
    return jnp.hstack([hidden, x]) @ params["last"] + params["shift"]


def own(outputs=1):
    shapes = {"first": (1, 6), "bias": 6, "gain": 6, "last": (7, outputs), "shift": outputs}
    return skipping, {name: np.ones(shape, "f4") for name, shape in shapes.items()}


X = line(-1, 1, 40)
Y = 2 * X["x"].to_numpy() + np.random.default_rng(0).normal(0, 0.1, 40)
RULE = "prefer if x >= 2 and x <= 3 then y <= 1"


@pytest.mark.parametrize("name", METHODS)
def test_every_method_fits_it_and_follows_a_rule(name):
    method = METHODS[name](**SHORTER.get(name, {}))
    with ignoring():
        model = BNNRegressor([RULE], network=own(), method=method, noise=0.1, random_state=0)
        model.fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert model.predict(line(2, 3)).max() < 1.1  # the data's line would give 4 to 6


def test_kfac_on_it_is_kfac_on_the_same_perceptron():
    """Its arrays come in another order, and its matrices are transposed."""

    def perceptron(params, x):
        return jnp.tanh(x @ params["w1"] + params["b1"]) @ params["w2"] + params["b2"]

    shapes = {"w1": (1, 3), "b1": 3, "w2": (3, 3), "b2": 3}
    theirs = UserNetwork((perceptron, {k: np.ones(s, "f4") for k, s in shapes.items()}), 1, False)
    data, variances = Data.of(X.to_numpy().T, np.zeros(len(X))), []
    for network in (MLP(1, (3,), 3, "tanh"), theirs):
        model, weights = (
            Model.of(network, Categorical(3), network.prior_std(1.5)),
            np.zeros(18, "f4"),
        )
        for layer in network.layers:
            weights[layer.positions] = np.cos(np.arange(layer.positions.size)).reshape(3, -1)
        basis, values = fisher(model, weights, data, "kron")
        gaussian = Gaussian.of(weights, 0, model.prior.std, basis, (1 + values) ** -0.5)
        posterior = Posterior(model, weights[None], gaussian=gaussian, linearised=True)
        variances.append(posterior.draws_at(np.float32([[-2, 0.3, 5]])).closed_form[1])
    np.testing.assert_allclose(*variances, rtol=1e-4)


def test_laplace_with_kfac_fits_it_follows_a_rule_and_survives_saving(tmp_path):
    method = Laplace(curvature="kron", steps=1000)
    with ignoring():
        model = BNNRegressor([RULE], network=own(), method=method, noise=0.1, random_state=0)
        model.fit(X, Y).save(tmp_path / "model")
    assert model.score(X, Y) > 0.9
    assert np.mean(model.predict_dist(line(2, 3)).draws < 1.1) > 0.9
    again = load(tmp_path / "model", network=own())
    np.testing.assert_array_equal(again.predict_dist(X).std, model.predict_dist(X).std)


def test_it_is_cloned_reported_and_loaded_onto_the_same_layers_only(tmp_path):
    path, method = tmp_path / "model.handrail", Laplace(weights="last_layer", steps=800)
    model = clone(BNNClassifier(network=own(2), method=method, random_state=0))
    with ignoring():
        assert model.fit(X, Y > 0).score(X, Y > 0) > 0.9
    model.report(tmp_path / "report.html")
    assert "your own network of 34 weights" in (tmp_path / "report.html").read_text()
    model.save(path)
    np.testing.assert_array_equal(
        load(path, network=own(2)).predict_proba(X), model.predict_proba(X)
    )
    with pytest.raises(ModelFileError, match=r"load\(path, network="):
        load(path)
    with pytest.raises(ModelFileError, match="another network"):
        load(path, network=(lambda params, x: skipping(params, x * x), own(2)[1]))


def test_a_variational_prior_is_learnt_for_it_and_brings_it_along():
    settings = {"method": MAP(steps=600), "noise": 0.1, "random_state": 0}
    with ignoring():
        first = BNNRegressor([RULE], network=own(), rule_prior=Variational(steps=600), **settings)
        second = BNNRegressor(rule_prior=first.fit(X, Y).rule_prior_, **settings).fit(X, Y)
    assert second.rule_prior_ is first.rule_prior_
    assert second.score(X, Y) > 0.9
    assert second.predict(line(2, 3)).max() < 1.1
    assert second.fit_prior(X, Y).predict(line(2, 3)).max() < 1.1


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"rules": ["y increases with x"]}, RuleError, "Put 'prefer' before it"),
        ({"network": own(3)}, InputError, "has 3 outputs. It needs one number"),
        ({"network": (lambda w, x: x @ w, np.ones((2, 1)))}, InputError, "rows of 1 number"),
        ({"hidden": (8,)}, InputError, "With yours, leave them out"),
    ],
)
def test_what_it_cannot_do_is_refused_with_advice(settings, error, message):
    with pytest.raises(error, match=message):
        BNNRegressor(**{"network": own()} | settings).fit(X, Y)
