"""The decision tools beside the truth, a grid search and a Gaussian process."""

import functools
import warnings

import numpy as np
import pandas as pd
from common import last_is_target, run_named, show, table, timed
from scipy import special, stats
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import handrail

TRIALS, SEEDS = 100, 10
FIRST_RUNS, RUNS, BATCH = 8, 40, 4
# The effect on each link's scale is about three standard errors, as in a trial of 85% power.
KINDS = {
    "numbers": (0.25, lambda s: s, lambda rng, mean: rng.normal(mean)),
    "counts": (0.25, lambda s: np.exp(s / 2), lambda rng, mean: rng.poisson(mean)),
    "classes": (0.6, lambda s: special.expit(s - 0.5), lambda rng, mean: rng.binomial(1, mean)),
}


def trial(kind, effect, seed):
    """A randomised trial of 600 rows. Gives the truth, the effect's line, and a total's cover."""
    (_, link, outcome), rng = KINDS[kind], np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1100, 4)), columns=list("abcd"))
    X["treated"] = rng.integers(2, size=len(X))
    signal = 0.8 * X["a"] + 0.5 * np.sin(2 * X["b"]) + 0.3 * X["a"] * X["c"]
    effect *= 1 + (kind == "counts")
    y = outcome(rng, link(signal + effect * X["treated"]))
    model = (
        handrail.BNNClassifier(positive_class=1) if kind == "classes" else handrail.BNNRegressor()
    )
    model.set_params(random_state=seed).fit(X[:600], y[:600])
    total = model.total(X[600:])
    truth = np.mean((link(signal + effect) - link(signal))[:600])
    return truth, model.effects(X[:600], "treated").loc[1], total.low <= y[600:].sum() <= total.high


def effects(kinds=KINDS):
    for kind in kinds:
        for effect in (KINDS[kind][0], 0):
            truth, lines, totals = zip(
                *(trial(kind, effect, s) for s in range(TRIALS)), strict=True
            )
            truth, lines = np.array(truth), pd.DataFrame(lines)
            show(
                f"{kind}, {'with' if effect else 'without'} an effect",
                covered=np.mean((lines.difference_low <= truth) & (truth <= lines.difference_high)),
                estimate=lines.difference.mean(),
                truth=truth.mean(),
                excludes_zero=np.mean((lines.difference_low > 0) | (lines.difference_high < 0)),
                totals_covered=np.mean(totals),
            )


def german_credit():
    rows = table("tables/german_credit.csv", header_line=0)
    X, y = rows.iloc[:, :-1], rows.iloc[:, -1].map({1: "good", 2: "bad"}).rename("credit")
    names = {1: "months", 4: "amount", 5: "savings", 7: "rate", 12: "age"}
    return X.rename(columns={X.columns[i]: name for i, name in names.items()}), y


def counterfactuals():
    from handrail.decisions.dimensions import dimensions_of

    X, y = german_credit()
    model = handrail.BNNClassifier(random_state=0).fit(X[:700], y[:700])
    asked = X[700:][model.predict_proba(X[700:])[:, 0] > 0.2][:40]
    for vary in (
        ["months"],
        ["amount"],
        ["months", "amount"],
        ["savings", "amount"],
        ["age", "months"],
    ):
        found, seconds = timed(model.counterfactuals, asked, "P(bad) <= 0.2", vary)
        scales = {d.column.name: d.scale for d in dimensions_of(model.fitted_model_, vary)}

        def cost(rows, row, scales=scales):
            return sum(
                rows[name] != row[name]
                if name == "savings"
                else abs(rows[name] - row[name]) / scale
                for name, scale in scales.items()
            )

        def axis(name, row, vary=vary):
            seen = X[name][:700]
            if name == "savings":
                return seen.unique()
            points = np.linspace(seen.min(), seen.max(), 2000 if len(vary) == 1 else 100)
            return np.union1d(points.round(), row[name])

        least = []
        for _, row in asked.iterrows():
            grid = pd.MultiIndex.from_product([axis(n, row) for n in vary], names=vary).to_frame(
                False
            )
            grid = grid.assign(**row.drop(vary))
            grid = grid[model.predict_proba(grid)[:, 0] <= 0.2]
            grid = grid[~model.decide(grid)["refer"]] if len(grid) else grid
            least.append(cost(grid, row).min())
        least, met = np.array(least, float), found[found["found"]]
        show(
            " and ".join(vary),
            found=len(met),
            grid_found=np.isfinite(least).sum(),
            missed=(np.isfinite(least) & ~found["found"]).sum(),
            false=((model.predict_proba(met)[:, 0] > 0.2) | model.decide(met)["refer"]).sum(),
            worst_cost_ratio=float((cost(found, asked) / least)[found["found"]].max()),
            seconds_a_row=seconds / len(asked),
        )


def branin(x):
    a, b = 15 * x[:, 0] - 5, 15 * x[:, 1]
    bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def hartmann(x):
    widths = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    depths = np.exp(-(widths * (x[:, None] - np.array(centres) / 1e4) ** 2).sum(axis=2))
    return -depths @ [1, 1.2, 3, 3.2]


def peak(x):
    """A smooth peak in four columns, whose top the limit on their sum cuts off."""
    return -np.exp(-2 * ((x - [0.7, 0.6, 0.5, 0.6]) ** 2).sum(axis=1))


# Each has its columns, its least value, and the most that its columns may add up to.
FUNCTIONS = {
    "Branin": (branin, 2, 0.397887, np.inf),
    "Hartmann-3": (hartmann, 3, -3.86278, np.inf),
    "limited peak": (peak, 4, -np.exp(-2 * 4 * 0.1**2), 2),
}


def random_runs(count, rng, width, limit):
    x = rng.random((4 * count + 100, width))
    return x[x.sum(axis=1) <= limit][:count]


def our_runs(x, y, rng, limit):
    names = [f"x{i}" for i in range(x.shape[1])]
    model = handrail.BNNRegressor(random_state=int(rng.integers(2**31)))
    model.fit(pd.DataFrame(x, columns=names), y)
    where = f"{' + '.join(names)} <= {limit}" if np.isfinite(limit) else None
    return model.propose(BATCH, "minimize", dict.fromkeys(names, (0, 1)), where)[names].to_numpy()


def gaussian_process_runs(x, y, rng, limit):
    """Expected improvement, with each run of a batch believed to give its prediction."""
    width, best = x.shape[1], (y.min() - y.mean()) / y.std()
    y = (y - y.mean()) / y.std()
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(width), (0.01, 100), nu=2.5)
    kernel += kernels.WhiteKernel(1e-4, (1e-8, 1))
    model = functools.partial(gaussian_process.GaussianProcessRegressor, random_state=0)
    kernel = model(kernel, n_restarts_optimizer=2).fit(x, y).kernel_
    for _ in range(BATCH):
        fit, pool = model(kernel, optimizer=None).fit(x, y), random_runs(4096, rng, width, limit)
        for size in (0.05, 0.01, 0.002, 0):
            mean, std = fit.predict(pool, return_std=True)
            gain = (best - mean) * stats.norm.cdf(best, mean, std) + std**2 * stats.norm.pdf(
                best, mean, std
            )
            top = pool[np.argsort(-gain)[:16]]
            steps = np.clip(top.repeat(32, axis=0) + rng.normal(0, size, (512, width)), 0, 1)
            pool = np.vstack([top, steps[steps.sum(axis=1) <= limit]])
        x, y = np.vstack([x, top[:1]]), np.append(y, fit.predict(top[:1]))
        best = min(best, y[-1])
    return x[-BATCH:]


def regret(name, choose, seed):
    (function, width, least, limit), rng = FUNCTIONS[name], np.random.default_rng(seed)
    x = random_runs(FIRST_RUNS, rng, width, limit)
    while len(x) < RUNS:
        x = np.vstack([x, choose(x, function(x), rng, limit)])
    return function(x).min() - least


def optimisation(names=FUNCTIONS):
    choosers = {
        "ours": our_runs,
        "gaussian_process": gaussian_process_runs,
        "random": lambda x, y, rng, limit: random_runs(BATCH, rng, x.shape[1], limit),
    }
    for name in names:
        for who, choose in choosers.items():
            regrets = [regret(name, choose, seed) for seed in range(SEEDS)]
            show(f"{name}, {who}", median_regret=np.median(regrets), worst=np.max(regrets))


def picking():
    X, y = last_is_target("uci/concrete.csv")
    strongest, needed = y.nlargest(10).index, []
    for seed in range(SEEDS):
        tried = list(X.sample(FIRST_RUNS, random_state=seed).index)
        while not strongest.isin(tried).any():
            model = handrail.BNNRegressor(random_state=seed).fit(X.loc[tried], y[tried])
            tried += list(model.propose(BATCH, candidates=X.drop(tried)).index)
        needed.append(1 + int(pd.Index(tried).isin(strongest).argmax()))
    show(
        "runs to one of the strongest ten",
        mean=np.mean(needed),
        worst=max(needed),
        at_random=(len(y) + 1) / 11,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_named(effects, counterfactuals, optimisation, picking)
