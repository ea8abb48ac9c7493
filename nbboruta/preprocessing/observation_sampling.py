"""Expand `counts` to one row for each observation, or for each of a random sample of them."""

from dataclasses import replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.diagnostics import Diagnostic
from nbboruta.runtime.limits import check_table_size

# This many observations detect a correlation of about 0.003, in about 0.6 GB.
MAX_OBSERVATIONS = 2_000_000
_MAX_OBSERVATIONS_PER_ROW = 4  # the limit for a table with many rows
_MIN_CLASS_FRACTION = 0.2  # of an equal share of the sample, which therefore grows by 20% at most
_SAMPLE_SEED = 0  # fixed, so that every run of a comparison has the same rows


def expand_counts(
    problem: Problem, counts: np.ndarray, supports_weights: bool
) -> tuple[Problem, list[Diagnostic]]:
    """Repeat each row by its count. Above the limit, keep each observation with a probability.

    The probability depends on the class at most, so a feature that is independent of the target
    stays independent, and the error rate holds.
    """
    total = counts.sum()
    max_total = max(MAX_OBSERVATIONS, _MAX_OBSERVATIONS_PER_ROW * len(counts))
    repetitions, diagnostics = counts.astype(np.int64), []
    if total > max_total:
        probabilities = np.full(len(counts), max_total / total)
        if supports_weights and problem.has_target and problem.target.n_classes:
            class_totals = np.bincount(problem.y, counts)
            probabilities = _compute_class_probabilities(class_totals, max_total)[problem.y]
            if np.ptp(probabilities):
                weights = 1 if problem.weights is None else problem.weights
                problem = replace(problem, weights=weights / probabilities)
        repetitions = np.random.default_rng(_SAMPLE_SEED).binomial(repetitions, probabilities)
        message = (
            f"The counts add up to {total:,.0f} observations, of which a random sample of "
            f"{repetitions.sum():,} was used. The error rate holds, but a very weak effect or a "
            "very rare level may be missed."
        )
        diagnostics.append(Diagnostic("sampled_counts", "info", (), message))
    check_table_size(int(repetitions.sum()), 1)
    return problem.take_rows(np.repeat(np.arange(len(counts)), repetitions)), diagnostics


def _compute_class_probabilities(class_totals: np.ndarray, sample_size: int) -> np.ndarray:
    """Sample uniformly, but raise a rare class to `min_size` observations, or keep it whole."""
    min_size = _MIN_CLASS_FRACTION * sample_size / len(class_totals)
    probabilities = np.maximum(sample_size / class_totals.sum(), min_size / class_totals.clip(1))
    return np.minimum(probabilities, 1)
