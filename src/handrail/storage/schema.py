"""The file format of the parts that models, learnt priors and trained networks share.

The keyword of each field is its key in the file, and never changes within a version. To rename an
attribute, keep the keyword and add `.held_as("new_name")`. Any other change needs a new version and
a migration. `fitted.file_schema` and `deep.state` put the parts together.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from handrail.calibration.calibrated import Calibration
from handrail.calibration.conformal import Conformal
from handrail.errors import HandrailWarning, InputError, ModelFileError, listing, warn
from handrail.families.base import FAMILIES, SCALING, Family
from handrail.families.baseline import FamilyBaseline
from handrail.families.tasks import TASKS
from handrail.methods.base import METHODS, Method
from handrail.methods.conjugate import Conjugate
from handrail.methods.curvature.blocks import Basis, Rotation
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.posterior import Posterior, Trace
from handrail.model import Model
from handrail.networks.adaptive import AdaptiveMLP
from handrail.networks.effects import WithEffects
from handrail.networks.mlp import MLP
from handrail.networks.monotone import CurvedTower, MonotoneMLP
from handrail.networks.user import UserNetwork
from handrail.predictive.baselines import NormalBaseline, SharesBaseline
from handrail.priors import Conditional, Variational
from handrail.priors.gaussian import GaussianPrior
from handrail.rules.language.grammar import parse
from handrail.rules.language.syntax import Custom, Statement
from handrail.rules.ruleset import RuleSet
from handrail.tables import times
from handrail.tables.columns import Column
from handrail.tables.encoding import (
    INPUT_KINDS,
    Effect,
    Encoder,
    Exposure,
    Feature,
    InputGroup,
    Piece,
)
from handrail.tables.outcome import Outcome, Threshold
from handrail.tables.schema import Schema
from handrail.tables.source import Source
from handrail.utils.codecs import (
    ARRAY,
    BOOLEAN,
    INTEGER,
    LABEL,
    NUMBER,
    TEXT,
    Codec,
    checked,
    choice,
    one_of,
    optional,
    record,
    sequence,
)


def _known_zone(zone: str) -> str:
    if zone:
        try:
            times.tzinfo_of(zone)
        except KeyError:
            raise InputError(
                f"this machine lacks its time zone, {zone!r}. Install tzdata."
            ) from None
    return zone


COLUMN = record(
    Column,
    name=TEXT,
    kind=choice("number", "boolean", "category", "date", "unused"),
    categories=sequence(LABEL),
    low=NUMBER,
    high=NUMBER,
    whole=BOOLEAN,
    zone=TEXT.converted(str, _known_zone),
    unit=TEXT,
    order=sequence(INTEGER),
    missing_as=optional(NUMBER),
    missing_codes=sequence(NUMBER),
    has_integer_type=BOOLEAN,
)
_OUTCOME = record(
    Outcome,
    task=choice(*TASKS),
    target=COLUMN,
    columns=sequence(TEXT),
    censored=optional(LABEL),
    causes=sequence(LABEL),
    horizon=optional(NUMBER),
    ends=sequence(optional(NUMBER)),
    threshold=optional(record(Threshold, positive=INTEGER, probability=NUMBER)),
)
SCHEMA = record(Schema, columns=sequence(COLUMN), outcome=_OUTCOME, named=BOOLEAN)
_PIECE = record(
    Piece,
    low=optional(NUMBER),
    high=optional(NUMBER),
    scaling=SCALING,
    kind=choice(*INPUT_KINDS),
    knee=NUMBER,
    side=INTEGER,
    offset=NUMBER,
)
FEATURE = record(
    Feature,
    column=INTEGER,
    scaling=SCALING,
    fill=NUMBER,
    levels=sequence(INTEGER),
    cycles=sequence(NUMBER),
    marks_missing=BOOLEAN,
    knee=NUMBER,
    knots=sequence(NUMBER),
    pieces=sequence(_PIECE),
    ranks=sequence(INTEGER),
    upper_sets=sequence(sequence(INTEGER)),
    muted_by=sequence(INTEGER),
)
ENCODER = record(
    Encoder,
    features=sequence(FEATURE),
    max_input=NUMBER,
    exposure=optional(record(Exposure, column=INTEGER, typical=NUMBER)),
    straight=sequence(FEATURE),
    effects=sequence(record(Effect, column=INTEGER, labels=INTEGER)),
)


def _without_code(statement: Statement) -> Statement:
    if isinstance(statement.demand, Custom):
        raise ModelFileError(
            f"The rule {statement.text!r} is a Python function, and a model file holds no code. "
            "Write the rule as text, or keep the model with pickle, which is for files that "
            "you trust."
        )
    return statement


STATEMENT = record(
    lambda source, **fields: dataclasses.replace(parse(source), source=source, **fields),
    text=TEXT,
    source=TEXT,
    weight=NUMBER.converted(float, float),
    is_audited=BOOLEAN,
    is_gated=BOOLEAN,
).converted(_without_code, lambda statement: statement)
RULES = record(RuleSet.of, statements=sequence(STATEMENT), schema=SCHEMA)

_POINTS = {
    "points": optional(INTEGER),
    "placement": TEXT,
    "margin": NUMBER,
    "penalty": TEXT,
    "gamma": optional(NUMBER),
    "concentration": optional(NUMBER),
}
CONDITIONAL = record(Conditional, **_POINTS)
VARIATIONAL = record(
    Variational,
    **_POINTS,
    objective=TEXT,
    steps=INTEGER,
    learning_rate=NUMBER,
    optimizer=TEXT,
    anchor=NUMBER,
    shrink=NUMBER,
    conditional=BOOLEAN.converted(bool, bool),
    initial_mean=optional(NUMBER),
)


def _encode_method(method: Method) -> dict[str, Any]:
    settings = dataclasses.asdict(method)
    return {"name": method.name, "settings": {k: LABEL.encode(v) for k, v in settings.items()}}


def _decode_method(plain: Any) -> Method:
    """A method's settings only say how the model was made, so no answer is lost with one."""
    name, settings = TEXT.decode(plain["name"]), checked(plain["settings"], dict)
    methods = METHODS | {Conjugate.name: Conjugate}
    cls = methods.get(name, methods["mclmc"])
    known = {field.name for field in dataclasses.fields(cls) if name in methods}
    if unknown := sorted(settings.keys() - known) if name in methods else [name]:
        warn(
            f"The model was fitted with {listing(unknown)}, which this release does not know. It "
            "predicts as before, but fitting it again would use defaults instead.",
            HandrailWarning,
        )
    return cls(**{key: optional(LABEL).decode(settings[key]) for key in settings.keys() & known})


METHOD = Codec(_encode_method, _decode_method)


def _encode_family(family: Family) -> dict[str, Any]:
    return {"name": family.name, **record(type(family), **family.stored_fields).encode(family)}


def _decode_family(plain: Any) -> Family:
    fields = dict(plain)
    if (name := TEXT.decode(fields.pop("name"))) not in FAMILIES:
        raise InputError(
            f"its family, {name!r}, is not one of this release. Import the module that defines it."
        )
    family: Family = record(FAMILIES[name], **FAMILIES[name].stored_fields).decode(fields)
    return family


_FAMILY = Codec(_encode_family, _decode_family)
_WIDTHS = {"inputs": INTEGER, "hidden": sequence(INTEGER), "outputs": INTEGER, "activation": TEXT}
_MONOTONE_MLP = record(
    MonotoneMLP,
    **_WIDTHS,
    towers=sequence(sequence(INTEGER)),
    feeds=sequence(optional(INTEGER)),
    unconstrained=sequence(INTEGER),
    free_units=sequence(INTEGER),
    input_gain=NUMBER,
    curved=sequence(
        record(CurvedTower, output=INTEGER, curvature=INTEGER, directions=sequence(INTEGER))
    ),
)
_PERCEPTRONS: dict[str, tuple[type, Codec]] = {
    "mlp": (MLP, record(MLP, **_WIDTHS)),
    "monotone_mlp": (MonotoneMLP, _MONOTONE_MLP),
}
_ADAPTIVE_MLP = record(
    AdaptiveMLP,
    body=one_of(_PERCEPTRONS),
    groups=sequence(record(InputGroup, kind=choice(*INPUT_KINDS), size=INTEGER)),
    straight=INTEGER,
    shape_outputs=INTEGER,
    additive=sequence(INTEGER),
)
_OWN_NETWORKS = {**_PERCEPTRONS, "adaptive_mlp": (AdaptiveMLP, _ADAPTIVE_MLP)}
_WITH_EFFECTS = record(
    WithEffects, body=one_of(_OWN_NETWORKS), slots=sequence(INTEGER), moved=sequence(INTEGER)
)
_OUTLINE = record(
    dict, inputs=INTEGER, binary=BOOLEAN, shapes=sequence(sequence(INTEGER)), probe=ARRAY
)


def network_codec(users_network: Any) -> Codec:
    """A user's network is code, so a file has only its outline, and the user gives it again."""
    matching = functools.partial(UserNetwork.matching, users_network)
    outline = _OUTLINE.converted(UserNetwork.outline, lambda stored: matching(**stored))
    return one_of(
        {
            **_OWN_NETWORKS,
            "with_effects": (WithEffects, _WITH_EFFECTS),
            "user_network": (UserNetwork, outline),
        }
    )


ROTATION = record(Rotation, left=optional(ARRAY), right=optional(ARRAY))
_GAUSSIAN = record(
    Gaussian,
    mean=ARRAY,
    start=INTEGER,
    scale=ARRAY,
    basis=record(Basis, positions=sequence(ARRAY), rotations=sequence(ROTATION)),
    spread=ARRAY,
    directions=ARRAY,
    shrink=ARRAY,
)


def posterior_codec(users_network: Any) -> Codec:
    """The rules' terms are left out: they are needed only in training."""
    return record(
        Posterior,
        model=record(
            Model,
            network=network_codec(users_network),
            family=_FAMILY,
            prior=record(GaussianPrior, mean=ARRAY, std=ARRAY, tunable=BOOLEAN),
        ),
        weights=ARRAY,
        trace=record(
            Trace, chains=INTEGER, transitions=INTEGER, divergences=INTEGER, objective=ARRAY
        ),
        gaussian=optional(_GAUSSIAN),
        linearised=BOOLEAN,
        log_evidence=optional(NUMBER),
    )


BASELINE = one_of(
    {
        "normal": (NormalBaseline, record(NormalBaseline, mean=NUMBER, std=NUMBER)),
        "shares": (SharesBaseline, record(SharesBaseline, shares=sequence(NUMBER))),
        "family": (FamilyBaseline, record(FamilyBaseline, family=_FAMILY)),
    }
)
_CONFORMAL = record(
    Conformal, groups=COLUMN, scores=sequence(ARRAY), ranks=optional(sequence(ARRAY))
)
SOURCE = optional(record(Source, name=TEXT, digest=optional(TEXT), options=TEXT))
CALIBRATION = record(
    Calibration,
    rows=INTEGER,
    temperature=NUMBER,
    conformal=_CONFORMAL,
    per_class=BOOLEAN,
    guard=BOOLEAN,
    max_error=optional(NUMBER),
    confidence=optional(NUMBER),
    risk_limit=optional(NUMBER),
    shift=sequence(NUMBER),
    sides=sequence(_CONFORMAL),
    source=SOURCE,
)
