"""`handrail demo`: the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004)."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from handrail.cli.console import aligned, say
from handrail.cli.inputs import make_folder
from handrail.estimators import BNNRegressor
from handrail.fitted.answers import prediction_blocks
from handrail.tables.writers import write_table
from handrail.utils.files import atomic_write

RULES = ["progression >= 0", "progression increases with bmi", "progression increases with bp"]
_SHOWN = 6


def run(folder: Path) -> None:
    """Fit three quarters of the table, and show the results on the rest."""
    make_folder(folder)
    table = load_diabetes(as_frame=True, scaled=False).frame.rename(
        columns={"target": "progression"}
    )
    train, test = train_test_split(table, test_size=0.25, random_state=0)
    X, y = test.drop(columns="progression"), test["progression"]
    say(
        f"How far does diabetes progress in a year? Fitting {len(train)} patients, with these "
        "rules:"
    )
    say(aligned([[rule] for rule in RULES]))
    model = BNNRegressor(RULES, random_state=0).fit(
        train.drop(columns="progression"), train["progression"]
    )

    say(f"\nScores on {len(test)} held-out patients, beside always answering the average:")
    say(model.evaluate(X, y))
    lower, upper = model.predict_dist(X).interval(0.9)
    shown = X[["age", "bmi", "bp"]].assign(
        prediction=model.predict(X), lower=lower, upper=upper, observed=y
    )
    say("\nSome of their predictions, with 90% intervals:")
    say(aligned([list(shown.columns), *shown[:_SHOWN].round(1).itertuples(index=False)]))
    say("\nThe rules:")
    say(aligned([[rule.text, rule.verdict] for rule in model.audit(X, points=1000).rules]))
    for name, part in (("train.csv", train), ("test.csv", test)):
        write_table(folder / name, [list(part.items())])
    with atomic_write(folder / "rules.txt") as stream:
        stream.write("".join(f"{rule}\n" for rule in RULES).encode())
    fitted = model.fitted_model_
    write_table(folder / "predictions.csv", prediction_blocks(fitted, fitted.rows(X), None))
    model.save(folder / "diabetes.handrail")
    model.report(folder / "report.html", X, y)
    say(f"\nThe table, rules, model and predictions are in {folder}")
    say(f"Open the reviewer's report: {folder / 'report.html'}")
    is_script = Path(sys.argv[0]).stem == "handrail"
    program = [sys.argv[0]] if is_script else [sys.executable, "-m", "handrail"]
    say("To use the calculator, run this and open the address that it prints:")
    say(f"  {shlex.join([*program, 'serve', str(folder / 'diabetes.handrail')])}")
