"""Remove cell values from the diagnostics, for a report that is shared outside the notebook.

Reasons and the effects plot need no redaction: they describe only aggregates of many rows.
"""

from dataclasses import replace

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_list
from nbboruta.results.selection import Selection
from nbboruta.results.votes import MethodVotes

# Every code whose message may quote a cell value, with the text that replaces the message.
_REDACTED_NOTES = {
    "ambiguous_dates": "dates in an ambiguous format, which were not parsed",
    "merged_levels": "levels that differ only in letter case or typography are merged",
    "mixed_types": "numbers, dates or durations mixed with other text",
    "mixed_units": "numbers in more than one unit or currency, which were not parsed",
    "parsed_text": "parsed from text; any value that does not parse is treated as missing",
}


def redact_selection[S: Selection](selection: S) -> S:
    schema = selection.schema
    candidates = tuple(
        replace(candidate, note=_REDACTED_NOTES[candidate.note_code])
        if candidate.note_code in _REDACTED_NOTES
        else candidate
        for candidate in schema.candidates
    )
    diagnostics = tuple(map(_redact_diagnostic, schema.diagnostics))
    return replace(
        selection, schema=replace(schema, candidates=candidates, diagnostics=diagnostics)
    )


def _redact_diagnostic(diagnostic: Diagnostic) -> Diagnostic:
    if diagnostic.code not in _REDACTED_NOTES:
        return diagnostic
    subject = format_list(diagnostic.columns) or "The target"  # only an array target has no label
    return replace(diagnostic, message=f"{subject}: {_REDACTED_NOTES[diagnostic.code]}.")


def redact_votes[V: MethodVotes](votes: V) -> V:
    results = {name: redact_selection(result) for name, result in votes.results.items()}
    return replace(votes, results=results)
