"""A default fit of concrete beside NumPyro's NUTS on two plain layers of 32.

Each fit has a fresh process, so each time includes compilation. Imports are left out of both.
"""

import functools
import json
import subprocess
import sys

import numpy as np
from common import last_is_target, peak_gb, show, standard_splits, timed

SPLITS = 1


def with_handrail(X, y, test_X, test_y):
    from handrail import BNNRegressor

    model, seconds = timed(BNNRegressor(random_state=0).fit, X, y)
    return seconds, model.evaluate(test_X, test_y)["log_likelihood"]


def with_numpyro(hidden, X, y, test_X, test_y):
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS, init_to_median, init_to_uniform, log_likelihood
    from scipy.special import logsumexp

    numpyro.set_host_device_count(2)
    # From NumPyro's default start, its chains never reach the data with three hidden layers.
    start = init_to_median if len(hidden) > 2 else init_to_uniform

    def network(inputs, targets):
        for layer, width in enumerate((*hidden, 2)):
            prior = distributions.Normal(0, 2.5 / np.sqrt(len(inputs))).expand((width, len(inputs)))
            bias = numpyro.sample(f"b{layer}", distributions.Normal().expand((width, 1)))
            outputs = numpyro.sample(f"w{layer}", prior) @ inputs + bias
            inputs = jax.nn.silu(outputs)
        noise = 3e-4 + jax.nn.softplus(0.3 * outputs[1] - 1)
        numpyro.sample("y", distributions.Normal(outputs[0], noise), obs=targets)

    def scaled(rows, targets):
        inputs, targets = (rows - X.mean()) / X.std(ddof=0), (targets - y.mean()) / y.std(ddof=0)
        return inputs.to_numpy("float32").T, targets.to_numpy("float32")

    def fit():
        sampler = MCMC(
            NUTS(network, init_strategy=start),
            num_warmup=200,
            num_samples=200,
            num_chains=2,
            progress_bar=False,
        )
        sampler.run(jax.random.key(0), *scaled(X, y))
        return jax.block_until_ready(sampler.get_samples())

    draws, seconds = timed(fit)
    each = np.asarray(log_likelihood(network, draws, *scaled(test_X, test_y))["y"], float)
    return seconds, np.mean(logsumexp(each, axis=0) - np.log(len(each) * y.std(ddof=0)))


FITS = {
    "handrail": with_handrail,
    "numpyro, 32 x 32": functools.partial(with_numpyro, (32, 32)),
}


def in_fresh_process(library, split):
    return json.loads(subprocess.check_output([sys.executable, __file__, library, str(split)]))


if len(sys.argv) == 3:
    split = list(standard_splits(*last_is_target("uci/concrete.csv"), SPLITS))[int(sys.argv[2])]
    figures = FITS[sys.argv[1]](*split)
    print(json.dumps([*figures, peak_gb()]))
else:
    runs = np.array([[in_fresh_process(name, split) for name in FITS] for split in range(SPLITS)])
    ours = runs[:, 0, 0].mean()
    for name, (seconds, score, peak) in zip(FITS, runs.mean(axis=0), strict=True):
        show(name, seconds=seconds, times_ours=seconds / ours, log_likelihood=score, peak_gb=peak)
