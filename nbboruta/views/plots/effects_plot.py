"""Plot the target against each of the top features, in a grid of subplots."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from nbboruta.explanation.plot_data import EffectPlotData
from nbboruta.explanation.reasons import MAX_PLOTTED_FEATURES
from nbboruta.results.selection import Selection
from nbboruta.results.tables import DECISION_NAMES
from nbboruta.views.figures import (
    FIGURE_WIDTH,
    HEADER_HEIGHT,
    TEXT_COLOR,
    NotebookFigure,
    PlotSize,
    add_axes_in_inches,
    add_legend,
    create_decision_handles,
    create_figure,
    get_literal_text_properties,
    truncate_labels,
)
from nbboruta.views.summary import DECISION_COLORS

_LINE_COLORS = ("#0072B2", "#D55E00", "#CC79A7", "#56B4E9")  # for the lines of an interaction
_CAPTION_COLOR = "#555"
_ERROR_BAR_WIDTH = 2  # in standard errors; about a 95% interval

# Lengths in inches.
_SUBPLOT_HEIGHT = 1.0
_SUBPLOT_TITLE_HEIGHT = 0.27
_X_LABEL_HEIGHT = 0.42
_LINE_HEIGHT = 0.14
_CHARACTER_WIDTH = 0.06
_PADDING = 0.12

# Lengths in characters.
_MAX_QUANTITY_LENGTH = 70
_TITLE_ROW_LENGTH = 72  # shared by the subplots of one row
_MAX_TICK_LENGTH = 16
_MAX_TICK_OVERHANG = 7  # a longer label would leave its subplot

_MAX_NARROW_PANELS = 4  # two rows, about the height of a page of the table
_MAX_UNTHINNED_TICKS = 3
_TICK_LABEL_Y, _TICK_LINE_SPACING = -0.05, 0.13  # in axes coordinates


def plot_effects(selection: Selection, size: PlotSize) -> NotebookFigure:
    panel_count = _MAX_NARROW_PANELS if size.is_narrow else MAX_PLOTTED_FEATURES
    effects = selection.reasons.effect_plot_data[:panel_count]
    width_ratio = size.width / FIGURE_WIDTH
    grid_width = 2 if size.is_narrow or len(effects) in (1, 2, 4) else 3
    grid_rows = list(batched(effects, grid_width, strict=False))
    quantities = {effect.quantity for effect in effects}
    shared_quantity = quantities.pop() if len(quantities) == 1 else ""
    caption_heights = [
        _SUBPLOT_TITLE_HEIGHT
        + _LINE_HEIGHT * max(len(_list_captions(effect, shared_quantity)) for effect in grid_row)
        for grid_row in grid_rows
    ]
    row_heights = [height + _SUBPLOT_HEIGHT + _X_LABEL_HEIGHT for height in caption_heights]
    [subject] = truncate_labels([shared_quantity], int(_MAX_QUANTITY_LENGTH * width_ratio))
    heading = f"By feature: {subject}" if subject else "The target by feature"
    figure = create_figure(heading, HEADER_HEIGHT + sum(row_heights), size)

    top, cell_width, decisions = sum(row_heights), size.width / grid_width, []
    for row_index, grid_row in enumerate(grid_rows):
        bottom = top - caption_heights[row_index] - _SUBPLOT_HEIGHT
        for column_index, effect in enumerate(grid_row):
            left = column_index * cell_width + _PADDING
            label = selection.feature_labels[effect.feature_index]
            [title] = truncate_labels([label], int(_TITLE_ROW_LENGTH * width_ratio / grid_width))
            captions = _list_captions(effect, shared_quantity)
            _draw_captions(figure, left, top, cell_width, title, captions)

            tick_length = max((len(text) for _, text in effect.y_ticks), default=0)
            margin = _PADDING + _CHARACTER_WIDTH * tick_length
            width = cell_width - margin - 2.5 * _PADDING
            axes = add_axes_in_inches(figure, left + margin, bottom, width, _SUBPLOT_HEIGHT)
            decisions.append(DECISION_NAMES[selection.snapshot.decisions[effect.feature_index]])
            _draw_effect(axes, effect, DECISION_COLORS[decisions[-1]], width)
        top -= row_heights[row_index]
    error_bar_handle = Line2D(
        [], [], linestyle="", marker="|", color=_CAPTION_COLOR, label="two standard errors"
    )
    add_legend(figure, [*create_decision_handles(np.array(decisions)), error_bar_handle])
    return figure


def _list_captions(effect: EffectPlotData, shared_quantity: str) -> list[tuple[str, str]]:
    """Return text and color: the quantity unless all subplots share it, then line labels."""
    captions = list(zip(effect.line_labels, _LINE_COLORS, strict=False))
    if effect.quantity != shared_quantity:
        captions.insert(0, (effect.quantity, _CAPTION_COLOR))
    return captions


def _draw_captions(
    figure: NotebookFigure,
    left: float,
    top: float,
    width: float,
    title: str,
    captions: Sequence[tuple[str, str]],
) -> None:
    """`left`, `top` and `width` describe the grid cell, in inches."""
    x, figure_height = left / figure.get_figwidth(), figure.get_figheight()
    literal = get_literal_text_properties()
    figure.text(
        x,
        (top - _LINE_HEIGHT) / figure_height,
        title,
        size=9,
        weight="bold",
        color=TEXT_COLOR,
        **literal,
    )
    for line_index, (caption, color) in enumerate(captions):
        [text] = truncate_labels([caption], int(width / _CHARACTER_WIDTH) - 2)
        baseline = top - 0.29 - _LINE_HEIGHT * line_index
        figure.text(x, baseline / figure_height, text, size=7.5, color=color, **literal)


def _draw_effect(axes: Axes, effect: EffectPlotData, color: str, width: float) -> None:
    axes.set_axis_off()  # text is several times faster to draw than ticks
    if not effect.y_ticks:
        axes.text(0.5, 0.5, "too few rows to show", size=8, ha="center", color=_CAPTION_COLOR)
        return
    errors = _ERROR_BAR_WIDTH * effect.standard_errors
    low, high = np.nanmin(effect.values - errors), np.nanmax(effect.values + errors)
    y_padding = (high - low) / 20 or abs(high) / 20 or 1
    point_count = effect.values.shape[1]
    x_limits = (-0.5, point_count - 0.5)
    axes.set(xlim=x_limits, ylim=(low - y_padding, high + y_padding))

    (low_tick, _), (high_tick, _) = effect.y_ticks
    segments = [[(x, y) for x in x_limits] for y in (low_tick, high_tick, low - y_padding)]
    grid = LineCollection(segments, colors=["#ddd", "#ddd", "#999"], linewidths=0.8, clip_on=False)
    axes.add_collection(grid, autolim=False)
    colors = _LINE_COLORS if effect.line_labels else [color]
    for values, line_errors, line_color in zip(effect.values, errors, colors, strict=False):
        _draw_line(axes, values, line_errors, effect.ordered_point_count, line_color)

    style = get_literal_text_properties().copy()
    style.update(size=7.5, color="#333")
    has_overlapping_labels = high_tick - low_tick < 2.5 * y_padding
    transform = axes.get_yaxis_transform()
    for y, text in effect.y_ticks[1:] if has_overlapping_labels else effect.y_ticks:
        axes.text(-0.02, y, text, transform=transform, ha="right", va="center", **style)
    is_ordered = effect.ordered_point_count > 0
    if is_ordered and len(effect.x_ticks) > _MAX_UNTHINNED_TICKS:
        x_labels = _thin_tick_labels(effect.x_ticks, width / point_count)
    else:
        x_labels = _stagger_tick_labels(effect.x_ticks, width / point_count)
    transform = axes.get_xaxis_transform()
    for x, y, text in x_labels:
        axes.text(x, y, text, transform=transform, ha="center", va="top", **style)


def _draw_line(
    axes: Axes, values: np.ndarray, errors: np.ndarray, ordered_count: int, color: str
) -> None:
    """Draw points with error bars, and connect the first `ordered_count`."""
    positions = np.arange(len(values))
    # NaN breaks the line between bars, so one artist draws all of them.
    error_bars = np.column_stack([values - errors, values + errors, np.full(len(values), np.nan)])
    axes.plot(positions.repeat(3), error_bars.ravel(), color=color, linewidth=1, alpha=0.5)
    for points, style in ((slice(ordered_count), "o-"), (slice(ordered_count, None), "o")):
        if len(positions[points]):
            axes.plot(positions[points], values[points], style, color=color, markersize=3.5)


def _stagger_tick_labels(
    ticks: Sequence[tuple[float, str]], point_spacing: float
) -> list[tuple[float, float, str]]:
    """Return (x, y, text) for every tick, alternating between two lines if one is too narrow."""
    length_per_point = max(int(point_spacing / _CHARACTER_WIDTH), 2)
    labels = [text.strip("'") for _, text in ticks]
    line_count = 1 if max(map(len, labels), default=0) <= length_per_point else 2
    max_length = min(line_count * length_per_point, length_per_point + _MAX_TICK_OVERHANG)
    labels = truncate_labels(labels, max_length)
    return [
        (x, _TICK_LABEL_Y - _TICK_LINE_SPACING * (index % line_count), labels[index])
        for index, (x, _) in enumerate(ticks)
    ]


def _thin_tick_labels(
    ticks: Sequence[tuple[float, str]], point_spacing: float
) -> list[tuple[float, float, str]]:
    """Return (x, y, text) for the ticks whose labels do not overlap, from right to left."""
    labels, right_limit = [], math.inf
    for x, text in reversed(ticks):
        [label] = truncate_labels([text.strip("'")], _MAX_TICK_LENGTH)
        half_width = (len(label) + 1) * _CHARACTER_WIDTH / point_spacing / 2
        if x + half_width <= right_limit:
            labels.append((x, _TICK_LABEL_Y, label))
            right_limit = x - half_width
    return labels
