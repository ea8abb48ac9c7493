"""Pass `groups` to the splitters inside the user's model, such as a grid search's `cv`.

Metadata routing would do so too, but then every step must also request `sample_weight`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import get_routing_for_object

from nbboruta.data.splits import Split
from nbboruta.errors import InputError
from nbboruta.models.design_matrix import Matrix
from nbboruta.models.introspection import get_shallow_params, iter_nested_estimators
from nbboruta.protocols import Estimator


class GroupSplitter(Protocol):
    def split(self, X: Matrix, y: ArrayLike | None, groups: ArrayLike, /) -> Iterator[Split]: ...

    def get_n_splits(self, X: Matrix | None, y: ArrayLike | None, groups: ArrayLike, /) -> int: ...


@dataclass(frozen=True, eq=False)
class BoundGroupSplitter:
    """A splitter with the groups of one fit's training rows."""

    splitter: GroupSplitter
    groups: np.ndarray

    def split(
        self, X: Matrix, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Split]:
        if X.shape[0] != len(self.groups):
            raise InputError(
                f"cv={type(self.splitter).__name__} must receive all {len(self.groups):,} training "
                f"rows to match them to `groups`; got {X.shape[0]:,}. Remove the sampler or "
                "the ensemble that resamples them, or use another splitter."
            )
        return self.splitter.split(X, y, self.groups)

    def get_n_splits(
        self, X: Matrix | None = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> int:
        return self.splitter.get_n_splits(X, y, self.groups)


def find_group_splitters(model: object) -> list[tuple[Estimator, GroupSplitter]]:
    """Return each estimator in `model` whose `cv` requires groups, with that splitter."""
    pairs = []
    for estimator in iter_nested_estimators(model):
        splitter = get_shallow_params(estimator).get("cv")
        if isinstance(splitter, BoundGroupSplitter):
            pairs.append((estimator, splitter.splitter))
        elif splitter is not None and get_routing_for_object(splitter).consumes(
            "split", ["groups"]
        ):
            pairs.append((estimator, splitter))
    return pairs


def bind_groups(model: object, groups: np.ndarray | None) -> None:
    """Bind `groups` to every group splitter in `model`, in place."""
    for estimator, splitter in find_group_splitters(model):
        if (outer_search := _find_enclosing_search(model, estimator)) is not None:
            raise InputError(
                f"cv={type(splitter).__name__} cannot receive `groups` inside the folds of "
                f"{type(outer_search).__name__}. Use it only in the outermost search."
            )
        if groups is None:
            raise InputError(
                f"{type(estimator).__name__} has cv={type(splitter).__name__}, which requires "
                "`groups`; got groups=None. Pass `groups`, or use another splitter."
            )
        estimator.set_params(cv=BoundGroupSplitter(splitter, groups))


def _find_enclosing_search(model: object, estimator: Estimator) -> Estimator | None:
    """Return the outermost estimator in `model` that cross-validates `estimator`."""
    for outer in iter_nested_estimators(model):
        if outer is estimator or "cv" not in get_shallow_params(outer):
            continue
        if any(inner is estimator for inner in iter_nested_estimators(outer)):
            return outer
    return None
