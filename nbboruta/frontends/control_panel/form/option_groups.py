"""Lay out the option controls: the common ones in a row, and the others in collapsible groups."""

from collections.abc import Collection, Mapping
from functools import partial

import ipywidgets as widgets

from nbboruta.errors import InputError, truncate_text
from nbboruta.frontends.control_panel.option_controls import OptionControl
from nbboruta.frontends.control_panel.run_state import drop_default_options
from nbboruta.frontends.control_panel.widget_factories import (
    ObserverGuard,
    attach_help,
    create_box,
    create_column,
    create_row,
    set_visible,
)
from nbboruta.options.definition import OPTION_GROUPS, OPTIONS, get_option_label

_MAX_SUMMARY_LENGTH = 72  # characters; keeps the group buttons within two lines


class OptionGroups:
    """At most one group is open. Each group's button lists the options that are set in it."""

    def __init__(self, controls: Mapping[str, OptionControl]) -> None:
        self._controls = controls
        self._fields = {
            name: attach_help(control.widget, OPTIONS[name].help, name)
            for name, control in controls.items()
        }
        self.common_fields = [self._fields[name] for name in controls if OPTIONS[name].is_common]
        self._names_by_group: dict[str, list[str]] = {
            group: [
                name
                for name in controls
                if OPTIONS[name].group == group and not OPTIONS[name].is_common
            ]
            for group in OPTION_GROUPS
        }
        self._guard = ObserverGuard()
        self._buttons: dict[str, widgets.ToggleButton] = {}
        self._pages: dict[str, widgets.Box] = {}
        for group, names in self._names_by_group.items():
            fields = [self._fields[name] for name in names]
            self._pages[group] = create_box(widgets.Box, "nbb-group", *fields)
            self._buttons[group] = widgets.ToggleButton().add_class("nbb-group-button")
            self._guard.observe_value(self._buttons[group], partial(self._handle_toggle, group))
        self.widget = create_column(create_row(*self._buttons.values()), *self._pages.values())
        self.open_group(None)

    def open_group(self, opened_group: str | None) -> None:
        """Open this group and close the others. None closes all of them."""
        with self._guard.suspend():
            for group, button in self._buttons.items():
                button.value = group == opened_group
                set_visible(self._pages[group], button.value)

    def show_options(self, supported_names: Collection[str]) -> None:
        """Show only these options, and update each group's summary."""
        for name, field in self._fields.items():
            set_visible(field, name in supported_names)
        for group, button in self._buttons.items():
            names = [name for name in self._names_by_group[group] if name in supported_names]
            summary = ", ".join(filter(None, map(self._describe_setting, names)))
            title = f"{group.capitalize().removesuffix('s')} options"
            button.description = (
                f"{title}: {truncate_text(summary, _MAX_SUMMARY_LENGTH)}" if summary else title
            )
            button.tooltip = summary or ", ".join(map(get_option_label, names))
            button.style.font_weight = "bold" if summary else None
            set_visible(button, bool(names))
            if not names:
                button.value = False

    def _handle_toggle(self, group: str) -> None:
        self.open_group(group if self._buttons[group].value else None)

    def _describe_setting(self, name: str) -> str:
        """Return "name=value", or "" if the option has its default value."""
        control = self._controls[name]
        try:
            is_default = not drop_default_options({name: control.value})
        except InputError:
            is_default = False
        return "" if is_default else f"{name}={control.format_value()}"
