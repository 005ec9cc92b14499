"""Sentences as users would type them. They and their meanings are model-labelled."""

import dataclasses
import functools
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import TRIVIAL

from handrail import BNNClassifier, BNNRegressor, RuleError
from handrail.rules.binding import bind
from handrail.rules.kinds.monotone import MonotoneRule
from handrail.rules.language.grammar import parse
from handrail.rules.language.logic import holds
from handrail.rules.language.printer import name_text
from handrail.rules.language.repairs import KEYWORDS
from handrail.rules.language.source import read_rules
from handrail.rules.language.syntax import TARGET
from handrail.tables.columns import Column
from handrail.tables.outcome import Outcome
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
    "shop": table(
        "price",
        price=(1.0, 99.0),
        age=(18, 80),
        income=(500, 5000),
        temp=(-10.0, 40.0),
        util=(0.0, 100.0),
        sex=["female", "male"],
        freq=["usually", "sometimes", "never"],
        day=[*pd.date_range("2024-01-01", periods=60).to_numpy()],
    ),
    "ward": table("drug", drug=["none", "warfarin", "statin"], age=(1, 90), pregnant=["yes", "no"]),
}


@functools.cache
def schema_of(name):
    X, y = TABLES[name]
    target = Column.of(y.name, y if y.dtype == float else y.astype("category"))
    return Schema(tuple(Column.of(*named) for named in X.items()), Outcome.of(target))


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
        suggestion, message = error.suggestion, str(error)
    if suggestion is None:
        forms = message.partition("example values, are:")[2]
        assert len(understood(forms, schema)) >= 3
        return "refused"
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


BAD = 'P(status == "bad")'
RISES, FALLS = (f"{BAD} {way}creases with " for way in ("in", "de"))


@pytest.mark.parametrize(
    ("sentence", "meaning"),
    [
        (
            "price must never exceed 100 and usually rises with age",
            "price <= 100 ; prefer price increases with age",
        ),
        (
            "if freq in (usually, sometimes) then price is 5",
            'if freq in ["usually", "sometimes"] then price == 5',
        ),
        (
            "if freq is never or usually then price is 5",
            'if freq in ["never", "usually"] then price == 5',
        ),
        ("if day <= 2024-01-31 then price <= 5", 'if day <= "2024-01-31" then price <= 5'),
        ("if temp is 30 or below -5 then price > 5", "if temp == 30 or temp < -5 then price > 5"),
        ("if temp is 30 or below then price > 5", "if temp <= 30 then price > 5"),
        ("price is strictly between 0 and 1", "0 < price < 1"),
        ("price is not between 0 and 1", "not 0 <= price <= 1"),
        ("price > 9 only if age >= 18", "if age < 18 then price <= 9"),
        ("price <= 9 unless sex is male", 'if sex != "male" then price <= 9'),
        (
            "if sex is not male or female then price <= 9",
            'if sex not in ["male", "female"] then price <= 9',
        ),
        (
            "price goes up with age and down with temp",
            "price increases with age ; price decreases with temp",
        ),
        ("price increases with temp up to 8, then decreases", "price has one peak in temp at 8"),
        (
            "price is within 10% of 100 + 600/sqrt(age)",
            "abs(price - (100 + 600 / sqrt(age))) <= 0.1 * abs(100 + 600 / sqrt(age))",
        ),
        ("sex has no effect if age < 10", "if age < 10 then price ignores sex"),
        ("sex and age must not affect price", "price ignores sex ; price ignores age"),
        (
            "price is lower with sex = male than with female",
            'price is lower for sex == "male" than for "female"',
        ),
        (
            "price is additive in age and temp",
            "price is additive in age ; price is additive in temp",
        ),
        ("as age rises, price never falls", "price increases with age"),
        ("price is lower for higher temp", "price decreases with temp"),
        ("treat blank temp as 0", "missing temp counts as 0"),
        ("if age in [7,28,365] then price > 5", "if age in [7, 28, 365] then price > 5"),
    ],
)
def test_a_sentence_that_is_easy_to_misread_is_read_rightly(sentence, meaning):
    assert outcome("shop", sentence, meaning) == "accepted"


@pytest.mark.parametrize(
    ("name", "sentence", "meaning"),
    [
        ("credit", "bad increases with debt and arrears", f"{RISES}debt ; {RISES}arrears"),
        (
            "credit",
            "for age >= 62, bad does not increase with age",
            f"if age >= 62 then {FALLS}age",
        ),
        (
            "credit",
            "if income is missing then bad >= 10%",
            f"if income is missing then {BAD} >= 0.1",
        ),
        ("credit", "The probability of bad should go up with debt", f"{RISES}debt"),
        ("credit", "bad is higher when employed is no", f"{FALLS}employed"),
        (
            "clinic",
            "died is higher when smoker is yes",
            'P(died == 1) is higher for smoker == "yes" than for "no"',
        ),
        ("ward", "never give warfarin if pregnant", 'if pregnant == "yes" then drug != "warfarin"'),
    ],
)
def test_a_label_stands_for_its_class(name, sentence, meaning):
    assert outcome(name, sentence, meaning) == "accepted"


@pytest.mark.parametrize(
    "case",
    [
        ("ward", "drug can only be warfarin if age >= 18", 'if age < 18 then drug != "warfarin"'),
        ("shop", "price must be 0-100", "0 <= price <= 100"),
        ("shop", "price ∈ [0, 100]", "0 <= price <= 100"),
        ("shop", "price <= min(income, 1,500)", "price <= min(income, 1500)"),
        (
            "shop",
            "if income in [1,000, 2,000] then price > 5",
            "if income in [1000, 2000] then price > 5",
        ),
        ("shop", "if temp is missing, assume 0", "missing temp counts as 0"),
        ("shop", "the effect of age levels off", "price saturates with age"),
        ("shop", "price <= 0,5", "price <= 0.5"),
        (
            "shop",
            "price increases with util up to 80%",
            "if util <= 80 then price increases with util",
        ),
        ("shop", "if age < 3 price <= 40", "if age < 3 then price <= 40"),
        ("shop", "CASE WHEN age < 3 THEN price < 9 END", "if age < 3 then price < 9"),
        ("shop", "d(price)/d(age) <= 0", "price decreases with age"),
        ("shop", "predictions must be non-negative", "price >= 0"),
        ("credit", "bad increses with debt and arears", f"{RISES}debt ; {RISES}arrears"),
        ("credit", "Sex must not affect the decision", "status ignores sex"),
        (
            "credit",
            "The probability of default should go up with loan amount",
            f"{RISES}`loan amount`",
        ),
        ("clinic", "mortality rises with bili", "P(died == 1) increases with bili"),
    ],
)
def test_a_refusal_offers_the_sentence_that_was_meant(case):
    assert outcome(*case) == "suggested"


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("shop", "price does not always increase with age"),
        ("shop", "price does not always depend on sex"),
        ("shop", "price does not necessarily rise with age"),
        ("shop", "price is not an increasing function of age"),
        ("shop", "price increases with lower income and with higher age"),
        ("shop", "price increases with lower income and age"),
        ("shop", "price is at most 20 above income"),
        ("shop", "price must not be below 0 or above 100"),
        ("shop", "price usually rises with age and is at most 100"),
        ("shop", "price rises with age and price <= 5 when temp > 0"),
        ("shop", "price rises and then falls with age"),
        ("shop", "price rises more slowly with age"),
        ("shop", "price depends on sex"),
        ("shop", "price <= 2m"),
        ("shop", "price is the same for male and female"),
        ("shop", "no interaction between income and sex"),
        ("shop", "the effect of age plateaus above 10"),
        ("shop", "adding 10 kg of income raises price by no more than 2 MPa"),
        ("shop", "sex is a random effect"),
        ("shop", "income: -1"),
        ("credit", "P(bad) is at most 1-5%"),
        ("credit", "purpose: home <= car <= business"),
        ("credit", "approval rates for men and women should be within 5 points"),
        ("credit", "probability of repayment rises with income"),
        ("credit", "if employed is negative then bad >= 10%"),
        ("clinic", "survival decreases with stage"),
        ("clinic", "the chance of survival falls with age"),
        ("clinic", "more nodes means worse prognosis"),
    ],
)
def test_what_is_unclear_gets_the_nearest_forms_and_no_guess(name, sentence):
    assert outcome(name, sentence, "-") == "refused"


def test_a_long_line_is_read_like_a_short_one():
    sentence = (
        f"if sex is {' or '.join(['male', 'female'] * 300)} or age > 65 then price rises with temp"
    )
    [statement] = read_rules(sentence)
    assert len(statement.condition.parts[0].values) == 600
    with pytest.raises(RuleError, match="10,000 characters"):
        read_rules(sentence * 2)


ACCEPTED = sorted(
    (name, sentence, meaning)
    for name, sentence, meaning in SENTENCES
    if outcome(name, sentence, meaning) == "accepted" and "grade" not in sentence
)


def reading(name, sentence):
    try:
        return [bind(each, schema_of(name)) for each in read_rules(sentence)]
    except RuleError:
        return None


def truths(rule):
    """Where its condition holds and its demand does, on the table's rows with many targets."""
    X, _ = next(each for name, each in TABLES.items() if schema_of(name) == rule.schema)
    rows = np.repeat(rule.schema.rows(X), 2, axis=0)
    targets = np.resize([0, 1] if rule.schema.classes else np.linspace(-50, 300, 37), len(rows))
    demand = holds(rule.demand, rows, {TARGET: targets}) if hasattr(rule, "demand") else None
    return holds(rule.condition, rows), demand


@settings(max_examples=1500)
@given(
    st.sampled_from(ACCEPTED),
    st.integers(0, 30),
    st.sampled_from(["not", "never", "only", "usually", "sometimes", "rarely"]),
)
def test_a_word_that_is_put_in_is_never_passed_over(case, place, word):
    name, sentence, meaning = case
    words = sentence.split()
    words.insert(place % (len(words) + 1), word)
    if (after := reading(name, " ".join(words))) is None:
        return
    forms, before = [rule.standard_form for rule in after], meaning.split(" ; ")
    if word == "usually":
        assert [form.removeprefix("prefer ") for form in forms] == [
            form.removeprefix("prefer ") for form in before
        ]
        assert any(form.startswith("prefer ") for form in forms)
        return
    assert word in ("not", "never", "only")
    assert forms != before or (word == "only" and "must only be" in " ".join(words))
    for old, new in zip(reading(name, sentence), after, strict=True):
        (applied, met), (applies, meets) = truths(old), truths(new)
        if word == "only" and forms != before:
            assert (applies == ~applied).all()
        if (
            met is not None
            and (applies == applied).all()
            and old.standard_form != new.standard_form
        ):
            assert (meets == ~met).all()
        if isinstance(old, MonotoneRule) and old.statement.demand != new.statement.demand:
            if old.statement.demand.subject != new.statement.demand.subject:
                continue  # the word fell inside P(...)
            assert [each.sign for each in new.stretches] == [-each.sign for each in old.stretches]


@settings(max_examples=400)
@given(
    st.sampled_from(ACCEPTED),
    st.integers(0, 9),
    st.sampled_from(["2-7", "0.1 - 0.4", "1-5%", "2024-01-31", "1,500", "12,000,000", "0,5"]),
)
def test_a_range_a_date_or_a_grouped_number_is_never_taken_for_arithmetic(case, place, written):
    name, sentence, _ = case
    numbers = list(re.finditer(r"(?<![\w.])\d*\.?\d+%?", sentence))
    assume(numbers)
    number = numbers[place % len(numbers)]
    changed = sentence[: number.start()] + written + sentence[number.end() :]
    after = reading(name, changed)
    if after is not None:  # it can be arithmetic only beside more of that, or a list in brackets
        assert re.search(r"[*^(]", sentence.replace("P(", "")), (changed, after[0].standard_form)


def test_a_standard_form_is_its_own():
    for name, sentence, meaning in SENTENCES:
        for form in meaning.split(" ; ") if meaning != "-" else ():
            assert understood(form, schema_of(name)) == [form]
        for statement in read_rules(sentence, waits=True):
            if statement.source:
                again = parse(statement.source)
                assert (again.condition, again.demand) == (statement.condition, statement.demand)


def test_any_word_of_the_grammar_can_be_a_columns_name():
    forms = [
        "if {0} > 1 and {0} < 2 or not {0} then {0} <= -{0} - 1",
        "if {0} is missing or {0} not in [1, 2] and {0} in [3] then {0} is about {0} within {0}",
        "if {0} then {0} increases with {0} by at most {0} with weight 2",
        "{0} has one peak in {0} at {0}",
        "{0} is higher for {0} == {0} than for {0}",
        "{0} is additive in {0}",
        "missing {0} counts as {0}",
        "{0} has parity across {0} within 1",
        "prefer {0} ignores {0}",
        "{0} is ordered {0} < {0}",
    ]
    for word, form in itertools.product(sorted(KEYWORDS), forms):
        plain, quoted = (parse(form.format(each)) for each in (name_text(word), f"`{word}`"))
        assert (plain.condition, plain.demand) == (quoted.condition, quoted.demand), word


@pytest.mark.parametrize(
    ("rule", "message", "suggestion"),
    [
        ("strength increses with age", "misspelling of increases", "strength increases with age"),
        ("strength rises with cemnt", "Did you mean 'cement'", "strength increases with cement"),
        ("strength is linear in age", "strength is additive in age", None),
        ("strength in (0, 120)", "ends of a range", "0 <= strength <= 120"),
        ("P(strength < 20) <= 5%", "cannot be hard", "prefer P(strength < 20) <= 0.05"),
        ("strength rises with age only if slag > 0", "Cannot read", None),
        ("strength <= 120 MPa", "Check that this is MPa", "strength <= 120"),
    ],
)
def test_a_refusal_in_fit_says_what_kind_it_is(rule, message, suggestion):
    with pytest.raises(RuleError, match=message) as caught:
        BNNRegressor([rule]).fit(*TABLES["concrete"])
    assert caught.value.suggestion == suggestion


@pytest.mark.parametrize("day", ["2024", "31/01/2024", "2024-01", "31-01-2024"])
def test_a_date_is_not_a_number(day):
    with pytest.raises(RuleError, match="holds dates"):
        BNNRegressor(f"if day <= {day} then price <= 5").check_rules(*TABLES["shop"])


@pytest.mark.slow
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
    model = BNNClassifier("do not use sex", use=["employed"], **TRIVIAL).fit(*TABLES["credit"])
    assert "read as: status ignores sex" in str(model.audit(points=20))
