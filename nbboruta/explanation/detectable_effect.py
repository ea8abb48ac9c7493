"""Describe the minimum detectable effect, which qualifies a result with no confirmed feature."""

from statistics import NormalDist

import numpy as np

from nbboruta.data.dataset import Dataset
from nbboruta.data.survival import SurvivalTarget
from nbboruta.data.target import Target
from nbboruta.errors import format_count
from nbboruta.explanation.target_profiles import TargetProfiler
from nbboruta.explanation.value_formatting import format_percent
from nbboruta.methods.snapshot import Snapshot
from nbboruta.options.definition import DEFAULT_ERROR_RATE

_POWER = 0.8  # the conventional level
_MAX_EFFECT = 0.9  # near its upper bound of 1, the normal approximation fails
_PERCENT_STEPS, _DIFFERENCE_STEPS = 30, 20  # show about two significant digits of the change


def describe_detectable_effect(
    profiler: TargetProfiler, dataset: Dataset, snapshot: Snapshot, candidate_count: int
) -> str:
    """Describe it for a balanced binary feature, which is the easiest kind to detect."""
    problem, group_count = dataset.problem, dataset.schema.n_groups
    weights = np.ones(problem.n_rows) if problem.weights is None else problem.weights
    weights = weights / weights.mean()
    effective_size = min(weights.sum() ** 2 / (weights @ weights), group_count or np.inf)

    normal = NormalDist()
    z_threshold = -normal.inv_cdf(DEFAULT_ERROR_RATE / candidate_count / 2)
    has_measured_threshold = "evidence" in snapshot.statistics and not problem.has_dependent_rows
    if has_measured_threshold:
        measured_thresholds = [record.thresholds[0] for record in snapshot.history]
        z_threshold = max(z_threshold, np.median(measured_thresholds))
    if problem.target.n_classes > 2:  # a Bonferroni correction over the classes
        z_threshold = np.sqrt(z_threshold**2 + 2 * np.log(problem.target.n_classes))
    effect = (z_threshold + normal.inv_cdf(_POWER)) / np.sqrt(effective_size)

    sample_size = format_count(problem.n_rows, "row")
    if group_count:
        sample_size = format_count(group_count, "group")
    change = _describe_target_change(profiler, problem.target, effect, weights)
    if not change:
        return f"With {sample_size}, even a very large effect could go undetected."
    qualifier = "about" if has_measured_threshold else "at most"
    return (
        f"With {sample_size}, a column would have been detected with {qualifier} {_POWER:.0%} "
        f"power if it {change} between one half of the rows and the other (an effect of "
        f"{effect:.2g}). Smaller effects may be undetected."
    )


def _describe_target_change(
    profiler: TargetProfiler, target: Target, effect: float, weights: np.ndarray
) -> str:
    """Express the correlation `effect` in the target's units, or return "" if it is infeasible."""
    if effect > _MAX_EFFECT:
        return ""
    if isinstance(target, SurvivalTarget):
        # The two halves have the fractions (1 + imbalance) / 2 and (1 - imbalance) / 2 of events.
        imbalance = effect / np.sqrt(np.average(target.events, weights=weights))
        if imbalance >= _MAX_EFFECT:
            return ""
        return f"moved {profiler.target_name} {(1 + imbalance) / (1 - imbalance):.3g}-fold"
    if target.n_classes:
        class_fractions = np.bincount(target.values, weights) / weights.sum()
        is_binary = target.n_classes == 2
        class_index = profiler.positive_class_index if is_binary else int(class_fractions.argmax())
        fraction = class_fractions[class_index]
        shift = effect * np.sqrt(fraction * (1 - fraction))
        if shift > min(fraction, 1 - fraction):
            return ""
        low = format_percent(fraction - shift, shift / _PERCENT_STEPS)
        high = format_percent(fraction + shift, shift / _PERCENT_STEPS)
        return f"moved {profiler.describe_class_fraction(class_index)} from {low} to {high}"
    centered = target.values - np.average(target.values, weights=weights)
    difference = 2 * effect * np.sqrt(np.average(centered**2, weights=weights))
    text = profiler.formatter.format_difference(difference, difference / _DIFFERENCE_STEPS)
    return f"moved the mean of {profiler.target_name} by {text}"
