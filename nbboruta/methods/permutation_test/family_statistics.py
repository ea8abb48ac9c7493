"""Statistics that pool a family's members, to detect an effect that is weak in each of them."""

import numpy as np
from scipy import sparse

from nbboruta.methods.permutation_test.feature_sample import FeatureSample
from nbboruta.methods.permutation_test.joint_terms import JointTerms
from nbboruta.methods.permutation_test.target_component import standardize_columns
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.stats.chi_square import ChiSquareStatistics

_STATISTICS_PER_FAMILY = 3  # the best member, the members' sum, and the sum of their chi-squares


class FamilyAggregator:
    """A feature outside any family counts as a family of one, and has no pooled statistics."""

    def __init__(self, family_ids: np.ndarray) -> None:
        sizes = np.bincount(family_ids)
        self.family_ids = family_ids
        self.family_count = len(sizes)
        self.has_multiple_members = is_pooled = sizes > 1
        # By feature: the size of its family if that is large, and otherwise 1.
        is_large = sizes > FAST_RULE_PARAMETERS.max_small_family_size
        self.comparison_counts = np.where(is_large, sizes, 1)[family_ids]
        self._feature_order = np.argsort(family_ids, kind="stable")
        self._start_offsets = np.cumsum(sizes) - sizes
        self.member_indices: list[tuple[int, ...]] = [
            tuple(self._feature_order[start : start + size].tolist())
            for start, size in zip(self._start_offsets[is_pooled], sizes[is_pooled], strict=True)
        ]
        ones, feature_indices = np.ones(len(family_ids), np.float32), np.arange(len(family_ids))
        self._membership_matrix = sparse.csr_array((ones, (family_ids, feature_indices)))[is_pooled]
        # A family's best score gets a Bonferroni penalty for its size. A pooled statistic is only
        # one comparison, so its own negative penalty cancels that factor.
        comparison_counts = np.where(is_pooled, _STATISTICS_PER_FAMILY * sizes, 1)
        self._multiplicity_penalty = (2 * np.log(comparison_counts)).astype(np.float32)
        self._pooled_penalty = -2 * np.log(sizes[is_pooled, None])

    def find_weak_members(self, ranked_features: np.ndarray) -> np.ndarray:
        """Return a mask of the features of large families, except the top-ranked few of each."""
        is_weak = np.zeros(len(self.family_ids), dtype=bool)
        ranked_ids = self.family_ids[ranked_features]
        for family_id in np.unique(self.family_ids[self.comparison_counts > 1]):
            members = ranked_features[ranked_ids == family_id]
            is_weak[members[FAST_RULE_PARAMETERS.searched_members_per_family :]] = True
        return is_weak

    def compute_max_scores(self, scores: np.ndarray) -> np.ndarray:
        """Reduce `scores` from shape (features, permutations) to (families, permutations)."""
        ordered_scores = scores[self._feature_order]
        if not self.member_indices:
            return ordered_scores
        max_scores = np.maximum.reduceat(ordered_scores, self._start_offsets)
        return max_scores - self._multiplicity_penalty[:, None]

    def sum_chi_squares(
        self, trend_chi_squares: np.ndarray, degrees_of_freedom: float
    ) -> ChiSquareStatistics:
        """Sum `trend_chi_squares`, of shape (features, permutations), within each family."""
        sizes = self._membership_matrix.sum(axis=1)[:, None]
        return ChiSquareStatistics(
            "family",
            self._membership_matrix @ trend_chi_squares,
            sizes * degrees_of_freedom,
            score_penalty=self._pooled_penalty,
        )

    def build_sum_terms(self, sample: FeatureSample) -> JointTerms:
        """Return one term per family: the standardized sum of its members' trend values."""
        sums = sample.sum_trend_values(self._membership_matrix)
        values = standardize_columns(sums.T).T
        return JointTerms(
            "family", sample.row_indices, values, self.member_indices, self._pooled_penalty
        )
