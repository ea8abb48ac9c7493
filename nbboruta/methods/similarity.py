"""Similarity between a problem's columns, and the choice of one representative of similar ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.stats.correlation import MAX_LEVEL_COUNT, CorrelationBasis

_BATCH_COLUMN_COUNT = 512  # bounds the size of one similarity matrix
_WORKING_COPY_COUNT = 6  # the temporary float arrays of one batch
_DUPLICATE_SIMILARITY = 1 - 1e-9  # an exact duplicate, up to rounding error


class ColumnBasis(CorrelationBasis):
    """The correlation basis of a problem's columns."""

    @classmethod
    def from_problem(cls, problem: Problem, use_ranks: bool = False) -> Self:
        return cls.from_columns(problem.stack_columns(), problem.level_counts > 0, use_ranks)


def convert_target_to_column(problem: Problem) -> Problem:
    """A problem with one column for each target, and no other."""
    padded_targets = list(problem.iter_padded_targets())
    return replace(
        problem,
        columns=tuple(
            single.y if is_labeled.all() else np.where(is_labeled, single.y, np.nan)
            for single, is_labeled in padded_targets
        ),
        row_indices=np.arange(problem.n_rows),
        level_counts=np.array([single.target.n_classes for single, _ in padded_targets]),
        original_columns=None,
        derived_blocks={},
    )


def compute_target_similarity(problem: Problem) -> np.ndarray:
    """Similarities (n_columns,) on all rows, so that missing values lower a column's score.

    With several targets, a column's score is its highest similarity to one of them.
    """
    target_basis = ColumnBasis.from_problem(convert_target_to_column(problem))
    similarities = []
    for batch in iter_batches(np.arange(problem.n_columns), problem.n_rows):
        basis = ColumnBasis.from_problem(problem.select_columns(batch))
        similarities.append(basis.compare_all_rows(target_basis).max(axis=1))
    return np.concatenate(similarities)


def estimate_similarity_bytes(problem: Problem) -> int:
    """The peak memory of `find_representatives`."""
    vector_count = int(np.clip(problem.level_counts, 1, MAX_LEVEL_COUNT).sum())
    working_count = _WORKING_COPY_COUNT * min(problem.n_columns, _BATCH_COLUMN_COUNT)
    float_bytes_per_row = np.dtype(float).itemsize * (vector_count + working_count)
    mask_bytes_per_row = problem.n_columns
    return problem.n_rows * (float_bytes_per_row + mask_bytes_per_row)


def find_representatives(
    problem: Problem,
    order: np.ndarray,
    threshold: float,
    use_ranks: bool,
    stop: CancellationToken | None = None,
    fixed: Sequence[int] = (),
    all_rows: bool = False,
) -> dict[int, int]:
    """Map the index of each redundant column to the index of its representative.

    The `fixed` columns are retained first. Then each column in `order` is retained unless its
    similarity to a retained one exceeds `threshold`. With `all_rows`, columns are compared on all
    rows rather than on pairwise complete ones, so that missing values make them differ.
    """
    threshold = min(threshold, _DUPLICATE_SIMILARITY)

    def build_basis(indices: np.ndarray) -> CorrelationBasis:
        return ColumnBasis.from_problem(problem.select_columns(indices), use_ranks)

    def find_similar_pairs(first: CorrelationBasis, second: CorrelationBasis) -> np.ndarray:
        compare = first.compare_all_rows if all_rows else first.compute_similarity
        return compare(second, mutual=True) > threshold

    representatives: dict[int, int] = {}
    fixed_batches = iter_batches(np.array(fixed, int), 1, _BATCH_COLUMN_COUNT)
    retained_batches = [(batch, build_basis(batch)) for batch in fixed_batches]
    for batch in iter_batches(order[~np.isin(order, fixed)], 1, _BATCH_COLUMN_COUNT):
        basis = build_basis(batch)
        is_retained = np.ones(len(batch), dtype=bool)
        for retained_indices, retained_basis in retained_batches:
            raise_if_cancelled(stop)
            is_similar = find_similar_pairs(basis, retained_basis)
            is_redundant = is_retained & is_similar.any(axis=1)
            first_matches = retained_indices[is_similar[is_redundant].argmax(axis=1)]
            representatives |= zip(
                batch[is_redundant].tolist(), first_matches.tolist(), strict=True
            )
            is_retained &= ~is_redundant
        # Within the batch, a retained column represents the similar columns that follow it.
        for offset, is_similar in enumerate(np.triu(find_similar_pairs(basis, basis), 1)):
            if is_retained[offset]:
                redundant_indices = batch[is_similar & is_retained].tolist()
                representatives |= dict.fromkeys(redundant_indices, int(batch[offset]))
                is_retained &= ~is_similar
        if is_retained.any():
            retained_batches.append((batch[is_retained], basis.select_columns(is_retained)))
    return representatives
