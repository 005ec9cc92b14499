"""The error of variational inference (thesis, chapter 3)."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from handrail import diagnostics, plots
from handrail.estimators import BNNRegressor
from handrail.experiments.common import (
    LONG_BBB,
    LONG_HMC,
    TOY,
    Result,
    line,
    mark,
    panels,
    quartic,
)
from handrail.plots.style import COLOURS


def cubic() -> Result:
    """Figure 3.0.1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-4, 4, 20)})
    y = X["x"].to_numpy() ** 3 + rng.normal(0, 3, len(X))
    settings: dict[str, Any] = TOY | {"hidden": (100,), "prior_std": 4.0, "noise": 3.0}
    bbb = dataclasses.replace(LONG_BBB, initial_mean=2, initial_std=math.sqrt(math.e))
    exact, approximate = (
        BNNRegressor(method=method, **settings).fit(X, y) for method in (LONG_HMC, bbb)
    )
    away = pd.concat([line(-7, -5, 20), line(5, 7, 20)])
    wide, narrow = (model.predict_dist(away).epistemic_std.mean() for model in (exact, approximate))
    figure, [ax] = panels("Bayes by Backprop, with HMC as the baseline")
    mark(plots.bands(approximate, line(-7, 7), baseline=exact, ax=ax), X, y)
    return Result(
        {"BBB is narrower than HMC away from the data": narrow < wide},
        {"hmc_spread": wide, "bbb_spread": narrow},
        {"figures": "3.0.1", "finding": "BBB understates the variance away from the data"},
        {"cubic": figure},
    )


def error_bound() -> Result:
    """Table 3.3.1, and figures 3.3.1 to 3.3.3."""
    (X, y), grid = quartic(), line(-6, 6)
    exact = BNNRegressor(method=LONG_HMC, noise=0.1, **TOY).fit(X, y)

    def fitted(**changes: Any) -> BNNRegressor:
        return BNNRegressor(method=dataclasses.replace(LONG_BBB, **changes), noise=0.1, **TOY).fit(
            X, y
        )

    def measured(model: BNNRegressor, **options: Any) -> dict[str, float]:
        true_error = np.abs(model.predict(grid) - exact.predict(grid)).max()
        return {"true_error": true_error} | diagnostics.kebo(
            model, reference=exact, **options
        ).to_dict()

    model = fitted()
    sweeps = {
        "kernel length": {
            length: measured(model, kernel_length=length) for length in (3, 5, 10, 20, 50)
        },
        "draws": {count: measured(model, draws=count) for count in (10, 30, 100, 300, 1000)},
        **{
            f"steps, from means of {start}": {
                steps: measured(fitted(initial_mean=start, steps=steps))
                for steps in (100, 1000, 10_000)
            }
            for start in (0, -5, 5)
        },
    }
    figure, (first, *axes) = panels("BBB, with HMC as the baseline", *[""] * len(sweeps))
    mark(plots.bands(model, grid, baseline=exact, ax=first), X, y)
    for ax, (label, sweep) in zip(axes, sweeps.items(), strict=True):
        for (name, values), colour, marker in zip(
            pd.DataFrame(sweep).iterrows(), COLOURS, "os^Dv<", strict=False
        ):
            ax.loglog(values, marker=marker, color=colour, label=str(name).replace("_", " "))
        ax.minorticks_off()
        ax.set_xticks(list(sweep), [f"{value:,}" for value in sweep])
        ax.set(ylim=(0.1, 200), xlabel=label, ylabel="largest error of the mean")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    every = [point for sweep in sweeps.values() for point in sweep.values()]
    table = measured(model)

    def settles(sweep: str) -> bool:
        *_, before, last = (point["printed_bound"] for point in sweeps[sweep].values())
        return abs(last / before - 1) <= 0.1

    return Result(
        {
            "the strict bound, printed or corrected, is never below the true error": all(
                min(p["bound"], p["printed_bound"]) >= p["true_error"] for p in every
            ),
            "as printed, it is an order of magnitude above it": (
                table["printed_bound"] >= 10 * table["true_error"]
            ),
            "it settles, to 10%, as the kernel length and the draws grow": (
                settles("kernel length") and settles("draws")
            ),
            "the printed estimate is no bound": any(
                p["printed_estimate"] < p["true_error"] for p in every
            ),
        },
        table
        | {"importance_sampled_estimate": diagnostics.kebo(model, X, y).estimate, "sweeps": sweeps},
        {"table": "3.3.1", "true_error": 2.292, "printed_estimate": 3.270, "printed_bound": 77.213},
        {"error-bound": figure},
    )
