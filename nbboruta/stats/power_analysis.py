"""The test and power analysis of PowerShap (Verhaeghe et al. 2022)."""

import numpy as np
from scipy import special

_MAX_REQUIRED_ROUNDS = 2**20  # the upper bound of the bisection; far beyond any feasible run
_NONCENTRALITY_RANGE = (-5.0, 500.0)  # outside it, the power is 0 or 1 in practice
_STD_EPSILON = 1e-12  # for a feature and probe that the model never used


def compute_powershap_statistics(
    impacts: np.ndarray, probe_impacts: np.ndarray, alpha: float, target_power: float
) -> dict[str, np.ndarray]:
    """Compare (rounds, features) impacts with those of each feature's random probe."""
    round_count, feature_count = impacts.shape
    mean_impacts, mean_probe_impacts = impacts.mean(axis=0), probe_impacts.mean(axis=0)
    # A tie counts against the feature: the model may have used neither it nor the probe.
    p_values = (impacts <= mean_probe_impacts).mean(axis=0)
    effect_sizes, power, required_rounds = np.full((3, feature_count), np.nan)
    if round_count > 1:
        variance_sums = impacts.var(axis=0, ddof=1) + probe_impacts.var(axis=0, ddof=1)
        pooled_std = np.maximum(np.sqrt(variance_sums / 2), _STD_EPSILON)
        effect_sizes = (mean_impacts - mean_probe_impacts) / pooled_std
        power = compute_t_test_power(effect_sizes, round_count, alpha)
        is_significant = p_values < alpha
        required_rounds[is_significant] = compute_required_rounds(
            effect_sizes[is_significant], alpha, target_power
        )
    return {
        "hits": (impacts > mean_probe_impacts).sum(axis=0),
        "rounds": np.full(feature_count, round_count),
        "impact": mean_impacts,
        "p_value": p_values,
        "effect_size": effect_sizes,
        "power": power,
        "required_iterations": required_rounds,
    }


def compute_t_test_power(
    effect_sizes: np.ndarray, round_counts: np.ndarray | int, alpha: float
) -> np.ndarray:
    """Return the power of a one-sided, one-sample t-test for Cohen's d of `effect_sizes`."""
    degrees_of_freedom = np.asarray(round_counts, dtype=float) - 1
    critical_values = special.stdtrit(degrees_of_freedom, 1 - alpha)
    noncentrality = np.clip(effect_sizes * np.sqrt(round_counts), *_NONCENTRALITY_RANGE)
    # SciPy returns NaN far in a tail, where the probability is 0 or 1 in practice.
    type_2_errors = special.nctdtr(degrees_of_freedom, noncentrality, critical_values)
    return np.where(np.isnan(type_2_errors), noncentrality > critical_values, 1 - type_2_errors)


def compute_required_rounds(
    effect_sizes: np.ndarray, alpha: float, target_power: float
) -> np.ndarray:
    """Return the minimum round count at which the t-test has `target_power`, by bisection."""
    lower = np.ones(len(effect_sizes), dtype=int)
    upper = np.full(len(effect_sizes), _MAX_REQUIRED_ROUNDS)
    while (upper - lower > 1).any():
        middle = (lower + upper + 1) // 2
        has_power = compute_t_test_power(effect_sizes, middle, alpha) >= target_power
        lower, upper = np.where(has_power, lower, middle), np.where(has_power, middle, upper)
    return upper
