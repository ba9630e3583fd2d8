"""Plots for reports and studies. They use no global Matplotlib state."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from trustjax.errors import import_extra

_MARKERS = "os^Dv"
_LINES = ("-", "--", ":", "-.")


def line_plot(
    lines: Mapping[str, Any], x_label: str, y_label: str, *, diagonal: bool = False, labels: Sequence[str] = ()
) -> Any:
    """A figure with a line, given as (x, y), for each label. Text on the x axis is spaced evenly.

    A label's place in `labels` fixes its colour, so that it looks the same in every figure.
    """
    figure, axes = _figure(3.8)
    handles = []
    for label, (x, y) in lines.items():
        number = list(labels or lines).index(label)
        marker = _MARKERS[number % 5] if len(x) < 25 else None
        handles += axes.plot(x, y, color=f"C{number}", marker=marker, markersize=4, linestyle=_LINES[number // 10 % 4])
    if diagonal:
        axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    if sum(len(tick.get_text().partition("\n")[0]) for tick in axes.get_xticklabels()) > 55:
        figure.autofmt_xdate()
    axes.set(xlabel=x_label, ylabel=y_label)
    _legend(figure, handles, lines)
    return figure


def scatter_plot(
    paths: Mapping[str, Sequence[tuple[float, float, str]]], x_label: str, y_label: str, labels: Sequence[str]
) -> Any:
    """A figure with some joined points, each (x, y, a mark), for each label. They are coloured as in `line_plot`."""
    figure, axes = _figure(3.8)
    handles = []
    for label, points in paths.items():
        number, (x, y, marks) = labels.index(label), zip(*points, strict=True)
        handles += axes.plot(x, y, color=f"C{number}", marker=_MARKERS[number % 5], linewidth=1)
        for *point, mark in zip(x, y, marks, strict=True):
            axes.annotate(mark, point, xytext=(3, 4), textcoords="offset points", fontsize=7)
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, 1.05 * axes.get_ylim()[1]))
    _legend(figure, handles, paths)
    return figure


def interval_plot(rows: Mapping[str, tuple[float, float, float]], x_label: str) -> Any:
    """A figure with a point and an interval, (value, low, high), for each label."""
    figure, axes = _figure(1.0 + 0.28 * len(rows))
    for place, (value, low, high) in enumerate(rows.values()):
        axes.plot([low, high], [place, place], color="C0")
        axes.plot(value, place, "o", color="C0", markersize=4)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(rows)), map(_literal, rows))
    axes.locator_params(axis="x", nbins=6)
    axes.set(xlabel=_literal(x_label), ylim=(len(rows) - 0.5, -0.5))
    return figure


def png(figure: Any) -> bytes:
    """A figure as a PNG image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _figure(height: float) -> tuple[Any, Any]:
    figure = import_extra("matplotlib.figure", "report").Figure(figsize=(7, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def _legend(figure: Any, handles: list[Any], labels: Mapping[str, Any]) -> None:
    size = 9 if len(labels) < 18 else 7
    figure.legend(handles, list(map(_literal, labels)), loc="outside right upper", frameon=False, fontsize=size)


def _literal(label: str) -> str:
    return label.replace("$", r"\$")
