"""Numeric encodings of the features on a row sample, for statistics that combine features."""

from copy import copy

import numpy as np
from scipy import sparse

from nbboruta.methods.binning import BinnedColumns
from nbboruta.methods.null_samplers.conditional import CovariateModel
from nbboruta.methods.permutation_test.bin_aggregator import convert_to_slice_if_contiguous
from nbboruta.methods.permutation_test.marginal_statistics import (
    NORMAL_KURTOSIS,
    TREND_CONTRAST,
    BinnedColumnBlock,
)
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.stats.correlation import compute_absolute_correlations, compute_level_contrasts
from nbboruta.stats.regression import predict_least_squares

_MAX_SAMPLE_CELLS = 2**23  # 32 MB of float32
_MAX_SAMPLE_MULTIPLE = 8  # of `interaction_search_rows`; the extra rows serve the held-out tests
_MIN_LEVEL_FRACTION = 0.01  # rarer bins are pooled, which bounds the size of a two-way table
_COARSE_BIN_COUNT = 4  # quartiles keep a two-way table's degrees of freedom low
COARSE_CONTRAST_COUNT = _COARSE_BIN_COUNT - 1
_MIN_RESIDUAL_FRACTION = 0.1  # binning alone can leave this much variance between two copies


class FeatureSample:
    """With a `covariate_model`, each encoding is a residual on the given features.

    Otherwise a feature's product with a proxy could substitute for its product with a given one.

    The sample omits the rare sparse features. `trend_values`, `is_nominal` and `get_contrasts` are
    indexed like `feature_indices`, and the other methods by feature.
    """

    def __init__(
        self,
        binned: BinnedColumns,
        blocks: list[BinnedColumnBlock],
        covariate_model: CovariateModel | None,
    ) -> None:
        self.feature_indices = np.flatnonzero(~binned.is_rare)
        self.sample_indices = np.cumsum(~binned.is_rare) - 1  # by feature, unless it is rare
        self.is_rare = binned.is_rare
        row_count, feature_count = binned.n_rows, len(self.feature_indices)
        min_size = FAST_RULE_PARAMETERS.interaction_search_rows
        max_size = _MAX_SAMPLE_MULTIPLE * min_size
        sample_size = int(np.clip(_MAX_SAMPLE_CELLS // feature_count, min_size, max_size))
        self.row_indices = np.random.default_rng(0).permutation(row_count)[:sample_size]
        self.covariate_model = None
        if covariate_model is not None:
            self.covariate_model = covariate_model.take_rows(self.row_indices)
        self._binned = binned
        self._rare_blocks = [block for block in blocks if block.is_rare]
        self._contrast_cache: dict[tuple[int, bool], np.ndarray] = {}
        self.is_nominal = np.zeros(feature_count, dtype=bool)
        self.trend_values = np.empty((len(self.row_indices), feature_count), dtype=np.float32)
        for block in blocks:
            if not block.is_rare:
                indexer = convert_to_slice_if_contiguous(self.sample_indices[block.feature_indices])
                self.trend_values[:, indexer] = self._compute_trend_values(block)
                self.is_nominal[indexer] = block.is_nominal

    def drop_features(self, is_dropped: np.ndarray) -> FeatureSample:
        """Return a sample for the interaction search, which treats these features as rare."""
        if not is_dropped.any():
            return self
        is_retained = ~is_dropped[self.feature_indices]
        sample = copy(self)
        sample.is_rare = self.is_rare | is_dropped
        sample.feature_indices = self.feature_indices[is_retained]
        sample.sample_indices = np.cumsum(~sample.is_rare) - 1
        sample.is_nominal = self.is_nominal[is_retained]
        sample.trend_values = self.trend_values[:, is_retained]
        sample._contrast_cache = {}
        return sample

    def sum_trend_values(self, weights: sparse.csr_array) -> np.ndarray:
        """Return sums of shape (sums, rows), for `weights` of shape (sums, features)."""
        sums = weights[:, self.feature_indices] @ self.trend_values.T
        for block in self._rare_blocks:
            block_weights = weights[:, block.feature_indices]
            if block_weights.nnz:
                sums += block_weights @ self._compute_trend_values(block).T
        return sums

    def get_contrasts(self, feature_index: int, use_all_bins: bool) -> np.ndarray:
        """Return orthonormal contrasts between a feature's quartiles, of shape (contrasts, rows).

        With `use_all_bins`, or for a nominal feature, they are between its bins instead.
        """
        key = (feature_index, use_all_bins)
        if key not in self._contrast_cache:
            self._contrast_cache[key] = self._residualize(self._build_contrasts(*key).T).T
        return self._contrast_cache[key]

    def find_correlated_features(self, feature_indices: np.ndarray) -> np.ndarray:
        """Return a mask of the features significantly correlated with any of `feature_indices`."""
        is_correlated = np.zeros(len(self.is_rare), dtype=bool)
        indices = self.get_sample_indices(feature_indices)
        if not len(indices):
            return is_correlated
        parameters = FAST_RULE_PARAMETERS
        X = self.trend_values[: parameters.interaction_search_rows]
        correlations = compute_absolute_correlations(X[:, indices].T, X.T, is_centered=True)
        # Under independence, the largest of n squared z-scores is about 2 log(n).
        critical_score = 2 * np.log(correlations.size + 1) + parameters.strong_evidence_margin
        sampling_bound = np.sqrt(critical_score) / np.sqrt(len(X))
        threshold = max(parameters.correlation_threshold, sampling_bound)
        is_correlated[self.feature_indices] = correlations.max(axis=0) > threshold
        return is_correlated

    def compute_residual_variance_fractions(
        self, feature_indices: np.ndarray, predictor_indices: np.ndarray
    ) -> np.ndarray:
        """Return 1 - R² of each of `feature_indices`, regressed on `predictor_indices`."""
        X = self.trend_values[: FAST_RULE_PARAMETERS.interaction_search_rows]
        values = X[:, self.sample_indices[feature_indices]]
        predictors = X[:, self.get_sample_indices(predictor_indices)].T
        residuals = values - predict_least_squares(values, predictors, None)
        return np.clip(_compute_variance_ratios(residuals, values), _MIN_RESIDUAL_FRACTION, 1)

    def get_sample_indices(self, feature_indices: np.ndarray) -> np.ndarray:
        """Return the index in the sample of each of `feature_indices` that is not rare."""
        return self.sample_indices[feature_indices[~self.is_rare[feature_indices]]]

    def _compute_trend_values(self, block: BinnedColumnBlock) -> np.ndarray:
        # Shrink sparse features, or their random co-occurrences would dominate every search.
        kurtosis = block.cumulants.excess_kurtosis[:, TREND_CONTRAST] + NORMAL_KURTOSIS
        shrinkage = np.sqrt(NORMAL_KURTOSIS / np.maximum(kurtosis, NORMAL_KURTOSIS))
        bin_values = block.contrasts[:, TREND_CONTRAST] * shrinkage[:, None]
        return self._residualize(block.aggregator.lookup_bin_values(bin_values, self.row_indices))

    def _build_contrasts(self, feature_index: int, use_all_bins: bool) -> np.ndarray:
        codes = self._binned.get_codes(int(self.feature_indices[feature_index]), self.row_indices)
        codes = codes.astype(np.intp)  # which `bincount` and `take` would each convert to
        fractions = np.bincount(codes) / len(codes)
        if use_all_bins or self.is_nominal[feature_index]:
            level_by_bin = np.where(
                fractions > _MIN_LEVEL_FRACTION, np.arange(len(fractions)) + 1, 0
            )
        else:
            mid_quantiles = np.cumsum(fractions) - fractions / 2
            level_by_bin = (_COARSE_BIN_COUNT * mid_quantiles).astype(int)
        level_by_bin[fractions == 0] = level_by_bin[fractions.argmax()]  # avoids empty levels
        level_by_bin = (np.cumsum(np.bincount(level_by_bin) > 0) - 1)[level_by_bin]  # consecutive
        level_contrasts = compute_level_contrasts(np.bincount(level_by_bin, fractions))
        return level_contrasts.astype(np.float32)[level_by_bin].T.take(codes, axis=1)

    def _residualize(self, values: np.ndarray) -> np.ndarray:
        """Subtract the fit on the given features, and restore each column's variance."""
        if self.covariate_model is None:
            return values
        residuals = values - self.covariate_model.compute_fitted_values(values)
        fractions = np.maximum(_compute_variance_ratios(residuals, values), _MIN_RESIDUAL_FRACTION)
        return (residuals / np.sqrt(fractions)).astype(np.float32)


def _compute_variance_ratios(residuals: np.ndarray, values: np.ndarray) -> np.ndarray:
    return residuals.var(axis=0) / np.maximum(values.var(axis=0), 1e-9)
