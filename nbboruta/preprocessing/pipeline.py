"""Convert the user's table, target and options to a `Dataset`, one stage at a time."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from nbboruta.data.dataset import CandidateColumn, Dataset, Schema
from nbboruta.data.frames import (
    LabelIndex,
    convert_to_pandas,
    copy_table,
    count_sparse_columns,
    densify_frame,
)
from nbboruta.data.memory_checks import check_forest_memory
from nbboruta.data.original_columns import OriginalColumns
from nbboruta.data.problem import Problem
from nbboruta.data.storage.remote_array import find_remote_indices
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_count
from nbboruta.options.definition import Options
from nbboruta.preprocessing.column_roles import (
    ColumnLists,
    RoleColumns,
    resolve_column_lists,
    resolve_role_columns,
)
from nbboruta.preprocessing.diagnostics.row_dependence import MIN_GROUP_COUNT
from nbboruta.preprocessing.diagnostics.synthetic_rows import check_no_synthetic_rows
from nbboruta.preprocessing.diagnostics.usage_hints import detect_frequency_weights
from nbboruta.preprocessing.families import assign_family_ids, resolve_families
from nbboruta.preprocessing.feature_columns import (
    FeatureColumns,
    add_features,
    annotate_time_proxies,
    collect_column_diagnostics,
)
from nbboruta.preprocessing.features.extraction import (
    add_time_candidate,
    attach_extractors,
    derive_features,
)
from nbboruta.preprocessing.inferred_structure import infer_row_structure
from nbboruta.preprocessing.kept_columns import add_missing_encoders
from nbboruta.preprocessing.parsing.columns import parse_columns
from nbboruta.preprocessing.parsing.multiple_targets import parse_multiple_targets
from nbboruta.preprocessing.parsing.survival_columns import parse_survival_target
from nbboruta.preprocessing.parsing.target_column import (
    ParsedTarget,
    describe_target,
    parse_target,
)
from nbboruta.preprocessing.row_structure import (
    apply_declared_structure,
    merge_duplicate_rows,
    neutralize_sorting,
)
from nbboruta.preprocessing.sources.csv_diagnostics import check_separator_and_header
from nbboruta.preprocessing.sources.loading import LoadedTable, load_table
from nbboruta.preprocessing.sources.summary_rows import find_summary_rows
from nbboruta.protocols import Frame, Table
from nbboruta.runtime.limits import (
    check_available_memory,
    check_table_size,
    estimate_fast_rule_bytes,
)

MIN_ROW_COUNT = 5  # with fewer, no model can be fitted and scored
_MIN_FAST_RULE_ROWS = 8  # with fewer, the permutation test has too few distinct permutations


def prepare_dataset(
    table: Table | LoadedTable, target: object, options: Options, for_evaluation: bool = False
) -> Dataset:
    """Parse and validate `table`. `target` is a label, an array with a value per row, or None.

    `for_evaluation` checks the rows for duplicates and dependence even if the method does not
    need it, as cross-validation does.
    """
    # Source: the table, and the columns that describe its rows.
    table, source = load_table(table, [options], target=target), None
    if isinstance(table, LoadedTable):
        table, source = table.frame, table.source
    table_copy, frame = _copy_and_convert_table(table, options)
    labels = LabelIndex(frame.columns)
    check_separator_and_header(frame, labels, target)
    roles = resolve_role_columns(frame, labels, target, options)
    summary = find_summary_rows(frame, roles.targets)
    if summary.row_count < len(frame):
        frame, roles = frame.iloc[: summary.row_count], roles.truncate_rows(summary.row_count)

    # Target and declared row structure.
    parsed_target = _parse_target(roles, options)
    problem, labeled_rows, diagnostics = apply_declared_structure(
        summary.row_count,
        summary.empty_row_indices,
        parsed_target,
        roles.row_metadata,
        _supports_weights(options),
    )
    diagnostics += summary.diagnostics
    column_lists = resolve_column_lists(labels, options)
    _check_sample_size(problem, options.is_fast_rule)
    _check_row_variation(problem)

    # Features and their families.
    problem, features = _build_features(problem, frame, roles, column_lists, options)
    family_names = resolve_families(
        options.families, labels, features.parsed_columns.keys() - column_lists.given
    )
    if column_lists.given or family_names:
        problem = assign_family_ids(problem, features, column_lists.given, family_names)
    check_forest_memory(problem, options.model)

    # Inferred row structure, which only matters with a target.
    if parsed_target and (for_evaluation or options.method_spec.null_feature_kind):
        problem, repetition_diagnostics = _resolve_repeated_rows(problem, options)
        diagnostics += repetition_diagnostics
    if parsed_target and (for_evaluation or options.method_spec.has_option("rows")):
        problem, dependence_diagnostics = _resolve_row_dependence(problem, features, options)
        diagnostics = dependence_diagnostics + diagnostics

    # Schema: all that a result keeps without the rows.
    features = annotate_time_proxies(problem, features)
    diagnostics += collect_column_diagnostics(features)
    schema = _build_schema(problem, features, roles, family_names, diagnostics)
    schema = attach_extractors(schema, problem, options.fdr or options.error_rate)
    if column_lists.keep:
        schema = add_missing_encoders(schema, frame, options.keep)
    problem = _attach_original_columns(problem, features)
    labeled_target = parsed_target.target if parsed_target else None
    return Dataset(table_copy, schema, problem, labeled_target, labeled_rows, source=source)


def _copy_and_convert_table(table: Table, options: Options) -> tuple[Frame, pd.DataFrame]:
    """Return a copy of `table` in its own library, and a pandas view of that copy."""
    table_copy = copy_table(table)
    # pandas and polars frames have `shape`, but narwhals' protocol does not declare it.
    row_count, column_count = table_copy.shape  # ty: ignore[missing-union-attribute]
    check_table_size(row_count, column_count)
    frame = convert_to_pandas(table_copy)
    if not _supports_sparse_columns(options):
        frame = densify_frame(frame)
    if options.is_fast_rule:  # before parsing, which is slow on a large table
        sparse_count = count_sparse_columns(frame)
        dense_count = max(column_count - sparse_count - len(options.exclude), 0)
        required_bytes = estimate_fast_rule_bytes(
            row_count,
            dense_count,
            sparse_column_count=sparse_count,
            remote_column_count=len(find_remote_indices(frame)),
        )
        check_available_memory(required_bytes, "This run")
    if not row_count:
        raise InputError("The table has no rows. Check the steps that produced it.")
    return table_copy, frame


def _parse_target(roles: RoleColumns, options: Options) -> ParsedTarget | None:
    if not roles.targets:
        return None
    if len(roles.targets) > 1:
        return parse_multiple_targets(roles.targets, options.task)
    if roles.event is not None or options.task == "survival":
        return parse_survival_target(roles.targets[0], roles.event, options.task)
    return parse_target(roles.targets[0], options.task)


def _check_sample_size(problem: Problem, is_fast_rule: bool) -> None:
    min_row_count = _MIN_FAST_RULE_ROWS if is_fast_rule else MIN_ROW_COUNT
    if problem.n_rows >= min_row_count:
        return
    alternative = f' or, from {MIN_ROW_COUNT} rows, rule="classic"' if is_fast_rule else ""
    raise InputError(
        f"Too few rows: at least {min_row_count} with a target are needed; got "
        f"{format_count(problem.n_rows, 'sample')}. Use more rows{alternative}."
    )


def _check_row_variation(problem: Problem) -> None:
    """Raise `InputError` unless the target, `time` and `groups` have enough distinct values."""
    if problem.has_target and problem.target.is_constant:
        raise InputError(
            f"{describe_target(problem.target.name)} is constant: it has one class or value in "
            "all the rows that are used. Choose another column or other rows."
        )
    if problem.time is not None:
        if len(np.unique(problem.time)) < 2:
            raise InputError(
                "The time is the same in every row. Remove time or name another column."
            )
    elif problem.groups is not None:
        group_count = len(np.unique(problem.groups))
        if group_count < MIN_GROUP_COUNT:
            raise InputError(
                f"groups must define at least {MIN_GROUP_COUNT} groups; got "
                f"{format_count(group_count, 'group')}. Remove groups or name a finer column."
            )


def _build_features(
    problem: Problem,
    frame: pd.DataFrame,
    roles: RoleColumns,
    column_lists: ColumnLists,
    options: Options,
) -> tuple[Problem, FeatureColumns]:
    ignored_indices = column_lists.exclude.union(roles.column_indices)
    parsed_columns = parse_columns(frame, ignored_indices, column_lists.categorical)
    parsed_columns = derive_features(
        frame,
        parsed_columns,
        column_lists.categorical,
        problem.row_indices,
        options.derived_features,
    )
    parsed_columns = add_time_candidate(
        frame, parsed_columns, column_lists.exclude, problem.row_indices, options
    )
    return add_features(
        problem,
        frame,
        parsed_columns,
        required_indices=column_lists.keep | column_lists.given,
        keep_constants=options.method_spec.is_variance_filter,
    )


def _resolve_repeated_rows(problem: Problem, options: Options) -> tuple[Problem, list[Diagnostic]]:
    """Merge duplicate rows, reject oversampled ones, and report weights that may be counts."""
    if options.counts is not None:  # the user has declared the repetitions
        return problem, []
    diagnostics: list[Diagnostic] = []
    if options.rows == "auto":
        problem, diagnostics = merge_duplicate_rows(problem)
        check_no_synthetic_rows(problem)
    return problem, diagnostics + detect_frequency_weights(problem)


def _resolve_row_dependence(
    problem: Problem, features: FeatureColumns, options: Options
) -> tuple[Problem, list[Diagnostic]]:
    diagnostics: list[Diagnostic] = []
    # The published rules assume independent rows unless the user declares otherwise.
    if options.rows == "auto" and options.counts is None and options.rule == "fast":
        problem, diagnostics = infer_row_structure(problem, features)
    return neutralize_sorting(problem), diagnostics


def _build_schema(
    problem: Problem,
    features: FeatureColumns,
    roles: RoleColumns,
    family_names: Mapping[int, Hashable],
    diagnostics: list[Diagnostic],
) -> Schema:
    candidates = tuple(
        CandidateColumn(
            label=features.labels[index],
            encoder=parsed.encoder,
            feature_index=features.feature_indices.get(index),
            note=parsed.note,
            family=family_names.get(index),
            note_code=parsed.note_code,
        )
        for index, parsed in features.parsed_columns.items()
    )
    target = problem.optional_target
    return Schema(
        candidates=candidates,
        role_columns=tuple(features.labels[index] for index in roles.column_indices),
        target_label=target.name if target else None,
        task=target.task if target else None,
        n_rows=problem.n_rows,
        n_groups=None if problem.groups is None else len(np.unique(problem.groups)),
        diagnostics=tuple(diagnostics),
    )


def _attach_original_columns(problem: Problem, features: FeatureColumns) -> Problem:
    """Keep the unencoded columns for a user's model that does its own preprocessing."""
    encoders = {index: parsed.encoder for index, parsed in features.parsed_columns.items()}
    originals = OriginalColumns.from_frame(features.frame, encoders, list(features.feature_indices))
    return replace(problem, original_columns=originals)


def _supports_sparse_columns(options: Options) -> bool:
    has_built_in_model = isinstance(options.model, str)
    return options.is_default_rule or (options.method_spec.supports_sparse and has_built_in_model)


def _supports_weights(options: Options) -> bool:
    return options.method_spec.has_option("weights") and isinstance(options.model, str)
