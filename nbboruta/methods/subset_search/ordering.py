"""Order features so that every prefix of the order predicts well."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.data.splits import make_holdout_split
from nbboruta.methods.similarity import find_representatives
from nbboruta.methods.snapshot import SearchStep
from nbboruta.methods.subset_search.greedy_search import (
    FeatureUnit,
    Subset,
    iter_sequential_search,
    rank_units,
)
from nbboruta.methods.subset_search.interactions import Promotion, find_promotions
from nbboruta.methods.subset_search.subset_evaluator import (
    SubsetEvaluator,
    compute_effective_sample_size,
)
from nbboruta.models.binned_booster import BoosterParameters
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.correlation import compute_absolute_correlations

# About geometric, so that the number of fits grows logarithmically with the number of units.
_SUBSET_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256)
_MIN_POOL_SIZE = 64  # if fewer units are preferred, the top other units are ordered with them
_DUPLICATE_SAMPLE_ROWS = 500  # only screens for duplicates, which are then verified on all rows
_CORRELATION_SAMPLE_ROWS = 500  # with more rows, ties in gain are rare
_HOLDOUT_FRACTION = 1 / 3  # as large as a test fold of the search
_NO_TEST_ROWS = np.empty(0, dtype=int)

# The order on all rows decides the selection. It is worth a larger booster with a lower learning
# rate, whose gains have less sampling error.
_FINAL_TREE_FACTOR, _FINAL_MIN_LEAVES, _FINAL_LEARNING_RATE = 2, 12, 0.12
# A booster this small barely overfits, so its training score can compare subsets.
_SMALL_TREE_COUNT, _SMALL_MAX_LEAVES, _SMALL_LEARNING_RATE = 10, 8, 0.4
_MIN_GAIN_STANDARD_ERRORS = 2  # a smaller gain in the training score may be sampling error
_MAX_TRIED_INTERACTIONS = 4  # each costs about one small fit per forward step


@dataclass(frozen=True)
class _ForwardBudget:
    """The cost of a forward search: at most `step_count * proposal_count` fits per ranking."""

    step_count: int
    proposal_count: int  # the units that each step takes from each ranking


# The slower the fit, the fewer the proposals. A custom model takes more steps, since its own
# ranking is less reliable than the booster's.
_SMALL_BOOSTER_BUDGET = _ForwardBudget(step_count=8, proposal_count=6)
_CUSTOM_SCORING_BUDGET = _ForwardBudget(step_count=8, proposal_count=2)
_CUSTOM_MODEL_BUDGET = _ForwardBudget(step_count=16, proposal_count=1)


@dataclass(frozen=True)
class SearchCandidates:
    units: tuple[FeatureUnit, ...]  # this order breaks ties
    fixed_indices: tuple[int, ...] = ()  # the columns that are in every fit
    preferred_count: int = 0  # `units[:preferred_count]` rank above all other units
    interactions: tuple[Subset, ...] = ()  # among the preferred units, strongest first

    def get_feature_indices(self, units: Iterable[FeatureUnit]) -> list[int]:
        """The indices of the fixed columns, followed by those of `units`."""
        return [*self.fixed_indices, *chain.from_iterable(units)]


@dataclass(frozen=True)
class FeatureOrdering:
    units: tuple[FeatureUnit, ...]  # best first
    # A fold's test scores, by the number of leading units.
    scores_by_size: Mapping[int, float] = field(default_factory=dict)
    promotions: tuple[Promotion, ...] = ()  # only on all rows


def get_subset_sizes(unit_count: int) -> list[int]:
    """The sizes to fit, from `unit_count` down to 1."""
    if not unit_count:
        return []
    return [unit_count, *(size for size in reversed(_SUBSET_SIZES) if size < unit_count)]


def order_features_on_all_rows(
    evaluator: SubsetEvaluator,
    candidates: SearchCandidates,
    thread_count: int,
    stop: CancellationToken | None,
) -> FeatureOrdering:
    """The order that decides the selection. Units outside the pool keep their input order."""
    pool_size = max(candidates.preferred_count, _MIN_POOL_SIZE)
    pool = replace(candidates, units=candidates.units[:pool_size])
    rows = np.arange(evaluator.problem.n_rows)
    if evaluator.has_built_in_scoring:
        ordering = _order_by_training_score(evaluator, pool, rows, stop)
    else:
        ordering = _order_by_holdout_score(evaluator, pool, rows, thread_count, stop)
    return replace(ordering, units=ordering.units + candidates.units[pool_size:])


def order_features_in_fold(
    evaluator: SubsetEvaluator,
    candidates: SearchCandidates,
    train_rows: np.ndarray,
    thread_count: int,
    stop: CancellationToken | None,
) -> FeatureOrdering:
    """Order the units from `train_rows` alone.

    The method's decisions and ranking depend on the test rows, so a fold may use neither.
    """
    units = _order_by_correlation(evaluator, sorted(candidates.units), train_rows)
    candidates = SearchCandidates(units, candidates.fixed_indices)
    if evaluator.has_built_in_scoring:
        return FeatureOrdering(_order_by_gain(evaluator, candidates, train_rows, stop))
    return _order_by_holdout_score(evaluator, candidates, train_rows, thread_count, stop)


def aggregate_orders(orders: Sequence[Subset]) -> Subset:
    """The leading units by the geometric mean of their ranks in `orders`."""
    log_rank_sums: dict[FeatureUnit, float] = defaultdict(float)
    for order in orders:
        for rank, unit in enumerate(order, 1):
            log_rank_sums[unit] += math.log(rank)
    # The elimination does not refine the ranks beyond its largest size.
    return tuple(sorted(log_rank_sums, key=log_rank_sums.__getitem__)[: _SUBSET_SIZES[-1]])


def move_duplicates_last(
    evaluator: SubsetEvaluator, candidates: SearchCandidates, stop: CancellationToken | None
) -> tuple[Subset, int]:
    """The order with duplicates behind the other preferred units, and the number of duplicates.

    A noisy score curve cannot show that a duplicate adds nothing. For the booster, any monotone
    function of a column is a duplicate.
    """
    preferred_units = candidates.units[: candidates.preferred_count]
    other_units = candidates.units[candidates.preferred_count :]
    compared_units = preferred_units[: _SUBSET_SIZES[-1]]
    representatives = find_representatives(
        evaluator.problem.subsample_rows(_DUPLICATE_SAMPLE_ROWS),
        order=np.array(candidates.get_feature_indices(compared_units), int),
        threshold=1,
        use_ranks=not evaluator.has_custom_model,
        stop=stop,
        all_rows=True,
    )
    duplicate_indices = {
        index
        for index, source_index in representatives.items()
        if _is_function_of(evaluator.problem, index, source_index)
    }
    duplicate_units = [unit for unit in compared_units if duplicate_indices.issuperset(unit)]
    distinct_units = [unit for unit in preferred_units if unit not in duplicate_units]
    return (*distinct_units, *duplicate_units, *other_units), len(duplicate_units)


def _is_function_of(problem: Problem, column_index: int, source_index: int) -> bool:
    """Exact on all rows, including missing values and rare levels, which a correlation misses."""
    values, source_values = problem.stack_columns([column_index, source_index])
    pairs = pd.DataFrame({"value": values, "source": source_values}).drop_duplicates()
    return pairs["source"].is_unique


def _order_by_correlation(
    evaluator: SubsetEvaluator, units: Sequence[FeatureUnit], rows: np.ndarray
) -> Subset:
    """Break ties as the method's ranking does on all rows. In a wide table most gains are 0."""
    rows = rows[:: math.ceil(len(rows) / _CORRELATION_SAMPLE_ROWS)]
    responses = evaluator.problem.target.take_rows(rows).to_matrix()
    correlations = compute_absolute_correlations(evaluator.booster.get_bins(rows), responses)
    strengths = correlations.max(axis=1).tolist()
    return tuple(sorted(units, key=lambda unit: -max(strengths[index] for index in unit)))


def _order_by_gain(
    evaluator: SubsetEvaluator,
    candidates: SearchCandidates,
    rows: np.ndarray,
    stop: CancellationToken | None,
) -> Subset:
    def compute_gain(indices: Sequence[int]) -> np.ndarray:
        split, fixed_count = (rows, _NO_TEST_ROWS), len(candidates.fixed_indices)
        gain, _ = evaluator.compute_gain_and_score(indices, split, stop, fixed_count)
        return gain

    return _order_by_elimination(candidates, compute_gain)


def _order_by_training_score(
    evaluator: SubsetEvaluator,
    candidates: SearchCandidates,
    rows: np.ndarray,
    stop: CancellationToken | None,
) -> FeatureOrdering:
    """Rank by gain, then reorder the leading units by a small booster's training score."""
    parameters = evaluator.booster_parameters
    final_parameters = replace(
        parameters,
        n_trees=_FINAL_TREE_FACTOR * parameters.n_trees,
        n_leaves=max(parameters.n_leaves, _FINAL_MIN_LEAVES),
        learning_rate=_FINAL_LEARNING_RATE,
    )
    final_evaluator = replace(evaluator, booster_parameters=final_parameters)
    ranking = _order_by_gain(final_evaluator, candidates, rows, stop)
    small_parameters = BoosterParameters(
        n_trees=_SMALL_TREE_COUNT,
        n_leaves=min(parameters.n_leaves - 1, _SMALL_MAX_LEAVES),
        learning_rate=_SMALL_LEARNING_RATE,
        has_balanced_weights=True,
        can_share_trees=True,
    )

    def score_features(indices: Sequence[int]) -> float:
        _, score = evaluator.booster.fit_and_score(indices, (rows, rows), small_parameters, stop)
        return score

    min_gain = _MIN_GAIN_STANDARD_ERRORS / np.sqrt(compute_effective_sample_size(evaluator.problem))
    return _order_by_forward_search(
        candidates, [ranking], score_features, _SMALL_BOOSTER_BUDGET, min_gain
    )


def _order_by_holdout_score(
    evaluator: SubsetEvaluator,
    candidates: SearchCandidates,
    rows: np.ndarray,
    thread_count: int,
    stop: CancellationToken | None,
) -> FeatureOrdering:
    """Forward search with the user's `model` and `scoring`, on a holdout split of `rows`.

    A model's importance is shared among near duplicates and the booster's gain is not, so both
    rankings propose units.
    """

    def compute_importance(indices: Sequence[int]) -> np.ndarray:
        return evaluator.compute_model_importance(indices, rows, thread_count, stop)

    rankings = [_order_by_gain(evaluator, candidates, rows, stop)]
    budget = _CUSTOM_SCORING_BUDGET
    if evaluator.has_custom_model:
        rankings.insert(0, _order_by_elimination(candidates, compute_importance))
        budget = _CUSTOM_MODEL_BUDGET
    rng = np.random.default_rng(evaluator.options.random_state)
    train, test = make_holdout_split(evaluator.problem.take_rows(rows), rng, _HOLDOUT_FRACTION)

    def score_features(indices: Sequence[int]) -> float:
        return evaluator.score_subset(indices, (rows[train], rows[test]), thread_count, stop)

    return _order_by_forward_search(candidates, rankings, score_features, budget)


def _order_by_elimination(
    candidates: SearchCandidates, compute_importance: Callable[[Sequence[int]], np.ndarray]
) -> Subset:
    """Recursive elimination. `compute_importance` returns one value for each column."""
    units = list(candidates.units)
    preferred_units = set(units[: candidates.preferred_count])
    unit_importance: dict[FeatureUnit, float] = {}
    for size in get_subset_sizes(len(units))[:-1]:  # a single unit needs no ranking
        # Removing only units that the model never used would give the same model again.
        removes_used_unit = any(unit_importance.get(unit) for unit in units[size:])
        if removes_used_unit or not unit_importance:
            importance = compute_importance(candidates.get_feature_indices(units[:size]))
            free_importance = importance[len(candidates.fixed_indices) :]
            unit_importance = rank_units(units[:size], free_importance, preferred_units)
            units[:size] = unit_importance
    return tuple(units)


def _order_by_forward_search(
    candidates: SearchCandidates,
    rankings: Sequence[Subset],
    score_features: Callable[[Sequence[int]], float],
    budget: _ForwardBudget,
    min_gain: float = 0.0,
) -> FeatureOrdering:
    """Each step adds the best of each ranking's next units. The rest follow `rankings[0]`."""

    def propose_units(subset: Subset) -> list[FeatureUnit]:
        if len(subset) == budget.step_count:
            return []
        limit = candidates.preferred_count if len(subset) < candidates.preferred_count else None
        proposals: list[FeatureUnit] = []
        for ranking in rankings:
            remaining_units = (unit for unit in ranking[:limit] if unit not in subset)
            proposals += islice(remaining_units, budget.proposal_count)
        return list(dict.fromkeys(proposals))

    def score_subsets(subsets: list[Subset]) -> list[SearchStep]:
        trials = []
        for subset in subsets:
            indices = candidates.get_feature_indices(subset)
            # A single proposal wins whatever its score, so it needs no fit.
            score = score_features(indices) if len(subsets) > 1 else np.nan
            trials.append(SearchStep(tuple(indices), score, np.nan))
        return trials

    steps = iter_sequential_search((), propose_units, score_subsets, min_gain=min_gain)
    leading_units = [step.best_unit for step in steps if step is not None]
    order = (*leading_units, *(unit for unit in rankings[0] if unit not in leading_units))
    # The elimination's last pair finds an interaction that the method did not report.
    leading_pairs = [rankings[0][:2]] if candidates.preferred_count > 2 else []
    promotions = find_promotions(
        order,
        [*candidates.interactions[:_MAX_TRIED_INTERACTIONS], *leading_pairs],
        lambda units: score_features(candidates.get_feature_indices(sorted(units))),
        max_size=min(budget.step_count, candidates.preferred_count),
        min_gain=min_gain,
    )
    return FeatureOrdering(order, promotions=promotions)
