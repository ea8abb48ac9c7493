"""Run the permutation test on the derived features, and report it by source column."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.derived.expansion import SOURCE_COLUMN, SOURCE_NAME, Expansion
from nbboruta.data.derived.screening import count_discoveries
from nbboruta.data.problem import Problem
from nbboruta.methods.permutation_test.multi_target_plan import MultiTargetPlan
from nbboruta.methods.permutation_test.plan import PermutationTestPlan
from nbboruta.methods.snapshot import TargetAttribution
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.time_series import is_coarsened_time

_TESTS_PER_TARGET = 2  # a score is the better of a marginal test and a test of the residual


class SourcePlan:
    """The features of one source are one family of `test_plan`, whose scores are by family.

    `feature_indices` are the columns of the problem without the given ones, and `family_ids` and
    `evidence_kinds` are indexed like them. A source has the evidence of its strongest feature.
    """

    def __init__(self, problem: Problem, options: Options, stop: CancellationToken | None) -> None:
        self._expansion = expansion = Expansion.fit(problem, _choose_tested_features)
        plan_class = MultiTargetPlan if problem.has_multiple_targets else PermutationTestPlan
        self.test_plan = plan = plan_class(
            expansion.transform(problem), options.random_state, options.n_jobs, stop
        )
        sources = expansion.source_indices[plan.feature_indices]
        by_source_and_score = np.lexsort((-plan.member_scores, sources))
        self.feature_indices, offsets = np.unique(sources, return_index=True)
        strongest = by_source_and_score[offsets]
        self._strongest_columns = plan.feature_indices[strongest]  # of the expanded problem
        self.family_ids = plan.families.family_ids[strongest]
        self.evidence_kinds = plan.evidence_kinds[strongest]
        self.interaction_partners = self._map_partners(plan.interaction_partners)

        self.informative_features: dict[int, tuple[str, ...]] = {}
        for source, block in problem.derived_blocks.items():
            members = by_source_and_score[sources == source]
            count = count_discoveries(
                self._compute_p_values(members, problem), options.fdr or options.error_rate
            )
            if count:
                columns = plan.feature_indices[members[:count]]
                self.informative_features[source] = self._get_feature_names(block, columns)

    def map_attribution(self, attribution: TargetAttribution) -> TargetAttribution:
        """Reduce the attribution of the expanded columns to the sources."""
        _, columns = np.unique(self._expansion.source_indices, return_index=True)
        columns[self.feature_indices] = self._strongest_columns
        return TargetAttribution(
            attribution.scores[:, columns],
            attribution.evidence_kinds[:, columns],
            tuple(map(self._map_partners, attribution.interaction_partners)),
        )

    def _compute_p_values(self, members: np.ndarray, problem: Problem) -> np.ndarray:
        """The scores are squared z-scores that already allow for the row structure and `given`."""
        test_count = _TESTS_PER_TARGET * len(list(problem.iter_padded_targets()))
        scores = np.maximum(self.test_plan.member_scores[members], 0).astype(float)
        return np.minimum(special.chdtrc(1, scores) * test_count, 1)

    def _get_feature_names(self, block: DerivedBlock, columns: np.ndarray) -> tuple[str, ...]:
        names = block.extractor.feature_names
        return tuple(
            SOURCE_NAME if index == SOURCE_COLUMN else names[index]
            for index in self._expansion.block_indices[columns].tolist()
        )

    def _map_partners(self, partners: Mapping[int, tuple[int, ...]]) -> dict[int, tuple[int, ...]]:
        """Keep the interactions of each source's strongest feature with other sources."""
        sources = self._expansion.source_indices
        mapped = {}
        for column in np.intersect1d(list(partners), self._strongest_columns).astype(int).tolist():
            source = int(sources[column])
            partner_sources = dict.fromkeys(sources[list(partners[column])].tolist())
            if others := tuple(partner for partner in partner_sources if partner != source):
                mapped[source] = others
        return mapped


def _choose_tested_features(block: DerivedBlock, problem: Problem) -> np.ndarray:
    """Omit a calendar part that never repeats in a time series: it would only test the trend."""
    features = block.fit_features(problem.row_indices)
    if problem.time is None or not block.is_calendar:
        return features
    columns = block.get_columns(features)
    is_trend = [is_coarsened_time(column[problem.row_indices], problem.time) for column in columns]
    return features[~np.array(is_trend, dtype=bool)]
