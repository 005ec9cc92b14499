"""Choosing a survival model's cells of time, and their average hazards, from its training rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from handrail.predictive.censoring import AalenJohansen
from handrail.predictive.hazards import Timeline
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, weighted_quantile

_MAX_STRETCHES, _EVENTS_A_STRETCH = 12, 15
# Smearing a smaller share of a cause's incidence moves no risk by more than this.
_MAX_SMEARED = 0.02
_MIN_TIED_EVENTS = 5


def timelines_of(targets: Targets, causes: int) -> list[Timeline]:
    """For each cause, a jump wherever events pile up, and stretches that share out the others."""
    times, event, weight = targets.values, targets.extras["event"], targets.weight
    curves, timelines = AalenJohansen.of(times, event, weight), []
    position = np.searchsorted(curves.times, times)
    for cause in range(causes):
        events, steps = np.bincount(position, weight * (event == cause + 1)), _steps(curves, cause)
        is_pile = (steps > _MAX_SMEARED * steps.sum()) & (events >= _MIN_TIED_EVENTS)
        is_pile |= (curves.times == 0) & (events > 0)  # no stretch can hold these
        jumps, events = curves.times[is_pile], events * ~is_pile
        count = int(np.clip(events.sum() // _EVENTS_A_STRETCH, 1, _MAX_STRETCHES))
        edges: Floats = np.zeros(0)
        if count > 1:
            edges = weighted_quantile(curves.times, events, np.arange(1, count) / count)
            edges = edges[edges < curves.times[events > 0].max()]
        starts = np.sort([*np.unique([0, *edges, *jumps]), *jumps])
        timelines.append(Timeline(starts, np.inf if cause == causes - 1 else float(times.max())))
    return timelines


def _steps(curves: AalenJohansen, cause: int) -> Floats:
    """The rise in a cause's incidence at each time."""
    has_events = cause < len(curves.incidences)
    return np.diff(curves.incidences[cause]) if has_events else 0 * curves.times


def average_hazards(targets: Targets, timelines: Sequence[Timeline]) -> list[Floats]:
    """For each cause and cell, its events over its time at risk.

    At risk are the uncensored rows that have not had this cause, and will have no earlier one.
    """
    times, event, weight = targets.values, targets.extras["event"], targets.weight
    curves, share, hazards = AalenJohansen.of(times, event, weight), 1.0, []
    for cause, timeline in enumerate(timelines):
        steps = _steps(curves, cause)
        at_risk = weight.sum() * curves.uncensored[:-1] * (share - steps.cumsum() + steps)
        exposure = timeline.at_risk(curves.times) @ -np.diff(at_risk, append=0)
        cells = timeline.cell_of(times)
        seen = np.bincount(cells, weight * (event == cause + 1), len(timeline.starts))
        # The cells without an event share half of one.
        seen = np.where(seen > 0, seen, 0.5 / max(int(np.sum(seen == 0)), 1))
        rates = seen / np.where(exposure > 0, exposure, exposure.sum() or 1)
        chances = np.minimum(rates, seen / (seen + 0.5))
        hazards.append(np.where(timeline.is_jump, -np.log1p(-chances), rates))
        share -= steps.sum()
    return hazards
