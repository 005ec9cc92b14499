"""Checking an estimator's arguments, which scikit-learn has us store exactly as given."""

from __future__ import annotations

import numbers
import sys
import time
from typing import Any

import numpy as np

from handrail.compiling import on_cpu
from handrail.errors import InputError, require_between, require_choice, require_count
from handrail.fitting.architecture import Architecture
from handrail.fitting.pipeline import Plan
from handrail.fitting.vocp import VOCP
from handrail.methods.base import choose_method
from handrail.priors import Conditional, Variational
from handrail.running import Run
from handrail.running.workers import Threads, Vectorised
from handrail.threads import available_cores

_RULE_PRIORS = {"conditional": Conditional, "variational": Variational}
_ARCHITECTURE = ("hidden", "activation", "prior_std", "noise", "likelihood", "network")


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    require_count("random_state", random_state, least=0)
    return int(random_state)


def threads_for(n_jobs: Any) -> int:
    """What `n_jobs` stands for."""
    if n_jobs is None:
        return available_cores()
    if isinstance(n_jobs, numbers.Integral) and int(n_jobs) < 0:
        return max(1, available_cores() + 1 + int(n_jobs))
    require_count("n_jobs", n_jobs)
    return int(n_jobs)


def plan_for(arguments: dict[str, Any]) -> Plan:
    """What to fit."""
    for name in ("standardize", "guard"):
        if not isinstance(arguments[name], bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {arguments[name]!r}.")
    require_choice("conflicts", arguments["conflicts"], ["keep", "drop"])
    rule_prior = arguments["rule_prior"]
    if not isinstance(rule_prior, Conditional | VOCP):
        require_choice("rule_prior", rule_prior, _RULE_PRIORS)
        rule_prior = _RULE_PRIORS[rule_prior]()
    architecture = Architecture(
        **{name: arguments[name] for name in _ARCHITECTURE if name in arguments}
    )
    method = choose_method(arguments["method"])
    return Plan(
        architecture,
        method,
        rule_prior,
        bool(arguments["standardize"]),
        _seed(arguments["random_state"]),
        is_automatic=isinstance(arguments["method"], str) and arguments["method"].lower() == "auto",
    )


def run_for(arguments: dict[str, Any], seed: int) -> Run:
    """How to run it."""
    if arguments["checkpoint_seconds"] != 0:
        require_between("checkpoint_seconds", arguments["checkpoint_seconds"])
    if arguments["checkpoint"] is not None and arguments["random_state"] is None:
        raise InputError(
            "A checkpoint can only resume the same fit, so it needs a fixed random_state."
        )
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    shows_progress = on_terminal if arguments["verbose"] is None else bool(arguments["verbose"])
    threads = Threads(threads_for(arguments["n_jobs"]))
    return Run(np.random.default_rng(seed), threads if on_cpu() else Vectorised(), shows_progress)


def deadline_for(arguments: dict[str, Any], plan: Plan) -> float | None:
    """When a fit that starts now should end, on the monotonic clock."""
    if (seconds := arguments["time_budget"]) is None:
        return None
    require_between("time_budget", seconds)
    if not plan.is_automatic:
        raise InputError("time_budget needs method='auto'. For any other, lower its own steps.")
    if arguments["checkpoint"] is not None:
        raise InputError("A fit with a time_budget cannot be resumed. Leave out checkpoint.")
    return time.monotonic() + float(seconds)
