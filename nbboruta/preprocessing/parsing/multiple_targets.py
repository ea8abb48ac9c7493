"""Split the `target` argument into single targets, and parse them into one `MultiTarget`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from nbboruta.data.frames import (
    LabelIndex,
    convert_to_pandas,
    copy_table,
    is_polars,
    resolve_row_values,
)
from nbboruta.data.multi_target import MultiTarget
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_list, format_value
from nbboruta.preprocessing.parsing.target_column import ParsedTarget, parse_target

_TARGET_ROLE = "the target"  # as error messages name it

type _NamedSource = tuple[Hashable, object]  # a default name or None, and a label or an array


def resolve_target_columns(
    frame: pd.DataFrame, labels: LabelIndex, target: object
) -> list[tuple[pd.Series, int | None]]:
    """Return the values of each target, and the index of its column in `frame` or None."""
    sources = _split_target_argument(target, labels, len(frame))
    if len(sources) < 2:
        return [resolve_row_values(frame, labels, target, _TARGET_ROLE)]
    resolved = []
    for target_index, (default_name, source) in enumerate(sources):
        column, column_index = resolve_row_values(frame, labels, source, _TARGET_ROLE)
        if column.name is None:
            column.name = f"y{target_index}" if default_name is None else default_name
        resolved.append((column, column_index))
    name_counts = Counter(column.name for column, _ in resolved)
    if repeated_names := [name for name, count in name_counts.items() if count > 1]:
        raise InputError(
            f"target must list distinct columns, or hold one value for each of the {len(frame):,} "
            f"rows; got {format_list(repeated_names)} more than once."
        )
    return resolved


def parse_multiple_targets(columns: Sequence[pd.Series], task: str) -> ParsedTarget:
    """Parse each column on its own. A row is labeled if it has at least one target."""
    parsed_targets = [parse_target(column, task) for column in columns]
    is_labeled = np.zeros((len(columns), len(columns[0])), dtype=bool)
    for mask, parsed in zip(is_labeled, parsed_targets, strict=True):
        mask[parsed.row_indices] = True
    row_indices = np.flatnonzero(is_labeled.any(axis=0))
    targets = [parsed.target for parsed in parsed_targets]
    diagnostics = [diagnostic for parsed in parsed_targets for diagnostic in parsed.diagnostics]

    incomplete = [target for target in targets if len(target.values) < len(row_indices)]
    if incomplete:
        smallest = min(incomplete, key=lambda target: len(target.values))
        names = tuple(target.name for target in incomplete)
        message = (
            f"Some rows lack {format_list(names)}. Each target uses all the rows that have it; "
            f"{format_value(smallest.name)} has the fewest, {len(smallest.values):,} of "
            f"{len(row_indices):,}."
        )
        diagnostics.append(Diagnostic("incomplete_targets", "info", names, message))
    if names := tuple(target.name for target in targets if target.is_constant):
        message = f"No column can be relevant to a constant target: {format_list(names)}."
        diagnostics.append(Diagnostic("constant_targets", "info", names, message))
    combined = MultiTarget.from_targets(targets, is_labeled[:, row_indices])
    return ParsedTarget(combined, row_indices, tuple(diagnostics))


def _split_target_argument(
    target: object, labels: LabelIndex, row_count: int
) -> list[_NamedSource]:
    """Return the columns that `target` lists or holds. Fewer than two mean a single target."""
    if labels.find_index(target) is not None:  # a tuple can be a label
        return []
    if isinstance(target, pd.DataFrame):
        return list(target.items())
    if is_polars(target):
        return [
            (name, column.array) for name, column in convert_to_pandas(copy_table(target)).items()
        ]
    if isinstance(target, Mapping) and _has_only_arrays(target.values()):
        return list(target.items())
    if sparse.issparse(target):
        target = convert_to_pandas(copy_table(target)).to_numpy()
    if isinstance(target, np.ndarray) and target.ndim == 2:
        return [(None, column) for column in np.asarray(target).T]
    if isinstance(target, list | tuple | set | pd.Index):
        return [(None, source) for source in _split_collection(target, labels, row_count)]
    return []


def _split_collection(
    collection: Iterable[object], labels: LabelIndex, row_count: int
) -> Sequence[object]:
    """A collection with one item per row always holds values, even if they equal labels."""
    items = list(collection)
    if len(items) == row_count:
        if not _has_only_arrays(items):
            return []
        try:
            return [list(column) for column in zip(*items, strict=True)]
        except ValueError:
            raise InputError(
                "target must have the same number of values in every row; got rows of different "
                "lengths. Convert label sets to indicator columns with MultiLabelBinarizer."
            ) from None
    is_label = [labels.find_index(item) is not None for item in items]
    if isinstance(collection, set):
        return [label for label in labels.labels if label in collection] if all(is_label) else []
    # A misspelled name beside a valid one then gets an error with a close match.
    has_names = any(is_label) and all(isinstance(item, str | tuple) for item in items)
    return items if all(is_label) or has_names else []


def _has_only_arrays(items: Iterable[object]) -> bool:
    return all(pd.api.types.is_list_like(item) for item in items)
