"""Plots for reports and studies. They use no global Matplotlib state."""

import io
from collections.abc import Mapping
from typing import Any

from trustjax.errors import import_extra

_MARKERS = "os^Dv"


def line_plot(lines: Mapping[str, Any], x_label: str, y_label: str, *, diagonal: bool = False) -> Any:
    """A figure with a line, given as (x, y), for each label. Text on the x axis is spaced evenly."""
    figure, axes = _figure(4.0)
    for number, (label, (x, y)) in enumerate(lines.items()):
        style = {"marker": _MARKERS[number % 5] if len(x) < 25 else None, "linestyle": "--" if number >= 10 else "-"}
        axes.plot(x, y, label=_literal(label), markersize=4, **style)
    if diagonal:
        axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    axes.set(xlabel=x_label, ylabel=y_label)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure


def interval_plot(rows: Mapping[str, tuple[float, float, float]], x_label: str) -> Any:
    """A figure with a point and an interval, (value, low, high), for each label."""
    figure, axes = _figure(1.2 + 0.28 * len(rows))
    for place, (value, low, high) in enumerate(rows.values()):
        axes.plot([low, high], [place, place], color="C0")
        axes.plot(value, place, "o", color="C0", markersize=4)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(rows)), map(_literal, rows))
    axes.set(xlabel=_literal(x_label), ylim=(len(rows) - 0.5, -0.5))
    return figure


def png(figure: Any) -> bytes:
    """A figure as a PNG image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


def _figure(height: float) -> tuple[Any, Any]:
    figure = import_extra("matplotlib.figure", "report").Figure(figsize=(7.5, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def _literal(label: str) -> str:
    return label.replace("$", r"\$")
