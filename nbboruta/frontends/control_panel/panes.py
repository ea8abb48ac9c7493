"""The panes that display a result: its table, its plots and its size curve."""

import threading
from collections.abc import Callable

import ipywidgets as widgets
import numpy as np
import pandas as pd

from nbboruta.frontends.control_panel.widget_factories import (
    ObserverGuard,
    create_button,
    create_checkbox,
    create_column,
    create_field,
    create_html_area,
    create_row,
    observe_value,
    set_dropdown_options,
    set_visible,
)
from nbboruta.frontends.result import Result
from nbboruta.methods.snapshot import RunStatus
from nbboruta.results import sizing
from nbboruta.results.selected_features import count_selected_units
from nbboruta.views import html
from nbboruta.views.family_rows import collapse_families
from nbboruta.views.plot_images import get_image_kinds, render_plot_image
from nbboruta.views.table_columns import has_column_values

_ROWS_PER_PAGE = 12  # about the height of the adjacent plot
_IS_ASCENDING_BY_SORT_KEY = {
    "rank": True,
    "name": True,
    "effect": False,
    "hits": False,
    "importance": False,
    "p_value": True,
    "q_value": True,
}
_DECISION_FILTERS = ("all", "selected", "confirmed", "tentative", "rejected", "skipped", "given")


class TablePane:
    """The result's table, with search, filtering, sorting and pagination."""

    def __init__(self) -> None:
        self._result: Result | None = None
        self._page_index = 0
        self._lock = threading.RLock()  # both the job thread and widget handlers update the pane
        self._search_field = create_field(widgets.Text, "Find", placeholder="name")
        self._decision_dropdown = create_field(widgets.Dropdown, "Show", options=_DECISION_FILTERS)
        self._sort_dropdown = create_field(
            widgets.Dropdown, "Sort by", options=list(_IS_ASCENDING_BY_SORT_KEY)
        )
        self._previous_button = create_button(
            "Previous", "The previous page.", lambda: self._show_page(self._page_index - 1)
        )
        self._next_button = create_button(
            "Next", "The next page.", lambda: self._show_page(self._page_index + 1)
        )
        self._table_area = create_html_area()
        fields = (self._search_field, self._decision_dropdown, self._sort_dropdown)
        for field in fields:
            field.add_class("nbb-narrow")
            observe_value(field, lambda: self._show_page(0))
        self._columns_checkbox = create_checkbox("Details")
        observe_value(self._columns_checkbox, lambda: self._show_page(self._page_index))
        self._page_status = create_html_area()
        toolbar = create_row(*fields, self._columns_checkbox)
        pager = create_row(self._page_status, self._previous_button, self._next_button)
        self.widget = create_column(toolbar, self._table_area, pager.add_class("nbb-pager"))

    def show_result(self, result: Result | None) -> None:
        with self._lock:
            page_index = self._page_index if _is_same_run(result, self._result) else 0
            self._result = None  # so that updating the dropdown renders no stale page
            if result is not None:
                self._refresh_sort_keys(result)
            self._result = result
            self._show_page(page_index)

    def _refresh_sort_keys(self, result: Result) -> None:
        sort_keys = [
            key
            for key in _IS_ASCENDING_BY_SORT_KEY
            if key == "name" or has_column_values(result.table, key)
        ]
        current_key = self._sort_dropdown.value
        selected_key = current_key if current_key in sort_keys else sort_keys[0]
        entries = [(key.replace("_", "-"), key) for key in sort_keys]  # as in the table's headings
        set_dropdown_options(self._sort_dropdown, entries, selected_key)

    def _show_page(self, page_index: int) -> None:
        with self._lock:
            if self._result is None:
                self._page_index = 0
                self._table_area.value = ""
                return
            table = self._filter_and_sort_rows(self._result)
            last_page_index = max(len(table) - 1, 0) // _ROWS_PER_PAGE
            self._page_index = min(max(page_index, 0), last_page_index)
            start = self._page_index * _ROWS_PER_PAGE
            page = table.iloc[start : start + _ROWS_PER_PAGE]
            footer = "No feature matches."
            if len(page):
                footer = f"{start + 1:,} to {start + len(page):,} of {len(table):,}"
            self._table_area.value = html.render_table(
                self._result, page, has_all_columns=self._columns_checkbox.value
            )
            self._page_status.value = html.render_aside(footer)
            for button in (self._previous_button, self._next_button):
                set_visible(button, last_page_index > 0)
            self._previous_button.disabled = self._page_index == 0
            self._next_button.disabled = self._page_index == last_page_index

    def _filter_and_sort_rows(self, result: Result) -> pd.DataFrame:
        table = collapse_families(result)
        members_by_row = table["members"] if "members" in table else [()] * len(table)
        # Include the member names, so that a search for a member finds its family.
        search_texts = [
            "\n".join([str(label), *(name for name, _ in members)]).casefold()
            for label, members in zip(table.index, members_by_row, strict=True)
        ]
        table = table.assign(name=search_texts)
        query = self._search_field.value.strip().casefold()
        is_match = table["name"].str.contains(query, regex=False).to_numpy(bool)
        decision = self._decision_dropdown.value
        if decision == "selected":
            is_match = is_match & np.asarray(table["selected"])
        elif decision != "all":
            is_match = is_match & np.asarray(table["decision"] == decision)
        sort_key = self._sort_dropdown.value
        is_ascending = _IS_ASCENDING_BY_SORT_KEY[sort_key]
        return table[is_match].sort_values(sort_key, ascending=is_ascending, kind="stable")


class PlotPane:
    """One plot of the result, with buttons to choose its kind."""

    def __init__(self) -> None:
        self._result: Result | None = None
        self._lock = threading.RLock()  # both the job thread and widget handlers update the pane
        self._kind_buttons = widgets.ToggleButtons(options=()).add_class("nbb-kinds")
        self._image = widgets.Image(format="png").add_class("nbb-plot")
        self.widget = create_column(self._kind_buttons, self._image)
        self._guard = ObserverGuard()
        self._guard.observe_value(self._kind_buttons, lambda: self.show_result(self._result))
        self.show_result(None)

    def clear_stale_plot(self, result: Result | None) -> None:
        """Hide the plot if it belongs to a different run than `result`."""
        if self._result is not None and not _is_same_run(result, self._result):
            self.show_result(None)

    def show_result(self, result: Result | None) -> None:
        with self._lock:
            self._result = result
            kinds = get_image_kinds(result) if result else []
            if result and kinds:
                current_kind = self._kind_buttons.value
                selected_kind = current_kind if current_kind in kinds else kinds[0]
                entries = [(kind.capitalize(), kind) for kind in kinds]
                with self._guard.suspend():
                    set_dropdown_options(self._kind_buttons, entries, selected_kind)
                self._image.value = render_plot_image(result, selected_kind)
            set_visible(self.widget, bool(kinds))


class SizePane:
    """A slider that previews the score of each subset size, without changing the selection."""

    def __init__(self, on_size_change: Callable[[int], None]) -> None:
        self._result: Result | None = None
        self._on_size_change = on_size_change
        self._slider = widgets.SelectionSlider(description="Size", options=[1])
        self._slider.add_class("nbb-size")
        self._summary_area = create_html_area()
        self.controls = create_column(self._slider, self._summary_area)
        self.plot = widgets.Image(format="png").add_class("nbb-plot")
        observe_value(self._slider, self._show_summary)

    def show_result(self, result: Result | None) -> None:
        if result is not None and result is self._result:
            return
        self._result = None  # so that updating the slider renders no stale summary
        curve = result.curve if result and result.status != RunStatus.RUNNING else None
        sizes = [] if curve is None else curve.index.tolist()
        if result and sizes:
            selected_count = count_selected_units(result)
            if sizes[0] <= selected_count <= sizes[-1]:
                sizes.append(selected_count)
            sizes = sorted(set(sizes))
            self._slider.options = sizes
            self._slider.value = selected_count if selected_count in sizes else sizes[0]
            self._result = result
            self._show_summary()
            self.plot.value = render_plot_image(result, "size")
        set_visible(self.controls, bool(sizes))
        set_visible(self.plot, bool(sizes))

    def _show_summary(self) -> None:
        if result := self._result:
            size = self._slider.value
            self._on_size_change(size)
            resized_result = sizing.request_top_k(result, size)
            is_preview = resized_result.selected != result.selected
            self._summary_area.value = html.render_size_summary(resized_result, size, is_preview)


def _is_same_run(first: Result | None, second: Result | None) -> bool:
    return first is not None and second is not None and first.schema is second.schema
