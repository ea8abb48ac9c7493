"""Test statistics for terms that combine several features into one value per row."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from nbboruta.methods.permutation_test.target_component import TargetComponent
from nbboruta.stats.chi_square import ChiSquareStatistics

# With d degrees of freedom, z**2 is close to (d - 0.5) * log(1 + t**2 / d), and d = clusters - 1.
_T_TO_Z_OFFSET = 1.5
_MAX_EXPLAINED_FRACTION = 1 - 1e-6  # keeps the logarithm finite in float32


@dataclass(frozen=True, eq=False)
class JointTerms:
    kind: str
    row_indices: np.ndarray  # the rows on which the terms are tested
    values: np.ndarray  # (terms, rows), each term with mean 0 and variance 1
    member_indices: list[tuple[int, ...]]  # by term, the features that receive its score
    score_penalty: np.ndarray | float = 0.0
    cluster_ids: np.ndarray | None = None  # by row, if the rows are dependent
    # (terms, outputs): unit vectors estimated on other rows, which make the test one-sided.
    directions: np.ndarray | None = None
    # By term index, the given feature that is a factor of the term. It receives no score.
    given_factors: dict[int, int] = field(default_factory=dict)

    def compute_statistics(
        self, target: np.ndarray, component: TargetComponent
    ) -> ChiSquareStatistics:
        """Test each term against `target`, of shape (rows, outputs, permutations)."""
        row_count, output_count, permutation_count = target.shape
        flat_target = target.reshape(row_count, -1)
        if self.cluster_ids is None:
            z_scores = self._compute_row_z_scores(flat_target)
        else:
            z_scores = self._compute_cluster_z_scores(flat_target)
        z_scores = z_scores.reshape(-1, output_count, permutation_count)
        if self.directions is None:
            return ChiSquareStatistics(
                self.kind,
                component.output_weights @ z_scores**2,
                component.degrees_of_freedom,
                score_penalty=self.score_penalty,
            )
        projections = np.maximum((self.directions[:, None] @ z_scores)[:, 0], 0)
        return ChiSquareStatistics(
            self.kind, projections**2, score_penalty=self.score_penalty, is_one_sided=True
        )

    def _compute_row_z_scores(self, target: np.ndarray) -> np.ndarray:
        """Divide by the larger of the analytic and the heteroscedasticity-robust variance.

        The target may be noisier where a term is large. A self-normalized sum allows for that,
        and its tail is at most normal.
        """
        robust_variances = self.values**2 @ target**2
        return self.values @ target / np.sqrt(np.maximum(robust_variances, len(target)))

    @cached_property
    def _values_by_cluster(self) -> sparse.csc_array:
        """Shape (terms * clusters, rows): each term's values on the rows of each cluster."""
        assert self.cluster_ids is not None
        clusters, cluster_codes = np.unique(self.cluster_ids, return_inverse=True)
        term_count, row_count = self.values.shape
        indices = cluster_codes[:, None] + len(clusters) * np.arange(term_count)
        structure = (self.values.T.ravel(), indices.ravel(), term_count * np.arange(row_count + 1))
        return sparse.csc_array(structure, shape=(term_count * len(clusters), row_count))

    def _compute_cluster_z_scores(self, target: np.ndarray) -> np.ndarray:
        """Run a t-test over the clusters, so that random slopes do not pass as an interaction."""
        cluster_sums = self._values_by_cluster @ target
        cluster_sums = cluster_sums.reshape(len(self.values), -1, target.shape[1])
        cluster_count = cluster_sums.shape[1]
        totals = cluster_sums.sum(axis=1)
        explained_fractions = totals**2 / (cluster_count * (cluster_sums**2).sum(axis=1) + 1e-12)
        log_unexplained = np.log1p(-np.minimum(explained_fractions, _MAX_EXPLAINED_FRACTION))
        return np.sign(totals) * np.sqrt(-max(cluster_count - _T_TO_Z_OFFSET, 0) * log_unexplained)
