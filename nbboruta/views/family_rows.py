"""Collapse each family into one table row. Its members share a decision and a score."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np
import pandas as pd

from nbboruta.errors import truncate_text
from nbboruta.results.selection import Selection

type FamilyMembers = tuple[tuple[str, str], ...]  # each member's label, and its own reason and note

_MAX_FAMILY_NAME_LENGTH = 20  # leaves room for the size within a plot's label
_JOINT_REASON = "Its columns are more predictive together than any one alone."


def get_family_members(selection: Selection) -> dict[Hashable, list[int]]:
    """Return the feature indices of each family that has several members."""
    members = defaultdict(list)
    for column in selection.schema.candidates:
        if column.family is not None and column.feature_index is not None:
            members[column.family].append(column.feature_index)
    return {family: indices for family, indices in members.items() if len(indices) > 1}


def format_family_title(family: Hashable, size: int) -> str:
    return f"{truncate_text(str(family), _MAX_FAMILY_NAME_LENGTH)} ({size:,})"


def join_reason_and_note(reason: str, note: str) -> str:
    return f"{reason} ({note})" if reason and note else reason or note


def count_columns_per_row(table: pd.DataFrame) -> np.ndarray:
    """Count the columns that each row of a collapsed table represents."""
    if "members" not in table:
        return np.ones(len(table), dtype=int)
    return np.array([len(members) or 1 for members in table["members"]])


def collapse_families(selection: Selection) -> pd.DataFrame:
    """Return `table` with one row for each family, whose "members" cell holds `FamilyMembers`."""
    if all(column.family is None for column in selection.schema.candidates):
        return selection.table
    return selection.view_cache.get_or_compute(
        "collapsed_table", lambda: _build_collapsed_table(selection)
    )


def _build_collapsed_table(selection: Selection) -> pd.DataFrame:
    table, row_by_feature = selection.table, np.argsort(selection.table_order)
    cells = {name: table[name].tolist() for name in table.columns}
    labels, effects = table.index.tolist(), table["effect"].fillna(0).to_numpy()
    members: list[FamilyMembers] = [()] * len(table)
    is_shown = np.ones(len(table), dtype=bool)
    for family, member_indices in get_family_members(selection).items():
        rows = sorted(row_by_feature[member_indices].tolist(), key=lambda row: -effects[row])
        # A reason that several members share describes the family.
        reason_counts = Counter(cells["reason"][row] for row in rows)
        own_reasons = {
            row: cells["reason"][row] for row in rows if reason_counts[cells["reason"][row]] == 1
        }
        family_row = min(rows)
        members[family_row] = tuple(
            (str(labels[row]), join_reason_and_note(own_reasons.get(row, ""), cells["note"][row]))
            for row in rows
        )

        strongest_row = next(iter(own_reasons), rows[0])
        merged = {name: values[strongest_row] for name, values in cells.items()}
        merged["note"], merged["rank"] = "", cells["rank"][family_row]
        merged["selected"] = any(cells["selected"][row] for row in rows)
        is_joint = not own_reasons or merged["evidence"] == "family"
        if merged["decision"] == "confirmed" and is_joint and merged["reason"]:
            merged["reason"] = _JOINT_REASON
            if not own_reasons:
                merged["effect"] = np.nan

        for name, value in merged.items():
            cells[name][family_row] = value
        labels[family_row] = format_family_title(family, len(rows))
        is_shown[rows] = False
        is_shown[family_row] = True
    index = pd.Index(labels, dtype=object, tupleize_cols=False)
    return pd.DataFrame(cells | {"members": members}, index)[is_shown]
