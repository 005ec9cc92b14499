"""The ways to get a `NetworkPosterior`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from handrail.deep.batches import Stream
from handrail.deep.conditioning import Conditioning
from handrail.deep.constraints import MIN_POINTS, Constraint, as_list, require_consistent
from handrail.deep.fitted_network import FittedNetwork
from handrail.deep.fitting import Fitted, Settings, fit_laplace
from handrail.deep.gaussian import WEIGHTS
from handrail.deep.heads import HEADS, require_finite
from handrail.deep.losses import LossAccumulator
from handrail.deep.posterior import NetworkPosterior
from handrail.deep.spool import Spool
from handrail.deep.state import DEEP_STATE, DeepState
from handrail.deep.weights import Weights
from handrail.errors import (
    InputError,
    ModelFileError,
    require_between,
    require_choice,
    require_count,
)
from handrail.networks.frameworks import adapt
from handrail.networks.frameworks.base import Adapter, probe_values
from handrail.storage.container import read_file, reading
from handrail.utils.arrays import Floats
from handrail.utils.files import PathLike


def _made_up(shape: tuple[int, ...], integers: bool) -> np.ndarray:
    """A batch of one example, the same in every release."""
    wave = probe_values((1, *shape))
    return (wave > 0).astype(np.int32) if integers else wave.astype(np.float32)


def _probe(adapters: Sequence[Adapter], shape: tuple[int, ...], integers: bool) -> Floats:
    example = _made_up(shape, integers)
    outputs = np.concatenate([adapter.outputs(example).ravel() for adapter in adapters])
    return np.nan_to_num(outputs, nan=0, posinf=0, neginf=0)


def _first_state(
    method: str, adapters: Sequence[Adapter], task: str, noise: float | None, stream: Stream | None
) -> DeepState:
    require_choice("task", task, HEADS)
    if noise is not None:
        require_between("noise", noise)
        if not HEADS[task].has_noise:
            raise InputError("noise is for a number. Leave it out, or pass task='regression'.")
    fingerprints = tuple(adapter.fingerprint() for adapter in adapters)
    state = DeepState(method, task, fingerprints, float(noise or 1))
    if stream is None:
        return state
    shape, integers = stream.first.shape[1:], _takes_integers(adapters[0], stream.first)
    probe, stream.floats = _probe(adapters, shape, integers), not integers
    return dataclasses.replace(state, example_shape=shape, takes_integers=integers, probe=probe)


def _takes_integers(adapter: Adapter, examples: np.ndarray) -> bool:
    """Whole numbers may be tokens, or measurements that happen to be whole."""
    try:
        adapter.outputs(examples.astype(np.float32))
    except InputError:
        if examples.dtype.kind == "f":
            raise
        return True
    return False


def laplace(
    network: Any,
    X: Any,
    y: Any = None,
    task: str = "classification",
    weights: str = "all",
    curvature: str = "kron",
    *,
    prediction: str = "linearised",
    prior_precision: float | None = None,
    noise: float | None = None,
    draws: int | None = None,
    random_state: int = 0,
) -> NetworkPosterior:
    """N(w, H^-1) at the trained weights w, where H is the Gauss-Newton matrix plus the prior's.

    Args:
        X, y: The training data. It is read once.
        task: ``"classification"`` or ``"regression"``.
        weights: ``"all"``; or ``"last_layer"``, which works whatever comes before that layer.
        curvature: ``"kron"`` (KFAC for dense and convolutional layers, diagonal for the rest),
            ``"diag"``, or ``"full"`` for up to 10,000 weights.
        prediction: ``"linearised"`` (closed form for numbers, probit for classes), or
            ``"monte_carlo"``, which runs the network itself at drawn weights.
        prior_precision: 1 over each weight's prior variance. By default it is the evidence's
            choice; and for classes H is then raised until familiar rows lose little confidence.
        noise: The targets' standard deviation about the output; by default, the evidence's choice.
        draws: How many are kept, in mirrored pairs; by default 100, or as many as fit in 1 GB.
        random_state: The draws' seed.
    """
    settings = Settings(weights, curvature, prediction, prior_precision, noise, draws, random_state)
    adapter, stream = adapt(network), Stream(X, y, labelled=True)
    state = _first_state("laplace", [adapter], task, noise, stream)
    HEADS[task].expectation_shape(adapter.outputs(stream.first))  # to refuse unsuitable outputs
    random = WEIGHTS[weights](adapter, stream.first, curvature, HEADS[task])
    fitted = fit_laplace(random, random.batches(stream), settings)
    return _gaussian_posterior(adapter, state, stream, random, fitted, settings)


def constrain(
    network: Any,
    X: Any,
    y: Any = None,
    constraints: Iterable[Constraint] | Constraint = (),
    weights: str = "last_layer",
    *,
    task: str | None = None,
    curvature: str = "kron",
    prior_precision: float | None = None,
    noise: float | None = None,
    steps: int = 1000,
    draws: int | None = None,
    random_state: int = 0,
) -> NetworkPosterior:
    """`laplace`'s posterior times each constraint's factor (thesis, eqs. 2.9 and 2.16).

    The result is a Gaussian whose mean has moved from the trained weights. A region is only
    sampled, so no rule is guaranteed: `audit` the result on new inputs.

    Args:
        X, y: The training data. It is read once, into a temporary file.
        task: By default ``"regression"`` if the network has one output and `y` holds other values
            than 0 and 1, and otherwise ``"classification"``.
        steps: Gradient steps in each of up to four turns.

    The other arguments are those of `laplace`.
    """
    settings = Settings(
        weights, curvature, "linearised", prior_precision, noise, draws, random_state
    )
    require_count("steps", steps)
    listed, adapter, stream = as_list(constraints), adapt(network), Stream(X, y, labelled=True)
    state = _first_state("laplace", [adapter], task or _task_of(adapter, stream), noise, stream)
    plain = FittedNetwork([adapter], state)
    shape = plain.expectation_shape(stream.first)
    demands = [each.demand(shape) for each in listed]

    def regions(points: int) -> list[Stream]:
        """With one seed, so that a function gives the same examples to each of its rules."""
        return [each.stream(plain, points, (random_state, 0)) for each in listed]

    require_consistent(listed, demands, regions(MIN_POINTS))
    random = WEIGHTS[weights](adapter, stream.first, curvature, plain.head)
    data = Spool(random.batches(stream))
    spools = [Spool(random.batches(each)) for each in regions(max(len(data), MIN_POINTS))]
    fitted = Conditioning(random, data, spools, demands, settings).fitted(steps)
    return _gaussian_posterior(adapter, state, stream, random, fitted, settings)


def _task_of(adapter: Adapter, stream: Stream) -> str:
    stream.floats = not _takes_integers(adapter, stream.first)
    has_one_output = adapter.outputs(stream.first).shape[1] == 1
    is_number = has_one_output and not np.isin(stream.first_targets, [0, 1]).all()
    return "regression" if is_number else "classification"


def _gaussian_posterior(
    adapter: Adapter,
    state: DeepState,
    stream: Stream,
    weights: Weights,
    fitted: Fitted,
    settings: Settings,
) -> NetworkPosterior:
    state = dataclasses.replace(
        state,
        noise=fitted.noise,
        draws=settings.draws_for(weights),
        seed=int(settings.random_state),
        baseline=fitted.losses.baseline,
        laplace=fitted.fit,
    )
    posterior = NetworkPosterior([adapter], state)
    posterior.fitted_model_.gaussian(stream.first, weights)
    return posterior


def _averaged(
    method: str, adapters: Sequence[Adapter], X: Any, y: Any, task: str, noise: float | None
) -> DeepState:
    """For regression without `noise`, that is the error of the networks' mean on `X` and `y`."""
    needs_targets = task in HEADS and HEADS[task].has_noise and noise is None
    if X is None and (needs_targets or y is not None):
        raise InputError("Give X and y, from which the noise is estimated; or give noise.")
    stream = None if X is None else Stream(X, y, labelled=True)
    state = _first_state(method, adapters, task, noise, stream)
    if stream is None:
        return state
    plain = FittedNetwork(adapters, dataclasses.replace(state, method="ensemble"))
    losses = LossAccumulator(HEADS[task])
    for outputs, targets in plain.outputs(stream):
        losses.add(outputs.draws.mean(axis=2), targets.values)
    level = losses.rms_error if needs_targets else state.noise
    return dataclasses.replace(state, noise=level, baseline=losses.baseline)


def dropout(
    network: Any,
    X: Any = None,
    y: Any = None,
    task: str = "classification",
    *,
    noise: float | None = None,
    draws: int = 100,
    random_state: int = 0,
) -> NetworkPosterior:
    """Monte Carlo dropout (Gal and Ghahramani, 2016). Batch normalisation stays frozen.

    All rows share each of the `draws` masks. `X` and `y` are needed only for regression without
    `noise`, which is then the network's error on them: give held-out rows.
    """
    require_count("draws", draws, minimum=2)
    require_count("random_state", random_state, minimum=0)
    adapters = [adapt(network)]
    state = _averaged("dropout", adapters, X, y, task, noise)
    state = dataclasses.replace(state, draws=int(draws), seed=int(random_state))
    posterior = NetworkPosterior(adapters, state)
    if state.example_shape is not None:
        posterior.predict(_made_up(state.example_shape, state.takes_integers))
    return posterior


def _members(networks: Any) -> list[Adapter]:
    is_several = isinstance(networks, Iterable) and not callable(networks)
    if not is_several or len(networks := list(networks)) < 2:
        raise InputError("An ensemble needs a list of at least two networks.")
    return [adapt(network) for network in networks]


def ensemble(
    networks: Iterable[Any],
    X: Any = None,
    y: Any = None,
    task: str = "classification",
    *,
    noise: float | None = None,
) -> NetworkPosterior:
    """The average of separately trained networks' predictions (Lakshminarayanan et al., 2017).

    They may come from different libraries. `X`, `y` and `noise` are as in `dropout`.
    """
    adapters = _members(networks)
    state = _averaged("ensemble", adapters, X, y, task, noise)
    if len(set(state.fingerprints)) == 1:
        raise InputError("These networks all have the same weights. Train each from its own start.")
    return NetworkPosterior(adapters, state)


def temperature(network: Any, X: Any, y: Any = None) -> NetworkPosterior:
    """A classifier's logits divided by the one number that best fits held-out `X` and `y`."""
    adapters, stream = [adapt(network)], Stream(X, y, labelled=True)
    state = _first_state("temperature", adapters, "classification", None, stream)
    posterior = NetworkPosterior(adapters, state)
    posterior.fitted_model_.calibrate(stream)
    return posterior


def load(path: PathLike, network: Any) -> NetworkPosterior:
    """What `NetworkPosterior.save` wrote, on the same network; for an ensemble, the same list."""
    with reading(path):
        kind, content = read_file(path)
        if kind != "deep":
            raise ModelFileError("it is not from handrail.deep. Use handrail.load.")
        state = DEEP_STATE.decode(content)
        state.check()
    adapters = _members(network) if state.method == "ensemble" else [adapt(network)]
    with reading(path):
        if tuple(adapter.fingerprint() for adapter in adapters) != state.fingerprints:
            raise ModelFileError(
                "it was fitted to other weights than this network's. Load those weights into the "
                "network first, or fit again."
            )
        posterior = NetworkPosterior(adapters, state)
        if state.example_shape is not None:
            probe = _probe(adapters, state.example_shape, state.takes_integers)
            if np.abs(probe - state.probe).max() > 1e-2 * max(np.abs(probe).max(), 0.1):
                raise ModelFileError(
                    "this network has the same weights, but does something else with them. "
                    "Check its layers, or fit again."
                )
        return posterior


def from_torch(module: Any, X: Any) -> tuple[Callable[..., Any], list[np.ndarray]]:
    """A PyTorch module in eval mode as JAX's ``(apply, params)``, for inputs shaped like `X`'s.

    The two are compared on the first rows of `X`, and must agree within 1e-3 of the largest
    output. ``apply(params, batch)`` is (rows, outputs). An id outside an embedding is an error;
    under `jax.jit`, which cannot raise one, it gives NaN.
    """
    function = adapt(module).function(Stream(X, labelled=False).first)

    def apply(params: Any, batch: Any) -> Any:
        outputs = jax.vmap(function.apply, (None, 0))(params, batch)
        if not isinstance(outputs, jax.core.Tracer):
            require_finite(np.asarray(outputs))
        return outputs

    return apply, function.arrays
