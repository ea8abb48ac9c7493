"""Derive a selection with other columns: the top k, a compact subset, or manual choices.

These functions fit nothing. If the new selection needs a run or a subset search, its status is
RUNNING, and `workflows.runner.iter_selections` completes it. A completed search is reused by later
requests with the same candidates.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from nbboruta.data.frames import LabelIndex
from nbboruta.errors import InputError, format_list
from nbboruta.methods.snapshot import RunStatus, Snapshot
from nbboruta.methods.subset_search.compact import SubsetSearchState
from nbboruta.options.definition import Options, get_methods_for_option
from nbboruta.options.validation import validate_options
from nbboruta.preprocessing.kept_columns import add_missing_encoders
from nbboruta.results.redundancy import reassign_representatives
from nbboruta.results.selected_features import build_search_candidates, get_feature_indices
from nbboruta.results.selection import PendingSearch, Selection


def request_top_k[S: Selection](selection: S, k: int) -> S:
    settings = replace(selection.settings, compact=False)
    if settings.method_spec.has_subset_search_for_k:
        return schedule_search(replace(selection, settings=replace(settings, k=k), rank_limit=None))
    return replace(selection, settings=settings, rank_limit=k)


def request_compact_subset[S: Selection](selection: S, tolerance: float | None = None) -> S:
    settings = selection.settings
    if not settings.method_spec.has_option("compact"):
        raise InputError(
            f"The method {settings.method!r} cannot use compact, which is for "
            f"{', '.join(get_methods_for_option('compact'))}. Use top(k), or change the method."
        )
    if selection.dataset is None and selection.search_result is None:
        raise InputError("This result holds no rows to search. Select again with compact=True.")
    tolerance = settings.tolerance if tolerance is None else tolerance
    settings = replace(settings, compact=True, tolerance=tolerance, k=None)
    return schedule_search(replace(selection, settings=settings, rank_limit=None))


def apply_choices[S: Selection](
    selection: S,
    keep: Iterable[Hashable] = (),
    drop: Iterable[Hashable] = (),
    tentative: str | None = None,
) -> S:
    """Add these choices to the options. Call `schedule_update` on the result before using it."""
    choices = validate_options({"keep": keep, "drop": drop, "tentative": tentative})
    keep, drop = choices.get("keep", ()), choices.get("drop", ())
    labels = LabelIndex(candidate.label for candidate in selection.schema.candidates)
    # Both calls raise for an unknown label.
    labels.get_indices(keep, "keep")
    labels.get_indices(drop, "drop")
    dropped_labels = set(drop)  # `in` on a tuple would broadcast a NumPy scalar over a tuple label
    if conflicts := [label for label in keep if label in dropped_labels]:
        raise InputError(f"keep and drop both name {format_list(conflicts)}. Choose one.")
    previous, schema = selection.settings, selection.schema
    if conflicts := [label for label in previous.given if label in dropped_labels]:
        raise InputError(
            f"A given column is always selected, so it cannot be dropped; got "
            f"{format_list(conflicts)}. Remove it from given, and run again."
        )
    overridden = {*keep, *drop}
    settings = replace(
        previous,
        keep=(*(label for label in previous.keep if label not in overridden), *keep),
        drop=(*(label for label in previous.drop if label not in overridden), *drop),
        tentative=choices.get("tentative", previous.tentative),
    )
    if selection.dataset and keep:
        schema = add_missing_encoders(schema, selection.dataset.table, keep)
    return replace(selection, schema=schema, settings=settings)


def schedule_update[S: Selection](selection: S, previous: Options) -> S:
    """Set the selection running if the change from `previous` invalidates its run or search."""
    settings = selection.settings
    if _get_constraints(settings) != _get_constraints(previous):
        if selection.dataset is None:
            return _update_without_rows(selection)
        if settings.method_spec.is_constrained:
            initial_snapshot = Snapshot.create_initial(len(selection.feature_labels))
            return replace(selection, snapshot=initial_snapshot, seconds=0.0, sanity_message="")
    return schedule_search(selection)


def _get_constraints(settings: Options) -> tuple[set[Hashable], set[Hashable], int | None]:
    return set(settings.keep), set(settings.drop), settings.k


def _update_without_rows[S: Selection](selection: S) -> S:
    """Nothing can run, so `k` uses the stored ranking and `prune` the stored groups."""
    settings = selection.settings
    if settings.prune:
        representative_indices = reassign_representatives(
            selection.representative_indices,
            kept_indices=set(get_feature_indices(selection, settings.keep)),
            dropped_indices=set(get_feature_indices(selection, settings.drop)),
        )
        findings = replace(selection.findings, representative_indices=representative_indices)
        selection = replace(selection, stored_findings=findings)
    if settings.method_spec.is_constrained:
        selection = replace(selection, rank_limit=selection.rank_limit or settings.k)
    return selection


def select_exactly[S: Selection](selection: S, labels: Iterable[Hashable]) -> S:
    """Select exactly `labels`, through `keep` and `drop` options that a new run reproduces."""
    labels, settings = list(labels), selection.settings
    method = settings.method_spec
    if method.has_subset_search_for_k:
        settings = replace(settings, k=None)
    selection = replace(selection, settings=replace(settings, compact=False), rank_limit=None)
    can_run_again = method.is_constrained and selection.dataset is not None
    if labels and can_run_again and method.has_option("k"):
        settings = replace(settings, keep=(), k=len(labels), threshold=None)
        return apply_choices(replace(selection, settings=settings), keep=labels)

    requested_labels, selected_labels = set(labels), dict.fromkeys(selection.selected)
    if method.is_constrained or settings.prune:  # another column could replace a dropped one
        keep = labels
        drop_candidates = selected_labels | dict.fromkeys(selection.feature_labels)
    else:
        keep = [label for label in labels if label not in selected_labels]
        drop_candidates = selected_labels
    drop = [label for label in drop_candidates if label not in requested_labels]
    return apply_choices(selection, keep, drop)


def schedule_search[S: Selection](selection: S) -> S:
    """Set the selection running if its options require a subset search that it does not hold."""
    previous_search = selection.pending_search
    involves_search = selection.search_result is not None or selection.is_search_required
    if selection.dataset is None or not (involves_search or previous_search):
        return selection
    method_status = previous_search.method_status if previous_search else selection.snapshot.status
    selection = replace(replace_status(selection, method_status), pending_search=None)
    if not involves_search:
        return selection

    candidates = build_search_candidates(selection)
    if selection.search_result and selection.search_result.has_same_candidates(candidates):
        return selection
    if not selection.is_search_required:
        return replace(selection, search_result=None)
    state = SubsetSearchState(candidates)
    if previous_search and previous_search.state.candidates == candidates:
        state = previous_search.state
    pending_search = PendingSearch(state, method_status, selection.settings.max_rounds)
    running = replace_status(selection, RunStatus.RUNNING)
    return replace(running, search_result=None, pending_search=pending_search)


def replace_status[S: Selection](selection: S, status: RunStatus) -> S:
    return replace(selection, snapshot=replace(selection.snapshot, status=status))
