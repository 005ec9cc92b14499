"""Sentences as users would type them. Their meanings, in `sentences.tsv`, are model-labelled."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TRIVIAL

from handrail import BNNClassifier, BNNRegressor, RuleError
from handrail.rules.binding import bind
from handrail.rules.language.source import read_rules
from handrail.tables.columns import Column
from handrail.tables.schema import Schema

RNG = np.random.default_rng(0)


def table(target, **columns):
    """A tuple is a range of whole numbers, or of any; a list holds the labels."""

    def cells(values):
        if isinstance(values, list):
            return np.resize(values, 60)
        return (RNG.integers if isinstance(values[1], int) else RNG.uniform)(*values, 60)

    frame = pd.DataFrame({name.replace("_", " "): cells(each) for name, each in columns.items()})
    return frame.drop(columns=target), frame[target]


TABLES = {
    "credit": table(
        "status",
        status=["good", "bad"],
        income=(5e3, 2e5),
        age=(18, 80),
        debt=(0.0, 1e5),
        loan_amount=(500, 50_000),
        utilisation=(0.0, 1.0),
        grade=list("ABCDEFG"),
        purpose=["car", "home", "business"],
        sex=["female", "male"],
        employed=[True, False],
        arrears=(0, 12),
    ),
    "concrete": table(
        "strength",
        strength=(2.0, 80.0),
        age=(1, 365),
        cement=(100.0, 540.0),
        water=(120.0, 250.0),
        slag=(0.0, 360.0),
        fly_ash=(0.0, 200.0),
        plasticiser=(0.0, 32.0),
        curing=["air", "steam", "water bath"],
    ),
    "clinic": table(
        "died",
        died=[0, 1],
        age=(20, 90),
        nodes=(0, 40),
        bili=(0.3, 28.0),
        albumin=(2.0, 4.6),
        dose=(0.0, 40.0),
        bmi=(16.0, 45.0),
        sex=["female", "male"],
        smoker=["yes", "no"],
        stage=(1, 5),
    ),
}


def schema_of(name):
    X, y = TABLES[name]
    target = Column.of(y.name, y if name == "concrete" else y.astype("category"))
    return Schema(tuple(Column.of(*named) for named in X.items()), target)


def understood(text, schema):
    return [bind(statement, schema).standard_form for statement in read_rules(text, waits=True)]


def outcome(name, sentence, meaning):
    schema = schema_of(name)
    if name == "credit" and "grade" in sentence and "ordered" not in sentence:
        columns = [
            c.ordered_as(list("ABCDEFG")) if c.name == "grade" else c for c in schema.columns
        ]
        schema = dataclasses.replace(schema, columns=tuple(columns))
    try:
        return "accepted" if understood(sentence, schema) == meaning.split(" ; ") else "misread"
    except RuleError as error:
        if error.suggestion is None:
            return "refused"
        suggestion, message = error.suggestion, str(error)
    assert suggestion.splitlines()[0] in message
    is_right = understood(suggestion, schema) == meaning.split(" ; ")
    return "suggested" if is_right else "wrongly suggested"


SENTENCES = [
    line.split("\t") for line in Path(__file__).with_name("sentences.tsv").read_text().splitlines()
]


def test_nine_in_ten_are_understood_or_get_a_working_suggestion_and_none_is_misread():
    found = pd.Series({each[1]: outcome(*each) for each in SENTENCES})
    assert len(found) == 100
    assert not found[found.isin(["misread", "wrongly suggested"])].to_dict()
    assert found.isin(["accepted", "suggested"]).mean() >= 0.9


RISES, FALLS = (f'P(status == "bad") {way}creases with ' for way in ("in", "de"))


@pytest.mark.parametrize(
    "case",
    [
        ("concrete", "strength ∈ [0, 100]", "0 <= strength <= 100"),
        ("concrete", "if (age < 3) strength <= 40", "if age < 3 then strength <= 40"),
        ("concrete", "if age < 3 strength <= 40", "if age < 3 then strength <= 40"),
        ("concrete", "at age 0, strength is 0", "if age == 0 then strength == 0"),
        ("concrete", "strength is zero at age 0", "if age == 0 then strength == 0"),
        ("concrete", "CASE WHEN age < 3 THEN strength < 9 END", "if age < 3 then strength < 9"),
        ("concrete", "d(strength)/d(water) <= 0", "strength decreases with water"),
        ("concrete", "d2 strength / d age2 <= 0", "strength is concave in age"),
        ("concrete", "the effect of age levels off", "strength saturates with age"),
        ("concrete", "older concrete is stronger", "strength increases with age"),
        ("concrete", "adding water never raises strength", "strength decreases with water"),
        ("concrete", "predictions must be non-negative", "strength >= 0"),
        ("credit", "younger applicants are riskier", FALLS + "age"),
        ("credit", "arrears make default more likely", RISES + "arrears"),
        ("credit", "sex should have no bearing on default", "status ignores sex"),
        ("clinic", "mortality rises with bili", "P(died == 1) increases with bili"),
        ("clinic", "albumin is protective against death", "P(died == 1) decreases with albumin"),
    ],
)
def test_looser_wording_is_understood_or_gets_the_right_suggestion(case):
    assert outcome(*case) in ("accepted", "suggested")


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("concrete", "strength rises and then falls with slag"),
        ("concrete", "strength rises more slowly with age"),
        ("concrete", "the scatter increases with age"),
        ("concrete", "strength does not necessarily rise with slag"),
        ("clinic", "the chance of survival falls with age"),
        ("credit", "probability of repayment rises with income"),
    ],
)
def test_no_guess_is_offered_where_key_words_would_mislead(name, sentence):
    assert outcome(name, sentence, "-") == "refused"


def test_a_standard_form_is_its_own():
    for name, _, meaning in SENTENCES:
        for form in meaning.split(" ; ") if meaning != "-" else ():
            assert understood(form, schema_of(name)) == [form]


@pytest.mark.parametrize(
    ("rule", "message", "suggestion"),
    [
        ("strength increses with age", "misspelling of increases", "strength increases with age"),
        ("strength rises with cemnt", "Did you mean 'cement'", "strength increases with cement"),
        ("strength is linear in age", "no rule for a formula's form", None),
        ("strength in (0, 120)", "ends of a range", "0 <= strength <= 120"),
        ("P(strength < 20) <= 5%", "cannot be hard", "prefer P(strength < 20) <= 0.05"),
        ("strength rises with age only if slag > 0", "Cannot read", None),
    ],
)
def test_a_refusal_in_fit_says_what_kind_it_is(rule, message, suggestion):
    with pytest.raises(RuleError, match=message) as caught:
        BNNRegressor([rule]).fit(*TABLES["concrete"])
    assert caught.value.suggestion == suggestion


def test_the_command_echoes_each_rule_and_offers_a_sentence(handrail, brief):
    X, y = TABLES["credit"]
    X.assign(status=y).to_csv("loans.csv", index=False)
    fit = "fit", "loans.csv", "--target", "status", "-o", "model", "--rule"
    said = handrail(*fit, "P(bad) falls with income and age").out
    assert 'P(status == "bad") decreases with age     hard' in said
    said = handrail(*fit, "P(bad) is concave in age", "--rule", "P(bad) >= 0.01").out
    assert "hard wherever the guard does not hold the answer at a bound" in said
    refused = handrail(*fit, "P(bad) rises with loan amount", status=2).err
    assert 'P(status == "bad") increases with `loan amount`' in refused


def test_an_audit_shows_how_a_rule_was_read():
    model = BNNClassifier("do not use sex", **TRIVIAL).fit(*TABLES["credit"])
    assert "read as: status ignores sex" in str(model.audit(points=20))
