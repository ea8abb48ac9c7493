"""Feature selectors that implement scikit-learn's estimator API."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import field, make_dataclass
from types import MethodType
from typing import Any, Self, TypeIs

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from nbboruta.data.frames import convert_to_pandas, copy_table, is_polars
from nbboruta.data.storage.table_sources import get_column_labels, open_table_source
from nbboruta.errors import InputError
from nbboruta.frontends.api import select
from nbboruta.frontends.docstrings import document_options
from nbboruta.frontends.result import Result
from nbboruta.options.definition import OPTIONS, get_options_for_method
from nbboruta.options.methods import METHODS
from nbboruta.protocols import Frame, Table
from nbboruta.results.serialization.pickles import PicklableSelector

# The values of `ranking_`, which follow BorutaPy's convention.
_SELECTED_RANK = 1
_TENTATIVE_RANK = 2
_FIRST_REJECTED_RANK = 3


def _create_parameter_base(option_names: Iterable[str]) -> Any:
    """Create a base class whose `__init__` lists the options, as `get_params` requires."""
    defaults = {name: OPTIONS[name].default for name in option_names}
    # Progress is off because a grid search would display it for every fit.
    defaults |= {"progress": "off", "encoded": False}
    parameters = [
        (name, Any, field(default=default, kw_only=name != "method"))
        for name, default in defaults.items()
    ]
    return make_dataclass("Parameters", parameters, eq=False, repr=False)


def _create_method_parameter_base(method: str) -> Any:
    option_names = [name for name in get_options_for_method(method) if name != "method"]
    return _create_parameter_base(option_names)


class _MethodDependentFit[Fitted]:
    """A descriptor that hides `sample_weight` from the signature of `fit` for most methods.

    scikit-learn expects a `fit` that declares `sample_weight` to treat an integer weight like
    repeated rows. Only the methods that count duplicate rows once approximate that. The others
    still receive the keyword, and accept or reject it as they do `weights`.
    """

    def __init__(self, fit: Callable[..., Fitted]) -> None:
        self._fit = fit

    def __get__(self, selector: _BaseSelector | None, owner: type) -> Callable[..., Fitted]:
        if selector is None:
            return self._fit
        weighted_methods = [name for name, spec in METHODS.items() if spec.null_feature_kind]
        if selector.method in weighted_methods:
            return MethodType(self._fit, selector)

        def fit(
            selector: _BaseSelector, X: Table, y: ArrayLike | None = None, **row_metadata: object
        ) -> Fitted:
            return self._fit(selector, X, y, **row_metadata)

        return MethodType(fit, selector)


class _BaseSelector(PicklableSelector, SelectorMixin, BaseEstimator):
    method: str
    encoded: bool
    _is_fitted_on_frame = False

    @_MethodDependentFit
    def fit(
        self,
        X: Table,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        event: ArrayLike | None = None,
    ) -> Self:
        """Run the selection. Row metadata is passed here as arrays, or to `__init__` as labels.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The candidate columns.
        y : array, optional
            The target, aligned with the rows by position. A DataFrame or 2-D array holds
            one target in each column.
        sample_weight : array, optional
            The `weights` option.
        groups, time, counts, event : array, optional
            The options with the same names.

        Returns
        -------
        self
        """
        if y is None and self._is_target_required():
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        options = self._get_non_default_options()
        row_metadata = {
            "weights": sample_weight,
            "groups": groups,
            "time": time,
            "counts": counts,
            "event": event,
        }
        for name, values in row_metadata.items():
            if values is not None:
                options[name] = _strip_labels(values)
        source = open_table_source(X)
        table = self._validate_table(source.empty_frame if source else X, reset=True)
        target = None if y is None else _strip_target_labels(y)

        self.result_ = select(X if source else table, target, **options).copy_without_rows()
        self._labels = get_column_labels(table)
        self._is_fitted_on_frame = source is not None or _is_frame(X)
        self.ranking_ = _compute_ranking(self.result_, self._labels)
        self.support_ = self.ranking_ == _SELECTED_RANK
        self.support_weak_ = self.ranking_ == _TENTATIVE_RANK
        return self

    def transform(self, X: Table) -> Table:
        """Reduce `X` to the selected columns.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            New rows. The columns of a DataFrame are matched by label.

        Returns
        -------
        DataFrame, array or sparse matrix
            The same container type and dtypes as `X`; with `encoded`, an encoded DataFrame.
        """
        check_is_fitted(self)
        source = open_table_source(X)
        is_matched_by_label = self._is_matched_by_label(source.empty_frame if source else X)
        if not (self.encoded or is_matched_by_label or _is_frame(X)):
            return super().transform(X)
        if not self.support_.any():
            message = "No features were selected: see the selector's result_.diagnostics."
            warnings.warn(message, UserWarning, stacklevel=2)
        table = X
        if not is_matched_by_label:
            validated_table = copy_table(self._validate_table(X, reset=False))
            table = convert_to_pandas(validated_table).set_axis(self._labels, axis=1)
        if self.encoded:
            return self.result_.transform(table, encoded=True)
        return self.result_.schema.select_columns(table, self.result_.selected, features_only=True)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        names = super().get_feature_names_out(input_features)
        if self.encoded:
            schema, features = self.result_.encoding_schema, self.result_.selected
            return np.array(schema.get_encoded_names(features, list(names)), dtype=object)
        return names

    def _get_non_default_options(self) -> dict[str, object]:
        options = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name in OPTIONS and not _is_default_value(name, value)
        }
        return options | {"method": self.method}

    def _is_matched_by_label(self, X: Table) -> bool:
        """scikit-learn records only string labels, but labels of any type identify a column."""
        if not _is_frame(X):
            return False
        if hasattr(self, "feature_names_in_"):
            return True
        return self._is_fitted_on_frame and not set(self._labels).isdisjoint(X.columns)

    def _validate_table(self, X: Table, reset: bool) -> Table:
        if _is_frame(X):
            # Validate only the labels and the column count, so that the dtypes are preserved.
            has_string_labels = all(type(label) is str for label in X.columns)
            checked_input = X if has_string_labels else np.empty((1, len(X.columns)))
            validate_data(self, checked_input, reset=reset, skip_check_array=True)
            return X
        return validate_data(
            self, X, reset=reset, accept_sparse=True, dtype=None, ensure_all_finite=False
        )

    def _is_target_required(self) -> bool:
        # `method` is not validated before `fit`, so it may be unknown or unhashable.
        unsupervised_methods = [name for name, spec in METHODS.items() if not spec.is_supervised]
        return self.method not in unsupervised_methods

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.positive_only = self.method == "chi2"
        tags.target_tags.required = self._is_target_required()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _compute_ranking(result: Result, labels: Sequence[Hashable]) -> np.ndarray:
    """Return the rank of each label. Labels that are not in `result.table` rank last."""
    leading_labels = {*result.selected, *result.tentative}
    rejected_labels = [label for label in result.table.index if label not in leading_labels]
    ranks = {label: rank for rank, label in enumerate(rejected_labels, _FIRST_REJECTED_RANK)}
    ranks |= dict.fromkeys(result.tentative, _TENTATIVE_RANK)
    ranks |= dict.fromkeys(result.selected, _SELECTED_RANK)
    last_rank = _FIRST_REJECTED_RANK + len(rejected_labels)
    return np.array([ranks.get(label, last_rank) for label in labels])


def _is_frame(X: Table) -> TypeIs[Frame]:
    return isinstance(X, pd.DataFrame) or is_polars(X)


def _is_default_value(name: str, value: object) -> bool:
    default = OPTIONS[name].default
    return isinstance(value, type(default)) and value == default


def _strip_target_labels(y: ArrayLike) -> object:
    """Like `_strip_labels`, but several targets keep their names and dtypes."""
    if isinstance(y, pd.DataFrame) or is_polars(y):
        frame = convert_to_pandas(copy_table(y))
        if frame.shape[1] > 1:
            return {name: column.array for name, column in frame.items()}
    return y if sparse.issparse(y) else _strip_labels(y)


def _strip_labels(values: ArrayLike) -> object:
    """Drop the index and the name, so that rows align by position and no column is excluded."""
    if isinstance(values, pd.Series):
        return values.array
    return values if isinstance(values, list) else np.asarray(values)


@document_options()
class Selector(_create_parameter_base(OPTIONS), _BaseSelector):
    """A scikit-learn feature selector for every selection method.

    An option that the method does not support is an error, unless it has its default value.

    Parameters
    ----------
    {options}
    {encoded}

    Attributes
    ----------
    support_ : array of bool
        The mask of selected columns.
    support_weak_ : array of bool
        The mask of tentative columns that are not selected.
    ranking_ : array of int
        1 for selected columns, 2 for tentative columns, and 3 or more for the others.
    result_ : Result
        The selection result, without the training rows.

    Examples
    --------
    >>> from nbboruta import Selector
    >>> from sklearn.datasets import load_iris
    >>> Selector(method="f-test", k=2).fit(*load_iris(return_X_y=True)).get_support().tolist()
    [False, False, True, True]
    """


@document_options(unrestricted=OPTIONS)
class BorutaSelector(_create_method_parameter_base("boruta"), _BaseSelector):
    """`Selector(method="boruta")`, with only that method's options and the same attributes.

    Parameters
    ----------
    {options}
    {encoded}

    References
    ----------
    .. [1] Kursa and Rudnicki (2010). Feature Selection with the Boruta Package. Journal of
           Statistical Software 36(11).

    Examples
    --------
    >>> from nbboruta import BorutaSelector
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(500, 12, n_redundant=1, shuffle=False, random_state=1)
    >>> BorutaSelector().fit(X, y).get_support(indices=True).tolist()
    [0, 1, 2]
    """

    method = "boruta"


@document_options(unrestricted=OPTIONS)
class PowerShapSelector(_create_method_parameter_base("powershap"), _BaseSelector):
    """`Selector(method="powershap")`, with only that method's options and the same attributes.

    Parameters
    ----------
    {options}
    {encoded}

    References
    ----------
    .. [1] Verhaeghe, Van Der Donckt, Ongenae and Van Hoecke (2022). Powershap: A Power-full
           Shapley Feature Selection Method. ECML PKDD.

    Examples
    --------
    >>> from nbboruta import PowerShapSelector
    >>> from sklearn.datasets import load_iris
    >>> PowerShapSelector().fit(*load_iris(return_X_y=True)).support_[2:].tolist()
    [True, True]
    """

    method = "powershap"
