"""Default settings on smooth, noise-free functions of 15 to 60 rows, beside a Gaussian process.

The functions are standard ones from the design of computer experiments.
"""

import warnings

import numpy as np
from common import geometric_mean, resumed, show, timed
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import root_mean_squared_error

from handrail import BNNRegressor


def borehole(well, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity):
    log_ratio = np.log(reach / well)
    drag = 2 * length * upper_flow / (log_ratio * well**2 * conductivity)
    head = 2 * np.pi * upper_flow * (upper_head - lower_head)
    return head / (log_ratio * (1 + drag + upper_flow / lower_flow))


def circuit(first, second, feedback, collector, load, gain):
    base, amplified = 12 * second / (first + second) + 0.74, gain * (load + 9)
    total = amplified + feedback
    return (base * amplified + 11.35 * feedback + 0.74 * feedback * amplified / collector) / total


def piston(mass, area, volume, spring, pressure, ambient, gas):
    force = pressure * area + 19.62 * mass - spring * volume / area
    work = pressure * volume * ambient / gas
    filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * work) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * work / filled**2))


def peak(*settings):
    return np.exp(-2 * sum((each - 0.6) ** 2 for each in settings))


RANGES = {
    borehole: (
        [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045],
    ),
    circuit: ([50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]),
    piston: (
        [30, 0.005, 0.002, 1000, 90_000, 290, 340],
        [60, 0.02, 0.01, 5000, 110_000, 296, 360],
    ),
    peak: ([0] * 4, [1] * 4),
}
CASES = {f"{f.__name__}, {rows} rows": (f, rows) for f in RANGES for rows in (15, 30, 60)}


def measure(name):
    function, rows = CASES[name]
    low, high = RANGES[function]
    X, new = (qmc.LatinHypercube(len(low), seed=count).random(count) for count in (rows, 500))
    y, new_y = (function(*qmc.scale(each, low, high).T) for each in (X, new))
    kernel = ConstantKernel() * Matern(np.ones(len(low)), nu=2.5) + WhiteKernel(1e-2, (1e-8, 1))
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    model, seconds = timed(BNNRegressor(random_state=0).fit, X, y)
    ours, its = (root_mean_squared_error(new_y, each.predict(new)) for each in (model, process))
    coverage = model.evaluate(new, new_y)["coverage"]
    return {"ratio": ours / its, "coverage": coverage, "seconds": seconds}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    each = resumed("smooth", list(CASES), measure)
    show("all", geometric_mean=geometric_mean(each.ratio), coverage=each.coverage.mean())
