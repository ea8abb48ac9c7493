"""The headline and the table of a stability assessment, for both HTML and plain text."""

from nbboruta.errors import format_count
from nbboruta.results.stability.assessment import STABLE_FREQUENCY, StabilityAssessment
from nbboruta.views.table_columns import (
    TableColumn,
    build_label_column,
    build_number_column,
    format_flags,
    has_column_values,
)

_PERIOD_HEADINGS = {"min_effect": "Min effect", "max_effect": "Max effect", "max_psi": "Max PSI"}


def format_headline(assessment: StabilityAssessment) -> str:
    table = assessment.table
    frequencies = table["frequency"][table["selected"]]
    threshold = assessment.result.settings.min_frequency or STABLE_FREQUENCY
    if frequencies.empty:
        return "No column is selected on all rows"
    return (
        f"{(frequencies >= threshold).sum():,} of "
        f"{format_count(len(frequencies), 'selected column')} with a selection frequency of "
        f"{threshold:.0%} or more"
    )


def format_subtitle(assessment: StabilityAssessment) -> str:
    parts = [format_count(assessment.resample_count, "resample")]
    if assessment.resample_description:
        parts[0] += f", each {assessment.resample_description}"
    if assessment.effects is not None:
        parts.append(format_count(len(assessment.effects.columns), "period"))
    return " · ".join(parts)


def build_columns(assessment: StabilityAssessment) -> list[TableColumn]:
    table = assessment.table
    columns = [
        build_label_column(table),
        build_number_column("Frequency", table["frequency"], bar_maximum=1, decimal_places=2),
        TableColumn("Selected", "word", format_flags(table["selected"])),
    ]
    for name, heading in _PERIOD_HEADINGS.items():
        if has_column_values(table, name):
            columns.append(build_number_column(heading, table[name], decimal_places=2))
    if has_column_values(table, "change"):
        columns.append(TableColumn("Effect over time", "word", table["change"].tolist()))
    return columns


def get_preview_rows(assessment: StabilityAssessment, max_rows: int) -> tuple[range, str]:
    """Return the rows to show, and a footer that counts the others."""
    row_count = len(assessment.frequencies)
    if row_count <= max_rows:
        return range(row_count), ""
    max_frequency = assessment.frequencies.iloc[max_rows]
    footer = f"Not shown: {row_count - max_rows:,} with a frequency of {max_frequency:.2f} or less."
    return range(max_rows), footer
