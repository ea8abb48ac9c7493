"""Plot a selection's importance, hits and history, and dispatch to its other plots."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from nbboruta.errors import InputError, format_value, suggest_close_match
from nbboruta.formatting import format_number
from nbboruta.methods.boruta.binomial_tests import compute_required_hits
from nbboruta.methods.snapshot import GIVEN, RunStatus
from nbboruta.results.selection import Selection
from nbboruta.results.tables import DECISION_NAMES
from nbboruta.views import study_plots, summary
from nbboruta.views.family_rows import format_family_title, get_family_members
from nbboruta.views.figures import (
    FULL_SIZE,
    TEXT_COLOR,
    NotebookFigure,
    PlotSize,
    add_legend,
    create_axes,
    create_decision_handles,
    create_row_axes,
    get_decision_colors,
    get_literal_text_properties,
)
from nbboruta.views.plots.correlation_plot import MAX_CORRELATION_FEATURES, plot_correlation
from nbboruta.views.plots.effects_plot import plot_effects
from nbboruta.views.summary import DECISION_COLORS

# Further rejected features add no information, unless the plot is short anyway.
_MAX_REJECTED_ROWS = 6
_MIN_ROW_LIMIT = 16
_MAX_HISTORY_LINES = 150  # more would be slow to draw and impossible to tell apart
# Above this ratio of the top score to the threshold, a linear axis hides the weak features.
_MAX_LINEAR_SCALE_RATIO = 12
_SQRT_TICK_POSITIONS = (0, 0.12, 0.25, 0.45, 0.7, 0.95)  # fractions of the axis length
_INFINITE_BAR_LENGTH = 1.2  # relative to the longest finite bar
_NULL_COLOR = DECISION_COLORS["shadow"]
_HIT_REGIONS = {"rejected": "reject", "tentative": "undecided", "confirmed": "confirm"}
_HIT_MARKERS = {"rejected": "X", "tentative": "D", "confirmed": "o"}


def get_plot_kinds(selection: Selection) -> list[str]:
    """Return the kinds of plot that this selection has, the most informative first."""
    kinds: list[str] = list(selection.settings.method_spec.plot_kinds)
    if selection.reasons.effect_plot_data:
        # The effects of rejected features show only sampling error, so they come last.
        kinds.insert(1 if selection.confirmed else len(kinds), "effects")
    if selection.search_result is not None:
        kinds.insert(0 if selection.has_size_limit else len(kinds), "size")
    return [kind for kind in kinds if kind != "correlation" or selection.dataset is not None]


def plot_selection(
    selection: Selection, kind: str | None = None, size: PlotSize = FULL_SIZE
) -> NotebookFigure:
    kinds = get_plot_kinds(selection)
    if kind is not None and kind not in kinds:
        raise InputError(
            f"For this result, kind takes {', '.join(kinds)}; got {format_value(kind)}."
            f"{suggest_close_match(kind, kinds)}"
        )
    has_rounds = bool(selection.snapshot.history)
    plot_functions: dict[str, Callable[[Selection, PlotSize], NotebookFigure]] = {
        "importance": _plot_importance_boxes if has_rounds else _plot_importance_bars,
        "effects": plot_effects,
        "hits": _plot_hits,
        "history": _plot_rounds if has_rounds else _plot_search_steps,
        "correlation": _plot_top_correlations,
        "size": study_plots.plot_size_curve,
    }
    figure = plot_functions[kind or kinds[0]](selection, size)
    if caption := format_progress_caption(selection):
        figure.text(0.015, 0.08 / figure.get_figheight(), caption, size=8.5, color=TEXT_COLOR)
    return figure


def format_progress_caption(selection: Selection) -> str:
    """Name the round of a live plot, which is redrawn less often than the table."""
    unit = selection.settings.method_spec.progress_unit
    if selection.status != RunStatus.RUNNING or unit is None:
        return ""
    return f"After {unit} {selection.snapshot.completed_steps}"


@dataclass(frozen=True, eq=False)
class _PlotRows:
    feature_indices: np.ndarray
    labels: list[object]
    decisions: np.ndarray  # by name
    title_suffix: str  # counts the columns if some are omitted


def _rank_units(selection: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Return one feature index for each family or single feature, best first, and their sizes."""
    sizes = (selection.snapshot.decisions != GIVEN).astype(int)
    for first_index, *other_indices in get_family_members(selection).values():
        sizes[first_index] *= 1 + len(other_indices)
        sizes[other_indices] = 0
    ranking = selection.ranked_indices[sizes[selection.ranked_indices] > 0]
    return ranking, sizes[ranking]


def _get_decision_names(selection: Selection, feature_indices: np.ndarray) -> np.ndarray:
    decisions = selection.snapshot.decisions[feature_indices]
    return np.array([DECISION_NAMES[decision] for decision in decisions])


def _select_plot_rows(selection: Selection, max_rows: int) -> _PlotRows:
    ranking, sizes = _rank_units(selection)
    decisions = _get_decision_names(selection, ranking)
    useful_count = int((decisions != "rejected").sum()) + _MAX_REJECTED_ROWS
    rows = summary.select_display_rows(decisions, min(max_rows, max(useful_count, _MIN_ROW_LIMIT)))
    title_suffix = ""
    if len(rows) < len(ranking):
        title_suffix = f" ({sizes[rows].sum():,} of {sizes.sum():,})"
    family_titles = {
        indices[0]: format_family_title(family, len(indices))
        for family, indices in get_family_members(selection).items()
    }
    labels: list[object] = [
        family_titles.get(index, selection.feature_labels[index])
        for index in ranking[rows].tolist()
    ]
    return _PlotRows(ranking[rows], labels, decisions[rows], title_suffix)


def _has_probe(selection: Selection) -> bool:
    return selection.settings.method_spec.null_feature_kind == "probe"


def _plot_top_correlations(selection: Selection, size: PlotSize) -> NotebookFigure:
    rows = _select_plot_rows(selection, min(size.max_rows, MAX_CORRELATION_FEATURES))
    return plot_correlation(selection, rows.feature_indices, size)


def _plot_importance_boxes(selection: Selection, size: PlotSize) -> NotebookFigure:
    rows, history = _select_plot_rows(selection, size.max_rows), selection.snapshot.history
    score_name, feature_count = selection.snapshot.score_name, len(rows.labels)
    if _has_probe(selection):
        null_name, threshold_name, null_labels = "probe", "probe", ["random probe"]
    else:
        null_name, threshold_name = "shadow", "best shadow"
        null_labels = ["shadow max", "shadow mean", "shadow min"]
    labels = [*rows.labels, *null_labels]
    colors = get_decision_colors(rows.decisions) + [_NULL_COLOR] * len(null_labels)
    scores = np.array(
        [
            [*round_result.importance[rows.feature_indices], *round_result.shadow_summary[::-1]]
            for round_result in history
        ]
    )[:, : len(labels)]
    low, box_start, median, box_end, high = np.nanpercentile(scores, [0, 25, 50, 75, 100], axis=0)
    # If only the shadows vary by round, a feature's box has no width, so it becomes a bar.
    is_constant = len(history) > 1 and np.allclose(
        low[:feature_count], high[:feature_count], equal_nan=True
    )
    if is_constant:
        box_start[:feature_count] = 0

    subject = f"against the {null_name}s" if is_constant else "over the rounds"
    title = f"{score_name.capitalize()} {subject}{rows.title_suffix}"
    figure, axes = create_row_axes(title, labels, size)
    positions = np.arange(len(labels))
    axes.hlines(positions, low, high, colors, linewidth=1)
    axes.hlines(positions, box_start, box_end, colors, linewidth=9)
    axes.scatter(median, positions, 14, "white", edgecolors=colors, linewidths=1.2, zorder=3)
    threshold = median[feature_count]
    threshold_line = axes.axvline(
        threshold, color=_NULL_COLOR, linestyle="--", linewidth=0.9, zorder=0
    )
    threshold_line.set_label(f"median of the {threshold_name}")
    axes.set_xlabel(score_name + _adapt_scale(axes, "x", threshold, low.min(), high.max()))
    null_handle = Patch(color=_NULL_COLOR, label=null_name)
    add_legend(
        figure, [*create_decision_handles(rows.decisions), null_handle, threshold_line], size
    )
    return figure


def _adapt_scale(
    axes: Axes, axis: Literal["x", "y"], threshold: float, low: float, high: float
) -> str:
    """Use a square-root scale if `high` dwarfs `threshold`. Return a suffix for the axis label."""
    if low < 0 or high <= _MAX_LINEAR_SCALE_RATIO * threshold or high <= 0:
        return ""
    set_scale, set_ticks, set_limits = {
        "x": (axes.set_xscale, axes.set_xticks, axes.set_xlim),
        "y": (axes.set_yscale, axes.set_yticks, axes.set_ylim),
    }[axis]
    set_scale("function", functions=(_compute_signed_sqrt, _compute_signed_square))
    ticks = [float(f"{high * position**2:.1g}") for position in _SQRT_TICK_POSITIONS]
    set_ticks(ticks, [format_number(tick) for tick in ticks])
    set_limits(-high / 10_000, high * 1.06)
    return " (square-root scale)"


def _compute_signed_sqrt(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _compute_signed_square(values: np.ndarray) -> np.ndarray:
    return values * np.abs(values)


def _plot_importance_bars(selection: Selection, size: PlotSize) -> NotebookFigure:
    rows = _select_plot_rows(selection, size.max_rows)
    scores = selection.snapshot.importance[rows.feature_indices]
    title = summary.get_method_title(selection.settings.method) + rows.title_suffix
    figure, axes = create_row_axes(title, rows.labels, size)
    max_finite_score = scores[np.isfinite(scores)].max(initial=0) or 1
    lengths = np.nan_to_num(scores, posinf=_INFINITE_BAR_LENGTH * max_finite_score)
    axes.barh(np.arange(len(lengths)), lengths, 0.7, color=get_decision_colors(rows.decisions))
    axes.set_xlabel(selection.snapshot.score_name, **get_literal_text_properties())
    add_legend(figure, create_decision_handles(rows.decisions), size)
    return figure


def _plot_hits(selection: Selection, size: PlotSize) -> NotebookFigure:
    rows, statistics = _select_plot_rows(selection, size.max_rows), selection.snapshot.statistics
    zeros = np.zeros(len(selection.feature_labels), dtype=int)
    hits = statistics.get("hits", zeros)[rows.feature_indices]
    rounds = statistics.get("rounds", zeros)[rows.feature_indices]
    if selection.settings.is_default_rule:  # no hit count decides, so there are no regions
        title = f"Hits by column{rows.title_suffix}"
        figure, axes = create_row_axes(title, rows.labels, size)
        _draw_hit_bands(axes, 0 * rounds, rounds + 1, get_decision_colors(rows.decisions))
        handles = []
    else:
        figure, axes = create_row_axes(
            f"Hits and decision regions{rows.title_suffix}", rows.labels, size
        )
        handles = _draw_hit_regions(axes, selection, rounds)
    for decision, marker in _HIT_MARKERS.items():
        positions = np.flatnonzero(rows.decisions == decision)
        if len(positions):
            color = DECISION_COLORS[decision]
            handles.append(
                axes.scatter(hits[positions], positions, 36, color, marker=marker, label=decision)
            )
    axes.set(xlabel="rounds in which it exceeded the shadows", xlim=(-0.5, rounds.max() + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, handles, size)
    return figure


def _draw_hit_regions(axes: Axes, selection: Selection, rounds: np.ndarray) -> list[Artist]:
    """Draw each row's regions of the binomial test, and return their legend handles."""
    settings, feature_count = selection.settings, len(selection.feature_labels)
    required_hits = np.array(
        [
            compute_required_hits(settings.rule, settings.alpha, round_count, feature_count)
            for round_count in rounds
        ]
    )
    edges = [np.zeros_like(rounds), rounds - required_hits + 1, required_hits, rounds + 1]
    handles: list[Artist] = []
    for index, (decision, region) in enumerate(_HIT_REGIONS.items()):
        color = DECISION_COLORS[decision]
        _draw_hit_bands(axes, edges[index], edges[index + 1], [color])
        handles.append(Patch(color=color, alpha=0.25, linewidth=0, label=f"{region} region"))
    return handles


def _draw_hit_bands(axes: Axes, starts: np.ndarray, stops: np.ndarray, colors: list[str]) -> None:
    """Shade the hit counts in `range(start, stop)` of each row."""
    positions = np.arange(len(starts))
    axes.hlines(
        positions, starts - 0.5, stops - 0.5, colors, alpha=0.25, linewidth=11, capstyle="butt"
    )


def _plot_rounds(selection: Selection, size: PlotSize) -> NotebookFigure:
    history, score_name = selection.snapshot.history, selection.snapshot.score_name
    ranking, sizes = _rank_units(selection)
    feature_indices = ranking[:_MAX_HISTORY_LINES][::-1]  # the best are drawn last, on top
    decisions = _get_decision_names(selection, feature_indices)
    scores = np.array([round_result.importance[feature_indices] for round_result in history]).T
    thresholds = [round_result.thresholds[-1] for round_result in history]
    round_numbers = np.arange(1, len(history) + 1)

    title = f"{score_name.capitalize()} by round"
    if len(ranking) > _MAX_HISTORY_LINES:
        title += f" (top {sizes[:_MAX_HISTORY_LINES].sum():,} of {sizes.sum():,})"
    figure, axes = create_axes(title, 3.8, left_margin=0.85, size=size)
    lines = [np.column_stack([round_numbers, feature_scores]) for feature_scores in scores]
    colors = get_decision_colors(decisions)
    axes.add_collection(LineCollection(lines, colors=colors, linewidths=1, alpha=0.7))
    [threshold_line] = axes.plot(
        round_numbers, thresholds, "o--", color=_NULL_COLOR, linewidth=2, markersize=3
    )
    threshold_line.set_label("random probe" if _has_probe(selection) else "shadow threshold")
    median_threshold = float(np.median(thresholds))
    suffix = _adapt_scale(axes, "y", median_threshold, np.nanmin(scores), np.nanmax(scores))
    axes.set(xlabel="round", ylabel=score_name + suffix)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, [*create_decision_handles(decisions), threshold_line], size)
    return figure


def _plot_search_steps(selection: Selection, size: PlotSize) -> NotebookFigure:
    steps = selection.snapshot.search_steps
    method_title = summary.get_method_title(selection.settings.method)
    figure, axes = create_axes(f"{method_title}: the score at each step", 3.6, size=size)
    sizes = np.array([len(step.feature_indices) for step in steps])
    scores = np.array([step.score for step in steps])
    deviations = np.array([step.score_std for step in steps])
    color = study_plots.CURVE_COLOR
    axes.fill_between(
        sizes, scores - deviations, scores + deviations, color=color, alpha=0.15, linewidth=0
    )
    handles: list[Artist] = [
        *axes.plot(sizes, scores, "o-", color=color, markersize=3.5, label="mean over the folds"),
        Patch(color=color, alpha=0.15, linewidth=0, label="standard deviation"),
    ]
    if confirmed_count := len(selection.confirmed):
        color = DECISION_COLORS["confirmed"]
        handles.append(axes.axvline(confirmed_count, color=color, linestyle="--", label="chosen"))
    axes.set(xlabel="columns in the model", ylabel="cross-validated score")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    is_backward = len(sizes) > 1 and bool(sizes[0] > sizes[-1])
    axes.xaxis.set_inverted(is_backward)
    add_legend(figure, handles, size)
    return figure
