"""PyTorch modules: their import, their posteriors, and their place in the estimators."""

import copy
import pickle
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from support import ignoring, line

from handrail import BNNRegressor, InputError, deep, load
from handrail.methods import Ensemble
from handrail.networks.frameworks import adapt
from handrail.networks.frameworks.tracing import Program

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
IMAGES = np.random.default_rng(0).normal(size=(12, 2, 9, 8)).astype("f4")
LABELS = np.arange(12) % 3


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True)
        )
        self.block, self.drop = nn.Conv2d(4, 4, 3, padding="same"), nn.Dropout2d(0.3)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        x = F.max_pool2d(self.stem(x), 3, 2, 1)
        out = self.drop(self.block(x))
        out += x
        return F.log_softmax(self.head(F.adaptive_avg_pool2d(out, 1).view(x.size(0), -1)), dim=1)


class Wrapped(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


@pytest.fixture
def residual():
    torch.manual_seed(0)
    module = Residual()
    module(torch.tensor(IMAGES) * 2 + 1)  # so that the running statistics are not the defaults
    return module


def many_operators(x, grouped, group_norm, layer_norm, one_axis, prelu):
    activations = "relu6 leaky_relu elu selu gelu silu mish hardswish hardsigmoid hardtanh softplus"
    parts = [
        *(getattr(F, name)(3 * x) for name in activations.split()),
        *(getattr(x.abs(), name)() for name in "cos exp log sin sqrt square tanh sigmoid".split()),
        F.gelu(x, approximate="tanh"), grouped(x), group_norm(x), layer_norm(x), prelu(x),
        one_axis(x.flatten(2)), F.max_pool1d(x.flatten(2), 5), F.avg_pool1d(x.flatten(2), 3, 2, 1),
        F.max_pool2d(x, 2), F.max_pool2d(x, 2, ceil_mode=True), F.max_pool2d(x, 2, 1, 1, 2),
        F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.avg_pool2d(x, 2, divisor_override=3),
        F.adaptive_avg_pool2d(x, (4, 3)), F.adaptive_max_pool2d(x, 2), x.softmax(1),
        F.pad(x, (1, 0, 0, 2), value=2), F.pad(x, (1, 1, 1, 1), mode="reflect"),
        x.mean((2, 3)), x.sum(1, keepdim=True), x.amax(-1), x.permute(0, 2, 3, 1).contiguous(),
        x.transpose(1, 3), x[:, 1], x[..., 1::2], x.unsqueeze(2).squeeze(2),
        x.unflatten(-1, (2, 4)),
        (1 - x) * x / 3 - x**2, -x.float().clamp(max=0.5), x @ x.transpose(2, 3),
        torch.stack([x, x.clone()], 2),
    ]  # fmt: skip
    return torch.cat([part.flatten(1) for part in parts], 1)


def test_every_operator_agrees_with_pytorchs():
    torch.manual_seed(0)
    layers = nn.Conv2d(2, 4, (3, 2), 2, 1, 2, 2), nn.GroupNorm(1, 2), nn.LayerNorm([9, 8])
    module = Wrapped(many_operators, *layers, nn.Conv1d(2, 3, 4, padding="valid"), nn.PReLU(2))
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    apply, params = deep.from_torch(module, IMAGES)
    expected = module(torch.tensor(IMAGES)).detach()
    np.testing.assert_allclose(jax.jit(apply)(params, IMAGES), expected, rtol=1e-4, atol=1e-4)


def test_a_residual_networks_curvature_matches_pytorchs_jacobian_and_it_is_left_alone(residual):
    before, generator = copy.deepcopy(residual.state_dict()), torch.get_rng_state()
    data = torch.utils.data.TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS))
    loader = torch.utils.data.DataLoader(data, batch_size=5, generator=torch.Generator())
    found = {
        curvature: deep.laplace(residual, loader, curvature=curvature, prior_precision=1.0)
        for curvature in ("full", "diag")
    }
    deep.dropout(residual, draws=3).predict(IMAGES)
    assert all(part.training for part in residual.modules())
    assert all(torch.equal(value, before[name]) for name, value in residual.state_dict().items())
    assert all(parameter.grad is None for parameter in residual.parameters())
    assert torch.equal(generator, torch.get_rng_state())

    def outputs(params):
        return torch.func.functional_call(residual.eval(), params, torch.tensor(IMAGES))

    params = {name: value.detach() for name, value in residual.named_parameters()}
    each = torch.func.jacrev(outputs)(params).values()
    jacobians = torch.cat([part.flatten(2) for part in each], 2).double().numpy()
    proba = outputs(params).exp().numpy()
    matrix = sum(
        j.T @ (np.diag(p) - np.outer(p, p)) @ j for j, p in zip(jacobians, proba, strict=True)
    )
    for curvature, kept in [("full", matrix), ("diag", np.diag(np.diag(matrix)))]:
        covariance = np.linalg.inv(kept + np.eye(len(kept)))
        expected = np.einsum("ncp,pq,ncq->nc", jacobians, covariance, jacobians, optimize=True)
        np.testing.assert_allclose(found[curvature].output_variance(IMAGES), expected, rtol=1e-3)
    program = Program(adapt(residual).function(IMAGES), IMAGES[0])
    assert [layer.positions.shape for layer in program.layers] == [(4, 18), (4, 37), (3, 5)]


def test_dropout_keeps_batch_normalisation_frozen_and_masks_whole_channels(residual):
    posterior = deep.dropout(residual, IMAGES, LABELS, draws=200)
    draws = posterior.predict_dist(IMAGES).draws
    np.testing.assert_allclose(
        posterior.predict_dist(IMAGES[3:4]).draws[:, 0], draws[:, 3], atol=1e-6
    )
    assert 10 < len(np.unique(draws[:, 0, 0])) <= 2**4


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.cumsum(x, 1), r"'aten\.cumsum\.default'"),
        (lambda x: x - x.mean(0), "differ from PyTorch's"),
        (lambda x: x if x.sum() > 0 else -x, "cannot be carried"),
    ],
)
def test_what_cannot_be_imported_is_named_and_the_last_layer_still_works(function, message):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), Wrapped(function), nn.Linear(144, 3)).double()
    with pytest.raises(InputError, match=f"{message}.*weights='last_layer'"):
        deep.laplace(module, IMAGES, LABELS)
    posterior = deep.laplace(module, IMAGES, LABELS, weights="last_layer")
    assert posterior.predict_dist(IMAGES).mutual_information.min() > 0


def test_tokens_stay_whole_numbers():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(7, 2), nn.Flatten(), nn.Linear(8, 3))
    tokens = np.random.default_rng(0).integers(7, size=(12, 4))
    for weights in ("all", "last_layer"):
        posterior = deep.laplace(module, tokens, LABELS, weights=weights, prior_precision=1e9)
        expected = module(torch.tensor(tokens)).softmax(1).detach()
        np.testing.assert_allclose(posterior.predict_proba(tokens), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["all", "last_layer"])
def test_a_region_of_tokens_is_constrained_and_the_module_is_left_alone(weights):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(7, 4), nn.Flatten(), nn.Linear(16, 3))
    tokens, sixes = np.random.default_rng(0).integers(6, size=(12, 4)), np.full((1, 4), 6)
    before = module(torch.tensor(sixes)).detach()
    rule = deep.Constraint(sixes, f"y == {int(before.argmin())}")
    loader = torch.utils.data.DataLoader(list(zip(tokens, LABELS, strict=True)), batch_size=5)
    posterior = deep.constrain(module, loader, constraints=[rule], weights=weights)
    assert posterior.predict(sixes)[0] == before.argmin()
    assert torch.equal(module(torch.tensor(sixes)), before)
    outside = deep.Constraint(np.vstack([tokens, sixes + 1]), "y == 0")
    with pytest.raises(InputError, match=r"embedding|index out of range"):
        deep.constrain(module, loader, constraints=[outside], weights=weights)


@pytest.mark.parametrize("weights", ["all", "last_layer"])
@pytest.mark.parametrize("token", [7, -1])
def test_a_token_outside_the_embedding_is_an_error(token, weights):
    module = nn.Sequential(nn.Embedding(7, 2), nn.Flatten(), nn.Linear(8, 3))
    tokens = np.random.default_rng(0).integers(7, size=(12, 4))
    posterior = deep.laplace(module, tokens, LABELS, weights=weights)
    with pytest.raises((InputError, IndexError), match=r"(?i)embedding|index out of range"):
        posterior.predict_proba([[0, 1, token, 2]])


def test_pads_add_no_variance():
    torch.manual_seed(0)
    layers = nn.Embedding(7, 2, padding_idx=0), nn.Linear(2, 3)
    module = Wrapped(lambda x, embed, head: head(embed(x).sum(1)), *layers)
    tokens, doubts = np.random.default_rng(0).integers(1, 7, size=(12, 2)), []
    for pads in (0, 30):
        padded = np.pad(tokens, [(0, 0), (0, pads)])
        posterior = deep.laplace(module, padded, LABELS, curvature="diag", prior_precision=1)
        doubts.append(posterior.predict_proba(padded))
    np.testing.assert_allclose(*doubts, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, embed, head: head(embed(x[:, 0].long()) * x[:, 1:3]),
        lambda x, embed, head: head(F.softplus(x[:, :2], beta=1.5, threshold=1)),
    ],
    ids=["long", "softplus"],
)
def test_casts_and_thresholds_are_pytorchs(function):
    torch.manual_seed(0)
    module = Wrapped(function, nn.Embedding(7, 2), nn.Linear(2, 3))
    rows = np.random.default_rng(0).uniform(0, 7, size=(12, 3)).astype("f4")
    posterior = deep.laplace(module, rows / 20, LABELS, prior_precision=1e9)
    expected = module(torch.tensor(rows)).softmax(1).detach()
    np.testing.assert_allclose(posterior.predict_proba(rows), expected, atol=1e-5)


def test_an_estimator_takes_a_module_and_survives_saving_and_pickling(tmp_path):
    def module():
        return nn.Sequential(nn.Linear(1, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 1))

    X, method = line(-1, 1), Ensemble(members=2)
    with ignoring():
        model = BNNRegressor(network=module(), method=method, noise=0.05, random_state=0)
        expected = model.fit(X, X["x"].to_numpy() ** 2).predict(X)
    assert np.abs(expected - X["x"] ** 2).max() < 0.1
    model.save(tmp_path / "model.handrail")
    again = load(tmp_path / "model.handrail", network=module())
    np.testing.assert_array_equal(again.predict(X), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_the_digits_example():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))
    plain, laplace = example["compare"]().values()
    assert abs(laplace["accuracy"] - plain["accuracy"]) <= 0.01
    assert laplace["log-loss, rotated"] < plain["log-loss, rotated"]
    assert laplace["AUROC, unseen digits"] >= 0.95
    assert laplace["log-loss"] <= plain["log-loss"] + 0.1


@pytest.mark.slow
def test_the_example_of_constraints(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[2] / "examples")
    example = runpy.run_path(str(folder / "constraints.py"))
    plain, constrained = example["compare"](tmp_path / "picture.png").values()
    assert plain["negatives that break the rule"] > 0.1
    assert constrained["negatives that break the rule"] <= 0.05
    assert constrained["accuracy"] >= plain["accuracy"] - 0.01
    assert plain["entropy on noise"] < 0.95 * np.log(10) < constrained["entropy on noise"]
    assert (tmp_path / "picture.png").stat().st_size
