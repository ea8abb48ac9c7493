"""The types of the objects that users pass in. Importing this module imports no library."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from narwhals.typing import IntoDataFrame, IntoLazyFrame
    from numpy.typing import ArrayLike
    from scipy import sparse

TRANSIENT = "transient"  # the metadata key of a dataclass field that serialization omits

type Frame = pd.DataFrame | IntoDataFrame
type Table = Frame | np.ndarray | sparse.sparray | sparse.spmatrix | IntoLazyFrame | str | Path
type SplitList = list[tuple[ArrayLike, ArrayLike]] | tuple[tuple[ArrayLike, ArrayLike], ...]
type CrossValidation = int | Splitter | SplitList
# Members by family name, glob patterns, or a function from a label to its family name.
type Families = Mapping[Hashable, object] | tuple[str, ...] | Callable[[Hashable], Hashable]


class Estimator(Protocol):
    """A scikit-learn-compatible model. Its other members vary, so read them with `getattr`."""

    def fit(self, X: Table, y: ArrayLike, /, **fit_parameters: object) -> Self: ...

    def predict(self, X: Table, /) -> np.ndarray: ...

    def get_params(self, deep: bool = True) -> Mapping[str, Any]: ...

    def set_params(self, **parameters: object) -> Self: ...


class Scorer(Protocol):
    def __call__(
        self, estimator: object, X: Table, y: ArrayLike, /, **parameters: object
    ) -> float: ...


class ImportanceFunction(Protocol):
    def __call__(self, estimator: object, X: Table, y: ArrayLike, /) -> ArrayLike: ...


class Splitter(Protocol):
    def split(
        self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...

    def get_n_splits(self) -> int: ...
