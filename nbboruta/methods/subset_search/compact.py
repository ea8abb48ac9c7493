"""The search for the smallest feature subset that retains the score, for `compact` and `k`.

The features are ordered once on all rows. Each fold orders them again on its training rows, and
its test rows give the score of each size.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, compute_test_train_ratio
from nbboruta.methods.subset_search.greedy_search import FeatureUnit, Subset
from nbboruta.methods.subset_search.interactions import Promotion, apply_promotions
from nbboruta.methods.subset_search.ordering import (
    FeatureOrdering,
    SearchCandidates,
    aggregate_orders,
    get_subset_sizes,
    move_duplicates_last,
    order_features_in_fold,
    order_features_on_all_rows,
)
from nbboruta.methods.subset_search.size_curve import (
    CURVE_LEARNING_RATES,
    evaluate_curve_point,
    make_search_splits,
)
from nbboruta.methods.subset_search.size_rule import (
    SizeRule,
    compute_paired_standard_errors,
    is_clearly_positive,
)
from nbboruta.methods.subset_search.subset_evaluator import (
    SubsetEvaluator,
    compute_effective_sample_size,
)
from nbboruta.models.binned_booster import BoosterParameters
from nbboruta.models.scoring import resolve_scoring_name
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.fold_scores import (
    average_defined_scores,
    compute_mean_and_margin,
    compute_mean_and_std,
)

_ORDERING_SHARE = 0.5  # of the search's time, for the progress display
_TUNING_SIZE = 32  # enough units to overfit, and still quick to fit
_BISECTION_COUNT = 2  # refines the geometric grid of sizes around the selected size

# The booster grows with the effective sample size, since a larger model can use more features.
_ROWS_PER_LEAF, _MIN_LEAVES, _MAX_LEAVES = 200, 4, 31
_ROWS_PER_TREE, _MIN_TREES, _MAX_TREES = 250, 20, 60
_MIN_TOTAL_LEAVES = 120  # small trees need more iterations
_LEARNING_RATE = 0.3  # high, so that few trees suffice
_FIRST_SPLIT_PENALTY = 1 / 3  # concentrates the gain of near duplicates on one of them

type _Orderings = tuple[FeatureOrdering, ...]  # on all rows, then one per fold


@dataclass(frozen=True)
class SubsetSearchResult:
    """An order of the units and its score curve. A size excludes the columns in `fixed_indices`."""

    ordered_units: tuple[FeatureUnit, ...]  # best first
    fixed_indices: tuple[int, ...]
    preferred_count: int  # the number of leading units that the method selected
    sizes: tuple[int, ...]  # ascending from 0
    scores: tuple[float, ...]  # the mean over the folds
    interval_half_widths: tuple[float, ...]  # of each score's 95% confidence interval
    null_model_score: float
    scoring: str
    standard_errors: tuple[float, ...] = ()  # of each score's difference from the plateau
    duplicate_count: int = 0  # the number of trailing preferred units that duplicate earlier ones
    promotions: tuple[Promotion, ...] = ()
    # The leading units of the folds' orders, which ignore the method's decisions. Empty unless the
    # folds show that the units other than the preferred ones are not all noise.
    consensus_units: tuple[FeatureUnit, ...] = ()

    @property
    def max_size(self) -> int:
        """The largest size that `find_smallest_size` can return."""
        return self.preferred_count - self.duplicate_count

    def get_order(self, size: int) -> Subset:
        """All units, starting with the best subset of `size`."""
        return apply_promotions(self.ordered_units, self.promotions, size)

    def build_size_rule(self, tolerance: float) -> SizeRule:
        return SizeRule.from_curve(
            self.sizes, self.scores, self.standard_errors, self.null_model_score, tolerance
        )

    def find_smallest_size(self, tolerance: float) -> int:
        """The fewest preferred units that lose at most `tolerance` of the lift, or all of them."""
        size = self.build_size_rule(tolerance).find_sufficient_size()
        min_size = 0 if self.fixed_indices else 1
        return min(max(size, min_size), self.max_size)

    def find_estimated_size(self, tolerance: float) -> int:
        """The size at which the curve's estimate loses at most `tolerance` of the lift."""
        return self.build_size_rule(tolerance).find_estimated_size()

    def find_additional_units(self, tolerance: float) -> Subset:
        """The units that the method did not select, but on which the curve's score depends."""
        size = self.find_estimated_size(tolerance)
        preferred_units = set(self.ordered_units[: self.preferred_count])
        return tuple(unit for unit in self.consensus_units[:size] if unit not in preferred_units)

    def has_same_candidates(self, candidates: SearchCandidates) -> bool:
        """Whether this search used `candidates`, in any order."""
        count = self.preferred_count
        return (
            self.fixed_indices == candidates.fixed_indices
            and count == candidates.preferred_count
            and set(self.ordered_units[:count]) == set(candidates.units[:count])
            and set(self.ordered_units[count:]) == set(candidates.units[count:])
        )


@dataclass(frozen=True)
class SubsetSearchState:
    """The state from which a search can be resumed."""

    candidates: SearchCandidates
    orderings: tuple[FeatureOrdering, ...] = ()  # on all rows, then one per fold
    completed_fraction: float = 0.0
    result: SubsetSearchResult | None = None  # None until the search is finished


def run_subset_search(
    problem: Problem, options: Options, start: SubsetSearchState, stop: CancellationToken | None
) -> Iterator[SubsetSearchState]:
    """Yield the state after each batch of orderings and each size. The last has the `result`."""
    scoring_name = resolve_scoring_name(problem, options.scoring)
    problem, splits = make_search_splits(problem, options)
    parameters = _choose_booster_parameters(problem)
    evaluator = SubsetEvaluator.from_problem(problem, options, parameters, splits, stop)
    candidates, orderings = start.candidates, start.orderings
    tasks = [(candidates, None), *((candidates, train_rows) for train_rows, _ in splits)]
    pool = WorkerPool(_order_features, evaluator, evaluator.options)
    while batch := tasks[len(orderings) : len(orderings) + pool.n_workers]:
        orderings += tuple(pool.map(batch, stop))
        yield SubsetSearchState(
            candidates, orderings, _ORDERING_SHARE * len(orderings) / len(tasks)
        )

    curve_pool = WorkerPool(evaluate_curve_point, evaluator, evaluator.options)
    scorer = _CurveScorer(evaluator, candidates, splits, curve_pool, stop)
    scorer = replace(scorer, learning_rate=scorer.choose_learning_rate(orderings[1:]))
    sizes = (*get_subset_sizes(len(candidates.units)), 0)
    for size_count, size in enumerate(sizes, 1):
        if size not in orderings[-1].scores_by_size:
            orderings = scorer.add_size(orderings, size)
            scored_fraction = size_count / (len(sizes) + _BISECTION_COUNT)
            completed_fraction = _ORDERING_SHARE + (1 - _ORDERING_SHARE) * scored_fraction
            yield SubsetSearchState(candidates, orderings, completed_fraction)
    result = _build_result(scorer, orderings, scoring_name)
    yield SubsetSearchState(candidates, orderings, completed_fraction=1.0, result=result)


@dataclass(frozen=True, eq=False)
class _CurveScorer:
    """Scores a subset in each fold."""

    evaluator: SubsetEvaluator
    candidates: SearchCandidates
    splits: Sequence[Split]
    pool: WorkerPool  # of `evaluate_curve_point`
    stop: CancellationToken | None
    learning_rate: float = CURVE_LEARNING_RATES[0]

    def score_folds(self, subsets: Sequence[Sequence[int]]) -> list[float]:
        tasks = [
            (subset, split, self.learning_rate)
            for subset, split in zip(subsets, self.splits, strict=True)
        ]
        return self.evaluator.compute_fold_scores(list(self.pool.map(tasks, self.stop)))

    def choose_learning_rate(self, fold_orderings: _Orderings) -> float:
        """Return the rate with the best mean score. Only the built-in booster has one."""
        if not self.evaluator.has_built_in_scoring or self.evaluator.is_pooled:
            return self.learning_rate
        subsets = [
            self.candidates.get_feature_indices(ordering.units[:_TUNING_SIZE])
            for ordering in fold_orderings
        ]
        scores_by_rate = {
            rate: average_defined_scores(replace(self, learning_rate=rate).score_folds(subsets))
            for rate in CURVE_LEARNING_RATES
        }
        return max(scores_by_rate, key=scores_by_rate.__getitem__)

    def has_useful_other_units(self, fold_orderings: _Orderings, size: int) -> bool:
        """Whether the units that are not preferred clearly predict the target.

        They may do so on their own, as many weak features do, or only beside the preferred units
        among each fold's first `size`. Gain alone cannot tell, since it favors continuous noise.
        """
        other_units = set(self.candidates.units[self.candidates.preferred_count :])

        def score_units(is_included: Callable[[FeatureUnit], bool]) -> np.ndarray:
            subsets = [filter(is_included, ordering.units[:size]) for ordering in fold_orderings]
            indices = [self.candidates.get_feature_indices(units) for units in subsets]
            return np.array(self.score_folds(indices))

        def get_curve_scores(size: int) -> list[float]:
            return [ordering.scores_by_size[size] for ordering in fold_orderings]

        other_scores = score_units(lambda unit: unit in other_units)
        if is_clearly_positive(other_scores - get_curve_scores(0)):
            return True
        preferred_scores = score_units(lambda unit: unit not in other_units)
        return is_clearly_positive(get_curve_scores(size) - preferred_scores)

    def add_size(self, orderings: _Orderings, size: int) -> _Orderings:
        """Add to each fold's ordering the score of its first `size` units.

        The folds share the promoted interactions. Their own orders would miss these, and the curve
        would then describe other subsets than the selected ones.
        """
        final_ordering, *fold_orderings = orderings
        subsets = [
            apply_promotions(ordering.units, final_ordering.promotions, size)[:size]
            for ordering in fold_orderings
        ]
        scores = self.score_folds([self.candidates.get_feature_indices(units) for units in subsets])
        return final_ordering, *(
            replace(ordering, scores_by_size={**ordering.scores_by_size, size: score})
            for ordering, score in zip(fold_orderings, scores, strict=True)
        )


def _build_result(
    scorer: _CurveScorer, orderings: _Orderings, scoring_name: str
) -> SubsetSearchResult:
    """Refine the curve for the default tolerance, so that one search serves any other and `k`."""
    result = _create_result_without_curve(scorer, orderings, scoring_name)
    result, orderings = _refine_curve(
        scorer, result, orderings, SubsetSearchResult.find_smallest_size
    )
    consensus_units = aggregate_orders([ordering.units for ordering in orderings[1:]])
    result_with_consensus = replace(result, consensus_units=consensus_units)
    estimated_size = result.find_estimated_size(Options.tolerance)
    if (
        result.preferred_count  # so that an unrelated target keeps its error rate
        and result_with_consensus.find_additional_units(Options.tolerance)
        and scorer.has_useful_other_units(orderings[1:], estimated_size)
    ):
        result, _ = _refine_curve(
            scorer, result_with_consensus, orderings, SubsetSearchResult.find_estimated_size
        )
    return result


def _create_result_without_curve(
    scorer: _CurveScorer, orderings: _Orderings, scoring_name: str
) -> SubsetSearchResult:
    candidates = scorer.candidates
    final_ordering, *fold_orderings = orderings
    ordered_units, duplicate_count = move_duplicates_last(
        scorer.evaluator, replace(candidates, units=final_ordering.units), scorer.stop
    )
    if candidates.fixed_indices:
        null_scores = scorer.score_folds([[]] * len(scorer.splits))
    else:
        null_scores = [ordering.scores_by_size[0] for ordering in fold_orderings]
    null_model_score, _ = compute_mean_and_std(null_scores)
    return SubsetSearchResult(
        ordered_units=ordered_units,
        fixed_indices=candidates.fixed_indices,
        preferred_count=candidates.preferred_count,
        sizes=(),
        scores=(),
        interval_half_widths=(),
        null_model_score=null_model_score,
        scoring=scoring_name,
        duplicate_count=duplicate_count,
        promotions=final_ordering.promotions,
    )


def _refine_curve(
    scorer: _CurveScorer,
    result: SubsetSearchResult,
    orderings: _Orderings,
    find_size: Callable[[SubsetSearchResult, float], int],
) -> tuple[SubsetSearchResult, _Orderings]:
    """Score further sizes, by bisection around the one that `find_size` returns."""
    result = _replace_curve(result, orderings[1:], scorer.splits)
    for _ in range(_BISECTION_COUNT):
        size = find_size(result, Options.tolerance)
        if size in result.sizes:
            lower_size = max((scored for scored in result.sizes if scored < size), default=0)
            size = (lower_size + size + 1) // 2
        if size not in result.sizes:
            orderings = scorer.add_size(orderings, size)
            result = _replace_curve(result, orderings[1:], scorer.splits)
    return result, orderings


def _replace_curve(
    result: SubsetSearchResult, fold_orderings: _Orderings, splits: Sequence[Split]
) -> SubsetSearchResult:
    sizes = tuple(sorted(fold_orderings[-1].scores_by_size))
    fold_scores = np.array(
        [[ordering.scores_by_size[size] for ordering in fold_orderings] for size in sizes]
    )
    test_train_ratio = compute_test_train_ratio(splits)
    intervals = [compute_mean_and_margin(scores, test_train_ratio) for scores in fold_scores]
    return replace(
        result,
        sizes=sizes,
        scores=tuple(mean for mean, _ in intervals),
        interval_half_widths=tuple(half_width for _, half_width in intervals),
        standard_errors=compute_paired_standard_errors(fold_scores),
    )


def _choose_booster_parameters(problem: Problem) -> BoosterParameters:
    sample_size = compute_effective_sample_size(problem)
    leaf_count = int(np.clip(sample_size // _ROWS_PER_LEAF, _MIN_LEAVES, _MAX_LEAVES))
    tree_count = max(sample_size // _ROWS_PER_TREE, _MIN_TOTAL_LEAVES // leaf_count)
    return BoosterParameters(
        n_trees=int(np.clip(tree_count, _MIN_TREES, _MAX_TREES)),
        n_leaves=leaf_count,
        learning_rate=_LEARNING_RATE,
        has_balanced_weights=True,
        first_split_penalty=_FIRST_SPLIT_PENALTY,
        can_share_trees=True,
    )


def _order_features(
    evaluator: SubsetEvaluator,
    task: tuple[SearchCandidates, np.ndarray | None],
    thread_count: int,
    stop: CancellationToken | None,
) -> FeatureOrdering:
    """Order the candidates on a fold's training rows, or on all rows if those are None."""
    candidates, train_rows = task
    if train_rows is None:
        return order_features_on_all_rows(evaluator, candidates, thread_count, stop)
    return order_features_in_fold(evaluator, candidates, train_rows, thread_count, stop)
