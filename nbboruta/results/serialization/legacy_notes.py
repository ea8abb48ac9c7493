"""Assign diagnostic codes to the notes of formats 1 and 3, which were stored as text."""

import re
from collections.abc import Sequence

from nbboruta.errors import format_value

# The first match wins. Notes that quote cell values come first, since reports redact them by code.
_PATTERNS = {
    "ambiguous_dates": r"dates such as .*; convert it",
    "mixed_units": r"numbers in more than one unit",
    "mixed_types": r"mixed with other text",
    "parsed_text": r"held as text|taken as missing",
    "merged_levels": r"differ only in letter case",
    "leak": r"^Possible leak",
    "duplicate_rows": r"^Repeated rows count once",
    "inferred_groups": r"taken as repeated measures",
    "inferred_time": r"taken as a time series",
    "possible_groups": r"taken as independent",
    "missing_target": r"with a missing target\.$",
    "zero_weights": r"of weight zero\.$",
    "empty_rows": r"empty rows?\.$",
    "totals_row": r"which holds totals\.$",
    "frequency_weights": r"pass them as counts",
    "date_parts": r"competes only as earlier or later",
    "model_preprocessing": r"^To fit this table",
    "fixed_model_columns": r"^The model may rely on its exact columns",
    "time_trend": r"the passing of time",
    "thousands_separator": r"seems to part thousands",
    "row_counter": r"whole numbers in row order",
    "identifier": r"an identifier",
    "pooled_levels": r"commonest count as one",
    "unsupported_dtype": r"complex numbers|nested values",
    "all_missing": r"missing in every row",
    "constant": r"(^|: )constant\.?$",
}
_WARNING_CODES = {"leak", "ambiguous_dates", "mixed_units", "thousands_separator"}


def classify_note(note: str) -> str:
    matches = (code for code, pattern in _PATTERNS.items() if re.search(pattern, note))
    return next(matches, "note" if note else "")


def convert_note(note: str, notes_by_label: Sequence[tuple[object, str]]) -> dict[str, object]:
    """A diagnostic of format 4. `notes_by_label` pairs each encoded label with its own note."""
    code = classify_note(note)
    # A message lists only the first few columns that share a note, and ends with that note.
    columns = [label for label, own in notes_by_label if own and note.endswith(f": {own}.")]
    columns = columns or [label for label, _ in notes_by_label if _is_named(label, note)]
    severity = "warning" if code in _WARNING_CODES else "info"
    return {
        "$": "diagnostic",
        "code": code,
        "severity": severity,
        "columns": columns,
        "message": note,
    }


def _is_named(label: object, note: str) -> bool:
    """Only a string label is recognized: any other could be a count in the message."""
    return isinstance(label, str) and format_value(label) in note
