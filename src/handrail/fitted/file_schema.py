"""The file format of a fitted model. `storage.schema` has its parts, and says how to change it."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from handrail.calibration.background import Background
from handrail.calibration.familiarity import Familiarity
from handrail.calibration.histogram import Histogram
from handrail.calibration.links import Link
from handrail.calibration.overlap import Overlap
from handrail.calibration.profile import Profile
from handrail.errors import ModelFileError
from handrail.families.tasks import task_of
from handrail.fitted.model import FittedModel, TrainingSummary
from handrail.fitted.plan import Choice, Plan
from handrail.fitted.predictor import Predictor
from handrail.fitted.referral import referrals
from handrail.fitted.vocp import VOCP, vocp_codec
from handrail.methods.convergence.diagnosis import Diagnosis
from handrail.priors import Conditional, Variational
from handrail.rules.ruleset import RuleSet
from handrail.storage import schema as parts
from handrail.storage.container import write_file
from handrail.tables.encoding import Encoder
from handrail.tables.reading.formats import Format
from handrail.utils.codecs import (
    ARRAY,
    BOOLEAN,
    INTEGER,
    LABEL,
    NUMBER,
    TEXT,
    Codec,
    named,
    one_of,
    optional,
    record,
    sequence,
)
from handrail.utils.files import PathLike, sha256_of

# These take effect without fitting again, so a file records them as they are when it is saved.
LIVE_ARGUMENTS = ("guard", "n_jobs", "verbose")
_ROWS_TO_HIDE_AMONG = 100

_FIGURE = optional(NUMBER)
_DIAGNOSIS = record(
    Diagnosis,
    method=TEXT,
    warnings=sequence(TEXT),
    r_hat=_FIGURE,
    max_r_hat=_FIGURE,
    effective_size=_FIGURE,
    min_effective_size=_FIGURE,
    disagreement=_FIGURE,
    divergences=optional(INTEGER),
    levelled_off=optional(BOOLEAN),
    temperature=_FIGURE,
)
_PLAN = record(Plan, choices=sequence(record(Choice, part=TEXT, choice=TEXT, reason=TEXT)))
_WITH_GAPS = record(dict, values=ARRAY, missing=ARRAY).converted(
    lambda array: {"values": np.nan_to_num(array), "missing": np.isnan(array)},
    lambda stored: np.where(stored["missing"], np.nan, stored["values"]),
)
# As lists: an array is a member of the archive, and a table may have thousands of columns.
_NUMBERS = sequence(NUMBER).converted(np.ndarray.tolist, lambda values: np.array(values, float))
_HISTOGRAM = record(
    Histogram, edges=optional(_NUMBERS), counts=_NUMBERS, missing=NUMBER, design_effect=NUMBER
)
_LINK = record(
    Link, column=INTEGER, label=INTEGER, other=INTEGER, other_label=INTEGER, correlation=NUMBER
)
_PROFILE = record(
    Profile,
    columns=sequence(optional(_HISTOGRAM)),
    links=sequence(_LINK),
    predictions=_HISTOGRAM,
    referred=NUMBER,
)
_TRAINING = record(
    TrainingSummary,
    rows=INTEGER,
    baseline=parts.BASELINE,
    margin=NUMBER,
    familiarity=record(
        Familiarity,
        bounds=ARRAY,
        features=sequence(parts.FEATURE),
        mean=ARRAY,
        whitening=ARRAY,
        limit=NUMBER,
        spread_limit=NUMBER,
        new_label_limit=NUMBER,
    ),
    overlap=optional(record(Overlap, sketch=ARRAY, by_chance=NUMBER, has_targets=BOOLEAN)),
    formats=named(
        record(Format, kind=TEXT, style=optional(TEXT), unit=TEXT, missing=sequence(TEXT))
    ),
    likelihood_power=optional(NUMBER),
    log_unit=NUMBER,
    is_weighted=BOOLEAN,
    leaks=sequence(TEXT),
    grouped_by=optional(TEXT),
    background=optional(record(Background, rows=_WITH_GAPS, weight=ARRAY)),
    profile=optional(_PROFILE),
    draw_weight=optional(ARRAY),
    scores=named(NUMBER),
    source=parts.SOURCE,
)


def _encode_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_encode_value(item) for item in value]
    if not isinstance(plain := LABEL.encode(value), str | int | float | None):
        raise ModelFileError(
            f"A {type(value).__name__} cannot go into a model file. Use plain numbers and text."
        )
    return plain


def _decode_value(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(map(_decode_value, plain))
    return optional(LABEL).decode(plain)


def _name_or(codec: Codec) -> Codec:
    return Codec(
        lambda value: value if isinstance(value, str) else codec.encode(value),
        lambda plain: plain if isinstance(plain, str) else codec.decode(plain),
    )


def arguments_codec(users_network: Any) -> Codec:
    """An estimator's arguments, under their public names."""
    rule_priors = {
        "conditional": (Conditional, parts.CONDITIONAL),
        "variational": (Variational, parts.VARIATIONAL),
        "learnt": (VOCP, vocp_codec(users_network)),
    }
    special = {
        "rules": optional(sequence(parts.STATEMENT)),
        "method": _name_or(parts.METHOD),
        "rule_prior": _name_or(one_of(rule_priors)),
    }
    ordinary = Codec(_encode_value, _decode_value)
    return Codec(
        lambda values: {k: special.get(k, ordinary).encode(v) for k, v in values.items()},
        lambda plain: {k: special.get(k, ordinary).decode(v) for k, v in plain.items()},
    )


def _predictor(encoder: Encoder, rules: RuleSet, **parts: Any) -> Predictor:
    if not {gate for feature in encoder.sources for gate in feature.muted_by} <= set(rules.gates):
        raise ValueError("its inputs are muted by a rule that it lacks")
    return Predictor(dataclasses.replace(encoder, gates=rules.gates), rules, **parts)


def _file_codec(users_network: Any) -> Codec:
    model = record(
        FittedModel,
        arguments=arguments_codec(users_network),
        method=parts.METHOD,
        predictor=record(
            _predictor,
            rules=parts.RULES,
            encoder=parts.ENCODER,
            posterior=parts.posterior_codec(users_network),
            seed=INTEGER,
            sampling_seed=INTEGER,
        ),
        diagnosis=_DIAGNOSIS,
        plan=_PLAN,
        training=_TRAINING,
        learnt_prior=optional(vocp_codec(users_network)),
        calibration=optional(parts.CALIBRATION),
    )
    live = record(dict, **dict.fromkeys(LIVE_ARGUMENTS, Codec(_encode_value, _decode_value)))
    return record(dict, model=model, live=live)


def save_model(path: PathLike, model: FittedModel, live: Mapping[str, Any]) -> None:
    """`live` holds the estimator's present `LIVE_ARGUMENTS`."""
    content = {"model": _without_traces(model), "live": live}
    write_file(path, model.task.name, _file_codec(None).encode(content))


def _without_traces(model: FittedModel) -> FittedModel:
    """Older files hashed the targets, and made a short table's typical rows from single rows."""
    training = model.training
    if training.overlap is None or not training.overlap.has_targets:
        return model
    background = training.background if training.rows >= _ROWS_TO_HIDE_AMONG else None
    training = dataclasses.replace(training, overlap=None, background=background)
    return dataclasses.replace(model, training=training)


def file_digest(model: FittedModel, live: Mapping[str, Any]) -> str | None:
    """The SHA-256 of the file that it came from, or would be saved as; None if it cannot be."""
    if model.file_digest is not None:
        return model.file_digest
    with tempfile.TemporaryDirectory() as folder:
        try:
            save_model(path := Path(folder, "model"), model, live)
        except ModelFileError:
            return None
        return sha256_of(path)


def decode_model(content: Any, users_network: Any) -> tuple[FittedModel, dict[str, Any]]:
    """The model in a file's content, and its live arguments."""
    decoded = _file_codec(users_network).decode(content)
    _check(decoded["model"])
    if not isinstance(decoded["live"]["guard"], bool):
        raise ValueError("it does not say whether the guard is on")
    return decoded["model"], decoded["live"]


def _are_weights(values: np.ndarray, count: int) -> bool:
    return bool(values.shape == (count,) and values.min() >= 0 and values.max() > 0)


def _check(fitted: FittedModel) -> None:
    """See that the parts fit each other, before anything is allocated on their word."""
    schema, encoder, family = fitted.schema, fitted.encoder, fitted.family
    model, weights = fitted.posterior.model, fitted.posterior.weights
    scalings = (
        family.scaling,
        *(feature.scaling for feature in (*encoder.features, *encoder.straight)),
    )
    background, profile = fitted.training.background, fitted.training.profile
    overlap, width = fitted.training.overlap, len(schema.columns)
    draw_weight = fitted.training.draw_weight
    agrees = (
        weights.ndim == 2
        and len(weights) > 0
        and weights.shape[1] == model.size == model.network.size + len(family.shared_prior_std)
        and model.network.inputs == encoder.width
        and model.network.outputs == family.outputs
        and family.task is task_of(schema)
        and len(family.labels) == len(schema.classes)
        and len(getattr(fitted.training.baseline, "shares", ())) == len(schema.classes)
        and sorted(schema.target.order) in ([], list(range(len(schema.classes))))
        and len(set(schema.names)) == len(schema.columns)
        and all(column.low <= column.high for column in schema.columns)
        and all(0 <= column < len(schema.columns) for column in encoder.read_columns)
        and all(schema.columns[column].kind != "unused" for column in encoder.columns)
        and all(feature.column in encoder.columns for feature in encoder.straight)
        and all(e.labels == len(schema.columns[e.column].categories) for e in encoder.effects)
        and tuple(each.slots for each in encoder.effects) == getattr(model.network, "slots", ())
        and (encoder.exposure is None or 0 < encoder.exposure.typical < np.inf)
        and (background is None or background.rows.shape == (len(background.weight), width))
        and (draw_weight is None or _are_weights(draw_weight, len(weights)))
        and (overlap is None or len(overlap.sketch) > 0)
        and (profile is None or profile.fits(schema))
        and (schema.outcome.threshold is None or len(schema.classes) == 2)
        and 0 <= fitted.positive < max(len(schema.classes), 1)
        and all(0 < scaling.scale < np.inf for scaling in scalings)
    )
    if not agrees:
        raise ValueError("its parts do not fit each other")
    if (calibration := fitted.calibration) is not None:
        groups = {len(each.scores) for each in (calibration.conformal, *calibration.sides)}
        is_sound = calibration.temperature > 0 and len(calibration.sides) in (0, 2)
        if not is_sound or groups != {len(calibration.conformal.groups.categories)}:
            raise ValueError("its calibration is malformed")
    # Whatever else is amiss should show now, rather than at the user's first prediction.
    unguarded = dataclasses.replace(fitted, guard=False)
    probe = np.array([[column.low for column in schema.columns]], float)
    referrals(unguarded, probe, unguarded.predictive(probe))
    schema.describe(probe[0])
    str(fitted.diagnosis)
