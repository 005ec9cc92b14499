"""Everything that a fitted estimator knows, which is also what its file holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from handrail.calibration.calibrated import Calibration
from handrail.calibration.conformal import Conformal
from handrail.calibration.familiarity import Familiarity
from handrail.calibration.metrics import Baseline
from handrail.calibration.overlap import Overlap
from handrail.convergence.diagnosis import Diagnosis
from handrail.fitting.pipeline import Plan
from handrail.fitting.vocp import VOCP
from handrail.methods import Method
from handrail.networks.user import UserNetwork
from handrail.predictor import Predictor
from handrail.rules import Rule
from handrail.rules.grammar import parse
from handrail.rules.syntax import Statement
from handrail.storage.records import storable
from handrail.tables.columns import Column
from handrail.tables.reading.conversion import Format

# These take effect without fitting again, so a file records them as they are when it is saved.
LIVE_ARGUMENTS = ("guard", "n_jobs", "verbose")

storable("baseline")(Baseline)
storable("calibration")(Calibration)
storable("conformal")(Conformal)
storable("diagnosis")(Diagnosis)
storable("familiarity")(Familiarity)
storable("format")(Format)
storable("overlap")(Overlap)


@storable("state")
@dataclass(frozen=True, eq=False)
class FittedState:
    """`arguments` are the estimator's at the time of the fit; `rows` counts the training rows."""

    arguments: dict[str, Any]
    predictor: Predictor
    diagnosis: Diagnosis
    vocp: VOCP | None
    baseline: Baseline
    margin: float
    rows: int
    familiarity: Familiarity
    overlap: Overlap
    formats: dict[str, Format]
    likelihood_power: float | None  # None unless the fit had groups
    calibration: Calibration | None = None
    method: Method | None = None  # as "auto" resolved it

    @property
    def known_columns(self) -> dict[str, tuple[Column, Format | None]]:
        """Each column, the target too, with how the training file spelt it."""
        schema = self.predictor.schema
        return {c.name: (c, self.formats.get(c.name)) for c in (*schema.columns, schema.target)}

    @staticmethod
    def storable_arguments(
        arguments: dict[str, Any], statements: Sequence[Statement], plan: Plan
    ) -> dict[str, Any]:
        """Put values in the place of files and generators, so that the fit can be repeated."""
        names = arguments["rule_only"]
        return arguments | {
            "rules": None if arguments["rules"] is None else tuple(statements),
            "method": arguments["method"] if isinstance(arguments["method"], str) else plan.method,
            "hidden": arguments["hidden"]
            if isinstance(arguments["hidden"], str)
            else plan.architecture.widths,
            "rule_only": tuple(names)
            if isinstance(names, Iterable) and not isinstance(names, str)
            else names,
            "random_state": plan.seed,
            "checkpoint": None,
            "network": None,  # the posterior holds it
            "scheduler": None,
        }

    def constructor_arguments(self) -> dict[str, Any]:
        """The arguments as a user would write them."""

        def as_written(statement: Statement) -> str | Rule:
            extra = statement.weight / parse(statement.text).weight
            return statement.text if extra == 1 else Rule(statement.text, extra)

        rules, names = self.arguments["rules"], self.arguments["rule_only"]
        network = self.predictor.posterior.model.network
        return self.arguments | {
            "network": network.source if isinstance(network, UserNetwork) else None,
            "rules": None if rules is None else [as_written(statement) for statement in rules],
            "checkpoint": None,  # a path that came from a file must never be written to
            "scheduler": None,  # nor an address be connected to
            "rule_only": list(names) if isinstance(names, tuple) else names,
        }
