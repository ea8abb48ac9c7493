"""The default rule: each round adds permutations, and all of them so far set the threshold."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import get_remote_mask, get_sparse_mask
from nbboruta.methods.boruta.source_plan import SourcePlan
from nbboruta.methods.permutation_test.multi_target_plan import MultiTargetPlan
from nbboruta.methods.permutation_test.step_down import (
    ExceedanceCounts,
    PooledNull,
    count_allowed_exceedances,
)
from nbboruta.methods.snapshot import (
    CONFIRMED,
    REJECTED,
    TENTATIVE,
    RoundResult,
    Snapshot,
    TargetAttribution,
)
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.options.definition import DEFAULT_ERROR_RATE, Options
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.runtime.limits import check_available_memory, estimate_fast_rule_bytes
from nbboruta.runtime.thread_limits import limit_blas_threads

_DECISION_INTERVAL = 2  # rounds between decisions, so that two workers can run in parallel
_UNCAPPED_PERCENTILE = 100


class FastRule:
    """Scores and masks are indexed by family here, and by feature in the snapshots."""

    def __init__(self, problem: Problem, options: Options, stop: CancellationToken | None) -> None:
        is_exchangeable = not (problem.has_dependent_rows or len(problem.given_indices))
        sparse_count = int(get_sparse_mask(problem.columns).sum())
        dense_count = problem.n_columns - sparse_count
        required_bytes = estimate_fast_rule_bytes(
            problem.n_rows,
            dense_count,
            problem.target.n_classes,
            is_exchangeable,
            sparse_count,
            remote_column_count=int(get_remote_mask(problem.columns).sum()),
        )
        check_available_memory(required_bytes, "This run")
        self._error_rate = options.error_rate
        self._fdr = options.fdr
        self._alpha = options.alpha
        self._percentile = options.percentile
        self._stop = stop
        self._feature_count = problem.n_columns
        with limit_blas_threads(options.n_jobs):
            self._sources = SourcePlan(problem, options, stop)
        self._plan = self._sources.test_plan
        self._batch_size = self._plan.permutations_per_round
        # A smaller error rate needs proportionally more permutations to decide in as many rounds.
        self._batches_per_round = math.ceil(DEFAULT_ERROR_RATE / options.error_rate)
        self._counted_rounds = 0
        self._counts: ExceedanceCounts | None = None
        self._null = PooledNull(self._plan.scores)
        self._weighted_null = PooledNull(self._plan.scores + self._plan.prior_weights)
        self._has_converged = False
        self._best_shadows: list[np.ndarray] = []  # by round: the maximum in each permutation

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_stop": None}  # a cancellation token is local to its process

    def get_round_batch_size(self, completed_rounds: int, worker_count: int) -> int:
        rounds_to_decision = _DECISION_INTERVAL - completed_rounds % _DECISION_INTERVAL
        if not self._has_cheap_rounds:
            return rounds_to_decision
        # Dispatching a cheap round costs as much as running it, so batch all the required ones.
        return max(FAST_RULE_PARAMETERS.min_rounds - completed_rounds, rounds_to_decision)

    def run_round(
        self,
        active_indices: np.ndarray,
        round_number: int,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> np.ndarray:
        """Return the shadow scores, of shape (families, permutations)."""
        return self._score_shadows(round_number, stop)

    def should_stop_early(self, snapshot: Snapshot) -> bool:
        return self._has_converged and snapshot.completed_steps % _DECISION_INTERVAL == 0

    def update_snapshot(self, previous: Snapshot, shadows: np.ndarray) -> Snapshot:
        round_count = previous.completed_steps + 1
        # A resumed run recomputes its earlier rounds, so a snapshot need not store their shadows.
        for round_number in range(self._counted_rounds + 1, round_count):
            self._add_round(self._score_shadows(round_number, self._stop))
        counts = self._add_round(shadows)

        # Correlated features share their sampling error, so a prior weight lowers a p-value only
        # where the feature passes the family-wise threshold.
        uses_prior = counts.is_above_threshold & (self._plan.prior_weights > 0)
        weighted_p_values = np.where(uses_prior, self._weighted_null.p_values, 1)
        p_values = np.minimum(self._null.p_values, weighted_p_values)
        q_values = stats.false_discovery_control(p_values)
        # Late in the step-down a feature is compared mostly with its own shadows, which may be low.
        is_eligible = (p_values <= self._error_rate) | (self._percentile < _UNCAPPED_PERCENTILE)
        if self._fdr is None:
            is_above_threshold = counts.is_above_threshold & is_eligible
        else:
            is_above_threshold = q_values <= self._fdr

        decisions = self._update_decisions(previous, counts, is_above_threshold, is_eligible)
        is_active = (previous.decisions == TENTATIVE) | (previous.decisions == CONFIRMED)
        latest_round = self._build_round_result(shadows, is_above_threshold, uses_prior, is_active)
        history = (*previous.history, latest_round)
        return replace(
            previous,
            completed_steps=round_count,
            decisions=decisions,
            history=history,
            importance=self._expand_to_features(self._z_scores, np.nan),
            statistics={
                "hits": previous.statistics["hits"] + latest_round.hits,
                "rounds": previous.statistics["rounds"] + is_active,
                "p_value": self._expand_to_features(p_values, np.nan),
                "q_value": self._expand_to_features(q_values, np.nan),
                "evidence": self._label_evidence(history, uses_prior),
            },
            is_above_threshold=self._expand_to_features(is_above_threshold, False),
            interaction_partners=self._sources.interaction_partners,
            informative_features=self._sources.informative_features,
            score_name="z-score",
            target_attribution=self._attribute_to_targets(),
        )

    def _attribute_to_targets(self) -> TargetAttribution | None:
        """Use the single-step threshold, since a confirmed feature has null targets too."""
        if not isinstance(self._plan, MultiTargetPlan):
            return None
        threshold = np.quantile(np.concatenate(self._best_shadows), 1 - self._error_rate)
        return self._sources.map_attribution(self._plan.attribute_to_targets(float(threshold)))

    @property
    def _has_cheap_rounds(self) -> bool:
        min_permutations, _ = FAST_RULE_PARAMETERS.permutations_per_round
        return self._batch_size > min_permutations

    @property
    def _z_scores(self) -> np.ndarray:
        return np.sqrt(self._plan.scores, dtype=float)

    def _score_shadows(self, round_number: int, stop: CancellationToken | None) -> np.ndarray:
        first_batch = (round_number - 1) * self._batches_per_round + 1
        batches = range(first_batch, first_batch + self._batches_per_round)
        return np.hstack(
            [self._plan.compute_shadow_scores(batch, self._batch_size, stop) for batch in batches]
        )

    def _add_round(self, shadows: np.ndarray) -> ExceedanceCounts:
        self._null = self._null.add_shadows(shadows)
        if self._plan.prior_weights.any():
            weighted_shadows = shadows + self._plan.prior_weights[:, None]
            self._weighted_null = self._weighted_null.add_shadows(weighted_shadows)
        else:
            weighted_shadows, self._weighted_null = shadows, self._null
        capped_shadows = self._cap_at_percentile(weighted_shadows)
        if self._counts is None:
            self._counts = ExceedanceCounts.from_scores(
                self._weighted_null.scores, capped_shadows, self._error_rate
            )
        else:
            self._counts = self._counts.add_shadows(capped_shadows)
        self._counted_rounds += 1
        self._best_shadows.append(shadows.max(axis=0))
        return self._counts

    def _update_decisions(
        self,
        previous: Snapshot,
        counts: ExceedanceCounts,
        is_above_threshold: np.ndarray,
        is_eligible: np.ndarray,
    ) -> np.ndarray:
        """Return the decisions by feature, and record whether the run has converged."""
        decisions, round_count = previous.decisions, previous.completed_steps + 1
        if round_count >= FAST_RULE_PARAMETERS.min_rounds and round_count % _DECISION_INTERVAL == 0:
            family_decisions = counts.decide_features(self._alpha)
            self._has_converged = not self._needs_more_rounds(counts, family_decisions, round_count)
            if self._fdr is not None:
                # Decide only in the round that ends a default run, so that the q-values agree.
                is_out_of_rounds = round_count + _DECISION_INTERVAL > previous.total_steps
                if not (self._has_converged or is_out_of_rounds):
                    return decisions
                family_decisions = np.where(is_above_threshold, CONFIRMED, REJECTED)
            new_decisions = self._expand_to_features(family_decisions, TENTATIVE)
            decisions = np.where(decisions == TENTATIVE, new_decisions, decisions)
        if self._fdr is None:
            is_ineligible = ~self._expand_to_features(is_eligible, True)
            decisions = np.where((decisions == CONFIRMED) & is_ineligible, TENTATIVE, decisions)
        return decisions

    def _needs_more_rounds(
        self, counts: ExceedanceCounts, decisions: np.ndarray, round_count: int
    ) -> bool:
        """Return whether many features are tentative, or a few more rounds would confirm one."""
        parameters = FAST_RULE_PARAMETERS
        is_tentative = decisions == TENTATIVE
        confirmed_count = int(np.count_nonzero(decisions == CONFIRMED))
        tolerated_count = (
            parameters.tolerated_undecided + parameters.max_undecided_fraction * confirmed_count
        )
        has_budget = self._has_cheap_rounds and round_count < parameters.max_refining_rounds
        if has_budget and np.count_nonzero(is_tentative) > tolerated_count:
            return True
        # Even a feature that no shadow ever reaches needs this many permutations.
        required_permutations = math.log(self._alpha) / math.log1p(-self._error_rate)
        required_rounds = required_permutations / (self._batch_size * self._batches_per_round)
        last_round = max(parameters.min_rounds, required_rounds) + parameters.lookahead_rounds

        def count_projected_confirmations(round_number: float) -> int:
            projected = counts.decide_features(self._alpha, max(round_number / round_count, 1))
            return int(np.count_nonzero((projected == CONFIRMED) & is_tentative))

        # With a small batch size, one exceedance can leave the top features tentative. So continue
        # if `max_batch_size` permutations per round would confirm a large fraction more.
        _, max_batch_size = parameters.permutations_per_round
        equivalent_round = last_round * max_batch_size / self._batch_size
        return count_projected_confirmations(last_round) > 0 or (
            count_projected_confirmations(equivalent_round)
            > parameters.max_undecided_fraction * confirmed_count
        )

    def _build_round_result(
        self,
        shadows: np.ndarray,
        is_above_threshold: np.ndarray,
        uses_prior: np.ndarray,
        is_active: np.ndarray,
    ) -> RoundResult:
        shadow_summary = self._summarize_shadows(shadows, is_above_threshold)
        threshold, z_scores = shadow_summary[-1], self._z_scores
        is_hit = z_scores**2 + self._plan.prior_weights * uses_prior > threshold**2
        return RoundResult(
            importance=np.where(is_active, self._expand_to_features(z_scores, np.nan), np.nan),
            thresholds=np.array([threshold]),
            shadow_summary=shadow_summary,
            hits=is_active & self._expand_to_features(is_hit, False),
        )

    def _summarize_shadows(
        self, shadows: np.ndarray, is_above_threshold: np.ndarray
    ) -> tuple[float, float, float]:
        """Return one round's minimum and mean z-score, and the threshold that it alone sets."""
        family_count, permutation_count = shadows.shape
        discovery_count = int(is_above_threshold.sum())
        if self._fdr is None:
            exceedances = count_allowed_exceedances(discovery_count, family_count)
            allowed_errors = self._error_rate * exceedances
            if discovery_count < family_count:
                shadows = shadows[~is_above_threshold]
        else:
            allowed_errors = self._fdr * max(discovery_count, 1)
        z_scores = np.sqrt(np.sort(self._cap_at_percentile(shadows), axis=None), dtype=float)
        threshold_index = len(z_scores) - 1 - int(allowed_errors * permutation_count)
        threshold = z_scores[max(threshold_index, len(z_scores) // 2)]
        return z_scores[0], min(z_scores.mean(), threshold), threshold

    def _label_evidence(
        self, history: tuple[RoundResult, ...], uses_prior: np.ndarray
    ) -> np.ndarray:
        """Return the evidence kinds by feature: "relative" if only the prior weight passes it."""
        evidence = np.full(self._feature_count, "", dtype=f"U{len('interaction')}")
        evidence[self._sources.feature_indices] = self._sources.evidence_kinds
        median_threshold = np.median([item.thresholds[0] for item in history])
        needs_prior = uses_prior & (self._z_scores <= median_threshold)
        evidence[self._expand_to_features(needs_prior, False)] = "relative"
        return evidence

    def _cap_at_percentile(self, shadows: np.ndarray) -> np.ndarray:
        if self._percentile == _UNCAPPED_PERCENTILE:
            return shadows
        return np.minimum(shadows, np.percentile(shadows, self._percentile, axis=0))

    def _expand_to_features(self, by_family: np.ndarray, given_value: float) -> np.ndarray:
        """Return each feature's family value, or `given_value` for a given feature."""
        by_feature = np.full(self._feature_count, given_value, dtype=by_family.dtype)
        by_feature[self._sources.feature_indices] = by_family[self._sources.family_ids]
        return by_feature
