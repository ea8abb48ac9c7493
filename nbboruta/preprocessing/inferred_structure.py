"""Run the detectors of row dependence, apply their findings to the problem, and report them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import find_rare_columns
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_list, format_value
from nbboruta.preprocessing.diagnostics.row_dependence import (
    MIN_DISTINCT_VALUES,
    StructureCandidate,
    StructureFinding,
    detect_contiguous_groups,
    detect_groups,
    detect_time,
    sort_by_time,
)
from nbboruta.preprocessing.feature_columns import FeatureColumns
from nbboruta.preprocessing.parsing.row_metadata import parse_groups

INDEPENDENT_ROWS_REMEDY = 'If every row is an independent observation, pass rows="independent".'
_MIN_ROWS = 40  # the detectors have no power below this
_PREVIEW_ROWS = 64  # enough to show a column's format
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|nr|pid|subject|subj|patient|participant|person|individual|user"
    r"|customer|client|account|household|student|animal|device|session|store|firm)"
    r"([\W_]?(id|no|nr|num|number|code|name))?\W*$)|[a-z]I[dD]$"
)


def infer_row_structure(
    problem: Problem, features: FeatureColumns
) -> tuple[Problem, list[Diagnostic]]:
    """Add the groups and time that the detectors find, unless the user has declared them."""
    if problem.n_rows < _MIN_ROWS:
        return problem, []
    is_rare = find_rare_columns(problem.columns)
    if not is_rare.any():
        return _run_detectors(problem, features)
    # The detectors read dense samples of the rows.
    sampled_indices = np.flatnonzero(~is_rare)
    sample_indices = (np.cumsum(~is_rare) - 1).tolist()
    feature_indices = {
        index: sample_indices[feature_index]
        for index, feature_index in features.feature_indices.items()
        if not is_rare[feature_index]
    }
    structured, diagnostics = _run_detectors(
        problem.select_columns(sampled_indices), replace(features, feature_indices=feature_indices)
    )
    defines_groups = None
    if structured.defines_groups is not None:
        group_indices = sampled_indices[structured.defines_groups]
        defines_groups = np.isin(np.arange(problem.n_columns), group_indices)
    restored = replace(
        structured,
        columns=problem.columns,
        level_counts=problem.level_counts,
        family_ids=problem.family_ids,
        defines_groups=defines_groups,
    )
    return restored, diagnostics


def _run_detectors(problem: Problem, features: FeatureColumns) -> tuple[Problem, list[Diagnostic]]:
    candidates = _list_candidates(problem, features)
    dates = [column for column in candidates if column.kind == "date"]
    nominals = [
        column for column in candidates if column.kind == "category" or column.is_identifier
    ]
    numbers = [
        column for column in candidates if column.kind == "number" and not column.is_identifier
    ]

    group_findings: list[StructureFinding] = []
    if problem.groups is None:
        group_findings = detect_groups(problem, nominals)
    groups = _get_conclusive(group_findings)
    if problem.groups is None and problem.time is None and groups is None:
        groups = detect_contiguous_groups(problem)
    problem = _apply_groups(problem, groups)
    time = detect_time(problem, dates) if problem.time is None else None
    # In a time series any slowly varying integer column resembles groups, so test these last.
    if not problem.has_dependent_rows and not (time and time.is_conclusive):
        groups = _get_conclusive(detect_groups(problem, numbers))
        problem = _apply_groups(problem, groups)

    diagnostics = []
    if groups:
        diagnostics.append(_report_groups(groups))
    elif group_findings:
        diagnostics.append(_report_possible_groups(group_findings))
    if time and time.is_conclusive:
        inferred = problem.inferred | {"time"}
        problem = sort_by_time(replace(problem, time=time.values, inferred=inferred))
        diagnostics.append(_report_time(time))
    elif time and not problem.has_dependent_rows:
        diagnostics.append(_report_possible_time())
    return problem, diagnostics


def remove_inferred_structure(problem: Problem) -> Problem:
    """Keep only the declared groups and time, as `rows="independent"` does."""
    declared = replace(
        problem,
        groups=None if "groups" in problem.inferred else problem.groups,
        time=None if "time" in problem.inferred else problem.time,
        inferred=frozenset(),
        defines_groups=None,
    )
    if declared.time is not None:
        return declared
    return declared.take_rows(np.argsort(declared.row_indices))


def _get_conclusive(findings: Sequence[StructureFinding]) -> StructureFinding | None:
    return next((finding for finding in findings if finding.is_conclusive), None)


def _apply_groups(problem: Problem, finding: StructureFinding | None) -> Problem:
    if finding is None:
        return problem
    feature_index = finding.column.feature_index if finding.column else None
    return replace(
        problem,
        groups=finding.values,
        inferred=problem.inferred | {"groups"},
        defines_groups=np.arange(problem.n_columns) == feature_index,
    )


def _list_candidates(problem: Problem, features: FeatureColumns) -> list[StructureCandidate]:
    is_integer_code = _screen_integer_codes(problem)
    given_indices = set(problem.given_indices.tolist())
    candidates = []
    for index, parsed in features.parsed_columns.items():
        label, values = features.labels[index], parsed.values
        feature_index = features.feature_indices.get(index)
        if feature_index in given_indices:  # the user has declared how to adjust for it
            continue
        is_identifier = bool(_IDENTIFIER_NAME.search(str(label)))
        is_unique_text = parsed.encoder is None and parsed.note_code == "identifier"
        if parsed.kind == "category" or is_unique_text:
            kind, column = "category", features.frame.iloc[:, index]
            is_identifier = is_identifier or _has_numbered_levels(column)
            if is_unique_text and not is_identifier:  # free text
                continue
            if values is None or (parsed.encoder and parsed.encoder.has_pooled_level):
                values = parse_groups(column)
        elif values is None or feature_index is None:
            continue
        elif parsed.kind == "number" and (is_identifier or is_integer_code[feature_index]):
            kind = "number"
        elif parsed.kind == "date" and np.isfinite(values[problem.row_indices]).all():
            kind, is_identifier = "date", False
        else:
            continue
        values = np.asarray(values)
        candidates.append(StructureCandidate(label, kind, values, feature_index, is_identifier))
    # Sort in feature order, so that the table's column order cannot break a tie.
    return sorted(candidates, key=lambda candidate: candidate.feature_index or 0)


def _screen_integer_codes(problem: Problem) -> list[bool]:
    """For each feature, whether a sample of it holds only integers, with many distinct values."""
    rows = np.random.default_rng(0).choice(problem.n_rows, _PREVIEW_ROWS)
    preview = np.sort(problem.take_rows(rows).stack_columns(), axis=1)
    is_integer = (preview == np.round(preview)).all(axis=1)
    change_counts = np.count_nonzero(preview[:, 1:] > preview[:, :-1], axis=1)
    return (is_integer & (change_counts >= MIN_DISTINCT_VALUES)).tolist()


def _has_numbered_levels(column: pd.Series) -> bool:
    """Whether the levels are one prefix and a number, as P01 and P02 are."""
    rows = np.random.default_rng(0).choice(len(column), _PREVIEW_ROWS)
    levels = set(map(str, column.array[rows].dropna().tolist()))
    prefixes = {level.rstrip("0123456789") for level in levels}
    return len(levels) > len(prefixes) == 1 and prefixes != {""}


def _report_groups(finding: StructureFinding) -> Diagnostic:
    if finding.column is None:
        message = (
            "Runs of adjacent rows are similar, so each run was treated as a group of repeated "
            f"measures. If a column identifies them, pass it as groups. {INDEPENDENT_ROWS_REMEDY}"
        )
        return Diagnostic("inferred_groups", "info", (), message)
    name = format_value(finding.column.label)
    message = (
        f"Rows with the same {name} are similar, so they were treated as repeated measures. If the "
        f"model must predict for new values of {name}, pass groups={name}. "
        f"{INDEPENDENT_ROWS_REMEDY}"
    )
    return Diagnostic("inferred_groups", "info", (finding.column.label,), message)


def _report_possible_groups(findings: Sequence[StructureFinding]) -> Diagnostic:
    labels = tuple(finding.column.label for finding in findings if finding.column)
    message = (
        f"Rows are similar within the levels of {format_list(labels)}. That is normal for an "
        "ordinary category, and they were not treated as groups. If each level is one subject "
        f"with repeated measures, pass groups={format_value(labels[0])}."
    )
    return Diagnostic("possible_groups", "info", labels, message)


def _report_time(finding: StructureFinding) -> Diagnostic:
    labels = (finding.column.label,) if finding.column else ()
    order = f"the order of {format_value(labels[0])}" if labels else "row order"
    message = (
        f"Adjacent rows are similar, so they were treated as a time series in {order}. "
        f"{INDEPENDENT_ROWS_REMEDY}"
    )
    return Diagnostic("inferred_time", "info", labels, message)


def _report_possible_time() -> Diagnostic:
    message = (
        "Adjacent rows are more similar than the table's sorting explains, but were treated as "
        "independent. If they are a time series or repeated measures, pass time or groups."
    )
    return Diagnostic("possible_time", "info", (), message)
