"""Parse the options that have a value for each row: `groups`, `time`, `weights` and `counts`."""

import numpy as np
import pandas as pd

from nbboruta.data.encoders import MAX_EXACT_FLOAT_INTEGER, ColumnEncoder, unwrap_dtype
from nbboruta.errors import InputError, format_count, format_list, format_value
from nbboruta.preprocessing.parsing.columns import parse_column
from nbboruta.preprocessing.parsing.distinct_values import EXAMPLE_COUNT


def parse_groups(column: pd.Series) -> np.ndarray:
    """Return each row's group code as a float, with NaN for a missing value."""
    try:
        codes = pd.factorize(unwrap_dtype(column))[0]
    except TypeError:
        raise InputError(
            f"{_describe_column(column, 'groups')} must hold scalar labels; got nested values. "
            "Convert them to strings or numbers."
        ) from None
    return np.where(codes < 0, np.nan, codes)


def parse_time(column: pd.Series) -> np.ndarray:
    return parse_time_column(column)[0]


def parse_time_column(column: pd.Series) -> tuple[np.ndarray, ColumnEncoder]:
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
        column = column.astype(object)  # its levels may be dates
    parsed = parse_column(column)
    encoder = parsed.encoder
    # `values` is None for dates whose day and month could be swapped.
    if parsed.values is None or encoder is None or encoder.kind == "category" or encoder.unit:
        raise InputError(
            f"{_describe_column(column, 'time')} must hold numbers, or dates in one unambiguous "
            f"format; got {format_examples(column)}. "
            "Convert it first, as with pd.to_datetime(..., format=...)."
        )
    return np.array(parsed.values, float), encoder


def parse_weights(column: pd.Series, option_name: str = "weights") -> np.ndarray:
    subject = _describe_column(column, option_name)
    parsed = parse_column(column)
    if parsed.encoder is None or parsed.values is None or parsed.encoder.kind != "number":
        raise InputError(
            f"{subject} must hold numbers; got {format_examples(column)}. "
            "Convert it first, as with pd.to_numeric."
        )
    weights = np.array(parsed.values, float) + parsed.encoder.offset
    is_invalid = (weights < 0) | np.isinf(weights)
    if is_invalid.any():
        raise InputError(
            f"{subject} must be finite and non-negative; got "
            f"{format_first_invalid(weights, is_invalid)}. Replace or drop those rows."
        )
    if not (weights > 0).any():
        raise InputError(f"{subject} must have a value above zero; all are zero or missing.")
    return weights


def parse_counts(column: pd.Series) -> np.ndarray:
    counts = parse_weights(column, "counts")
    is_fractional = counts % 1 > 0
    if is_fractional.any():
        raise InputError(
            f"{_describe_column(column, 'counts')} must hold whole numbers of observations; got "
            f"{format_first_invalid(counts, is_fractional)}. Pass sample weights as weights."
        )
    is_inexact = counts > MAX_EXACT_FLOAT_INTEGER
    if is_inexact.any():
        raise InputError(
            f"{_describe_column(column, 'counts')} exceeds the limit of 2**53 for a row; got "
            f"{format_first_invalid(counts, is_inexact)}."
        )
    return counts


def check_no_missing_values(values: np.ndarray, column: pd.Series, option_name: str) -> None:
    if missing_count := int(np.isnan(values).sum()):
        raise InputError(
            f"{_describe_column(column, option_name)} is missing in "
            f"{format_count(missing_count, 'row')}. Fill or drop them."
        )


def format_examples(column: pd.Series) -> str:
    return format_list(column.dropna().head(EXAMPLE_COUNT).tolist()) or "only missing values"


def format_first_invalid(values: np.ndarray, is_invalid: np.ndarray) -> str:
    row_index = np.argmax(is_invalid)
    return f"{format_value(values[row_index])} at row {row_index}"


def _describe_column(column: pd.Series, option_name: str) -> str:
    if column.name is None:
        return f"The {option_name} column"
    return f"The {option_name} column {format_value(column.name)}"


ROW_METADATA_PARSERS = {
    "groups": parse_groups,
    "time": parse_time,
    "weights": parse_weights,
    "counts": parse_counts,
}
