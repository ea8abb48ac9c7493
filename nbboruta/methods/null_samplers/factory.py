"""Choose the null samplers for a problem's row structure.

Applying one row permutation to every feature preserves their correlations, and is equivalent to
applying its inverse to the target. The default rule therefore permutes the target and builds no
shadow columns. A model needs materialized ones, which `shadow_columns` provides.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.methods.null_samplers.grouped import BetweenGroupSampler, WithinGroupSampler
from nbboruta.methods.null_samplers.independent import NullSampler
from nbboruta.methods.null_samplers.temporal import TimeSeriesSampler

# Builds a sampler from target values of shape (rows, outputs).
SamplerFactory = Callable[[np.ndarray], NullSampler]

_MIN_ROWS_PER_PERIOD = 4  # with fewer, a period's mean is dominated by its groups' effects


def build_sampler_factories(problem: Problem) -> list[SamplerFactory]:
    """Return a factory for each level of variation: over time, between and within groups.

    Each level has its own null distribution and is tested separately.
    """
    if not problem.has_dependent_rows:
        return [NullSampler]
    groups = np.zeros(problem.n_rows, dtype=int)
    if problem.groups is not None:
        groups = pd.factorize(problem.groups)[0]
    has_several_groups = bool(groups.any())
    periods = None
    factories: list[SamplerFactory] = []
    if problem.time is not None:
        time_indices = np.unique(problem.time, return_inverse=True)[1]
        if has_several_groups:
            periods = time_indices = _merge_time_steps(time_indices, int(groups.max()) + 1)
        factories.append(partial(TimeSeriesSampler, time_indices=time_indices, groups=groups))
        if not has_several_groups:  # rows that share a time step are compared with each other
            groups = time_indices
    if problem.groups is not None and groups.any():
        factories.append(partial(BetweenGroupSampler, groups=groups, periods=periods))
    if groups.max() + 1 < problem.n_rows:
        factories.append(partial(WithinGroupSampler, groups=groups, periods=periods))
    return factories


def build_time_block_factory(time: np.ndarray) -> SamplerFactory:
    """Return a factory that permutes blocks of time, so that a trend counts as an effect."""
    time_indices = np.unique(time, return_inverse=True)[1]
    block_length = int(np.sqrt(time_indices.max() + 1))
    return partial(BetweenGroupSampler, groups=time_indices // block_length, periods=None)


def _merge_time_steps(time_indices: np.ndarray, group_count: int) -> np.ndarray:
    """Merge consecutive time steps into periods that hold rows of several groups."""
    max_periods = len(time_indices) // min(_MIN_ROWS_PER_PERIOD, group_count)
    return time_indices // math.ceil((time_indices.max() + 1) / max_periods)
