"""What the plots share: colours, axes, and labels in which users' text stays text."""

from __future__ import annotations

from matplotlib.axes import Axes

from handrail.errors import InputError
from handrail.fitted.model import FittedModel

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
MODEL, FORBIDDEN, BASELINE = COLOURS[0], COLOURS[5], "#707070"


def plain(text: object) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    """`ax`, or new axes, labelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=plain(x_label), ylabel=plain(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def position(model: FittedModel, column: str | None) -> int:
    """Where a column is in the model's table. None will do if there is only one."""
    if column is None and len(model.schema.columns) > 1:
        raise InputError("Name one of the model's columns to plot along.")
    return 0 if column is None else model.schema.position(column)
