"""Row maps for shadow columns, which keep a column's dependence but not its association with y.

With `groups`, whole groups are permuted. With `time`, a column is resampled in blocks much longer
than its autocorrelation time. This keeps its runs and, unlike a single shift, breaks a periodicity.
"""

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.methods.binning import bin_columns
from nbboruta.methods.null_samplers.row_permutation import GroupIndex, sample_reflected_blocks
from nbboruta.runtime.batching import iter_batches
from nbboruta.stats.time_series import is_coarsened_time

_TIMESCALE_BASE = 4  # coarse, so that many columns share a timescale and its threshold
_BLOCK_LENGTH_FACTOR = 8  # in autocorrelation times, so that few lags span a block boundary
_MIN_CALENDAR_BLOCKS = 32  # enough to break the trend of a calendar column
_PLATEAU_FRACTION = 0.7  # of the peak design effect; longer blocks add little
_DESIGN_EFFECT_STANDARD_ERRORS = 3  # the discount for an estimate from few blocks
_EPSILON = 1e-9  # for a constant column


class ShadowColumnSampler:
    """A column's autocorrelation spans about 4 ** timescale rows; 0 for independent rows."""

    def __init__(self, problem: Problem) -> None:
        self.n_rows = problem.n_rows
        self.has_independent_rows = not problem.has_dependent_rows
        self.timescales = np.zeros(problem.n_columns, dtype=int)
        if self.has_independent_rows:
            return
        self._has_time = problem.time is not None  # the rows are then in time order
        groups = np.zeros(self.n_rows) if problem.groups is None else problem.groups
        self._groups = GroupIndex(np.unique(groups, return_inverse=True)[1])
        self._max_group_size = int(self._groups.sizes.max())
        binned = bin_columns(problem)
        for columns in iter_batches(np.arange(problem.n_columns), self.n_rows):
            sorted_codes = binned.stack_codes(columns)[self._groups.row_order]
            self.timescales[columns] = self._estimate_timescales(sorted_codes)
        if problem.time is not None:
            self._limit_calendar_timescales(problem, problem.time)

    def sample_row_map(self, rng: np.random.Generator, timescale: int) -> np.ndarray:
        """Return, for each row, the source row of its shadow value."""
        if self.has_independent_rows:
            return rng.permutation(self.n_rows)
        groups = self._groups
        if not self._has_time:
            return groups.permute_groups(rng, 1)[:, 0]
        donors = groups.sample_donors(rng, 1)[:, 0]
        # All groups share one map on a common time axis, which preserves their cross-correlation.
        axis_length = self._max_group_size
        block_length = _BLOCK_LENGTH_FACTOR * _TIMESCALE_BASE**timescale
        source_steps = sample_reflected_blocks(rng, axis_length, block_length)
        steps = groups.index_in_group * axis_length // groups.sizes[groups.group_ids]
        source_positions = source_steps[steps] * groups.sizes[donors] // axis_length
        return groups.get_row_indices(donors, source_positions)

    def remove_slow_variation(self, series: np.ndarray) -> np.ndarray:
        """Remove the group means, or with `time` the drift, from (series, rows) values."""
        groups = self._groups
        ordered = series[:, groups.row_order]
        if self._has_time:  # negated second differences within each group
            is_same_group = np.diff(groups.group_ids[groups.row_order]) == 0
            differences = np.diff(ordered) * is_same_group
            residuals = -np.diff(np.pad(differences, ((0, 0), (1, 1))))
        else:
            means = np.add.reduceat(ordered, groups.start_offsets, axis=1) / groups.sizes
            residuals = ordered - np.repeat(means, groups.sizes, axis=1)
        return residuals[:, groups.inverse_order]

    def _estimate_timescales(self, sorted_codes: np.ndarray) -> np.ndarray:
        """Return a timescale for each column of (rows, columns) bin codes, sorted by group."""
        centered = sorted_codes - sorted_codes.mean(axis=0)
        total_squares = np.maximum((centered**2).sum(axis=0), _EPSILON)

        def compute_design_effects(block_starts: np.ndarray) -> np.ndarray:
            """Return the variance of the block sums relative to that for independent rows."""
            ratios = (np.add.reduceat(centered, block_starts) ** 2).sum(axis=0) / total_squares
            relative_error = np.sqrt(2 / len(block_starts))
            return ratios / (1 + _DESIGN_EFFECT_STANDARD_ERRORS * relative_error)

        if not self._has_time:
            design_effects = compute_design_effects(self._groups.start_offsets)
            return np.round(_convert_to_timescale(design_effects)).astype(int)
        positions = self._groups.index_in_group[self._groups.row_order]
        max_timescale = np.ceil(_convert_to_timescale(self._max_group_size / _BLOCK_LENGTH_FACTOR))
        block_lengths = _TIMESCALE_BASE ** np.arange(int(max_timescale) + 1)
        design_effects = np.array(
            [
                compute_design_effects(np.flatnonzero(positions % length == 0))
                for length in block_lengths
            ]
        )
        return (design_effects >= _PLATEAU_FRACTION * design_effects.max(axis=0)).argmax(axis=0)

    def _limit_calendar_timescales(self, problem: Problem, time: np.ndarray) -> None:
        """Use short blocks for a column such as the year, whose true effect is the target's trend.

        A shifted copy of it has the same trend, so it could never exceed its shadow.
        """
        max_block_length = self._max_group_size / _MIN_CALENDAR_BLOCKS
        max_timescale = int(_convert_to_timescale(max_block_length / _BLOCK_LENGTH_FACTOR))
        for column in np.flatnonzero(self.timescales > max_timescale).tolist():
            if is_coarsened_time(problem.stack_columns([column])[0], time):
                self.timescales[column] = max_timescale


def compute_shadow_thresholds(
    scores: np.ndarray, timescales: np.ndarray, n_timescales: int, percentile: float
) -> np.ndarray:
    """Return each timescale's threshold: a percentile of the shadow scores up to that timescale.

    Strongly autocorrelated shadows have high spurious scores, which would mask the other columns.
    """
    limits = np.maximum(np.arange(n_timescales), timescales.min())
    return np.array([np.percentile(scores[timescales <= limit], percentile) for limit in limits])


def _convert_to_timescale(row_count: np.ndarray | float) -> np.ndarray:
    return np.log(np.maximum(row_count, 1)) / np.log(_TIMESCALE_BASE)
