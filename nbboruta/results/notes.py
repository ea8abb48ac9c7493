"""Collect the diagnostics of a selection."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_count, format_list, format_value
from nbboruta.leakage.messages import LEAK_CODE, build_leak_warning
from nbboruta.methods.snapshot import RunStatus
from nbboruta.methods.subset_search.compact import SubsetSearchResult
from nbboruta.options.advice import COMPACT_ADVICE, RESUME_ADVICE
from nbboruta.results.selected_features import (
    count_kept_units,
    get_additional_indices,
    get_feature_indices,
    get_row_level_labels,
)
from nbboruta.results.selection_protocol import SelectionLike
from nbboruta.results.stability.notes import report_min_frequency, report_unstable_effects

_LARGE_SELECTION_SIZE = 10  # above this many columns, a diagnostic suggests `compact`
_UNCERTAIN_SIZE_RATIO = 2  # a compact size is uncertain if it may be this many times too large
_MAX_LISTED_GROUPS = 2  # keeps the message on redundant columns short
_REMEDY_BY_OPTION = {
    "alpha": "a higher alpha",
    "percentile": "a lower percentile",
    "penalty": "a lower penalty",
    "threshold": "a lower threshold",
}
_TENTATIVE_OUTCOMES = {
    "drop": "left out",
    "keep": "selected",
    "resolve": "settled by the rough fix",
}


def collect_diagnostics(selection: SelectionLike) -> list[Diagnostic]:
    """Return all diagnostics, warnings first."""
    return _sort_by_severity(_generate_diagnostics(selection))


def collect_warnings(selection: SelectionLike) -> list[Diagnostic]:
    """Return the warnings of `collect_diagnostics`, without computing reasons or redundancy."""
    diagnostics = list(_report_leaks(selection))
    if selection.snapshot.status is not RunStatus.RUNNING:
        diagnostics += _report_structure_conflict(selection)
        diagnostics += _report_round_limit(selection)
        diagnostics += report_unstable_effects(selection)
    diagnostics += selection.schema.diagnostics
    return [diagnostic for diagnostic in diagnostics if diagnostic.is_warning]


def collect_evaluation_diagnostics(selection: SelectionLike) -> list[Diagnostic]:
    """Return the selection's diagnostics, and one on time-based or group-based folds."""
    problem, diagnostics = selection.required_dataset.problem, collect_diagnostics(selection)
    has_default_folds = isinstance(selection.settings.cv, int | None)
    if has_default_folds and problem.has_time_splits:
        message = "The folds go forward in time: each is scored on rows after its training rows."
        diagnostics.append(Diagnostic("time_folds", "info", (), message))
    elif has_default_folds and problem.groups is not None:
        message = "Each fold is scored on groups that are not in its training rows."
        diagnostics.append(Diagnostic("group_folds", "info", (), message))
    return diagnostics


def merge_diagnostics(selections: Mapping[str, SelectionLike]) -> list[Diagnostic]:
    """Return each diagnostic once, prefixed with the selections' names unless all have it."""
    names_by_diagnostic = defaultdict(list)
    for name, selection in selections.items():
        for diagnostic in collect_diagnostics(selection):
            names_by_diagnostic[diagnostic].append(name)
    merged = []
    for diagnostic, names in sorted(names_by_diagnostic.items(), key=lambda item: -len(item[1])):
        if len(names) < len(selections):
            diagnostic = replace(diagnostic, message=f"{', '.join(names)}: {diagnostic.message}")
        merged.append(diagnostic)
    return _sort_by_severity(_remove_repeated_leaks(merged))


def _remove_repeated_leaks(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Keep only the leak warnings that add a column. Methods may find different partners."""
    leak_warnings = [item for item in diagnostics if item.code == LEAK_CODE and item.is_warning]
    named_labels, repeated = set[Hashable](), set[Diagnostic]()
    for warning in sorted(leak_warnings, key=lambda item: -len(item.columns)):
        if named_labels.issuperset(warning.columns):
            repeated.add(warning)
        named_labels.update(warning.columns)
    return [diagnostic for diagnostic in diagnostics if diagnostic not in repeated]


def _sort_by_severity(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: not diagnostic.is_warning)


def _generate_diagnostics(selection: SelectionLike) -> Iterator[Diagnostic]:
    """Leaks come first, since they invalidate everything else."""
    yield from _report_leaks(selection)
    yield from (item for item in selection.schema.diagnostics if item.code == LEAK_CODE)
    if selection.snapshot.status is not RunStatus.RUNNING:
        yield from _report_structure_conflict(selection)
        yield from report_unstable_effects(selection)
        yield from report_min_frequency(selection)
        yield from _report_size(selection)
        yield from _report_tentative(selection)
        yield from _report_round_limit(selection)
        yield from _report_no_signal(selection)
    if group_count := selection.schema.n_groups:
        message = f"The evidence rests on {format_count(group_count, 'group')}."
        yield Diagnostic("group_count", "info", (), message)
    yield from _report_redundancy(selection)
    yield from (item for item in selection.schema.diagnostics if item.code != LEAK_CODE)


def _report_leaks(selection: SelectionLike) -> Iterator[Diagnostic]:
    """Warn about the suspects that the user has not dropped."""
    dropped_indices = set(get_feature_indices(selection, selection.settings.drop))
    leaks = selection.leaks.remove_features(dropped_indices)
    if leaks.suspect_indices:
        yield build_leak_warning(leaks, selection.feature_labels)


def _report_structure_conflict(selection: SelectionLike) -> Iterator[Diagnostic]:
    if not (labels := get_row_level_labels(selection)):
        return
    structures, options = [], []
    for diagnostic in selection.schema.diagnostics:
        name = format_value(diagnostic.columns[0]) if diagnostic.columns else ""
        if diagnostic.code == "inferred_groups":
            structures.append(f"grouped by {name}" if name else "runs of repeated measures")
            options.append(f"groups={name or '...'}")
        elif diagnostic.code == "inferred_time":
            order = f"the order of {name}" if name else "row order"
            structures.append(f"a time series in {order}")
            options.append(f"time={name or '...'}")
    message = (
        f"Tentative, and selected: {format_list(labels)}. The rows appear to be "
        f"{' and '.join(structures)}, and these columns pass the test only if they are not. Pass "
        f'{" and ".join(options)} to drop them, or rows="independent" to confirm them.'
    )
    yield Diagnostic("row_dependence", "warning", tuple(labels), message)


def _report_size(selection: SelectionLike) -> Iterator[Diagnostic]:
    search, settings = selection.search_result, selection.settings
    selected_count = len(selection.selected)
    can_compact = settings.method_spec.has_option("compact") and selection.dataset is not None
    if selection.search_progress is not None and selection.is_search_required:
        fallback = "the best by rank" if selection.requested_size else "all the relevant columns"
        message = (
            f"The subset search ended early, so {fallback} are selected. "
            f"{RESUME_ADVICE} to finish it."
        )
        yield Diagnostic("search_incomplete", "info", (), message)
    elif search and settings.compact and selected_count:
        yield from _report_compact_size(selection, search)
    elif can_compact and not selection.has_size_limit and selected_count > _LARGE_SELECTION_SIZE:
        message = (
            f"{selected_count:,} columns are selected, and a model may need far fewer. "
            f"{COMPACT_ADVICE} to find the fewest that keep the score."
        )
        yield Diagnostic("large_selection", "info", (), message)


def _report_compact_size(
    selection: SelectionLike, search: SubsetSearchResult
) -> Iterator[Diagnostic]:
    tolerance = selection.settings.tolerance
    rule, size = search.build_size_rule(tolerance), search.find_smallest_size(tolerance)
    prefix = f"Compact: {format_count(len(selection.selected), 'column')}"
    goal = f"{100 * (1 - tolerance):g}% of the score above the null model ({search.scoring})"
    plausible_size = max(rule.find_plausible_size(), 1)
    if labels := [selection.feature_labels[index] for index in get_additional_indices(selection)]:
        message = (
            f"{prefix}, including {len(labels):,} that the method did not confirm: "
            f"{format_list(labels)}. The cross-validated models need them to keep {goal}."
        )
        yield Diagnostic("compact_unconfirmed", "info", tuple(labels), message)
    elif plausible_size * _UNCERTAIN_SIZE_RATIO <= size:
        message = (
            f"{prefix}. The size curve is too noisy to tell how many are needed: as few as "
            f"{plausible_size + count_kept_units(selection):,} may keep {goal}. "
            "Use more rows, a larger tolerance, or top(k)."
        )
        yield Diagnostic("compact_uncertain", "info", (), message)
    elif size < search.max_size:
        yield Diagnostic("compact_size", "info", (), f"{prefix}, the fewest that keep {goal}.")
    else:  # the curve may require more columns than are relevant, so `goal` may be missed
        yield Diagnostic("compact_size", "info", (), f"{prefix}. No fewer clearly keep {goal}.")


def _report_tentative(selection: SelectionLike) -> Iterator[Diagnostic]:
    row_level_labels = set(get_row_level_labels(selection))  # these have their own warning
    if labels := [label for label in selection.tentative if label not in row_level_labels]:
        outcome = _TENTATIVE_OUTCOMES[selection.settings.tentative]
        message = (
            f"Tentative, and {outcome}: {format_list(labels)}. {RESUME_ADVICE} to decide them."
        )
        yield Diagnostic("tentative", "info", tuple(labels), message)


def _report_round_limit(selection: SelectionLike) -> Iterator[Diagnostic]:
    if _has_no_discovery(selection) and _is_round_limited(selection):
        message = (
            f"The run reached max_rounds={selection.settings.max_rounds} before any column was "
            "confirmed, which does not show that there is no signal. Increase max_rounds."
        )
        yield Diagnostic("max_rounds_reached", "warning", tuple(selection.tentative), message)


def _report_no_signal(selection: SelectionLike) -> Iterator[Diagnostic]:
    if not _has_no_discovery(selection) or _is_round_limited(selection):
        return
    remedies = ["more rows", "other features", *_list_option_remedies(selection)]
    message = (
        "No column was confirmed. Check the target and the task; then try "
        f"{', '.join(remedies[:-1])} or {remedies[-1]}."
    )
    yield Diagnostic("nothing_confirmed", "info", (), message)
    if effect_note := selection.reasons.detectable_effect_note:
        yield Diagnostic("detectable_effect", "info", (), effect_note)


def _list_option_remedies(selection: SelectionLike) -> list[str]:
    settings = selection.settings
    if settings.is_default_rule:  # a lower `percentile` would void its error rate
        return ["a higher error_rate" if settings.fdr is None else "a higher fdr"]
    has_option = settings.method_spec.has_option
    return [advice for name, advice in _REMEDY_BY_OPTION.items() if has_option(name)]


def _has_no_discovery(selection: SelectionLike) -> bool:
    is_finished = selection.snapshot.status is RunStatus.FINISHED
    return is_finished and not selection.confirmed and not get_row_level_labels(selection)


def _is_round_limited(selection: SelectionLike) -> bool:
    """Whether the run reached `max_rounds` with undecided features."""
    settings = selection.settings
    # With `fdr`, the last round rejects every undecided feature, so none stays tentative.
    is_undecided = bool(selection.tentative) or settings.fdr is not None
    has_rounds = settings.method_spec.progress_unit == "round"
    return is_undecided and has_rounds and selection.snapshot.completed_steps >= settings.max_rounds


def _report_redundancy(selection: SelectionLike) -> Iterator[Diagnostic]:
    if selection.has_size_limit or not (groups := selection.redundant):
        return
    parts = [format_list(group) for group in groups[:_MAX_LISTED_GROUPS]]
    if len(groups) > _MAX_LISTED_GROUPS:
        parts.append(f"and {format_count(len(groups) - _MAX_LISTED_GROUPS, 'more set')}")
    if selection.settings.prune:
        advice = "Only the best of each is selected."
    else:
        advice = "With prune, one of each is selected."
    message = f"Some columns are redundant: {'; '.join(parts)}. {advice}"
    columns = tuple(label for group in groups for label in group)
    yield Diagnostic("redundant_columns", "info", columns, message)
