"""Screen the columns of a very wide table by their best split, before a booster is fitted.

LightGBM's time there is almost all overhead for each column, yet its small trees use few of them.
Shadows are screened exactly as the features are, so the two remain exchangeable.
"""

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.runtime.batching import iter_batches

_RETAINED_COLUMNS_PER_ROW = 5  # far more than a booster's splits on so few rows
_MIN_RETAINED_COLUMNS = 500
_MIN_REDUCTION_FACTOR = 2  # a smaller reduction does not repay the screen
_PARENT_SPLIT_COUNT = 3  # a column may matter only below a split on one of the strongest


def should_screen(problem: Problem) -> bool:
    return problem.n_columns > _MIN_REDUCTION_FACTOR * _count_retained_columns(problem)


def screen_columns(problem: Problem) -> np.ndarray:
    """Return the ascending indices of the best numeric columns, and of all the others."""
    is_numeric = problem.level_counts == 0
    is_numeric[list(problem.derived_blocks)] = False
    numeric_indices = np.flatnonzero(is_numeric)
    if not len(numeric_indices):
        return np.arange(problem.n_columns)
    splitter = _ColumnSplitter(problem.stack_columns(numeric_indices))
    weights = np.ones(problem.n_rows) if problem.weights is None else problem.weights
    target = problem.target
    if target.n_classes:
        outputs = target.to_matrix(target.n_classes)
    else:
        outputs = target.get_lightgbm_objective()[0][None]
    outputs = (outputs - np.average(outputs, axis=1, weights=weights, keepdims=True)) * weights

    root_gains, left_counts = splitter.find_best_splits(outputs)
    gains = root_gains
    for index in np.argsort(-root_gains, kind="stable")[:_PARENT_SPLIT_COUNT]:
        is_left = np.isin(np.arange(problem.n_rows), splitter.orders[index, : left_counts[index]])
        # Opposite effects on the two sides of the parent split add up once one side is negated.
        residuals = np.empty_like(outputs)
        for is_side, sign in ((is_left, 1), (~is_left, -1)):
            side = outputs[:, is_side]
            residuals[:, is_side] = sign * (side - side.mean(axis=1, keepdims=True))
        gains = np.maximum(gains, splitter.find_best_splits(residuals)[0])
    discarded = np.argsort(-gains, kind="stable")[_count_retained_columns(problem) :]
    return np.delete(np.arange(problem.n_columns), numeric_indices[discarded])


def _count_retained_columns(problem: Problem) -> int:
    return max(_MIN_RETAINED_COLUMNS, _RETAINED_COLUMNS_PER_ROW * problem.n_rows)


class _ColumnSplitter:
    """Sorts a block of shape (columns, rows) once. Missing values come last."""

    def __init__(self, block: np.ndarray) -> None:
        self.orders = np.argsort(block, axis=1)
        sorted_block = np.take_along_axis(block, self.orders, axis=1)
        lower, upper = sorted_block[:, :-1], sorted_block[:, 1:]
        self._is_boundary = (lower != upper) & ~np.isnan(lower)

    def find_best_splits(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's largest reduction in squared error, and the rows to its left.

        `outputs` has shape (outputs, rows), and each sums to 0.
        """
        column_count, row_count = self.orders.shape
        sizes = np.arange(1, row_count, dtype=np.float32)
        scales = row_count / (sizes * (row_count - sizes))
        outputs = outputs.astype(np.float32)
        gains, left_counts = np.empty(column_count), np.empty(column_count, dtype=int)
        for batch in iter_batches(np.arange(column_count), outputs.size):
            left_sums = outputs.take(self.orders[batch, :-1], axis=1).cumsum(axis=2)
            split_gains = (left_sums**2).max(axis=0) * scales * self._is_boundary[batch]
            gains[batch] = split_gains.max(axis=1)
            left_counts[batch] = split_gains.argmax(axis=1) + 1
        return gains, left_counts
