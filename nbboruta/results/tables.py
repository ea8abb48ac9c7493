"""Build the data frames of a selection: `table`, `history` and `curve`."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import chain

import numpy as np
import pandas as pd

from nbboruta.data.dataset import Schema
from nbboruta.data.problem import Problem
from nbboruta.errors import format_value
from nbboruta.explanation.multi_target_reasons import get_target_indices_by_feature
from nbboruta.explanation.reasons import format_skip_reason, get_default_evidence_kinds
from nbboruta.methods.snapshot import CONFIRMED, GIVEN, REJECTED, TENTATIVE, Snapshot
from nbboruta.methods.subset_search.compact import SubsetSearchResult
from nbboruta.results.selected_features import (
    count_kept_units,
    get_additional_indices,
    get_feature_indices,
    get_row_level_labels,
    get_search_order,
)
from nbboruta.results.selection_protocol import SelectionLike
from nbboruta.results.stability.notes import iter_stability_notes
from nbboruta.stats.metrics import get_score_range

DECISION_NAMES = {
    CONFIRMED: "confirmed",
    TENTATIVE: "tentative",
    REJECTED: "rejected",
    GIVEN: "given",
}
_SHADOW_COLUMNS = ("shadow_min", "shadow_mean", "shadow_max")
_FILL_VALUES = {"i": 0, "f": np.nan, "U": ""}  # the statistics of a skipped column, by dtype kind
_DROPPED_REASON = "Dropped before the run, so it has no score."
_MAX_MISSING_FRACTION_CELLS = 50_000_000  # bounds the cost of `compute_missing_fractions`


def compute_table_order(selection: SelectionLike) -> np.ndarray:
    """Order the feature indices by the subset search if it limits the size, and else by rank."""
    search = selection.search_result
    if search is None or not selection.has_size_limit:
        return selection.ranked_indices
    indices = chain(
        search.fixed_indices, *get_search_order(selection, search), selection.ranked_indices
    )
    return np.array(list(dict.fromkeys(indices)))


def build_feature_table(selection: SelectionLike) -> pd.DataFrame:
    """Build one row for each candidate column, with the skipped columns last."""
    order, candidates = compute_table_order(selection), selection.schema.candidates
    skipped = [column for column in candidates if column.feature_index is None]
    labels = [selection.feature_labels[index] for index in order]
    labels += [column.label for column in skipped]

    decisions = [DECISION_NAMES[decision] for decision in selection.snapshot.decisions[order]]
    columns: dict[str, object] = {"decision": decisions + ["skipped"] * len(skipped)}
    for name, values in _collect_statistics(selection).items():
        padding = np.full(len(skipped), _FILL_VALUES[values.dtype.kind])
        columns[name] = np.append(values[order], padding)

    reasons, notes = _collect_reasons(selection), _collect_feature_notes(selection)
    skip_reasons = [format_skip_reason(column.note) for column in skipped]
    selected_labels = set(selection.selected)
    columns["reason"] = [reasons[index] for index in order] + skip_reasons
    columns["rank"] = np.arange(1, len(labels) + 1)
    columns["selected"] = [label in selected_labels for label in labels]
    columns["note"] = ["; ".join(notes.get(label, ())) for label in labels]
    families = {column.label: column.family for column in candidates if column.family is not None}
    if families:
        columns["family"] = [families.get(label) for label in labels]
    if target_labels := selection.schema.target_labels:
        targets_by_feature = get_target_indices_by_feature(selection.snapshot)
        targets = [tuple(target_labels[i] for i in targets_by_feature[index]) for index in order]
        columns["targets"] = targets + [()] * len(skipped)
    return pd.DataFrame(columns, index=pd.Index(labels))


def _collect_statistics(selection: SelectionLike) -> dict[str, np.ndarray]:
    """Return the method's statistics by feature index, and defaults for those that it lacks."""
    snapshot, feature_count = selection.snapshot, len(selection.feature_labels)
    statistics = {
        "hits": np.zeros(feature_count, dtype=int),
        "rounds": np.zeros(feature_count, dtype=int),
        "importance": snapshot.importance,
        "p_value": np.full(feature_count, np.nan),
        **snapshot.statistics,
    }
    statistics.setdefault("evidence", get_default_evidence_kinds(selection.settings, snapshot))
    statistics["effect"] = selection.reasons.effect_sizes
    if (frequencies := snapshot.compute_frequencies(selection.settings.tentative)) is not None:
        statistics["frequency"] = frequencies
    return statistics


def _collect_reasons(selection: SelectionLike) -> list[str]:
    reasons = list(selection.reasons.sentences)
    if selection.settings.method_spec.is_constrained:
        for index in get_feature_indices(selection, selection.settings.drop):
            if np.isnan(selection.snapshot.importance[index]):
                reasons[index] = _DROPPED_REASON
    return reasons


def _collect_feature_notes(selection: SelectionLike) -> dict[Hashable, list[str]]:
    """Return, by label, how each column was parsed and how the options affected it."""
    labels, settings, snapshot = selection.feature_labels, selection.settings, selection.snapshot
    notes: dict[Hashable, list[str]] = defaultdict(list)
    for column in selection.schema.candidates:
        if column.note:
            notes[column.label].append(column.note)

    omission_notes = _describe_omitted_features(selection)
    representatives = {**selection.representative_indices, **snapshot.representative_indices}
    for index, representative in representatives.items():
        note = f"redundant with {format_value(labels[representative])}"
        if settings.prune and index in selection.representative_indices:
            notes[labels[index]].append(f"pruned: {note}")
        elif not omission_notes:
            notes[labels[index]].append(note)
    for index, note in omission_notes.items():
        notes[labels[index]].append(note)
    for index in selection.leaks.suspect_indices:
        notes[labels[index]].append("possible leak")

    for index, note in iter_stability_notes(selection):
        notes[labels[index]].append(note)

    row_level_labels = set(get_row_level_labels(selection))
    tentative_cause = "by the rough fix" if settings.tentative == "resolve" else "while undecided"
    for index in selection.supported_indices:
        if labels[index] in row_level_labels:
            notes[labels[index]].append("selected in case the rows are independent")
        elif snapshot.decisions[index] == TENTATIVE:
            notes[labels[index]].append(f"selected {tentative_cause}")
    for index in get_additional_indices(selection):
        notes[labels[index]].append("not confirmed, but selected to keep the score")
    for label in settings.keep:
        notes[label].insert(0, "kept by your choice")
    for label in settings.drop:
        notes[label].insert(0, "dropped by your choice")
    return notes


def _describe_omitted_features(selection: SelectionLike) -> dict[int, str]:
    """Return a note for each relevant feature that the subset search omitted."""
    search, settings = selection.search_result, selection.settings
    if search is None or not selection.has_size_limit:
        return {}
    sufficient_size = count_kept_units(selection) + search.find_smallest_size(settings.tolerance)
    if selection.requested_size is None or selection.requested_size >= sufficient_size:
        default_note = "redundant beside the selected columns"
    else:
        default_note = f"not in the top {selection.requested_size}"
    labels, selected_labels = selection.feature_labels, set(selection.selected)
    decided_labels = selected_labels.union(settings.drop)
    notes = {
        index: default_note
        for index in selection.relevant_indices
        if labels[index] not in decided_labels
    }
    for index, substitute in selection.substitute_indices.items():
        if index in notes and labels[substitute] in selected_labels:
            notes[index] = f"redundant with {format_value(labels[substitute])}"
    return notes


def build_history_table(schema: Schema, snapshot: Snapshot) -> pd.DataFrame:
    """Build one row for each round: the features' importance, then the shadows' summary."""
    features = [column for column in schema.candidates if column.feature_index is not None]
    labels = [column.label for column in features]
    feature_indices = np.array([column.feature_index for column in features])
    for name in _SHADOW_COLUMNS:
        while name in labels:  # the user's column keeps its label
            name += "_"
        labels.append(name)
    rows = [
        np.append(round_result.importance[feature_indices], round_result.shadow_summary)
        for round_result in snapshot.history
    ]
    return pd.DataFrame(
        np.reshape(rows, (-1, len(labels))),
        index=pd.RangeIndex(1, len(rows) + 1, name="round"),
        columns=pd.Index(labels, tupleize_cols=False),
    )


def build_size_curve(selection: SelectionLike, search: SubsetSearchResult) -> pd.DataFrame:
    """Build one row for each size, including the kept units: the score and its 95% interval."""
    scores, half_widths = np.array(search.scores), np.array(search.interval_half_widths)
    kept_count = count_kept_units(selection, search.fixed_indices)
    sizes = np.array(search.sizes, dtype=int) + kept_count
    low, high = np.clip(
        [scores - half_widths, scores + half_widths],
        *get_score_range(search.scoring, search.scores),
    )
    columns = {"score": scores, "low": low, "high": high}
    return pd.DataFrame(columns, index=pd.Index(sizes, name="size"))[sizes > 0]


def compute_missing_fractions(problem: Problem, ranked_indices: np.ndarray) -> dict[int, float]:
    indices = ranked_indices[: _MAX_MISSING_FRACTION_CELLS // problem.n_rows].tolist()
    return {
        index: float(np.isnan(problem.columns[index][problem.row_indices]).mean())
        for index in indices
    }
