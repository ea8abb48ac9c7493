"""Sample row indices without replacement, uniformly or by stratum."""

from typing import NamedTuple

import numpy as np

# Case-control sampling gains little power beyond four majority rows per minority row.
_MAX_IMBALANCE_RATIO = 4
_MIN_MAJORITY_ROWS = 500  # so that a very rare class does not shrink the whole sample


class RowSample(NamedTuple):
    indices: np.ndarray  # ascending
    inclusion_probabilities: np.ndarray  # one per index


def sample_rows(
    row_count: int,
    max_rows: int,
    rng: np.random.Generator,
    *,
    strata: np.ndarray | None = None,
    limit_imbalance: bool = False,
) -> RowSample:
    """Sample `max_rows` of `row_count` rows, or all of them if there are no more.

    With `strata` (a code per row), each stratum has an equal quota and rows are included
    independently, so `max_rows` bounds the expected size and a stratum below its quota is kept
    whole. `limit_imbalance` lowers the quota to a multiple of the second largest stratum.
    """
    if strata is None:
        indices = np.arange(row_count)
        if row_count > max_rows:
            indices = np.sort(rng.choice(row_count, max_rows, replace=False))
        return RowSample(indices, np.full(len(indices), len(indices) / max(row_count, 1)))

    probabilities = np.ones(row_count)
    if row_count > max_rows:
        sizes = np.bincount(strata)
        quota = max_rows / len(sizes)
        if limit_imbalance and len(sizes) > 1:
            second_largest = np.sort(sizes)[-2]
            quota = min(quota, max(_MAX_IMBALANCE_RATIO * second_largest, _MIN_MAJORITY_ROWS))
        probabilities = np.minimum(quota / sizes[strata], 1)
    indices = np.flatnonzero(rng.random(row_count) < probabilities)
    return RowSample(indices, probabilities[indices])
