"""Compute decisions and p-values from the observed scores and the shadow scores.

Both records hold sums over permutations, so the cost of a round does not grow during a run.
`shadows` is always indexed by feature and permutation.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nbboruta.methods.snapshot import CONFIRMED, REJECTED, TENTATIVE
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS

_MAX_TAIL_EXCESS = 1400  # exp(-1400 / 2) is about the smallest float64
_FLOOR_QUANTILE = 0.75  # of the shadows: no threshold is this low at the usual error rates
_FLOOR_SAMPLE_FEATURES = 500  # enough to estimate that quantile
_MIN_BETA_PARAMETER = 1e-9  # the beta function needs positive parameters


def count_allowed_exceedances(discovery_count: np.ndarray | int, feature_count: int) -> np.ndarray:
    """Return how many shadows must reach a score for a permutation to count as one full error.

    The expected number of false positives is `error_rate` times this. The bound by the discoveries
    keeps them a small fraction of the confirmed features. The bound by the remaining features keeps
    the rate of any few noise features at `error_rate`, however many others are relevant.
    """
    bound = np.minimum(discovery_count, feature_count - discovery_count)
    return np.maximum(bound / FAST_RULE_PARAMETERS.features_per_exceedance, 1)


@dataclass(frozen=True, eq=False)
class PooledNull:
    """The shadows of all features as one null distribution."""

    scores: np.ndarray
    exceedance_counts: np.ndarray | int = 0  # by feature: the shadows that reach its score
    shadow_count: int = 0
    best_shadow: float = -np.inf

    def add_shadows(self, shadows: np.ndarray) -> PooledNull:
        pool = np.sort(shadows, axis=None)
        new_exceedances = len(pool) - np.searchsorted(pool, self.scores)
        return PooledNull(
            self.scores,
            self.exceedance_counts + new_exceedances,
            self.shadow_count + len(pool),
            max(self.best_shadow, float(pool[-1])),
        )

    @property
    def p_values(self) -> np.ndarray:
        """The fraction of shadows that reach each score, with a normal tail past the best one."""
        excess = np.clip(self.scores.astype(float) - self.best_shadow, 0, _MAX_TAIL_EXCESS)
        return (self.exceedance_counts + np.exp(-excess / 2)) / (self.shadow_count + 1)


@dataclass(frozen=True, eq=False)
class ExceedanceCounts:
    """The step-down procedure of Westfall and Young (1993), over features by descending score.

    A feature is compared with its own shadows and those of the features below it. It is above the
    threshold if they reach its score in a fraction of the permutations below `error_rate`.
    """

    ranks: np.ndarray  # by feature, from 0
    ranked_scores: np.ndarray  # of the features that could pass; the others are rejected
    error_rate: float
    loss: np.ndarray  # by rank, summed over the permutations; a full error is a loss of 1
    squared_loss: np.ndarray
    permutation_count: int = 0

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, shadows: np.ndarray, error_rate: float
    ) -> ExceedanceCounts:
        order = np.argsort(-scores, kind="stable")
        sample = shadows[:: len(shadows) // _FLOOR_SAMPLE_FEATURES + 1]
        floor = np.quantile(sample, min(_FLOOR_QUANTILE, 1 - 2 * error_rate))
        ranked_scores = scores[order][: np.count_nonzero(scores > floor)]
        zeros = np.zeros(len(ranked_scores))
        return cls(np.argsort(order), ranked_scores, error_rate, zeros, zeros).add_shadows(shadows)

    def add_shadows(self, shadows: np.ndarray) -> ExceedanceCounts:
        rank_count, permutation_count = len(self.ranked_scores), shadows.shape[1]
        features, permutations = np.nonzero(shadows >= self.ranked_scores.min(initial=np.inf))
        # A shadow counts from the first rank whose score it reaches, down to its own feature's.
        first_rank = np.searchsorted(-self.ranked_scores, -shadows[features, permutations])
        end_rank = np.clip(self.ranks[features] + 1, first_rank, rank_count)
        size = (rank_count + 1) * permutation_count
        changes = np.bincount(first_rank * permutation_count + permutations, minlength=size)
        changes -= np.bincount(end_rank * permutation_count + permutations, minlength=size)
        exceedances = changes.reshape(-1, permutation_count).cumsum(axis=0)[:-1]
        loss = np.minimum(exceedances / self._allowed_exceedances[:, None], 1)
        return replace(
            self,
            loss=self.loss + loss.sum(axis=1),
            squared_loss=self.squared_loss + (loss**2).sum(axis=1),
            permutation_count=self.permutation_count + permutation_count,
        )

    @property
    def is_above_threshold(self) -> np.ndarray:
        """By feature, for the threshold that the permutations so far give."""
        errors, trials = self._count_errors_and_trials()
        return self._apply_step_down(errors + 1 <= self.error_rate * (trials + 1))

    def decide_features(self, alpha: float, growth: float = 1) -> np.ndarray:
        """Run binomial tests at level `alpha`, as if there were `growth` times as many trials."""
        errors, trials = self._count_errors_and_trials()
        errors, successes = errors * growth, (trials - errors) * growth
        positive_errors = np.maximum(errors, _MIN_BETA_PARAMETER)
        positive_successes = np.maximum(successes, _MIN_BETA_PARAMETER)
        lower_tail = special.betaincc(errors + 1, positive_successes, self.error_rate)
        upper_tail = special.betainc(positive_errors, successes + 1, self.error_rate)
        is_confirmed = self._apply_step_down(lower_tail <= alpha)
        is_undecided = self._apply_step_down(upper_tail > alpha)
        return np.select([is_confirmed, is_undecided], [CONFIRMED, TENTATIVE], REJECTED)

    @property
    def _allowed_exceedances(self) -> np.ndarray:
        return count_allowed_exceedances(np.arange(len(self.ranked_scores)), len(self.ranks))

    def _count_errors_and_trials(self) -> tuple[np.ndarray, np.ndarray]:
        """Shadows of correlated features exceed together, so each such cluster is one error."""
        single_loss = 1 / self._allowed_exceedances
        cluster_loss = (self.squared_loss + single_loss**2) / (self.loss + single_loss)
        return self.loss / cluster_loss, self.permutation_count / cluster_loss

    def _apply_step_down(self, has_passed: np.ndarray) -> np.ndarray:
        """Map `has_passed` from ranks to features. A feature passes only if all above it do."""
        passed_count = np.count_nonzero(np.logical_and.accumulate(has_passed))
        return self.ranks < passed_count
