"""The regressor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from handrail.errors import require_flag
from handrail.estimators.base import BNN
from handrail.families.tasks import REGRESSION
from handrail.fitted.vocp import VOCP
from handrail.methods import Method
from handrail.predictive import RegressionPredictive
from handrail.priors import Conditional
from handrail.tables.frames import require_aligned
from handrail.utils.files import PathLike


class BNNRegressor(RegressorMixin, BNN):
    """A Bayesian neural network that predicts a number and obeys rules.

    Args:
        rules: Rule strings, `Rule` objects, functions, or a `pathlib.Path` to a rules file.
        method: A method's name, or a settings object from `handrail.methods`.
        hidden: Layer widths; ``()`` is a linear model, and ``"auto"`` is chosen from the table's
            length by ``method="auto"``, and is ``(32, 32)`` for any other method.
        activation: ``"silu"``, ``"tanh"``, ``"relu"`` or ``"rbf"``.
        prior_std: The standard deviation of every weight and bias (thesis, eq. 1.14). By default
            it falls with each layer's width.
        noise: A fixed standard deviation in the target's units; ``"constant"`` to learn one;
            ``"varying"`` to learn one for each row; or ``"auto"``.
        likelihood: ``"normal"``; ``"student"`` for data with outliers; ``"count"`` for whole
            numbers from 0; ``"amount"`` for skewed numbers from 0, which may often be exactly 0;
            ``"proportion"`` for a number between two ends; ``"mixture"`` for noise of any shape;
            or ``"auto"`` to choose by the training targets.
        standardize: Whether the network sees columns and target at mean 0 and variance 1.
        rule_prior: ``"conditional"``, ``"variational"``, a settings object from
            `handrail.priors`, or a `VOCP` learnt earlier.
        guard: Whether outputs are restricted to what hard range and class rules allow.
        conflicts: Whether to ``"keep"`` or ``"drop"`` training rows that break a rule.
        rule_only: Columns that rules may use but that the network is not shown.
        use: Columns that are inputs although they look like identifiers, or seem to give the
            target away. An identifier's labels are then kept in the model's file.
        random_effects: Columns whose labels, such as centres, each get a partly pooled effect. A
            new label gets a wider interval. An input with over 100 labels gets this unasked.
        random_state: The seed. The same one gives the same model whatever `n_jobs` is.
        n_jobs: Chains run at once; by default, one for each core.
        verbose: Whether to show progress; by default, on a terminal only.
        checkpoint: A file in which a long fit keeps its progress. The same fit, started again
            after an interruption, resumes from it and gives the same model. It is then removed.
        checkpoint_seconds: How often that file is written.
        network: Your own PyTorch or JAX network, as `handrail.deep` takes it, in the place of
            `hidden`. Its layers are learnt afresh; it is not changed.
        time_budget: Seconds. ``method="auto"`` shortens its chains to finish within them.
        scheduler: A Dask scheduler's address, or a client. Chains and members then run there.
        exposure: For a count or an amount, the column of `X` that the mean is proportional to.

    Attributes:
        likelihood_: The one that was used.
    """

    _task = REGRESSION

    def __init__(
        self,
        rules: Any = None,
        *,
        method: str | Method = "auto",
        hidden: Sequence[int] | str = "auto",
        activation: str = "silu",
        prior_std: float | None = None,
        noise: float | str = "auto",
        likelihood: str = "auto",
        standardize: bool = True,
        rule_prior: str | Conditional | VOCP = "conditional",
        guard: bool = True,
        conflicts: str = "keep",
        rule_only: Sequence[str] | None = None,
        use: Sequence[str] | None = None,
        random_effects: Sequence[str] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 30.0,
        network: Any = None,
        time_budget: float | None = None,
        scheduler: Any = None,
        exposure: str | None = None,
    ) -> None:
        super().__init__(
            rules,
            method=method,
            hidden=hidden,
            activation=activation,
            prior_std=prior_std,
            standardize=standardize,
            rule_prior=rule_prior,
            guard=guard,
            conflicts=conflicts,
            rule_only=rule_only,
            use=use,
            random_effects=random_effects,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_seconds,
            network=network,
            time_budget=time_budget,
            scheduler=scheduler,
        )
        self.noise = noise
        self.likelihood = likelihood
        self.exposure = exposure

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """(rows,): the function's posterior mean, moved to the nearest allowed value if need be.

        With `return_std`, it is a pair of that and the outcome's standard deviation, noise
        included. Both are in the target's units.
        """
        require_flag("return_std", return_std)
        if not return_std:
            return self.fitted_model_.summarised(X, lambda each: each.prediction)
        both = self.fitted_model_.summarised(X, lambda each: np.c_[each.prediction, each.std])
        return tuple(both.T.copy())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        require_aligned(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def predict_dist(self, X: Any) -> RegressionPredictive:
        """The whole predictive distribution. It holds every draw for every row of `X`."""
        predictive: RegressionPredictive = self.fitted_model_.predict_dist(X)
        return predictive
