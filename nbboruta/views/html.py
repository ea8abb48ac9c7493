"""Render results as HTML that stays readable without scripts or styles. Templates escape text."""

import base64
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nbboruta.data.dataset import Schema
from nbboruta.diagnostics import Diagnostic, remove_shown_warnings
from nbboruta.errors import format_count, format_value, truncate_text
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.advice import adapt_advice
from nbboruta.results.fold_scores import FoldScores
from nbboruta.results.selection import Selection
from nbboruta.results.stability.assessment import StabilityAssessment
from nbboruta.results.votes import MethodVotes
from nbboruta.views import summary
from nbboruta.views.family_rows import collapse_families
from nbboruta.views.plot_images import get_display_size, render_plot_images
from nbboruta.views.stability import summary as stability_summary
from nbboruta.views.table_columns import TableColumn, build_selection_columns, build_vote_columns

# A card is a notebook output, and should fit on one screen.
_MAX_CARD_ROWS = 12
_MAX_EXPANDED_NOTES = 2
_MAX_CARD_PLOTS = 3  # each takes about 0.07 s to draw; the report has all of them
_MAX_REPORT_ROWS = 300  # bounds the file size; the script pages through all rows
_REPORT_PAGE_SIZE = 25

_ENVIRONMENT = Environment(
    loader=PackageLoader("nbboruta.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {"truncate_text": truncate_text, "format_count": format_count}
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def _render_macro(name: str, *arguments: object) -> Markup:
    return getattr(_ENVIRONMENT.get_template("macros.html").module, name)(*arguments)


def render_panel_style() -> str:
    return _render_macro("panel_style", summary.DECISION_COLORS)


def render_panel_script() -> str:
    return str(_render_macro("panel_script"))


def render_help(text: str, option_name: str = "") -> str:
    return _render_macro("help", text, option_name)


def render_card(*fragments: str) -> str:
    """Wrap fragments from this module with the style and the script that they need."""
    return str(_render_macro("card", summary.DECISION_COLORS, fragments))


def render_page(title: str, *fragments: str) -> str:
    """Render a self-contained document, which loads no external resource."""
    template = _ENVIRONMENT.get_template("report.html")
    return template.render(title=title, colors=summary.DECISION_COLORS, fragments=fragments)


def render_overview(selection: Selection) -> str:
    """Render the headline, the warnings, the selected columns and the progress."""
    headline = summary.format_selection_headline(selection)
    is_running = selection.status == RunStatus.RUNNING
    labels = [] if is_running else summary.get_ranked_selected_labels(selection)
    progress, fraction = summary.describe_progress(selection)
    counts = summary.count_decisions(selection)
    fragments = [
        _render_macro("heading", headline, summary.format_subtitle(selection)),
        _render_warnings(summary.list_diagnostics(selection)),
        _render_macro("selected_labels", labels),
        _render_macro("progress", progress, fraction, selection.status, counts),
    ]
    return Markup().join(fragments)


def render_table(
    selection: Selection, rows: pd.DataFrame, footer: str = "", has_all_columns: bool = False
) -> str:
    """Render `rows` of the collapsed table, without paging."""
    columns = build_selection_columns(selection, rows)
    return _render_macro("table", columns, footer, None, has_all_columns)


def render_notes(selection: Selection) -> str:
    return _render_info_messages(summary.list_diagnostics(selection))


def render_selection_card(
    selection: Selection, resume_code: str = "", live_images: Mapping[str, bytes] | None = None
) -> str:
    """Render the top rows and `live_images` during a run, and afterwards all rows and plots."""
    if selection.status == RunStatus.RUNNING:
        shown_rows, footer = summary.get_preview_rows(selection, _MAX_CARD_ROWS)
        table = render_table(selection, collapse_families(selection).iloc[shown_rows], footer)
        notes, images = "", live_images or {}
    else:
        plot_count = _MAX_CARD_PLOTS
        if selection.settings.is_default_rule and not selection.has_size_limit:
            plot_count -= 1  # its hits add little to the table, and are slow to draw
        table = _render_feature_table(selection, _MAX_CARD_ROWS)
        notes, images = render_notes(selection), render_plot_images(selection, plot_count)
    body = _render_macro("split", table, render_plots(images))
    banner = _render_macro("resume_banner", resume_code)
    return render_card(render_overview(selection), banner, body, notes)


def render_report(selection: Selection, extra_sections: Mapping[str, str]) -> str:
    table = _render_feature_table(
        selection, _MAX_REPORT_ROWS, _REPORT_PAGE_SIZE, has_all_columns=True
    )
    sections = {
        "Every column": table + _render_omitted_labels(selection),
        "Plots": render_plots(render_plot_images(selection, is_narrow=False)),
        **extra_sections,
        "Options": _render_options(selection),
        "Provenance": _render_provenance(selection),
    }
    fragments = [_render_macro("section", title, body) for title, body in sections.items()]
    return render_page(
        "Feature selection", render_overview(selection), render_notes(selection), *fragments
    )


def render_comparison_report(votes: MethodVotes, comparison_section: str) -> str:
    results = votes.results
    sections = {f"Options: {name}": _render_options(result) for name, result in results.items()}
    sections["Provenance"] = _render_provenance(next(iter(results.values())))  # they share a table
    fragments = [_render_macro("section", title, body) for title, body in sections.items()]
    return render_page("Feature selections compared", comparison_section, *fragments)


def _render_provenance(selection: Selection) -> Markup:
    return _render_macro("named_values", summary.list_provenance(selection))


def _render_omitted_labels(selection: Selection) -> Markup:
    """List the columns beyond the report's static rows, for a reader without scripts."""
    table = collapse_families(selection)
    shown_rows, _ = summary.get_preview_rows(selection, _MAX_REPORT_ROWS)
    omitted = table.iloc[sorted(set(range(len(table))).difference(shown_rows))]
    members_by_row = omitted["members"] if "members" in omitted else [()] * len(omitted)
    labels_by_decision: dict[str, list[Hashable]] = defaultdict(list)
    for (label, decision), members in zip(omitted["decision"].items(), members_by_row, strict=True):
        labels_by_decision[decision] += [member for member, _ in members] or [label]
    return _render_macro("omitted_labels", labels_by_decision)


def _render_options(selection: Selection) -> Markup:
    pairs = []
    for name, value in selection.options.items():
        is_unset = value is None or (isinstance(value, tuple) and not value)
        if not is_unset:
            pairs.append((name, "an array" if getattr(value, "shape", ()) else format_value(value)))
    return _render_macro("named_values", pairs)


def render_message(text: str, tone: str = "") -> str:
    """`tone` is "warning", "error", or "" for a neutral message."""
    return _render_macro("message", text, tone)


def render_aside(text: str) -> str:
    return _render_macro("aside", text)


def render_chips(labels: Sequence[object], max_count: int = 12) -> str:
    return _render_macro("chips", labels[:max_count], max(len(labels) - max_count, 0))


def render_code(text: str) -> str:
    return _render_macro("code", text)


def render_plots(images: Mapping[str, bytes], is_open: bool = True) -> str:
    """Render PNG images by kind: as tabs where scripts run, and else as collapsible sections."""
    encoded_images = {
        kind: (base64.b64encode(png).decode(), *get_display_size(png))
        for kind, png in images.items()
    }
    return _render_macro("plots", encoded_images, is_open)


def render_preview(schema: Schema, is_sampled: bool) -> str:
    """Render the task and the diagnostics of a table before a run starts."""
    feature_count = sum(column.feature_index is not None for column in schema.candidates)
    subtitle = format_count(feature_count, "candidate column")
    if is_sampled:
        subtitle += " (from a sample of the rows)"
    fragments = [
        _render_macro("heading", (schema.task or "no target").capitalize(), subtitle),
        _render_warnings(schema.diagnostics),
        _render_info_messages(schema.diagnostics),
    ]
    return Markup().join(fragments)


def render_size_summary(selection: Selection, size: int, is_preview: bool) -> str:
    """Render the score at `size` on the size curve, and the selected columns."""
    score = summary.format_score_at_size(selection, size)
    title = f"{'Preview' if is_preview else 'Selected'}: {format_count(size, 'feature')}"
    if len(selection.selected) != size:  # families or given columns
        title += f" ({format_count(len(selection.selected), 'column')})"
    labels = summary.get_ranked_selected_labels(selection)
    return _render_macro("size_summary", title, score, labels, is_preview)


def render_evaluation(
    scores: FoldScores, images: Mapping[str, bytes], shown: Sequence[Diagnostic]
) -> str:
    """`shown` holds the diagnostics above this section, whose warnings it does not repeat."""
    subtitle = f"{format_count(len(scores.folds), 'fold')}, with the selection redone in each"
    diagnostics = remove_shown_warnings(summary.list_evaluation_diagnostics(scores), shown)
    fold_diagnostics = set(diagnostics) - set(scores.result.diagnostics)
    target_scores = summary.list_target_scores(scores)
    fragments = [
        _render_macro("heading", summary.format_evaluation_headline(scores), subtitle),
        _render_warnings(diagnostics),
        render_message(scores.summary),
        _render_macro("named_values", target_scores) if target_scores else "",
        _render_info_messages(diagnostics, expanded_count=len(fold_diagnostics)),
        render_plots(images),
    ]
    return Markup().join(fragments)


def render_comparison(votes: MethodVotes, image: bytes, shown: Sequence[Diagnostic]) -> str:
    """`shown` holds the diagnostics outside this section, which it does not repeat."""
    table, candidates = votes.table, remove_shown_warnings(votes.diagnostics, shown)
    diagnostics = [diagnostic for diagnostic in candidates if diagnostic not in shown]
    method_totals = [
        (name, f"{format_count(count, 'column')}, {seconds:.2f} s")
        for (name, count), seconds in zip(table.sum().items(), votes.seconds, strict=True)
    ]
    subtitle = f"{format_count(len(method_totals), 'method')} compared"
    shown_rows = range(min(len(table), _MAX_CARD_ROWS))
    footer = summary.format_comparison_footer(votes, len(shown_rows))
    fragments = [
        _render_macro("heading", summary.format_comparison_headline(votes), subtitle),
        _render_warnings(diagnostics),
        _render_macro("selected_labels", list(table.index[: len(votes.selected())])),
        _render_macro("named_values", method_totals),
        _render_paged_table(build_vote_columns(votes), shown_rows, footer, _MAX_CARD_ROWS),
        _render_info_messages(diagnostics),
        render_plots({"votes": image}, is_open=False),
    ]
    return Markup().join(fragments)


def render_stability(assessment: StabilityAssessment, images: Mapping[str, bytes]) -> str:
    headline = stability_summary.format_headline(assessment)
    shown_rows, footer = stability_summary.get_preview_rows(assessment, _MAX_CARD_ROWS)
    columns = stability_summary.build_columns(assessment)
    fragments = [
        _render_macro("heading", headline, stability_summary.format_subtitle(assessment)),
        _render_paged_table(columns, shown_rows, footer, _MAX_CARD_ROWS),
        render_plots(images, is_open=assessment.effects is not None),
    ]
    return Markup().join(fragments)


def _render_feature_table(
    selection: Selection,
    max_static_rows: int,
    page_size: int | None = None,
    has_all_columns: bool = False,
) -> Markup:
    static_rows, footer = summary.get_preview_rows(selection, max_static_rows)
    columns = build_selection_columns(selection, collapse_families(selection))
    return _render_paged_table(
        columns, static_rows, footer, page_size or len(static_rows), has_all_columns
    )


def _render_paged_table(
    columns: list[TableColumn],
    static_rows: Sequence[int],
    footer: str,
    page_size: int,
    has_all_columns: bool = False,
) -> Markup:
    """Render `static_rows` as HTML, and all rows as data for controls.js."""
    payload = {
        "pageSize": page_size,
        "hasAllColumns": has_all_columns,
        "columns": [column.to_payload() for column in columns],
    }
    static_columns = [column.take_rows(static_rows) for column in columns]
    return _render_macro("table", static_columns, footer, payload, has_all_columns)


def _render_warnings(diagnostics: Sequence[Diagnostic]) -> Markup:
    warnings = [diagnostic for diagnostic in diagnostics if diagnostic.is_warning]
    return Markup().join(
        render_message(adapt_advice(warning.message), "warning") for warning in warnings
    )


def _render_info_messages(
    diagnostics: Sequence[Diagnostic], expanded_count: int = _MAX_EXPANDED_NOTES
) -> Markup:
    """Render those of severity "info". All after the first `expanded_count` are collapsed."""
    messages = [
        adapt_advice(diagnostic.message) for diagnostic in diagnostics if not diagnostic.is_warning
    ]
    return _render_macro("notes", messages[:expanded_count], messages[expanded_count:])
