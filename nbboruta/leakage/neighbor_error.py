"""Estimate without a fit how much of the target's variance a value leaves unexplained.

If the target is a function of the value, rows that are adjacent in its order have nearly the same
target. Half their mean squared difference estimates the residual variance (Rice, 1984).
"""

import numpy as np

from nbboruta.leakage.sample import LeakSample

_MIN_PAIR_COUNT = 10  # with fewer comparable neighbors, a low error may be sampling error
_MISSING_KEY = np.finfo(float).max  # NumPy's vectorized sort is far slower on NaN


def compute_neighbor_errors(
    sample: LeakSample, keys: np.ndarray, is_nominal: np.ndarray
) -> np.ndarray:
    """Return the error of each row of `keys`: near 0 for a leak, and near 1 for noise.

    Rows of one group are not compared, nor are different levels of a key in `is_nominal`.
    """
    keys = np.fmin(keys, _MISSING_KEY)
    order = np.argsort(keys, axis=1)
    is_compared = np.ones((len(keys), keys.shape[1] - 1), dtype=bool)
    sorted_levels = np.take_along_axis(keys[is_nominal], order[is_nominal], axis=1)
    is_compared[is_nominal] = sorted_levels[:, 1:] == sorted_levels[:, :-1]
    if sample.problem.groups is not None:
        sorted_groups = sample.problem.groups[order]
        is_compared &= sorted_groups[:, 1:] != sorted_groups[:, :-1]

    outputs = [values for values in sample.outputs if np.ptp(values)]
    squared_differences = np.zeros(len(keys))
    for values in outputs:
        differences = np.diff((values / values.std()).astype(np.float32)[order]) * is_compared
        squared_differences += np.vecdot(differences, differences)
    pair_counts = np.count_nonzero(is_compared, axis=1) * len(outputs)
    errors = squared_differences / (2 * np.maximum(pair_counts, 1))
    return np.where(pair_counts > _MIN_PAIR_COUNT * len(outputs), errors, np.inf)
