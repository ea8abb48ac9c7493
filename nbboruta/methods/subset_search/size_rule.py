"""Choose a subset size from a noisy curve of scores by size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

# The maximum of noisy scores is biased upward, so the best score is a mean over this many sizes.
_PLATEAU_SIZE_COUNT = 3
# The fraction of the lift that is withheld from `tolerance`. The first size to pass has a
# favourable sampling error, and a full-size model gains more from weak features than the search's
# booster does, so new rows lose about this much more than the curve shows.
_TOLERANCE_RESERVE = 0.004
# Too many features cost less than too few, so a size must pass by this many standard errors.
_DECISION_STANDARD_ERRORS = 1
_PEAK_STANDARD_ERRORS = 2  # one size's score replaces the plateau's mean only after this deduction
# Rules a size out. It is more than 2 because folds share rows, which their standard error ignores.
_EXCLUSION_STANDARD_ERRORS = 3


def find_plateau(scores: Sequence[float] | np.ndarray) -> slice:
    """The run of sizes with the best mean score: a short window, or all sizes from one onward."""
    count = len(scores)
    starts = range(max(count - _PLATEAU_SIZE_COUNT, 0) + 1)
    runs = [slice(start, stop) for start in starts for stop in (start + _PLATEAU_SIZE_COUNT, count)]
    return max(runs, key=lambda run: float(np.mean(scores[run])))


def compute_paired_standard_errors(fold_scores: np.ndarray) -> tuple[float, ...]:
    """The standard error of each size's difference from the plateau, from (n_sizes, n_folds)."""
    scores = pd.DataFrame(fold_scores)
    plateau_scores = scores.iloc[find_plateau(scores.mean(axis=1).to_numpy())].mean()
    return tuple((scores - plateau_scores).sem(axis=1).fillna(0).tolist())


def is_clearly_positive(fold_differences: np.ndarray) -> bool:
    """Whether the folds rule out a mean difference of 0. An unscored fold is NaN."""
    differences = fold_differences[~np.isnan(fold_differences)]
    if len(differences) < 2:
        return False
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    return bool(differences.mean() > _EXCLUSION_STANDARD_ERRORS * standard_error)


@dataclass(frozen=True, eq=False)
class SizeRule:
    """The smoothed curve up to the end of its plateau. Larger sizes only add noise to the model."""

    sizes: np.ndarray  # ascending from 0
    scores: np.ndarray
    standard_errors: np.ndarray  # nonincreasing
    required_score: float

    @classmethod
    def from_curve(
        cls,
        sizes: Sequence[int],
        scores: Sequence[float],
        standard_errors: Sequence[float],
        null_model_score: float,
        tolerance: float,
    ) -> SizeRule:
        """Allow a loss of `tolerance` of the lift, less a reserve of at most half of it."""
        plateau = find_plateau(scores)
        rising_scores = np.array(scores[: plateau.stop])
        errors = np.array(standard_errors[: plateau.stop] or np.zeros_like(rising_scores))
        # A curve that is still rising has no plateau, and its end then clearly beats that mean.
        clear_scores = (rising_scores - _PEAK_STANDARD_ERRORS * errors)[plateau]
        best_score = float(max(np.mean(scores[plateau]), *clear_scores))
        lift = max(best_score - null_model_score, 0)
        allowed_loss = tolerance - min(tolerance / 2, _TOLERANCE_RESERVE)
        return cls(
            sizes=np.array(sizes[: plateau.stop]),
            # Smoothing fills the dips. It must not hide that a small size beats the larger ones.
            scores=np.maximum(rising_scores, isotonic_regression(rising_scores).x),
            standard_errors=isotonic_regression(errors, increasing=False).x,
            required_score=best_score - allowed_loss * lift,
        )

    def find_sufficient_size(self) -> int:
        """The smallest size that clearly reaches the required score, or else the plateau's last."""
        return self._find_first_size(_DECISION_STANDARD_ERRORS)

    def find_estimated_size(self) -> int:
        """The smallest size whose estimated score reaches the required score."""
        return self._find_first_size(0)

    def find_plausible_size(self) -> int:
        """The smallest size that the curve does not rule out."""
        return self._find_first_size(-_EXCLUSION_STANDARD_ERRORS)

    def _find_first_size(self, standard_error_count: float) -> int:
        bounds = self.scores - standard_error_count * self.standard_errors
        is_reached = bounds >= self.required_score
        return int(self.sizes[is_reached.argmax() if is_reached.any() else -1])
