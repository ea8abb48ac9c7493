"""The null sampler for a cycle in a time series, such as the hour of the day.

Whitening treats a smooth cycle as autocorrelation and removes most of it. Here the evidence is
that the target has the same profile in every cycle.
"""

import numpy as np
from scipy import ndimage

from nbboruta.methods.null_samplers.independent import NullSampler, PermutedValues
from nbboruta.methods.null_samplers.row_permutation import GroupIndex

_MIN_CYCLE_COUNT = 6  # the squared z-score is at most the number of cycles
# Of the changes between adjacent rows. It is 1/2 for an unordered column, and 3/4 for a cycle of 4.
_MIN_INCREASE_FRACTION = 0.7


def find_cycles(values: np.ndarray) -> np.ndarray | None:
    """Number the cycles of a column that rises and wraps around in row order, or return None."""
    is_decrease = values[1:] < values[:-1]
    decrease_count = np.count_nonzero(is_decrease)
    increase_count = np.count_nonzero(values[1:] > values[:-1])
    is_cyclic = increase_count >= _MIN_INCREASE_FRACTION * (increase_count + decrease_count)
    if not is_cyclic or decrease_count + 1 < _MIN_CYCLE_COUNT:
        return None
    return np.append(0, is_decrease.cumsum())


class CycleSampler(NullSampler):
    """A wild cluster bootstrap (Cameron, Gelbach and Miller, 2008) of the detrended cycles.

    The trend is a centered moving average over one cycle, as in classical seasonal decomposition.
    """

    def __init__(self, values: np.ndarray, cycle_ids: np.ndarray) -> None:
        self._cycles = GroupIndex(cycle_ids)
        cycle_length = int(np.median(self._cycles.sizes))
        trend = ndimage.uniform_filter1d(values, cycle_length, axis=0, mode="reflect")
        self.observed_values = self._cycles.subtract_means(values - trend).astype(np.float32)
        self.cluster_ids = cycle_ids

    def sample_permutations(self, rng: np.random.Generator, count: int) -> PermutedValues:
        multipliers = rng.standard_normal((len(self._cycles.sizes), 1, count), dtype=np.float32)
        cycle_ids = self._cycles.group_ids
        return lambda rows: self.observed_values[rows][:, :, None] * multipliers[cycle_ids[rows]]
