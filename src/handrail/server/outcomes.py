"""How the calculator words and draws each kind of outcome."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.fitted.explanation import explains_one_class
from handrail.fitted.model import FittedModel
from handrail.predictive.classification import interval_holding
from handrail.server.charts import Axis, Chart, Estimate
from handrail.server.description import LEVEL
from handrail.utils.arrays import Floats

_MAX_CLASSES, _TIMES = 12, 40


def number(value: float) -> str:
    """Four significant digits, or all of a larger number's whole part."""
    if not np.isfinite(value):
        return "no limit"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def percentage(value: float) -> str:
    """Only what is certain reads as 0% or 100%."""
    if 0 < value < 0.0005 or 0.9995 <= value < 1:
        return "under 0.1%" if value < 0.5 else "over 99.9%"
    return f"{value:.1%}"


class Headline(NamedTuple):
    """The `answer` to the `subject`, with sentences that qualify it and any chart of it."""

    subject: str
    answer: str
    notes: list[str]
    chart: Chart | None = None


class OutcomeView(ABC):
    """`predictive` is the distribution of one case, unless a method says otherwise."""

    write = staticmethod(percentage)

    def __init__(self, model: FittedModel) -> None:
        self._model, self._target = model, model.schema.target

    @property
    def title(self) -> str:
        """What the model predicts."""
        return self._target.name

    def output(self, predictive: Any) -> int:
        """Which entry of the expectation the reasons and the what-if speak of."""
        return 0

    def subject(self, output: int) -> str:
        """That entry, in words."""
        return self.title

    def push(self, size: float) -> str:
        """A reason's size, with its sign."""
        return f"{100 * size:+.1f} points"

    @abstractmethod
    def figures(self, predictive: Any, output: int) -> tuple[Floats, Floats, Floats]:
        """For any number of rows: that entry, and the two ends of its interval."""

    @abstractmethod
    def headline(self, predictive: Any) -> Headline:
        """The answer."""

    def varied_subject(self, output: int) -> str:
        """What the what-if shows, in words."""
        return self.subject(output)

    def varied(self, predictive: Any, output: int) -> tuple[Floats, Floats, Floats]:
        """The `figures` that the what-if shows."""
        return self.figures(predictive, output)

    def _interval(self, predictive: Any) -> tuple[str, str]:
        figures = self.figures(predictive, self.output(predictive))
        value, low, high = (self.write(each[0]) for each in figures)
        return value, f"{LEVEL:.0%} interval: {low} to {high}"


class NumberView(OutcomeView):
    """A number, whose interval includes the noise."""

    write = staticmethod(number)

    @property
    def title(self) -> str:
        written = self._model.training.formats.get(self._target.name)
        return self._target.name + (f" ({written.unit})" if written and written.unit else "")

    def push(self, size: float) -> str:
        return "+" * (size > 0) + number(size)

    def figures(self, predictive: Any, output: int) -> tuple[Floats, Floats, Floats]:
        return predictive.prediction, *predictive.interval(LEVEL)

    def headline(self, predictive: Any) -> Headline:
        value, interval = self._interval(predictive)
        return Headline(self.title, value, [f"{interval}, for what will be observed."])


class ClassView(OutcomeView):
    """Classes, of which one is explained."""

    def output(self, predictive: Any) -> int:
        return (
            self._model.positive
            if explains_one_class(self._model)
            else int(predictive.proba.argmax())
        )

    def subject(self, output: int) -> str:
        return f"the chance that {self._target.name} is “{self._target.categories[output]}”"

    def figures(self, predictive: Any, output: int) -> tuple[Floats, Floats, Floats]:
        low, high = predictive.proba_interval(LEVEL)
        return predictive.proba[:, output], low[:, output], high[:, output]

    def headline(self, predictive: Any) -> Headline:
        labels, (value, interval) = self._target.categories, self._interval(predictive)
        notes = [f"T{self.subject(self.output(predictive))[1:]}: {value} ({interval})."]
        if threshold := self._model.schema.outcome.threshold:
            label, share = labels[threshold.positive], 100 * threshold.probability
            notes.append(f"The answer is “{label}” from a chance of {share:g}% up.")
        chances = np.vstack([predictive.proba, *predictive.proba_interval(LEVEL)])
        likeliest = np.argsort(-chances[0], kind="stable")[:_MAX_CLASSES].tolist()
        codes = [code for code in self._target.order if code in likeliest] or likeliest
        estimates = [Estimate(str(labels[code]), *chances[:, code]) for code in codes]
        title = "The likeliest classes" if len(codes) < len(labels) else "Each class's chance"
        chart = Chart(title, self._target.name, estimates, Axis(0, 1, percentage))
        return Headline(self.title, str(predictive.prediction[0]), notes, chart)


class GradeView(ClassView):
    """The what-if is of a grade or any higher one, since trends hold for that and not for one."""

    def _upper_grades(self, output: int) -> list[int]:
        order = self._target.order
        return list(order[max(order.index(output), 1) :])

    def varied_subject(self, output: int) -> str:
        grades = self._upper_grades(output)
        return self.subject(grades[0]) + " or higher" * (len(grades) > 1)

    def varied(self, predictive: Any, output: int) -> tuple[Floats, Floats, Floats]:
        grades = self._upper_grades(output)
        chance = predictive.proba[:, grades].sum(axis=1)
        low, high = interval_holding(chance, predictive.draws[..., grades].sum(axis=2).T, LEVEL)
        return np.minimum(chance, 1), np.minimum(low, 1), np.minimum(high, 1)


class SurvivalView(OutcomeView):
    """The risk of an event by the horizon."""

    @property
    def title(self) -> str:
        family: Any = self._model.family
        outcome = self._model.schema.outcome
        unit = "" if outcome.columns[0] == "time" else f" ({outcome.columns[0]})"
        return f"risk of {outcome.event} by time {family.horizon:.6g}{unit}"

    def subject(self, output: int) -> str:
        return f"the {self.title}"

    def figures(self, predictive: Any, output: int) -> tuple[Floats, Floats, Floats]:
        return predictive.prediction, *predictive.risk_interval(predictive.horizon, LEVEL)

    def _curve(self, predictive: Any) -> Iterator[Estimate]:
        for at in np.union1d(np.linspace(0, predictive.follow_up, _TIMES + 1), predictive.horizon):
            low, high = predictive.risk_interval(at, LEVEL)
            yield Estimate(number(at), predictive.risk(at)[0], low[0], high[0], at)

    def headline(self, predictive: Any) -> Headline:
        value, interval = self._interval(predictive)
        notes, outcome = [f"{interval}, for the model's doubt."], self._model.schema.outcome
        if len(outcome.causes) > 1:
            notes.append("It is the chance that this comes before any competing event.")
        curve = list(self._curve(predictive))
        here = next(each for each in curve if each.at == predictive.horizon)
        chart = Chart.of("The risk over time", outcome.columns[0], curve, percentage, number, here)
        return Headline(self.title, value, notes, chart)


_VIEWS: dict[Task, type[OutcomeView]] = {
    REGRESSION: NumberView,
    CLASSIFICATION: ClassView,
    SURVIVAL: SurvivalView,
}


def view_of(model: FittedModel) -> OutcomeView:
    """The one for the model's outcome."""
    return (GradeView if len(model.schema.target.order) > 2 else _VIEWS[model.task])(model)
