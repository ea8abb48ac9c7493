"""Plot a subset search, an evaluation and a comparison."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, PercentFormatter

from nbboruta.results.fold_scores import FoldScores
from nbboruta.results.selected_features import count_selected_units
from nbboruta.results.selection import Selection
from nbboruta.results.votes import MethodVotes
from nbboruta.views.figures import (
    MAX_PLOT_ROWS,
    TEXT_COLOR,
    NotebookFigure,
    PlotSize,
    add_legend,
    create_axes,
    create_decision_handles,
    create_row_axes,
    get_decision_colors,
    get_literal_text_properties,
    truncate_labels,
)
from nbboruta.views.summary import DECISION_COLORS

CURVE_COLOR = DECISION_COLORS["shadow"]
_SELECTED_COLOR = DECISION_COLORS["confirmed"]
_NEUTRAL_COLOR = DECISION_COLORS["rejected"]
_MIN_TICK_SPACING = 0.06  # as a fraction of the logarithmic size axis, so that labels fit
_EMPTY_SELECTION_SIZE = 0.8  # where size 0 is drawn on the logarithmic axis
# A few features that were never selected show where the ranking ends.
_UNSELECTED_FREQUENCY_ROWS = 3
_UNSELECTED_VOTE_ROWS = 2
_METHOD_AXIS_LENGTH, _MIN_METHOD_NAME_LENGTH = 90, 8  # characters


def plot_size_curve(selection: Selection, size: PlotSize) -> NotebookFigure:
    """Plot the out-of-fold score by size. The selection must hold a subset search."""
    curve, search = selection.curve, selection.search_result
    assert curve is not None
    assert search is not None
    figure, axes = create_axes("Score by number of features", 3.6, size=size)
    sizes, tolerance = curve.index.to_numpy(), selection.settings.tolerance
    axes.fill_between(
        sizes, curve["low"], curve["high"], color=CURVE_COLOR, alpha=0.15, linewidth=0
    )
    [score_line] = axes.plot(sizes, curve["score"], "o-", color=CURVE_COLOR, markersize=3.5)
    score_line.set_label("out of fold, 95% interval")
    required_score = search.build_size_rule(tolerance).required_score
    threshold_line = axes.axhline(required_score, color=_NEUTRAL_COLOR, linestyle="--")
    threshold_line.set_label(f"{100 * (1 - tolerance):g}% of the score above the null model")
    handles = [score_line, threshold_line]
    if selected_count := count_selected_units(selection):
        label = f"{selected_count:,} selected"
        handles.append(axes.axvline(selected_count, color=_SELECTED_COLOR, label=label))
    _format_size_axes(axes, sizes, search.scoring)
    add_legend(figure, handles, size)
    return figure


def _format_size_axes(axes: Axes, sizes: np.ndarray, scoring: str) -> None:
    axes.set(xscale="log", xlabel="number of features")
    axes.set_ylabel(scoring, **get_literal_text_properties())
    ticks: list[int] = []
    for size in sizes[::-1].tolist():
        if not ticks or ticks[-1] / size > sizes[-1] ** _MIN_TICK_SPACING:
            ticks.append(size)
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def plot_evaluation_scores(scores: FoldScores) -> NotebookFigure:
    """Plot the score of the top k columns, of the selection, and of all columns."""
    figure, axes = create_axes("Held-out score by number of features", 3.6)
    by_size = scores.by_size
    sizes = by_size.columns.to_numpy(int)
    means, deviations = by_size.mean().to_numpy(), by_size.std().fillna(0).to_numpy()
    axes.fill_between(
        sizes, means - deviations, means + deviations, color=CURVE_COLOR, alpha=0.15, linewidth=0
    )
    selected_size = max(scores.fraction_kept * sizes[-1], _EMPTY_SELECTION_SIZE)
    point = (selected_size, scores.score_selected)
    axes.errorbar(*point, scores.folds["selected"].std(), color=_SELECTED_COLOR, capsize=3)
    curve_label = "top k by rank, ± 1 standard deviation"
    handles = [
        *axes.plot(sizes, means, "o-", color=CURVE_COLOR, markersize=3.5, label=curve_label),
        *axes.plot(*point, "D", color=_SELECTED_COLOR, label="the selection"),
        axes.axhline(scores.score_all, color=_NEUTRAL_COLOR, linestyle="--", label="all columns"),
        axes.axhline(
            scores.score_guessing, color=_NEUTRAL_COLOR, linestyle=":", label="null model"
        ),
    ]
    _format_size_axes(axes, sizes, scores.scoring)
    add_legend(figure, handles)
    return figure


def plot_selection_frequency(
    frequencies: pd.Series, result: Selection, sample_name: str
) -> NotebookFigure:
    """Plot descending `frequencies` over the folds or resamples that `sample_name` names."""
    row_count = int((frequencies > 0).sum()) + _UNSELECTED_FREQUENCY_ROWS
    shown = frequencies.head(min(row_count, MAX_PLOT_ROWS))
    title = f"How often each column was selected ({len(shown)} of {len(frequencies):,} columns)"
    figure, axes = create_row_axes(title, shown.index)
    selected_labels = set(result.selected)
    decisions = np.where(
        [label in selected_labels for label in shown.index], "confirmed", "rejected"
    )
    axes.barh(np.arange(len(shown)), shown.to_numpy(), 0.7, color=get_decision_colors(decisions))
    axes.set(xlim=(0, 1), xlabel=f"share of the {sample_name}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    handles = create_decision_handles(decisions)
    for handle in handles:
        is_selected = handle.get_label() == "confirmed"
        handle.set_label("selected on all rows" if is_selected else "not selected")
    add_legend(figure, handles)
    return figure


def plot_votes(votes: MethodVotes) -> NotebookFigure:
    row_count = int((votes.votes > 0).sum()) + _UNSELECTED_VOTE_ROWS
    table = votes.table.head(min(row_count, MAX_PLOT_ROWS))
    title = f"Which method selects which column ({len(table)} of {len(votes.table):,} columns)"
    figure, axes = create_row_axes(title, table.index)
    is_selected, method_count = table.to_numpy(bool), len(table.columns)
    handles = [
        _draw_vote_markers(axes, is_selected, 70, _SELECTED_COLOR, "selected"),
        _draw_vote_markers(axes, ~is_selected, 8, _NEUTRAL_COLOR, "not selected"),
    ]
    for row, vote_count in enumerate(is_selected.sum(axis=1)):
        axes.text(
            method_count, row, str(vote_count), ha="center", va="center", size=8.5, color=TEXT_COLOR
        )
    max_length = max(_MIN_METHOD_NAME_LENGTH, _METHOD_AXIS_LENGTH // (method_count + 1))
    names = truncate_labels(table.columns, max_length)
    ticks = [f"{name}\n{seconds:.2f} s" for name, seconds in zip(names, votes.seconds, strict=True)]
    axes.set_xticks(range(method_count + 1), [*ticks, "votes"], **get_literal_text_properties())
    axes.set_xlim(-0.6, method_count + 0.4)
    add_legend(figure, handles)
    return figure


def _draw_vote_markers(axes: Axes, mask: np.ndarray, area: float, color: str, label: str) -> Artist:
    """Mark the true cells of `mask`, and return a legend handle."""
    rows, columns = np.nonzero(mask)
    axes.scatter(columns, rows, area, color)
    return Line2D([], [], linestyle="", marker="o", markersize=area**0.5, color=color, label=label)
