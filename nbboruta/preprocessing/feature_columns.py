"""Decide which parsed columns become features of the problem, and report on the columns."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_list, format_value
from nbboruta.preprocessing.column_order import compute_canonical_column_order
from nbboruta.preprocessing.diagnostics.column_checks import find_column_issues
from nbboruta.preprocessing.diagnostics.time_proxies import TIME_PROXY_NOTE, find_time_proxies
from nbboruta.preprocessing.parsing.distinct_values import EXAMPLE_COUNT, ParsedColumn


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """Links the table's columns to the problem's features. Keys are column indices in `frame`."""

    frame: pd.DataFrame
    labels: list[Hashable]
    parsed_columns: dict[int, ParsedColumn]  # every candidate, including the skipped ones
    feature_indices: dict[int, int]  # the index in the problem, in ascending order of it


def add_features(
    problem: Problem,
    frame: pd.DataFrame,
    parsed_columns: dict[int, ParsedColumn],
    required_indices: set[int],
    keep_constants: bool,
) -> tuple[Problem, FeatureColumns]:
    """Add the usable columns to `problem` in canonical order, and note each column's issue.

    A column in `required_indices` is never skipped as an integer identifier.
    """
    labels: list[Hashable] = list(frame.columns.tolist())
    problem, column_indices = _add_encoded_columns(problem, parsed_columns)
    feature_labels = [labels[index] for index in column_indices]
    numeric_indices = {
        feature_index
        for feature_index, index in enumerate(column_indices)
        if parsed_columns[index].kind == "number" and index not in required_indices
    }
    issues = find_column_issues(problem, feature_labels, numeric_indices)

    parsed_columns = dict(parsed_columns)
    skipped_indices = set()
    for feature_index, issue in issues.items():
        if keep_constants and issue.code == "constant":
            continue
        index = column_indices[feature_index]
        parsed_columns[index] = replace(
            parsed_columns[index],
            note=issue.note,
            note_code=issue.code,
            severity=issue.severity,
            is_actionable=not issue.is_skipped,
        )
        if issue.is_skipped:
            skipped_indices.add(feature_index)

    order = compute_canonical_column_order(problem, feature_labels)
    order = [feature_index for feature_index in order if feature_index not in skipped_indices]
    if not order:
        reasons = "; ".join(
            f"{format_value(labels[index])}: {parsed.note}"
            for index, parsed in islice(parsed_columns.items(), EXAMPLE_COUNT)
        )
        raise InputError(
            f"No column is usable as a feature ({reasons or 'the table has no candidate column'}). "
            "Check how the table was read, and what is excluded."
        )
    ordered_indices = [column_indices[feature_index] for feature_index in order]
    feature_indices = {index: feature_index for feature_index, index in enumerate(ordered_indices)}
    features = FeatureColumns(frame, labels, parsed_columns, feature_indices)
    return problem.select_columns(order), features


def annotate_time_proxies(problem: Problem, features: FeatureColumns) -> FeatureColumns:
    """Note the features that are almost a function of the time. An existing warning stays."""
    proxy_indices = set(find_time_proxies(problem))
    if not proxy_indices:
        return features
    parsed_columns = dict(features.parsed_columns)
    for index, feature_index in features.feature_indices.items():
        parsed = parsed_columns[index]
        # The calendar parts of a timestamp are not confounded with a trend.
        if (
            feature_index in proxy_indices
            and parsed.severity == "info"
            and not parsed.derived_block
        ):
            parsed_columns[index] = replace(
                parsed, note=TIME_PROXY_NOTE, note_code="time_trend", is_actionable=True
            )
    return replace(features, parsed_columns=parsed_columns)


def _add_encoded_columns(
    problem: Problem, parsed_columns: dict[int, ParsedColumn]
) -> tuple[Problem, list[int]]:
    """Return the problem with every column that has an encoder, and their column indices."""
    column_indices, columns, level_counts, blocks = [], [], [], {}
    for index, parsed in parsed_columns.items():
        if parsed.encoder is not None and parsed.values is not None:
            if parsed.derived_block is not None:
                blocks[len(columns)] = parsed.derived_block
            column_indices.append(index)
            columns.append(parsed.values)
            level_counts.append(len(parsed.encoder.levels) if parsed.kind == "category" else 0)
    problem = replace(problem, columns=tuple(columns), level_counts=np.array(level_counts, int))
    return replace(problem, derived_blocks=blocks), column_indices


def collect_column_diagnostics(features: FeatureColumns) -> Iterator[Diagnostic]:
    """Yield one diagnostic for each set of skipped or actionable columns with an equal note."""
    labels_by_note = defaultdict(list)
    for index, parsed in features.parsed_columns.items():
        is_skipped = index not in features.feature_indices
        if is_skipped or parsed.is_actionable:
            key = (parsed.note_code, parsed.severity, is_skipped, parsed.note)
            labels_by_note[key].append(features.labels[index])
    for (code, severity, is_skipped, note), labels in labels_by_note.items():
        prefix = "Skipped " if is_skipped else ""
        yield Diagnostic(code, severity, tuple(labels), f"{prefix}{format_list(labels)}: {note}.")
