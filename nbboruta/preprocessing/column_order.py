"""Order the features by content, so that the table's column order cannot affect a result."""

import zlib
from collections.abc import Hashable, Sequence

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.runtime.batching import iter_batches

_SAMPLE_ROWS = 5000  # bounds the cost; labels break the remaining ties


def compute_canonical_column_order(problem: Problem, labels: Sequence[Hashable]) -> list[int]:
    """Sort the columns by a hash of the signs of their consecutive differences.

    The signs are invariant to units and dtypes, so those do not affect the order either.
    """
    hashes: list[int] = []
    sample = problem.subsample_rows(_SAMPLE_ROWS)
    for indices in iter_batches(np.arange(problem.n_columns), sample.n_rows):
        block = sample.stack_columns(indices)
        is_increase, is_decrease = block[:, 1:] > block[:, :-1], block[:, 1:] < block[:, :-1]
        bits = np.packbits(np.hstack([is_increase, is_decrease, np.isnan(block)]), axis=1)
        hashes += map(zlib.crc32, bits)
    return sorted(range(len(hashes)), key=lambda index: (hashes[index], str(labels[index])))
