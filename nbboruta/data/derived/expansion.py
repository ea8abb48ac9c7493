"""Replace each source column of a problem with its derived features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.problem import Problem

SOURCE_NAME = ""  # among the names of a block's features, the source column itself
SOURCE_COLUMN = -1  # the entry of `Expansion.block_indices` for the source column itself

# Returns the indices of the block's features to use, given the training rows.
type FeatureChooser = Callable[[DerivedBlock, Problem], np.ndarray]


def choose_all_features(block: DerivedBlock, problem: Problem) -> np.ndarray:
    return block.fit_features(problem.row_indices)


@dataclass(frozen=True, eq=False)
class Expansion:
    """The layout of an expanded problem. Both arrays have an entry for each expanded column.

    The columns of one source are adjacent, and every source has at least one: a source without any
    feature is represented by a constant.
    """

    source_indices: np.ndarray  # the column of the unexpanded problem
    block_indices: np.ndarray  # the feature of that column's block, or SOURCE_COLUMN
    chosen_features: Mapping[int, np.ndarray]  # by source that has a block

    @classmethod
    def fit(cls, problem: Problem, choose_features: FeatureChooser = choose_all_features) -> Self:
        blocks = problem.derived_blocks
        chosen = {index: choose_features(block, problem) for index, block in blocks.items()}
        widths = np.ones(problem.n_columns, dtype=int)
        for index, features in chosen.items():
            widths[index] = max(len(features) + blocks[index].includes_source, 1)
        block_indices, ends = np.full(widths.sum(), SOURCE_COLUMN), widths.cumsum()
        for index, features in chosen.items():
            block_indices[ends[index] - len(features) : ends[index]] = features
        return cls(np.repeat(np.arange(problem.n_columns), widths), block_indices, chosen)

    def transform(self, problem: Problem) -> Problem:
        """Expand `problem`, which has the fitted columns. Each source becomes one family."""
        if not self.chosen_features:
            return problem
        family_ids = problem.family_ids
        if family_ids is None:
            family_ids = np.arange(problem.n_columns)
        plain = replace(problem, derived_blocks={}, original_columns=None, family_ids=family_ids)
        repeated = plain.select_columns(self.source_indices)
        columns, level_counts = list(repeated.columns), repeated.level_counts
        for index, features in self.chosen_features.items():
            block = problem.derived_blocks[index]
            end = int(np.searchsorted(self.source_indices, index, side="right"))
            columns[end - len(features) : end] = block.get_columns(features)
            level_counts[end - len(features) : end] = block.get_level_counts(features)
            if not len(features) and not block.includes_source:
                columns[end - 1] = np.zeros(block.values.shape[0], dtype=np.uint8)
        return replace(repeated, columns=tuple(columns), level_counts=level_counts)


def expand_problem(
    problem: Problem, choose_features: FeatureChooser = choose_all_features
) -> tuple[Problem, np.ndarray]:
    """Return the expanded problem, and for each of its columns the index in `problem`."""
    expansion = Expansion.fit(problem, choose_features)
    return expansion.transform(problem), expansion.source_indices
