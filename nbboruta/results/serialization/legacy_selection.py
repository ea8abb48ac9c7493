"""Keep the selected columns of a result that was stored in an earlier format.

`selected` is derived, not stored, so today's rule could give a deployed pipeline other columns.
Formats 1 and 3 applied `keep` and `drop` after `k`, `compact` and `prune`, and read the size curve
differently. Format 4 chose the unconfirmed columns of `compact` differently.
"""

from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.optimize import isotonic_regression

from nbboruta.methods.subset_search.compact import SubsetSearchResult
from nbboruta.results.selected_features import group_into_units
from nbboruta.results.selection import Selection

# As in those releases.
_TOLERANCE_RESERVE = 0.004
_FOLD_SIZE_FACTOR, _MAX_SIZE_WITH_UNCONFIRMED = 2, 64


def preserve_selected[S: Selection](selection: S, format_version: int) -> S:
    """Where the rules disagree, replace the size options with equivalent `keep` and `drop`."""
    settings = selection.settings
    if not (selection.has_size_limit or settings.keep or settings.drop):
        return selection
    if format_version == 4:
        expected, indices = set(selection.selected), _select_unconfirmed(selection)
    else:
        expected, indices = set(), _select_before_overrides(selection)
    expected |= {selection.feature_labels[index] for index in indices}
    expected = (expected | {*settings.keep, *settings.given}) - set(settings.drop)
    if expected == set(selection.selected):
        return selection
    supported = [selection.feature_labels[index] for index in selection.supported_indices]
    # With `prune`, dropping a column could otherwise prune a selected one.
    implied = {*settings.given, *(() if settings.prune else supported)}
    missing = [
        label for label in selection.feature_labels if label in expected and label not in implied
    ]
    surplus = [label for label in supported if label not in expected]
    settings = replace(
        settings,
        compact=False,
        k=None if settings.method_spec.has_subset_search_for_k else settings.k,
        keep=tuple(dict.fromkeys([*settings.keep, *missing])),
        drop=tuple(dict.fromkeys([*settings.drop, *surplus])),
    )
    return replace(selection, settings=settings, rank_limit=None, pending_search=None)


def _select_unconfirmed(selection: Selection) -> list[int]:
    """The next units, if twice the confirmed count missed the score by one standard error."""
    search, settings = selection.search_result, selection.settings
    if search is None or not search.preferred_count or not settings.compact or settings.prune:
        return []
    rule = search.build_size_rule(settings.tolerance)
    fold_size, upper_bounds = (
        _FOLD_SIZE_FACTOR * search.max_size,
        rule.scores + rule.standard_errors,
    )
    if not np.interp(fold_size, rule.sizes, upper_bounds) < rule.required_score:
        return []
    other_units = search.ordered_units[search.preferred_count : _MAX_SIZE_WITH_UNCONFIRMED]
    return list(chain(*other_units[: max(rule.find_estimated_size() - search.max_size, 0)]))


def _select_before_overrides(selection: Selection) -> list[int]:
    search, k = selection.search_result, selection.requested_size
    if search is not None and selection.has_size_limit:
        if k is None:
            size = _find_stored_size(search, selection.settings.tolerance)
        else:
            size = max(k - len(group_into_units(selection, search.fixed_indices)), 0)
        return list(chain(search.fixed_indices, *search.ordered_units[:size]))
    if k is not None:
        return list(chain(*group_into_units(selection, selection.ranked_indices.tolist())[:k]))
    settings = replace(selection.settings, keep=(), drop=())
    return replace(selection, settings=settings).relevant_indices


def _find_stored_size(search: SubsetSearchResult, tolerance: float) -> int:
    """The first size within `tolerance` of the smoothed curve's last score by a standard error."""
    scores = isotonic_regression(search.scores).x
    lift = max(scores[-1] - search.null_model_score, 0)
    required_score = scores[-1] - (tolerance - min(tolerance / 2, _TOLERANCE_RESERVE)) * lift
    if search.standard_errors:
        scores = scores - isotonic_regression(search.standard_errors, increasing=False).x
    is_sufficient = scores >= required_score
    size = search.sizes[int(is_sufficient.argmax()) if is_sufficient.any() else -1]
    return min(max(size, 0 if search.fixed_indices else 1), search.max_size)
