"""The encoded problem that selection methods receive, with columns addressed by index."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.multi_target import MultiTarget
from nbboruta.data.original_columns import PROBE_INDEX, OriginalColumns
from nbboruta.data.sampling import sample_rows
from nbboruta.data.storage.columns import (
    Column,
    SparseColumn,
    iter_column_batches,
    pack_stored_values,
    stack_dense,
    stack_sparse,
)
from nbboruta.data.target import MAX_BOOSTER_CLASSES, Target
from nbboruta.runtime.batching import DEFAULT_MAX_CELLS

type Indices = Sequence[int] | np.ndarray

GIVEN_FAMILY_ID = -1  # the entry of `family_ids` for a column in the option `given`
_PER_ROW_FIELDS = ("row_indices", "weights", "groups", "time", "multiplicity")
_SUBSAMPLE_SEED = 0  # fixed, so that diagnostics and plots do not depend on `random_state`


@dataclass(frozen=True, eq=False)
class Problem:
    """Numeric feature columns, the target and the row structure.

    `columns` are full-length, and mostly views of the user's frame. `row_indices` selects the
    rows in use; the target and the other per-row arrays have shape (n_rows,).
    """

    columns: tuple[Column, ...]
    row_indices: np.ndarray
    level_counts: np.ndarray  # per column: the number of categories, or 0 if it is ordered
    optional_target: Target | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    original_columns: OriginalColumns | None = None  # None in results stored by older releases
    family_ids: np.ndarray | None = None  # per column; equal IDs share one decision
    inferred: frozenset[str] = frozenset()  # which of "groups" and "time" the user did not declare
    defines_groups: np.ndarray | None = None  # per column: whether `groups` was inferred from it
    is_sorted: bool = False  # the row order follows the target, so default folds must shuffle
    multiplicity: np.ndarray | None = None  # per row: how many duplicate rows it represents
    # By column index: the features that `derived.expansion` substitutes for that column.
    derived_blocks: Mapping[int, DerivedBlock] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.row_indices)

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def has_target(self) -> bool:
        return self.optional_target is not None

    @property
    def has_multiple_targets(self) -> bool:
        return isinstance(self.optional_target, MultiTarget)

    @property
    def target(self) -> Target:
        assert self.optional_target is not None, "only unsupervised methods run without a target"
        return self.optional_target

    @property
    def y(self) -> np.ndarray:
        return self.target.values

    @property
    def has_dependent_rows(self) -> bool:
        return self.groups is not None or self.time is not None

    @property
    def has_time_splits(self) -> bool:
        """Whether splits go forward in time. Groups take precedence over an inferred time."""
        return self.time is not None and (self.groups is None or "time" not in self.inferred)

    @property
    def given_indices(self) -> np.ndarray:
        """The indices of the columns in the option `given`."""
        if self.family_ids is None:
            return np.empty(0, dtype=int)
        return np.flatnonzero(self.family_ids == GIVEN_FAMILY_ID)

    def stack_columns(self, indices: Indices | None = None) -> np.ndarray:
        """Return these columns, or all, as floats of shape (len(indices), n_rows)."""
        return stack_dense(self._get_columns(indices), self.row_indices)

    def stack_sparse_columns(self, indices: Indices | None = None) -> sparse.csr_array:
        """Like `stack_columns`, for columns that are all sparse."""
        return stack_sparse(self._get_columns(indices), self.row_indices)

    def stack_distinct_values(self, batch: np.ndarray) -> np.ndarray:
        """Like `stack_columns` for one of `iter_column_batches`, but sparse columns are packed.

        They lose their row order and, if the block is narrower than `n_rows`, some of their zeros.
        """
        if not self.is_sparse_column(batch[0]):
            return self.stack_columns(batch)
        block, _ = pack_stored_values(self.stack_sparse_columns(batch))
        return block if block.shape[1] < self.n_rows else self.stack_columns(batch)

    def iter_column_batches(
        self, indices: np.ndarray | None = None, max_cells: int = DEFAULT_MAX_CELLS
    ) -> Iterator[np.ndarray]:
        """Split these column indices, or all, into batches that are all dense or all sparse."""
        indices = np.arange(self.n_columns) if indices is None else indices
        return iter_column_batches(self.columns, indices, self.n_rows, max_cells)

    def is_sparse_column(self, index: int) -> bool:
        return isinstance(self.columns[index], SparseColumn)

    def _get_columns(self, indices: Indices | None) -> Sequence[Column]:
        return self.columns if indices is None else [self.columns[index] for index in indices]

    def take_rows(self, rows: np.ndarray) -> Problem:
        """Return the problem restricted to `rows`, without copying `columns`."""
        per_row = {name: getattr(self, name) for name in _PER_ROW_FIELDS}
        subsets = {name: values[rows] for name, values in per_row.items() if values is not None}
        target = self.target.take_rows(rows) if self.has_target else None
        return replace(self, optional_target=target, **subsets)

    def split_by_target(self) -> list[Problem]:
        """Return a single-target problem for each target, on the rows where it is not missing."""
        if not isinstance(self.optional_target, MultiTarget):
            return [self]
        problems = []
        for problem, is_labeled in self.iter_padded_targets():
            labeled = problem if is_labeled.all() else problem.take_rows(np.flatnonzero(is_labeled))
            problems.append(replace(labeled, optional_target=labeled.target.drop_empty_classes()))
        return problems

    def iter_padded_targets(self) -> Iterator[tuple[Problem, np.ndarray]]:
        """Yield each target's problem on all rows, and the mask of the rows that it may use.

        Unlike `split_by_target`, this keeps the row indices of a split valid.
        """
        if not isinstance(self.optional_target, MultiTarget):
            yield self, np.ones(self.n_rows, dtype=bool)
            return
        targets, masks = self.optional_target.targets, self.optional_target.is_labeled
        for target, is_labeled in zip(targets, masks, strict=True):
            yield replace(self, optional_target=target), is_labeled

    def select_columns(self, indices: Indices) -> Problem:
        index_array = np.asarray(indices, dtype=int)
        originals = self.original_columns
        defines_groups = self.defines_groups
        blocks = self.derived_blocks
        if blocks:
            index_pairs = enumerate(index_array.tolist())
            blocks = {new: blocks[old] for new, old in index_pairs if old in blocks}
        return replace(
            self,
            derived_blocks=blocks,
            columns=tuple(self.columns[index] for index in indices),
            level_counts=self.level_counts[index_array],
            family_ids=None if self.family_ids is None else self.family_ids[index_array],
            defines_groups=None if defines_groups is None else defines_groups[index_array],
            original_columns=None if originals is None else originals.select_columns(index_array),
        )

    def append_shadows(
        self,
        feature_indices: np.ndarray,
        source_indices: np.ndarray,
        permutations: Sequence[np.ndarray],
        rows: np.ndarray,
    ) -> Problem:
        """Return, on `rows`, the features followed by one shadow per source column.

        Shadow i is column `source_indices[i]` reordered by `permutations[i]`, of shape (n_rows,).
        """
        subset = self.select_columns(np.append(feature_indices, source_indices)).take_rows(rows)
        # Many shadows share one permutation object, so each is composed only once.
        distinct = {id(permutation): permutation for permutation in permutations}
        composed = {key: self.row_indices[order[rows]] for key, order in distinct.items()}
        shadow_rows = [composed[id(permutation)] for permutation in permutations]

        originals = subset.original_columns
        if originals is not None:
            shadow_row_indices = originals.shadow_row_indices.copy()
            for column_index, source_rows in enumerate(shadow_rows, len(feature_indices)):
                shadow_row_indices[column_index] = originals.get_frame_rows(source_rows)
            originals = replace(
                originals,
                shadow_row_indices=shadow_row_indices,
                frame_row_indices=originals.get_frame_rows(subset.row_indices),
            )
        rows_by_column = [subset.row_indices] * len(feature_indices) + shadow_rows
        columns = tuple(
            column[source_rows]
            for column, source_rows in zip(subset.columns, rows_by_column, strict=True)
        )
        blocks = {
            index: block.take_rows(rows_by_column[index])
            for index, block in subset.derived_blocks.items()
        }
        return replace(
            subset,
            columns=columns,
            row_indices=np.arange(len(rows)),
            original_columns=originals,
            derived_blocks=blocks,
        )

    def substitute_probe(self, values: np.ndarray) -> Problem:
        """Replace the last column, which must be a shadow, with the numeric probe `values`."""
        originals = self.original_columns
        if originals is not None:
            originals = replace(
                originals,
                frame_indices=np.append(originals.frame_indices[:-1], PROBE_INDEX),
                shadow_row_indices=np.append(originals.shadow_row_indices[:-1], np.full(1, None)),
            )
        blocks = dict(self.derived_blocks)
        blocks.pop(self.n_columns - 1, None)
        return replace(
            self,
            derived_blocks=blocks,
            columns=(*self.columns[:-1], values),
            level_counts=np.append(self.level_counts[:-1], 0),
            original_columns=originals,
        )

    def subsample_rows(self, max_rows: int) -> Problem:
        """Return a deterministic uniform sample of at most `max_rows` rows, in row order."""
        if self.n_rows <= max_rows:
            return self
        rng = np.random.default_rng(_SUBSAMPLE_SEED)
        return self.take_rows(sample_rows(self.n_rows, max_rows, rng).indices)

    def subsample_with_weights(self, max_rows: int) -> Problem:
        """Return a deterministic stratified sample of about `max_rows` rows at most.

        Rare classes are kept whole. The weights absorb the inverse inclusion probabilities and
        `multiplicity`, so weighted statistics estimate those of the user's table.
        """
        problem = self
        if self.multiplicity is not None:
            weights = self.multiplicity * (1 if self.weights is None else self.weights)
            problem = replace(self, weights=weights, multiplicity=None)
        if self.n_rows <= max_rows:
            return problem
        rng = np.random.default_rng(_SUBSAMPLE_SEED)
        rows, probabilities = sample_rows(self.n_rows, max_rows, rng, strata=self.target.strata)
        sample = problem.take_rows(rows)
        weights = 1 if sample.weights is None else sample.weights
        return replace(sample, weights=weights / probabilities)

    def merge_classes(self, max_classes: int = MAX_BOOSTER_CLASSES) -> Problem:
        return replace(self, optional_target=self.target.merge_classes(max_classes))
