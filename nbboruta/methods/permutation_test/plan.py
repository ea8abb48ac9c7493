"""Choose the tests that the default rule runs, and compute the observed scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import read_rows
from nbboruta.methods.binning import BinnedColumns, bin_columns
from nbboruta.methods.null_samplers.conditional import CovariateModel, FreedmanLaneSampler
from nbboruta.methods.null_samplers.cyclic import CycleSampler, find_cycles
from nbboruta.methods.null_samplers.factory import (
    SamplerFactory,
    build_sampler_factories,
    build_time_block_factory,
)
from nbboruta.methods.null_samplers.temporal import build_window_sampler_factories
from nbboruta.methods.permutation_test.component_tests import ComponentTest, get_marginal_key
from nbboruta.methods.permutation_test.family_statistics import FamilyAggregator
from nbboruta.methods.permutation_test.feature_sample import FeatureSample
from nbboruta.methods.permutation_test.interaction_search import find_interaction_terms
from nbboruta.methods.permutation_test.marginal_statistics import (
    TREND_CONTRAST,
    BinnedColumnBlock,
    build_column_blocks,
)
from nbboruta.methods.permutation_test.scorer import PermutationScorer
from nbboruta.methods.permutation_test.target_component import TargetComponent, standardize_columns
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.options.definition import DEFAULT_ERROR_RATE
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.regression import compute_single_index_residuals
from nbboruta.stats.time_series import is_coarsened_time

# Simplest first. A feature is labeled with the first kind that reaches this fraction of its score.
EVIDENCE_KINDS = ("trend", "missing", "shape", "subset", "drift", "interaction", "spread", "family")
_LABEL_SCORE_FRACTION = 2 / 3
_MIN_ROWS_PER_REGRESSOR = 10  # limits overfitting in the residual regression
_MAX_REGRESSION_CELLS = 2**24  # 64 MB of float32
_MIN_LEVEL_DEVIATION = 1e-4  # of a standardized target; anything smaller is rounding error
_BIN_MEAN_PSEUDOCOUNT = 5  # shrinks the mean of a small bin towards the overall mean
_CORRELATED_ERROR_MULTIPLE = 2  # correlated features get twice the interactions' error fraction


@dataclass
class SharedEncodings:
    """The work that does not depend on the target, which plans on the same rows do only once."""

    binned: BinnedColumns | None = None
    blocks: list[BinnedColumnBlock] | None = None
    sample: FeatureSample | None = None


class PermutationTestPlan:
    """Runs the marginal tests, and uses their scores to choose residual and interaction tests.

    The plan only chooses tests: the permutations decide whether a feature is confirmed. `scores`
    and `prior_weights` are indexed by family, and `evidence_kinds` like `feature_indices`, which
    excludes the given features.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        thread_count: int,
        stop: CancellationToken | None,
        shared: SharedEncodings | None = None,
        search_budget_fraction: float = 1.0,
    ) -> None:
        shared = shared or SharedEncodings()
        self._search_budget_fraction = search_budget_fraction
        self._thread_count = thread_count
        self.feature_indices = np.delete(np.arange(problem.n_columns), problem.given_indices)
        self._given_indices = problem.given_indices
        self._target = problem.target
        self._sampler_factories: list[SamplerFactory] = [
            *build_sampler_factories(problem),
            *build_window_sampler_factories(problem),
        ]
        self._covariate_model: CovariateModel | None = None
        if len(problem.given_indices):
            self._condition_on(CovariateModel(problem.select_columns(problem.given_indices)))
            problem = problem.select_columns(self.feature_indices)
        self._problem = problem
        family_ids = problem.family_ids
        self.families = FamilyAggregator(
            np.arange(problem.n_columns) if family_ids is None else family_ids
        )
        shared.binned = shared.binned or bin_columns(problem, stop, thread_count, use_cluster=True)
        self._binned = shared.binned
        blocks = shared.blocks = shared.blocks or build_column_blocks(self._binned, thread_count)
        self._scorer = PermutationScorer(blocks, self.families, seed, thread_count)
        # A Bonferroni threshold that only chooses tests, so it does not depend on `error_rate`.
        test_count = np.sum(1 / self.families.comparison_counts)
        self._screening_threshold = stats.chi2.isf(DEFAULT_ERROR_RATE / test_count, df=1)
        sample = shared.sample or FeatureSample(self._binned, blocks, self._covariate_model)
        if self._covariate_model is None:  # that model is adapted to the target
            shared.sample = sample

        (_, primary_values), *secondary_components = self._target.compute_components().items()
        primary_tests = self._build_tests(primary_values)
        self._add_family_statistics(primary_tests, sample)
        self._tests = list(primary_tests)
        for name, values in secondary_components:
            kind = name if name in EVIDENCE_KINDS else ""
            penalty = FAST_RULE_PARAMETERS.secondary_component_penalty
            self._tests += self._build_tests(values, penalty, kind)
        self._tests += self._build_drift_tests(primary_values)
        self._tests += self._build_cycle_tests(primary_values)
        self._scores_by_kind = self._scorer.compute_observed_scores(self._tests, stop)

        self._add_adaptive_tests(sample, primary_values, primary_tests, stop)
        self.prior_weights = self._compute_prior_weights(sample)
        self.scores = self._reduce_to_families(self._compute_best_scores()[:, None])[:, 0]
        self.evidence_kinds = self._label_evidence()

    @property
    def interaction_partners(self) -> dict[int, tuple[int, ...]]:
        """The other factors for each feature labeled "interaction", as indices into the problem."""
        problem_indices = np.append(self.feature_indices, self._given_indices).astype(int)
        return {
            int(problem_indices[feature_index]): tuple(problem_indices[list(partners)].tolist())
            for feature_index, (_, partners) in sorted(self._scorer.best_interactions.items())
            if self.evidence_kinds[feature_index] == "interaction"
        }

    @property
    def member_scores(self) -> np.ndarray:
        """Each feature's own score, without the statistics that pool its family."""
        own_scores = [scores for kind, scores in self._scores_by_kind.items() if kind != "family"]
        return np.max(own_scores, axis=0)

    @property
    def permutations_per_round(self) -> int:
        return self._scorer.compute_permutations_per_round(self._tests)

    def compute_shadow_scores(
        self, batch_number: int, permutation_count: int, stop: CancellationToken | None
    ) -> np.ndarray:
        """Return scores of shape (families, permutations). `batch_number` seeds the batch."""
        return self._reduce_to_families(
            self._scorer.compute_shadow_scores(self._tests, batch_number, permutation_count, stop)
        )

    # ---- Marginal tests

    def _condition_on(self, model: CovariateModel) -> None:
        """Permute residuals on the given features (Freedman and Lane, 1983)."""
        self._covariate_model = model
        self._target = model.adapt_to_target(self._target)
        self._sampler_factories = [
            partial(FreedmanLaneSampler, sampler_factory=factory, covariate_model=model)
            for factory in self._sampler_factories
        ]

    def _subtract_given_fit(self, values: np.ndarray) -> np.ndarray:
        if self._covariate_model is None:
            return values
        return values - self._covariate_model.compute_fitted_values(values)

    def _build_tests(
        self,
        values: np.ndarray,
        penalty: np.ndarray | float = 0.0,
        evidence_kind: str = "",
        *,
        sampler_factories: Sequence[SamplerFactory] = (),
        residual_of: np.ndarray | None = None,
    ) -> list[ComponentTest]:
        """Return a test for each level at which `values`, of shape (rows, outputs), varies.

        If `values` is a residual, `residual_of` is the component that it came from.
        """
        is_residual = residual_of is not None
        output_weights = _compute_output_weights(values if residual_of is None else residual_of)
        values = standardize_columns(self._subtract_given_fit(values), self._problem.weights)
        penalties = np.broadcast_to(np.asarray(penalty, np.float32), self._problem.n_columns)
        tests: list[ComponentTest] = []
        for level_index, create_sampler in enumerate(sampler_factories or self._sampler_factories):
            sampler = create_sampler(values)
            deviations = np.sqrt(np.mean(sampler.observed_values**2, axis=0))
            is_constant = deviations < _MIN_LEVEL_DEVIATION
            if is_constant.all():
                continue
            scale = (1 / np.where(is_constant, np.inf, deviations)).astype(np.float32)
            observed = (sampler.observed_values * scale).astype(np.float32)
            # A residual can be heteroscedastic, so its squares estimate its variances.
            variances = observed**2 if is_residual else self._compute_row_variances(len(scale))
            component = TargetComponent(
                observed, output_weights, variances, has_all_shape_tests=not is_residual
            )
            tests.append(
                ComponentTest(sampler, component, scale, level_index, penalties, evidence_kind)
            )
        return tests

    def _compute_row_variances(self, output_count: int) -> np.ndarray | None:
        """Return relative null variances of shape (rows, outputs), or None if they are equal."""
        variances, weights = self._target.null_variances, self._problem.weights
        if weights is not None:
            variances = weights**2 if variances is None else variances * weights**2
        if variances is None:
            return None
        return np.outer(variances / np.mean(variances), np.ones(output_count))

    def _add_family_statistics(self, tests: list[ComponentTest], sample: FeatureSample) -> None:
        if not self.families.member_indices:
            return
        sum_terms = self.families.build_sum_terms(sample)
        for test in tests:
            test.has_family_statistic = True
            test.joint_terms.append(sum_terms)

    def _build_drift_tests(self, values: np.ndarray) -> list[ComponentTest]:
        """Test coarsened time, such as the year, which is relevant whenever the target drifts."""
        problem, time = self._problem, self._problem.time
        if time is None or self._covariate_model is not None:
            return []
        is_time_feature = [
            not is_rare and is_coarsened_time(read_rows(column, problem.row_indices), time)
            for column, is_rare in zip(problem.columns, self._binned.is_rare, strict=True)
        ]
        if not any(is_time_feature):
            return []
        penalties = np.where(is_time_feature, 0, np.inf)
        factories = [build_time_block_factory(time)]
        return self._build_tests(values, penalties, "drift", sampler_factories=factories)

    def _build_cycle_tests(self, values: np.ndarray) -> list[ComponentTest]:
        """Test each calendar part that repeats in time, for an effect that repeats with it."""
        problem, tests = self._problem, []
        if problem.time is None or self._covariate_model is not None:
            return tests
        for index in np.flatnonzero(problem.level_counts).tolist():
            cycle_ids = find_cycles(problem.columns[index][problem.row_indices])
            if cycle_ids is not None:
                penalties = np.where(np.arange(problem.n_columns) == index, 0, np.inf)
                factories = [partial(CycleSampler, cycle_ids=cycle_ids)]
                tests += self._build_tests(values, penalties, "shape", sampler_factories=factories)
        return tests

    # ---- Tests that depend on the marginal scores

    def _add_adaptive_tests(
        self,
        sample: FeatureSample,
        primary_values: np.ndarray,
        primary_tests: list[ComponentTest],
        stop: CancellationToken | None,
    ) -> None:
        """Regress out the features that pass the screening, then search for interactions."""
        marginal_scores = self.member_scores - 2 * np.log(self.families.comparison_counts)
        ranked_features = np.argsort(-marginal_scores, kind="stable")
        regressor_count = min(
            int(np.count_nonzero(marginal_scores > self._screening_threshold)),
            FAST_RULE_PARAMETERS.max_residualized_features,
            self._problem.n_rows // _MIN_ROWS_PER_REGRESSOR,
            _MAX_REGRESSION_CELLS // self._problem.n_rows,
        )
        tests = primary_tests
        needs_scoring = regressor_count > 0
        if regressor_count:
            regressor_indices = ranked_features[:regressor_count]
            tests = self._build_residual_tests(sample, primary_values, regressor_indices)
            self._tests += tests
        if self._target.has_testable_interactions:
            strong_features = set(np.flatnonzero(self._is_strong(marginal_scores)).tolist())
            is_weak_member = self.families.find_weak_members(ranked_features)
            sample = sample.drop_features(is_weak_member)
            ranked_features = ranked_features[~is_weak_member[ranked_features]]
            for test in tests:
                target = test.component.values[sample.row_indices]
                cluster_ids = test.sampler.cluster_ids
                if cluster_ids is not None:
                    cluster_ids = cluster_ids[sample.row_indices]
                terms = find_interaction_terms(
                    sample,
                    target,
                    cluster_ids,
                    ranked_features,
                    strong_features,
                    stop,
                    self._search_budget_fraction,
                    self._thread_count,
                )
                test.joint_terms += terms
                needs_scoring |= bool(terms)
        new_scores = self._scorer.compute_observed_scores(tests if needs_scoring else [], stop)
        for kind, scores in new_scores.items():
            self._scores_by_kind[kind] = np.maximum(self._scores_by_kind.get(kind, scores), scores)

    def _build_residual_tests(
        self, sample: FeatureSample, values: np.ndarray, regressor_indices: np.ndarray
    ) -> list[ComponentTest]:
        """Test the residual of `values`, against which weak effects are easier to detect.

        For a feature that is correlated with a regressor, this tests a partial correlation. Any
        feature that shares a regressor's noise has a small one, so its threshold is doubled.
        """
        is_correlated = sample.find_correlated_features(regressor_indices)
        residual_fractions = np.ones(self._problem.n_columns, dtype=np.float32)
        if is_correlated.any():
            residual_fractions[is_correlated] = sample.compute_residual_variance_fractions(
                np.flatnonzero(is_correlated), regressor_indices
            )
        residuals = compute_single_index_residuals(
            self._subtract_given_fit(values),
            self._build_regression_terms(regressor_indices, values),
            self._problem.weights,
        )
        penalties = self._screening_threshold * is_correlated
        if self._problem.has_dependent_rows:
            # A row-level slope is wrong for each single level, so the residual retains the feature.
            penalties[regressor_indices] = np.inf
        tests = self._build_tests(residuals, penalties, residual_of=values)
        self._add_family_statistics(tests, sample)
        for test in tests:
            test.min_score = 2 * test.score_penalty
            if not test.sampler.has_analytic_variance:
                continue
            # A permuted residual varies with all of a feature. The observed one is orthogonal to
            # the regressors, so its variance is smaller by the feature's 1 - R².
            for block in self._scorer.column_blocks:
                fractions = residual_fractions[block.feature_indices, None]
                test.variance_inflation[get_marginal_key(block)] = fractions
        return tests

    def _build_regression_terms(
        self, regressor_indices: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return (terms, rows): each regressor's trend, and its bin means if it is nonlinear."""
        evidence_kinds = self._label_evidence()
        terms: list[np.ndarray] = []
        for block in self._scorer.column_blocks:
            for index_in_block in np.flatnonzero(np.isin(block.feature_indices, regressor_indices)):
                feature_index = block.feature_indices[index_in_block]
                codes = self._binned.get_codes(feature_index)
                terms.append(block.contrasts[index_in_block, TREND_CONTRAST][codes])
                if evidence_kinds[feature_index] != "trend":
                    terms.append(_compute_shrunken_bin_means(codes, values)[codes])
        return self._subtract_given_fit(np.array(terms).T).T.astype(np.float32, copy=False)

    def _compute_prior_weights(self, sample: FeatureSample) -> np.ndarray:
        """Return a score bonus, by family, for the features correlated with a strong feature.

        They are few and more likely to be relevant, so they share an extra part of the error rate.
        """
        parameters, families = FAST_RULE_PARAMETERS, self.families
        if self._covariate_model is not None:  # the given features may explain any correlation
            return np.zeros(families.family_count, dtype=np.float32)
        scores = self._compute_best_scores()
        is_singleton = ~families.has_multiple_members[families.family_ids]
        is_strong = is_singleton & self._is_strong(scores)
        strong_indices = np.flatnonzero(is_strong)[np.argsort(-scores[is_strong])]
        anchor_indices = strong_indices[: parameters.max_residualized_features]
        is_correlated = sample.find_correlated_features(anchor_indices) & is_singleton & ~is_strong
        error_fraction = _CORRELATED_ERROR_MULTIPLE * parameters.interaction_error_fraction
        extra_weight = error_fraction * families.family_count / max(is_correlated.sum(), 1)
        bonus = 2 * np.log1p(extra_weight)
        return (bonus * np.bincount(families.family_ids, is_correlated)).astype(np.float32)

    # ---- Scores

    def _is_strong(self, scores: np.ndarray) -> np.ndarray:
        return scores > self._screening_threshold + FAST_RULE_PARAMETERS.strong_evidence_margin

    def _compute_best_scores(self) -> np.ndarray:
        return np.max(list(self._scores_by_kind.values()), axis=0)

    def _reduce_to_families(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(self.families.compute_max_scores(scores), 0)

    def _label_evidence(self) -> np.ndarray:
        kinds = [kind for kind in EVIDENCE_KINDS if kind in self._scores_by_kind]
        best_scores = self._compute_best_scores()
        required_scores = np.minimum(_LABEL_SCORE_FRACTION * best_scores, best_scores)
        is_sufficient = [self._scores_by_kind[kind] >= required_scores for kind in kinds]
        return np.array(kinds)[np.argmax(is_sufficient, axis=0)]


def _compute_output_weights(values: np.ndarray) -> np.ndarray:
    """Return the weights that sum the class indicators' chi-squares to Pearson's statistic."""
    if values.shape[1] == 1:
        return np.ones(1, dtype=np.float32)
    return (1 - values.mean(axis=0)).astype(np.float32)


def _compute_shrunken_bin_means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the centered bin means of the output with the largest between-bin variance."""
    row_counts, centered = np.bincount(codes), values - values.mean(axis=0)
    means_by_output = [
        np.bincount(codes, output) / (row_counts + _BIN_MEAN_PSEUDOCOUNT) for output in centered.T
    ]
    return max(means_by_output, key=lambda means: means**2 @ row_counts).astype(np.float32)
