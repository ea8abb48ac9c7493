"""Export the panel's result to a notebook variable or an HTML report."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ipywidgets as widgets

from nbboruta.data.storage.table_sources import get_column_labels
from nbboruta.errors import InputError, format_count, format_value
from nbboruta.frontends.control_panel.widget_factories import (
    create_box,
    create_button,
    create_field,
    create_html_area,
    create_row,
    observe_value,
    set_visible,
)
from nbboruta.frontends.namespace import is_variable_name
from nbboruta.frontends.result import Result, render_result_report
from nbboruta.views import html

type _Exporter = Callable[[str, bool], None]  # (destination_name, overwrite)


class _DestinationExistsError(Exception):
    """The variable or file exists, with different content."""


class ExportPane:
    def __init__(self, variables: dict[str, object], get_result: Callable[[], Result]) -> None:
        self._variables = variables
        self._get_result = get_result
        self._message = create_html_area()
        self._export_buttons: list[widgets.Button] = []
        self._pending_overwrite: Callable[[], None] | None = None
        # A separate button on its own row, so that a double click cannot confirm an overwrite.
        self._overwrite_button = create_button(
            "Overwrite",
            "Overwrite the existing variable or file.",
            self._confirm_overwrite,
            button_style="warning",
        )
        variable_controls = self._create_destination_controls(
            label="Variable",
            default_name="reduced",
            button_label="Export",
            tooltip="Assign the reduced DataFrame to this variable.",
            exporter=self._assign_variable,
        )
        report_controls = self._create_destination_controls(
            label="Report",
            default_name="selection.html",
            button_label="Save",
            tooltip="Write a self-contained HTML report.",
            exporter=self._save_report,
        )
        self.controls = create_row(variable_controls, report_controls).add_class("nbb-exports")
        self.message_row = create_row(self._message, self._overwrite_button)
        self._show_message("")

    def set_enabled(self, is_enabled: bool) -> None:
        for button in self._export_buttons:
            button.disabled = not is_enabled
        self._show_message("")

    def _create_destination_controls(
        self, label: str, default_name: str, button_label: str, tooltip: str, exporter: _Exporter
    ) -> widgets.HBox:
        name_field = create_field(widgets.Text, label, value=default_name)
        observe_value(name_field, lambda: self._show_message(""))
        button = create_button(
            button_label, tooltip, lambda: self._run_export(exporter, name_field.value.strip())
        )
        self._export_buttons.append(button)
        return create_box(widgets.HBox, "nbb-destination", name_field, button)

    def _run_export(self, exporter: _Exporter, name: str, overwrite: bool = False) -> None:
        try:
            exporter(name, overwrite)
        except _DestinationExistsError as error:
            self._show_message(
                f"{error} Press Overwrite, or choose another name.",
                "warning",
                pending_overwrite=partial(self._run_export, exporter, name, overwrite=True),
            )
        except InputError as error:
            self._show_message(str(error), "error")
        except OSError as error:
            self._show_message(_describe_write_error(name, error), "error")
        except Exception as error:  # Jupyter would only log it, and "Saving…" would stay
            self._show_message(f"{type(error).__name__}: {error}", "error")

    def _confirm_overwrite(self) -> None:
        if self._pending_overwrite:
            self._pending_overwrite()

    def _show_message(
        self, message: str, style: str = "", pending_overwrite: Callable[[], None] | None = None
    ) -> None:
        self._message.value = html.render_message(message, style)
        self._pending_overwrite = pending_overwrite
        set_visible(self.message_row, bool(message))
        set_visible(self._overwrite_button, pending_overwrite is not None)

    def _assign_variable(self, name: str, overwrite: bool) -> None:
        if not is_variable_name(name):
            raise InputError(
                f"{format_value(name)} is not a valid variable name. Use letters, digits and _."
            )
        result = self._get_result()
        frame = result.data
        existing_value = self._variables.get(name, frame)
        equals = getattr(frame, "equals", lambda other: other is frame)  # a lazy frame has none
        is_unchanged = type(existing_value) is type(frame) and equals(existing_value)
        if not is_unchanged and not overwrite:
            raise _DestinationExistsError(f"The variable {name} exists.")
        self._variables[name] = frame
        row_count, column_count = len(result.required_dataset.table), len(get_column_labels(frame))
        shape = f"{format_count(row_count, 'row')} and {format_count(column_count, 'column')}"
        self._show_message(f"{name} now holds {shape}.", "confirmed")

    def _save_report(self, name: str, overwrite: bool) -> None:
        self._show_message("Saving…")
        # `Path.expanduser` raises for a name such as "~report.html", which is no user's home.
        path = Path(os.path.expanduser(name))
        report = render_result_report(self._get_result()).encode()
        # Compare sizes first, to avoid reading a large unrelated file.
        has_other_content = path.is_file() and (
            path.stat().st_size != len(report) or path.read_bytes() != report
        )
        if has_other_content and not overwrite:
            raise _DestinationExistsError(f"The file {name} exists.")
        path.write_bytes(report)
        self._show_message(f"Saved {path.resolve()}.", "confirmed")


def _describe_write_error(name: str, error: OSError) -> str:
    causes = {
        FileNotFoundError: "its directory does not exist",
        IsADirectoryError: "it is a directory, and Report takes a file name",
        PermissionError: "you have no permission to write there",
    }
    cause = causes.get(type(error), error.strerror)
    return f"The report was not saved to {format_value(name)}: {cause}."
