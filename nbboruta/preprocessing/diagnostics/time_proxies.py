"""Detect columns that are almost a function of the time."""

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import find_rare_columns
from nbboruta.runtime.batching import iter_batches
from nbboruta.stats.time_series import is_coarsened_time

TIME_PROXY_NOTE = "almost a function of time, so its effect is confounded with any trend"
_MIN_RANK_CORRELATION = 0.9  # above it, little variation is left to separate it from a trend
_SAMPLE_ROWS = 5000  # enough to estimate so strong a correlation
_MIN_NORM = 1e-9  # avoids dividing by zero for a column that is constant within groups


def find_time_proxies(problem: Problem) -> list[int]:
    """Return the features that coarsen the time, like a year, or track it in groups, like age."""
    if problem.time is None:
        return []
    sample = problem.subsample_rows(_SAMPLE_ROWS)
    assert sample.time is not None
    groups = np.zeros(sample.n_rows) if sample.groups is None else sample.groups
    time_ranks = _compute_group_ranks(sample.time[None], groups)[:, 0]
    proxy_indices = []
    is_checked = (problem.level_counts == 0) & ~find_rare_columns(problem.columns)
    for indices in iter_batches(np.flatnonzero(is_checked), sample.n_rows):
        block = sample.stack_columns(indices)
        correlations = time_ranks @ _compute_group_ranks(block, groups)
        is_correlated = np.abs(correlations) > _MIN_RANK_CORRELATION
        is_coarsened = [is_coarsened_time(values, sample.time) for values in block]
        proxy_indices += indices[is_correlated | is_coarsened].tolist()
    return proxy_indices


def _compute_group_ranks(block: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Map (n_columns, n_rows) to (n_rows, n_columns) ranks, centered by group, of unit norm."""
    ranks = pd.DataFrame(block.T).groupby(groups).rank()
    centered = (ranks - ranks.groupby(groups).transform("mean")).fillna(0).to_numpy()
    return centered / np.maximum(np.linalg.norm(centered, axis=0), _MIN_NORM)
