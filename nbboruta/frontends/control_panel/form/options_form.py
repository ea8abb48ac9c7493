"""The panel's input form: the table, the target, the options and a preview of the dataset."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import cast

import ipywidgets as widgets
import numpy as np

from nbboruta.data.frames import LabelIndex, convert_to_pandas, copy_table
from nbboruta.data.storage.table_sources import open_table_source
from nbboruta.errors import InputError, format_count
from nbboruta.frontends.control_panel.form.option_groups import OptionGroups
from nbboruta.frontends.control_panel.form.target_picker import TargetPicker
from nbboruta.frontends.control_panel.option_controls import ArgumentControl, create_option_control
from nbboruta.frontends.control_panel.run_state import RunConfig, drop_default_options
from nbboruta.frontends.control_panel.widget_factories import (
    LabelPicker,
    ObserverGuard,
    attach_help,
    create_column,
    create_field,
    create_html_area,
    create_row,
    set_dropdown_options,
    set_visible,
)
from nbboruta.frontends.namespace import find_column_labels, find_dataframes
from nbboruta.options.advice import adapt_advice, use_interface
from nbboruta.options.definition import OPTIONS, get_options_for_method
from nbboruta.options.kinds import ColumnListKind, ColumnOrArrayKind
from nbboruta.options.validation import resolve_options
from nbboruta.protocols import Frame, Table
from nbboruta.views import html
from nbboruta.workflows.runner import build_dataset

_UNNAMED_TABLE = "(the table given)"
# The preview is computed while the user waits, so a large table is subsampled to this size.
_PREVIEW_MAX_CELLS = 1_000_000
_PREVIEW_MIN_ROWS = 2000  # enough to infer the task and the column types of a wide table
_PREVIEW_FIELDS = ("data", "target", "method", "task")  # besides the options that name columns


class OptionsForm:
    def __init__(
        self,
        table: Table | None,
        target: object,
        options: Mapping[str, object],
        defaults: Mapping[str, object],
        variables: Mapping[str, object],
        on_change: Callable[[], None],
    ) -> None:
        self._variables = variables
        self._on_change = on_change
        # A table that a variable holds is tracked by name. Any other table is copied.
        self._initial_variable: str | None = None
        self._initial_table: Table | None = None
        for name, frame in find_dataframes(variables).items():
            if frame is table:
                self._initial_variable, self._initial_table = name, frame
                break
        if table is not None and self._initial_table is None:
            self._initial_table = table if open_table_source(table) else copy_table(table)
        self.column_labels: list[Hashable] = []
        self._is_table_available = False

        self._guard = ObserverGuard()
        self._table_dropdown = create_field(widgets.Dropdown, "Data")
        self._target_picker = TargetPicker(partial(self._handle_edit, "target"))
        self._controls = {
            name: create_option_control(name, variables, partial(self._handle_edit, name))
            for name in OPTIONS
            if name != "progress"
        }
        self._groups = OptionGroups(self._controls)
        self._preview = create_html_area()
        main_row = create_row(
            attach_help(self._table_dropdown, "A DataFrame variable of the notebook."),
            *self._target_picker.fields,
            *self._groups.common_fields,
        )
        self.widget = create_column(main_row, self._groups.widget, self._preview)

        self.refresh_variables()
        self._check_column_references({"the target": target, **options})
        self._target_picker.value = target
        initial_values = {**defaults, **options}
        for name, control in self._controls.items():
            control.value = initial_values.get(name, OPTIONS[name].default)
        self._guard.observe_value(self._table_dropdown, self._handle_table_change)
        self._refresh_view()

    def get_table(self) -> Table:
        name = self._table_dropdown.value
        if name is None:
            raise InputError("There is no DataFrame among the notebook's variables. Create one.")
        tables = self._get_tables()
        if name not in tables:
            raise InputError(f"The DataFrame {name} was deleted. Recreate it, or choose another.")
        return tables[name]

    def build_run_config(self) -> RunConfig:
        supported_options = self._get_supported_options()
        values = {
            name: control.value
            for name, control in self._controls.items()
            if name in supported_options
        }
        table_name = self._table_dropdown.value
        table_variable = None if table_name == _UNNAMED_TABLE else table_name
        return RunConfig(table_variable, self._target_picker.value, drop_default_options(values))

    def has_config(self, config: RunConfig) -> bool:
        try:
            return self.build_run_config().is_equivalent(config)
        except InputError:  # a field's text does not parse
            return False

    def refresh_variables(self) -> None:
        """Update the controls from the notebook's variables, without switching to another table."""
        was_table_available = self._is_table_available
        self._is_table_available = self._refresh_table_choices()
        for control in self._controls.values():
            if isinstance(control, ArgumentControl) and control.widget.value is not None:
                control.refresh_choices()
        has_new_labels = self._is_table_available and self._refresh_column_labels()
        has_table_changed = has_new_labels or was_table_available != self._is_table_available
        if self._preview.value and has_table_changed:
            self._refresh_view()
            self._on_change()

    def collapse(self) -> None:
        """Make room for the result, which includes the preview's information."""
        self._groups.open_group(None)
        set_visible(self._preview, False)

    def release_references(self) -> None:
        self._initial_table = self._target_picker.value = None
        self._controls.clear()

    def _get_supported_options(self) -> list[str]:
        return get_options_for_method(str(self._controls["method"].value))

    def _get_label_pickers(self) -> list[LabelPicker | TargetPicker]:
        controls = self._controls.values()
        pickers = [control for control in controls if isinstance(control, LabelPicker)]
        return [self._target_picker, *pickers]

    def _get_tables(self) -> Mapping[str, Table]:
        tables = find_dataframes(self._variables)
        if self._initial_table is not None and self._initial_variable not in tables:
            return {_UNNAMED_TABLE: self._initial_table, **tables}
        return tables

    def _refresh_table_choices(self) -> bool:
        """Update the Data dropdown, and return whether the selected table exists."""
        tables = self._get_tables()
        selected_name = self._table_dropdown.value
        if variable := self._initial_variable:
            if selected_name in (None, _UNNAMED_TABLE, variable):
                # The initial table stays selected when its variable is deleted or restored.
                selected_name = _UNNAMED_TABLE if _UNNAMED_TABLE in tables else variable
            if variable in tables and tables[variable] is not self._initial_table:
                self._initial_variable = self._initial_table = None  # the variable was rebound
        selected_name = selected_name or next(iter(tables), None)
        choices = [(name, name) for name in tables]
        if selected_name is not None and selected_name not in tables:
            choices.append((f"{selected_name} (deleted)", selected_name))
        with self._guard.suspend():
            set_dropdown_options(self._table_dropdown, choices, selected_name)
        return selected_name in tables

    def _refresh_column_labels(self) -> bool:
        """Pass the table's labels to the pickers, and return whether they needed the update."""
        labels = find_column_labels(self.get_table())
        if labels and labels == self.column_labels:
            return False
        self.column_labels = labels
        for picker in self._get_label_pickers():
            picker.set_labels(labels)
        return True

    def _check_column_references(self, values: Mapping[str, object]) -> None:
        """Raise InputError if a value names a column that is not in the table."""
        label_index = LabelIndex(self.column_labels)
        for name, value in values.items():
            kind = OPTIONS[name].kind if name in OPTIONS else ColumnOrArrayKind()
            if isinstance(kind, ColumnListKind) and isinstance(value, tuple):
                label_index.get_indices(value, name)
            elif isinstance(kind, ColumnOrArrayKind) and isinstance(value, str | int):
                label_index.get_index(value, name)

    def _handle_table_change(self) -> None:
        self.refresh_variables()
        self._handle_edit("data")

    def _handle_edit(self, field_name: str) -> None:
        if field_name in _PREVIEW_FIELDS or isinstance(self._controls[field_name], LabelPicker):
            self._refresh_view()
        else:
            self._refresh_options()
        self._on_change()

    def _refresh_options(self) -> None:
        self._groups.show_options(self._get_supported_options())
        method, rule = self._controls["method"].value, self._controls["rule"].value
        defaults = resolve_options({"method": method}, defaults={"rule": rule})
        for name, control in self._controls.items():
            if isinstance(control, ArgumentControl):
                control.show_default(getattr(defaults, name))

    @use_interface("panel")
    def _refresh_view(self) -> None:
        self._refresh_options()
        set_visible(self._preview, True)
        try:
            self._preview.value = self._render_preview()
        except InputError as error:
            self._preview.value = html.render_message(adapt_advice(str(error)), "warning")

    def _render_preview(self) -> str:
        table = self.get_table()
        config = self.build_run_config()
        settings = resolve_options(config.options)
        if config.target is None and settings.method_spec.is_supervised:
            return html.render_message("Choose the target: the column to predict.")
        if source := open_table_source(table):  # reading it could block the notebook for minutes
            columns = format_count(len(source.labels), "column")
            return html.render_message(f"The table has {columns}. Run reads its rows.")
        table = convert_to_pandas(cast("Frame", table))
        row_count, column_count = table.shape
        max_rows = max(_PREVIEW_MAX_CELLS // max(column_count, 1), _PREVIEW_MIN_ROWS)
        # An array passed instead of a label would not match the length of a subsample.
        has_only_labels = all(
            isinstance(picker.value, Hashable) for picker in self._get_label_pickers()
        )
        is_sampled = row_count > max_rows and has_only_labels
        if is_sampled:
            row_indices = np.linspace(0, row_count - 1, max_rows).astype(int)
            table = table.take(row_indices)
        return html.render_preview(build_dataset(table, config.target, settings).schema, is_sampled)
