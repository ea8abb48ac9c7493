"""Plot the similarity of features to one another and to the target."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nbboruta.methods.similarity import ColumnBasis, convert_target_to_column
from nbboruta.results.selection import Selection
from nbboruta.views.figures import (
    FIGURE_WIDTH,
    TEXT_COLOR,
    NotebookFigure,
    PlotSize,
    add_legend,
    compute_header_height,
    compute_label_margin,
    create_axes,
    draw_row_labels,
    get_literal_text_properties,
    truncate_labels,
)

MAX_CORRELATION_FEATURES = 24  # more would make the cells too small to read
_MAX_ROWS = 20_000  # the standard error of a correlation is then below 0.01
_MAX_LABEL_LENGTH = 22
# A larger matrix prints only its strong correlations.
_MAX_FULLY_ANNOTATED_SIZE = 12
_MIN_ANNOTATED_SIMILARITY = 0.7
_MIN_DARK_CELL_SIMILARITY = 0.55  # darker cells need white text
_CELL_HEIGHT, _MIN_MATRIX_HEIGHT, _MAX_MATRIX_HEIGHT = 0.45, 1.8, 4.6  # inches
_LEGEND_TEXT = "absolute correlation; for categories, eta or Cramér's V"


def plot_correlation(
    selection: Selection, feature_indices: np.ndarray, size: PlotSize
) -> NotebookFigure:
    """Plot `feature_indices`, or the method's pairs of redundant features if it found any."""
    if selection.snapshot.representative_indices:
        feature_indices = _rank_redundant_pairs_first(selection)[
            : min(size.max_rows, MAX_CORRELATION_FEATURES)
        ]
    matrix, labels = _compute_similarity_matrix(selection, feature_indices)
    labels = truncate_labels(labels, size.max_label_length)

    title, feature_count = "Correlation between columns", len(selection.feature_labels)
    if len(feature_indices) < feature_count:
        title += f" ({len(feature_indices)} of {feature_count:,})"
    left_margin = compute_label_margin(labels)
    bottom_margin = 0.75 * left_margin  # the labels there are rotated by 45 degrees
    matrix_height = min(max(_CELL_HEIGHT * len(labels), _MIN_MATRIX_HEIGHT), _MAX_MATRIX_HEIGHT)
    matrix_height = min(matrix_height, size.width - left_margin)
    height = compute_header_height(size) + bottom_margin + matrix_height
    figure, axes = create_axes(title, height, left_margin, bottom_margin, size)

    image = axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    literal = get_literal_text_properties()
    axes.set_xticks(
        range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor", **literal
    )
    draw_row_labels(axes, labels)
    _annotate_cells(axes, matrix, size)
    colorbar = figure.colorbar(image, ax=axes, fraction=0.08, pad=0.02, aspect=30)
    colorbar.ax.tick_params(labelsize=8, colors=TEXT_COLOR)
    colorbar.ax.spines[:].set_visible(False)
    add_legend(figure, [Line2D([], [], linestyle="", label=_LEGEND_TEXT)])
    return figure


def _rank_redundant_pairs_first(selection: Selection) -> np.ndarray:
    representatives = selection.snapshot.representative_indices
    ranking, paired_indices = selection.ranked_indices.tolist(), []
    for index in ranking:
        if index in representatives:
            paired_indices += [representatives[index], index]
    return np.array(list(dict.fromkeys(paired_indices + ranking)))


def _compute_similarity_matrix(
    selection: Selection, feature_indices: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return the matrix and its labels: the target first, then the features in cluster order."""
    from scipy.cluster import hierarchy

    problem = selection.required_dataset.problem.subsample_rows(_MAX_ROWS)
    basis = ColumnBasis.from_problem(problem.select_columns(feature_indices))
    matrix = basis.compute_similarity(basis)
    order = np.arange(len(matrix))
    if len(matrix) > 2:
        distances = 1 - matrix[np.triu_indices(len(matrix), 1)]
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "average"))
    matrix = matrix[np.ix_(order, order)]
    labels = truncate_labels(
        (selection.feature_labels[index] for index in feature_indices[order]), _MAX_LABEL_LENGTH
    )
    if not problem.has_target:
        return matrix, labels
    target_basis = ColumnBasis.from_problem(convert_target_to_column(problem))
    target_column = basis.compute_similarity(target_basis)[order].max(axis=1, keepdims=True)
    matrix = np.block([[np.ones((1, 1)), target_column.T], [target_column, matrix]])
    return matrix, ["(closest target)" if problem.has_multiple_targets else "(target)", *labels]


def _annotate_cells(axes: Axes, matrix: np.ndarray, size: PlotSize) -> None:
    is_small = len(matrix) <= _MAX_FULLY_ANNOTATED_SIZE * size.width / FIGURE_WIDTH
    for (row, column), similarity in np.ndenumerate(matrix):
        if row != column and (is_small or similarity >= _MIN_ANNOTATED_SIMILARITY):
            color = "white" if similarity > _MIN_DARK_CELL_SIMILARITY else "#222"
            text = f"{similarity:.2f}".lstrip("0")
            axes.text(column, row, text, color=color, size=6.5, ha="center", va="center")
