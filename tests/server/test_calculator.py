"""The page in a browser shows the figures that Python gives."""

import re

import numpy as np
import pandas as pd
import pytest
from serving import served
from support import QUICK, TRIVIAL, estimator_for, outcome, patients, with_rules

from handrail import BNNClassifier, BNNRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")]
WIDTHS = (1200, 360)
CASE = {"x": 0.7, "shoe": 41.0, "site": "north"}


def opened(browser, port, width=1200):
    page = browser.new_page(viewport={"width": width, "height": 700}, locale="en-US")
    page.requests, page.faults = [], []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("console", lambda message: page.faults.append(message.text))
    page.goto(f"http://127.0.0.1:{port}/")
    return page


def fill(page, case):
    for name, value in case.items():
        control = page.get_by_label(name, exact=True)
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=str(value))
        else:
            control.fill(str(value))


def answered(page):
    page.wait_for_selector("#answer:not([aria-busy]) #prediction")


def numbers(text):
    """Each figure, with percentages as shares."""
    found = re.findall(r"([-+]?\d[\d,]*\.?\d*(?:e-\d+)?)(%| points)?", text)
    return [float(number.replace(",", "")) / (100 if sign else 1) for number, sign in found]


def figures(page, selector):
    """Lines x figures, of a chart's table."""
    script = "cells => cells.map(c => [...c.childNodes].map(node => node.textContent).join(' '))"
    return np.array([*map(numbers, page.locator(f"{selector} td.figure").evaluate_all(script))])


def assert_reads(found, expected):
    """To the digits that are shown."""
    np.testing.assert_allclose(found, expected, rtol=5e-4, atol=5e-4)


def fitted(kind):
    X, y = outcome("categorical" if kind == "binary" else kind)
    if kind == "binary":
        return BNNClassifier(threshold=0.2, **QUICK).fit(X, y.where(y == "worst", "other"))
    return estimator_for(kind, **QUICK).fit(X, y)


def expected(kind, model, rows):
    """Rows x (the figure that a what-if shows, and its interval)."""
    dist = model.predict_dist(rows)
    if kind == "normal":
        return np.c_[model.predict(rows), *dist.interval(0.9)]
    if kind == "causes":
        return np.c_[model.predict(rows), *dist.risk_interval(5)]
    worst = list(model.classes_).index("worst")
    return np.c_[*(each[:, worst] for each in (dist.proba, *dist.proba_interval()))]


@pytest.mark.parametrize("kind", ["normal", "binary", "ordered", "causes"])
def test_the_page_shows_what_python_gives(browser, kind):
    model = fitted(kind)
    why = model.explain([CASE])
    with served(model) as port:
        for width in WIDTHS:
            page = opened(browser, port, width)
            fill(page, CASE)
            page.get_by_role("button", name="Calculate").click()
            answered(page)
            wanted, interval = (
                expected(kind, model, [CASE])[0],
                numbers(page.inner_text("#interval")),
            )
            assert_reads(interval[-2:], wanted[1:])
            if hasattr(model, "classes_"):
                assert page.inner_text("#prediction") == model.predict([CASE])[0]
                labels = page.locator("#outcome th[scope=row]").all_inner_texts()
                chances = pd.Series(model.predict_proba([CASE])[0], model.classes_)
                assert_reads(figures(page, "#outcome")[:, 0], chances[labels])
                assert kind == "binary" or labels == ["mild", "bad", "worst"]
            else:
                assert_reads(numbers(page.inner_text("#prediction")), wanted[:1])
            pushes = sorted(why.values.iloc[0], key=abs, reverse=True)
            assert_reads(figures(page, "#reasons")[:, 0], pushes)
            along = page.locator("#what-if th[scope=row]").all_text_contents()
            rows = [CASE | {"x": numbers(text)[0]} for text in along]
            assert len(rows) > 30
            assert_reads(figures(page, "#what-if"), expected(kind, model, rows))
            assert page.locator("#referral").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert all(url.startswith((page.url, "data:")) for url in page.requests)
            assert not page.faults


def test_by_keyboard_with_blanks_rules_and_referral(browser, regressor):
    soft = "prefer dose < 10"
    model = with_rules(regressor, [*regressor.rules, soft])
    with served(model) as port:
        page = opened(browser, port)
        for keys in "70", "50", "i", "n", "":
            page.keyboard.press("Tab")
            page.keyboard.type(keys)
        page.keyboard.press("Enter")
        answered(page)
        case = {"weight": 70, "age": 50, "ward": "icu", "pregnant": False, "lactate": None}
        assert_reads(numbers(page.inner_text("#prediction")), model.predict([case]))
        assert page.inner_text("#blanks") == "Left blank: lactate."
        assert page.locator("#rules small").all_inner_texts() == [
            *["kept for every case"] * 2,
            "not guaranteed, and this answer breaks it",
        ]
        fill(page, {"ward": "day", "weight": 900})
        page.select_option("#along", label="ward")
        answered(page)
        case |= {"ward": "day", "weight": 900}
        assert model.decide([case])["reason"][0] in page.inner_text("#referral")
        assert page.locator("#rules code").all_inner_texts() == ["dose >= 0", soft]
        wards = [case | {"ward": ward} for ward in ("day", "icu", "surgery")]
        assert_reads(figures(page, "#what-if")[:, 0], model.predict(wards))
        # Half a number is not a blank, and an old answer must not stay beside it.
        page.get_by_label("age").press_sequentially("e")
        page.wait_for_selector("#error")
        assert page.inner_text("#error").startswith("age: ")
        assert page.locator("#prediction").count() == 0
        page.get_by_role("button", name="Clear").click()
        assert page.get_by_label("weight").input_value() == ""
        fill(page, {"ward": "day"})
        page.get_by_role("button", name="Calculate").click()
        answered(page)
        page.get_by_label("lactate").press_sequentially("1,5")
        page.wait_for_selector("#error")
        assert "no comma" in page.inner_text("#error")


def test_users_text_stays_text_and_dates_have_a_control(browser):
    X, dose, _ = patients()
    name, label = "<script>", '"><img src=absent.png onerror=document.write(1)>{{7*7}}'
    X = X.rename(columns={"age": name, "weight": "addEventListener"})
    X = X.assign(ward=label, day=pd.date_range("2024-01-01", periods=len(X)))
    X.loc[::3, "ward"] = "day"
    rule = f"if `{name}` > 5 then y >= 0"
    model = BNNRegressor(rule, likelihood="normal", **TRIVIAL).fit(X, dose.rename("</title><b>"))
    with served(model) as port:
        page = opened(browser, port)
        page.get_by_role("button", name="Fill in an example").click()
        answered(page)
        assert page.get_by_label("day", exact=True).get_attribute("type") == "date"
        assert page.locator("#referral").count() == 0
        for along in "day", "pregnant", "ward":
            page.select_option("#along", label=along)
            answered(page)
            assert page.inner_text("#what-if h3") == f"What if {along} were different?"
        assert f"{label} (this case)" in page.inner_text("#what-if")
        assert page.inner_text("#rules code") == rule
        assert page.title() == "Calculator: </title><b>"
        assert page.locator("body script, b, img").count() == 0
        assert not page.faults
