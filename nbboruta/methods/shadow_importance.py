"""Model importance of real and shadow columns in one round of Boruta or PowerShap."""

from dataclasses import replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.splits import sample_row_indices
from nbboruta.importance.dispatch import ImportanceScores, compute_importance
from nbboruta.methods.null_samplers.shadow_columns import compute_shadow_thresholds
from nbboruta.methods.shadow_substitution import compute_importance_by_substitution
from nbboruta.methods.snapshot import RoundResult
from nbboruta.models.factory import get_preprocessing_requirements, is_built_in_booster
from nbboruta.options.definition import Options
from nbboruta.protocols import ImportanceFunction
from nbboruta.runtime.cancellation import CancellationToken

# The sample of one fit: the cell budget bounds its time, within row limits that keep the power
# on a wide table and the speed on a narrow one.
_CELLS_PER_FIT = 3_000_000
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 5000, 20_000
_SEED_LIMIT = 2**31  # LightGBM's seed is a signed 32-bit integer


def sample_round_rows(problem: Problem, options: Options, rng: np.random.Generator) -> np.ndarray:
    """Row indices: a new sample of a large table for a built-in model, otherwise all rows."""
    max_rows = int(np.clip(_CELLS_PER_FIT // problem.n_columns, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
    if problem.n_rows <= max_rows or not isinstance(options.model, str):
        return np.arange(problem.n_rows)
    return sample_row_indices(problem, rng, max_rows)


def has_fixed_columns(problem: Problem, options: Options) -> bool:
    """Whether the model's parameters refer to its columns, so that none can be added."""
    requirements = get_preprocessing_requirements(problem, options)
    return requirements is not None and requirements.has_fixed_columns


def compute_importance_with_shadows(
    problem: Problem,
    options: Options,
    real_indices: np.ndarray,
    shadows: tuple[np.ndarray, list[np.ndarray]],
    rows: np.ndarray,
    rng: np.random.Generator,
    thread_count: int,
    stop: CancellationToken | None,
) -> ImportanceScores:
    """Scores (n_real + n_shadows,). `shadows` holds their source column indices and row maps."""
    source_indices, row_maps = shadows

    def score_columns(
        column_indices: np.ndarray, shadow_indices: np.ndarray, kind: str | ImportanceFunction
    ) -> ImportanceScores:
        shadow_row_maps = [row_maps[index] for index in shadow_indices]
        extended_problem = problem.append_shadows(
            column_indices, source_indices[shadow_indices], shadow_row_maps, rows
        )
        return compute_importance_in_random_order(
            extended_problem, replace(options, importance=kind), rng, thread_count, stop
        )

    if has_fixed_columns(problem, options):
        return compute_importance_by_substitution(
            real_indices, source_indices, score_columns, options.importance
        )
    return score_columns(real_indices, np.arange(len(source_indices)), options.importance)


def compute_importance_in_random_order(
    problem: Problem,
    options: Options,
    rng: np.random.Generator,
    thread_count: int,
    stop: CancellationToken | None,
) -> ImportanceScores:
    """Fit on the columns in random order, because trees resolve ties in favour of the first."""
    if is_built_in_booster(options.model) and not callable(options.importance):
        problem = problem.merge_classes()
    order = rng.permutation(problem.n_columns)
    seed = int(rng.integers(_SEED_LIMIT))
    scores = compute_importance(
        problem.select_columns(order), options, options.importance, seed, thread_count, stop
    )
    return ImportanceScores(scores.values[np.argsort(order)], scores.kind)


def build_round_result(
    real_indices: np.ndarray,
    source_indices: np.ndarray,
    scores: np.ndarray,
    timescales: np.ndarray,
    percentile: float,
) -> RoundResult:
    """Compute thresholds and hits from `scores` (n_real + n_shadows,), ignoring NaN shadows."""
    real_scores, shadow_scores = np.split(scores, [len(real_indices)])
    importance = np.full(len(timescales), np.nan)
    importance[real_indices] = real_scores
    is_scored = ~np.isnan(shadow_scores)
    shadow_scores, shadow_timescales = (
        shadow_scores[is_scored],
        timescales[source_indices[is_scored]],
    )
    thresholds = compute_shadow_thresholds(
        shadow_scores, shadow_timescales, timescales.max() + 1, percentile
    )
    summary = (shadow_scores.min(), shadow_scores.mean(), shadow_scores.max())
    return RoundResult(importance, thresholds, summary, importance > thresholds[timescales])
