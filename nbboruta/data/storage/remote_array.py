"""A pandas array for a `RemoteColumn`, so that one frame can hold local and remote columns."""

import builtins
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take

from nbboruta.data.storage.cluster import RemoteColumn, Rows, read_remote_columns


@dataclass(frozen=True)
class RemoteDtype(ExtensionDtype):
    subtype: np.dtype

    @property
    def name(self) -> str:  # ty: ignore[incompatible-property-override]
        return f"remote[{self.subtype}]"

    @property
    def type(self) -> builtins.type:  # ty: ignore[incompatible-property-override]
        return self.subtype.type

    @property
    def kind(self) -> str:  # ty: ignore[incompatible-property-override]
        return self.subtype.kind

    @classmethod
    def construct_array_type(cls) -> builtins.type[RemoteArray]:
        return RemoteArray


class RemoteArray(ExtensionArray):
    """Read-only. A prefix of the rows stays remote, and any other selection fetches its values."""

    def __init__(self, column: RemoteColumn | np.ndarray) -> None:
        self.column = column

    @property
    def dtype(self) -> RemoteDtype:
        return RemoteDtype(self.column.dtype)

    @property
    def nbytes(self) -> int:
        return self.column.nbytes if isinstance(self.column, np.ndarray) else 0

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, item: int | Rows) -> object:  # ty: ignore[incompatible-method-override]
        if isinstance(item, int | np.integer):
            return self.column[np.array([range(len(self))[item]])][0]
        if isinstance(item, slice) and isinstance(self.column, RemoteColumn):
            start, stop, step = item.indices(len(self))
            if (start, step) == (0, 1):
                return RemoteArray(self.column.truncate_rows(stop))
        return RemoteArray(self.column[item])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.column, dtype)

    def isna(self) -> np.ndarray:
        return pd.isna(np.asarray(self))

    def copy(self) -> Self:
        return type(self)(self.column)

    def take(  # ty: ignore[incompatible-method-override]
        self, indices: np.ndarray, *, allow_fill: bool = False, fill_value: object = None
    ) -> Self:
        if (np.asarray(indices) >= 0).all():
            return type(self)(self.column[np.asarray(indices)])
        return type(self)(np.asarray(take(np.asarray(self), indices, allow_fill=allow_fill)))


def collect_column(column: pd.Series) -> pd.Series:
    """Return `column` with its values in this process."""
    if not isinstance(column.array, RemoteArray):
        return column
    return pd.Series(np.asarray(column.array), column.index, name=column.name, copy=False)


def collect_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with the values of its remote columns in this process."""
    indices = find_remote_indices(frame)
    if not indices:
        return frame
    columns = [cast("RemoteArray", frame.iloc[:, index].array).column for index in indices]
    if isinstance(columns[0], RemoteColumn):
        columns = read_remote_columns(cast("Sequence[RemoteColumn]", columns), slice(None))
    arrays = dict(enumerate(column for _, column in frame.reset_index(drop=True).items()))
    collected = pd.DataFrame(arrays | dict(zip(indices, columns, strict=True)), copy=False)
    return collected.set_axis(frame.columns, axis=1).set_axis(frame.index)


def find_remote_indices(frame: pd.DataFrame) -> list[int]:
    dtypes = frame.dtypes.tolist()
    return [index for index, dtype in enumerate(dtypes) if isinstance(dtype, RemoteDtype)]
