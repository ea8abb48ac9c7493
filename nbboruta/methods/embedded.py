"""Embedded methods: tree importance and the lasso, which select from one fitted model."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression
from sklearn.metrics import log_loss

from nbboruta.data.memory_checks import check_fit_memory
from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, make_cv_splits
from nbboruta.data.target import RegressionTarget
from nbboruta.importance.dispatch import ImportanceScores, compute_importance
from nbboruta.methods.filters import select_top_features
from nbboruta.methods.snapshot import Snapshot
from nbboruta.models.design_matrix import DesignMatrix
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.options.definition import Options
from nbboruta.options.methods import DEFAULT_FOLD_COUNT
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.warning_filters import ignore_warnings

_LASSO_SCORE_NAME = "absolute standardised coefficient"
_PENALTY_COUNT = 16
# The logistic penalty grid, relative to the smallest penalty that makes every coefficient zero.
_MAX_PENALTY_RATIO, _MIN_PENALTY_RATIO = 1.01, 1e-3
_MIN_GRADIENT = 1e-9  # keeps the grid positive if no column correlates with the target
# The search stops after this many penalties without a lower loss. Weaker ones only fit slower.
_EARLY_STOPPING_COUNT = 3
_COEFFICIENT_TOLERANCE = 1e-9  # a smaller coefficient is rounding error
_LASSO_MAX_ITERATIONS = 3000  # correlated columns need more than scikit-learn's default
_INTERCEPT_SCALING = 10  # reduces the penalty that liblinear puts on the intercept
_SAGA_TOLERANCE, _SAGA_MAX_ITERATIONS = 1e-3, 300  # saga is slow, and the support settles early


def run_tree_importance(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Select the top `k` columns, or those that reach `threshold` (default: the mean)."""
    check_fit_memory(problem, "This model")
    yield Snapshot.create_initial(problem.n_columns)
    [scores] = WorkerPool(_compute_model_importance, problem, options).map([options], stop)
    resolved_options: dict[str, object] = {"importance": scores.kind}
    if options.k is not None:
        is_selected = select_top_features(scores.values, options.k)
    elif options.threshold is not None:
        is_selected = scores.values >= options.threshold
    else:
        threshold = max(float(scores.values.mean()), 0.0)
        resolved_options["threshold"] = threshold
        is_selected = scores.values >= threshold
    yield Snapshot.create_final(is_selected, scores.values, resolved_options=resolved_options)


def _compute_model_importance(
    problem: Problem, options: Options, thread_count: int, stop: CancellationToken | None
) -> ImportanceScores:
    scores = compute_importance(
        problem, options, options.importance, options.random_state, thread_count, stop
    )
    return replace(scores, fitted_model=None)  # a remote worker need not send the model back


def run_lasso(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Select the columns with nonzero coefficients under an L1 penalty (Tibshirani, 1996)."""
    check_fit_memory(problem, "The lasso")
    initial_snapshot = Snapshot.create_initial(
        problem.n_columns, total_steps=_PENALTY_COUNT, score_name=_LASSO_SCORE_NAME
    )
    yield initial_snapshot
    design = DesignMatrix(problem)
    is_classification = problem.target.n_classes > 0
    target_scale = 1.0
    if not is_classification:
        # The solvers' tolerances assume unit variance, so `y` and the penalty are scaled together.
        target_scale = problem.y.std()
        standardized_y = (problem.y - problem.y.mean()) / target_scale
        problem = replace(problem, optional_target=RegressionTarget(values=standardized_y))

    penalty = options.penalty
    if penalty is None:
        splits = make_cv_splits(problem, options.cv or DEFAULT_FOLD_COUNT, options.random_state)
        if is_classification:
            penalty = yield from _search_logistic_penalty(
                design.matrix, problem, splits, initial_snapshot, stop
            )
        else:
            search = LassoCV(cv=splits, max_iter=_LASSO_MAX_ITERATIONS)
            penalty = _fit_linear_model(search, design.matrix, problem).alpha_ * target_scale

    if is_classification:
        model = _create_logistic_model(problem, penalty)
    else:
        model = Lasso(penalty / target_scale, max_iter=_LASSO_MAX_ITERATIONS)
    coefficients = np.atleast_2d(_fit_linear_model(model, design.matrix, problem).coef_)
    coefficient_norms = np.sqrt(design.sum_by_feature((coefficients**2).sum(axis=0)))
    yield Snapshot.create_final(
        coefficient_norms > _COEFFICIENT_TOLERANCE,
        coefficient_norms * target_scale,
        resolved_options={"penalty": float(penalty)},
        score_name=_LASSO_SCORE_NAME,
    )


def _search_logistic_penalty(
    X: np.ndarray,
    problem: Problem,
    splits: Sequence[Split],
    initial_snapshot: Snapshot,
    stop: CancellationToken | None,
) -> Generator[Snapshot, None, float]:
    """Yield progress, and return the penalty with the lowest cross-validated log loss."""
    penalties = _build_penalty_grid(X, problem)
    losses = []
    for penalty in penalties:
        losses.append(_compute_cv_log_loss(X, problem, splits, penalty, stop))
        if np.argmin(losses) < len(losses) - _EARLY_STOPPING_COUNT:
            break
        yield replace(initial_snapshot, completed_steps=len(losses))
    return penalties[np.argmin(losses)]


def _build_penalty_grid(X: np.ndarray, problem: Problem) -> list[float]:
    """Decreasing penalties, starting with one that makes every coefficient zero."""
    indicators = problem.target.to_matrix()
    residuals = indicators - indicators.mean(axis=1, keepdims=True)
    max_gradient = max(np.abs(residuals @ X).max() / len(X), _MIN_GRADIENT)
    ratios = np.geomspace(_MAX_PENALTY_RATIO, _MIN_PENALTY_RATIO, _PENALTY_COUNT)
    return (max_gradient * ratios).tolist()


def _compute_cv_log_loss(
    X: np.ndarray,
    problem: Problem,
    splits: Sequence[Split],
    penalty: float,
    stop: CancellationToken | None,
) -> float:
    """The sum over the folds, without test rows of a class that the training rows lack."""
    loss = 0.0
    for train_rows, test_rows in splits:
        raise_if_cancelled(stop)
        train = problem.take_rows(train_rows)
        test_rows = test_rows[np.isin(problem.y[test_rows], train.y)]
        if train.target.is_constant or not len(test_rows):
            continue
        model = _fit_linear_model(_create_logistic_model(train, penalty), X[train_rows], train)
        test = problem.take_rows(test_rows)
        probabilities = model.predict_proba(X[test_rows])
        loss += log_loss(test.y, probabilities, sample_weight=test.weights, labels=model.classes_)
    return loss


def _create_logistic_model(problem: Problem, penalty: float) -> LogisticRegression:
    model = LogisticRegression(l1_ratio=1.0, random_state=0)
    total_penalty = penalty * problem.n_rows
    if "alpha" in model.get_params():  # scikit-learn 1.10 replaced `C` and the solvers
        return model.set_params(alpha=total_penalty, solver="auto")
    model.set_params(C=1 / total_penalty)
    if problem.target.n_classes == 2:
        return model.set_params(solver="liblinear", intercept_scaling=_INTERCEPT_SCALING)
    return model.set_params(solver="saga", tol=_SAGA_TOLERANCE, max_iter=_SAGA_MAX_ITERATIONS)


def _fit_linear_model[Model: Lasso | LassoCV | LogisticRegression](
    model: Model, X: np.ndarray, problem: Problem
) -> Model:
    weights = None if problem.weights is None else problem.weights / problem.weights.mean()
    # The weakest penalties converge slowly, and no option of the user's can change that.
    with ignore_warnings(category=ConvergenceWarning):
        model.fit(X, problem.y, sample_weight=weights)
    return model
