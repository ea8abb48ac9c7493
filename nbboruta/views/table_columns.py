"""Format the columns of a displayed table, for both HTML and plain text."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from nbboruta.errors import truncate_text
from nbboruta.formatting import format_number
from nbboruta.methods.snapshot import CONFIRMED, REJECTED, RunStatus
from nbboruta.results.selection import Selection
from nbboruta.results.votes import MethodVotes
from nbboruta.views.family_rows import (
    FamilyMembers,
    format_family_title,
    get_family_members,
    join_reason_and_note,
)
from nbboruta.views.sparklines import build_sparkline_path

_STATISTIC_HEADINGS = {
    "frequency": "Frequency",
    "p_value": "p-value",
    "q_value": "q-value",
    "effect_size": "Effect size",
    "power": "Power",
    "required_iterations": "Rounds needed",
}
_PROBABILITY_COLUMNS = ("p_value", "q_value")

_MAX_TARGET_LENGTH = 14  # keeps the table beside its plot
_MIN_SHOWN_PROBABILITY = 0.001  # the digits of a smaller tail probability are an extrapolation


@dataclass(frozen=True)
class TableColumn:
    """controls.js reads these field names and kinds, also from outputs that notebooks store."""

    heading: str
    kind: Literal["label", "chip", "word", "figure", "prose", "sparkline"]
    cells: list[str]
    bars: list[int] | None = None  # the length of each cell's bar, in percent
    members: list[FamilyMembers] | None = None  # what each cell expands to
    is_detail: bool = False  # by default it is no column, and opens from its row

    def take_rows(self, rows: Sequence[int]) -> TableColumn:
        return replace(
            self,
            cells=[self.cells[row] for row in rows],
            bars=self.bars and [self.bars[row] for row in rows],
            members=self.members and [self.members[row] for row in rows],
        )

    def to_payload(self) -> dict[str, object]:
        """Return JSON data for controls.js, dictionary-encoded if most cells are repeats."""
        codes_by_cell = {cell: code for code, cell in enumerate(dict.fromkeys(self.cells))}
        if len(codes_by_cell) > len(self.cells) / 2:
            return vars(self)
        codes = [codes_by_cell[cell] for cell in self.cells]
        return vars(self) | {"cells": list(codes_by_cell), "codes": codes}


def has_column_values(table: pd.DataFrame, name: str) -> bool:
    if name not in table:
        return False
    values = table[name].to_numpy()
    return bool((values[pd.notna(values)] != "").any())


def build_selection_columns(selection: Selection, rows: pd.DataFrame) -> list[TableColumn]:
    """Format `rows` of the collapsed table. The whole table decides which columns appear."""
    table, is_running = selection.table, selection.status == RunStatus.RUNNING
    columns = [
        build_label_column(rows),
        TableColumn("Decision", "chip", rows["decision"].tolist()),
    ]
    is_selected_by_decision = table["decision"].isin(("confirmed", "given"))
    if not is_running and (table["selected"] != is_selected_by_decision).any():
        columns.append(TableColumn("Selected", "word", format_flags(rows["selected"])))
    has_effects = has_column_values(table, "effect")
    statistics = _build_statistic_columns(selection, table, rows, has_bars=has_effects)
    columns += [column for column in statistics if not column.is_detail]
    if has_effects:
        is_null_effect = (rows["decision"] == "rejected") & (rows["effect"] == 0)
        effects = rows["effect"].mask(is_null_effect)
        columns.append(build_number_column("Effect", effects, 1, decimal_places=2))
    if "targets" in table and not is_running:
        columns.append(TableColumn("Best target", "word", _format_best_targets(rows["targets"])))
    if paths := _build_sparkline_paths(selection):
        cells = [paths.get(label, "") for label in rows.index]
        columns.append(TableColumn("Profile", "sparkline", cells))

    details = [column for column in statistics if column.is_detail]
    if not is_running and has_column_values(table, "reason"):
        details.insert(0, _build_reason_column(rows))
    elif "members" in rows or (not is_running and has_column_values(table, "note")):
        notes = _get_text_cells(rows["note"])
        details.append(TableColumn("Note", "prose", notes, members=_get_members(rows)))
    if not is_running and selection.missing_fractions:
        details.append(_build_missing_rate_column(selection, rows))
    return columns + [replace(column, is_detail=True) for column in details]


def _format_best_targets(targets_by_row: pd.Series) -> list[str]:
    """Name the target that a row's effect and profile describe, and count its other targets."""
    cells = []
    for targets in targets_by_row:
        name = truncate_text(str(targets[0]), _MAX_TARGET_LENGTH) if targets else ""
        cells.append(f"{name} +{len(targets) - 1}" if len(targets) > 1 else name)
    return cells


def _build_sparkline_paths(selection: Selection) -> dict[Hashable, str]:
    """Return a path for the label of each row that has an effect. A rejected row has none."""
    titles = {
        index: format_family_title(family, len(indices))
        for family, indices in get_family_members(selection).items()
        for index in indices
    }
    paths = {}
    for effect in selection.reasons.effect_plot_data:
        index = effect.feature_index
        decision = selection.snapshot.decisions[index]
        # A row's own scale would magnify the sampling error of a feature without an effect.
        has_effect = decision == CONFIRMED or selection.reasons.effect_sizes[index] > 0
        if has_effect and decision != REJECTED:
            paths[titles.get(index, selection.feature_labels[index])] = build_sparkline_path(effect)
    return paths


def _build_missing_rate_column(selection: Selection, rows: pd.DataFrame) -> TableColumn:
    labels = selection.feature_labels
    rates = {labels[index]: rate for index, rate in selection.missing_fractions.items()}
    cells = [f"{rates[label]:.1%}" if label in rates else "" for label in rows.index]
    return TableColumn("Missing", "figure", cells)


def _build_statistic_columns(
    selection: Selection, table: pd.DataFrame, rows: pd.DataFrame, has_bars: bool
) -> list[TableColumn]:
    """A table has one column of bars; `has_bars` is true if an earlier column holds them."""
    snapshot, columns = selection.snapshot, []
    if "evidence" in snapshot.statistics:  # otherwise it is the same in every row
        columns.append(
            TableColumn("Evidence", "word", _get_text_cells(rows["evidence"]), is_detail=True)
        )
    has_hits = bool(selection.settings.method_spec.null_feature_kind and table["rounds"].any())
    is_score_detail = has_hits and has_bars
    if has_hits:
        hits, rounds = rows["hits"].to_numpy(), rows["rounds"].to_numpy()
        cells = [
            f"{hit_count} / {round_count}" if round_count else ""
            for hit_count, round_count in zip(hits, rounds, strict=True)
        ]
        bars = None if has_bars else _convert_to_percent(hits / np.maximum(rounds, 1))
        columns.append(TableColumn("Hits", "figure", cells, bars))
        has_bars = True
    if has_column_values(table, "importance"):
        scores, name = table["importance"], snapshot.score_name
        bar_maximum = 0 if has_bars else scores[np.isfinite(scores)].max()
        heading = name[0].upper() + name[1:]  # `capitalize` would lowercase an acronym
        score_column = build_number_column(heading, rows["importance"], bar_maximum)
        columns.append(replace(score_column, is_detail=is_score_detail))
    for name, heading in _STATISTIC_HEADINGS.items():
        if has_column_values(table, name):
            format_cell = _format_probability if name in _PROBABILITY_COLUMNS else format_number
            cells = [format_cell(value) for value in rows[name].to_numpy(float).tolist()]
            columns.append(TableColumn(heading, "figure", cells, is_detail=True))
    return columns


def _format_probability(value: float) -> str:
    if value < _MIN_SHOWN_PROBABILITY:
        return f"<{_MIN_SHOWN_PROBABILITY}"
    return format_number(value, decimal_places=3)


def build_number_column(
    heading: str, column: pd.Series, bar_maximum: float = 0, decimal_places: int | None = None
) -> TableColumn:
    """The column has bars if `bar_maximum`, the value of a full bar, is positive."""
    values = column.to_numpy(float)
    cells = [format_number(value, decimal_places) for value in values.tolist()]
    bars = _convert_to_percent(values / bar_maximum) if bar_maximum > 0 else None
    return TableColumn(heading, "figure", cells, bars)


def _build_reason_column(rows: pd.DataFrame) -> TableColumn:
    # A skipped column's reason repeats its note, unless `keep` has extended the note.
    is_note_repeated = (rows["decision"] == "skipped") & ~rows["selected"]
    notes = _get_text_cells(rows["note"].mask(is_note_repeated, ""))
    cells = list(map(join_reason_and_note, _get_text_cells(rows["reason"]), notes, strict=True))
    return TableColumn("Reason", "prose", cells, members=_get_members(rows))


def build_vote_columns(votes: MethodVotes) -> list[TableColumn]:
    table, vote_counts = votes.table, votes.votes.to_numpy()
    bars = _convert_to_percent(vote_counts / len(table.columns))
    return [
        build_label_column(table),
        TableColumn("Votes", "figure", list(map(str, vote_counts)), bars),
        *(TableColumn(str(name), "chip", format_flags(flags)) for name, flags in table.items()),
    ]


def build_label_column(rows: pd.DataFrame) -> TableColumn:
    return TableColumn("Feature", "label", [str(label) for label in rows.index])


def _get_text_cells(column: pd.Series) -> list[str]:
    return column.fillna("").tolist()


def _get_members(rows: pd.DataFrame) -> list[FamilyMembers] | None:
    return rows["members"].tolist() if "members" in rows else None


def format_flags(flags: pd.Series) -> list[str]:
    return ["yes" if flag else "no" for flag in flags.tolist()]


def _convert_to_percent(fractions: np.ndarray) -> list[int]:
    return (100 * np.nan_to_num(fractions).clip(0, 1)).round().astype(int).tolist()
