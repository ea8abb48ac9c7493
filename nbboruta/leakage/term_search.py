"""A beam search, without a fit, for a term of a few columns that may determine the target."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product

import numpy as np

from nbboruta.leakage.neighbor_error import compute_neighbor_errors
from nbboruta.leakage.terms import (
    CROSS,
    DIFFERENCE,
    LINEAR_COMBINATION,
    PRODUCT,
    RATIO,
    SUM,
    ColumnTerm,
    CombinedTerm,
    Operation,
    Term,
    TermEvaluator,
)

_ALL_OPERATIONS = (DIFFERENCE, SUM, RATIO, PRODUCT, LINEAR_COMBINATION, CROSS)
# A leak and its partner often measure one quantity at two times, so they correlate, and neither
# need rank high. The most correlated pairs are compared by these operations.
_COMPARISONS = (DIFFERENCE, RATIO, LINEAR_COMBINATION)
_CORRELATED_PAIR_COUNT = 10
_TOP_COLUMN_COUNT = 5  # every pair of these is combined by every operation
_BEAM_WIDTH = 2
_RETURNED_TERM_COUNT = 4  # the screen is too coarse to tell which of the best few fits best
_EXTENSIONS = (DIFFERENCE, LINEAR_COMBINATION, CROSS)  # combine a pair with a further term
# Of three equally important columns, two leave a third of the variance, or half that of a class.
_MAX_PAIR_ERROR = 0.6


def search_terms(evaluator: TermEvaluator, columns: Sequence[ColumnTerm]) -> dict[Term, float]:
    """Return the best terms with their neighbor errors. They and `columns` are best first."""
    calendar_parts = [column for column in columns if column.calendar_part]
    columns = [column for column in columns if not column.calendar_part]
    top_columns = columns[:_TOP_COLUMN_COUNT]
    ordered_columns = [column for column in columns if not column.is_nominal]
    pairs = [
        *_combine_pairs(combinations(top_columns, 2), _ALL_OPERATIONS),
        *_combine_pairs(_find_correlated_pairs(evaluator, ordered_columns), _COMPARISONS),
        *_combine_pairs(product(calendar_parts, ordered_columns), [DIFFERENCE]),
    ]
    errors = compute_term_errors(evaluator, pairs)
    best_pairs = _get_best_distinct_terms(errors, _BEAM_WIDTH)
    beam = [term for term in best_pairs if errors[term] < _MAX_PAIR_ERROR]
    extensions = _combine_pairs(product(beam, [*top_columns, *best_pairs]), _EXTENSIONS)
    # The time between two dates may equal a duration in another column.
    intervals = [term for term in beam if any(column.calendar_part for column in term.columns)]
    extensions += _combine_pairs(product(intervals, ordered_columns), [DIFFERENCE])
    errors |= compute_term_errors(evaluator, extensions)
    best_terms = _get_best_distinct_terms(errors, _RETURNED_TERM_COUNT)
    return {term: errors[term] for term in (*best_terms, *beam)}


def _combine_pairs(
    pairs: Iterable[tuple[Term, Term]], operations: Sequence[Operation]
) -> list[CombinedTerm]:
    return [
        CombinedTerm(operation, left, right)
        for left, right in pairs
        if left is not right
        for operation in operations
        if operation is CROSS or not (left.is_nominal or right.is_nominal)
    ]


def _find_correlated_pairs(
    evaluator: TermEvaluator, columns: Sequence[ColumnTerm]
) -> list[tuple[ColumnTerm, ColumnTerm]]:
    if len(columns) <= _TOP_COLUMN_COUNT:
        return list(combinations(columns, 2))
    values = evaluator.compute_values(columns)
    is_known = np.isfinite(values)
    values[~is_known] = 0
    with np.errstate(all="ignore"):
        means = values.sum(axis=1, keepdims=True) / is_known.sum(axis=1, keepdims=True)
        correlations = np.abs(np.corrcoef((values - means) * is_known))
    first, second = np.triu_indices(len(columns), 1)
    best = np.argsort(-correlations[first, second], kind="stable")[:_CORRELATED_PAIR_COUNT]
    return [(columns[first[index]], columns[second[index]]) for index in best]


def compute_term_errors(evaluator: TermEvaluator, terms: Sequence[Term]) -> dict[Term, float]:
    if not terms:
        return {}
    is_nominal = np.array([term.is_nominal for term in terms])
    errors = compute_neighbor_errors(evaluator.sample, evaluator.compute_values(terms), is_nominal)
    return dict(zip(terms, errors.tolist(), strict=True))


def _get_best_distinct_terms(errors: dict[Term, float], count: int) -> list[Term]:
    """Return the `count` best terms by ascending error, with one for each set of columns."""
    best_terms: dict[frozenset[ColumnTerm], Term] = {}
    for term in sorted(errors, key=errors.__getitem__):
        best_terms.setdefault(frozenset(term.columns), term)
        if len(best_terms) == count:
            break
    return list(best_terms.values())
