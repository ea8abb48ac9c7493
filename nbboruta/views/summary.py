"""The headlines, counts and progress text that the HTML and plain-text views share."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_count, format_list, truncate_text
from nbboruta.formatting import format_number, format_score
from nbboruta.methods.snapshot import GIVEN, TENTATIVE, RunStatus
from nbboruta.options.methods import METHODS
from nbboruta.results.fold_scores import FoldScores
from nbboruta.results.selection import Selection
from nbboruta.results.votes import MethodVotes
from nbboruta.views.family_rows import (
    collapse_families,
    count_columns_per_row,
    format_family_title,
    get_family_members,
)

# From Okabe and Ito's palette, which stays distinct under color blindness.
DECISION_COLORS = {
    "confirmed": "#009E73",
    "tentative": "#E69F00",
    "rejected": "#8F8F8F",
    "skipped": "#CC79A7",
    "given": "#56B4E9",
    "shadow": "#0072B2",
}
_NOT_RECORDED = "not recorded"
_MAX_TARGET_LENGTH = 40  # keeps a headline on one line
# Boruta seldom uses all of `max_rounds`, so its progress bar also follows the decided fraction.
# That estimate rises over the first rounds, and stays below 100%.
_PROGRESS_WARMUP_ROUNDS = 10
_MAX_ESTIMATED_PROGRESS = 0.9
# A truncated table reserves rows for the best tentative and rejected features.
_TENTATIVE_ROW_FRACTION = 0.25
_MIN_REJECTED_ROWS = 3
_ROW_LIMIT_SLACK = 6  # a table that exceeds its limit by no more is shown whole


def get_method_title(method: str) -> str:
    return METHODS[method].title


def format_selection_headline(selection: Selection) -> str:
    schema = selection.schema
    columns = format_count(len(schema.candidates), "column")
    target = ""
    if schema.target_labels:
        target = f" for {len(schema.target_labels)} targets"
    elif schema.target_label is not None:
        target = f" for {truncate_text(str(schema.target_label), _MAX_TARGET_LENGTH)}"
    if selection.status == RunStatus.RUNNING:
        return f"Selecting among {columns}{target}…"
    suffix = "" if selection.status == RunStatus.FINISHED else " so far"
    return f"{len(selection.selected):,} of {columns} selected{target}{suffix}"


def format_comparison_headline(votes: MethodVotes) -> str:
    columns = format_count(len(votes.table), "column")
    return f"{len(votes.selected()):,} of {columns} chosen by {votes.votes_needed} or more methods"


def format_comparison_footer(votes: MethodVotes, shown_count: int) -> str:
    hidden_count = len(votes.table) - shown_count
    return f"Not shown: {hidden_count:,} with no more votes than these." if hidden_count else ""


def format_evaluation_headline(scores: FoldScores) -> str:
    columns = f"{scores.fraction_kept:.0%} of the columns"
    if scores.has_lift:
        return f"{scores.lift_retained:.1%} of the score above the null model with {columns}"
    return f"{scores.scoring} {scores.score_selected:.3g} with {columns}"


def list_target_scores(scores: FoldScores) -> list[tuple[str, str]]:
    """The name and the scores of each of several targets."""
    if (table := scores.by_target) is None:
        return []
    return [
        (
            truncate_text(str(name), _MAX_TARGET_LENGTH),
            f"{row['scoring']} {format_score(row['score_selected'])} "
            f"({format_score(row['score_all'])} with all columns)",
        )
        for name, row in table.to_dict("index").items()
    ]


def list_evaluation_diagnostics(scores: FoldScores) -> list[Diagnostic]:
    """List the diagnostics of the folds before those of the selection."""
    settings, inherited = scores.result.settings, set(scores.result.diagnostics)
    diagnostics = sorted(scores.diagnostics, key=lambda diagnostic: diagnostic in inherited)
    if overridden_labels := (*settings.keep, *settings.drop):
        message = (
            "keep and drop apply in every fold. If you chose them from a result on these rows, "
            "the score is optimistic."
        )
        diagnostics.insert(0, Diagnostic("manual_selection", "info", overridden_labels, message))
    return diagnostics


def format_score_at_size(selection: Selection, size: int) -> str:
    """Describe one point of the size curve. The selection must hold a subset search."""
    curve, search = selection.curve, selection.search_result
    assert curve is not None
    assert search is not None
    if size not in curve.index:
        estimate = format_number(float(np.interp(size, curve.index, curve["score"])))
        return f"{search.scoring} about {estimate}, between the sizes that were scored"
    point = curve[["score", "low", "high"]].loc[size]
    score, low, high = map(format_number, point.to_numpy())
    interval = f" (95% interval {low} to {high})" if low else ""
    return f"{search.scoring} {score} out of fold{interval}"


def get_ranked_selected_labels(selection: Selection) -> list[Hashable]:
    """Return the selected labels by rank, with a fully selected family as one title."""
    table = selection.table
    ranks = dict(zip(table.index, table["rank"], strict=True))
    selected_labels, titles = set(selection.selected), dict[Hashable, str]()
    for family, member_indices in get_family_members(selection).items():
        labels = [selection.feature_labels[index] for index in member_indices]
        if selected_labels.issuperset(labels):
            titles |= dict.fromkeys(labels, format_family_title(family, len(labels)))
    ranked_labels = sorted(selection.selected, key=lambda label: ranks.get(label, 0))
    return list(dict.fromkeys(titles.get(label, label) for label in ranked_labels))


def list_diagnostics(selection: Selection) -> list[Diagnostic]:
    """List the sanity check, if one ran, and then the selection's diagnostics."""
    if not selection.sanity_message:
        return selection.diagnostics
    sanity_check = Diagnostic("sanity_check", "info", (), selection.sanity_message)
    return [sanity_check, *selection.diagnostics]


def list_provenance(selection: Selection) -> list[tuple[str, str]]:
    """List the named values, besides the options, with which a report can be reproduced."""
    provenance, shape = selection.provenance, _NOT_RECORDED
    if provenance.table_shape:
        row_count, column_count = provenance.table_shape
        shape = f"{format_count(row_count, 'row')} and {format_count(column_count, 'column')}"
    return [
        ("nbboruta version", provenance.version),
        ("date", provenance.date),
        ("target", _describe_target(selection)),
        ("table", shape),
        ("data fingerprint", provenance.fingerprint or _NOT_RECORDED),
    ]


def _describe_target(selection: Selection) -> str:
    schema = selection.schema
    if schema.target_label is None:
        return "an array" if schema.task else "none"
    labels = schema.target_labels or (schema.target_label,)
    return format_list(labels, len(labels))


def format_subtitle(selection: Selection) -> str:
    """Name the method, the task, the row count, and the main options that are not defaults."""
    schema, options = selection.schema, selection.options
    parts = [get_method_title(options.method), schema.task, format_count(schema.n_rows, "row")]
    if options.rule not in (None, "fast"):
        parts.append(f"{options.rule} rule")
    if (model := options.model) not in (None, "auto"):
        parts.append(model if isinstance(model, str) else type(model).__name__)
    if options.importance not in (None, "auto", "native"):
        parts.append(getattr(options.importance, "__name__", str(options.importance)))
    return " · ".join(filter(None, parts))


def describe_progress(selection: Selection) -> tuple[str, float]:
    """Return the progress of the run as text and as a fraction."""
    snapshot, unit = selection.snapshot, selection.settings.method_spec.progress_unit
    elapsed = f"{selection.seconds:.{1 if selection.seconds >= 1 else 2}f} s"
    is_running, status = snapshot.status is RunStatus.RUNNING, snapshot.status.capitalize()
    if selection.search_progress is not None:
        activity = "Searching" if is_running else f"{status} in the search"
        return f"{activity} for a small set · {elapsed}", selection.search_progress
    if (counts := snapshot.resample_counts) and not counts.is_complete:
        activity = "Resampling" if is_running else f"{status} while resampling"
        resamples = f"{counts.completed_count} of {counts.total_count} done"
        return f"{activity}: {resamples} · {elapsed}", counts.completed_count / counts.total_count
    fraction = _estimate_progress(selection)
    if not is_running:
        steps = f" after {format_count(snapshot.completed_steps, unit)}" if unit else ""
        return f"{status}{steps} · {elapsed}", fraction
    if not unit or not snapshot.completed_steps:
        return "Running", fraction
    steps = f"{snapshot.completed_steps} of at most {snapshot.total_steps}"
    return f"{unit.capitalize()} {steps} · {elapsed}", fraction


def _estimate_progress(selection: Selection) -> float:
    snapshot = selection.snapshot
    if snapshot.status is RunStatus.FINISHED:
        return 1
    step_fraction = snapshot.completed_steps / snapshot.total_steps
    if selection.settings.method_spec.null_feature_kind != "shadow":
        return step_fraction
    decided_fraction = float(np.mean(snapshot.decisions != TENTATIVE))
    warmup = min(snapshot.completed_steps / _PROGRESS_WARMUP_ROUNDS, 1)
    return max(step_fraction, _MAX_ESTIMATED_PROGRESS * decided_fraction * warmup)


def count_decisions(selection: Selection) -> dict[str, int]:
    """Count the columns by decision. "skipped" and "given" appear only if they occur."""
    counts = {
        "confirmed": len(selection.confirmed),
        "tentative": len(selection.tentative),
        "rejected": len(selection.rejected),
    }
    if skipped_count := len(selection.skipped):
        counts["skipped"] = skipped_count
    if given_count := int((selection.snapshot.decisions == GIVEN).sum()):
        counts["given"] = given_count
    return counts


def select_display_rows(decisions: np.ndarray, max_rows: int) -> np.ndarray:
    """Return the indices of the rows to show of a ranked table: the best of each decision."""
    rank_in_decision = pd.Series(decisions).groupby(decisions).cumcount().to_numpy()
    reserved_counts = np.select(
        [decisions == "tentative", decisions == "rejected"],
        [int(max_rows * _TENTATIVE_ROW_FRACTION), _MIN_REJECTED_ROWS],
    )
    reserved_first = np.argsort(rank_in_decision >= reserved_counts, kind="stable")
    return np.sort(reserved_first[:max_rows])


def get_preview_rows(selection: Selection, max_rows: int) -> tuple[list[int], str]:
    """Return the rows to show of `collapse_families`, and a footer that counts the others."""
    table = collapse_families(selection)
    decisions = table["decision"].to_numpy()
    if len(table) <= max_rows + _ROW_LIMIT_SLACK:
        return list(range(len(table))), ""
    shown_rows = select_display_rows(decisions, max_rows)
    hidden_sizes = pd.Series(np.delete(count_columns_per_row(table), shown_rows))
    hidden_counts = hidden_sizes.groupby(np.delete(decisions, shown_rows), sort=False).sum()
    counts = ", ".join(f"{count:,} {decision}" for decision, count in hidden_counts.items())
    return shown_rows.tolist(), f"Not shown: {counts}."
