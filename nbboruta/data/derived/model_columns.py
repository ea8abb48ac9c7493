"""Name and build the columns that a source contributes to `X`."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import sparse

from nbboruta.data.derived.block import Extractor


def get_derived_labels(label: Hashable, extractor: Extractor) -> list[str]:
    return [f"{label}_{name}" for name in extractor.feature_names]


def extract_model_columns(column: pd.Series, extractor: Extractor) -> list[np.ndarray]:
    values = extractor.transform(column)
    return list(values.toarray(order="F").T if isinstance(values, sparse.csr_array) else values.T)
