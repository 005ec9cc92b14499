"""Two sets of 100 sentences, written and model-labelled from tables' headers alone.

Their writers had not seen the grammar. A meaning of "-" says that no rule can express the sentence.
"""

from pathlib import Path

import pandas as pd
import pytest
from test_sentences import table

from handrail import RuleError
from handrail.rules.binding import bind
from handrail.rules.language.source import read_rules
from handrail.tables.columns import Column
from handrail.tables.outcome import Outcome
from handrail.tables.schema import Schema
from handrail.training.description import with_declarations

YES_NO = ["yes", "no"]
COLUMNS = {
    "loans": {
        "outcome": ["repaid", "defaulted"],
        "annual_income": (8000, 250_000),
        "loan_amount": (500, 40_000),
        "dti": (0.0, 60.0),
        "credit_score": (300, 850),
        "term_months": (12, 72),
        "age": (18, 80),
        "home": ["rent", "own", "mortgage"],
        "gender": ["female", "male"],
        "prior_default": YES_NO,
        "savings": (0.0, 9e4),
    },
    "ward": {
        "treatment": ["none", "aspirin", "warfarin", "heparin"],
        "age": (1, 95),
        "weight_kg": (8.0, 150.0),
        "egfr": (5.0, 120.0),
        "platelets": (10, 450),
        "inr": (0.8, 6.0),
        "pregnant": YES_NO,
        "bleeding": YES_NO,
        "sex": ["F", "M"],
        "risk_score": (0, 10),
    },
    "beams": {
        "deflection": (0.1, 80.0),
        "span": (2.0, 15.0),
        "load": (1.0, 200.0),
        "depth": (100, 900),
        "width": (80, 400),
        "modulus": (8.0, 210.0),
        "material": ["steel", "timber", "concrete"],
        "support": ["simple", "fixed", "cantilever"],
        "temperature": (-20.0, 45.0),
    },
    "houses": {
        "price": (4e4, 2e6),
        "floor_area": (25.0, 500.0),
        "bedrooms": (0, 8),
        "year_built": (1850, 2024),
        "distance_km": (0.2, 45.0),
        "garden": [True, False],
        "condition": ["poor", "fair", "good", "excellent"],
        "district": ["north", "south", "centre"],
        "agent_id": (1, 41),
        "lot_size": (0.0, 5e3),
    },
}
TABLES = {name: table(next(iter(columns)), **columns) for name, columns in COLUMNS.items()}
LINES = Path(__file__).with_name("blind_sentences.tsv").read_text(encoding="utf-8").splitlines()


def understood(name, text):
    X, y = TABLES[name]
    X = X.rename(columns=lambda name: name.replace(" ", "_"))
    schema = Schema(
        tuple(Column.of(*named) for named in X.items()), Outcome.of(Column.of(y.name, y))
    )
    schema, statements = with_declarations(schema, X, read_rules(text, waits=True))
    return sorted(bind(statement, schema).standard_form for statement in statements)


def outcome(name, sentence, meaning):
    try:
        found, right = understood(name, sentence), "accepted"
    except RuleError as error:
        if error.suggestion is None:
            return "refused"
        found, right = understood(name, error.suggestion), "suggested"
    is_right = meaning != "-" and found == understood(name, meaning.replace(" ; ", "\n"))
    return right if is_right else f"wrongly {right}"


@pytest.mark.parametrize(
    ("lines", "least"), [(LINES[:100], 30), (LINES[100:], 49)], ids=["first", "second"]
)
def test_none_is_misread_and_no_suggestion_is_wrong(lines, least):
    found = pd.Series({line: outcome(*line.split("\t")) for line in lines})
    assert not found[found.str.startswith("wrongly")].to_dict()
    assert (found != "refused").sum() >= least
