"""Draw subsamples of half the rows that keep groups whole and time contiguous."""

import math
from dataclasses import replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.errors import InputError, format_count
from nbboruta.options.definition import Options

# A frequency then has steps of 0.05, and all resamples cost at most about 20 selections.
RESAMPLE_COUNT = 20
# Half-samples vary about the table as much as new tables vary about the population.
_ROW_FRACTION = 0.5
_MIN_UNIT_COUNT = 4  # of groups or time points, so that a resample holds at least two
_MIN_ROW_COUNT = 10  # half of it is the minimum of a selection


def generate_resamples(problem: Problem, seed: int) -> list[np.ndarray]:
    """Return the ascending row indices of each resample.

    Rows and groups are drawn in complementary pairs. A resample is omitted if its target is
    constant, or if it has too few rows.
    """
    if problem.n_rows < _MIN_ROW_COUNT:
        raise InputError(
            f"min_frequency and assess_stability require at least {_MIN_ROW_COUNT} rows; got "
            f"{format_count(problem.n_rows, 'row')}."
        )
    rng = np.random.default_rng(seed)
    group_ids, time_ranks = _get_resampling_units(problem)
    strata = problem.target.strata if problem.has_target else np.zeros(problem.n_rows, dtype=int)
    # With both groups and time, each takes the square root of the fraction.
    has_both = group_ids is not None and time_ranks is not None
    fraction = math.sqrt(_ROW_FRACTION) if has_both else _ROW_FRACTION

    masks = np.ones((RESAMPLE_COUNT, problem.n_rows), dtype=bool)
    if time_ranks is not None:
        masks &= _compute_window_masks(time_ranks, fraction)
    if group_ids is not None:
        masks &= _draw_unit_masks(_get_group_strata(group_ids, strata), fraction, rng)[:, group_ids]
    elif time_ranks is None:
        masks &= _draw_unit_masks(strata, fraction, rng)

    resamples = [rows for rows in map(np.flatnonzero, masks) if _is_usable(problem, rows)]
    if not resamples:
        raise InputError(
            "min_frequency and assess_stability require a target that varies within half of the "
            "groups or of the time range; it is constant in every resample."
        )
    return resamples


def describe_resamples(problem: Problem) -> str:
    """Return a noun phrase for what one resample holds."""
    group_ids, time_ranks = _get_resampling_units(problem)
    if time_ranks is None:
        return "half of the rows" if group_ids is None else "half of the groups"
    if group_ids is None:
        return "a time window of half the rows"
    return "a time window of a subset of the groups"


def adapt_options_to_subsample(options: Options, row_count: int) -> Options:
    """Return the options for a run on `row_count` of the rows: a resample or a training fold."""
    # A user's splitter may need the whole table, and a subset search has its own, lower default.
    if isinstance(options.cv, int) and not options.method_spec.has_option("compact"):
        return replace(options, cv=min(options.cv, row_count))
    return replace(options, cv=options.method_spec.defaults.get("cv"))


def _get_resampling_units(problem: Problem) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return each row's group index and time rank. Either is None if it has too few values."""

    def rank_values(values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        distinct, ranks = np.unique(values, return_inverse=True)
        return ranks if len(distinct) >= _MIN_UNIT_COUNT else None

    # An inferred time may be only a table that is sorted by class, whose windows hold one class.
    time = None if "time" in problem.inferred else problem.time
    return rank_values(problem.groups), rank_values(time)


def _get_group_strata(group_ids: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Assign each group its rarest class, so that both resamples of a pair get that class."""
    rarity_ranks = np.argsort(np.argsort(-np.bincount(strata), kind="stable"))
    group_strata = np.zeros(group_ids.max() + 1, dtype=int)
    np.maximum.at(group_strata, group_ids, rarity_ranks[strata])
    return group_strata


def _draw_unit_masks(strata: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return a (resamples, units) mask. A pair takes opposite ends of each shuffled stratum."""
    sizes = np.bincount(strata)
    quotas = np.ceil(fraction * sizes)[strata]
    stratum_starts = (np.cumsum(sizes) - sizes)[strata]
    masks = []
    for _ in range(RESAMPLE_COUNT // 2):
        order = np.lexsort((rng.random(len(strata)), strata))
        ranks = np.argsort(order) - stratum_starts
        masks += [ranks < quotas, ranks >= sizes[strata] - quotas]
    return np.array(masks)


def _compute_window_masks(time_ranks: np.ndarray, fraction: float) -> np.ndarray:
    """Return a (resamples, rows) mask of evenly spaced windows that split no time point.

    Joining separate blocks would add simultaneous jumps to the target and to the features.
    """
    sizes = np.bincount(time_ranks)
    quantiles = (np.cumsum(sizes) - sizes / 2) / len(time_ranks)
    starts = np.linspace(0, 1 - fraction, RESAMPLE_COUNT)[:, None]
    return ((quantiles >= starts) & (quantiles <= starts + fraction))[:, time_ranks]


def _is_usable(problem: Problem, rows: np.ndarray) -> bool:
    if len(rows) < _ROW_FRACTION * _MIN_ROW_COUNT:
        return False
    return not (problem.has_target and problem.target.take_rows(rows).is_constant)
