"""Cross-validation from one table, beside simpler models."""

from __future__ import annotations

import dataclasses
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from handrail.audit import Audit
from handrail.audit.auditor import audit as audit_rules
from handrail.audit.groups import audit_parity
from handrail.errors import HandrailWarning, InputError, RuleError, require_count
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.challengers import CHALLENGERS, Rows, challenger_scores
from handrail.evaluation.comparisons import compared
from handrail.evaluation.cross_validation import FoldFit, Table
from handrail.evaluation.findings import Finding, Verdict
from handrail.evaluation.folds import Fold, forward_folds, read_moments, shuffled_folds
from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.groupings import groupings_of
from handrail.evaluation.report.cover import Cover, Report
from handrail.evaluation.rivals import cross_validated, read_rivals
from handrail.evaluation.uncertainty import score_tables
from handrail.fitted.model import FittedModel
from handrail.predictive.scores import RowScores
from handrail.rules.kinds.parity import ParityRule
from handrail.rules.language.source import read_rules
from handrail.rules.language.syntax import names_of
from handrail.tables.frames import as_frame, frame_digest
from handrail.tables.groups import group_codes
from handrail.tables.schema import find_name, match_names
from handrail.training.arguments import names_in
from handrail.training.cleaning import copy_codes
from handrail.training.identifiers import identifier_codes
from handrail.utils.display import Result
from handrail.utils.files import PathLike

_TABLES = ("scores", "differences", "rule_effects")


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """What `validate` found.

    Attributes:
        scores: Indexed by `evaluate`'s keys: the `model`'s, from `low` to `high` with 95%
            confidence, and those of `linear`, `boosting` and your challengers where they have one.
        differences: For each of your challengers and each score, the model's less the
            challenger's: the `difference`, from `low` to `high`. None without any.
        model: The estimator, fitted to all the rows.
        design: How the rows were divided, in words.
        rule_effects: If asked for, how much each rule lowers the loss, with a 95% interval.
    """

    scores: pd.DataFrame
    differences: pd.DataFrame | None
    model: Any
    design: str
    rule_effects: pd.DataFrame | None
    _assessment: Assessment
    _data_digest: str

    @property
    def verdict(self) -> Verdict:
        """On the held-out predictions of all the folds together."""
        return self._assessment.verdict

    def report(
        self, path: PathLike | None = None, *, about: Mapping[str, str] | None = None
    ) -> Report | None:
        """Write one HTML file for a reviewer, or return it to be shown: see `BNN.report`."""
        return self._report(path, Cover.of(about))

    def _report(self, path: PathLike | None, cover: Cover) -> Report | None:
        from handrail.evaluation.report.page import report  # Matplotlib is slow to import

        cover = cover.with_digest(lambda: self._data_digest)
        return report(path, lambda: self._assessment, self.model.get_params(), cover, self)

    def to_frame(self) -> pd.DataFrame:
        """A copy of `scores`."""
        return self.scores.copy()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""

        def plain(frame: pd.DataFrame | None) -> Any:
            if frame is None:
                return None
            if frame.index.nlevels > 1:
                return {name: plain(frame.loc[name]) for name in frame.index.unique(0)}
            return json.loads(frame.to_json(orient="index", double_precision=15))

        tables = {name: plain(getattr(self, name)) for name in _TABLES}
        return {"design": self.design, "verdict": self.verdict.to_dict(), **tables}

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        return [self.design, *self._tables, *str(self.verdict).splitlines()]

    @property
    def _tables(self) -> list[pd.DataFrame]:
        frames = (getattr(self, name) for name in _TABLES)
        return [frame for frame in frames if frame is not None]

    def _brief(self) -> Sequence[str]:
        return [self.design, *repr(self.verdict).splitlines()]

    def __str__(self) -> str:
        tables = (
            frame.to_string(float_format="{:.4g}".format, na_rep="") for frame in self._tables
        )
        return "\n\n".join([self.design, *tables, str(self.verdict)])


def validate(
    model: Any,
    X: Any,
    y: Any,
    folds: int = 5,
    groups: Any = None,
    *,
    time: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    each_rule: bool = False,
    challengers: Mapping[str, Any] | None = None,
) -> Validation:
    """Cross-validate an estimator, which is left as it is. It takes `folds` + 1 fits.

    Args:
        folds: How many. Each gets its share of every class, or of high and low targets.
        groups: As in `fit`. Whole groups are held out, and the intervals allow for them.
            Copies of a row always fall into one fold.
        time: A column's name, or (rows,) numbers or dates. Each fold is then predicted from the
            rows before it, and the earliest rows are not scored. Its column is no input, unless
            a rule or `use` names it.
        by: A column's name, or (rows,) labels, whose groups are also checked apart.
        each_rule: Whether to cross-validate again without each rule, to see what it gains.
        challengers: Other models, by name. A scikit-learn estimator is fitted to the same folds.
            (rows,) predictions are scored as they are: numbers, probabilities of the class of
            interest, or risks by the horizon.
    """
    if not hasattr(type(model), "fitted_model_"):
        raise InputError("validate needs a BNNRegressor, a BNNClassifier or a BNNSurvival.")
    require_count("folds", folds, minimum=2 if time is None else 1)
    frame = as_frame(X)[0]
    moments = None if time is None else read_moments(frame, time)
    group_codes(frame, by, len(frame))  # so that a wrong name is refused before any fit
    rivals = read_rivals(challengers, X, len(frame))
    model = _without_time(model, frame, time)
    final = clone(model).fit(X, y, groups=groups, sample_weight=sample_weight)
    whole: FittedModel = final.fitted_model_
    table, rows = _table(whole, X, y, groups, sample_weight)
    divided, design = _folds(table, folds, moments, whole.training.grouped_by)
    table.require_every_class(whole, divided)
    template = _template(model, whole)
    with warnings.catch_warnings():  # first, so that a faulty one is refused before the folds
        warnings.simplefilter("ignore", HandrailWarning)
        yours = cross_validated(rivals, whole, table, divided)
    fits = table.fits(template, divided)
    forecasts, tested = table.pooled(fits), np.concatenate([test for _, test in divided])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HandrailWarning)
        others = _challengers(table, fits)
        audit = _audit(whole, table, fits)
    comparisons = (compared(name, CHALLENGERS[name], others[name], forecasts) for name in others)
    further = (*comparisons, *_convergence(fits))
    assessment = Assessment(
        whole, rows, audit, forecasts, groupings_of(whole, X, by, tested), False, further, yours
    )
    effects = _rule_effects(template, whole, table, divided, forecasts) if each_rule else None
    digest = frame_digest(table.X, table.y)
    scores, differences = score_tables(forecasts, others, yours)
    return Validation(scores, differences, final, design, effects, assessment, digest)


def _without_time(model: Any, frame: pd.DataFrame, time: Any) -> Any:
    """Every later row would lie outside the range of times that was fitted."""
    name = time if isinstance(time, str) else getattr(time, "name", None)
    name = find_name(name, list(frame.columns)) if isinstance(name, str) else None
    if name is None:
        return model
    if match_names([*names_in(model.use), *names_of(read_rules(model.rules, waits=True))], [name]):
        return model
    return clone(model).set_params(rule_only=[*names_in(model.rule_only), name])


def _table(whole: FittedModel, X: Any, y: Any, groups: Any, weight: Any) -> tuple[Table, Any]:
    frame, rows = whole.frame(X), whole.rows(X)
    targets = whole.targets(y, rows, weight)
    if (horizon := getattr(whole.family, "horizon", None)) is not None:  # the same for every fold
        same = np.full(len(rows), horizon)
        targets = targets.with_extras(horizon=same, ranking_horizon=same)
    if "exposure" in targets.extras and not targets.extras["exposure"].all():
        targets = dataclasses.replace(
            targets, sample_weight=targets.weight * (targets.extras["exposure"] > 0)
        )
    codes = None
    if groups is not None:
        codes = group_codes(frame, groups, len(frame))[1]
    elif whole.training.grouped_by is not None:
        codes = identifier_codes(frame[whole.training.grouped_by])
    copies = copy_codes(rows, targets) if codes is None else None
    return Table(frame, whole.task.cells(y, len(frame)), targets, codes, copies), rows


def _folds(table: Table, count: int, moments: Any, name: str | None) -> tuple[list[Fold], str]:
    targets, kept = table.targets, np.flatnonzero(table.targets.weight)
    if moments is not None:
        folds, kind = forward_folds(count, moments[kept]), "forward in time"
    else:
        strata = targets.values + targets.extras.get("event", 0) * (np.ptp(targets.values) + 1)
        clusters = None if table.clusters is None else table.clusters[kept]
        folds = shuffled_folds(count, strata[kept], clusters)
        kind = "stratified" + ", with copies of a row kept together" * (table.copies is not None)
        if table.groups is not None:
            kind = "by whole groups" + (f" of {name}" if name else "")
    scored = sum(len(test) for _, test in folds)
    design = f"{count}-fold cross-validation, {kind}: {scored:,} rows were held out in turn."
    return [(kept[train], kept[test]) for train, test in folds], design


def _template(model: Any, whole: FittedModel) -> Any:
    """The estimator with the choices of the fit to all rows, so that the folds can be pooled."""
    settings: dict[str, Any] = {"checkpoint": None, "random_state": whole.predictor.seed}
    if "likelihood" in whole.arguments:
        settings["likelihood"] = whole.family.name
    if len(whole.schema.classes) == 2:
        settings["positive_class"] = whole.schema.classes[whole.positive]
    names, shown = whole.schema.names, {*whole.encoder.read_columns, *whole.rules.ignored}
    # Naming a column in `use` would also make a fold take its codes for missing as values.
    plain = [names[i] for i in sorted(shown) if not whole.schema.columns[i].missing_codes]
    settings["use"] = [*names_in(whole.arguments["use"]), *plain]
    settings["random_effects"] = [names[effect.column] for effect in whole.encoder.effects]
    settings["rule_only"] = [name for index, name in enumerate(names) if index not in shown]
    return clone(model).set_params(**settings)


def _challengers(table: Table, fits: list[FoldFit]) -> dict[str, RowScores]:
    parts = []
    for model, (fitted, tested), forecasts in fits:
        fold = table.without_copies(fitted), tested
        train, test = (Rows.of(model, *table.rows(model, chosen)) for chosen in fold)
        parts.append(challenger_scores(model, train, test, forecasts.scores))
    return {name: parts[0][name].joined([part[name] for part in parts[1:]]) for name in CHALLENGERS}


def _audit(whole: FittedModel, table: Table, fits: list[FoldFit]) -> Audit:
    """The final model's; but parity, which it has learnt on these rows, is judged by the folds."""
    found = list(audit_rules(whole, table.X, table.y).rules)
    tested = np.concatenate([fit.fold[1] for fit in fits])
    for position, rule in enumerate(whole.rules.rules):
        if isinstance(rule, ParityRule):
            rows = whole.rows(table.X.iloc[tested], frozenset(rule.columns))
            each = (f.model.blocks(table.rows(f.model, f.fold[1])[0]) for f in fits)
            blocks = (predictive for fold in each for _, predictive in fold)
            clusters = None if table.clusters is None else table.clusters[tested]
            weight = table.targets.weight[tested]
            found[position] = audit_parity(rule, rows, blocks, weight, clusters)
    return Audit(tuple(found))


def _convergence(fits: list[FoldFit]) -> Iterator[Finding]:
    if count := sum(not fit.model.diagnosis.ok for fit in fits):
        text = f"The fit did not converge in {count} of the {len(fits)} folds."
        yield Finding("convergence", "caution", f"{text} Give the method more steps.")


def _rule_effects(
    template: Any, whole: FittedModel, table: Table, folds: list[Fold], forecasts: Forecasts
) -> pd.DataFrame:
    """A rule that the others cannot do without gets no figures."""
    statements, (name, ours) = list(whole.arguments["rules"] or ()), forecasts.scores.losses
    figures = {}
    for statement in statements:
        without = clone(template).set_params(rules=[s for s in statements if s is not statement])
        try:
            gains = table.pooled(table.fits(without, folds)).scores.losses[1] - ours
        except RuleError:
            figures[statement.text] = (np.nan,) * 3
        else:
            figures[statement.text] = forecasts.mean(gains), *forecasts.interval(gains)
    frame = pd.DataFrame(figures.values(), list(figures), ["gain", "low", "high"])
    return frame.rename_axis(columns=f"Fall in {name}")
