"""The null sampler for the variation of the target over time."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft

from nbboruta.data.problem import Problem
from nbboruta.methods.null_samplers.independent import NullSampler, PermutedValues
from nbboruta.methods.null_samplers.row_permutation import GroupIndex
from nbboruta.methods.null_samplers.whitening import WhitenedSeries

_MIN_WINDOW_COUNT = 64  # a shorter series of window means cannot be whitened reliably
_MIN_WINDOW_LENGTH = 3  # shorter windows repeat the test of single time steps
_WINDOWS_PER_HALF_LIFE = 2  # about 6 windows in a mean run, so few hold two level changes
# In standard deviations. A few large steps would dominate the variance of the statistic. Clipping
# equalizes the steps and keeps 90% of the efficiency for normal innovations (Huber).
_WINDOW_CLIP = 1.0


class TimeSeriesSampler(NullSampler):
    """Resamples the whitened series of the target's mean at each time step."""

    def __init__(
        self,
        values: np.ndarray,
        time_indices: np.ndarray,
        groups: np.ndarray,
        clip_at: float = np.inf,
    ) -> None:
        self._time_steps = GroupIndex(time_indices)
        step_sizes = self._time_steps.sizes
        step_means = self._time_steps.compute_means(
            _remove_group_effects(values, groups, time_indices)
        )
        single_series = GroupIndex(np.zeros(len(step_sizes), dtype=int))
        self._series = WhitenedSeries(step_means, single_series, clip_at)
        # Every time step gets the same total weight, whatever its row count.
        self._row_weights = (step_sizes.mean() / step_sizes[time_indices]).astype(np.float32)
        observed_series = self._series.compute_observed_values()
        self.observed_values = self._expand_to_rows(observed_series[:, :, None])[:, :, 0]
        self.cluster_ids = time_indices // int(np.sqrt(len(step_sizes)))

    def sample_permutations(self, rng: np.random.Generator, count: int) -> PermutedValues:
        return self._expand_to_rows(self._series.sample_permutations(rng, count)).__getitem__

    def sample_sign_flips(self, rng: np.random.Generator, count: int) -> PermutedValues:
        return self._expand_to_rows(self._series.sample_sign_flips(rng, count)).__getitem__

    def _expand_to_rows(self, series: np.ndarray) -> np.ndarray:
        """Map (time steps, outputs, samples) to centered (rows, outputs, samples)."""
        centered = series - series.mean(axis=0)
        return centered[self._time_steps.group_ids] * self._row_weights[:, None, None]


def build_window_sampler_factories(problem: Problem) -> list[Callable[[np.ndarray], NullSampler]]:
    """Return a sampler of window means if the target is persistent, else an empty list.

    Whitening a step-like target leaves only the rows beside each step. Window means also use the
    rows between steps, which detects a feature that is noisy or leads or lags the target.
    """
    if problem.time is None:
        return []
    time_indices = np.unique(problem.time, return_inverse=True)[1]
    series = GroupIndex(time_indices).compute_means(problem.target.compute_components()["level"])
    window_length = min(
        _compute_half_life(series) / _WINDOWS_PER_HALF_LIFE, len(series) / _MIN_WINDOW_COUNT
    )
    if window_length < _MIN_WINDOW_LENGTH:
        return []
    windows = time_indices * int(len(series) / window_length) // len(series)
    groups = np.zeros(problem.n_rows) if problem.groups is None else problem.groups
    group_indices = np.unique(groups, return_inverse=True)[1]
    return [
        partial(TimeSeriesSampler, time_indices=windows, groups=group_indices, clip_at=_WINDOW_CLIP)
    ]


def _remove_group_effects(
    values: np.ndarray, groups: np.ndarray, time_indices: np.ndarray
) -> np.ndarray:
    """Subtract each group's mean, shrunk by the number of time steps at which it is observed.

    The mean of a group with a single time step is confounded with that step, and is kept.
    """
    row_count = len(values)
    step_counts = np.bincount(np.unique(groups * row_count + time_indices) // row_count)
    group_effects = GroupIndex(groups).compute_means(values) * (1 - 1 / step_counts[:, None])
    return values - group_effects[groups]


def _compute_half_life(series: np.ndarray) -> int:
    """Return the first lag at which the autocovariance is at most half of that at lag 1.

    Lag 1 is the reference because white noise on top of the steps adds to lag 0 only.
    """
    spectrum = fft.rfft(series - series.mean(axis=0), 2 * len(series), axis=0)
    autocovariance = fft.irfft((np.abs(spectrum) ** 2).sum(axis=1))[1 : len(series) + 1]
    return int(np.argmax(autocovariance <= autocovariance[0] / 2))
