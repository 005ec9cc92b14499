"""Which columns get a partly pooled effect for each label, in the place of inputs of their own."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from handrail.errors import DataWarning, InputError, RuleError, warn
from handrail.families import Family
from handrail.fitted.plan import Choice
from handrail.methods.posterior import Posterior
from handrail.methods.sampler import Sampler
from handrail.networks.base import Network
from handrail.networks.effects import WithEffects
from handrail.priors import Variational
from handrail.rules.kinds.base import BoundRule
from handrail.tables.encoding import MAX_ENCODED_CATEGORIES, Effect, Encoder
from handrail.tables.schema import match_names
from handrail.training.arguments import Request, names_in
from handrail.training.table import TrainingTable

MAX_EFFECTS = 1_000_000  # labels times classes


def _obstacle(request: Request) -> str | None:
    """The setting, if any, with which the spread of the effects cannot be learnt."""
    if request.network is not None or isinstance(request.points, Variational):
        return "a network of your own or a variational prior"
    if request.method is not None and not isinstance(request.method, Sampler):
        return f"method={request.method.name!r}, which is no sampler"
    return None


def _clashing_rules(table: TrainingTable, column: int) -> Iterator[BoundRule]:
    """The hard rules that are kept by the signs or the absence of this column's own inputs."""
    rules = table.rules
    yield from (rule for rule in (*rules.shapes, *rules.gated.values()) if column in rule.varied)
    yield from (rule for ignored, rule in rules.ignored.items() if ignored == column)


def with_random_effects(table: TrainingTable, request: Request) -> TrainingTable:
    """The table with the effects that the user named, and those of inputs with too many labels."""
    schema, obstacle = table.schema, _obstacle(request)
    for column in table.effects:
        name = schema.names[column]
        if obstacle:
            raise InputError(f"Random effects cannot go with {obstacle}. Leave one out.")
        for rule in _clashing_rules(table, column):
            raise RuleError(
                f"The hard rule {rule.text!r} cannot be kept for the labels of a random effect. "
                f"Put 'prefer' before it, or take {name!r} out of random_effects."
            )
        if column not in table.features or _is_too_large(table, column):
            raise InputError(
                f"{name!r} cannot be a random effect: it is hidden from the network, or has over "
                f"{MAX_EFFECTS:,} labels times classes."
            )
    unasked = []
    for column in (each for each in table.features if each not in table.effects):
        name, labels = schema.names[column], len(schema.columns[column].categories)
        if labels <= MAX_ENCODED_CATEGORIES:
            continue
        if not (obstacle or any(_clashing_rules(table, column)) or _is_too_large(table, column)):
            unasked.append(column)
        elif not schema.columns[column].order:
            warn(
                f"Column {name!r} has {labels:,} categories. With these settings and rules it "
                f"cannot be a random effect, so the network tells apart the "
                f"{MAX_ENCODED_CATEGORIES} commonest and treats the rest as one.",
                DataWarning,
            )
    return dataclasses.replace(table, effects=(*table.effects, *unasked))


def effect_choices(table: TrainingTable, arguments: Mapping[str, Any]) -> Iterator[Choice]:
    """The plan's line for each effect."""
    named = match_names(names_in(arguments["random_effects"]), table.schema.names).values()
    for column in (table.schema.columns[position] for position in table.effects):
        many = f"its {len(column.categories):,} labels are more than the network can take singly"
        reason = "you named it" if column.name in named else many
        yield Choice("network", f"a random effect for {column.name}", reason)


def _is_too_large(table: TrainingTable, column: int) -> bool:
    return len(table.schema.columns[column].categories) * max(len(table.classes), 1) > MAX_EFFECTS


def with_effects(
    encoder: Encoder, network: Network, family: Family, table: TrainingTable
) -> tuple[Encoder, Network]:
    """The encoder and the network, each extended by the table's effects."""
    if not table.effects:
        return encoder, network
    effects = tuple(Effect(i, len(table.schema.columns[i].categories)) for i in table.effects)
    slots = tuple(effect.slots for effect in effects)
    extended = WithEffects(network, slots, family.level_outputs)
    return dataclasses.replace(encoder, effects=effects), extended


def with_new_labels(posterior: Posterior, encoder: Encoder, table: TrainingTable) -> Posterior:
    """The posterior in which a label without training rows has the spread of the others."""
    if not isinstance(network := posterior.model.network, WithEffects):
        return posterior
    are_seen = [
        np.bincount(each.slot(table.rows).astype(int), minlength=each.slots) > 0
        for each in encoder.effects
    ]
    weights = network.with_new_labels(posterior.weights, are_seen, np.random.default_rng(0))
    return dataclasses.replace(posterior, weights=weights)
