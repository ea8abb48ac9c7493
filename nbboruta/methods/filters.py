"""Filter methods, which score each column without fitting a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn import feature_selection

from nbboruta.data.derived.expansion import Expansion, expand_problem
from nbboruta.data.derived.screening import choose_significant_features
from nbboruta.data.problem import Problem
from nbboruta.errors import ColumnError, InputError
from nbboruta.methods.similarity import (
    compute_target_similarity,
    estimate_similarity_bytes,
    find_representatives,
)
from nbboruta.methods.snapshot import Snapshot
from nbboruta.models.design_matrix import DesignMatrix
from nbboruta.options.definition import Options
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.limits import check_available_memory

type _Matrix = np.ndarray | sparse.csc_array
type ScoresAndPValues = tuple[np.ndarray, np.ndarray]

# Table cells scored between two snapshots. Mutual information is much slower per cell.
_BATCH_CELL_COUNT = 2**21
_MUTUAL_INFO_BATCH_CELL_COUNT = 2**16
_MIN_INVERTIBLE_P_VALUE = 1e-15  # the inverse survival function is inaccurate below this
_MAX_EXPLAINED_FRACTION = 1 - 1e-12  # keeps the F statistic of a perfect fit finite
_TIE_DECIMALS = 12  # scores that differ only by rounding error tie, and keep the column order
_MISSING_LEVEL_CODE = -1


def select_top_features(scores: np.ndarray, k: int) -> np.ndarray:
    """A mask of the `k` highest scores. The earlier column wins a tie."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return ranks < k


def run_variance_filter(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    return _run_univariate_filter(problem, options, stop, "variance", _compute_variances)


def run_chi2_filter(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    _check_chi2_inputs(problem)
    return _run_univariate_filter(problem, options, stop, "chi-square", _compute_chi2_scores)


def run_f_test_filter(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    return _run_univariate_filter(problem, options, stop, "F", _compute_f_scores)


def run_mutual_info_filter(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    score_columns = partial(_compute_mutual_information, seed=options.random_state)
    return _run_univariate_filter(
        problem, options, stop, "mutual information", score_columns, _MUTUAL_INFO_BATCH_CELL_COUNT
    )


def run_correlation_filter(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Among columns that correlate above `threshold`, select the one with the highest score."""
    check_available_memory(estimate_similarity_bytes(problem), "Correlating these columns")
    score_name = "correlation with the target" if problem.has_target else "non-missing fraction"
    yield Snapshot.create_initial(problem.n_columns, score_name=score_name)
    if problem.has_target:
        expanded, sources = expand_problem(problem, choose_significant_features)
        offsets = sources.searchsorted(np.arange(problem.n_columns))
        scores = np.fmax.reduceat(compute_target_similarity(expanded), offsets)
    else:
        rows = problem.row_indices
        scores = np.array([pd.notna(column[rows]).mean() for column in problem.columns])
    representatives = find_representatives(
        problem,
        order=np.argsort(-scores.round(_TIE_DECIMALS), kind="stable"),
        threshold=options.threshold or 0,
        use_ranks=False,
        stop=stop,
        fixed=problem.given_indices.tolist(),
    )
    is_selected = ~np.isin(np.arange(problem.n_columns), list(representatives))
    yield Snapshot.create_final(
        is_selected, scores, representative_indices=representatives, score_name=score_name
    )


def _run_univariate_filter(
    problem: Problem,
    options: Options,
    stop: CancellationToken | None,
    score_name: str,
    score_columns: Callable[[Problem], ScoresAndPValues],
    batch_cell_count: int = _BATCH_CELL_COUNT,
) -> Iterator[Snapshot]:
    """Select the top `k` columns, or those that score above `threshold`."""
    scores, p_values = np.full((2, problem.n_columns), np.nan)
    initial_snapshot = Snapshot.create_initial(
        problem.n_columns, total_steps=problem.n_columns, score_name=score_name
    )
    scored_count = 0
    if options.method_spec.supports_sparse:
        batches = problem.iter_column_batches(max_cells=batch_cell_count)
    else:
        batches = iter_batches(np.arange(problem.n_columns), problem.n_rows, batch_cell_count)
    for batch in batches:
        yield replace(initial_snapshot, importance=scores.copy(), completed_steps=scored_count)
        scored_count += len(batch)
        raise_if_cancelled(stop)
        # Infinity is the correct score for perfect separation, and for a variance that overflows.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            scores[batch], p_values[batch] = _score_sources(
                problem.select_columns(batch), score_columns
            )
    if options.k is None:
        is_selected = scores > options.threshold
    else:
        is_selected = select_top_features(scores, options.k)
    yield Snapshot.create_final(
        is_selected, scores, statistics={"p_value": p_values}, score_name=score_name
    )


def _score_sources(
    problem: Problem, score_columns: Callable[[Problem], ScoresAndPValues]
) -> ScoresAndPValues:
    """A source gets its best derived feature's score, and a Bonferroni-corrected p-value."""
    if not problem.derived_blocks:
        return score_columns(problem)
    # The best of many null features would outrank a weak column, so they are screened first.
    expanded, sources = expand_problem(problem, choose_significant_features)
    scores, p_values = np.empty((2, expanded.n_columns))
    for batch in expanded.iter_column_batches():
        scores[batch], p_values[batch] = score_columns(expanded.select_columns(batch))
    offsets = sources.searchsorted(np.arange(problem.n_columns))
    test_counts = np.bincount(Expansion.fit(problem).source_indices)
    corrected_p_values = np.minimum(np.fmin.reduceat(p_values, offsets) * test_counts, 1)
    return np.fmax.reduceat(scores, offsets), corrected_p_values


def _check_chi2_inputs(problem: Problem) -> None:
    if not problem.target.n_classes:
        raise InputError(
            "method='chi2' requires a classification target; got a regression target. "
            "Use method='f-test'."
        )
    expanded, sources = expand_problem(problem)
    is_negative = np.zeros(expanded.n_columns, dtype=bool)
    for batch in expanded.iter_column_batches():
        is_negative[batch] = (expanded.stack_distinct_values(batch) < 0).any(axis=1)
    negative_indices = np.unique(sources[is_negative]).tolist()
    if negative_indices:
        message = (  # scikit-learn's estimator checks match "Negative values in data"
            "Negative values in data: method='chi2' requires values >= 0; got negative values in "
            "{}. Name them in exclude, or use method='f-test'."
        )
        raise ColumnError(message, negative_indices)


def _compute_variances(problem: Problem) -> ScoresAndPValues:
    """A categorical column's variance is the total variance of its one-hot encoding."""
    if problem.is_sparse_column(0):
        return _compute_sparse_variances(problem), np.full(problem.n_columns, np.nan)
    frame = pd.DataFrame(problem.stack_columns().T, dtype=float)
    finite_frame = frame.replace([np.inf, -np.inf], np.nan)
    # The shift makes the variance of a constant column exactly 0.
    variances = (finite_frame - finite_frame.min()).var(ddof=0).fillna(0).to_numpy(copy=True)
    for index in np.flatnonzero(problem.level_counts).tolist():
        variances[index] = 1 - (frame[index].value_counts(normalize=True) ** 2).sum()
    return variances, np.full(len(variances), np.nan)


def _compute_sparse_variances(problem: Problem) -> np.ndarray:
    block = problem.stack_distinct_values(np.arange(problem.n_columns)).astype(float)
    omitted_zero_count = problem.n_rows - block.shape[1]
    is_finite = np.isfinite(block)
    row_counts = np.maximum(is_finite.sum(axis=1) + omitted_zero_count, 1)
    means = block.sum(axis=1, where=is_finite) / row_counts
    squares = ((block - means[:, None]) ** 2).sum(axis=1, where=is_finite)
    is_varying = np.fmax.reduce(block, axis=1) > np.fmin.reduce(block, axis=1)
    return np.where(is_varying, (squares + omitted_zero_count * means**2) / row_counts, 0)


@dataclass(frozen=True)
class _NullDistribution:
    """An F distribution, or a chi-square distribution if `denominator_dof` is None."""

    numerator_dof: int
    denominator_dof: int | None = None

    @classmethod
    def for_f_test(cls, group_count: int, row_count: int) -> _NullDistribution:
        numerator_dof = max(group_count - 1, 1)
        return cls(numerator_dof, max(row_count - numerator_dof - 1, 1))

    @property
    def chi_square_scale(self) -> int:
        """The factor that makes the statistic asymptotically chi-square distributed."""
        return 1 if self.denominator_dof is None else self.numerator_dof

    def compute_p_values(self, statistics: np.ndarray | float) -> np.ndarray:
        if self.denominator_dof is None:
            return np.asarray(stats.chi2.sf(statistics, self.numerator_dof))
        return np.asarray(stats.f.sf(statistics, self.numerator_dof, self.denominator_dof))

    def compute_statistic(self, p_value: float) -> float:
        if self.denominator_dof is None:
            return float(stats.chi2.isf(p_value, self.numerator_dof))
        return float(stats.f.isf(p_value, self.numerator_dof, self.denominator_dof))

    def convert_statistic(self, statistic: float, source: _NullDistribution) -> float:
        """The statistic with the p-value that `statistic` has under `source`."""
        p_value = float(source.compute_p_values(statistic))
        if p_value > _MIN_INVERTIBLE_P_VALUE:
            return self.compute_statistic(p_value)
        # Far in the tail, equal p-values have about the same chi-square excess over the median.
        excess = (statistic - source.compute_statistic(0.5)) * source.chi_square_scale
        return max(excess / self.chi_square_scale, self.compute_statistic(_MIN_INVERTIBLE_P_VALUE))


def _compute_chi2_scores(problem: Problem) -> ScoresAndPValues:
    null = _NullDistribution(problem.target.n_classes - 1)
    return _test_columns(problem, feature_selection.chi2, null, standardize=False)


def _compute_f_scores(problem: Problem) -> ScoresAndPValues:
    class_count = problem.target.n_classes
    run_test = feature_selection.f_classif if class_count else feature_selection.f_regression
    null = _NullDistribution.for_f_test(class_count, problem.n_rows)
    return _test_columns(problem, run_test, null, standardize=True)


def _test_columns(
    problem: Problem,
    run_test: Callable[[_Matrix, np.ndarray], ScoresAndPValues],
    null: _NullDistribution,
    standardize: bool,
) -> ScoresAndPValues:
    """A categorical column gets the score of a numeric column with the same p-value."""
    y = problem.y if problem.target.n_classes else stats.zscore(problem.y - problem.y[0])
    score_columns = _score_sparse_columns if problem.is_sparse_column(0) else _score_numeric_columns
    scores = score_columns(problem, lambda X: run_test(X, y)[0], standardize)
    for index in np.flatnonzero(problem.level_counts).tolist():
        statistic, level_null = _test_levels(_get_level_codes(problem, index), problem)
        scores[index] = null.convert_statistic(statistic, level_null)
    return scores, null.compute_p_values(scores)


def _test_levels(codes: np.ndarray, problem: Problem) -> tuple[float, _NullDistribution]:
    """Pearson's chi-square test for a classification target, and otherwise one-way ANOVA."""
    if problem.target.n_classes:
        counts = stats.contingency.crosstab(codes, problem.y).count
        result = stats.chi2_contingency(counts, correction=False)
        return float(result.statistic), _NullDistribution(max(result.dof, 1))
    null = _NullDistribution.for_f_test(len(np.unique(codes)), problem.n_rows)
    assert null.denominator_dof is not None
    y = pd.Series(problem.y)
    level_means = y.groupby(codes).transform("mean")
    explained_fraction = min(level_means.var() / y.var(), _MAX_EXPLAINED_FRACTION)
    between_mean_square = explained_fraction / null.numerator_dof
    within_mean_square = (1 - explained_fraction) / null.denominator_dof
    return between_mean_square / within_mean_square, null


def _compute_mutual_information(problem: Problem, seed: int) -> ScoresAndPValues:
    class_count = problem.target.n_classes
    if class_count:
        estimate = feature_selection.mutual_info_classif
    else:
        estimate = feature_selection.mutual_info_regression

    def estimate_information(X: np.ndarray, is_discrete: bool = False) -> np.ndarray:
        return estimate(X, problem.y, discrete_features=is_discrete, random_state=seed)

    scores = _score_numeric_columns(problem, estimate_information, standardize=True)
    for index in np.flatnonzero(problem.level_counts).tolist():
        codes = _get_level_codes(problem, index).astype(int)
        # The Miller-Madow correction: the plug-in estimate grows with the number of levels.
        degrees_of_freedom = (len(np.unique(codes)) - 1) * max(class_count - 1, 0)
        bias = degrees_of_freedom / (2 * problem.n_rows)
        [information] = estimate_information(codes[:, None], is_discrete=True)
        scores[index] = max(information - bias, 0)
    return scores, np.full(len(scores), np.nan)


def _get_level_codes(problem: Problem, column_index: int) -> np.ndarray:
    return np.nan_to_num(problem.stack_columns([column_index])[0], nan=_MISSING_LEVEL_CODE)


def _score_sparse_columns(
    problem: Problem, score_matrix: Callable[[_Matrix], np.ndarray], standardize: bool
) -> np.ndarray:
    """Like `_score_numeric_columns`, which still scores the columns that need imputation."""
    scores = np.zeros(problem.n_columns)
    block = problem.stack_distinct_values(np.arange(problem.n_columns))
    is_finite = np.isfinite(block).all(axis=1)
    for batch in iter_batches(np.flatnonzero(~is_finite), problem.n_rows):
        scores[batch] = _score_numeric_columns(
            problem.select_columns(batch), score_matrix, standardize
        )
    indices = np.flatnonzero(is_finite & (block.max(axis=1) > block.min(axis=1)))
    if len(indices):
        matrix = problem.stack_sparse_columns(indices).astype(float)
        if standardize:  # without centering, which would make it dense
            matrix.data /= np.abs(block[indices]).max(axis=1).repeat(np.diff(matrix.indptr))
        scores[indices] = np.nan_to_num(score_matrix(matrix.T), posinf=np.inf)
    return scores


def _score_numeric_columns(
    problem: Problem, score_matrix: Callable[[np.ndarray], np.ndarray], standardize: bool
) -> np.ndarray:
    """Scores (n_columns,): the higher of a column's values and its missing-value indicator.

    Categorical and constant columns score 0.
    """
    scores = np.zeros(problem.n_columns)
    numeric_indices = np.flatnonzero(problem.level_counts == 0)
    if not len(numeric_indices):
        return scores
    design = DesignMatrix(problem.select_columns(numeric_indices), standardize)
    has_variance = np.ptp(design.matrix, axis=0) > 0
    if has_variance.any():
        design_scores = np.nan_to_num(score_matrix(design.matrix[:, has_variance]), posinf=np.inf)
        column_indices = numeric_indices[design.feature_indices[has_variance]]
        np.maximum.at(scores, column_indices, design_scores)
    return scores
