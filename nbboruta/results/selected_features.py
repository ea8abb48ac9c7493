"""Choose the selected features from the decisions, the options and the subset search.

The steps are: the supported features (the decisions, `tentative` and `min_frequency`), the relevant
ones (`prune`), the size limit (`k` or `compact`), and the overrides (`keep`, `given` and `drop`).
A unit is a family or a single feature; `k` counts units.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, compress

import numpy as np

from nbboruta.methods.snapshot import GIVEN, Snapshot
from nbboruta.methods.subset_search.compact import SubsetSearchResult
from nbboruta.methods.subset_search.greedy_search import FeatureUnit, Subset
from nbboruta.methods.subset_search.ordering import SearchCandidates
from nbboruta.results.selection_protocol import SelectionLike

# 20 resamples cannot tell higher frequencies apart, so the subset search chooses among them.
_TIED_FREQUENCY = 0.9
# The folds test the unconfirmed features only as a group, and their gain favors continuous noise.
# So each must also pass the method's test, without its correction for the other features.
_MAX_ADDITIONAL_P_VALUE = 0.05


def rank_features(snapshot: Snapshot) -> np.ndarray:
    """Return the feature indices by descending decision, ranking score and importance."""
    ranking_scores = snapshot.ranking_scores
    if ranking_scores is None:
        ranking_scores = np.zeros(len(snapshot.decisions))
    return np.lexsort((-snapshot.importance, -ranking_scores, -snapshot.decisions))


def compute_frequency_mask(selection: SelectionLike) -> np.ndarray:
    """Mark the features that reach `min_frequency`, or all if no resample has completed."""
    settings = selection.settings
    frequencies = selection.snapshot.compute_frequencies(settings.tentative)
    if frequencies is None or settings.min_frequency is None:
        return np.ones(len(selection.feature_labels), dtype=bool)
    return frequencies >= settings.min_frequency


def _keep_most_frequent_units(
    selection: SelectionLike, units: tuple[FeatureUnit, ...], relevant_count: int
) -> tuple[FeatureUnit, ...]:
    """Under `min_frequency`, reduce the units to the `k` most frequent relevant ones, with ties."""
    frequencies = selection.snapshot.compute_frequencies(selection.settings.tentative)
    if frequencies is None or selection.requested_size is None:
        return units
    unit_count = selection.requested_size - count_kept_units(selection)
    if not 0 < unit_count < relevant_count:
        return units
    unit_frequencies = frequencies[[unit[0] for unit in units[:relevant_count]]]
    cutoff = min(np.sort(unit_frequencies)[-unit_count], _TIED_FREQUENCY)
    return tuple(compress(units, unit_frequencies >= cutoff))


def choose_selected_labels(selection: SelectionLike) -> set[Hashable]:
    if selection.has_size_limit:
        indices = _apply_size_limit(selection)
    else:
        indices = selection.relevant_indices
    settings = selection.settings
    labels = {selection.feature_labels[index] for index in indices}
    return labels.union(settings.keep, settings.given).difference(settings.drop)


def _apply_size_limit(selection: SelectionLike) -> list[int]:
    candidates = build_search_candidates(selection)
    search, units = selection.search_result, candidates.units
    if search is not None:
        # A result without rows cannot search again, so its search may predate `choose`.
        order = get_search_order(selection, search)
        ranks = {index: rank for rank, unit in enumerate(order) for index in unit}
        units = sorted(units, key=lambda unit: ranks.get(unit[0], len(order)))
    if selection.requested_size is None and search is not None:
        relevant_indices = set(selection.relevant_indices)
        units = [unit for unit in units if unit[0] in relevant_indices]
    unit_count = candidates.preferred_count
    if search is not None or selection.requested_size is not None:
        unit_count = _count_free_units(selection)
    return [*chain.from_iterable(units[:unit_count]), *get_additional_indices(selection)]


def _count_free_units(selection: SelectionLike) -> int:
    """Count the units that `k`, or else the search, selects beside the kept ones."""
    if selection.requested_size is not None:
        return max(selection.requested_size - count_kept_units(selection), 0)
    assert selection.search_result is not None
    return selection.search_result.find_smallest_size(selection.settings.tolerance)


def get_search_order(selection: SelectionLike, search: SubsetSearchResult) -> Subset:
    """Return the search's units, starting with the best subset of the selected size."""
    return search.get_order(_count_free_units(selection))


def get_additional_indices(selection: SelectionLike) -> list[int]:
    """Return the features that `compact` selects although the method did not."""
    search, settings = selection.search_result, selection.settings
    # `prune` is a condition on every selected feature, which these may fail.
    if search is None or not settings.compact or settings.prune:
        return []
    labels, dropped_labels = selection.feature_labels, set(settings.drop)
    p_values = selection.snapshot.statistics.get("p_value", np.full(len(labels), np.nan))
    indices = chain.from_iterable(
        unit
        for unit in search.find_additional_units(settings.tolerance)
        if p_values[list(unit)].min() * len(unit) <= _MAX_ADDITIONAL_P_VALUE
    )
    return [index for index in indices if labels[index] not in dropped_labels]


def build_search_candidates(selection: SelectionLike) -> SearchCandidates:
    """Return the units that a subset search would order, with the relevant ones first."""
    settings, labels = selection.settings, selection.feature_labels
    fixed_labels = {*settings.keep, *settings.given}
    overridden_labels = fixed_labels.union(settings.drop)
    fixed_indices = tuple(index for index, label in enumerate(labels) if label in fixed_labels)
    relevant_indices = set(selection.relevant_indices)
    is_frequent = compute_frequency_mask(selection)
    free_indices = [
        index
        for index in selection.ranked_indices.tolist()
        if labels[index] not in overridden_labels and is_frequent[index]
    ]
    free_indices.sort(key=lambda index: index not in relevant_indices)
    units = group_into_units(selection, free_indices)
    relevant_count = sum(unit[0] in relevant_indices for unit in units)
    units = _keep_most_frequent_units(selection, units, relevant_count)
    relevant_count = min(relevant_count, len(units))
    interactions = _list_interactions(selection.snapshot, units[:relevant_count], fixed_indices)
    return SearchCandidates(units, fixed_indices, relevant_count, interactions)


def _list_interactions(
    snapshot: Snapshot, units: Subset, fixed_indices: Sequence[int]
) -> tuple[Subset, ...]:
    """Return the method's interactions that `units` can complete, in the order of `units`."""
    units_by_index = {index: unit for unit in units for index in unit}
    interactions = []
    for index in units_by_index:
        if partners := snapshot.interaction_partners.get(index):
            factors = {index, *partners}.difference(fixed_indices)
            if factors <= units_by_index.keys():
                interactions.append(tuple(sorted({units_by_index[factor] for factor in factors})))
    return tuple(dict.fromkeys(interactions))


def group_into_units(
    selection: SelectionLike, feature_indices: Iterable[int]
) -> tuple[tuple[int, ...], ...]:
    """Group by family, in the order of each unit's first member. Given features are omitted."""
    families = {column.feature_index: column.family for column in selection.schema.candidates}
    units: dict[Hashable, list[int]] = defaultdict(list)
    for index in feature_indices:
        if selection.snapshot.decisions[index] != GIVEN:
            # The tuple keeps a family with an integer name apart from a feature index.
            key = index if families[index] is None else (families[index],)
            units[key].append(index)
    return tuple(tuple(sorted(unit)) for unit in units.values())


def count_kept_units(selection: SelectionLike, kept_indices: Sequence[int] | None = None) -> int:
    """Count what `keep` contributes to `k`: the units of `kept_indices`, and skipped columns."""
    kept_labels = selection.settings.keep
    if kept_indices is None:
        kept_indices = get_feature_indices(selection, kept_labels)
    skipped_labels = set(kept_labels).difference(selection.feature_labels)
    return len(group_into_units(selection, kept_indices)) + len(skipped_labels)


def count_selected_units(selection: SelectionLike) -> int:
    """Count the selection as `k` and the size curve do: a family as one, and no given column."""
    return count_kept_units(selection, get_feature_indices(selection, selection.selected))


def get_feature_indices(selection: SelectionLike, labels: Iterable[Hashable]) -> list[int]:
    """Return the indices of `labels` in rank order. A skipped column has no index."""
    label_set, feature_labels = set(labels), selection.feature_labels
    return [
        index for index in selection.ranked_indices.tolist() if feature_labels[index] in label_set
    ]


def get_row_level_labels(selection: SelectionLike) -> list[Hashable]:
    """Return the features that pass only without the inferred row structure, in rank order."""
    mask, ranking = selection.snapshot.passes_only_row_level, selection.ranked_indices
    if mask is None:
        return []
    return [selection.feature_labels[index] for index in ranking[mask[ranking]]]
