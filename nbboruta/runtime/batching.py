"""Split an array of indices into batches of bounded size."""

from collections.abc import Iterator

import numpy as np

DEFAULT_MAX_CELLS = 2**19  # 4 MB of float64, which fits in the CPU cache


def iter_batches(
    indices: np.ndarray, cells_per_index: int, max_cells: int = DEFAULT_MAX_CELLS
) -> Iterator[np.ndarray]:
    """Yield consecutive slices of `indices` of at most `max_cells` cells, or of one index."""
    batch_size = max(1, max_cells // max(cells_per_index, 1))
    for start in range(0, len(indices), batch_size):
        yield indices[start : start + batch_size]
