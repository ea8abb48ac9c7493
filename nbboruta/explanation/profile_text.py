"""Describe a target profile as a clause, or as "" if the profile does not support the pattern.

A residual profile has no unit that the user knows, so its clauses have no figures.
"""

import numpy as np

from nbboruta.errors import format_count
from nbboruta.explanation.interaction_grid import InteractionGrid
from nbboruta.explanation.target_profiles import MIN_BIN_WEIGHT, ProfileStatistic, TargetProfile
from nbboruta.explanation.value_bins import ValueBins

_MIN_Z_SCORE = 2.5  # a smaller difference between two of a dozen bins may be sampling error
_NEGLIGIBLE_FRACTION = 0.15  # of the total effect; a sentence may omit a pattern this small
_MAX_REVERSAL_FRACTION = 0.5  # of the range; a larger reversal is no trend, however noisy
_SMALL_BIN_FRACTION = 0.02  # of the total weight; too little to decide the shape of a trend
_MAX_SUBSET_FRACTION = 1 / 3  # of the total weight, so that "elsewhere" is a clear majority
# The fraction of the between-bin sum of squares that a contrast needs to be the whole description.
_MIN_SUBSET_EFFECT, _MIN_MISSING_EFFECT = 0.7, 0.5
_MAX_COMPARED_BINS = 12  # on each axis of a grid; the comparison is quadratic in both


def describe_shape(name: str, bins: ValueBins, profile: TargetProfile) -> str:
    """Use the simplest pattern that fits: missing values, a trend, one turn, or the extremes."""
    bin_indices = np.flatnonzero(profile.has_enough_rows[: bins.bin_count])
    clause = _describe_missing_values(name, bins, profile)
    if clause or len(bin_indices) < 2:
        return clause
    if bins.is_ordered:
        bin_indices = _drop_negligible_bins(profile, bin_indices)
        is_binary = len(bin_indices) == 2 and None not in bins.single_values
        if not is_binary:
            clause = _describe_trend(name, bins, profile, bin_indices)
            clause = clause or _describe_turning_point(name, bins, profile, bin_indices)
    return clause or _describe_extremes(name, bins, profile, bin_indices)


def describe_subset(name: str, bins: ValueBins, profile: TargetProfile) -> str:
    """Contrast one level, or one short run of bins, with the rest if it explains most of them."""
    if profile.statistic is not ProfileStatistic.MEAN:
        return ""
    weights, deviations = profile.total_weights, _compute_deviations(profile)
    if bins.is_ordered:
        starts, stops = np.triu_indices(bins.bin_count + 1, 1)
    else:
        starts = np.arange(bins.bin_count)
        stops = starts + 1
    cumulative_weights = np.append(0, weights.cumsum())
    cumulative_sums = np.append(0, (weights * deviations).cumsum())
    subset_weights = cumulative_weights[stops] - cumulative_weights[starts]
    subset_sums = cumulative_sums[stops] - cumulative_sums[starts]
    is_candidate = (subset_weights > 0) & (subset_weights < _MAX_SUBSET_FRACTION * weights.sum())
    is_candidate &= profile.has_enough_rows[starts]
    if not is_candidate.any():
        return ""
    contrast_weights = subset_weights * (1 - subset_weights / weights.sum())
    contrast_squares = subset_sums**2 / np.where(is_candidate, contrast_weights, np.inf)
    best = int(contrast_squares.argmax())
    if contrast_squares[best] < _MIN_SUBSET_EFFECT * _compute_between_squares(profile):
        return ""
    start, stop = int(starts[best]), int(stops[best])
    inside, outside = _format_contrast(profile, start, stop)
    condition = f"{name} is {bins.describe_bins(start, stop - 1)}"
    return f"{profile.subject} is {inside} where {condition}, against {outside} elsewhere"


def describe_interaction(name: str, grid: InteractionGrid, profile: TargetProfile) -> str:
    """Describe the change between two feature bins, in the two strata where it differs most."""
    if profile.is_residual:
        return ""
    values = np.where(profile.has_enough_rows, profile.values, np.nan).reshape(grid.shape)
    weights = profile.total_weights.reshape(grid.shape)
    strata = _select_largest_bins(weights.sum(axis=1))
    feature_bins = _select_largest_bins(weights.sum(axis=0))
    starts, ends = feature_bins[np.array(np.triu_indices(len(feature_bins), 1))]
    changes = (values[:, ends] - values[:, starts])[strata]  # (strata, bin pairs)
    inverse_weights = 1 / weights.clip(MIN_BIN_WEIGHT)
    variances = (inverse_weights[:, ends] + inverse_weights[:, starts])[strata]
    z_scores = np.abs(changes[:, None] - changes) / np.sqrt(variances[:, None] + variances)
    if not np.nan_to_num(z_scores).any():
        return ""

    *stratum_pair, bin_pair = np.unravel_index(np.nanargmax(z_scores), z_scores.shape)
    stratum_pair.sort(key=lambda stratum: -abs(changes[stratum, bin_pair]))
    start, end = starts[bin_pair], ends[bin_pair]
    major_stratum, minor_stratum = strata[stratum_pair]
    major_start, major_end, minor_start, minor_end = profile.format_values(
        *values[np.ix_(strata[stratum_pair], [start, end])].ravel()
    )
    row_counts = profile.row_counts.reshape(grid.shape)[:, [start, end]]
    major_rows, minor_rows = (
        f"{start_count:,} and {end_count:,} rows"
        for start_count, end_count in row_counts[[major_stratum, minor_stratum]].tolist()
    )
    major_change, minor_change = changes[stratum_pair, bin_pair]
    major_verb, minor_verb = _get_direction_verb(major_change), _get_direction_verb(minor_change)
    if abs(minor_change) < _NEGLIGIBLE_FRACTION * abs(major_change):
        minor_verb = "goes"
    elif minor_verb == major_verb:
        minor_verb += " only"
    return (
        f"as {name} {_describe_feature_change(grid.feature_bins, start, end)}, "
        f"{profile.subject} {major_verb} from {major_start} to {major_end} "
        f"where {grid.describe_condition(major_stratum)} ({major_rows}), "
        f"but {minor_verb} from {minor_start} to {minor_end} "
        f"where {grid.describe_condition(minor_stratum)} ({minor_rows})"
    )


def describe_direction(name: str, subject: str, trend_sign: float) -> str:
    """Describe an effect without figures."""
    if not trend_sign:
        return f"{subject} varies with {name}"
    return f"{subject} {_get_direction_verb(trend_sign)} as {name} rises"


def _describe_missing_values(name: str, bins: ValueBins, profile: TargetProfile) -> str:
    weights = profile.total_weights  # the last bin holds the missing values
    if not (profile.has_enough_rows[-1] and weights[:-1].any()):
        return ""
    deviation = _compute_deviations(profile)[-1]
    contrast_squares = deviation**2 * weights[-1] * weights.sum() / weights[:-1].sum()
    if contrast_squares <= _MIN_MISSING_EFFECT * _compute_between_squares(profile):
        return ""
    if profile.is_residual or profile.statistic is ProfileStatistic.MEDIAN:  # medians do not pool
        comparison = "higher" if deviation > 0 else "lower"
        return f"{profile.subject} is {comparison} where {name} is missing"
    missing, known = _format_contrast(profile, bins.bin_count, bins.bin_count + 1)
    return (
        f"{profile.subject} is {missing} where {name} is missing, against {known} where it is known"
    )


def _describe_trend(
    name: str, bins: ValueBins, profile: TargetProfile, bin_indices: np.ndarray
) -> str:
    values, errors = profile.values[bin_indices], profile.standard_errors[bin_indices]
    sign = np.sign(values[-1] - values[0])
    if not (sign and _is_increasing(sign * values, errors, np.ptp(values))):
        return ""
    verb = _get_direction_verb(sign)
    first, last = bin_indices[[0, -1]].tolist()
    has_exact_ends = _are_single_values(bins, first, last)
    if has_exact_ends:
        feature_change = f"as {name} {_describe_feature_change(bins, first, last)}"
    else:  # "from under 1 to 5 or more" would read as one range
        feature_change = f"with later {name}" if bins.is_date else f"as {name} rises"
    if profile.is_residual:
        return f"{profile.subject} {verb} {feature_change}"
    start, end = _format_bins(profile, first, last)
    if has_exact_ends:
        clause = f"{profile.subject} {verb} from {start} to {end} {feature_change}"
    else:
        clause = (
            f"{profile.subject} {verb} {feature_change}: {start} where {name} is "
            f"{bins.describe_bins(first)}, against {end} where it is {bins.describe_bins(last)}"
        )
    missing_value = profile.values[-1]
    distance_from_range = max(missing_value - values.max(), values.min() - missing_value)
    is_outside_range = distance_from_range > _MIN_Z_SCORE * profile.standard_errors[-1]
    if profile.has_enough_rows[-1] and is_outside_range:
        missing, *_ = _format_bins(profile, -1, *bin_indices)
        clause += f", and {'is ' if has_exact_ends else ''}{missing} where it is missing"
    return clause


def _describe_turning_point(
    name: str, bins: ValueBins, profile: TargetProfile, bin_indices: np.ndarray
) -> str:
    values, errors = profile.values[bin_indices], profile.standard_errors[bin_indices]
    for sign, superlative in ((1, "highest"), (-1, "lowest")):
        turn = int(np.argmax(sign * values))
        sides = (slice(turn + 1), slice(None, turn - 1, -1))  # each runs towards the turn
        is_unimodal = 0 < turn < len(values) - 1 and all(
            _is_increasing(sign * values[side], errors[side], np.ptp(values)) for side in sides
        )
        if not is_unimodal:
            continue
        turn_bin, first, last = bin_indices[[turn, 0, -1]].tolist()
        turning_point = f"{profile.subject} is {superlative} where {name} is"
        turning_point += f" {bins.describe_bins(turn_bin)}"
        if profile.is_residual:
            return turning_point
        extreme, start, end = _format_bins(profile, turn_bin, first, last)
        return (
            f"{turning_point}: {extreme}, against {start} where it is {bins.describe_bins(first)}, "
            f"and {end} where it is {bins.describe_bins(last)}"
        )
    return ""


def _describe_extremes(
    name: str, bins: ValueBins, profile: TargetProfile, bin_indices: np.ndarray
) -> str:
    values, errors = profile.values[bin_indices], profile.standard_errors[bin_indices]
    # Compare confidence bounds, since a small bin may be extreme through sampling error.
    highest, lowest = bin_indices[[np.argmax(values - errors), np.argmin(values + errors)]]
    if profile.values[highest] <= profile.values[lowest]:
        highest, lowest = bin_indices[[values.argmax(), values.argmin()]]
    if highest == lowest:
        return ""
    high_condition = f"where {name} is {bins.describe_bins(highest)}"
    low_condition = f"where it is {bins.describe_bins(lowest)}"
    if profile.is_residual:
        return f"{profile.subject} is higher {high_condition} than {low_condition}"
    maximum, minimum = _format_bins(profile, highest, lowest)
    is_irregular = bins.is_ordered and len(bin_indices) > 2
    verb = f"is non-monotonic in {name}:" if is_irregular else "is"
    return f"{profile.subject} {verb} {maximum} {high_condition}, against {minimum} {low_condition}"


def _describe_feature_change(bins: ValueBins, start: int, end: int) -> str:
    start_text, end_text = bins.describe_bins(start), bins.describe_bins(end)
    is_increase = bins.is_ordered and end < bins.bin_count and not bins.formatter.is_boolean
    verb = "rises" if is_increase and not bins.is_date else "goes"
    if not is_increase or _are_single_values(bins, start, end):
        return f"{verb} from {start_text} to {end_text}"
    # The parentheses keep two ranges from reading as one, as in "from 0 to 3 to under 5".
    low, high = ("earlier", "later") if bins.is_date else ("low", "high")
    return f"{verb} from {low} ({start_text}) to {high} ({end_text})"


def _are_single_values(bins: ValueBins, *bin_indices: int) -> bool:
    return all(bins.single_values[index] is not None for index in bin_indices)


def _get_direction_verb(sign: float) -> str:
    return "rises" if sign > 0 else "falls"


def _select_largest_bins(weights: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-weights, kind="stable")[:_MAX_COMPARED_BINS])


def _drop_negligible_bins(profile: TargetProfile, bin_indices: np.ndarray) -> np.ndarray:
    """Drop the small bins, which could mask a trend, unless they hold much of the effect."""
    weights = profile.total_weights[bin_indices]
    squares = weights * _compute_deviations(profile)[bin_indices] ** 2
    is_small = weights < _SMALL_BIN_FRACTION * weights.sum()
    is_negligible = squares[is_small].sum() < _NEGLIGIBLE_FRACTION * squares.sum()
    if is_negligible and np.count_nonzero(~is_small) > 1:
        return bin_indices[~is_small]
    return bin_indices


def _is_increasing(values: np.ndarray, standard_errors: np.ndarray, value_range: float) -> bool:
    """Whether every decrease between two bins is negligible or within sampling error."""
    decreases = np.triu(values[:, None] - values)
    sampling_errors = _MIN_Z_SCORE * np.hypot(standard_errors[:, None], standard_errors)
    tolerances = sampling_errors.clip(
        _NEGLIGIBLE_FRACTION * value_range, _MAX_REVERSAL_FRACTION * value_range
    )
    return bool((decreases <= tolerances).all())


def _compute_deviations(profile: TargetProfile) -> np.ndarray:
    """Return each bin's difference from the weighted mean of all bins."""
    values = np.nan_to_num(profile.values)
    return values - values @ profile.total_weights / profile.total_weights.sum()


def _compute_between_squares(profile: TargetProfile) -> float:
    """Return the between-bin sum of squares, minus its expectation from sampling error."""
    excess = _compute_deviations(profile) ** 2 - np.nan_to_num(profile.standard_errors) ** 2
    return max(float(profile.total_weights @ excess), 0)


def _format_contrast(profile: TargetProfile, start: int, stop: int) -> list[str]:
    """Format the pooled value of the bins in [start, stop), and that of the other bins."""
    is_inside = np.isin(np.arange(len(profile.values)), range(start, stop))
    masks = (is_inside, ~is_inside)
    texts = profile.format_values(*(_pool_bins(profile, mask) for mask in masks))
    return _append_row_counts(texts, [profile.row_counts[mask].sum() for mask in masks])


def _format_bins(profile: TargetProfile, *bin_indices: int) -> list[str]:
    texts = profile.format_values(*profile.values[list(bin_indices)])
    return _append_row_counts(texts, profile.row_counts[list(bin_indices)].tolist())


def _append_row_counts(texts: list[str], row_counts: list[int]) -> list[str]:
    return [
        f"{text} ({format_count(row_count, 'row')})"
        for text, row_count in zip(texts, row_counts, strict=True)
    ]


def _pool_bins(profile: TargetProfile, mask: np.ndarray) -> float:
    values, weights = np.nan_to_num(profile.values[mask]), profile.total_weights[mask]
    if profile.statistic is ProfileStatistic.STANDARD_DEVIATION:
        return float(np.sqrt(np.average(values**2, weights=weights)))
    return float(np.average(values, weights=weights))
