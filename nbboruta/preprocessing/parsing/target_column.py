"""Parse the target column, and infer whether the task is classification or regression."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nbboruta.data.encoders import unwrap_dtype
from nbboruta.data.target import ClassificationTarget, RegressionTarget, Target
from nbboruta.data.text_parsing import convert_to_text
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_value
from nbboruta.preprocessing.parsing.columns import parse_column
from nbboruta.preprocessing.parsing.distinct_values import (
    MAX_DISTINCT_FRACTION,
    ParsedColumn,
    count_codes,
    describe_merged_labels,
    find_canonical_labels,
    has_merged_labels,
    sum_counts_by_label,
)
from nbboruta.preprocessing.parsing.row_metadata import format_examples, format_first_invalid

_MAX_MAGNITUDE = 1e150  # its square must not overflow float64
_MIN_ROWS_PER_REPORTED_CLASS = 5  # with fewer on average, integers are unlikely to be labels

# Integers are inferred to be class codes if they are a short, dense range that starts near zero.
_MAX_FIRST_CODE = 2  # in absolute value: codes start at 0 or 1, and a centered scale at -2
_MAX_CODE_RANGE = 30
_MAX_RANGE_PER_CODE = 1.5  # a few codes of the range may be absent
_MIN_ROWS_PER_CODE = 3
# Count data differ from codes by their tail: the largest value is rare, and about the rarest.
_MIN_TAIL_TEST_VALUES = 5  # fewer distinct values cannot show a tail
_MIN_MODE_TO_TAIL_RATIO = 8
_TAIL_TOLERANCE_ROWS = 3  # for the sampling error of small frequencies


@dataclass(frozen=True)
class ParsedTarget:
    target: Target  # for the rows in `row_indices`
    row_indices: np.ndarray  # of the rows whose target is not missing
    diagnostics: tuple[Diagnostic, ...] = ()


def parse_target(column: pd.Series, task: str) -> ParsedTarget:
    """Parse a classification or regression target. `task="auto"` infers which from the values."""
    subject = describe_target(column.name)
    parsed = _parse_by_kind(unwrap_dtype(column), task)
    row_count, class_count = len(parsed.row_indices), parsed.target.n_classes
    if not row_count:
        raise InputError(f"{subject} is missing in every row. Choose another column.")
    if class_count > max(MAX_DISTINCT_FRACTION * row_count, 2):
        raise InputError(
            f"{subject} has {class_count:,} classes in {row_count:,} rows, too many to learn. "
            'Choose another column, or pass task="regression" if the values are numeric.'
        )
    return parsed


def describe_target(label: Hashable) -> str:
    """Return the subject of a message about the target."""
    return "The target" if label is None else f"The target {format_value(label)}"


def _parse_by_kind(column: pd.Series, task: str) -> ParsedTarget:
    subject = describe_target(column.name)
    parsed = parse_column(column)
    if parsed.values is None or parsed.is_categorical_fallback:
        if task == "classification" and parsed.is_actionable:
            return _parse_classes(column)
        message = f"{subject} holds {parsed.note}. A target must hold class labels or numbers."
        if parsed.is_actionable:
            message += ' If these are class labels, pass task="classification".'
        raise InputError(message)
    if parsed.kind in ("category", "ordered") and task != "regression":
        return _parse_classes(column)
    if parsed.kind != "category":
        return _parse_numeric_target(column, parsed, np.asarray(parsed.values), task)
    if not pd.api.types.is_numeric_dtype(np.asarray(column.dropna())):
        raise InputError(
            f"{subject} holds text, such as {format_examples(column)}, but "
            'task="regression" requires numbers. Remove task.'
        )
    return _parse_numeric_target(column, parsed, np.asarray(column, dtype=float), task)


def _parse_numeric_target(
    column: pd.Series, parsed: ParsedColumn, values: np.ndarray, task: str
) -> ParsedTarget:
    subject = describe_target(column.name)
    values = np.asarray(values, dtype=float)
    is_invalid = np.abs(values) > _MAX_MAGNITUDE
    if is_invalid.any():
        raise InputError(
            f"{subject} must not be infinite or exceed {_MAX_MAGNITUDE:g} in magnitude; got "
            f"{format_first_invalid(values, is_invalid)}. Replace or drop those rows."
        )
    if parsed.kind != "number":  # dates and durations are never classes
        task = "regression"
    is_present = ~np.isnan(values)
    present_values = values[is_present]

    if task == "regression" or (task == "auto" and not _has_class_codes(present_values)):
        target = RegressionTarget(values=present_values, name=column.name)
        diagnostics = _detect_integer_target(column, target.values) if task == "auto" else ()
        result = ParsedTarget(target, np.flatnonzero(is_present), diagnostics)
    elif parsed.encoder and parsed.encoder.unit:
        return _parse_classes(column.where(is_present))  # the label "36 months" keeps its unit
    elif column.dtype.kind in "biu":
        result = _parse_classes(column)
    else:
        result = _parse_classes(pd.Series(values, name=column.name))

    if parsed.is_actionable:
        diagnostic = _make_diagnostic(parsed.note_code, column, f"{subject} holds {parsed.note}.")
        result = replace(result, diagnostics=(diagnostic, *result.diagnostics))
    return result


def _has_class_codes(values: np.ndarray) -> bool:
    """Whether the values are binary, or a short range of small integers that are not counts."""
    uniques, counts = np.unique(values, return_counts=True)
    if len(uniques) <= 2:
        return True
    max_range = min(_MAX_RANGE_PER_CODE * len(uniques), _MAX_CODE_RANGE)
    if abs(uniques[0]) > _MAX_FIRST_CODE or np.ptp(uniques) >= max_range:
        return False
    if (uniques % 1).any() or _MIN_ROWS_PER_CODE * len(uniques) > len(values):
        return False
    return len(uniques) < _MIN_TAIL_TEST_VALUES or not _has_decaying_tail(counts)


def _has_decaying_tail(counts: np.ndarray) -> bool:
    tail = counts[counts.argmax() :]
    is_rare = _MIN_MODE_TO_TAIL_RATIO * tail[-1] < tail[0]
    return bool(is_rare and tail[-1] <= tail.min() + _TAIL_TOLERANCE_ROWS)


def _detect_integer_target(column: pd.Series, values: np.ndarray) -> tuple[Diagnostic, ...]:
    """Report a regression target of repeated integers, whose task is ambiguous."""
    if (values % 1).any():
        return ()
    distinct_count = len(pd.unique(values))
    if distinct_count * _MIN_ROWS_PER_REPORTED_CLASS > len(values):
        return ()
    message = (
        f"{describe_target(column.name)} has {distinct_count:,} distinct integers, and the task "
        'was inferred as regression. If they are class labels, pass task="classification".'
    )
    return (_make_diagnostic("integer_target", column, message),)


def _parse_classes(column: pd.Series) -> ParsedTarget:
    """Encode the classes in sorted order, with labels that scikit-learn accepts."""
    codes, uniques = pd.factorize(column)
    labels = pd.Series(list(uniques))
    diagnostics: tuple[Diagnostic, ...] = ()
    if labels.dtype.kind == "f" and not (labels % 1).any():
        labels = labels.astype(int)
    if labels.dtype.kind not in "biu":
        labels = convert_to_text(labels).replace("", None)
        counts = pd.Series(count_codes(codes, len(labels))).groupby(labels).sum()
        canonical = find_canonical_labels(sum_counts_by_label(counts.index, map(int, counts)))
        if canonical is not None and has_merged_labels(canonical):
            labels = labels.map(canonical)
            message = f"{describe_target(column.name)}: {describe_merged_labels(canonical)}."
            diagnostics = (_make_diagnostic("merged_levels", column, message),)
    class_by_code, class_labels = pd.factorize(labels, sort=True)
    classes = np.append(class_by_code, -1)[codes]
    row_indices = np.flatnonzero(classes >= 0)
    target = ClassificationTarget(
        values=classes[row_indices], class_labels=class_labels, name=column.name
    )
    return ParsedTarget(target, row_indices, diagnostics)


def _make_diagnostic(code: str, column: pd.Series, message: str) -> Diagnostic:
    labels = () if column.name is None else (column.name,)
    return Diagnostic(code, "info", labels, message)
