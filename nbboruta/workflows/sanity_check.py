"""A quick holdout fit that reports a target with no signal."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.splits import make_holdout_split
from nbboruta.models.fitting import fit_model
from nbboruta.models.lightgbm_parameters import create_lightgbm_estimator
from nbboruta.models.scoring import resolve_scoring_name, score_model
from nbboruta.protocols import Estimator
from nbboruta.results.selection import Selection
from nbboruta.runtime.thread_limits import LIGHTGBM_NUM_THREADS, limit_threads
from nbboruta.runtime.warning_filters import preserve_filter_list

_MIN_ROWS = 50  # with fewer, the test score is mostly sampling error
_TEST_FRACTION = 0.25
# The limits of the sample and of the model, which keep the fit much cheaper than the selection.
_MAX_CELLS, _MAX_COLUMNS = 400_000, 3000
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 400, 4000
_TREE_COUNT, _LEAF_COUNT, _LEARNING_RATE = 16, 15, 0.3
_WIDE_COLUMN_COUNT, _WIDE_BIN_COUNT, _NARROW_BIN_COUNT = 100, 15, 63
# The minimum leaf size is 1 / _LEAF_SIZE_DIVISOR of the rows, so that a small table can be split.
_LEAF_SIZE_DIVISOR, _LEAF_SIZE_RANGE = 20, (2, 20)
_R2_MARGIN = 0.01  # a model without signal has a negative R2, so a small margin suffices
_AUC_MARGIN_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class _HoldoutScore:
    summary: str
    is_above_null_model: bool


def run_sanity_check(selection: Selection) -> str:
    """Describe the fit's score, or return "" without one target or enough rows to hold out."""
    score = _prepare_fit(selection, selection.settings.n_jobs)()
    return _describe_score(score, selection)


@contextmanager
def start_sanity_check(selection: Selection) -> Generator[Callable[[Selection], str]]:
    """Yield `run_sanity_check` for the end of this run. A second core starts its fit at once."""
    if selection.settings.n_jobs == 1:
        yield run_sanity_check
        return
    with preserve_filter_list(), ThreadPoolExecutor(1, "nbboruta sanity check") as executor:
        future = executor.submit(_prepare_fit(selection, thread_count=1))
        yield lambda final_selection: _describe_score(future.result(), final_selection)


def _prepare_fit(selection: Selection, thread_count: int) -> Callable[[], _HoldoutScore | None]:
    """Sample the rows now, so that the returned function reads nothing that the run uses."""
    problem = selection.required_dataset.problem
    if not problem.has_target or problem.has_multiple_targets or problem.n_rows < _MIN_ROWS:
        return lambda: None
    sample, seed = _sample_problem(problem), selection.settings.random_state
    return partial(_score_holdout, sample, problem.n_columns, seed, thread_count)


def _score_holdout(
    sample: Problem, column_count: int, seed: int | None, thread_count: int
) -> _HoldoutScore | None:
    """`column_count` is that of the table from which `sample` was taken."""
    train_rows, test_rows = make_holdout_split(sample, np.random.default_rng(seed), _TEST_FRACTION)
    train, test = sample.take_rows(train_rows), sample.take_rows(test_rows)
    if train.target.is_constant or test.target.is_constant:
        return None
    with limit_threads("openmp", thread_count):
        score = score_model(fit_model(_create_quick_model(train), train), test, None)
    if np.isnan(score):
        return None

    null_model_score = sample.target.null_model_score
    column_scope = "all" if sample.n_columns == column_count else f"{sample.n_columns:,} of"
    summary = (
        f"A quick fit on {column_scope} the columns scores {resolve_scoring_name(sample, None)} "
        f"{score:.2f} on {_describe_test_rows(sample)}, where the null model scores "
        f"{null_model_score:g}."
    )
    return _HoldoutScore(summary, score >= null_model_score + _compute_null_margin(test))


def _describe_score(score: _HoldoutScore | None, selection: Selection) -> str:
    if score is None:
        return ""
    if score.is_above_null_model:
        return score.summary
    if selection.confirmed and selection.settings.method_spec.null_feature_kind == "shadow":
        return f"{score.summary} The signal is weak, or diluted by many noise columns."
    return f"{score.summary} Nothing predicts the target in that fit."


def _sample_problem(problem: Problem) -> Problem:
    # The first columns rather than the top-ranked ones: the ranking depends on the test rows.
    problem = problem.select_columns(range(min(problem.n_columns, _MAX_COLUMNS)))
    max_rows = int(np.clip(_MAX_CELLS // problem.n_columns, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
    return problem.subsample_rows(max_rows).merge_classes()


def _describe_test_rows(problem: Problem) -> str:
    if problem.has_time_splits:
        return "later rows"
    return "held-out rows" if problem.groups is None else "held-out groups"


def _create_quick_model(train: Problem) -> Estimator:
    return create_lightgbm_estimator(
        train.target.n_classes > 0,
        n_estimators=_TREE_COUNT,
        learning_rate=_LEARNING_RATE,
        num_leaves=_LEAF_COUNT,
        max_bin=_NARROW_BIN_COUNT if train.n_columns < _WIDE_COLUMN_COUNT else _WIDE_BIN_COUNT,
        min_child_samples=int(np.clip(train.n_rows // _LEAF_SIZE_DIVISOR, *_LEAF_SIZE_RANGE)),
        n_jobs=LIGHTGBM_NUM_THREADS,
    )


def _compute_null_margin(test: Problem) -> float:
    """How far a model without signal may exceed the null model's score by sampling error."""
    strata = test.target.strata
    if not strata.any() or strata.all():
        return _R2_MARGIN
    majority_count = np.bincount(strata).max()
    minority_count = test.n_rows - majority_count
    # The null variance of ROC AUC, from that of the Mann-Whitney U statistic.
    auc_variance = (1 / minority_count + 1 / majority_count) / 12
    return _AUC_MARGIN_STANDARD_ERRORS * np.sqrt(auc_variance)
