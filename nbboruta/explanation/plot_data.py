"""Convert an effect description to plot data. Bins with too few rows to report are omitted."""

from dataclasses import dataclass

import numpy as np

from nbboruta.explanation.effect_descriptions import EffectDescription
from nbboruta.explanation.interaction_grid import InteractionGrid
from nbboruta.explanation.target_profiles import MIN_BIN_WEIGHT, ProfileStatistic, TargetProfile
from nbboruta.explanation.value_bins import ValueBins, get_min_reportable_rows

_MAX_LEVELS, _MAX_LINES = 6, 4  # what a small panel shows legibly

type _Ticks = list[tuple[float, str]]


@dataclass(frozen=True, eq=False)
class EffectPlotData:
    feature_index: int
    quantity: str  # the label of the y axis
    values: np.ndarray  # (lines, points)
    standard_errors: np.ndarray
    ordered_point_count: int  # the leading points, which a line connects
    line_labels: tuple[str, ...]
    x_ticks: tuple[tuple[float, str], ...]
    y_ticks: tuple[tuple[float, str], ...]


def build_effect_plot_data(feature_index: int, description: EffectDescription) -> EffectPlotData:
    """`description` must have a profile. An interaction gets one line for each stratum."""
    profile, grid = description.profile, description.bins
    assert profile is not None
    assert grid is not None
    bins = grid.feature_bins if isinstance(grid, InteractionGrid) else grid
    shape = (-1, bins.bin_count + 1)  # the last bin holds the missing values
    values = np.where(profile.has_enough_rows, profile.values, np.nan).reshape(shape)
    lines = _select_lines(values, profile.total_weights.reshape(shape))
    values, errors = values[lines], profile.standard_errors.reshape(shape)[lines]
    is_reportable = np.any(~np.isnan(values), axis=0)

    reportable_bins = np.flatnonzero(is_reportable[:-1])
    if not len(reportable_bins):
        points, ticks = reportable_bins, []
    elif bins.is_ordered:
        points, ticks = _select_range_points(bins, reportable_bins)
    else:
        points, ticks = _select_level_points(bins, reportable_bins, values, errors)
    ordered_point_count = len(points) if bins.is_ordered else 0
    if is_reportable[-1]:
        if not len(points) and grid is bins and (pooled := _pool_known_bins(profile)):
            values[0, 0], errors[0, 0] = pooled
            points, ticks = np.zeros(1, dtype=int), [(0, "known")]
        ticks = [*ticks, (len(points), "missing")]
        points = np.append(points, bins.bin_count)
    values, errors = values[:, points], errors[:, points]

    y_ticks = ()
    if is_reportable.any():
        limits = [float(np.nanmin(values)), float(np.nanmax(values))]
        y_ticks = tuple(zip(limits, profile.format_values(*limits), strict=True))
    line_labels = ()
    if isinstance(grid, InteractionGrid):
        line_labels = tuple(grid.describe_condition(stratum) for stratum in lines)
    quantity = profile.subject
    if profile.is_residual:
        quantity += ", controlling for the given columns, in standard deviations"
    return EffectPlotData(
        feature_index=feature_index,
        quantity=quantity,
        values=values,
        standard_errors=errors,
        ordered_point_count=ordered_point_count,
        line_labels=line_labels,
        x_ticks=tuple((float(position), label) for position, label in ticks),
        y_ticks=y_ticks,
    )


def _select_lines(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the strata that deviate most from an additive model of (strata, bins) `values`."""
    weights, residuals = weights * ~np.isnan(values), np.nan_to_num(values)
    for axis in (1, 0):
        total_weights = weights.sum(axis=axis, keepdims=True).clip(MIN_BIN_WEIGHT)
        residuals = residuals - (weights * residuals).sum(axis=axis, keepdims=True) / total_weights
    ranking = np.argsort(-(weights * residuals**2).sum(axis=1), kind="stable")
    has_points = weights.any(axis=1)
    return np.sort(ranking[has_points[ranking]][:_MAX_LINES])


def _select_range_points(bins: ValueBins, reportable_bins: np.ndarray) -> tuple[np.ndarray, _Ticks]:
    """Return the bins from the first reportable one to the last, and their ticks."""
    first, last = int(reportable_bins[0]), int(reportable_bins[-1])
    ticks = [
        (position - first, label)
        for position, label in bins.get_axis_ticks()
        if first <= position <= last
    ]
    return np.arange(first, last + 1), ticks


def _select_level_points(
    bins: ValueBins, levels: np.ndarray, values: np.ndarray, standard_errors: np.ndarray
) -> tuple[np.ndarray, _Ticks]:
    """Return the lowest and highest `levels` by confidence bound, in order of value, and ticks."""
    means = np.nanmean(values[:, levels], axis=0)
    if len(levels) > _MAX_LEVELS:
        margins = np.nanmax(standard_errors[:, levels], axis=0)
        lowest = np.argsort(means + margins)[: _MAX_LEVELS // 2]
        highest = np.argsort(margins - means)[: _MAX_LEVELS // 2]
        extremes = np.union1d(lowest, highest)
        levels, means = levels[extremes], means[extremes]
    levels = levels[np.argsort(means)]
    return levels, list(enumerate(map(bins.describe_bins, levels.tolist())))


def _pool_known_bins(profile: TargetProfile) -> tuple[float, float] | None:
    """Return the mean and standard error over all non-missing bins, if that is reportable."""
    weights = profile.total_weights[:-1]
    min_rows = get_min_reportable_rows(int(profile.total_weights.sum()))
    if profile.statistic is not ProfileStatistic.MEAN or weights.sum() < min_rows:
        return None
    fractions = weights / weights.sum()
    mean = fractions @ np.nan_to_num(profile.values[:-1])
    standard_error = np.linalg.norm(fractions * np.nan_to_num(profile.standard_errors[:-1]))
    return float(mean), float(standard_error)
