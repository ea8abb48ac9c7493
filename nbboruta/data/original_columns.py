"""The problem's columns in their original dtypes, for the user's own model and scorer."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.storage.remote_array import collect_column, collect_frame

type ColumnValues = np.ndarray | ExtensionArray

PROBE_INDEX = -1  # the entry of `frame_indices` for a generated column
# The values of `text_encoding`, in increasing order of conversion. Stored results contain them.
TEXT_UNCHANGED = 0
TEXT_AS_CATEGORIES = 1
TEXT_AS_NUMBERS = 2


@dataclass(frozen=True)
class PreprocessingRequirements:
    """The preprocessing that a model requires. With the defaults it gets the table unchanged."""

    has_fixed_columns: bool = False  # exactly the columns of X, in their order
    text_encoding: int = TEXT_UNCHANGED  # applies to text, categorical and date columns
    imputed_columns: frozenset[int] = frozenset()  # frame indices
    has_sanitized_labels: bool = False


@dataclass(frozen=True, eq=False)
class OriginalColumns:
    """Maps the columns and rows of a `Problem` back to the user's frame."""

    frame: pd.DataFrame
    # The columns of the user's X, by frame index: all but the role columns and excluded ones.
    encoders: Mapping[int, ColumnEncoder | None]
    skipped_indices: frozenset[int]  # the keys of `encoders` that are not candidates
    frame_indices: np.ndarray  # per problem column: its index in the frame
    # Per problem column: the permuted frame rows of a shadow, or None.
    shadow_row_indices: np.ndarray
    # The frame row of each element of the problem's columns, or None if they are full-length.
    frame_row_indices: np.ndarray | None = None
    requirements: PreprocessingRequirements | None = None  # of the run's model

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        encoders: Mapping[int, ColumnEncoder | None],
        frame_indices: Sequence[int],
    ) -> OriginalColumns:
        return cls(
            frame,
            encoders,
            skipped_indices=frozenset(encoders).difference(frame_indices),
            frame_indices=np.array(frame_indices, dtype=int),
            shadow_row_indices=np.full(len(frame_indices), None),
        )

    @property
    def labels(self) -> list[Hashable]:
        return list(self.frame.columns[list(self.encoders)].tolist())

    @property
    def is_unnamed(self) -> bool:
        """Whether the labels are 0, 1, 2 and so on, as those of an array."""
        return self.labels == list(range(len(self.encoders)))

    def select_columns(self, column_indices: np.ndarray) -> OriginalColumns:
        return replace(
            self,
            frame_indices=self.frame_indices[column_indices],
            shadow_row_indices=self.shadow_row_indices[column_indices],
        )

    def get_frame_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.frame_row_indices is None else self.frame_row_indices[rows]

    def get_table(self, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
        """Return these rows of the user's X."""
        X = collect_frame(self.frame.iloc[self.get_frame_rows(rows), list(self.encoders)])
        return X.to_numpy() if self.is_unnamed else X

    def get_feature_values(self, column_index: int, rows: np.ndarray) -> ColumnValues:
        """Return a feature or a shadow of the problem, in its original dtype."""
        shadow_rows = self.shadow_row_indices[column_index]
        frame_rows = self.get_frame_rows(rows) if shadow_rows is None else shadow_rows[rows]
        return self.get_frame_values(self.frame_indices[column_index], frame_rows)

    def get_frame_values(self, frame_index: int, frame_rows: np.ndarray) -> ColumnValues:
        column = collect_column(self.frame.iloc[:, frame_index])
        values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        return values.take(frame_rows)


def build_frame(
    columns: Sequence[ColumnValues],
    labels: list[Hashable] | pd.Index,
    index: pd.Index | None = None,
) -> pd.DataFrame:
    """Build a frame that preserves each dtype; pandas would infer a new one for object columns."""
    typed_columns = (
        pd.Series(values, dtype=object) if values.dtype == object else values for values in columns
    )
    frame = pd.DataFrame(dict(enumerate(typed_columns)))
    frame.columns = labels
    if index is not None:
        frame.index = index
    return frame
