"""Find the columns whose missingness identifies a class."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import stats

from nbboruta.data.target import Target
from nbboruta.leakage.sample import LeakSample

# The rows in which a column is missing, or those in which it is present, identify a class if:
_MIN_RECALL = 0.5  # they include most of the class, which an optional field may not do entirely,
_MIN_PRECISION = 0.95  # nearly all of them have that class,
_MIN_LIKELIHOOD_RATIO = 30  # and this is not merely because the class is the majority.
_MAX_P_VALUE = 1e-4  # of Fisher's exact test, after a Bonferroni correction for the columns


def find_missingness_leaks(sample: LeakSample, feature_indices: Sequence[int]) -> list[int]:
    is_missing = np.isnan(sample.screen_sample.problem.stack_columns(feature_indices))
    incomplete_indices = np.array(feature_indices)[is_missing.any(axis=1)].tolist()
    classes = _get_class_codes(sample.problem.target)
    return [
        index
        for index in incomplete_indices
        if _is_class_identified(sample, classes, np.isnan(sample.problem.stack_columns([index])[0]))
    ]


def _get_class_codes(target: Target) -> np.ndarray:
    """A numeric target has two classes: its minimum, such as no claim, and all other values."""
    return target.strata if target.strata.any() else (target.values > target.values.min()) * 1


def _is_class_identified(sample: LeakSample, classes: np.ndarray, is_missing: np.ndarray) -> bool:
    problem, class_count = sample.problem, classes.max() + 1
    cells = classes + class_count * is_missing
    totals = np.bincount(cells, problem.weights, 2 * class_count).reshape(2, class_count)
    other_totals = totals.sum(axis=1, keepdims=True) - totals
    with np.errstate(invalid="ignore"):  # 0 / 0 for a class that is not in the sample
        recalls = totals / totals.sum(axis=0)
        false_positive_rates = other_totals / other_totals.sum(axis=0)
        precisions = totals / (totals + other_totals)
    is_identified = (recalls >= _MIN_RECALL) & (precisions >= _MIN_PRECISION)
    is_identified &= recalls >= _MIN_LIKELIHOOD_RATIO * false_positive_rates
    if not is_identified.any():
        return False

    if problem.groups is not None:  # the rows of a group count once in each cell
        _, rows = np.unique(np.column_stack([problem.groups, cells]), axis=0, return_index=True)
        classes, is_missing = classes[rows], is_missing[rows]
    for code in np.flatnonzero(is_identified.any(axis=0)):
        masks = product([classes == code, classes != code], [is_missing, ~is_missing])
        counts = np.reshape([np.count_nonzero(rows & side) for rows, side in masks], (2, 2))
        if stats.fisher_exact(counts).pvalue * problem.n_columns < _MAX_P_VALUE:
            return True
    return False
