import numpy as np
import pandas as pd
import pytest
from support import patients

from handrail import Rule, RuleError
from handrail.rules.binding import bind
from handrail.rules.language.grammar import parse
from handrail.rules.language.logic import holds
from handrail.rules.language.source import read_rules
from handrail.tables.columns import Column
from handrail.tables.outcome import Outcome
from handrail.tables.schema import Schema

X = patients()[0].assign(**{"Rain(mm)": np.arange(200.0), "order": 1.0})
X["seen"] = pd.date_range("2024-01-01", periods=200)
SCHEMA = Schema(tuple(Column.of(*named) for named in X.items()), Outcome.of(Column("dose")))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("50 <= weight < 70", (X.weight >= 50) & (X.weight < 70)),
        ("age > 60 or age < 30 and pregnant", (X.age > 60) | ((X.age < 30) & X.pregnant)),
        ("(age > 60 or age < 30) and not pregnant", ((X.age > 60) | (X.age < 30)) & ~X.pregnant),
        ("not (age > 60 and weight > 80)", ~((X.age > 60) & (X.weight > 80))),
        ("ward in ['icu', \"day\"]", X.ward != "surgery"),
        ('ward not in ["icu"] AND pregnant = true', (X.ward != "icu") & X.pregnant),
        ("-age ** 2 / 100 < -2 ** 2 ** 2", X.age > 40),
        ("age - 10 - 20 ≥ 2 * (3 + 2)", X.age >= 40),
        ("max(age, weight, 70) == 70", (X.age <= 70) & (X.weight <= 70)),
        ("sqrt(abs(age - 50)) < exp(log(2)) * cos(0) + sin(0) - 0.1", (X.age - 50).abs() < 4),
        ("`Rain(mm)` > 1e2 and order == 1", X["Rain(mm)"] > 100),
        ('seen >= "2024-03-01"', X.seen >= "2024-03-01"),
        ("pregnant and lactate is missing", X.pregnant & X.lactate.isna()),
        ("lactate > 2", X.lactate > 2),
        ("not lactate > 2", X.lactate <= 2),
    ],
)
def test_conditions_mean_what_pandas_makes_of_them(condition, expected):
    rule = bind(parse(f"if {condition} then dose >= 0  # a comment"), SCHEMA)
    assert 0 < expected.sum() < len(X)
    np.testing.assert_array_equal(holds(rule.condition, SCHEMA.rows(X)), expected)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("if age >> 3 then y > 0", "> 3"),
        ("if age > 3 y > 0", "y > 0"),
        ("if age > 3 order then y > 0", "order"),
        ("y > $5", "$5"),
        ("y increases with", ""),
    ],
)
def test_a_syntax_error_points_at_the_fault(text, fault):
    with pytest.raises(RuleError) as caught:
        Rule(text)
    _, shown, pointer = str(caught.value).split("\n")
    assert shown[pointer.index("^") :].startswith(fault)
    assert fault or pointer.index("^") == len(shown)


def test_rule_text_is_never_executed(tmp_path):
    with pytest.raises(RuleError):
        bind(parse(f"y > open('{tmp_path / 'made'}', 'w')"), SCHEMA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    ["y > " + "-" * 500 + "1", "y > " + "1 + " * 5000 + "1", "y > 1e999", "y > 0 with weight 0"],
)
def test_rules_past_the_limits_are_refused(text):
    with pytest.raises(RuleError):
        parse(text)


def test_weights_multiply_and_a_column_may_be_called_weight():
    [statement] = read_rules([Rule("y increases with weight with weight 3", weight=2)])
    assert (statement.weight, statement.demand.column.value) == (6, "weight")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_rules_file_reads_alike_in_any_usual_encoding(tmp_path, encoding):
    path = tmp_path / "rules.txt"
    path.write_bytes(
        '# dosage\r\n\r\n  if unité == "#1" then y > 0\r\nprefer y < 9\r\n'.encode(encoding)
    )
    first, second = read_rules(path)
    assert first.text == 'if unité == "#1" then y > 0'
    assert second.prefer


def test_a_fault_in_a_rules_file_names_the_line(tmp_path):
    path = tmp_path / "rules.txt"
    path.write_text("y > 0\n\ny >\n")
    with pytest.raises(RuleError, match="line 3"):
        read_rules(path)
    with pytest.raises(RuleError, match=r"pathlib\.Path"):
        read_rules(str(path))
