"""The fast rule for an explicit `model` or `importance`, whose hits alone decide the features."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from nbboruta.data.memory_checks import check_fit_memory
from nbboruta.data.problem import Problem
from nbboruta.methods.boruta.binomial_tests import compute_binomial_tail
from nbboruta.methods.boruta.hit_count_rule import HitCountRule, RoundOutcome
from nbboruta.methods.shadow_importance import has_fixed_columns, sample_round_rows
from nbboruta.methods.snapshot import CONFIRMED, REJECTED, TENTATIVE, Snapshot
from nbboruta.models.introspection import get_final_estimator, has_native_importance
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.correlation import compute_absolute_correlations, rank_columns

# Several shadows per feature reduce the threshold's variance, and cost little on a narrow table.
_SHADOWS_PER_FEATURE = 3
_SHADOW_COUNT_RANGE = (12, 60)
# Each added noise column degrades a kernel or distance-based model, so it gets Boruta's minimum.
_KERNEL_SHADOW_COUNT = 5
_MASKING_CORRELATION = 0.5  # above this rank correlation one feature can mask another
_CORRELATION_STANDARD_ERRORS = 4  # keeps sampling error from passing as correlation
_CORRELATION_ROW_COUNT = 500  # gives a standard error of about 0.045
_MAX_REFITS = 3  # bounds a round's cost at four fits
_LOOKAHEAD_ROUNDS = 6  # the horizon over which `should_stop_early` projects the hit rate
_ROUNDS_PER_MISS = 3  # one miss delays the earliest confirmation by about this many rounds


class ModelImportanceRule(HitCountRule):
    """Keeps the shadows of rejected features, so the threshold does not fall during the run.

    The best noise feature is thus compared with at least as many shadows as there are features.
    """

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self._shadow_copy_count = math.ceil(self._choose_shadow_count() / problem.n_columns)
        # The maximum over the shadows already corrects for the number of features.
        self._one_sided_alpha = options.alpha / 2
        row_indices = sample_round_rows(problem, options, np.random.default_rng(0))
        check_fit_memory(
            problem.take_rows(row_indices), "This model", copy_count=1 + self._shadow_copy_count
        )

    def run_round(
        self,
        active_indices: np.ndarray,
        round_number: int,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> RoundOutcome:
        rng = np.random.default_rng([self.options.random_state, round_number])
        shadows = self._sample_shadows(rng)
        row_indices = sample_round_rows(self.problem, self.options, rng)

        def fit_features(indices: np.ndarray) -> RoundOutcome:
            return self._fit_with_shadows(indices, shadows, row_indices, rng, thread_count, stop)

        first_fit, importance_kind = fit_features(active_indices)
        importance, hits = first_fit.importance.copy(), first_fit.hits.copy()
        # A model needs only one of several correlated features, so refit without those that hit.
        remaining, correlations = active_indices, _RankCorrelations(self.problem, active_indices)
        for _ in range(_MAX_REFITS):
            hit_indices, miss_indices = remaining[hits[remaining]], remaining[~hits[remaining]]
            is_correlated = correlations.find_correlated_pairs(hit_indices, miss_indices)
            if not is_correlated.any():
                break
            remaining = np.setdiff1d(remaining, hit_indices[is_correlated.any(axis=1)])
            refit = fit_features(remaining).result
            masked = miss_indices[is_correlated.any(axis=0) & refit.hits[miss_indices]]
            # Shift their importance to the first fit's threshold, which is the one reported.
            shifts = first_fit.thresholds - refit.thresholds
            timescales = self.shadow_sampler.timescales[masked]
            importance[masked] = refit.importance[masked] + shifts[timescales]
            hits[masked] = True
        return RoundOutcome(replace(first_fit, importance=importance, hits=hits), importance_kind)

    def compute_decisions(self, snapshot: Snapshot) -> np.ndarray:
        hits, round_count = snapshot.statistics["hits"], snapshot.completed_steps
        is_confirmed = compute_binomial_tail(hits, round_count) <= self._one_sided_alpha
        is_rejected = (
            compute_binomial_tail(round_count - hits, round_count) <= self._one_sided_alpha
        )
        decisions = np.select([is_confirmed, is_rejected], [CONFIRMED, REJECTED], TENTATIVE)
        return np.where(snapshot.decisions == TENTATIVE, decisions, snapshot.decisions)

    def should_stop_early(self, snapshot: Snapshot) -> bool:
        """Return whether no tentative feature would be confirmed soon at its recent hit rate."""
        round_count = snapshot.completed_steps
        first_decisive_round = -np.log2(self._one_sided_alpha)
        if round_count < first_decisive_round + _ROUNDS_PER_MISS:
            return False
        is_tentative = snapshot.decisions == TENTATIVE
        # The first third is skipped, because hit rates change as features are rejected.
        recent_rounds = snapshot.history[round_count // 3 :]
        hit_rates = np.mean([item.hits[is_tentative] for item in recent_rounds], axis=0)
        future_hits = (hit_rates * _LOOKAHEAD_ROUNDS).astype(int)
        projected_hits = snapshot.statistics["hits"][is_tentative] + future_hits
        p_values = compute_binomial_tail(projected_hits, round_count + _LOOKAHEAD_ROUNDS)
        return bool((p_values > self._one_sided_alpha).all())

    def _choose_shadow_count(self) -> int:
        estimator = get_final_estimator(self.options.model)
        is_kernel_like = not (isinstance(estimator, str) or has_native_importance(estimator))
        if is_kernel_like and not has_fixed_columns(self.problem, self.options):
            return _KERNEL_SHADOW_COUNT
        return int(np.clip(_SHADOWS_PER_FEATURE * self.problem.n_columns, *_SHADOW_COUNT_RANGE))

    def _sample_shadows(self, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each shadow's source feature and its row map."""
        timescales = self.shadow_sampler.timescales
        row_maps: list[np.ndarray] = []
        for _ in range(self._shadow_copy_count):
            # A shared row map preserves the correlations between the shadows of one copy.
            row_map_by_timescale = {
                timescale: self.shadow_sampler.sample_row_map(rng, timescale)
                for timescale in np.unique(timescales).tolist()
            }
            row_maps += [row_map_by_timescale[timescale] for timescale in timescales.tolist()]
        return np.tile(np.arange(len(timescales)), self._shadow_copy_count), row_maps


class _RankCorrelations:
    """Ranks the features of ascending `feature_indices` at most once for all refits of a round."""

    def __init__(self, problem: Problem, feature_indices: np.ndarray) -> None:
        self._problem = problem
        self._feature_indices = feature_indices

    @cached_property
    def _ranks(self) -> np.ndarray:
        sample = self._problem.subsample_rows(_CORRELATION_ROW_COUNT)
        ranks = rank_columns(sample.stack_columns(self._feature_indices), rank_missing_first=True)
        return ranks - ranks.mean(axis=1, keepdims=True)

    def find_correlated_pairs(
        self, left_indices: np.ndarray, right_indices: np.ndarray
    ) -> np.ndarray:
        """Return a mask of shape (left, right) of the pairs in which one can mask the other."""
        if not len(left_indices) or not len(right_indices):
            return np.zeros((len(left_indices), len(right_indices)), dtype=bool)
        left = self._ranks[self._feature_indices.searchsorted(left_indices)]
        right = self._ranks[self._feature_indices.searchsorted(right_indices)]
        correlations = compute_absolute_correlations(left, right, is_centered=True)
        sampling_bound = _CORRELATION_STANDARD_ERRORS / np.sqrt(left.shape[1])
        return correlations > max(_MASKING_CORRELATION, sampling_bound)
