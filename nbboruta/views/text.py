"""Format results as plain text, for terminals and consoles."""

import textwrap
from collections.abc import Sequence

from nbboruta.diagnostics import Diagnostic, remove_shown_warnings
from nbboruta.errors import format_list, truncate_text
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.advice import adapt_advice
from nbboruta.results.fold_scores import FoldScores
from nbboruta.results.selection import Selection
from nbboruta.results.stability.assessment import StabilityAssessment
from nbboruta.results.votes import MethodVotes
from nbboruta.views import summary
from nbboruta.views.family_rows import collapse_families
from nbboruta.views.stability import summary as stability_summary
from nbboruta.views.table_columns import TableColumn, build_selection_columns, build_vote_columns

# These limits keep the text within one terminal screen.
_MAX_ROWS = 20
_MAX_HEADLINE_LABELS = 10
_MAX_CELL_LENGTH = 36
_WRAP_WIDTH = 100


def format_status(selection: Selection) -> str:
    """Return the progress and the decision counts, on one line."""
    progress, _ = summary.describe_progress(selection)
    counts = summary.count_decisions(selection)
    return f"{progress}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}"


def format_selection(selection: Selection) -> str:
    headline = summary.format_selection_headline(selection)
    if selection.status != RunStatus.RUNNING and selection.selected:
        labels = summary.get_ranked_selected_labels(selection)
        headline += f": {format_list(labels, _MAX_HEADLINE_LABELS)}"
    shown_rows, footer = summary.get_preview_rows(selection, _MAX_ROWS)
    columns = build_selection_columns(selection, collapse_families(selection).iloc[shown_rows])
    lines = [
        headline,
        summary.format_subtitle(selection),
        format_status(selection),
        "",
        *_format_table(columns, footer),
    ]
    return _join_with_diagnostics(lines, summary.list_diagnostics(selection))


def format_comparison(votes: MethodVotes) -> str:
    shown_rows = range(min(len(votes.table), _MAX_ROWS))
    columns = [column.take_rows(shown_rows) for column in build_vote_columns(votes)]
    lines = [
        summary.format_comparison_headline(votes),
        ", ".join(f"{name} {seconds:.2f} s" for name, seconds in votes.seconds.items()),
        "",
        *_format_table(columns, summary.format_comparison_footer(votes, len(shown_rows))),
    ]
    return _join_with_diagnostics(lines, votes.diagnostics)


def format_evaluation(scores: FoldScores, shown: Sequence[Diagnostic] = ()) -> str:
    diagnostics = remove_shown_warnings(summary.list_evaluation_diagnostics(scores), shown)
    lines = [scores.summary, *map(": ".join, summary.list_target_scores(scores))]
    return _join_with_diagnostics(lines, diagnostics)


def format_stability(assessment: StabilityAssessment) -> str:
    shown_rows, footer = stability_summary.get_preview_rows(assessment, _MAX_ROWS)
    columns = stability_summary.build_columns(assessment)
    lines = [
        stability_summary.format_headline(assessment),
        stability_summary.format_subtitle(assessment),
        "",
        *_format_table([column.take_rows(shown_rows) for column in columns], footer),
    ]
    return _join_with_diagnostics(lines, ())


def _format_table(columns: Sequence[TableColumn], footer: str) -> list[str]:
    """Align the cells. A prose cell is too wide for a column, so it is wrapped under its row."""
    aligned_columns, prose_cells = [], None
    for column in columns:
        if column.kind == "prose":
            prose_cells = ["", *column.cells]  # nothing goes under the headings
        elif column.kind != "sparkline":
            cells = (column.heading, *column.cells)
            aligned_columns.append([truncate_text(cell, _MAX_CELL_LENGTH) for cell in cells])
    widths = [max(map(len, cells)) for cells in aligned_columns]
    lines: list[str] = []
    for row_index, row in enumerate(zip(*aligned_columns, strict=True)):
        lines.append("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
        if prose_cells:
            lines += [f"    {line}" for line in textwrap.wrap(prose_cells[row_index], _WRAP_WIDTH)]
    return [*lines, footer] if footer else lines


def _join_with_diagnostics(lines: list[str], diagnostics: Sequence[Diagnostic]) -> str:
    """Put the warnings above `lines`, and the other diagnostics below."""
    warnings = [f"Warning: {adapt_advice(item.message)}" for item in diagnostics if item.is_warning]
    notes = [f"- {adapt_advice(item.message)}" for item in diagnostics if not item.is_warning]
    text = "\n\n".join("\n".join(block) for block in (warnings, lines, notes) if block)
    # A label must not send escape codes to the terminal.
    unprintable = (char for char in set(text) if not (char.isprintable() or char == "\n"))
    return text.translate(dict.fromkeys(map(ord, unprintable), "?"))
