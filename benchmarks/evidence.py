"""The error rates of the verdict and of its intervals, and explanations beside shap's."""

import functools
import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
from common import run_named, show, table, timed
from scipy import special

import handrail
from handrail.evaluation.checks import findings_of
from handrail.evaluation.findings import Verdict
from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.uncertainty import score_tables
from handrail.families import Count, Normal
from handrail.families.base import Draws, FamilyOptions
from handrail.families.tasks import CLASSIFICATION, REGRESSION
from handrail.methods import MAP
from handrail.predictive import ClassPredictive
from handrail.predictive.intervals import Intervals
from handrail.tables.encoding import Scaling
from handrail.tables.targets import Targets

RUNS = 200


def forecasts(task, predictive, y, baseline):
    blocks = [(predictive, Targets(1.0 * y), np.full(len(y), "", object))]
    return Forecasts.of(task, blocks, baseline, ("y",))


def classes(rng, rows, level=-1.0, shift=0.0, slope=1.0):
    stated = rng.normal(level, 1.5, rows)
    y = rng.random(rows) < special.expit(level + slope * (stated - level) + shift)
    logits, every = np.stack([0 * stated, stated], axis=1)[:, :, None], np.ones((rows, 2), bool)
    predictive = ClassPredictive(logits, np.arange(2), every, ~every[:, 0])
    share = special.expit(level + 1.5 * rng.normal(size=2000)) > rng.random(2000)
    baseline = CLASSIFICATION.baseline(Targets(1.0 * share), (2,))
    return forecasts(CLASSIFICATION, predictive, y, baseline)


def numbers(rng, rows, mean=1.0, width=1.0, slope=1.0):
    stated, noise = rng.normal(10, 2, rows), rng.uniform(1, 3, rows)
    y = 10 + slope * (stated - 10) + noise * rng.normal(size=rows)
    family = Normal.of(Targets(y), FamilyOptions("y", np.zeros(0), Scaling(), "constant"))
    draws, every = Draws(np.stack([mean * stated, width * noise])[None]), np.ones(rows, bool)
    predictive = family.predictive(draws, Intervals.everything(every), ~every, 0)
    baseline = REGRESSION.baseline(Targets(rng.normal(10, 2.9, 2000)), ())
    return forecasts(REGRESSION, predictive, y, baseline)


def counts(rng, rows, mean=1.0):
    signal = rng.normal(0, 0.7, rows)
    y = rng.poisson(2 * np.exp(signal) * rng.gamma(2, 0.5, rows))
    family = Count.of(Targets(1.0 * y), FamilyOptions("y", np.zeros(0), None, "constant"))
    output = np.log(2 * mean / family.unit) + signal - family.level
    draws = Draws(np.stack([output, 0 * output, np.full(rows, np.log(0.5))])[None])
    every = np.ones(rows, bool)
    predictive = family.predictive(draws, Intervals.everything(every), ~every, 0)
    return forecasts(REGRESSION, predictive, y, family.baseline(Targets(1.0 * y)))


def verdicts():
    cases = [
        *((make, rows, {}) for make in (classes, numbers, counts) for rows in (150, 1000)),
        (classes, 1000, {"level": -3.5}),
        (classes, 1000, {"shift": 0.5}),
        (classes, 1000, {"shift": -0.5}),
        (classes, 1000, {"shift": 0.5, "level": -3.5}),
        (classes, 1000, {"slope": 0.6}),
        (numbers, 1000, {"slope": 0.6}),
        (numbers, 1000, {"mean": 0.75}),
        (counts, 1000, {"mean": 0.75}),
        (numbers, 1000, {"width": 0.5}),
        (numbers, 1000, {"width": 2}),
    ]
    for make, rows, fault in cases:
        rng, levels = np.random.default_rng(0), Counter()
        groups = {"group": {str(k): np.arange(k, rows, 4) for k in range(4)}}
        for _ in range(RUNS):
            levels[Verdict.of(findings_of(make(rng, rows, **fault), groups)).level] += 1
        shares = {level: levels[level] / RUNS for level in ("pass", "caution", "fail")}
        show(f"{make.__name__}, {rows} rows, {fault}", **shares)


def patients(rng, rows, visits=1):
    """Half of the noise is the patient's own, and sex has no effect."""
    patient = np.arange(rows) // visits
    X = pd.DataFrame(rng.normal(size=(rows, 2))[patient], columns=["a", "b"])
    X = (X + rng.normal(size=(rows, 2)) / 3).assign(sex=rng.choice(["f", "m"], rows)[patient])
    noise = (rng.normal(size=rows)[patient] + rng.normal(size=rows)) / 2**0.5
    return X, pd.Series(2 * X.a - X.b + noise, name="y"), patient


def designs():
    """Verdicts on new rows, for models of the true form that were fitted to 50,000 rows."""
    rng = np.random.default_rng(0)
    settings = {"hidden": (), "method": MAP(steps=2000, learning_rate=0.05), "random_state": 0}
    X, y, _ = patients(rng, 50_000)
    plain = handrail.BNNRegressor(noise=1.0, likelihood="normal", **settings).fit(X, y)
    risk = special.expit(X.a - X.b)
    fair = handrail.BNNClassifier(["y has parity across sex within 0.05"], **settings)
    fair.fit(X, pd.Series(rng.random(len(X)) < risk, name="y"))

    def with_parity():
        X = patients(rng, 300)[0]
        return fair.verdict(X, rng.random(300) < special.expit(X.a - X.b))

    def repeated():
        X, y, patient = patients(rng, 1200, visits=10)
        return plain.verdict(X.assign(patient_id=patient), y)

    def weighted():
        return plain.verdict(*patients(rng, 1000)[:2], sample_weight=rng.lognormal(7, 1, 1000))

    def sixty_rows():
        return plain.verdict(*patients(rng, 60)[:2])

    for verdict in (with_parity, repeated, weighted, sixty_rows):
        levels = Counter(verdict().level for _ in range(2 * RUNS))
        show(verdict.__name__, **{k: levels[k] / (2 * RUNS) for k in ("pass", "caution", "fail")})


def intervals():
    for make in (classes, numbers):
        rng, covered = np.random.default_rng(0), Counter()
        population = make(rng, 100_000)
        truth = population.scores.averages(population.weight)
        for _ in range(RUNS):
            sample = population[rng.integers(len(population), size=1000)]
            ends = score_tables(sample, {}, {})[0][["low", "high"]].dropna()
            found = dict(zip(ends.index, ends.to_numpy(), strict=True))
            covered.update({k: int(low <= truth[k] <= high) for k, (low, high) in found.items()})
        show(make.__name__, **{name: count / RUNS for name, count in covered.items()})


def enumerated(predict, row, background):
    """Shapley's own formula."""
    columns = len(row)
    masks = np.array(list(itertools.product([False, True], repeat=columns)))
    mixed = np.where(masks[:, None], row, background).reshape(-1, columns)
    worth = dict(
        zip(map(tuple, masks), predict(mixed).reshape(len(masks), -1).mean(1), strict=True)
    )
    values = np.zeros(columns)
    for mask, column in itertools.product(worth, range(columns)):
        if not mask[column]:
            joined = (*mask[:column], True, *mask[column + 1 :])
            values[column] += (worth[joined] - worth[mask]) / math.comb(columns - 1, sum(mask))
    return values / columns


def explanations():
    import shap

    for name, columns in (
        ("concrete", [0, 1, 3, 4, 6, 7]),
        ("concrete", range(8)),
        ("wine", range(11)),
    ):
        rows = table(f"uci/{name}.csv").to_numpy(float)
        X, y = rows[:, list(columns)], rows[:, -1]
        model = handrail.BNNRegressor(random_state=0).fit(X, y)
        background, asked = model.fitted_model_.training.background.rows, X[:: len(X) // 40][:40]
        exact = [enumerated(model.predict, row, background) for row in asked[:4]]
        peer = shap.PermutationExplainer(model.predict, background, seed=0)
        peer(asked[:1], silent=True), model.explain(asked[:1])  # both compile
        theirs, their_seconds = timed(peer, asked, silent=True)
        ours, seconds = timed(functools.partial(model.explain, background=background), asked)
        errors = [
            np.sqrt(np.mean((np.asarray(each.values)[:4] - exact) ** 2)) / model.predict(X).std()
            for each in (ours, theirs)
        ]
        title = f"{name}, {len(columns)} columns"
        show(
            title,
            ms_a_row=25 * seconds,
            speed_up=their_seconds / seconds,
            error=errors[0],
            shap_error=errors[1],
        )


def many_explanations():
    for name, target, estimator in (
        ("tables/seoul_bikes.csv", "Rented Bike Count", handrail.BNNRegressor),
        ("everyday/churn.csv", "churn", handrail.BNNClassifier),
        ("everyday/attrition.csv", "Attrition", handrail.BNNClassifier),
    ):
        rows = table(name).sample(1400, random_state=0)
        X = rows.drop(columns=target).iloc[:, :13]
        model = estimator(random_state=0).fit(X, rows[target])
        show(name, seconds_for_1000_rows=timed(model.explain, X[:1000])[1])


if __name__ == "__main__":
    run_named(verdicts, designs, intervals, explanations, many_explanations)
