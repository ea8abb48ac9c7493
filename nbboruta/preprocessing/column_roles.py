"""Resolve the options that name columns: the target, the row metadata and the column lists."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from nbboruta.data.frames import LabelIndex, resolve_row_values
from nbboruta.errors import InputError, format_list
from nbboruta.options.definition import Options, get_methods_for_option
from nbboruta.preprocessing.parsing.multiple_targets import resolve_target_columns
from nbboruta.preprocessing.parsing.row_metadata import ROW_METADATA_PARSERS
from nbboruta.preprocessing.parsing.survival_columns import unpack_structured_target
from nbboruta.preprocessing.target_support import check_multi_target_method


@dataclass(frozen=True, eq=False)
class RoleColumns:
    """The columns that describe the rows, and are not candidates for selection."""

    targets: tuple[pd.Series, ...]
    columns_by_role: dict[str, pd.Series]  # by option name
    column_indices: tuple[int, ...]  # of those that are in the table; others were passed as arrays

    @property
    def event(self) -> pd.Series | None:
        return self.columns_by_role.get("event")

    @property
    def row_metadata(self) -> dict[str, pd.Series]:
        columns = self.columns_by_role
        return {role: columns[role] for role in ROW_METADATA_PARSERS if role in columns}

    def truncate_rows(self, row_count: int) -> Self:
        columns = {role: column.iloc[:row_count] for role, column in self.columns_by_role.items()}
        targets = tuple(column.iloc[:row_count] for column in self.targets)
        return replace(self, targets=targets, columns_by_role=columns)


@dataclass(frozen=True)
class ColumnLists:
    """The column indices for each option that lists columns."""

    keep: set[int]
    exclude: set[int]
    drop: set[int]
    categorical: set[int]
    given: set[int]


def resolve_role_columns(
    frame: pd.DataFrame, labels: LabelIndex, target: object, options: Options
) -> RoleColumns:
    if target is None and options.method_spec.is_supervised:
        raise InputError(f"The method {options.method!r} needs a target. Name its column.")
    target, event = unpack_structured_target(target, options.event)
    if event is not None and not options.method_spec.has_option("event"):
        raise InputError(
            f"The method {options.method!r} cannot use a survival target. Choose one of "
            f"{', '.join(get_methods_for_option('event'))}."
        )
    targets = [] if target is None else resolve_target_columns(frame, labels, target)
    if len(targets) > 1:
        check_multi_target_method(options, len(targets))
    arguments = {"event": event} | {role: getattr(options, role) for role in ROW_METADATA_PARSERS}
    columns_by_role, column_indices = {}, [index for _, index in targets if index is not None]
    for role, argument in arguments.items():
        if argument is None:
            continue
        columns_by_role[role], column_index = resolve_row_values(frame, labels, argument, role)
        if column_index is not None and column_index not in column_indices:
            column_indices.append(column_index)
    target_columns = tuple(column for column, _ in targets)
    return RoleColumns(target_columns, columns_by_role, tuple(column_indices))


def resolve_column_lists(labels: LabelIndex, options: Options) -> ColumnLists:
    lists = ColumnLists(
        keep=labels.get_indices(options.keep, "keep"),
        exclude=labels.get_indices(options.exclude, "exclude"),
        drop=labels.get_indices(options.drop, "drop"),
        categorical=labels.get_indices(options.categorical, "categorical"),
        given=labels.get_indices(options.given, "given"),
    )
    conflicts = {
        "keep and exclude": lists.keep & lists.exclude,
        "keep and drop": lists.keep & lists.drop,
        "given and drop": lists.given & lists.drop,
    }
    for option_names, indices in conflicts.items():
        if indices:
            names = format_list([labels.labels[index] for index in sorted(indices)])
            raise InputError(f"{option_names} both name {names}. Choose one.")
    return lists
