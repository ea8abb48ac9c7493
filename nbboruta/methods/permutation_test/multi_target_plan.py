"""Test the features against several targets, with one error rate over all of them."""

import math

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import get_remote_mask, get_sparse_mask
from nbboruta.methods.permutation_test.plan import PermutationTestPlan, SharedEncodings
from nbboruta.methods.snapshot import TargetAttribution
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.limits import check_available_memory

_TARGETS_PER_BATCH = 2  # at least; two or three targets are always permuted together
_MAX_FULL_SEARCHES = 2  # the interaction budget of all targets, in budgets of a single target
_PLAN_BYTES_PER_ROW = 48  # a plan keeps about three float32 arrays for each of up to four tests


class MultiTargetPlan:
    """A `PermutationTestPlan` for each target. A feature's score is its maximum over them.

    The targets of one batch share their permutations, which keeps their correlation. To bound the
    cost, the targets are split into g subsets, and the batches cycle through these. Adding 2 log(g)
    to a squared z-score multiplies its tail probability by at least g, so the shifted shadow scores
    apply a Bonferroni correction over the subsets.
    """

    def __init__(
        self, problem: Problem, seed: int, thread_count: int, stop: CancellationToken | None
    ) -> None:
        single_problems = problem.split_by_target()
        self._attribution_shape = (len(single_problems), problem.n_columns)
        self._target_indices = [
            index for index, single in enumerate(single_problems) if not single.target.is_constant
        ]
        budget_fraction = min(_MAX_FULL_SEARCHES / len(self._target_indices), 1)
        _check_memory(problem, single_problems)
        encodings_by_rows: dict[bytes, SharedEncodings] = {}
        self._plans: list[PermutationTestPlan] = []
        for index in self._target_indices:
            raise_if_cancelled(stop)
            single = single_problems[index]
            shared = encodings_by_rows.setdefault(single.row_indices.tobytes(), SharedEncodings())
            self._plans.append(
                PermutationTestPlan(single, seed, thread_count, stop, shared, budget_fraction)
            )
        # Every subset must be permuted before the first decision.
        subset_count = len(self._plans) // _TARGETS_PER_BATCH
        self._subset_count = int(np.clip(subset_count, 1, FAST_RULE_PARAMETERS.min_rounds))

        self.feature_indices = self._plans[0].feature_indices
        self.families = self._plans[0].families
        self._scores_by_plan = np.array([plan.scores for plan in self._plans])
        self.scores = self._scores_by_plan.max(axis=0)
        self.member_scores = np.max([plan.member_scores for plan in self._plans], axis=0)
        self.prior_weights = np.max([plan.prior_weights for plan in self._plans], axis=0)
        self._best_plan_indices = self._scores_by_plan.argmax(axis=0)[self.families.family_ids]
        self._kinds_by_plan = np.array([plan.evidence_kinds for plan in self._plans])
        self.evidence_kinds = np.take_along_axis(
            self._kinds_by_plan, self._best_plan_indices[None], axis=0
        )[0]
        self.permutations_per_round = min(plan.permutations_per_round for plan in self._plans)

    @property
    def interaction_partners(self) -> dict[int, tuple[int, ...]]:
        """As in the plan of the target for which each feature scores highest."""
        best_plan_index = dict(zip(self.feature_indices, self._best_plan_indices, strict=True))
        return {
            feature_index: partners
            for plan_index, plan in enumerate(self._plans)
            for feature_index, partners in plan.interaction_partners.items()
            if best_plan_index[feature_index] == plan_index
        }

    def compute_shadow_scores(
        self, batch_number: int, permutation_count: int, stop: CancellationToken | None
    ) -> np.ndarray:
        """Return scores of shape (families, permutations). `batch_number` seeds the batch."""
        plans = self._plans[batch_number % self._subset_count :: self._subset_count]
        scores = plans[0].compute_shadow_scores(batch_number, permutation_count, stop)
        for plan in plans[1:]:
            plan_scores = plan.compute_shadow_scores(batch_number, permutation_count, stop)
            np.maximum(scores, plan_scores, out=scores)
        return scores + 2 * math.log(self._subset_count)

    def attribute_to_targets(self, score_threshold: float) -> TargetAttribution:
        """Assign each feature its best target, and those for which it exceeds the threshold."""
        scores = self._scores_by_plan[:, self.families.family_ids]
        is_best = np.arange(len(self._plans))[:, None] == self._best_plan_indices
        cells = np.ix_(self._target_indices, self.feature_indices)
        relevant_scores = np.full(self._attribution_shape, np.nan)
        relevant_scores[cells] = np.where(is_best | (scores > score_threshold), scores, np.nan)
        evidence_kinds = np.full(self._attribution_shape, "", dtype=self._kinds_by_plan.dtype)
        evidence_kinds[cells] = self._kinds_by_plan
        partners: list[dict[int, tuple[int, ...]]] = [{} for _ in evidence_kinds]
        for target_index, plan in zip(self._target_indices, self._plans, strict=True):
            partners[target_index] = plan.interaction_partners
        return TargetAttribution(relevant_scores, evidence_kinds, tuple(partners))


def _check_memory(problem: Problem, single_problems: list[Problem]) -> None:
    """Each distinct set of rows has its own bin codes, of one byte per dense cell."""
    row_set_count = len({single.row_indices.tobytes() for single in single_problems})
    is_local_dense = ~get_sparse_mask(problem.columns) & ~get_remote_mask(problem.columns)
    dense_count = int(np.count_nonzero(is_local_dense))
    bytes_per_row = len(single_problems) * _PLAN_BYTES_PER_ROW + row_set_count * dense_count
    check_available_memory(
        problem.n_rows * bytes_per_row,
        f"A run for {len(single_problems)} targets",
        "Use fewer targets, or a sample of the rows.",
    )
