"""Apply `families`, whose columns share one decision, and `given`, whose columns get none."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from nbboruta.data.derived.screening import is_narrow_block
from nbboruta.data.frames import LabelIndex
from nbboruta.data.problem import GIVEN_FAMILY_ID, Problem
from nbboruta.errors import InputError, format_value
from nbboruta.preprocessing.feature_columns import FeatureColumns
from nbboruta.preprocessing.parsing.row_metadata import parse_groups
from nbboruta.protocols import Families

_MAX_GIVEN_LEVELS = 2000  # each level is a parameter of the adjustment; `groups` scales further


def resolve_families(
    families: Families | None, labels: LabelIndex, column_indices: Iterable[int]
) -> dict[int, Hashable]:
    """Return the family name of each of `column_indices` that has one."""
    if families is None:
        return {}
    if isinstance(families, Mapping):
        names = _map_members_to_names(families.items(), labels)
    elif isinstance(families, tuple):  # each pattern is its family's name
        names = _map_members_to_names(((pattern, pattern) for pattern in families), labels)
    else:
        return _apply_family_function(families, labels, column_indices)
    return {index: names[index] for index in column_indices if index in names}


def assign_family_ids(
    problem: Problem,
    features: FeatureColumns,
    given_indices: set[int],
    family_names: Mapping[int, Hashable],
) -> Problem:
    """Set `family_ids`. A feature without a family gets an ID of its own."""
    problem = _encode_given_columns(problem, features, given_indices)
    if len(given_indices) == len(features.feature_indices):
        raise InputError("given names every usable column, so there is nothing to select.")
    id_by_key: dict[Hashable, int] = {}
    family_ids = np.full(problem.n_columns, GIVEN_FAMILY_ID)
    for index, feature_index in features.feature_indices.items():  # in feature order
        if index not in given_indices:
            key = ("family", family_names[index]) if index in family_names else index
            family_ids[feature_index] = id_by_key.setdefault(key, len(id_by_key))
    return replace(problem, family_ids=family_ids)


def _apply_family_function(
    get_family: Callable[[Hashable], object], labels: LabelIndex, column_indices: Iterable[int]
) -> dict[int, Hashable]:
    names: dict[int, Hashable] = {}
    for index in column_indices:
        label = labels.labels[index]
        name = get_family(label)
        if not isinstance(name, Hashable):
            raise InputError(
                "The function for families must return a name, or None for no family; got "
                f"{format_value(name)} for {format_value(label)}."
            )
        if name is not None:
            names[index] = name
    return names


def _map_members_to_names(
    families: Iterable[tuple[Hashable, object]], labels: LabelIndex
) -> dict[int, Hashable]:
    names: dict[int, Hashable] = {}
    for name, members in families:
        for index in _find_member_indices(members, labels, name):
            if names.setdefault(index, name) != name:
                raise InputError(
                    f"The column {format_value(labels.labels[index])} is in the families "
                    f"{format_value(names[index])} and {format_value(name)}. "
                    "A column can be in only one."
                )
    return names


def _find_member_indices(members: object, labels: LabelIndex, name: Hashable) -> list[int]:
    """Resolve a label, a list of labels, or a glob pattern. A label takes precedence."""
    if (index := labels.find_index(members)) is not None:
        return [index]
    if isinstance(members, str):
        matches = [
            index for index, label in enumerate(labels.labels) if fnmatchcase(str(label), members)
        ]
        if matches:
            return matches
    role = f"the family {format_value(name)}"
    if isinstance(members, Iterable) and pd.api.types.is_list_like(members):
        return [labels.get_index(member, role) for member in members]
    return [labels.get_index(members, role)]


def _encode_given_columns(
    problem: Problem, features: FeatureColumns, given_indices: set[int]
) -> Problem:
    """Validate the given columns, and restore their pooled levels, which would still confound."""
    columns, level_counts = list(problem.columns), problem.level_counts.copy()
    for index in sorted(given_indices):
        subject = f"The given column {format_value(features.labels[index])}"
        parsed = features.parsed_columns.get(index)
        if parsed is None:
            raise InputError(
                f"{subject} is also the target, excluded, or row metadata such as groups. "
                "Choose one."
            )
        feature_index = features.feature_indices.get(index)
        if feature_index is None:
            raise InputError(f"{subject} cannot be used: {parsed.note}. Remove it from given.")
        if parsed.derived_block and not is_narrow_block(parsed.derived_block):
            raise InputError(
                f"{subject} holds free text or long vectors, which have too many derived features "
                "to adjust for. Pass a few numeric summaries of it as given, or name it in keep."
            )
        if parsed.encoder and parsed.encoder.has_pooled_level:
            codes = parse_groups(features.frame.iloc[:, index])
            level_count = int(np.nanmax(codes)) + 1
            if level_count > _MAX_GIVEN_LEVELS:
                raise InputError(
                    f"{subject} has {level_count:,} levels; the limit is {_MAX_GIVEN_LEVELS:,}. "
                    "Pass it as groups."
                )
            columns[feature_index], level_counts[feature_index] = codes, level_count
    return replace(problem, columns=tuple(columns), level_counts=level_counts)
