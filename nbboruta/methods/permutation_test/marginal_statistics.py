"""Single-feature test statistics, all computed from the target's sums over the feature's bins."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import special

from nbboruta.methods.binning import BinnedColumns
from nbboruta.methods.permutation_test.bin_aggregator import create_bin_aggregator
from nbboruta.methods.permutation_test.target_component import TargetComponent
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.runtime.batching import iter_batches
from nbboruta.stats.chi_square import ChiSquareStatistics, Cumulants, apply_bennett_correction

_CONTRAST_COUNT = 3
TREND_CONTRAST, CURVATURE_CONTRAST, MISSING_CONTRAST = range(_CONTRAST_COUNT)
NORMAL_KURTOSIS = 3
_BINS_PER_BLOCK = 4096  # keeps a block's sums in the CPU cache
_BINS_PER_RARE_BLOCK = 16384  # each block also sums all rows, which costs more than its few values
_MAX_CONCURRENT_REMOTE_BLOCKS = 64  # bounds the number of threads
_LOG2_BIN_COUNT_RATIO = 1.6  # bin counts in a block differ at most threefold, to limit padding
_OPERATIONS_PER_BIN = 40  # the cost of a bin's statistics, in additions
_MIN_CONTRAST_VARIANCE = 1e-11  # anything smaller is rounding error


class BinnedColumnBlock:
    """Features with similar bin counts, padded to `bin_count` and tested together."""

    def __init__(self, binned: BinnedColumns, feature_indices: np.ndarray) -> None:
        self.feature_indices = feature_indices
        self.aggregator = create_bin_aggregator(binned, feature_indices)
        self.is_rare = bool(binned.is_rare[feature_indices[0]])
        self.n_rows = binned.n_rows
        self.bin_count = self.aggregator.bin_count
        self.row_counts = self.aggregator.row_counts  # (features, bins)
        self._nonempty_bin_counts = np.count_nonzero(self.row_counts, axis=1)[:, None]
        # A binary category has a trend contrast, like any ordered feature.
        is_multilevel = self._nonempty_bin_counts[:, 0] > 2
        self.is_nominal = binned.is_categorical[feature_indices] & is_multilevel
        missing_codes = binned.bin_counts[feature_indices, None] - 1
        self.is_missing_bin = np.arange(self.bin_count) == missing_codes
        self._bin_fractions = fractions = (self.row_counts / self.n_rows).astype(np.float32)

        self.contrasts = self._build_contrasts()
        weighted_cubes = self.contrasts**2 * fractions[:, None] * self.contrasts
        kurtosis = (weighted_cubes * self.contrasts).sum(axis=2)
        self.cumulants = Cumulants(weighted_cubes.sum(axis=2), kurtosis - NORMAL_KURTOSIS)

        # Each bin's indicator is a Bernoulli variable. An infinite variance zeroes a constant one.
        is_varying = (fractions > 0) & (fractions < 1)
        variances = np.where(is_varying, fractions * (1 - fractions), np.inf)
        self._bin_cumulants = Cumulants((1 - 2 * fractions) / np.sqrt(variances), 1 / variances - 6)
        self._bin_scales = (self.n_rows * variances)[:, :, None, None] ** -0.5

    @property
    def operation_count(self) -> int:
        """The approximate number of additions per output and permutation."""
        return self.aggregator.operation_count + _OPERATIONS_PER_BIN * self.row_counts.size

    def compute_statistics(
        self, sums: np.ndarray, component: TargetComponent, variance_sums: np.ndarray | None = None
    ) -> Iterator[ChiSquareStatistics]:
        """Yield the statistics of `sums` (features, bins, outputs, permutations), trend first.

        `variance_sums` (features, bins, outputs) holds the sums of the rows' variances. It deflates
        a statistic whose influential rows are noisier than average, as with large weights or early
        events.
        """
        feature_count, _, output_count, permutation_count = sums.shape
        contrast_sums = self.contrasts @ sums.reshape(feature_count, self.bin_count, -1)
        z_scores = contrast_sums / np.float32(self.n_rows**0.5)
        z_scores = z_scores.reshape(feature_count, _CONTRAST_COUNT, output_count, permutation_count)
        if variance_sums is not None:
            variance_ratios = self.contrasts**2 @ variance_sums / self.n_rows
            z_scores /= np.sqrt(np.maximum(variance_ratios, 1))[..., None]
        non_normality = self.cumulants.compute_non_normality(component.cumulants, self.n_rows)
        by_output = apply_bennett_correction(z_scores, non_normality)
        chi_squares = component.output_weights @ by_output
        degrees_of_freedom = component.degrees_of_freedom

        yield ChiSquareStatistics("trend", chi_squares[:, TREND_CONTRAST], degrees_of_freedom)
        yield ChiSquareStatistics(
            "shape",
            chi_squares[:, CURVATURE_CONTRAST],
            degrees_of_freedom,
            score_penalty=FAST_RULE_PARAMETERS.shape_penalty,
        )
        if degrees_of_freedom > 1:  # a feature may be associated with a single class
            best_output = by_output[:, TREND_CONTRAST].max(axis=1)
            yield ChiSquareStatistics("trend", best_output, comparison_count=output_count)
        if component.has_all_shape_tests:
            yield ChiSquareStatistics(
                "missing", chi_squares[:, MISSING_CONTRAST], degrees_of_freedom
            )
        if component.has_all_shape_tests or self.is_nominal.any():
            yield from self._compute_bin_statistics(sums, component, variance_sums)

    def _compute_bin_statistics(
        self, sums: np.ndarray, component: TargetComponent, variance_sums: np.ndarray | None
    ) -> Iterator[ChiSquareStatistics]:
        """Yield Pearson's chi-square over all bins, and the largest chi-square of a single bin."""
        feature_count, permutation_count = len(sums), sums.shape[3]
        z_scores, fractions = sums * self._bin_scales, self._bin_fractions[:, :, None]
        if variance_sums is not None:
            outside_sums = self.n_rows - variance_sums
            variances = (1 - fractions) ** 2 * variance_sums + fractions**2 * outside_sums
            z_scores /= np.sqrt(np.maximum(variances[..., None] * self._bin_scales**2, 1))
        non_normality = self._bin_cumulants.compute_non_normality(component.cumulants, self.n_rows)
        by_cell = apply_bennett_correction(z_scores, non_normality)
        by_cell = by_cell.reshape(feature_count, -1, permutation_count)
        cell_weights = ((1 - fractions) * component.output_weights).reshape(feature_count, 1, -1)
        pearson_chi_squares = (cell_weights @ by_cell)[:, 0]
        free_bin_counts = np.maximum(self._nonempty_bin_counts - 1, 1)
        degrees_of_freedom = free_bin_counts * component.degrees_of_freedom
        penalty = FAST_RULE_PARAMETERS.shape_penalty if component.has_all_shape_tests else np.inf
        # This is a nominal feature's primary statistic, so it has no penalty.
        yield ChiSquareStatistics(
            "shape",
            pearson_chi_squares,
            degrees_of_freedom,
            score_penalty=np.where(self.is_nominal[:, None], 0, penalty),
        )
        if component.has_all_shape_tests:
            yield ChiSquareStatistics(
                "subset",
                by_cell.max(axis=1),
                comparison_count=degrees_of_freedom,
                score_penalty=penalty,
            )

    def _build_contrasts(self) -> np.ndarray:
        """Return orthonormal, centered contrasts of shape (features, contrasts, bins).

        A contrast that does not apply to a feature is 0.
        """
        fractions = self._bin_fractions
        observed_counts = np.where(self.is_missing_bin, 0, self.row_counts)
        observed_totals = np.maximum(observed_counts.sum(axis=1, keepdims=True), 1)
        observed_fractions = observed_counts / observed_totals
        is_ordered = (observed_fractions > 0) & ~self.is_nominal[:, None]

        def scale_contrast(contrast: np.ndarray) -> np.ndarray:
            variance = (contrast**2 * fractions).sum(axis=1, keepdims=True)
            return contrast / np.sqrt(np.where(variance > _MIN_CONTRAST_VARIANCE, variance, np.inf))

        def center_contrast(contrast: np.ndarray) -> np.ndarray:
            mean = (contrast * observed_fractions).sum(axis=1, keepdims=True)
            return (contrast - mean) * is_ordered

        normal_scores = _compute_bin_normal_scores(observed_fractions)
        trend = scale_contrast(center_contrast(normal_scores))
        curvature = center_contrast(np.abs(normal_scores))
        curvature -= trend * (curvature * trend * fractions).sum(axis=1, keepdims=True)
        has_curvature = np.count_nonzero(observed_fractions, axis=1) > 2
        curvature = scale_contrast(curvature * has_curvature[:, None])
        missing_fractions = (self.is_missing_bin * fractions).sum(axis=1, keepdims=True)
        missing = scale_contrast(self.is_missing_bin - missing_fractions)
        return np.stack([trend, curvature, missing], axis=1).astype(np.float32)


def _compute_bin_normal_scores(bin_fractions: np.ndarray) -> np.ndarray:
    """Return the mean of a normal variable in each bin's quantile range, up to a common factor."""
    upper_edges = special.ndtri(np.clip(np.cumsum(bin_fractions, axis=1), 1e-12, 1 - 1e-12))
    densities = np.exp(-(upper_edges**2) / 2)
    return -np.diff(densities, prepend=0) / np.maximum(bin_fractions, 1e-9)


def build_column_blocks(binned: BinnedColumns, thread_count: int = 1) -> list[BinnedColumnBlock]:
    """Partition the features into blocks by their storage and their bin counts."""
    size_classes = np.ceil(np.log2(binned.bin_counts) / _LOG2_BIN_COUNT_RATIO)
    batches: list[np.ndarray] = []
    storage_classes = binned.is_sparse.astype(int) + binned.is_rare
    block_classes = storage_classes * (size_classes.max() + 1) + size_classes
    for block_class in np.unique(block_classes):
        feature_indices = np.flatnonzero(block_classes == block_class)
        bin_count = int(binned.bin_counts[feature_indices].max())
        max_bins = _BINS_PER_RARE_BLOCK if binned.is_rare[feature_indices[0]] else _BINS_PER_BLOCK
        batches += iter_batches(feature_indices, bin_count, max_bins)
    if binned.remote_codes:  # a thread then only waits for a worker
        thread_count = min(len(batches), _MAX_CONCURRENT_REMOTE_BLOCKS)
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(partial(BinnedColumnBlock, binned), batches))
