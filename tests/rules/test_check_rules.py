"""Reading rules against a table, without a fit."""

import json

import pytest
from support import compilations, ignoring, patients

from handrail import BNNClassifier, BNNRegressor, RuleError, RuleWarning

X, DOSE, DRUG = patients()
RULES = ["dose rises with weight and age", "dose <= 20 when ward is icu", "dose usually exceeds 5"]
IN_ICU = X["ward"] == "icu"


def test_each_rule_is_shown_as_understood_and_nothing_is_fitted_or_compiled():
    model = BNNRegressor(RULES)
    with compilations() as seen, pytest.warns(RuleWarning, match="broken by"):
        found = model.check_rules(X, DOSE)
    assert found.to_dict("list") == {
        "rule": ["dose increases with weight", "dose increases with age", *RULES[1:]],
        "standard_form": [
            "dose increases with weight",
            "dose increases with age",
            'if ward == "icu" then dose <= 20',
            "prefer dose > 5",
        ],
        "hard": [True, True, True, False],
        "rows": [200, 200, IN_ICU.sum(), 200],
        "conflicts": [0, 0, (DOSE[IN_ICU] > 20).sum(), 0],
    }
    assert not seen
    assert not hasattr(model, "n_features_in_")


def test_the_settings_count():
    with ignoring():
        found = BNNRegressor(RULES, guard=False, conflicts="drop").check_rules(X, DOSE)
    assert found["hard"].tolist() == [True, True, False, False]
    assert found["conflicts"][2] == (DOSE[IN_ICU] > 20).sum()
    assert BNNClassifier().check_rules(X, DRUG).shape == (0, 5)


def test_the_command_prints_a_table_or_json(handrail):
    X.assign(dose=DOSE).to_csv("doses.csv", index=False)
    command = "rules", "doses.csv", "--target", "dose", "--rule", RULES[1]
    assert f"hard     {IN_ICU.sum()}" in handrail(*command).out
    [found] = json.loads(handrail(*command, "--json").out)
    assert (found["rule"], found["hard"], found["rows"]) == (RULES[1], True, IN_ICU.sum())


def test_all_faulty_lines_of_a_file_are_reported_at_once(handrail, tmp_path):
    lines = [
        "dose increses with age",
        "dose >= 0",
        "if wieght > 3 then dose > 0",
        "# a comment",
        "age is ordered 1 < 2",
        "if age > 60 and age < 50 then dose > 0",
        "dose must be 0-100",
        "dose is linear in age",
    ]
    (path := tmp_path / "rules.txt").write_text("\n".join(lines))
    with pytest.raises(RuleError, match="6 rules cannot be used") as caught:
        BNNRegressor(path).fit(X, DOSE)
    assert [n for n in range(1, 9) if f"line {n}." in str(caught.value)] == [1, 3, 5, 6, 7, 8]
    X.assign(dose=DOSE).to_csv("doses.csv", index=False)
    said = handrail("rules", "doses.csv", "--target", "dose", "--rules", path, status=2).err
    assert said.count("rules.txt, line") == 6
