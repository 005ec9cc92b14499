"""The report's figures, as images inside the page."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from handrail.fitted.model import FittedModel
from handrail.plots.curves import draw_effect, effect_curve
from handrail.utils.arrays import Floats

_MAX_EFFECTS = 6
_MAX_CANDIDATES = 60


def image(draw: Callable[[Axes], object]) -> str:
    """A data address for an `img`. An SVG shown that way can neither run nor fetch anything."""
    figure, buffer = Figure(figsize=(3.8, 2.8), layout="constrained"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "handrail"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        draw(figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    printable = bytes(
        byte for byte in buffer.getvalue() if byte >= 32 or byte in b"\t\n"
    )  # as XML demands
    return "data:image/svg+xml;base64," + base64.b64encode(printable).decode()


def typical_row(model: FittedModel) -> Floats:
    """Each numeric column at its mean, and each category at its first label."""
    row = np.array([[column.low for column in model.schema.columns]])
    for feature in model.encoder.features:
        if not feature.levels:
            row[0, feature.column] = (
                round(feature.fill) if model.schema.columns[feature.column].whole else feature.fill
            )
    return row


def effects(model: FittedModel, rows: Floats) -> list[tuple[str, str]]:
    """The name and image of the columns that move the prediction most, on one scale."""
    few = rows[:: -(-len(rows) // 8)]
    sizes = {}
    for index in model.encoder.columns[:_MAX_CANDIDATES]:
        curve = effect_curve(model, few, index)[1]
        sizes[index] = float(np.ptp(curve.mean(axis=1), axis=0).max()) if len(curve) else 0.0
    main = [
        index for index in sorted(sizes, key=lambda i: -sizes[i])[:_MAX_EFFECTS] if sizes[index] > 0
    ]
    curves = {index: effect_curve(model, rows, index) for index in main}
    shown = list(model.task.plotted(model.schema.target)[1])
    ends = [
        np.quantile(curve[:, :, shown], [0.05, 0.95], axis=1).ravel()
        for _, curve in curves.values()
    ]

    def drawn(index: int) -> str:
        low, high = np.concatenate(ends).min(), np.concatenate(ends).max()
        room = 0.05 * (high - low)
        return image(
            lambda ax: draw_effect(model, index, *curves[index], ax).set_ylim(
                low - room, high + room
            )
        )

    return [(model.schema.names[index], drawn(index)) for index in main]
