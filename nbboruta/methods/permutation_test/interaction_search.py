"""Search for interactions by sample splitting.

There are too many feature sets to test on every permutation. Candidates are therefore screened on
half of the rows and tested on the other half, and then the halves swap roles.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import batched, chain, combinations, islice, product
from typing import NamedTuple

import numpy as np

from nbboruta.methods.permutation_test.feature_sample import COARSE_CONTRAST_COUNT, FeatureSample
from nbboruta.methods.permutation_test.joint_terms import JointTerms
from nbboruta.methods.permutation_test.target_component import standardize_columns
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.thread_limits import limit_blas_threads
from nbboruta.stats.chi_square import ChiSquareStatistics
from nbboruta.stats.regression import compute_residuals

INTERACTION_ORDERS = (2, 3, 4)
_MAX_SEARCH_OUTPUTS = 4  # the cost grows with the classes, so many classes are subsampled
_MAX_TABLE_CONTRASTS = 400  # the cost of the two-way tables grows with their square
_MIN_BUDGET_CELLS = 1e5  # a smaller table gets this one's budget, which costs little time
_MIN_ROWS_PER_BIN = 4  # in each half; with fewer, the search has no power
_MAX_ROW_REDUCTION = 5  # a higher-order search may use this many times fewer rows to fit its budget
_CELLS_PER_BATCH = 2**19  # keeps a batch of products in the CPU cache
_SCREENING_SLACK = 4  # below the expected null maximum, because the held-out test decides
_MIN_COMPARISON_COUNT = 8  # keeps the screening threshold above 0
_FLOAT64_RIDGE = 1e-6  # only keeps the Gram matrix of collinear terms invertible

type FeatureSet = tuple[int, ...]
type _Search = Callable[[_SearchSplit], Iterator[_Candidate]]
type ScoredFeatureSet = tuple[float, FeatureSet]


class _Candidate(NamedTuple):
    """An interaction term, evaluated on every row of the sample."""

    member_indices: FeatureSet
    values: np.ndarray  # (rows,)
    lower_order_terms: np.ndarray  # (terms, rows), including the intercept
    given_factor: int | None = None


@dataclass(frozen=True, eq=False)
class _SearchSplit:
    """The half of the sample on which candidates are screened."""

    sample: FeatureSample
    rows: np.ndarray  # indices into the sample's rows
    target: np.ndarray  # (rows, outputs)
    operation_budget: float  # multiplications per search
    ranked_features: np.ndarray  # by descending marginal score
    strong_features: set[int]  # their marginal evidence already suffices

    def get_contrasts(self, feature_index: int) -> np.ndarray:
        # All bins, so that a strong main effect is removed in full.
        use_all_bins = feature_index in self.strong_features
        return self.sample.get_contrasts(feature_index, use_all_bins)


def find_interaction_terms(
    sample: FeatureSample,
    target: np.ndarray,
    cluster_ids: np.ndarray | None,
    ranked_features: np.ndarray,
    strong_features: set[int],
    stop: CancellationToken | None,
    budget_fraction: float = 1.0,
    thread_count: int = 1,
) -> list[JointTerms]:
    """Return the terms to test on each half of the rows.

    `target` (rows, outputs) and `cluster_ids` are aligned with the rows of `sample`. A set that
    contains only `strong_features` is skipped.
    """
    parameters = FAST_RULE_PARAMETERS
    split_ids = sample.row_indices if cluster_ids is None else cluster_ids
    is_first_half = _split_clusters(split_ids, target[:, 0])
    halves = (np.flatnonzero(is_first_half), np.flatnonzero(~is_first_half))
    if min(map(len, halves)) < _MIN_ROWS_PER_BIN * parameters.bin_count:
        return []
    search_target = target[:, :: math.ceil(target.shape[1] / _MAX_SEARCH_OUTPUTS)]
    cell_count = max(sample.trend_values.size, _MIN_BUDGET_CELLS)
    total_budget = budget_fraction * parameters.interaction_operations_per_cell * cell_count
    budget = total_budget / search_target.shape[1]

    # The search numbers the features as the sample does.
    ranked_indices = sample.get_sample_indices(ranked_features)
    strong_indices = set(sample.get_sample_indices(np.fromiter(strong_features, int)).tolist())
    splits = []
    for search_half in halves:
        rows = search_half[: parameters.interaction_search_rows]
        standardized = standardize_columns(search_target[rows])
        splits.append(
            _SearchSplit(sample, rows, standardized, budget, ranked_indices, strong_indices)
        )
    candidates_by_half = _search_splits(splits, thread_count, stop)
    terms_by_half = [
        _build_held_out_terms(candidates, target, split.rows, held_out_rows)
        for split, candidates, held_out_rows in zip(
            splits, candidates_by_half, halves[::-1], strict=True
        )
        if candidates
    ]

    # A weighted Bonferroni penalty gives the terms their fraction of the features' error rate.
    terms_per_half = sum(len(terms.member_indices) for terms in terms_by_half) / 2
    allocated_weight = parameters.interaction_error_fraction * len(ranked_features)
    penalty = 2 * math.log(max(terms_per_half, 1) / allocated_weight)
    return [
        replace(
            terms,
            member_indices=[
                tuple(sample.feature_indices[list(members)].tolist())
                for members in terms.member_indices
            ],
            row_indices=sample.row_indices[terms.row_indices],
            cluster_ids=None if cluster_ids is None else cluster_ids[terms.row_indices],
            score_penalty=penalty,
        )
        for terms in terms_by_half
    ]


def _split_clusters(cluster_ids: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return a row mask of half of the clusters, stratified so that a rare class splits evenly."""
    cluster_codes = np.unique(cluster_ids, return_inverse=True)[1]
    target_sums = np.bincount(cluster_codes, target)
    shuffled = np.random.default_rng(0).permutation(len(target_sums))
    order = shuffled[np.argsort(target_sums[shuffled], kind="stable")]
    cluster_ranks = np.argsort(order)
    return cluster_ranks[cluster_codes] % 2 == 0


def _search_splits(
    splits: list[_SearchSplit], thread_count: int, stop: CancellationToken | None
) -> list[list[_Candidate]]:
    """Return the candidates of each split. The searches are independent, so they share threads."""
    searches: list[_Search] = [
        *(partial(_iter_product_candidates, order=order) for order in INTERACTION_ORDERS),
        _iter_table_candidates,
        _search_given_products,
    ]

    def run_search(task: tuple[_SearchSplit, _Search]) -> list[_Candidate]:
        raise_if_cancelled(stop)
        split, search = task
        return list(search(split))

    tasks = list(product(splits, searches))
    worker_count = min(thread_count, len(tasks))
    with limit_blas_threads(thread_count // worker_count), ThreadPoolExecutor(worker_count) as pool:
        results = list(pool.map(run_search, tasks) if worker_count > 1 else map(run_search, tasks))
    return [list(chain(*batch)) for batch in batched(results, len(searches), strict=True)]


def _iter_product_candidates(split: _SearchSplit, order: int) -> Iterator[_Candidate]:
    for members in _select_feature_sets(_search_products(split, order), split.strong_features):
        yield _build_product_candidate(members, split.sample.trend_values[:, members])


def _iter_table_candidates(split: _SearchSplit) -> Iterator[_Candidate]:
    for pair in _select_feature_sets(_search_two_way_tables(split), split.strong_features):
        yield _build_table_candidate(split, pair)


def _select_feature_sets(
    scored_sets: list[ScoredFeatureSet], strong_features: set[int]
) -> list[FeatureSet]:
    """Greedily select the best sets, each of which must add a feature that is not yet covered."""
    covered = set(strong_features)
    selected: list[FeatureSet] = []
    for _, members in sorted(scored_sets, reverse=True):
        if len(selected) >= FAST_RULE_PARAMETERS.max_interaction_terms:
            break
        if not covered.issuperset(members):
            covered.update(members)
            selected.append(members)
    return selected


def _screen_scores(scores: np.ndarray, comparison_count: int) -> Iterator[tuple[float, int, int]]:
    """Yield (score, row, column) for each row and column maximum that passes the screening."""
    flat_scores = scores.ravel()
    expected_null_maximum = 2 * math.log(comparison_count)
    flat_indices = np.flatnonzero(flat_scores > expected_null_maximum - _SCREENING_SLACK)
    flat_indices = flat_indices[np.argsort(-flat_scores[flat_indices], kind="stable")]
    rows, columns = np.divmod(flat_indices, scores.shape[1])
    row_maxima = np.unique(rows, return_index=True)[1]
    column_maxima = np.unique(columns, return_index=True)[1]
    maxima = np.union1d(row_maxima, column_maxima)
    return zip(flat_scores[flat_indices[maxima]], rows[maxima], columns[maxima], strict=True)


def _search_products(split: _SearchSplit, order: int) -> list[ScoredFeatureSet]:
    """Screen the products of `order` features, as a matrix product of left and right factors."""
    feature_count = len(split.ranked_features)
    if feature_count < order:
        return []
    row_count, single_features = len(split.rows), np.arange(feature_count)[:, None]
    if order == 2:
        # If not all pairs fit the budget, the left factor is limited to the top-ranked features.
        left_count = max(int(split.operation_budget / row_count / feature_count), 1)
        left_sets, right_sets = split.ranked_features[:left_count, None], single_features
    else:
        left_count, right_count = math.comb(feature_count, 2), math.comb(feature_count, order - 2)
        min_rows = FAST_RULE_PARAMETERS.interaction_search_rows // _MAX_ROW_REDUCTION
        if left_count * right_count * min(row_count, min_rows) > split.operation_budget:
            return []
        row_count = min(row_count, int(split.operation_budget / left_count / right_count))
        left_sets = np.column_stack(np.triu_indices(feature_count, 1))
        right_sets = single_features if order == 3 else left_sets

    trends = split.sample.trend_values.take(split.rows[:row_count], axis=0)
    outputs = split.target[:row_count].T / np.float32(math.sqrt(row_count))
    set_count = min(math.comb(feature_count, order), len(left_sets) * len(right_sets))
    scored_sets: list[ScoredFeatureSet] = []
    for batch, scores in _iter_product_scores(trends, outputs, left_sets, right_sets):
        for score, left_index, right_index in _screen_scores(scores, set_count * len(outputs)):
            members = {*batch[left_index].tolist(), *right_sets[right_index].tolist()}
            if len(members) == order:
                scored_sets.append((float(score), tuple(sorted(members))))
    return scored_sets


def _iter_product_scores(
    trends: np.ndarray, outputs: np.ndarray, left_sets: np.ndarray, right_sets: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of `left_sets`, with the best squared sum over `outputs` for each right set.

    `trends` has shape (rows, features), and `outputs` (outputs, rows).
    """
    batches = iter_batches(left_sets, max(len(trends), len(right_sets)), _CELLS_PER_BATCH)
    if left_sets.shape == right_sets.shape == (trends.shape[1], 1):  # every pair, so symmetric
        scores = _compute_max_squares(_compute_weighted_gram(trends, output) for output in outputs)
        yield from ((batch, scores[batch[:, 0]]) for batch in batches)
        return
    trends = np.ascontiguousarray(trends.T)
    right_factors = _multiply_features(trends, right_sets)
    weighted_factors = [(right_factors * output).T for output in outputs]
    for batch in batches:
        left_factors = _multiply_features(trends, batch)
        yield batch, _compute_max_squares(left_factors @ right for right in weighted_factors)


def _compute_max_squares(arrays: Iterator[np.ndarray]) -> np.ndarray:
    """Return the elementwise maximum of the squares. This overwrites `arrays`."""
    squares = (np.square(array, out=array) for array in arrays)
    return reduce(lambda first, second: np.maximum(first, second, out=first), squares)


def _compute_weighted_gram(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return X' diag(weights) X, as the difference of two Gram matrices.

    BLAS computes only half of a product of a matrix with its own transpose.
    """
    order = np.argsort(weights < 0, kind="stable")
    scaled = X[order]
    scaled *= np.sqrt(np.abs(weights[order]))[:, None]
    positive, negative = np.split(scaled, [np.count_nonzero(weights >= 0)])
    gram = positive.T @ positive
    gram -= negative.T @ negative
    return gram


def _multiply_features(trends: np.ndarray, feature_sets: np.ndarray) -> np.ndarray:
    """Return each set's product, of shape (sets, rows), from `trends` of shape (features, rows)."""
    products = trends[feature_sets[:, 0]]
    for feature_indices in feature_sets.T[1:]:
        products *= trends[feature_indices]
    return products


def _search_given_products(split: _SearchSplit) -> Iterator[_Candidate]:
    """Yield a candidate for each feature whose slope depends on a given variable."""
    model = split.sample.covariate_model
    if model is None or not len(model.variables):
        return
    trends, variables = split.sample.trend_values[split.rows], model.variables[:, split.rows]
    sums = np.array([(variables * output).astype(np.float32) @ trends for output in split.target.T])
    scores = np.max(sums**2, axis=0) / len(split.rows)
    screened = _screen_scores(scores, max(sums.size, _MIN_COMPARISON_COUNT))
    best_variables: dict[int, int] = {}
    for _, variable_index, feature_index in sorted(screened, reverse=True):
        if feature_index not in split.strong_features:
            best_variables.setdefault(int(feature_index), variable_index)
    max_terms = FAST_RULE_PARAMETERS.max_interaction_terms
    for feature_index, variable_index in islice(best_variables.items(), max_terms):
        trend = split.sample.trend_values[:, feature_index]
        factors = np.column_stack([trend, model.variables[variable_index]])
        candidate = _build_product_candidate((feature_index,), factors)
        yield candidate._replace(given_factor=model.variable_columns[variable_index])


def _search_two_way_tables(split: _SearchSplit) -> list[ScoredFeatureSet]:
    """Screen the pairs whose two-way table explains more than its margins."""
    contrasts_by_feature = _collect_table_contrasts(split)
    feature_indices = list(contrasts_by_feature)
    contrast_counts = np.array([len(block) for block in contrasts_by_feature.values()])
    offsets = np.cumsum(contrast_counts) - contrast_counts
    X = np.vstack(list(contrasts_by_feature.values())).T.copy()
    by_contrast = sum(_compute_weighted_gram(X, output) ** 2 for output in split.target.T) / len(X)
    chi_squares = np.add.reduceat(np.add.reduceat(by_contrast, offsets, axis=0), offsets, axis=1)
    cell_counts = np.outer(contrast_counts, contrast_counts)
    statistics = ChiSquareStatistics("", chi_squares, cell_counts * split.target.shape[1])
    # A table with one degree of freedom is a product, which `_search_products` covers.
    scores = np.triu(statistics.compute_scores() * (cell_counts > 1), 1)
    pair_count = max(math.comb(len(feature_indices), 2), _MIN_COMPARISON_COUNT)
    return [
        (float(score), (feature_indices[row], feature_indices[column]))
        for score, row, column in _screen_scores(scores, pair_count)
    ]


def _collect_table_contrasts(split: _SearchSplit) -> dict[int, np.ndarray]:
    """Return the contrasts of as many features as the budget allows, nominal features first."""
    ranked_features = split.ranked_features
    is_nominal = split.sample.is_nominal[ranked_features]
    max_contrasts = min(_MAX_TABLE_CONTRASTS, math.sqrt(split.operation_budget / len(split.rows)))
    ordered_features = ranked_features[~is_nominal]
    if COARSE_CONTRAST_COUNT * len(ranked_features) > max_contrasts:
        ordered_features = ordered_features[: FAST_RULE_PARAMETERS.max_interaction_terms]
    contrasts_by_feature: dict[int, np.ndarray] = {}
    contrast_count = 0
    for feature_index in np.append(ranked_features[is_nominal], ordered_features).tolist():
        if contrast_count >= max_contrasts:
            break
        contrasts_by_feature[feature_index] = split.get_contrasts(feature_index).take(
            split.rows, axis=1
        )
        contrast_count += len(contrasts_by_feature[feature_index])
    return contrasts_by_feature


def _build_product_candidate(members: FeatureSet, factors: np.ndarray) -> _Candidate:
    """Multiply the columns of `factors`, of shape (rows, order)."""
    order = factors.shape[1]
    proper_subsets = [
        subset for size in range(order) for subset in combinations(range(order), size)
    ]
    by_factor = np.ascontiguousarray(factors.T)  # reducing a short last axis is slow
    lower_order_terms = [by_factor[list(subset)].prod(axis=0) for subset in proper_subsets]
    return _Candidate(members, by_factor.prod(axis=0), np.array(lower_order_terms))


def _build_table_candidate(split: _SearchSplit, pair: FeatureSet) -> _Candidate:
    """Predict every row from the pair's interaction effects in the search rows."""
    left, right = map(split.get_contrasts, pair)
    search_left, search_right = left.take(split.rows, axis=1), right.take(split.rows, axis=1)
    effects_by_output = [(search_left * output) @ search_right.T for output in split.target.T]
    effects = max(effects_by_output, key=lambda table: float(np.linalg.norm(table)))
    values = (effects.T @ left * right).sum(axis=0) / (np.linalg.norm(effects) + 1e-12)
    main_effects = np.vstack([np.ones(len(values), dtype=np.float32), left, right])
    return _Candidate(pair, values, main_effects)


def _build_held_out_terms(
    candidates: list[_Candidate],
    target: np.ndarray,
    search_rows: np.ndarray,
    held_out_rows: np.ndarray,
) -> JointTerms:
    """Residualize each term on its lower-order terms, so that it cannot inherit their effects."""
    residuals = np.empty((len(candidates), len(held_out_rows)))
    for term_index, candidate in enumerate(candidates):
        basis = candidate.lower_order_terms.take(held_out_rows, axis=1).astype(float).T
        values = candidate.values[held_out_rows]
        residuals[term_index] = compute_residuals(values, basis, _FLOAT64_RIDGE)
    search_target = standardize_columns(target[search_rows])
    directions = np.array([item.values[search_rows] @ search_target for item in candidates])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    return JointTerms(
        "interaction",
        held_out_rows,
        standardize_columns(residuals.T).T,
        [item.member_indices for item in candidates],
        directions=directions,
        given_factors={
            term_index: item.given_factor
            for term_index, item in enumerate(candidates)
            if item.given_factor is not None
        },
    )
