"""Migrate the plain data of format 3, whose tags and keys were Python names, to format 4."""

from typing import Any

from nbboruta.results.serialization.legacy_notes import classify_note, convert_note
from nbboruta.results.serialization.records import Document

_NEW_TAGS = {
    "Schema": "schema",
    "Candidate": "column",
    "Encoder": "encoder",
    "Options": "options",
    "Snapshot": "snapshot",
    "Round": "round",
    "Step": "step",
    "Findings": "findings",
    "Search": "subset_search",
    "Pending": "pending_search",
    "Progress": "search_progress",
    "Candidates": "search_candidates",
    "Ordering": "search_ranking",
    "Dataset": "dataset",
    "Problem": "problem",
    "Originals": "source_columns",
    "Needs": "preprocessing",
    "Amounts": "regression_target",
    "Classes": "classification_target",
    "Survival": "survival_target",
    "Status": "status",
}
# By the new tag. A key that is not listed is unchanged.
_NEW_KEYS = {
    "result": {
        "settings": "options",
        "seconds": "elapsed_seconds",
        "limit": "top_k",
        "sanity": "sanity_check",
        "known_findings": "findings",
        "search": "subset_search",
        "pending": "pending_search",
        "known_reasons": "explanations",
    },
    "evaluation": {
        "folds": "fold_scores",
        "by_size": "scores_by_size",
        "stability": "selection_frequencies",
    },
    "comparison": {"quorum": "min_votes"},
    "schema": {"candidates": "columns", "n_rows": "row_count", "n_groups": "group_count"},
    "column": {"slot": "feature_index"},
    "encoder": {
        "pooled": "pools_rare_levels",
        "folds_case": "ignores_case",
        "decimal": "decimal_separator",
        "day_format": "date_format",
        "markers": "missing_markers",
        "stray_share": "max_unparsed_fraction",
    },
    "snapshot": {
        "done": "completed_iterations",
        "total": "max_iterations",
        "history": "rounds",
        "merit": "ranking_scores",
        "favoured": "is_above_threshold",
        "stand_ins": "representative_indices",
        "resolved": "resolved_options",
        "partners": "interaction_partners",
    },
    "round": {"bars": "thresholds", "shadows": "shadow_summary"},
    "step": {
        "columns": "feature_indices",
        "spread": "score_dispersion",
        "by_fold": "feature_indices_by_fold",
    },
    "findings": {
        "stand_ins": "representative_indices",
        "leaks": "leak_indices",
        "substitutes": "substitute_pairs",
        "joint_leak": "joint_leak_indices",
    },
    "explanations": {
        "sentences": "reasons",
        "sketches": "effect_plots",
        "reach": "detectable_effect",
    },
    "subset_search": {
        "order": "ranked_units",
        "fixed": "fixed_indices",
        "preferred": "preferred_count",
        "margins": "confidence_margins",
        "guess": "null_model_score",
        "errors": "standard_errors",
        "copies": "duplicate_count",
    },
    "pending_search": {"status": "method_status"},
    "search_progress": {
        "orderings": "rankings",
        "share": "completed_fraction",
        "outcome": "result",
    },
    "search_candidates": {"fixed": "fixed_indices", "preferred": "preferred_count"},
    "search_ranking": {"scores": "scores_by_size"},
    "dataset": {"labelled_rows": "labelled_row_indices"},
    "problem": {
        "rows": "row_indices",
        "levels": "level_counts",
        "outcome": "target",
        "originals": "source_columns",
        "families": "family_indices",
    },
    "source_columns": {
        "skipped": "skipped_indices",
        "positions": "column_indices",
        "shuffles": "permutations",
        "cut": "row_indices",
        "needs": "preprocessing",
    },
    "preprocessing": {
        "keeps_columns": "keeps_all_columns",
        "text": "text_encoding",
        "filled": "imputed_indices",
        "plain_labels": "sanitizes_labels",
    },
    "effect_plot": {
        "slot": "feature_index",
        "subject": "quantity",
        "errors": "standard_errors",
        "joined": "ordered_point_count",
        "lines": "line_labels",
        "across": "x_ticks",
        "up": "y_ticks",
    },
}


def migrate_state(root_tag: str, state: Document) -> Document:
    if explanations := state.get("known_reasons"):
        state = state | {"known_reasons": _convert_explanations(explanations)}
    return _migrate_fields(root_tag, state)


def _convert_explanations(encoded: Document) -> Document:
    """Format 3 stored the explanations and their plots as dicts instead of records."""
    explanations = dict(encoded["items"])
    plots = [
        {"$": "effect_plot"} | dict(plot["items"]) for plot in explanations.get("sketches", ())
    ]
    return explanations | {"$": "explanations", "sketches": plots}


def _migrate_value(value: Any) -> object:
    if type(value) is list:
        return [_migrate_value(item) for item in value]
    if type(value) is not dict:
        return value
    return _migrate_record(value)


def _migrate_record(old: Document) -> Document:
    tag = _NEW_TAGS.get(old["$"], old["$"])
    record = _migrate_fields(tag, old)
    record["$"] = tag
    if tag == "column":
        record["note_code"] = classify_note(record.get("note", ""))
    elif tag == "schema":
        column_notes = [(column["label"], column.get("note", "")) for column in record["columns"]]
        column_notes += [(label, "") for label in record["role_columns"]]
        record["diagnostics"] = [convert_note(note, column_notes) for note in record.pop("notes")]
    return record


def _migrate_fields(tag: str, record: Document) -> Document:
    new_keys = _NEW_KEYS.get(tag, {})
    return {new_keys.get(key, key): _migrate_value(value) for key, value in record.items()}
