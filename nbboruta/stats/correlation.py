"""Correlation between columns, numeric or categorical, on a scale from 0 to 1.

Two numeric columns get the absolute Pearson correlation, a numeric and a categorical column the
correlation ratio, and two categorical columns Cramér's V. Columns lie along the first axis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

# Rarer levels of a categorical column are merged, which bounds its basis vectors.
MAX_LEVEL_COUNT = 32
_MIN_LEVEL_COUNT = 4
_ROWS_PER_LEVEL = 20  # with fewer, Cramér's V is inflated by sampling error
# On fewer complete rows, a pair could correlate by sampling error, so it is compared on all rows.
_MIN_COMPLETE_ROWS = 20
_MIN_COMPLETE_ROWS_IN_SMALL_TABLE = 3  # any two rows correlate perfectly
# A categorical column that equals another on their complete rows has at least about half of the
# maximum squared similarity on all rows. Only pairs above this fraction of it are compared again.
_RECOMPUTE_FRACTION = 0.25
_RANK_TOLERANCE = 1e-9  # the sum of squares below which a unit vector counts as constant


def compute_absolute_correlations(
    first: np.ndarray, second: np.ndarray, *, is_centered: bool = False
) -> np.ndarray:
    """Absolute Pearson correlations (a, b) between the columns (a, n_rows) and (b, n_rows).

    NaN counts as the column's mean, and a constant column has correlation 0. `is_centered`
    asserts finite values with mean 0, so that `second` is not copied.
    """
    if not is_centered:
        first, second = _center_columns(first), _center_columns(second)
    unit_vectors = first / _compute_norms(first)[:, None]
    return np.abs(unit_vectors @ second.T) / _compute_norms(second)


def rank_columns(columns: np.ndarray, *, rank_missing_first: bool = False) -> np.ndarray:
    """Average ranks within each column of (n_columns, n_rows). By default NaN stays NaN."""
    ranks = pd.DataFrame(columns.T).rank(na_option="top" if rank_missing_first else "keep")
    return ranks.to_numpy().T


def compute_level_contrasts(frequencies: np.ndarray) -> np.ndarray:
    """Contrasts (n_levels, n_levels - 1), centered and orthonormal under `frequencies` (> 0).

    A single level gives one zero contrast.
    """
    if len(frequencies) == 1:
        return np.zeros((1, 1))
    # The Householder reflection that maps `roots` to the first axis. Its other columns are
    # orthogonal to `roots`.
    roots = np.sqrt(frequencies)
    norm = np.sqrt(roots @ roots)
    normal = roots.copy()
    normal[0] += norm
    reflection = np.eye(len(roots)) - normal[:, None] * (normal / (norm * normal[0]))
    return reflection[:, 1:] / roots[:, None]


@dataclass(frozen=True, eq=False)
class CorrelationBasis:
    """Centered orthonormal vectors: one per numeric column, n_levels - 1 per categorical one."""

    vectors: np.ndarray  # (vector_counts.sum(), n_rows)
    vector_counts: np.ndarray  # (n_columns,)
    is_known: np.ndarray  # (n_columns, n_rows): whether the value is present

    @classmethod
    def from_columns(
        cls, columns: np.ndarray, is_categorical: np.ndarray, use_ranks: bool = False
    ) -> Self:
        """`columns` is (n_columns, n_rows), with level codes in order of decreasing frequency."""
        columns = columns.astype(float, copy=False)
        if use_ranks:
            values = rank_columns(columns)
        else:
            values = np.where(np.isfinite(columns), columns, np.nan)
        unit_vectors = _center_columns(values)
        unit_vectors /= _compute_norms(unit_vectors)[:, None]
        bases = [
            _build_level_basis(columns[index]) if is_categorical[index] else vector[None]
            for index, vector in enumerate(unit_vectors)
        ]
        return cls(np.vstack(bases), np.array([len(basis) for basis in bases]), ~np.isnan(values))

    def select_columns(self, mask: np.ndarray) -> CorrelationBasis:
        vectors = self.vectors[np.repeat(mask, self.vector_counts)]
        return CorrelationBasis(vectors, self.vector_counts[mask], self.is_known[mask])

    def compute_similarity(self, other: CorrelationBasis, mutual: bool = False) -> np.ndarray:
        """Similarities (n_columns, other's n_columns), each on the pair's complete rows.

        With `mutual`, a similarity of 1 requires that each column determines the other.
        """
        similarities = self.compare_all_rows(other, mutual)
        if self.is_known.all() and other.is_known.all():
            return similarities
        row_count = self.is_known.shape[1]
        complete_counts = self.is_known.astype(float) @ other.is_known.T.astype(float)
        min_count = np.clip(row_count // 2, _MIN_COMPLETE_ROWS_IN_SMALL_TABLE, _MIN_COMPLETE_ROWS)
        is_partial = (min_count <= complete_counts) & (complete_counts < row_count)
        is_vector_pair = np.outer(self.vector_counts == 1, other.vector_counts == 1)
        known_products = np.outer(self.is_known.sum(axis=1), other.is_known.sum(axis=1))
        max_squares = complete_counts**2 / np.maximum(known_products, 1)
        may_be_similar = similarities**2 > _RECOMPUTE_FRACTION * max_squares
        is_recomputed = is_partial & ~is_vector_pair & may_be_similar
        for index, other_index in np.argwhere(is_recomputed).tolist():
            is_complete = self.is_known[index] & other.is_known[other_index]
            basis = self._restrict_to_rows(index, is_complete)
            other_basis = other._restrict_to_rows(other_index, is_complete)
            similarities[index, other_index] = basis.compare_all_rows(other_basis, mutual).item()
        correlations = self._correlate_complete_rows(other, np.maximum(complete_counts, 1))
        return np.where(is_partial & is_vector_pair, correlations, similarities)

    def compare_all_rows(self, other: CorrelationBasis, mutual: bool = False) -> np.ndarray:
        """`compute_similarity` with a missing value as the mean, or as a level of its own."""
        shared_variances = (self.vectors @ other.vectors.T) ** 2
        for axis, basis in enumerate((self, other)):
            if basis.vector_counts.max() > 1:
                shared_variances = np.add.reduceat(shared_variances, basis._offsets, axis=axis)
        combine_counts = np.maximum if mutual else np.minimum
        dimensions = combine_counts.outer(self.vector_counts, other.vector_counts)
        return np.sqrt(np.minimum(shared_variances / dimensions, 1))

    @property
    def _offsets(self) -> np.ndarray:
        """The index in `vectors` of each column's first vector."""
        return np.cumsum(self.vector_counts) - self.vector_counts

    def _correlate_complete_rows(
        self, other: CorrelationBasis, complete_counts: np.ndarray
    ) -> np.ndarray:
        """The absolute correlation of each pair of first vectors, on the pair's complete rows."""
        first_known, second_known = self.is_known.astype(float), other.is_known.astype(float)
        first = self.vectors[self._offsets] * first_known
        second = other.vectors[other._offsets] * second_known
        first_sums, second_sums = first @ second_known.T, first_known @ second.T
        products = first @ second.T - first_sums * second_sums / complete_counts
        first_squares = first**2 @ second_known.T - first_sums**2 / complete_counts
        second_squares = first_known @ (second**2).T - second_sums**2 / complete_counts
        has_variance = np.minimum(first_squares, second_squares) > _RANK_TOLERANCE
        norms = np.sqrt(np.where(has_variance, first_squares * second_squares, np.inf))
        return np.minimum(np.abs(products) / norms, 1)

    def _restrict_to_rows(self, index: int, is_included: np.ndarray) -> CorrelationBasis:
        """The basis of column `index`, made orthonormal again on the included rows."""
        offset = self._offsets[index]
        vectors = self.vectors[offset : offset + self.vector_counts[index], is_included]
        vectors = vectors - vectors.mean(axis=1, keepdims=True)
        eigenvalues, eigenvectors = np.linalg.eigh(vectors @ vectors.T)
        is_nonzero = eigenvalues > _RANK_TOLERANCE
        if is_nonzero.any():
            vectors = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ vectors
        else:
            vectors = np.zeros((1, is_included.sum()))
        is_known = self.is_known[[index]][:, is_included]
        return CorrelationBasis(vectors, np.array([len(vectors)]), is_known)


def _center_columns(columns: np.ndarray) -> np.ndarray:
    """Center each column, set NaN to 0, and scale to [-1, 1] so that squares cannot overflow."""
    known_counts = np.maximum((~np.isnan(columns)).sum(axis=1, keepdims=True), 1)
    means = np.nansum(columns / known_counts, axis=1, keepdims=True)
    centered = np.nan_to_num(columns - means)
    # A constant column must become 0, which the rounding error of its mean would prevent.
    has_variance = np.fmax.reduce(columns, axis=1) > np.fmin.reduce(columns, axis=1)
    centered /= np.where(has_variance, np.abs(centered).max(axis=1), np.inf)[:, None]
    return centered


def _compute_norms(columns: np.ndarray) -> np.ndarray:
    """Euclidean norms, with 1 for a zero column so that they are safe divisors."""
    norms = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    return np.where(norms > 0, norms, 1)


def _build_level_basis(codes: np.ndarray) -> np.ndarray:
    max_code = int(np.clip(len(codes) // _ROWS_PER_LEVEL, _MIN_LEVEL_COUNT, MAX_LEVEL_COUNT))
    merged_codes = np.minimum(np.nan_to_num(codes, nan=-1), max_code)
    _, level_indices, counts = np.unique(merged_codes, return_inverse=True, return_counts=True)
    return compute_level_contrasts(counts)[level_indices].T
