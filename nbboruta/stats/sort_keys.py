"""Find a table's sort keys. Sorting makes adjacent rows similar, but not dependent."""

import numpy as np
import pandas as pd
from scipy import ndimage

_MAX_SORT_KEYS = 8  # bounds the passes over the table
_MIN_TIED_FRACTION = 0.5  # where few rows are tied, any column is monotonic among them
_MAX_BATCHES_PER_CLASS = 5  # more runs than this suggest a time series, not concatenated files
_ROWS_PER_HALF_WINDOW, _MIN_HALF_WINDOW = 100, 4  # runs under 1% of the rows count as label noise
_MIN_BATCH_PURITY = 0.75  # the fraction of rows that have their batch's class


def find_sort_keys(block: np.ndarray, is_category: np.ndarray) -> list[int]:
    """Return the indices of the lexicographic sort keys in a (columns, rows) block."""
    rises, falls = block[:, 1:] > block[:, :-1], block[:, 1:] < block[:, :-1]
    keys: list[int] = []
    is_tied = np.ones(rises.shape[1], dtype=bool)  # whether the keys so far equal the next row's
    while len(keys) < _MAX_SORT_KEYS and is_tied.mean() > _MIN_TIED_FRACTION:
        rise_counts = np.count_nonzero(rises & is_tied, axis=1)
        fall_counts = np.count_nonzero(falls & is_tied, axis=1)
        change_counts = rise_counts + fall_counts
        is_key = np.minimum(rise_counts, fall_counts) == 0
        run_codes = np.append(0, np.cumsum(~is_tied))
        for index in np.flatnonzero(is_category):  # levels may be in any order, but not recur
            level_codes = pd.factorize(block[index], use_na_sentinel=False)[0]
            cell_count = len(pd.unique(run_codes * len(level_codes) + level_codes))
            is_key[index] = cell_count > run_codes[-1] + change_counts[index]
        candidates = np.flatnonzero(is_key & (change_counts > 0))
        if not len(candidates):
            break
        keys.append(int(candidates[change_counts[candidates].argmin()]))
        is_tied &= ~(rises[keys[-1]] | falls[keys[-1]])
    return keys


def find_class_batches(classes: np.ndarray) -> np.ndarray | None:
    """Return each row's batch if the table is a few concatenated batches per class, else None."""
    half_window = max(len(classes) // _ROWS_PER_HALF_WINDOW, _MIN_HALF_WINDOW)
    smoothed = ndimage.median_filter(classes, 2 * half_window + 1)
    batches = np.append(0, np.cumsum(smoothed[1:] != smoothed[:-1]))
    is_long = np.bincount(batches)[batches] > half_window
    batches = pd.factorize(np.maximum.accumulate(np.where(is_long, batches, 0)))[0]
    has_few_batches = 0 < batches[-1] < _MAX_BATCHES_PER_CLASS * len(np.unique(classes))
    is_pure = np.mean(smoothed == classes) > _MIN_BATCH_PURITY
    return batches if has_few_batches and is_pure else None
