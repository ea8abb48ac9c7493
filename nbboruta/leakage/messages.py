"""Describe suspected leaks as diagnostics."""

from collections.abc import Hashable, Iterable, Sequence

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_list
from nbboruta.leakage.findings import Leaks

LEAK_CODE = "leak"


def build_leak_warning(leaks: Leaks, labels: Sequence[Hashable]) -> Diagnostic:
    """`labels` is by feature index, and `leaks` must have a suspect."""
    remedy = "Exclude any column that is unknown at prediction time"
    if leaks.attributed_indices:
        remedy += ', or pass leaks="drop"'
    else:
        remedy += ': these are equally necessary, so leaks="drop" drops none of them'
    message = f"Possible leak: {_describe_evidence(leaks, labels)}. {remedy}."
    return Diagnostic("leak", "warning", _get_labels(leaks.suspect_indices, labels), message)


def build_drop_note(
    leaks: Leaks, dropped_indices: Iterable[int], labels: Sequence[Hashable]
) -> Diagnostic:
    dropped_labels = _get_labels(dropped_indices, labels)
    message = (
        f"Dropped {format_list(dropped_labels)} before the selection, as a possible leak: "
        f"{_describe_evidence(leaks, labels)}. Name a column in keep to retain it."
    )
    return Diagnostic("leak", "info", dropped_labels, message)


def _describe_evidence(leaks: Leaks, labels: Sequence[Hashable]) -> str:
    def format_labels(indices: Iterable[int]) -> str:
        return format_list(_get_labels(indices, labels))

    sources, clauses = [], []
    if leaks.single_indices:
        sources.append(format_labels(leaks.single_indices))
    if leaks.assisted_indices:
        partners = format_labels(leaks.partner_indices)
        sources.append(f"{format_labels(leaks.assisted_indices)} in combination with {partners}")
    if leaks.joint_indices:
        sources.append(f"{format_labels(leaks.joint_indices)} together")
    if sources:
        clauses.append(
            f"the target is predicted almost perfectly from {', and from '.join(sources)}"
        )
    if leaks.missingness_indices:
        columns = format_labels(leaks.missingness_indices)
        clauses.append(f"the missing values of {columns} identify a class of the target")
    return "; ".join(clauses)


def _get_labels(indices: Iterable[int], labels: Sequence[Hashable]) -> tuple[Hashable, ...]:
    return tuple(dict.fromkeys(labels[index] for index in indices))
