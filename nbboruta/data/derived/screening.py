"""Choose among the features of one source by their marginal association with the target.

This decides no source. It keeps a model from overfitting to the many features of one column.
"""

import numpy as np
from scipy import sparse, special, stats

from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.problem import Problem
from nbboruta.stats.chi_square import Cumulants, apply_bennett_correction

SCREENING_FDR = 0.05  # the false discovery rate among the features of one source
_MAX_MODEL_FEATURES = 300  # of one source; bounds the size of a dense design matrix
_MAX_NARROW_WIDTH = 12  # a booster does not overfit to so few, and may need their interactions
_MAX_Z_SCORE = 4  # winsorizes a heavy-tailed target or dimension
_MIN_DEVIATION = 1e-12  # for a constant


def choose_significant_features(block: DerivedBlock, problem: Problem) -> np.ndarray:
    """Return the features that pass the procedure of Benjamini and Hochberg (1995)."""
    if not problem.has_target:
        return block.fit_features(problem.row_indices)
    features, p_values = rank_features(block, problem)
    return np.sort(features[: min(count_discoveries(p_values), _MAX_MODEL_FEATURES)])


def choose_booster_features(block: DerivedBlock, problem: Problem) -> np.ndarray:
    """Return every feature of a narrow block, and the significant features of a wide one."""
    if is_narrow_block(block):
        return block.fit_features(problem.row_indices)
    return choose_significant_features(block, problem)


def is_narrow_block(block: DerivedBlock) -> bool:
    return not block.is_text and block.values.shape[1] <= _MAX_NARROW_WIDTH


def count_discoveries(p_values: np.ndarray, fdr: float = SCREENING_FDR) -> int:
    if not len(p_values):
        return 0
    return int(np.count_nonzero(stats.false_discovery_control(p_values) <= fdr))


def rank_features(block: DerivedBlock, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return the features fitted on the rows of `problem`, strongest first, and their p-values."""
    rows = problem.row_indices
    features = block.fit_features(rows)
    if not len(features):
        return features, np.empty(0)
    targets = _winsorize_and_standardize(problem.target.to_matrix().T)
    if problem.weights is not None:
        centered = targets - np.average(targets, axis=0, weights=problem.weights)
        targets = _winsorize_and_standardize(centered * problem.weights[:, None])

    if isinstance(block.values, sparse.csr_array):
        chi_squares, degrees_of_freedom = _test_tokens(block.values[rows], features, targets), 1
    elif block.is_calendar:
        chi_squares, degrees_of_freedom = _test_levels(block.values[rows][:, features], targets)
    else:
        chi_squares, degrees_of_freedom = _test_dimensions(block.values[rows], targets), 1
    best_chi_squares = chi_squares.max(axis=1)
    comparison_count = chi_squares.shape[1]
    p_values = special.chdtrc(degrees_of_freedom, best_chi_squares) * comparison_count
    order = np.lexsort((-best_chi_squares, p_values))  # a p-value can underflow to 0
    return features[order], np.minimum(p_values[order], 1)


def _winsorize_and_standardize(values: np.ndarray) -> np.ndarray:
    """Winsorize and standardize each column. A missing or infinite value becomes the mean."""
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values, 0).astype(float, copy=False)
    means = values.sum(axis=0) / np.maximum(is_finite.sum(axis=0), 1)
    values = (values - means) * is_finite
    values /= np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)  # avoids overflow
    limits = _MAX_Z_SCORE * values.std(axis=0)
    values = values.clip(-limits, limits)
    values -= values.mean(axis=0)
    return values / np.maximum(values.std(axis=0), _MIN_DEVIATION)


def _test_tokens(
    indicators: sparse.csr_array, features: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return chi-squares of shape (features, outputs), corrected for rare tokens and classes."""
    row_count, token_count = indicators.shape
    fractions = np.bincount(indicators.indices, minlength=token_count)[features] / row_count
    variances = fractions * (1 - fractions)
    z_scores = (indicators.T @ targets)[features] / np.sqrt(row_count * variances)[:, None]
    cumulants = Cumulants((1 - 2 * fractions) / np.sqrt(variances), 1 / variances - 6)
    non_normality = cumulants.compute_non_normality(Cumulants.from_values(targets), row_count)
    return apply_bennett_correction(z_scores, non_normality[..., 0])


def _test_levels(parts: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return between-level sums of squares (features, outputs), and their degrees of freedom."""
    chi_squares, degrees_of_freedom = [], []
    for codes in np.nan_to_num(parts.T + 1).astype(int):  # 0 is the level of a missing value
        row_counts = np.bincount(codes)
        sums = np.array([np.bincount(codes, output) for output in targets.T])
        chi_squares.append((sums**2 / np.maximum(row_counts, 1)).sum(axis=1))
        degrees_of_freedom.append(np.count_nonzero(row_counts) - 1)
    return np.array(chi_squares), np.array(degrees_of_freedom)


def _test_dimensions(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the chi-squares of each dimension's trend and curvature, for each output."""
    trends = _winsorize_and_standardize(vectors)
    sums = np.hstack([trends.T @ targets, _winsorize_and_standardize(np.abs(trends)).T @ targets])
    return sums**2 / len(targets)
