"""Several classification or regression targets, each of which may be missing in some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from nbboruta.data.target import MAX_BOOSTER_CLASSES, MAX_INDICATOR_CLASSES, Target


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiTarget(Target):
    """No model is fitted to this target: use `Problem.split_by_target` to get the single ones.

    `values` is the lexicographic rank of each row's target values, so two rows have equal `values`
    only if they agree in every target. `name` is the tuple of the targets' names.
    """

    targets: tuple[Target, ...]  # each has every row, with a placeholder where it is missing
    is_labeled: np.ndarray  # (n_targets, n_rows)

    task = "multi-target"

    @classmethod
    def from_targets(cls, targets: Sequence[Target], is_labeled: np.ndarray) -> Self:
        """Combine `targets`, each of which has only the rows in its row of `is_labeled`."""
        padded_targets = tuple(
            target.take_rows(np.maximum(np.cumsum(mask) - 1, 0))
            for target, mask in zip(targets, is_labeled, strict=True)
        )
        ranks = np.zeros(is_labeled.shape[1], dtype=np.int64)
        for target, mask in zip(padded_targets, is_labeled, strict=True):
            codes, distinct_values = pd.factorize(target.values, sort=True)
            combined = ranks * (len(distinct_values) + 1) + np.where(mask, codes + 1, 0)
            ranks = pd.factorize(combined, sort=True)[0]
            if ranks.max() + 1 == len(ranks):  # no ties are left to break
                break
        names = tuple(target.name for target in targets)
        return cls(values=ranks, name=names, targets=padded_targets, is_labeled=is_labeled)

    @property
    def is_constant(self) -> bool:
        return all(target.is_constant for target in self.get_labeled_targets())

    def get_labeled_targets(self) -> list[Target]:
        """Return each target on the rows where it is not missing."""
        return [
            target.take_rows(np.flatnonzero(mask))
            for target, mask in zip(self.targets, self.is_labeled, strict=True)
        ]

    def take_rows(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            values=self.values[rows],
            targets=tuple(target.take_rows(rows) for target in self.targets),
            is_labeled=self.is_labeled[:, rows],
        )

    def merge_classes(self, max_classes: int = MAX_BOOSTER_CLASSES) -> Self:
        merged_targets = tuple(target.merge_classes(max_classes) for target in self.targets)
        return replace(self, targets=merged_targets)

    def to_matrix(self, max_classes: int = MAX_INDICATOR_CLASSES) -> np.ndarray:
        """Stack the outputs of all targets. A missing value is imputed with the output's mean."""
        blocks = []
        for target, mask in zip(self.targets, self.is_labeled, strict=True):
            outputs = target.to_matrix(max_classes)
            means = outputs[:, mask].mean(axis=1, keepdims=True) if mask.any() else 0
            blocks.append(np.where(mask, outputs, means))
        return np.vstack(blocks)

    def decode_values(self) -> np.ndarray:
        """Return an array of shape (n_rows, n_targets)."""
        return self.decode_frame().to_numpy()

    def decode_frame(self) -> pd.DataFrame:
        """Return a column for each target, in the user's labels and units."""
        columns = [
            pd.Series(target.decode_values()).where(mask)
            for target, mask in zip(self.targets, self.is_labeled, strict=True)
        ]
        names = [target.name for target in self.targets]
        return pd.concat(columns, axis=1).set_axis(names, axis=1)
