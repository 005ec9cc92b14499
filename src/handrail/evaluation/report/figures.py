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

from handrail.fitted.explanation import explain_rows
from handrail.fitted.model import FittedModel
from handrail.plots.curves import draw_effect, effect_curve
from handrail.plots.explanations import draw_importance
from handrail.utils.arrays import Floats

_MAX_EFFECTS = 6
_MAX_EXPLAINED_COLUMNS = 100  # Shapley values of more would take minutes
_MAX_EXPLAINED, _EXPLAINED_CELLS = 64, 600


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


def _by_importance(model: FittedModel, rows: Floats) -> tuple[list[int], list[tuple[str, str]]]:
    """The columns that move the prediction, the largest first; and any chart of that."""
    if len(model.needed_columns) > _MAX_EXPLAINED_COLUMNS:
        few, sizes = rows[:: -(-len(rows) // 8)], {}
        for index in model.encoder.columns[:_MAX_EXPLAINED_COLUMNS]:
            if len(curve := effect_curve(model, few, index)[1]):
                sizes[index] = float(np.ptp(curve.mean(axis=1), axis=0).max())
        return [index for index in sorted(sizes, key=lambda i: -sizes[i]) if sizes[index]], []
    count = int(np.clip(_EXPLAINED_CELLS // max(len(model.needed_columns), 1), 8, _MAX_EXPLAINED))
    explained = explain_rows(model, rows[np.random.default_rng(0).permutation(len(rows))[:count]])
    names = explained.importance.index[explained.importance > 0]
    chart = "How much each column matters", image(lambda ax: draw_importance(explained, ax))
    return [model.schema.names.index(name) for name in names], [chart]


def effects(model: FittedModel, rows: Floats) -> list[tuple[str, str]]:
    """Titles and images: each column's importance, then the main and the ruled effects."""
    ranked, overall = _by_importance(model, rows)
    ruled = sorted(model.rules.columns & model.needed_columns)
    main = list(dict.fromkeys([*ranked[:_MAX_EFFECTS], *ruled]))
    curves = {index: effect_curve(model, rows, index) for index in main}
    curves = {index: found for index, found in curves.items() if len(found[0])}
    shown = list(model.plotted[1])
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

    each = [(f"The effect of {model.schema.names[index]}", drawn(index)) for index in curves]
    return overall + each if main else []
