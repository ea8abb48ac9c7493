"""Extract the dimensions of a column of equal-length vectors, such as embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nbboruta.data.encoders import unwrap_dtype
from nbboruta.errors import InputError, format_value


@dataclass(frozen=True)
class VectorExtractor:
    dimension_count: int

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.dimension_count)))

    @classmethod
    def fit_transform(cls, column: pd.Series) -> tuple[Self, np.ndarray] | None:
        """Return None unless every value that is present is a numeric vector of one length."""
        values = _stack_vectors(column)
        if values is None or not values.size:
            return None
        return cls(values.shape[1]), values

    def transform(self, column: pd.Series) -> np.ndarray:
        """Return shape (rows, dimensions), with NaN for a missing vector."""
        if column.isna().all():
            return np.full((len(column), self.dimension_count), np.nan)
        values = _stack_vectors(column)
        if values is None or values.shape[1] != self.dimension_count:
            raise InputError(
                f"The column {format_value(column.name)} held numeric vectors of length "
                f"{self.dimension_count} when it was selected, but here it holds other values. "
                "Convert it first."
            )
        return values


def _stack_vectors(column: pd.Series) -> np.ndarray | None:
    column = unwrap_dtype(column)
    is_present = column.notna().to_numpy()
    try:
        vectors = np.array(column[is_present].tolist())
        if vectors.ndim != 2 or vectors.dtype.kind not in "biufO":
            return None
        dtype = np.float32 if np.can_cast(vectors.dtype, np.float32) else np.float64
        values = np.full((len(column), vectors.shape[1]), np.nan, dtype=dtype, order="F")
        values[is_present] = vectors
    except TypeError, ValueError:  # unequal lengths, or elements that are not numbers
        return None
    return values
