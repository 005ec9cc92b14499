"""A classifier over two columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from handrail.errors import InputError
from handrail.fitted.model import Estimator
from handrail.plots.style import COLOURS, axes, plain, position
from handrail.rules.kinds.classes import ClassRule
from handrail.tables.outcome import decided

_PIXELS = 120
_MARGIN = 0.25


def class_map(
    model: Estimator,
    X: Any,
    columns: tuple[str, str] | None = None,
    *,
    y: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The predicted class over two numeric columns, darker where it is surer. Rules are outlined.

    Args:
        X: Rows that set the extent. The first gives the values of any other columns.
        y: Their classes; with it, the rows are marked.
    """
    fitted = model.fitted_model_
    schema, classes = fitted.schema, fitted.schema.classes
    names = schema.names if columns is None else columns
    if len(names) != 2 or not 2 <= len(classes) <= len(COLOURS):
        raise InputError(
            f"This plot needs two columns, and a classifier with up to {len(COLOURS)} classes."
        )
    indices = [position(fitted, name) for name in names]
    if any(schema.columns[index].kind == "category" for index in indices):
        raise InputError("This plot needs numeric columns. For a category, use effect.")
    rows = fitted.rows(X, frozenset(indices))
    low, high = np.nanmin(rows[:, indices], axis=0), np.nanmax(rows[:, indices], axis=0)
    room = _MARGIN * np.where(high > low, high - low, 1)
    across, up = np.meshgrid(*np.linspace(low - room, high + room, _PIXELS).T)
    grid = np.repeat(rows[:1], across.size, axis=0)
    grid[:, indices] = np.column_stack([across.ravel(), up.ravel()])
    proba = np.concatenate([predictive.expectation for _, predictive in fitted.blocks(grid)])
    pixels = to_rgba_array(COLOURS)[decided(proba, schema.outcome.threshold)]
    pixels[:, 3] = 0.6 * (proba.max(axis=1) * len(classes) - 1) / (len(classes) - 1)
    ax = axes(ax, *names)
    ax.imshow(
        pixels.clip(0, 1).reshape(_PIXELS, _PIXELS, 4),
        extent=(across.min(), across.max(), up.min(), up.max()),
        origin="lower",
        aspect="auto",
    )
    for rule in fitted.rules.rules:
        if isinstance(rule, ClassRule) and 0 < (inside := rule.covers(grid)).mean() < 1:
            ax.contour(
                across,
                up,
                inside.reshape(across.shape),
                levels=[0.5],
                colors="black",
                linewidths=1.2,
            )
    if y is not None:
        codes = fitted.targets(y, rows).codes
        for code, (colour, marker) in enumerate(zip(COLOURS, "os^Dv<>", strict=True)):
            ax.scatter(
                rows[codes == code, indices[0]],
                rows[codes == code, indices[1]],
                color=colour,
                marker=marker,
                edgecolor="black",
                s=25,
                linewidth=0.6,
            )
    ax.legend(
        [Patch(color=colour) for colour in COLOURS[: len(classes)]],
        list(map(plain, classes)),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    return ax
