"""Forward selection of steps and products of the given columns, as in MARS (Friedman 1991).

A fixed spline basis leaves part of a step or an interaction in the residual, and any proxy of that
part would be confirmed. Each selected term is a function of the given columns only.
"""

import math
from collections.abc import Callable
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from nbboruta.data.problem import Problem
from nbboruta.stats.regression import build_indicator_basis

_MIN_CHI_SQUARE = 11.0  # about the threshold that confirms a feature, so a weaker misfit cannot
_MAX_TERMS = 40  # bounds the cost of the search and the density of the basis
_MIN_ROWS_PER_TERM = 25  # keeps most of a short table's degrees of freedom
_MAX_CELLS = 600  # bounds the Gram matrix
_MIN_ROWS_PER_CELL = 4  # cell means then use at most a quarter of the degrees of freedom
_MAX_PASSES = 6  # each pass can raise the order of the products by one
_MAX_LEVELS = 12  # of a category, the most frequent ones can enter a product
_MAX_CATEGORY_PAIRS = 105  # every pair of 15 categories
_MAX_PARENT_PAIRS = 12  # those of the 4 best triples
_TRIPLE_VARIABLES, _TRIPLE_ROWS = 40, 4000  # bound the cost of scoring every triple
_SCAN_CELLS = 2**23  # rows x parents x variables in one pass
_CANDIDATE_CELLS = 2**22  # rows x candidates whose residuals are computed in one pass
_CANDIDATE_RANGE = (8, 128)  # the candidate count for a very tall table, and for a short one
_MIN_RELATIVE_CHI_SQUARE = 0.25  # of a pass's best; the next pass may find a weaker term exactly
_STD_EPSILON, _EPSILON = 1e-9, 1e-30  # denominators for a constant residual or term
_MIN_RESIDUAL_SHARE = 1e-6  # of a sum of squares; less is rounding error or ridge shrinkage


def build_variables(given: Problem) -> tuple[np.ndarray, list[int]]:
    """Return standardized values and level indicators, as (variables, rows), and their columns."""
    variables, column_indices = [], []
    block = given.stack_columns().astype(float)
    # Numeric columns come first, since only the first variables are scanned for triples.
    for column_index in np.argsort(given.level_counts, kind="stable").tolist():
        values = block[column_index]
        is_finite = np.isfinite(values)
        levels, counts = np.unique(values[is_finite], return_counts=True)
        if len(levels) < 2:
            continue
        if given.level_counts[column_index] and len(levels) > 2:
            encoded = values == levels[np.argsort(-counts, kind="stable")[:_MAX_LEVELS], None]
        else:
            encoded = np.where(is_finite, values, np.median(values[is_finite]))[None]
        variables += [(row - row.mean()) / row.std() for row in encoded]
        column_indices += [column_index] * len(encoded)
    return np.reshape(variables, (-1, given.n_rows)), column_indices


def select_cell_terms(residuals: np.ndarray, given: Problem) -> list[sparse.csr_array]:
    """Return the cell indicators of the pairs of categories whose cells explain `residuals`.

    An interaction of two categories can differ in every cell, which single products cannot fit.
    """
    categories = given.stack_columns(np.flatnonzero(given.level_counts))
    codes = [np.unique(values, return_inverse=True)[1] for values in categories]
    remaining_count = min(given.n_rows // _MIN_ROWS_PER_CELL, _MAX_CELLS)
    residuals = residuals / np.maximum(residuals.std(axis=0), _STD_EPSILON)
    significance_level = math.erfc(math.sqrt(_MIN_CHI_SQUARE / 2))  # its p-value at 1 dof
    scored_cells = []
    for left, right in islice(combinations(codes, 2), _MAX_CATEGORY_PAIRS):
        cells = np.unique(left * (right.max() + 1) + right, return_inverse=True)[1]
        counts = np.bincount(cells)
        chi_square = max(np.sum(np.bincount(cells, output) ** 2 / counts) for output in residuals.T)
        if special.chdtrc(len(counts), chi_square) < significance_level:
            scored_cells.append((chi_square / len(counts), cells))
    terms = []
    for _, cells in sorted(scored_cells, key=lambda item: -item[0]):
        if cells.max() < remaining_count:
            terms.append(build_indicator_basis(cells))
            remaining_count -= cells.max() + 1
    return terms


def select_terms(
    values: np.ndarray,
    variables: np.ndarray,
    fit: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
) -> list[np.ndarray]:
    """Return the terms that explain (rows, outputs) `values` significantly beyond `fit`."""
    row_count = len(values)
    max_terms = min(_MAX_TERMS, row_count // _MIN_ROWS_PER_TERM)
    if not (max_terms and len(variables)):
        return []
    root_weights = np.sqrt(weights / weights.mean())[:, None]
    residuals = (values - fit(values)) * root_weights
    min_variances = _MIN_RESIDUAL_SHARE * values.var(axis=0) + _EPSILON
    if len(variables) > 1:  # the target may be a step in a linear combination
        variables = np.vstack([variables, _fit_linear_index(values[:, 0], variables)])
    terms, linear_terms, parents = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()
    directions = np.empty((row_count, 0))  # an orthonormal basis of the selected terms' residuals
    for _ in range(_MAX_PASSES):
        # Steps in the selected terms' index fit a nonlinear link, such as a class probability's.
        indices = [_fit_linear_index(values[:, 0], np.array(terms))] if terms else []
        scanner = _CandidateScanner(np.vstack([variables, *indices]))
        scaled = residuals / np.sqrt(np.maximum(np.mean(residuals**2, axis=0), min_variances))
        proposals = scanner.propose_terms(scaled * root_weights, parents)
        candidates = np.column_stack([proposal.parent * proposal.factor for proposal in proposals])
        min_norms = _MIN_RESIDUAL_SHARE * np.sum(candidates**2, axis=0) + _EPSILON
        remainders = (candidates - fit(candidates)) * root_weights
        remainders -= directions @ (directions.T @ remainders)
        previous_count, threshold = len(terms), _MIN_CHI_SQUARE
        while len(terms) < max_terms:
            norms = np.einsum("ij,ij->j", remainders, remainders)
            variances = np.maximum(np.mean(residuals**2, axis=0), min_variances)
            gains = np.max((remainders.T @ residuals) ** 2 / variances, axis=1)
            chi_squares = gains / np.where(norms > min_norms, norms, np.inf)
            best = int(np.argmax(chi_squares))
            if len(terms) == previous_count:
                threshold = max(_MIN_CHI_SQUARE, _MIN_RELATIVE_CHI_SQUARE * chi_squares[best])
            if chi_squares[best] < threshold:
                break
            direction = remainders[:, [best]] / np.sqrt(norms[best])
            residuals -= direction @ (direction.T @ residuals)
            remainders -= direction @ (direction.T @ remainders)
            directions = np.hstack([directions, direction])
            terms.append(candidates[:, best].copy())
            parent, factor, variable = proposals[best]
            parents += [terms[-1], factor]
            # A step can fit the target best while a proxy follows the linear product.
            if factor is not variable and np.ptp(parent) > 0:
                linear_terms.append(parent * variable)
        if len(terms) in (previous_count, max_terms):
            break
    return terms + linear_terms


def _fit_linear_index(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the standardized least-squares fit of `values` on (terms, rows) `terms`."""
    centered = terms - terms.mean(axis=1, keepdims=True)
    index = np.linalg.lstsq(centered @ centered.T, centered @ values)[0] @ centered
    return index / (index.std() + _EPSILON)


class _Proposal(NamedTuple):
    """The candidate term `parent * factor`."""

    parent: np.ndarray
    factor: np.ndarray  # `variable` itself, or a step in it
    variable: np.ndarray


class _CandidateScanner:
    """Proposes products of a parent term with a variable or with its best step."""

    def __init__(self, variables: np.ndarray) -> None:
        self._variables = variables
        self._orders = np.argsort(variables, axis=1)
        self._sorted = np.take_along_axis(variables, self._orders, axis=1)
        self._is_split = np.diff(self._sorted, axis=1, append=self._sorted[:, -1:]) > 0
        self._max_parents = max(_SCAN_CELLS // max(variables.size, 1), 2)
        self._max_candidates = int(
            np.clip(_CANDIDATE_CELLS // variables.shape[1], *_CANDIDATE_RANGE)
        )

    def propose_terms(
        self, residuals: np.ndarray, selected_parents: list[np.ndarray]
    ) -> list[_Proposal]:
        """Return the products with the highest raw scores against `residuals`."""
        variables = self._variables
        # A pure interaction has no main effect, so variables and pairs are parents unconditionally.
        parents = [np.ones(len(residuals)), *reversed(selected_parents), *variables]
        pair_count = np.clip(self._max_parents - len(parents), 0, _MAX_PARENT_PAIRS)
        pairs = variables[self._rank_pairs(residuals)[:pair_count]]
        parents = [*parents[: self._max_parents], *(left * right for left, right in pairs)]
        scores, thresholds = zip(
            *(self._score_products(residuals, parent) for parent in parents), strict=True
        )
        scores = np.array(scores)
        # The splines absorb most of a plain step, so its raw score understates it.
        scores[0, 1, np.argsort(-scores[0, 1])[: self._max_candidates // 2]] = np.inf
        best_first = np.argsort(-scores, axis=None)[: self._max_candidates]
        proposals = []
        for parent_index, is_step, index in zip(
            *np.unravel_index(best_first, scores.shape), strict=True
        ):
            factor = variable = variables[index]
            if is_step:
                factor = np.where(variable > thresholds[parent_index][index], 1.0, 0.0)
            proposals.append(_Proposal(parents[parent_index], factor, variable))
        return proposals

    def _rank_pairs(self, residuals: np.ndarray) -> np.ndarray:
        """Return pairs of variable indices, by their best product with any third variable."""
        rows = slice(None, None, len(residuals) // _TRIPLE_ROWS + 1)
        variables = self._variables[:_TRIPLE_VARIABLES, rows].astype(np.float32)
        pairs = np.column_stack(np.triu_indices(len(variables), 1))
        products = variables[pairs[:, 0]] * variables[pairs[:, 1]]
        squared_norms = products**2 @ variables.T**2 + _STD_EPSILON
        outputs = residuals[rows].T.astype(np.float32)
        sums = [products @ (variables * output).T for output in outputs]
        scores = (np.square(sums) / squared_norms).max(axis=(0, 2))
        return pairs[np.argsort(-scores, kind="stable")]

    def _score_products(
        self, residuals: np.ndarray, parent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each variable's linear and step scores, and the threshold of its best step."""
        products = residuals.T * (parent / (np.linalg.norm(parent) + _EPSILON))
        linear_scores = np.abs(products @ self._variables.T).max(axis=0)
        step_scores = np.zeros(self._orders.shape)
        for product in products:
            partial_sums = (product - product.mean())[self._orders].cumsum(axis=1)
            np.maximum(step_scores, np.abs(partial_sums), out=step_scores)
        step_scores *= self._is_split
        thresholds = self._sorted[np.arange(len(step_scores)), step_scores.argmax(axis=1)]
        # A centered step has a standard deviation of at most 1/2, against 1 for a variable.
        return np.array([linear_scores, 2 * step_scores.max(axis=1)]), thresholds
