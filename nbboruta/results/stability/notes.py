"""The diagnostics and the table notes on unstable effects and on `min_frequency`."""

from collections.abc import Iterator

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_count, format_list, format_value
from nbboruta.results.selected_features import compute_frequency_mask
from nbboruta.results.selection_protocol import SelectionLike

_MAX_DESCRIBED_CHANGES = 4  # keeps the warning short


def report_unstable_effects(selection: SelectionLike) -> Iterator[Diagnostic]:
    selected_labels = set(selection.selected)
    descriptions = {
        label: finding.description
        for finding in selection.unstable_effects
        if (label := selection.feature_labels[finding.feature_index]) in selected_labels
    }
    if not descriptions:
        return
    parts = [f"{format_value(label)} {text}" for label, text in descriptions.items()]
    if omitted_count := len(parts[_MAX_DESCRIBED_CHANGES:]):
        parts[_MAX_DESCRIBED_CHANGES:] = [f"and {format_count(omitted_count, 'more column')}"]
    message = (
        f"Unstable effect on the target: {'; '.join(parts)}. A model that is fitted on all "
        "periods may fail on new rows. Drop these columns, or select on recent rows. "
        "assess_stability() gives the effect in each period."
    )
    yield Diagnostic("unstable_effect", "warning", tuple(descriptions), message)


def report_min_frequency(selection: SelectionLike) -> Iterator[Diagnostic]:
    min_frequency, counts = selection.settings.min_frequency, selection.snapshot.resample_counts
    if min_frequency is None:
        return
    completed = format_count(selection.snapshot.completed_resamples, "resample")
    if counts is None or not counts.is_complete:
        outcome = "uses only those" if selection.snapshot.completed_resamples else "is not applied"
        message = f"The run ended after {completed}, so min_frequency {outcome}. Resume it."
        yield Diagnostic("resampling_incomplete", "info", (), message)
    labels = [selection.feature_labels[index] for index in _get_infrequent_indices(selection)]
    selected_labels = set(selection.selected)  # `keep` overrides `min_frequency`
    labels = [label for label in labels if label not in selected_labels]
    sentences = []
    if labels:
        sentences.append(
            f"Below min_frequency={min_frequency:g} in {completed}, and not selected: "
            f"{format_list(labels)}."
        )
    k = selection.requested_size or selection.settings.k
    if k and len(selected_labels) < k and not compute_frequency_mask(selection).all():
        sentences.append(f"Fewer than k={k} columns reach min_frequency. Lower it to select more.")
    if sentences:
        yield Diagnostic("low_frequency", "info", tuple(labels), " ".join(sentences))


def iter_stability_notes(selection: SelectionLike) -> Iterator[tuple[int, str]]:
    """Yield (feature index, note) pairs for the column `note` of the table."""
    for finding in selection.unstable_effects:
        yield finding.feature_index, f"its effect {finding.description}"
    for index in _get_infrequent_indices(selection):
        yield index, "below min_frequency"


def _get_infrequent_indices(selection: SelectionLike) -> list[int]:
    """Return the features that the run on all rows supports and `min_frequency` removes."""
    is_supported = selection.snapshot.compute_support_mask(selection.settings.tentative)
    is_removed = is_supported & ~compute_frequency_mask(selection)
    return selection.ranked_indices[is_removed[selection.ranked_indices]].tolist()
