"""Row maps that move whole groups, or blocks of consecutive rows, and so preserve dependence."""

import numpy as np

from nbboruta.stats.clustering import build_averaging_matrix

# As a fraction of the series length. The reflected series has period 2, so a shift near 0 or 2
# would leave a column aligned with itself.
_WHOLE_SERIES_SHIFT_RANGE = (0.1, 1.9)


class GroupIndex:
    """The rows of each group, in their original order. `group_ids` are consecutive from 0."""

    def __init__(self, group_ids: np.ndarray) -> None:
        self.group_ids, self.sizes = group_ids, np.bincount(group_ids)
        self.row_order = np.argsort(group_ids, kind="stable")
        self.inverse_order = np.argsort(self.row_order)
        self.start_offsets = np.cumsum(self.sizes) - self.sizes
        self.index_in_group = self.inverse_order - self.start_offsets[group_ids]
        self._averaging_matrix = build_averaging_matrix(group_ids)

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Reduce (rows, outputs) `values` to (groups, outputs)."""
        return self._averaging_matrix @ values

    def subtract_means(self, values: np.ndarray) -> np.ndarray:
        return values - self.compute_means(values)[self.group_ids]

    def get_row_indices(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the row at each position of each group. Positions wrap around."""
        return self.row_order[self.start_offsets[groups] + positions % self.sizes[groups]]

    def sample_donors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Permute the groups `count` times. Return each row's source group, as (rows, count)."""
        group_count = len(self.sizes)
        identity = np.broadcast_to(np.arange(group_count)[:, None], (group_count, count))
        return rng.permuted(identity, axis=0)[self.group_ids]

    def permute_groups(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return source rows, as (rows, count): a group reads its donor from a random offset."""
        donors = self.sample_donors(rng, count)
        row_count = len(self.group_ids)
        positions = shift_blocks(rng, self.index_in_group, self.group_ids, row_count, count)
        return self.get_row_indices(donors, positions)


def shift_blocks(
    rng: np.random.Generator,
    positions: np.ndarray,
    block_ids: np.ndarray,
    shift_limit: int,
    count: int,
) -> np.ndarray:
    """Add one uniform shift in [0, shift_limit) to each block. Return (positions, count).

    Wrapped to the series length, this is the circular block bootstrap (Politis and Romano 1992).
    """
    shifts = rng.integers(shift_limit, size=(block_ids.max() + 1, count), dtype=np.int32)
    return positions[:, None] + shifts[block_ids]


def sample_reflected_blocks(
    rng: np.random.Generator, series_length: int, block_length: int
) -> np.ndarray:
    """Return the source positions of a block bootstrap of a series joined to its reflection.

    Reflection avoids the discontinuity that wrapping a trending series would create.
    """
    positions, period = np.arange(series_length), 2 * series_length
    if 2 * block_length > series_length:
        sources = positions + int(rng.uniform(*_WHOLE_SERIES_SHIFT_RANGE) * series_length)
    else:
        block_ids = (positions + rng.integers(block_length)) // block_length
        sources = shift_blocks(rng, positions, block_ids, period, 1)[:, 0]
    sources %= period
    return np.where(sources < series_length, sources, period - 1 - sources)
