"""Compute the features' scores, identically for the observed target and for its permutations."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbboruta.methods.null_samplers.independent import PermutedValues
from nbboruta.methods.permutation_test.bin_aggregator import DenseBinAggregator, start_bin_sums
from nbboruta.methods.permutation_test.component_tests import (
    ComponentTest,
    ComponentTestResult,
    StatisticKey,
    get_marginal_key,
)
from nbboruta.methods.permutation_test.family_statistics import FamilyAggregator
from nbboruta.methods.permutation_test.marginal_statistics import BinnedColumnBlock
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.chi_square import ChiSquareStatistics

# The cost of sampling one row of one output, in additions.
_PLAIN_SAMPLING_COST = 20
_STRUCTURED_SAMPLING_COST = 100
_MAX_CALIBRATION_BATCHES = 4  # keeps calibration cheaper than the minimum number of rounds
_FEATURES_PER_CACHED_COLUMN = 32  # cached float32 values then take an eighth of the codes' memory
_CALIBRATION_STREAM = 0  # the rounds' random streams are numbered from 1

type _SamplingMethod = Callable[[ComponentTest, np.random.Generator, int], PermutedValues | None]


class PermutationScorer:
    def __init__(
        self,
        column_blocks: list[BinnedColumnBlock],
        families: FamilyAggregator,
        seed: int,
        thread_count: int,
    ) -> None:
        self.column_blocks = column_blocks
        self.feature_count = len(families.family_ids)
        # By feature: the score and the other factors of its strongest observed interaction.
        self.best_interactions: dict[int, tuple[float, tuple[int, ...]]] = {}
        self._families = families
        self._seed = seed
        self._thread_count = thread_count

    def compute_permutations_per_round(self, tests: Sequence[ComponentTest]) -> int:
        """Return the number of permutations that fit the operation budget of a round."""
        row_count = self.column_blocks[0].n_rows
        statistics_cost = sum(block.operation_count for block in self.column_blocks)
        permutation_cost = 1
        for test in tests:
            is_plain = test.sampler.has_analytic_variance
            row_cost = _PLAIN_SAMPLING_COST if is_plain else _STRUCTURED_SAMPLING_COST
            permutation_cost += len(test.scale) * (statistics_cost + row_count * row_cost)
        affordable_count = FAST_RULE_PARAMETERS.operations_per_round / permutation_cost
        return int(np.clip(affordable_count, *FAST_RULE_PARAMETERS.permutations_per_round))

    def compute_observed_scores(
        self, tests: Sequence[ComponentTest], stop: CancellationToken | None
    ) -> dict[str, np.ndarray]:
        """Calibrate `tests`, and return each feature's best score by evidence kind."""
        self._calibrate_tests(tests, stop)
        scores_by_kind = {"trend": np.zeros(self.feature_count, dtype=np.float32)}
        for result in self._iter_results(tests, None, self._thread_count, stop):
            kind, scores = result.evidence_kind, result.compute_scores(is_observed=True)[:, 0]
            if kind not in scores_by_kind:
                scores_by_kind[kind] = np.full(self.feature_count, -np.inf, dtype=np.float32)
            np.maximum.at(scores_by_kind[kind], result.feature_indices, scores)
            if kind == "interaction":
                self._record_interactions(result, scores)
        return scores_by_kind

    def compute_shadow_scores(
        self,
        tests: Sequence[ComponentTest],
        batch_number: int,
        permutation_count: int,
        stop: CancellationToken | None,
    ) -> np.ndarray:
        """Return the best score over all tests, of shape (features, permutations)."""
        best_scores = np.full((self.feature_count, permutation_count), -np.inf, dtype=np.float32)
        samples = [
            test.sample_null(self._create_rng(test, batch_number), permutation_count)
            for test in tests
        ]
        for result in self._iter_results(tests, samples, 1, stop):
            indices, scores = result.feature_indices, result.compute_scores()
            if result.is_marginal:
                best_scores[indices] = np.maximum(best_scores[indices], scores)
            else:  # `indices` can repeat, which needs the slower unbuffered form
                np.maximum.at(best_scores, indices, scores)
        return best_scores

    def _create_rng(self, test: ComponentTest, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *stream, test.level_index])

    def _record_interactions(self, result: ComponentTestResult, scores: np.ndarray) -> None:
        entries = zip(result.set_indices, result.feature_indices.tolist(), scores, strict=True)
        for set_index, feature_index, score in entries:
            members = result.member_indices[set_index]
            partners = tuple(member for member in members if member != feature_index)
            if set_index in result.given_factors:  # given features are numbered after the others
                partners += (self.feature_count + result.given_factors[set_index],)
            previous_best = self.best_interactions.get(feature_index, (-np.inf, ()))
            self.best_interactions[feature_index] = max(previous_best, (score, partners))

    def _calibrate_tests(
        self, tests: Sequence[ComponentTest], stop: CancellationToken | None
    ) -> None:
        """Estimate the null distribution of each statistic that has no analytic variance."""
        if not self._families.member_indices:
            tests = [test for test in tests if not test.sampler.has_analytic_variance]
        null_statistics = self._sample_statistics(tests, ComponentTest.sample_null, stop)
        for (test, key), chi_squares in null_statistics.items():
            # A family's members are correlated, so their sum always needs calibration.
            if key == "family" or not test.sampler.has_analytic_variance:
                test.null_parameters[key] = chi_squares.estimate_null_parameters()

        tests = [test for test in tests if test.sample_variance_floor(self._create_rng(test), 1)]
        floor_statistics = self._sample_statistics(tests, ComponentTest.sample_variance_floor, stop)
        for (test, key), chi_squares in floor_statistics.items():
            floor_scale, _ = chi_squares.estimate_null_parameters()
            null_scale, _ = test.null_parameters[key]
            test.variance_inflation[key] = np.maximum(floor_scale / null_scale, 1)

    def _sample_statistics(
        self,
        tests: Sequence[ComponentTest],
        sample_values: _SamplingMethod,
        stop: CancellationToken | None,
    ) -> dict[tuple[ComponentTest, StatisticKey], ChiSquareStatistics]:
        """Return every statistic of `tests`, on resamples from `sample_values`."""
        if not tests:
            return {}
        batch_size = self.compute_permutations_per_round(tests)
        permutation_count = min(
            FAST_RULE_PARAMETERS.calibration_permutations, _MAX_CALIBRATION_BATCHES * batch_size
        )
        batches_by_key: dict[tuple[ComponentTest, StatisticKey], list[ChiSquareStatistics]] = {}
        for batch in iter_batches(np.arange(permutation_count), 1, batch_size):
            samples: list[PermutedValues] = []
            for test in tests:
                rng = self._create_rng(test, _CALIBRATION_STREAM, batch[0])
                sample = sample_values(test, rng, len(batch))
                assert sample is not None, "every test must support `sample_values`"
                samples.append(sample)
            for result in self._iter_results(tests, samples, self._thread_count, stop):
                batches_by_key.setdefault((result.test, result.key), []).append(result.chi_squares)
        return {
            key: replace(batches[0], values=np.hstack([batch.values for batch in batches]))
            for key, batches in batches_by_key.items()
        }

    def _iter_results(
        self,
        tests: Sequence[ComponentTest],
        samples: Sequence[PermutedValues] | None,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> Iterator[ComponentTestResult]:
        """Yield every statistic of `tests`, for the observed values if `samples` is None."""
        if not tests:  # a residual can be constant at every level
            return
        variances = [test.component.variances if samples is None else None for test in tests]
        if samples is None:
            samples = [test.sample_observed() for test in tests]
        trend_results: dict[ComponentTest, list[ComponentTestResult]] = {
            test: [] for test in tests if test.has_family_statistic
        }
        for block, results in self._iter_block_results(
            tests, samples, variances, thread_count, stop
        ):
            trend_key = get_marginal_key(block)
            for result in results:
                if result.test in trend_results and result.key == trend_key:
                    trend_results[result.test].append(result)
            yield from results
        for test, results in trend_results.items():
            yield self._compute_family_result(test, results)
        for test, sample in zip(tests, samples, strict=True):
            yield from _iter_joint_results(test, sample)

    def _iter_block_results(
        self,
        tests: Sequence[ComponentTest],
        samples: Sequence[PermutedValues],
        variances: list[np.ndarray | None],
        thread_count: int,
        stop: CancellationToken | None,
    ) -> Iterator[tuple[BinnedColumnBlock, list[ComponentTestResult]]]:
        """Stack the values of all tests, so that each block needs one sparse product."""
        blocks = self.column_blocks
        scales = [test.scale for test in tests]
        values = _StackedValues(samples, scales, variances, self._count_cacheable_columns())
        sum_getters = start_bin_sums([block.aggregator for block in blocks], values.get_rows, stop)

        def score_block(
            block: BinnedColumnBlock, get_sums: Callable[[], np.ndarray]
        ) -> list[ComponentTestResult]:
            return list(_iter_marginal_results(block, get_sums(), tests, variances))

        with ThreadPoolExecutor(thread_count) as pool:
            map_blocks = pool.map if thread_count > 1 and len(blocks) > 1 else map
            yield from zip(blocks, map_blocks(score_block, blocks, sum_getters), strict=True)

    def _count_cacheable_columns(self) -> int:
        """Return the width up to which the values of all rows are small beside the bin codes."""
        dense_feature_count = sum(
            len(block.feature_indices)
            for block in self.column_blocks
            if isinstance(block.aggregator, DenseBinAggregator)
        )
        return dense_feature_count // _FEATURES_PER_CACHED_COLUMN

    def _compute_family_result(
        self, test: ComponentTest, trend_results: list[ComponentTestResult]
    ) -> ComponentTestResult:
        order = np.argsort(np.concatenate([result.feature_indices for result in trend_results]))
        trends = np.vstack([result.chi_squares.values for result in trend_results])[order]
        chi_squares = self._families.sum_chi_squares(trends, test.component.degrees_of_freedom)
        return ComponentTestResult.from_feature_sets(
            test, "family", chi_squares, self._families.member_indices
        )


@dataclass(frozen=True, eq=False)
class _StackedValues:
    """The row values that a block sums. It is sent to a cluster, so it must not refer to a test."""

    samples: Sequence[PermutedValues]
    scales: Sequence[np.ndarray]
    variances: Sequence[np.ndarray | None]
    max_cached_width: int  # wider values are computed again for each block

    def get_rows(self, rows: slice) -> np.ndarray:
        if rows.stop is None or self._width <= self.max_cached_width:
            return self._all_rows[rows]
        return self._stack_rows(rows)

    @cached_property
    def _width(self) -> int:
        return self._stack_rows(slice(1)).shape[1]

    @cached_property
    def _all_rows(self) -> np.ndarray:
        return self._stack_rows(slice(None))

    def _stack_rows(self, rows: slice) -> np.ndarray:
        arrays = [
            sample(rows) * scale[:, None]
            for sample, scale in zip(self.samples, self.scales, strict=True)
        ]
        arrays += [variance[rows] for variance in self.variances if variance is not None]
        return np.hstack([array.reshape(len(array), -1) for array in arrays], dtype=np.float32)


def _iter_marginal_results(
    block: BinnedColumnBlock,
    sums: np.ndarray,
    tests: Sequence[ComponentTest],
    variances: list[np.ndarray | None],
) -> Iterator[ComponentTestResult]:
    """The last axis of `sums` holds each test's outputs by permutations, then the `variances`."""
    feature_count, bin_count, width = sums.shape
    variance_width = sum(variance.shape[1] for variance in variances if variance is not None)
    value_offset, variance_offset = 0, width - variance_width
    permutation_count = variance_offset // sum(len(test.scale) for test in tests)
    for test, variance in zip(tests, variances, strict=True):
        output_count = len(test.scale)
        value_end = value_offset + output_count * permutation_count
        shape = (feature_count, bin_count, output_count, permutation_count)
        test_sums = sums[:, :, value_offset:value_end].reshape(shape)
        value_offset = value_end
        variance_sums = None
        if variance is not None:
            variance_sums = sums[:, :, variance_offset : variance_offset + output_count]
            variance_offset += output_count
        is_excluded = not np.isfinite(test.score_penalty[block.feature_indices]).any()
        if is_excluded and not test.has_family_statistic:  # which needs the trend of every feature
            continue
        statistics = block.compute_statistics(test_sums, test.component, variance_sums)
        for statistic_index, chi_squares in enumerate(statistics):
            key = get_marginal_key(block, statistic_index)
            yield ComponentTestResult(test, key, chi_squares, block.feature_indices)


def _iter_joint_results(
    test: ComponentTest, sample: PermutedValues
) -> Iterator[ComponentTestResult]:
    for key, terms in enumerate(test.joint_terms):
        target = sample(terms.row_indices) * test.scale[:, None]
        chi_squares = terms.compute_statistics(target, test.component)
        result = ComponentTestResult.from_feature_sets(test, key, chi_squares, terms.member_indices)
        yield replace(result, given_factors=terms.given_factors)
