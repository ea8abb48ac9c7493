"""Find the features that are strongly correlated with one another."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.methods.similarity import ColumnBasis, find_representatives
from nbboruta.runtime.batching import iter_batches

REDUNDANCY_THRESHOLD = 0.9  # the rank correlation that `redundant` uses unless `prune` is set
_MIN_SUBSTITUTE_SIMILARITY = 0.7  # at this correlation, two features share half their variance
_MAX_ROWS = 3000  # the standard error of a correlation is then below 0.02


def find_redundant_features(
    problem: Problem, ranked_indices: Sequence[int], threshold: float, kept_indices: Sequence[int]
) -> dict[int, int]:
    """Map each redundant feature to its representative: a kept or a higher-ranked one."""
    if not ranked_indices:
        return {}
    sample = problem.subsample_rows(_MAX_ROWS)
    return find_representatives(
        sample, np.array(ranked_indices), threshold, use_ranks=True, fixed=kept_indices
    )


def reassign_representatives(
    representative_indices: Mapping[int, int],
    kept_indices: Collection[int],
    dropped_indices: Collection[int],
) -> dict[int, int]:
    """Apply `keep` and `drop` to known groups, for a result that has no rows to correlate."""
    groups: dict[int, list[int]] = {}
    for index, representative in representative_indices.items():
        groups.setdefault(representative, [representative]).append(index)
    reassigned = {}
    for group in groups.values():
        members = [index for index in group if index not in dropped_indices]
        members.sort(key=lambda index: index not in kept_indices)
        reassigned |= {index: members[0] for index in members[1:] if index not in kept_indices}
    return reassigned


def find_substitutes(
    problem: Problem, omitted_indices: list[int], selected_indices: list[int]
) -> dict[int, int]:
    """Map each omitted feature to the most similar selected one, if that is similar enough."""
    if not omitted_indices or not selected_indices:
        return {}
    sample = problem.subsample_rows(_MAX_ROWS)
    selected = ColumnBasis.from_problem(sample.select_columns(selected_indices), use_ranks=True)
    substitutes = {}
    for batch in iter_batches(np.array(omitted_indices), sample.n_rows):
        omitted = ColumnBasis.from_problem(sample.select_columns(batch), use_ranks=True)
        similarity_matrix = omitted.compute_similarity(selected, mutual=True)
        for index, similarities in zip(batch.tolist(), similarity_matrix, strict=True):
            if similarities.max() > _MIN_SUBSTITUTE_SIMILARITY:
                substitutes[index] = selected_indices[similarities.argmax()]
    return substitutes
