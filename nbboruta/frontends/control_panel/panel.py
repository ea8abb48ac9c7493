"""The `Panel` widget: a form that configures the next run, above the result of the latest run."""

from collections.abc import Mapping
from weakref import WeakSet

import ipywidgets as widgets

from nbboruta.data.frames import copy_table
from nbboruta.data.storage.table_sources import TableSource, open_table_source
from nbboruta.errors import InputError
from nbboruta.frontends.control_panel.cell_source import generate_cell_sources
from nbboruta.frontends.control_panel.controller import PanelController
from nbboruta.frontends.control_panel.exports import ExportPane
from nbboruta.frontends.control_panel.form.options_form import OptionsForm
from nbboruta.frontends.control_panel.job import has_threaded_widget_support
from nbboruta.frontends.control_panel.panes import PlotPane, TablePane
from nbboruta.frontends.control_panel.run_state import RunConfig
from nbboruta.frontends.control_panel.tabs import AdjustTab, CompareTab, EvaluateTab, StabilityTab
from nbboruta.frontends.control_panel.widget_factories import (
    create_box,
    create_button,
    create_column,
    create_html_area,
    create_row,
    create_script_output,
    iter_descendants,
    set_visible,
)
from nbboruta.frontends.namespace import get_configured_defaults, get_running_shell
from nbboruta.frontends.progress_display import create_redraw_throttles
from nbboruta.frontends.result import Result
from nbboruta.frontends.studies import Comparison
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.advice import adapt_advice, use_interface
from nbboruta.options.validation import resolve_options, validate_options
from nbboruta.protocols import Frame, Table
from nbboruta.views import html
from nbboruta.views.plot_images import has_plot_data


class Panel(widgets.VBox):
    """The control panel. `run`, `stop`, `resume` and `wait` control it from code.

    `result` is the latest Result, `comparison` its Comparison, `error` the exception of the
    latest action, and `cell` the `%%boruta` cell that reproduces the selection.
    """

    def __init__(
        self,
        table: Table | None,
        target: object,
        options: Mapping[str, object],
        defaults: Mapping[str, object],
        background: bool,
    ) -> None:
        self._shell = get_running_shell()
        self._variables: dict[str, object] = self._shell.user_ns if self._shell else {}
        self._cell_id, self._request_id = _get_execution_ids()
        self._form = OptionsForm(
            table, target, options, defaults, self._variables, self._handle_form_change
        )
        controller = PanelController(self, background)
        self._table_throttle, self._plot_throttle = create_redraw_throttles()

        self._run_button = create_button(
            "Run", "Start a new selection.", self.run, button_style="primary"
        )
        self._stop_button = create_button("Stop", "Stop, and keep the completed rounds.", self.stop)
        self._resume_button = create_button(
            "Continue", "Test the tentative features for more rounds.", self.resume
        )
        self._message_area = create_html_area()
        self._stale_notice = create_html_area()
        self._overview_area = create_html_area()
        self._notes_area = create_html_area()
        self._code_area = create_html_area()
        self._table_pane = TablePane()
        self._plot_pane = PlotPane()
        self._result_tabs = {
            "Adjust": AdjustTab(controller),
            "Evaluate": EvaluateTab(controller, self._variables),
            "Compare": CompareTab(controller),
            "Stability": StabilityTab(controller),
        }
        self._export_pane = ExportPane(self._variables, lambda: controller.get_run_state().result)
        self._result_section = create_column(
            self._overview_area, self._create_tabs(), self._notes_area
        )
        stylesheet = widgets.HTML(html.render_panel_style()).add_class("nbb-style")
        button_row = create_row(
            self._run_button, self._stop_button, self._resume_button, self._export_pane.controls
        )
        super().__init__(
            [
                stylesheet,
                create_script_output(),
                self._form.widget,
                button_row,
                self._export_pane.message_row,
                self._stale_notice,
                self._message_area,
                self._result_section,
            ]
        )
        self.add_class("nbb-panel")
        self._controller = controller  # assigned last: `close` skips a partly constructed panel
        self.show_state()
        if self._shell:
            self._shell.events.register("post_run_cell", self._handle_cell_end)

    @property
    def result(self) -> Result | None:
        state = self._controller.run_state
        return state.result if state else None

    @property
    def comparison(self) -> Comparison | None:
        return self.result.comparison if self.result else None

    @property
    def error(self) -> BaseException | None:
        return self._controller.error

    @property
    def cell(self) -> str:
        """The cell that reproduces the result or, before the first run, the form."""
        _, magic_cell = self._generate_cells()
        return magic_cell

    def run(self) -> None:
        """Start a selection with the current form values. Ignored during a run."""

        def read_form() -> tuple[RunConfig, Frame | TableSource]:
            self._form.collapse()
            self._table_throttle, self._plot_throttle = create_redraw_throttles()
            config, table = self._form.build_run_config(), self._form.get_table()
            return config, open_table_source(table) or copy_table(table)

        self._controller.start_run(read_form)

    def resume(self, rounds: int | None = None) -> None:
        """Resume a stopped run, or test the tentative features for more rounds."""
        self._controller.resume_run(rounds)

    def stop(self) -> None:
        """Request cancellation of the current action, without waiting for it."""
        self._controller.job.stop()

    def wait(self, timeout: float | None = None) -> Result | None:
        """Wait up to `timeout` seconds for the current action, and return the result."""
        self._controller.job.wait(timeout)
        return self.result

    def close(self) -> None:
        """Stop any run, and release the widgets, the table and the result."""
        if not hasattr(self, "_controller") or not self._controller.is_open:
            return
        self._controller.close()
        if self._shell:
            self._shell.events.unregister("post_run_cell", self._handle_cell_end)
        self._show_result(None)
        self._form.release_references()
        for descendant in list(iter_descendants(self)):
            descendant.close()
        super().close()

    def __del__(self) -> None:
        """Do not close: an open panel is collected only at exit, when rendering would fail."""

    def __repr__(self) -> str:
        return "<nbboruta panel: it shows in a running notebook>"

    @use_interface("panel")
    def show_message(self, message: str, style: str = "") -> None:
        self._message_area.value = html.render_message(adapt_advice(message), style)

    def show_progress(self, result: Result) -> None:
        self._table_throttle.call_if_due(lambda: self._show_result(result, with_plot=False))
        if has_plot_data(result):
            self._plot_throttle.call_if_due(lambda: self._plot_pane.show_result(result))

    def show_state(self) -> None:
        result = self.result
        is_busy = self._controller.is_busy
        is_result_ready = result is not None and not is_busy
        is_resumable = result is not None and (
            result.status != RunStatus.FINISHED or bool(result.tentative)
        )
        self._run_button.disabled = is_busy
        self._stop_button.disabled = not is_busy
        self._resume_button.disabled = is_busy or not is_resumable
        self._export_pane.set_enabled(is_result_ready)
        for tab in self._result_tabs.values():
            tab.set_enabled(is_result_ready)
        if not is_busy:
            self._show_result(result)
        self._show_form_state()

    def _create_tabs(self) -> widgets.Tab:
        features_page = create_box(
            widgets.HBox, "nbb-split", self._table_pane.widget, self._plot_pane.widget
        )
        pages_by_title = {
            "Features": features_page,
            **{title: tab.widget for title, tab in self._result_tabs.items()},
            "Code": self._code_area,
        }
        tabs = widgets.Tab(list(pages_by_title.values())).add_class("nbb-tabs")
        for index, title in enumerate(pages_by_title):
            tabs.set_title(index, title)
        return tabs

    @use_interface("panel")
    def _show_result(self, result: Result | None, with_plot: bool = True) -> None:
        self._overview_area.value = html.render_overview(result) if result else ""
        self._table_pane.show_result(result)
        self._notes_area.value = html.render_notes(result) if result else ""
        self._code_area.value = self._render_code_tab()
        set_visible(self._result_section, result is not None)
        set_visible(self._export_pane.controls, result is not None)
        for tab in self._result_tabs.values():  # last, because their plots are slow to render
            tab.show_result(result)
        if with_plot:
            self._plot_pane.show_result(result)
        else:
            self._plot_pane.clear_stale_plot(result)

    def _generate_cells(self) -> tuple[str, str]:
        if state := self._controller.run_state:
            config = state.build_reproducing_config()
            labels = state.result.required_dataset.table.columns
        else:
            config = self._form.build_run_config()
            labels = self._form.column_labels
        configured_defaults = get_configured_defaults(self._shell)
        return generate_cell_sources(config, labels, self._variables, configured_defaults)

    def _render_code_tab(self) -> str:
        state = self._controller.run_state
        if state is None or state.result.status == RunStatus.RUNNING:
            return html.render_message("The code will appear when the run ends.")
        if not state.is_reproducible:
            return html.render_message("This partial run is not reproducible. Press Continue.")
        try:
            setup_cell, magic_cell = self._generate_cells()
        except InputError as error:
            return html.render_message(str(error), "warning")
        introduction = html.render_message(
            "These two cells reproduce the selection on the same table. Click a cell to select it."
        )
        return introduction + html.render_code(setup_cell) + html.render_code(magic_cell)

    def _handle_form_change(self) -> None:
        self._controller.dismiss_error()
        self._show_form_state()

    def _show_form_state(self) -> None:
        state = self._controller.run_state
        is_stale = (
            state is not None
            and not self._controller.is_busy
            and not self._form.has_config(state.config)
        )
        notice = "The form has changed. The result below is from the previous run."
        self._stale_notice.value = html.render_aside(notice) if is_stale else ""

    def _handle_cell_end(self, _execution: object) -> None:
        if not self._controller.is_open:
            return
        self._form.refresh_variables()
        if not self._controller.is_busy:
            self._show_form_state()
            self._code_area.value = self._render_code_tab()  # the code refers to variables

    def _is_superseded_by(self, other: Panel) -> bool:
        """Whether `other` comes from a later execution of the cell that created this panel."""
        is_same_cell = self._cell_id is not None and self._cell_id == other._cell_id
        return is_same_cell and self._request_id != other._request_id


# Process-wide, because each execution of a cell must find the panels of its earlier executions.
_live_panels: WeakSet[Panel] = WeakSet()


def open_panel(
    table: Table | None,
    target: object,
    options: Mapping[str, object],
    defaults: Mapping[str, object],
    background: bool | None = None,
) -> Panel:
    """Validate the options and create a panel, closing any panel that it replaces."""
    resolve_options(options, defaults)
    if background is None:
        background = has_threaded_widget_support()
    panel = Panel(table, target, validate_options(options), validate_options(defaults), background)
    # Rerunning a cell removes its previous panel from the page, so the user could not stop it.
    for previous_panel in list(_live_panels):
        if previous_panel._is_superseded_by(panel):
            previous_panel.close()
    _live_panels.add(panel)
    return panel


def _get_execution_ids() -> tuple[str | None, str | None]:
    """Return the IDs of the executing cell and its execute request, where the host sends them."""
    request = getattr(get_running_shell(), "parent_header", None) or {}
    return request.get("metadata", {}).get("cellId") or None, request.get("msg_id")
