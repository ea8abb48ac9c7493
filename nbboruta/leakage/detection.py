"""Run each test for leaks, and repeat on the columns that remain."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from nbboruta.data.derived.expansion import expand_problem
from nbboruta.data.problem import Problem
from nbboruta.data.target import ClassificationTarget
from nbboruta.leakage.attribution import LeakAttributor
from nbboruta.leakage.findings import Leaks
from nbboruta.leakage.holdout import HoldoutScorer
from nbboruta.leakage.missingness import find_missingness_leaks
from nbboruta.leakage.neighbor_error import compute_neighbor_errors
from nbboruta.leakage.sample import LeakSample
from nbboruta.leakage.term_search import compute_term_errors, search_terms
from nbboruta.leakage.terms import ColumnTerm, Term, TermEvaluator, create_column_terms
from nbboruta.runtime.batching import iter_batches

MAX_COMBINED_FEATURES = 40  # only the best features are tested together, which bounds the cost
MIN_LEAK_CHECK_ROWS = 30  # with fewer, a low held-out error may be sampling error
_MAX_SINGLE_ERROR = 0.08  # as a fraction of the target's variance
# The screen's limits allow for its sampling error and its coarse bins.
_MAX_SCREEN_ERROR = 0.2
_MAX_STRICT_SCREEN_ERROR = 0.1  # for the limits of several columns, or on all rows
_MIN_WEAK_ERROR = 0.5  # a weak column leaves most of the variance unexplained
_MAX_SEPARATION_PROBABILITY = 0.01  # that some column separates a small class by sampling error
# Ordinary features often explain most of a numeric target, so the limits for several columns
# are stricter. In a balanced binary target, 5% of the variance is about 1% of the rows.
_MAX_CLASSIFICATION_ERROR = 0.05
_MAX_REGRESSION_ERROR = 0.01
_ERROR_MARGIN_ROWS = 3  # with no wrong row among n, the 95% bound is 3 / n
# Other columns complete a leak, as the rest of a sum does, if they divide its error by this.
_COMPLETION_ERROR_DIVISOR = 5
_MAX_SEARCH_COUNT = 3  # each search that finds a leak takes about ten fits


def detect_leaks(problem: Problem, ranked_indices: Sequence[int]) -> Leaks:
    """Test each of `ranked_indices`, which are best first, alone and with a few others."""
    if not problem.has_target or problem.n_rows < MIN_LEAK_CHECK_ROWS:
        return Leaks()
    if problem.has_multiple_targets:
        by_target = (detect_leaks(single, ranked_indices) for single in problem.split_by_target())
        return reduce(operator.or_, by_target)
    if not problem.target.has_rank_metric:
        return _detect_in_sample(LeakSample.from_problem(problem), ranked_indices)
    # A survival target can leak through its durations or through its event indicator.
    events = ClassificationTarget(values=problem.target.strata, class_labels=pd.RangeIndex(2))
    event_leaks = detect_leaks(replace(problem, optional_target=events), ranked_indices)
    return event_leaks | _find_order_leaks(LeakSample.from_problem(problem), ranked_indices)


def _detect_in_sample(sample: LeakSample, ranked_indices: Sequence[int]) -> Leaks:
    if sample.problem.target.is_constant:
        return Leaks()
    leaks = Leaks(missingness_indices=tuple(find_missingness_leaks(sample, ranked_indices)))
    errors = _find_single_leaks(sample, _remove_suspects(ranked_indices, leaks))
    leaks |= Leaks(single_indices=tuple(errors))
    if errors:
        leaks |= _find_completion(sample, errors, _remove_suspects(ranked_indices, leaks))
    for _ in range(_MAX_SEARCH_COUNT):
        combined_leaks = _find_combined_leak(sample, _remove_suspects(ranked_indices, leaks))
        if not combined_leaks.suspect_indices:
            break
        leaks |= combined_leaks
    return leaks


def _remove_suspects(feature_indices: Sequence[int], leaks: Leaks) -> list[int]:
    suspect_indices = set(leaks.suspect_indices)
    return [index for index in feature_indices if index not in suspect_indices]


def _find_single_leaks(sample: LeakSample, feature_indices: Sequence[int]) -> dict[int, float]:
    """Return the held-out error of each feature that predicts the target alone."""
    if _compute_separation_probability(sample.problem) > _MAX_SEPARATION_PROBABILITY:
        return {}
    screen_errors = _screen_columns(sample.screen_sample, feature_indices)
    terms = [term for term, error in screen_errors.items() if error <= _MAX_SCREEN_ERROR]
    # All rows give a closer estimate, except of the class proportions, which the sample distorts.
    if not sample.problem.target.n_classes:
        screen_errors = _screen_columns(sample, [term.feature_index for term in terms])
        terms = [term for term, error in screen_errors.items() if error <= _MAX_STRICT_SCREEN_ERROR]
    errors = {term.feature_index: HoldoutScorer(sample).compute_error([term]) for term in terms}
    for index, block in sample.problem.derived_blocks.items():
        if index in feature_indices and not block.is_calendar:
            errors[index] = _compute_block_error(sample, index)
    return {index: error for index, error in errors.items() if error <= _MAX_SINGLE_ERROR}


def _screen_columns(sample: LeakSample, feature_indices: Sequence[int]) -> dict[ColumnTerm, float]:
    is_nominal = sample.problem.level_counts > 0
    errors: dict[ColumnTerm, float] = {}
    for batch in iter_batches(np.array(feature_indices, dtype=int), sample.problem.n_rows):
        keys = sample.problem.stack_columns(batch).astype(float)
        terms = map(ColumnTerm, batch.tolist(), is_nominal[batch].tolist(), strict=True)
        batch_errors = compute_neighbor_errors(sample, keys, is_nominal[batch])
        errors.update(zip(terms, batch_errors.tolist(), strict=True))
    return errors


def _compute_block_error(sample: LeakSample, feature_index: int) -> float:
    """Return the held-out error of the best tokens of a text, or dimensions of a vector."""
    expanded = LeakSample(expand_problem(sample.problem.select_columns([feature_index]))[0])
    errors = _screen_columns(expanded.screen_sample, range(expanded.problem.n_columns))
    terms = sorted(errors, key=errors.__getitem__)[:MAX_COMBINED_FEATURES]
    return HoldoutScorer(expanded).compute_error(terms)


def _compute_separation_probability(problem: Problem) -> float:
    """Bound the probability that a threshold on some unrelated column separates the classes."""
    if not problem.target.n_classes:
        return 0.0
    arrangement_count = math.comb(problem.n_rows, int(np.bincount(problem.y).max()))
    return 2 * problem.n_columns / arrangement_count


def _find_completion(
    sample: LeakSample, errors: Mapping[int, float], other_indices: Sequence[int]
) -> Leaks:
    """Find the columns that make the best single leak exact. They may be leaks as well."""
    best_index = min(errors, key=errors.__getitem__)
    if errors[best_index] <= _MAX_REGRESSION_ERROR:
        return Leaks()
    max_error = min(errors[best_index] / _COMPLETION_ERROR_DIVISOR, _MAX_REGRESSION_ERROR)
    terms = _screen_combinations(sample, [best_index, *other_indices])
    leaks = LeakAttributor(HoldoutScorer(sample), terms).attribute_leak(max_error)
    indices = {*leaks.suspect_indices, *leaks.partner_indices}
    is_completed = best_index in indices and len(indices) > 1
    return Leaks(joint_indices=tuple(indices)) if is_completed else Leaks()


def _find_combined_leak(sample: LeakSample, ranked_indices: Sequence[int]) -> Leaks:
    if not (terms := _screen_combinations(sample, ranked_indices)):
        return Leaks()
    scorer = HoldoutScorer(sample)
    attributor = LeakAttributor(scorer, terms)
    if not sample.problem.target.n_classes:
        return attributor.attribute_leak(_MAX_REGRESSION_ERROR)
    margin = _ERROR_MARGIN_ROWS * scorer.error_resolution
    leaks = attributor.attribute_leak(_MAX_CLASSIFICATION_ERROR - margin)
    if leaks.suspect_indices:
        return leaks
    # An ordinary predictor on which the others depend is strong by itself. One that is weak by
    # itself is held to the limit of a single column.
    leaks = attributor.attribute_leak(_MAX_SINGLE_ERROR - margin)
    if not leaks.assisted_indices:
        return Leaks()
    is_weak_alone = attributor.compute_error(frozenset(leaks.assisted_indices)) > _MIN_WEAK_ERROR
    return leaks if is_weak_alone else Leaks()


def _screen_combinations(sample: LeakSample, ranked_indices: Sequence[int]) -> list[Term]:
    """Return the terms that are worth a fit, best first."""
    columns = create_column_terms(sample.problem, ranked_indices[:MAX_COMBINED_FEATURES])
    evaluator = TermEvaluator(sample.screen_sample)
    errors = search_terms(evaluator, columns)
    if not errors:
        return []
    best_term, max_error = next(iter(errors)), _MAX_STRICT_SCREEN_ERROR
    if sample.problem.target.n_classes:
        column_errors = compute_term_errors(evaluator, best_term.columns)
        if min(column_errors.values()) > _MIN_WEAK_ERROR:
            max_error = _MAX_SCREEN_ERROR
    return list(errors) if errors[best_term] <= max_error else []


def _find_order_leaks(sample: LeakSample, feature_indices: Sequence[int]) -> Leaks:
    """Test each column's squared Somers' D. A copy of a duration needs no fit to order it."""
    problem = sample.screen_sample.problem
    target, null_score = problem.target, problem.target.null_model_score
    single_indices = []
    for index in sorted(feature_indices):
        values = np.nan_to_num(problem.stack_columns([index])[0], nan=np.inf)
        score = target.score_predictions(values, target, None)
        if ((score - null_score) / (1 - null_score)) ** 2 >= 1 - _MAX_SINGLE_ERROR:
            single_indices.append(index)
    return Leaks(single_indices=tuple(single_indices))
