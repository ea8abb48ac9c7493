"""Caches for the values that are derived from a selection. They are never stored."""

from collections.abc import Callable, Hashable
from dataclasses import fields
from typing import cast

from nbboruta.data.dataset import Dataset
from nbboruta.methods.snapshot import Snapshot


class Cache:
    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._values:
            self._values[key] = compute()
        return cast("T", self._values[key])


class SnapshotCache(Cache):
    """Shared by the selections of one snapshot, such as a result and its `top(k)`.

    A key must include every option on which its value depends, and the status if that matters.
    """

    def __init__(self, snapshot: Snapshot | None = None, dataset: Dataset | None = None) -> None:
        super().__init__()
        self._snapshot, self._dataset = snapshot, dataset

    def is_valid_for(self, snapshot: Snapshot, dataset: Dataset | None) -> bool:
        """Ignore the status, which a subset search changes and then restores."""
        if self._snapshot is None or dataset is not self._dataset:
            return False
        return all(
            getattr(snapshot, field.name) is getattr(self._snapshot, field.name)
            for field in fields(snapshot)
            if field.name != "status"
        )
