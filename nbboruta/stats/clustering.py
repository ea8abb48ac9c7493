"""Intraclass correlation of clustered rows. `values` always has shape (rows, columns)."""

import numpy as np
from scipy import sparse, special

_SIGNIFICANCE_LEVEL = 1e-3  # over all columns: a table is searched for many candidate structures
_WINSORIZING_QUANTILES = (0.03, 0.5, 0.97)  # lower limit, center, upper limit
_QUANTILE_SAMPLE_ROWS = 200  # the limits need not be precise
_MAX_BINCOUNT_COLUMNS = 8  # up to this many, building a sparse matrix costs more than it saves
_EPSILON = 1e-6  # keeps the F ratio finite for a column that is constant within clusters


def winsorize_and_center(values: np.ndarray) -> np.ndarray:
    """Center and scale each column, with outliers clipped and NaN set to the median."""
    sample = np.sort(values[:: len(values) // _QUANTILE_SAMPLE_ROWS + 1], axis=0)
    last_index = np.maximum(np.count_nonzero(~np.isnan(sample), axis=0) - 1, 0)
    indices = np.outer(_WINSORIZING_QUANTILES, last_index).astype(int)
    low, median, high = np.take_along_axis(sample, indices, axis=0)
    with np.errstate(all="ignore"):
        scaled = ((np.clip(values, low, high) - median) / (high - low)).astype(np.float32)
    scaled[~np.isfinite(scaled)] = 0
    return scaled - scaled.mean(axis=0)


def build_averaging_matrix(codes: np.ndarray) -> sparse.csr_array:
    """Return the (clusters, rows) matrix whose product with `values` gives the cluster means."""
    weights = (1 / np.bincount(codes)[codes]).astype(np.float32)
    return sparse.csr_array((weights, (codes, np.arange(len(codes)))))


def compute_cluster_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if values.shape[1] > _MAX_BINCOUNT_COLUMNS:
        return build_averaging_matrix(codes) @ values
    sizes = np.bincount(codes)
    sums = np.empty((len(sizes), values.shape[1]), dtype=np.result_type(values, np.float32))
    for index, column in enumerate(values.T):
        sums[:, index] = np.bincount(codes, column)
    return sums / np.maximum(sizes, 1)[:, None].astype(sums.dtype)


def compute_intraclass_correlation(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each centered column's one-way ANOVA estimate, or 0 if it is not significant."""
    sizes, row_count = np.bincount(codes), len(codes)
    between_dof, within_dof = len(sizes) - 1, row_count - len(sizes)
    if not (between_dof and within_dof):
        return np.zeros(values.shape[1])
    between_squares = sizes @ compute_cluster_means(values, codes) ** 2
    total_squares = np.einsum("ij,ij->j", values, values)
    within_squares = np.maximum(total_squares - between_squares, 0) + _EPSILON
    f_ratio = (between_squares / between_dof) / (within_squares / within_dof)
    p_values = special.fdtrc(between_dof, within_dof, f_ratio)
    is_significant = p_values * len(p_values) < _SIGNIFICANCE_LEVEL
    if not is_significant.any():
        return np.zeros(values.shape[1])
    effective_size = (row_count - compute_mean_cluster_size(codes)) / between_dof
    correlation = (f_ratio - 1) / (f_ratio - 1 + effective_size)
    return np.where(is_significant, correlation, 0)


def compute_mean_cluster_size(codes: np.ndarray) -> float:
    """Return the cluster size averaged over rows, as in Moulton's design effect."""
    sizes = np.bincount(codes)
    return float(sizes @ sizes / len(codes))
