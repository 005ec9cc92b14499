"""How well each family of numbers suits some training targets.

Rows are banded by a quick forest's out-of-bag prediction. Each family is fitted to each band, with
a mean and a spread of its own, so what is compared is the shape of the noise.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats

from handrail.tables.encoding import Encoder
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Bools, Floats, Ints

MIN_ROWS = 30
_MAX_ROWS, _MAX_BANDS, _BAND_ROWS = 2000, 8, 60
_TREES = 24
_MAX_PROCESS_ROWS, _PROCESS_RAMPS, _PROCESS_NOISES = 1000, 16, np.geomspace(1e-6, 10, 15)
_CLEAR_Z = 3.0
_DEGREES = 4  # of freedom, as in the family "student"
_MIN_VALUES_FOR_MIXTURE = 20  # a mixture can put a spike on each of a few values


@dataclass(frozen=True, eq=False)
class Evidence:
    """`log_probs` has each row's log likelihood under each family that could give the targets.

    `explained` is the share of the targets' variance that the forest accounts for.
    """

    log_probs: dict[str, Floats]
    explained: float

    @classmethod
    def of(cls, table: TrainingTable, encoder: Encoder) -> Evidence:
        """From a sample of the rows, in which each is as likely as its weight."""
        rng = np.random.default_rng(0)
        rows = _sample(table, rng)
        y = table.targets.values[rows]
        inputs = encoder.inputs(table.rows[rows]).T
        guess = _out_of_bag(inputs, y, rng)
        is_whole, values = np.array_equal(y, np.round(y)), np.unique(y)
        fits = {"normal": _rounded_normal if is_whole else _normal}
        fits |= {"amount": _hurdle} if y.min() >= 0 else {}
        fits |= {"count": _negative_binomial} if y.min() >= 0 and is_whole else {}
        if len(values) > _MIN_VALUES_FOR_MIXTURE and np.mean(y == stats.mode(y).mode) < 0.1:
            fits["mixture"] = _mixture
        log_probs: dict[str, Floats] = {name: np.zeros(len(y)) for name in fits}
        floor = 1e-3 * (y.std() or 1)
        for members in _bands(guess):
            for name, fit in fits.items():
                log_probs[name][members] = fit(y[members], max(y[members].std(), floor))
        return cls(log_probs, 1 - float(np.mean((y - guess) ** 2) / (y.var() or 1)))

    def gain(self, family: str, over: str) -> float:
        """In log likelihood per row; -inf if `family` cannot give the targets."""
        if family not in self.log_probs:
            return -np.inf
        return float(np.mean(self.log_probs[family] - self.log_probs[over]))

    def clearly_prefers(self, family: str, over: str, margin: float) -> bool:
        """Whether it gains more than `margin`, and more than chance would explain."""
        if self.gain(family, over) <= margin:
            return False
        gains = self.log_probs[family] - self.log_probs[over]
        # A few wild rows are the clearest evidence of all, so they must not count as noise.
        error = np.minimum(gains, 3).std() / np.sqrt(len(gains))
        return bool(gains.mean() > _CLEAR_Z * error)


def tail_evidence(table: TrainingTable, encoder: Encoder) -> tuple[float, float]:
    """What Student's noise gains per row over normal noise, and how far off it leaves the mean.

    The second is in standard deviations of the noise. A forest's errors on a smooth curve have
    heavy tails of their own, so these are a Gaussian process's: each row's when it is left out,
    over its predicted spread (Rasmussen and Williams, 2006, eq. 5.12).
    """
    rows = _sample(table, np.random.default_rng(0))[:_MAX_PROCESS_ROWS]
    values, y = table.rows[rows], table.targets.values[rows]
    y = (y - y.mean()) / (y.std() or 1)
    plain = encoder.inputs(values).T.astype(float)
    additive = encoder.made_robust(values, None, _PROCESS_RAMPS).inputs(values).astype(float)
    lengths = np.sum(plain**2, axis=1)
    distances = np.maximum(lengths[:, None] + lengths - 2 * plain @ plain.T, 0)  # squared
    kernel = additive.T @ additive / _PROCESS_RAMPS + np.exp(-distances / (distances.mean() or 1))
    spectrum, axes = np.linalg.eigh(kernel)
    precisions = 1 / (np.maximum(spectrum, 0)[:, None] + _PROCESS_NOISES)
    pulls, diagonals = axes @ (precisions * (y @ axes)[:, None]), axes**2 @ precisions
    best = np.mean((pulls / diagonals) ** 2, axis=0).argmin()
    errors = pulls[:, best] / np.sqrt(diagonals[:, best])
    guess = y - pulls[:, best] / diagonals[:, best]
    gain = offset = 0.0
    for members in _bands(guess):
        each = errors[members]
        centre, scale = np.median(each), (std := each.std() + 1e-12)
        for _ in range(20):  # expectation-maximisation
            weight = (_DEGREES + 1) / (_DEGREES + ((each - centre) / scale) ** 2)
            centre = np.average(each, weights=weight)
            scale = np.sqrt(np.mean(weight * (each - centre) ** 2)) + 1e-12
        gain += np.sum(stats.t.logpdf(each, _DEGREES, centre, scale) - _normal(each, std))
        offset += np.sum(centre - each)
    return gain / len(y), abs(offset) / len(y) / (errors.std() + 1e-12)


def _sample(table: TrainingTable, rng: np.random.Generator) -> Ints:
    weight = table.targets.weight
    return np.argsort(rng.exponential(size=len(weight)) / weight)[:_MAX_ROWS]


def _bands(guess: Floats) -> list[Bools]:
    bands = int(np.clip(len(guess) // _BAND_ROWS, 1, _MAX_BANDS))
    band = np.argsort(np.argsort(guess, kind="stable")) * bands // len(guess)
    return [band == each for each in range(bands)]


def _out_of_bag(inputs: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    from sklearn.tree import ExtraTreeRegressor

    sums, counts, scale = np.zeros(len(y)), np.zeros(len(y)), y.std() or 1
    for seed in range(_TREES):
        held = rng.random(len(y)) < 0.35
        if 0 < held.sum() < len(y):
            tree = ExtraTreeRegressor(min_samples_leaf=3, random_state=seed)
            sums[held] += tree.fit(inputs[~held], (y[~held] - y.mean()) / scale).predict(
                inputs[held]
            )
            counts += held
    return np.asarray(y.mean() + scale * sums / np.maximum(counts, 1))


def _normal(y: Floats, std: float) -> Floats:
    return np.asarray(stats.norm.logpdf(y, y.mean(), std))


def _rounded_normal(y: Floats, std: float) -> Floats:
    distance, std = np.abs(y - y.mean()), np.sqrt(max(std**2 - 1 / 12, 0.04))
    near, far = (stats.norm.logsf((distance + half) / std) for half in (-0.5, 0.5))
    return np.asarray(near + np.log(-np.expm1(np.minimum(far - near, -1e-300))))


def _negative_binomial(y: Floats, std: float) -> Floats:
    sizes = 1 / np.geomspace(1e-6, 100, 60)[:, None]
    each = stats.nbinom.logpmf(y, sizes, sizes / (sizes + max(y.mean(), 1e-9)))
    return np.asarray(each[each.sum(axis=1).argmax()])


def _hurdle(y: Floats, std: float) -> Floats:
    """Zeros, and the better of a log-normal and a gamma."""
    positive, share = y[y > 0], (np.sum(y > 0) + 0.5) / (len(y) + 1)
    log_probs = np.full(len(y), np.log(1 - share))
    if len(positive):
        logs = np.log(positive)
        spread = max(logs.std(), 0.3 if len(positive) < 10 or not np.ptp(logs) else 1e-9)
        gap = max(np.log(positive.mean()) - logs.mean(), spread**2 / 4)
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka (2002)
        gamma = stats.gamma.logpdf(positive, shape, scale=positive.mean() / shape)
        log_normal = stats.norm.logpdf(logs, logs.mean(), spread) - logs
        log_probs[y > 0] = np.log(share) + max(gamma, log_normal, key=np.sum)
    return log_probs


def _mixture(y: Floats, std: float) -> Floats:
    """Three normals by expectation-maximisation, less Akaike's price for six more parameters."""
    z = (y - y.mean()) / std
    weights, means, stds = np.full((3, 1), 1 / 3), np.quantile(z, [[0.2], [0.5], [0.8]]), 0.7
    for _ in range(40):
        each = weights * np.exp(-(((z - means) / stds) ** 2) / 2) / stds + 1e-300
        shares = each / each.sum(axis=0)
        rows = shares.sum(axis=1, keepdims=True) + 1e-9
        weights, means = rows / len(z), shares @ z[:, None] / rows
        stds = np.sqrt(np.sum(shares * (z - means) ** 2, axis=1, keepdims=True) / rows + 0.01)
    return np.asarray(np.log(each.sum(axis=0) / (std * np.sqrt(2 * np.pi))) - 6 / len(z))
