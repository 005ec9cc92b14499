"""Checking an estimator's arguments, which scikit-learn has us store exactly as given."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.errors import InputError, require_between, require_choice, require_count, require_flag
from handrail.families.base import FAMILIES, Family
from handrail.families.tasks import Task
from handrail.fitted.model import FittedModel
from handrail.fitted.vocp import VOCP
from handrail.methods.base import Method, choose_method
from handrail.methods.runtime import Run
from handrail.methods.runtime.workers import Threads, Vectorised
from handrail.methods.sampler import Sampler
from handrail.networks.activations import ACTIVATIONS
from handrail.networks.user import UserNetwork
from handrail.priors import Conditional, Variational
from handrail.rules import Rule
from handrail.rules.language.grammar import parse
from handrail.rules.language.syntax import Statement
from handrail.utils.jit import on_cpu
from handrail.utils.threads import threads_for

_RULE_PRIORS = {"conditional": Conditional, "variational": Variational}

_COLUMN_LISTS = ("rule_only", "use", "random_effects")


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments that decide the model, checked. None leaves a choice to the plan."""

    method: Method | None
    hidden: tuple[int, ...] | None
    activation: str
    network: Any
    prior_std: float | None
    family: type[Family] | None
    exposure: str | None
    noise: float | str | None
    rule_prior: Conditional | VOCP
    standardize: bool
    guard: bool
    seed: int

    @property
    def earlier_prior(self) -> VOCP | None:
        """The prior that was learnt by another fit, if one was given."""
        return self.rule_prior if isinstance(self.rule_prior, VOCP) else None

    @property
    def fixes_outputs(self) -> bool:
        """Whether the network's outputs must be the mean or the logits, as in the thesis."""
        is_learnt = isinstance(self.points, Variational)
        return self.network is not None or not self.standardize or is_learnt

    @property
    def leaves_network_open(self) -> bool:
        """Whether the default network is used. Only a sampler can average over its scales."""
        is_sampled = self.method is None or isinstance(self.method, Sampler)
        is_described = self.hidden is not None or self.prior_std is not None or self.fixes_outputs
        return is_sampled and not is_described and self.activation not in ("rbf", "tanh")

    @property
    def points(self) -> Conditional:
        """How the rules' points are placed."""
        return self.rule_prior.settings if isinstance(self.rule_prior, VOCP) else self.rule_prior


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    require_count("random_state", random_state, minimum=0)
    return int(random_state)


def _widths(hidden: Any) -> tuple[int, ...] | None:
    if isinstance(hidden, str):
        require_choice("hidden", hidden, ["auto"])
        return None
    widths = tuple(hidden) if isinstance(hidden, Iterable) else (hidden,)
    for width in widths:
        require_count("Each width in hidden", width)
    return tuple(map(int, widths))


def _noise(noise: Any) -> float | str | None:
    if not isinstance(noise, str):
        require_between("noise", noise)
        return float(noise)
    require_choice("noise", noise, ["auto", "constant", "varying"])
    return None if noise == "auto" else noise


def request_for(arguments: Mapping[str, Any], task: Task) -> Request:
    """What to fit."""
    for name in ("standardize", "guard"):
        require_flag(name, arguments[name])
    require_choice("conflicts", arguments["conflicts"], ["keep", "drop"])
    rule_prior = arguments["rule_prior"]
    if not isinstance(rule_prior, Conditional | VOCP):
        require_choice("rule_prior", rule_prior, _RULE_PRIORS)
        rule_prior = _RULE_PRIORS[rule_prior]()
    hidden, activation = _widths(arguments["hidden"]), arguments["activation"]
    require_choice("activation", activation, ACTIVATIONS)
    if arguments["network"] is not None and (activation != "silu" or hidden is not None):
        raise InputError("hidden and activation describe our network. With yours, leave them out.")
    family, exposure = arguments.get("likelihood", "auto"), arguments.get("exposure")
    names = [name for name, each in FAMILIES.items() if each.task is task]
    require_choice("likelihood", family, ["auto", *names])
    if not isinstance(exposure, str | None):
        raise InputError(
            f"exposure must be the name of a column of X, not a {type(exposure).__name__}."
        )
    if arguments["prior_std"] is not None:
        require_between("prior_std", arguments["prior_std"])
    return Request(
        method=choose_method(arguments["method"]),
        hidden=hidden,
        activation=activation,
        network=arguments["network"],
        prior_std=arguments["prior_std"],
        family=FAMILIES.get(family),
        exposure=exposure,
        noise=_noise(arguments.get("noise", "auto")),
        rule_prior=rule_prior,
        standardize=bool(arguments["standardize"]),
        guard=bool(arguments["guard"]),
        seed=_seed(arguments["random_state"]),
    )


def run_for(arguments: Mapping[str, Any], seed: int) -> Run:
    """How to run it."""
    if arguments["checkpoint_seconds"] != 0:
        require_between("checkpoint_seconds", arguments["checkpoint_seconds"])
    if arguments["checkpoint"] is not None and arguments["random_state"] is None:
        raise InputError(
            "A checkpoint can only resume the same fit, so it needs a fixed random_state."
        )
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    shows_progress = on_terminal if arguments["verbose"] is None else bool(arguments["verbose"])
    threads = threads_for(arguments["n_jobs"])
    workers = Threads(threads) if on_cpu() else Vectorised()
    return Run(np.random.default_rng(seed), workers, shows_progress, threads=threads)


def deadline_for(arguments: Mapping[str, Any], request: Request) -> float | None:
    """When a fit that starts now should end, on the monotonic clock."""
    if (seconds := arguments["time_budget"]) is None:
        return None
    require_between("time_budget", seconds)
    if request.method is not None:
        raise InputError("time_budget needs method='auto'. For any other, lower its own steps.")
    if arguments["checkpoint"] is not None:
        raise InputError("A fit with a time_budget cannot be resumed. Leave out checkpoint.")
    return time.monotonic() + float(seconds)


def names_in(argument: Any) -> list[str]:
    """Of columns, from one name, several or None."""
    return [argument] if isinstance(argument, str) else list(argument or ())


def kept_arguments(
    arguments: Mapping[str, Any], statements: Sequence[Statement], request: Request
) -> dict[str, Any]:
    """Put values in the place of files and generators, so that the fit can be repeated."""
    method = arguments["method"]
    several = {
        name: tuple(names)
        for name in _COLUMN_LISTS
        if isinstance(names := arguments[name], Iterable) and not isinstance(names, str)
    }
    return {
        **arguments,
        "rules": None if arguments["rules"] is None else tuple(statements),
        "method": method if isinstance(method, str) else request.method,
        "hidden": "auto" if request.hidden is None else request.hidden,
        **several,
        "random_state": request.seed,
        "checkpoint": None,
        "network": None,  # the posterior holds it
        "scheduler": None,
    }


def constructor_arguments(model: FittedModel) -> dict[str, Any]:
    """A model's arguments as a user would write them."""

    def as_written(statement: Statement) -> str | Rule:
        extra = statement.weight / parse(statement.source).weight
        return statement.text if extra == 1 else Rule(statement.text, extra)

    rules, network = model.arguments["rules"], model.posterior.model.network
    return {
        **model.arguments,
        "network": network.source if isinstance(network, UserNetwork) else None,
        "rules": None if rules is None else [as_written(statement) for statement in rules],
        "checkpoint": None,  # a path that came from a file must never be written to
        "scheduler": None,  # nor an address be connected to
        **{k: list(v) for k in _COLUMN_LISTS if isinstance(v := model.arguments.get(k), tuple)},
    }
