"""Fitting a Gaussian to a trained network's posterior under the conditional prior.

The mean that obeys a rule depends on the Gaussian's spread in the region, and the spread on the
mean. So the two are fitted in turn.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from handrail.deep.batches import batch_size, rows_at_once, slices
from handrail.deep.demands import Demand
from handrail.deep.fitting import Fitted, Settings, blocks_of, fit_laplace
from handrail.deep.gaussian import GaussianOutputs, LaplaceFit
from handrail.deep.heads import OutputDraws, require_finite
from handrail.deep.objective import ClassLikelihood, Minibatch, NumberLikelihood, Objective
from handrail.deep.spool import Spool
from handrail.deep.weights import Weights
from handrail.errors import RuleWarning, warn
from handrail.methods.curvature.factors import total
from handrail.methods.curvature.rules import ROUNDS, expected_curvature
from handrail.methods.optimiser import BatchAscent, Schedule
from handrail.priors.settings import Conditional, sized_for
from handrail.rules.kinds.base import TermContext
from handrail.tables.encoding import Encoder, Scaling
from handrail.utils.arrays import Floats
from handrail.utils.progress import long_work

_MAX_TURNS = 4
_SETTLED = 0.2  # the mean change in the log of a region's variances
_MAX_ROWS = 128  # in a step: of the training rows, and of each region
# As shares of the size of a layer's weights. Long steps can wreck hidden layers for good, but a
# linear problem recovers from them, and needs them where its features are correlated.
_LEARNING_RATE, _LINEAR_LEARNING_RATE = 0.01, 0.1
_MIN_VARIANCE = 1e-30
_MAX_QUIET_RATE = 0.05


class Conditioning:
    """The spools hold inputs of `weights`."""

    def __init__(
        self,
        weights: Weights,
        data: Spool,
        regions: Sequence[Spool],
        demands: Sequence[Demand],
        settings: Settings,
    ) -> None:
        self._weights, self._data, self._regions, self._demands = weights, data, regions, demands
        self._rng = np.random.default_rng(settings.random_state)
        self._plain = plain = fit_laplace(weights, data.batches(weights.max_rows), settings)
        self._settings = dataclasses.replace(settings, noise=plain.noise)
        self._likelihood: ClassLikelihood | NumberLikelihood = (
            NumberLikelihood(plain.noise, Scaling.of("y", data.targets))
            if weights.head.has_noise
            else ClassLikelihood(*plain.losses.shape)
        )
        points, gamma, concentration = sized_for(Conditional(), len(data))
        self._context = TermContext(
            Encoder(()), self._likelihood.family, 1.0, gamma, concentration, as_printed=False
        )
        self._curvature_points = [r.inputs[self._chosen(r, points)] for r in regions]
        self._rows_a_step = min(_MAX_ROWS, batch_size(rows_at_once(data.inputs[0])))

    def fitted(self, steps: int) -> Fitted:
        """The Gaussian. Each turn takes that many gradient steps."""
        shift = np.zeros(len(self._weights.trained), np.float32)
        ascent, variances = self._ascent(steps), self._variances(self._plain.fit)
        for _ in range(_MAX_TURNS):
            with long_work("Constraining", steps) as advance:
                shift = ascent.climb(shift, self._minibatches(variances, advance))
            fit = self._gaussian(shift)
            before, variances = variances, self._variances(fit)
            pairs = zip(variances, before, strict=True)
            if all(np.abs(np.log(new / old)).mean() < _SETTLED for new, old in pairs):
                break
        self._warn_if_broken(fit)
        return self._plain._replace(fit=fit)

    def _chosen(self, spool: Spool, count: int) -> np.ndarray:
        return self._rng.choice(len(spool), min(count, len(spool)), replace=False)

    def _ascent(self, steps: int) -> BatchAscent:
        weights, precision = self._weights, self._plain.fit.prior_precision
        objective = Objective(weights, self._likelihood, len(self._data), precision)
        terms = [
            demand.term(min(self._rows_a_step, len(region)), self._context)
            for demand, region in zip(self._demands, self._regions, strict=True)
        ]
        scale = np.ones(len(weights.trained), np.float32)
        for positions in weights.positions:
            scale[positions] = np.sqrt(np.mean(weights.trained[positions] ** 2)) or 1
        schedule = Schedule(steps, _LINEAR_LEARNING_RATE if weights.is_linear else _LEARNING_RATE)
        return BatchAscent(objective.log_density, (weights.trained, terms), scale, schedule)

    def _minibatches(
        self, variances: list[Floats], advance: Callable[[int], None]
    ) -> Iterator[Minibatch]:
        while True:
            chosen = [self._chosen(region, self._rows_a_step) for region in self._regions]
            advance(1)
            yield Minibatch(
                self._data.inputs[self._chosen(self._data, self._rows_a_step)],
                [region.inputs[each] for region, each in zip(self._regions, chosen, strict=True)],
                [variance[each] for variance, each in zip(variances, chosen, strict=True)],
            )

    def _gaussian(self, shift: Floats) -> LaplaceFit:
        weights, fitted = self._weights.shifted(shift), self._plain
        if not weights.is_linear:  # the gradients have changed with the weights
            fitted = fit_laplace(weights, self._data.batches(weights.max_rows), self._settings)
        # The rules change the prior's normaliser, which the evidence divides by.
        fit = dataclasses.replace(fitted.fit, shift=shift, log_evidence=None)
        if isinstance(self._likelihood, NumberLikelihood):
            return self._tightened(weights, fitted._replace(fit=fit), self._likelihood)
        return fit

    def _tightened(
        self, weights: Weights, fitted: Fitted, likelihood: NumberLikelihood
    ) -> LaplaceFit:
        """With the rules' curvature, as in the estimators' Laplace: a point counts as some rows.

        Classes get none. In Kronecker factors, a rule against one class would also take away the
        region's doubt among the others.
        """
        fit, regions = fitted.fit, self._curvature_points
        terms = [d.term(len(r), self._context) for d, r in zip(self._demands, regions, strict=True)]
        rows_a_unit = (fitted.noise / likelihood.family.scaling.scale) ** 2
        counts = np.zeros(sum(map(len, regions)))
        points = np.concatenate(regions)
        for done in range(ROUNDS):
            each = (
                expected_curvature(term, *likelihood.standardised(*self._moments(fit, inputs)))
                for term, inputs in zip(terms, regions, strict=True)
            )
            counts += (rows_a_unit * np.concatenate([*each]) - counts) / min(done + 1, 2)
            parts = slices(len(points), weights.max_rows)
            of_rules = total(weights.weighted_sums(points[part], counts[part]) for part in parts)
            sums = total([fitted.sums, of_rules])
            fit = dataclasses.replace(fit, blocks=blocks_of(sums, len(self._data) + counts.sum()))
        return fit

    def _outputs(self, fit: LaplaceFit, inputs: np.ndarray) -> Iterator[OutputDraws]:
        """A batch at a time. Only their closed form is used, which seldom needs the draws."""
        weights, settings = self._weights, self._settings
        draws = 1 if weights.is_exact else settings.draws_for(weights)
        gaussian = GaussianOutputs(weights, fit, self._plain.noise, draws, settings.random_state)
        for part in slices(len(inputs), weights.max_rows):
            require_finite((found := gaussian.outputs(inputs[part])).draws)
            yield found

    def _moments(self, fit: LaplaceFit, inputs: np.ndarray) -> tuple[Floats, Floats]:
        """Rows x outputs, and (rows,) the variance that the prediction uses."""
        each = ((found.mean, found.variance) for found in self._outputs(fit, inputs))
        mean, variance = map(np.concatenate, zip(*each, strict=True))
        return mean, _spread(variance)

    def _variances(self, fit: LaplaceFit) -> list[Floats]:
        return [
            np.concatenate([_spread(found.variance) for found in self._outputs(fit, region.inputs)])
            for region in self._regions
        ]

    def _warn_if_broken(self, fit: LaplaceFit) -> None:
        """Say so if a rule is not learnt even on the inputs that the fit has seen."""
        head, noise = self._weights.head, self._plain.noise
        for demand, region in zip(self._demands, self._regions, strict=True):
            each = (head.predictive(found, noise, 0) for found in self._outputs(fit, region.inputs))
            if (rate := demand.audit(each).violation_rate or 0) > _MAX_QUIET_RATE:
                more_freedom = "weights='all', " if self._weights.is_linear else ""
                warn(
                    f"The rule {demand.text!r} is still broken at {rate:.0%} of the inputs that it "
                    f"was fitted to. The training rows or another rule may contradict it there. If "
                    f"not, try {more_freedom}more steps or a greater weight in its Constraint.",
                    RuleWarning,
                )


def _spread(variance: Floats | None) -> Floats:
    """(rows,): a closed form's variance, kept clear of 0."""
    assert variance is not None
    return np.maximum(variance[:, 0], _MIN_VARIANCE).astype(np.float32)
