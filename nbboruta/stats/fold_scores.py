"""Summary statistics of cross-validation scores. A fold that could not be scored is NaN."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from nbboruta.errors import InputError

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


def compute_mean_and_margin(
    scores: Sequence[float] | np.ndarray, test_train_ratio: float
) -> tuple[float, float]:
    """Return the mean score and the half-width of its 95% confidence interval.

    Folds share training rows, so the variance has the correction of Nadeau and Bengio (2003).
    """
    mean, std = compute_mean_and_std(scores)
    fold_count = int(np.count_nonzero(~np.isnan(scores)))
    if fold_count < 2:
        return mean, float("nan")
    sample_variance = std**2 * fold_count / (fold_count - 1)
    variance = sample_variance * (1 / fold_count + test_train_ratio)
    return mean, float(stats.t.ppf(_UPPER_QUANTILE, fold_count - 1) * np.sqrt(variance))


def average_defined_scores(scores: Sequence[float]) -> float:
    """Return the mean of the scores that are not NaN, or NaN if there is none."""
    defined_scores = [score for score in scores if not np.isnan(score)]
    return sum(defined_scores) / len(defined_scores) if defined_scores else np.nan


def compute_mean_and_std(scores: Sequence[float] | np.ndarray) -> tuple[float, float]:
    valid_scores = np.array(scores)[~np.isnan(scores)]
    if not len(valid_scores):
        raise InputError(
            f"No fold holds enough rows of each class to score: all {len(scores)} scores are NaN. "
            "Lower cv."
        )
    return float(valid_scores.mean()), float(valid_scores.std())
