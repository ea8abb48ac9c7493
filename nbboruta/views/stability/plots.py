"""Plot the effect and the PSI of the selected columns in each period."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize

from nbboruta.results.stability.assessment import LARGE_PSI, MODERATE_PSI, StabilityAssessment
from nbboruta.views.figures import (
    MAX_PLOT_ROWS,
    NotebookFigure,
    compute_label_margin,
    create_axes,
    draw_row_labels,
    get_literal_text_properties,
    truncate_labels,
)

_ROW_HEIGHT, _HEADER_HEIGHT, _BOTTOM_MARGIN = 0.24, 0.62, 0.85  # in inches
_MAX_PERIOD_LABEL_LENGTH = 16  # a date with its hour and minute
_MAX_HORIZONTAL_LABEL_LENGTH = 7
# Only the light part of a color map is used, so that black text stays legible.
_COLOR_RANGE_FACTOR = 1.6
_MIN_EFFECT_LIMIT = 0.1  # keeps a table of negligible effects pale


def plot_period_effects(assessment: StabilityAssessment) -> NotebookFigure:
    assert assessment.effects is not None
    labels = assessment.result.feature_labels
    unstable_labels = {labels[item.feature_index] for item in assessment.result.unstable_effects}
    is_unstable = np.array([label in unstable_labels for label in assessment.effects.index])
    effects = _take_top_rows(assessment.effects, is_unstable.astype(float))
    limit = _COLOR_RANGE_FACTOR * np.fmax.reduce(
        np.abs(effects.to_numpy()), axis=None, initial=_MIN_EFFECT_LIMIT
    )
    return _plot_heatmap(
        effects,
        f"Effect by period ({len(effects)} of {len(assessment.effects):,} selected columns)",
        "Correlation with the target. Red is opposite to the overall effect; blank is undefined.",
        colormaps["RdBu"](Normalize(-limit, limit)(effects.to_numpy())),
    )


def plot_period_psi(assessment: StabilityAssessment) -> NotebookFigure:
    assert assessment.psi is not None
    psi = _take_top_rows(assessment.psi, assessment.psi.max(axis=1).to_numpy())
    intensities = np.minimum(psi.to_numpy() / LARGE_PSI, 1) / _COLOR_RANGE_FACTOR
    return _plot_heatmap(
        psi,
        f"Population stability index by period ({len(psi)} of {len(assessment.psi):,} selected "
        "columns)",
        f"Each period against all rows. Above {MODERATE_PSI} is a moderate shift, and above "
        f"{LARGE_PSI} a large one.",
        colormaps["Oranges"](intensities),
    )


def _take_top_rows(frame: pd.DataFrame, priorities: np.ndarray) -> pd.DataFrame:
    """Keep the rows that fit in a plot, by priority, in their original order."""
    return frame.iloc[np.sort(np.argsort(-priorities, kind="stable")[:MAX_PLOT_ROWS])]


def _plot_heatmap(
    frame: pd.DataFrame, title: str, caption: str, colors: np.ndarray
) -> NotebookFigure:
    row_labels = truncate_labels(frame.index)
    height = _HEADER_HEIGHT + _BOTTOM_MARGIN + _ROW_HEIGHT * len(frame)
    figure, axes = create_axes(title, height, compute_label_margin(row_labels), _BOTTOM_MARGIN)
    figure.text(0.015, 1 - 0.34 / height, caption, va="top", size=8)
    axes.imshow(colors, aspect="auto", interpolation="nearest")
    for (row, column), value in np.ndenumerate(frame.to_numpy()):
        if not np.isnan(value):
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=7.5)
    draw_row_labels(axes, row_labels)
    axes.set(ylim=(len(frame) - 0.5, -0.5), xlabel="start of the period")
    ticks = truncate_labels(frame.columns, _MAX_PERIOD_LABEL_LENGTH)
    axes.set_xticks(range(len(ticks)), ticks, **get_literal_text_properties())
    if max(map(len, ticks)) > _MAX_HORIZONTAL_LABEL_LENGTH:
        axes.tick_params("x", labelrotation=25, labelrotation_mode="xtick", labelsize=7.5)
    axes.spines[["left", "bottom"]].set_visible(False)
    return figure
