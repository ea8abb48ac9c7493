"""Build figures without pyplot or rcParams, and draw the user's labels as literal text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nbboruta.errors import truncate_text
from nbboruta.runtime.warning_filters import ignore_warnings
from nbboruta.views.plot_images import DISPLAY_DPI, RENDER_DPI
from nbboruta.views.rasterization import rasterize_figure
from nbboruta.views.summary import DECISION_COLORS

MAX_PLOT_ROWS = 28  # fits on one screen

# Lengths are in inches.
FIGURE_WIDTH = 7.6
_LEGEND_ROW_HEIGHT = 0.17
HEADER_HEIGHT = 0.62  # the title and the legend
_BOTTOM_MARGIN = 0.52
_RIGHT_MARGIN = 0.25
_ROW_HEIGHT = 0.2
_LABEL_CHARACTER_WIDTH = 0.075
_LABEL_PADDING = 0.3

_MIN_ROW_COUNT = 4  # a plot of fewer rows has the height of this many
# Every color is explicit, so that the user's matplotlib style cannot hide an element.
TEXT_COLOR, _BACKGROUND_COLOR = "black", "white"
_AXIS_COLOR = "#999"
_CJK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS")


@dataclass(frozen=True)
class PlotSize:
    width: float  # inches
    max_rows: int
    max_label_length: int
    legend_row_count: int

    @property
    def is_narrow(self) -> bool:
        return self.width < FIGURE_WIDTH


FULL_SIZE = PlotSize(FIGURE_WIDTH, MAX_PLOT_ROWS, max_label_length=28, legend_row_count=1)
# Fits beside a page of the table on a screen of 1366 x 768 pixels.
NARROW_SIZE = PlotSize(4.2, max_rows=13, max_label_length=18, legend_row_count=2)


class NotebookFigure(Figure):
    """A figure that displays in a notebook whether or not pyplot is set up."""

    def render_png(self) -> bytes:
        # A glyph that no installed font has is drawn as a box; the tables still show it.
        with ignore_warnings("Glyph .* missing|Matplotlib currently does not support"):
            return rasterize_figure(self, RENDER_DPI)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.render_png(), {"width": round(DISPLAY_DPI * self.get_figwidth())}


@cache
def get_literal_text_properties() -> dict[str, Any]:
    """Return the keyword arguments for the user's text: no math parsing, and fallback fonts."""
    installed_fonts = set(font_manager.get_font_names())
    family = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed_fonts)]
    return {"parse_math": False, "usetex": False, "family": family}


def truncate_labels(labels: Iterable[object], max_length: int = 28) -> list[str]:
    """Convert to printable strings of at most `max_length` characters."""
    printable_labels = ("".join(filter(str.isprintable, str(label))) for label in labels)
    return [truncate_text(label, max_length) for label in printable_labels]


def compute_label_margin(labels: Sequence[str]) -> float:
    return _LABEL_PADDING + _LABEL_CHARACTER_WIDTH * max(map(len, labels), default=0)


def create_figure(title: str, height: float, size: PlotSize = FULL_SIZE) -> NotebookFigure:
    figure = NotebookFigure(
        figsize=(size.width, height),
        facecolor=_BACKGROUND_COLOR,
        edgecolor=_BACKGROUND_COLOR,
        frameon=True,
    )
    figure.set_layout_engine("none")
    style = get_literal_text_properties().copy()
    style.update(size=8.5 if size.is_narrow else 10, weight="bold", color=TEXT_COLOR)
    figure.text(0.015, 1 - 0.1 / height, title, va="top", **style)
    return figure


def compute_header_height(size: PlotSize) -> float:
    return HEADER_HEIGHT + _LEGEND_ROW_HEIGHT * (size.legend_row_count - 1)


def add_axes_in_inches(
    figure: Figure, left: float, bottom: float, width: float, height: float
) -> Axes:
    """Position the axes explicitly, since automatic layout would draw everything twice."""
    figure_width, figure_height = figure.get_figwidth(), figure.get_figheight()
    return figure.add_axes(
        (left / figure_width, bottom / figure_height, width / figure_width, height / figure_height),
        facecolor=_BACKGROUND_COLOR,
    )


def create_axes(
    title: str,
    height: float,
    left_margin: float = 0.75,
    bottom_margin: float = _BOTTOM_MARGIN,
    size: PlotSize = FULL_SIZE,
) -> tuple[NotebookFigure, Axes]:
    figure = create_figure(title, height, size)
    axes_width = size.width - left_margin - _RIGHT_MARGIN
    axes_height = height - bottom_margin - compute_header_height(size)
    axes = add_axes_in_inches(figure, left_margin, bottom_margin, axes_width, axes_height)
    axes.grid(False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_AXIS_COLOR)
    axes.tick_params(which="both", labelsize=8.5, color=_AXIS_COLOR, labelcolor=TEXT_COLOR)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(fontsize=9, color=TEXT_COLOR)
    return figure, axes


def create_row_axes(
    title: str, labels: Iterable[object], size: PlotSize = FULL_SIZE
) -> tuple[NotebookFigure, Axes]:
    """Create axes with a row for each label, the first on top."""
    row_labels = truncate_labels(labels, size.max_label_length)
    rows_height = _ROW_HEIGHT * max(len(row_labels), _MIN_ROW_COUNT)
    height = compute_header_height(size) + rows_height + _BOTTOM_MARGIN
    figure, axes = create_axes(title, height, compute_label_margin(row_labels), size=size)
    draw_row_labels(axes, row_labels)
    return figure, axes


def draw_row_labels(axes: Axes, labels: Sequence[str]) -> None:
    """Draw the labels as text, which is several times faster than as ticks."""
    axes.yaxis.set_visible(False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    transform = axes.get_yaxis_transform()
    style = get_literal_text_properties().copy()
    style.update(size=8.5, color=TEXT_COLOR)
    for row, label in enumerate(labels):
        axes.text(-0.02, row, label, transform=transform, ha="right", va="center", **style)


def get_decision_colors(decisions: Iterable[str]) -> list[str]:
    return [DECISION_COLORS[decision] for decision in decisions]


def create_decision_handles(decisions: np.ndarray) -> list[Artist]:
    """Create a legend handle for each decision name that occurs in `decisions`."""
    return [
        Patch(color=color, label=decision)
        for decision, color in DECISION_COLORS.items()
        if decision in decisions
    ]


def add_legend(figure: Figure, handles: Sequence[Artist], size: PlotSize = FULL_SIZE) -> None:
    figure.legend(
        handles=handles,
        loc="upper left",
        bbox_to_anchor=(0.005, 1 - 0.27 / figure.get_figheight()),
        ncols=max(math.ceil(len(handles) / size.legend_row_count), 1),
        labelcolor=TEXT_COLOR,
        frameon=False,
        fontsize=8,
        handlelength=1.3,
        columnspacing=1.2,
        handletextpad=0.5,
    )
