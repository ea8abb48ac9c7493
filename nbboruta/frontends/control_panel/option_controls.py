"""Create the input control for each kind of option."""

from collections.abc import Callable, Mapping
from glob import has_magic

import ipywidgets as widgets

from nbboruta.errors import InputError, format_value
from nbboruta.frontends.control_panel.widget_factories import (
    LabelPicker,
    ObserverGuard,
    create_checkbox,
    create_field,
    set_dropdown_options,
)
from nbboruta.frontends.namespace import find_compatible_variables
from nbboruta.options.definition import OPTIONS, get_option_label
from nbboruta.options.flags import ArgumentResolver, quote_argument, split_tokens
from nbboruta.options.kinds import (
    BooleanKind,
    ChoiceKind,
    ColumnListKind,
    ColumnOrArrayKind,
    FamiliesKind,
)

type OptionControl = ArgumentControl | BooleanControl | LabelPicker


class BooleanControl:
    def __init__(self, name: str, on_change: Callable[[], object]) -> None:
        self.widget = create_checkbox(get_option_label(name))
        self._guard = ObserverGuard()
        self._guard.observe_value(self.widget, on_change)

    @property
    def value(self) -> object:
        return self.widget.value

    @value.setter
    def value(self, value: object) -> None:
        with self._guard.suspend():
            self.widget.value = bool(value)

    def format_value(self) -> str:
        return str(self.widget.value)


class ArgumentControl:
    """An input for the argument of an option's flag, which it parses as the magic does."""

    def __init__(
        self, name: str, variables: Mapping[str, object], on_change: Callable[[], object]
    ) -> None:
        self._name = name
        self._kind = OPTIONS[name].kind
        self._variables = variables
        self._resolver = ArgumentResolver((), variables)
        # An object passed to the panel, such as an estimator, keyed by its displayed argument.
        self._objects_by_argument: dict[str, object] = {}
        self.widget = _create_argument_widget(name)
        self._guard = ObserverGuard()
        self._guard.observe_value(self.widget, on_change)

    @property
    def value(self) -> object:
        argument = self.widget.value.strip()
        if argument in self._objects_by_argument:
            return self._objects_by_argument[argument]
        if not argument:
            return None
        if isinstance(self._kind, FamiliesKind):
            return self._parse_families(argument)
        return self._resolver.parse_value(self._name, [argument])

    @value.setter
    def value(self, value: object) -> None:
        argument = "" if value is None else self._resolver.format_argument(self._name, value)
        if isinstance(self._kind, FamiliesKind) and isinstance(value, tuple):
            argument = " ".join(quote_argument(str(pattern)) for pattern in value)
        is_literal = value is None or isinstance(value, str | int | float)
        self._objects_by_argument = {} if is_literal else {argument: value}
        self._show_argument(argument)

    def format_value(self) -> str:
        return self.widget.value.strip()

    def show_default(self, default: object) -> None:
        """Show the value that applies while the text field is empty."""
        if isinstance(self.widget, widgets.Text) and not isinstance(self._kind, FamiliesKind):
            self.widget.placeholder = "not set" if default is None else str(default)

    def refresh_choices(self) -> None:
        """List the notebook's variables that the option accepts, such as estimators."""
        self._show_argument(self.widget.value)

    def _parse_families(self, text: str) -> object:
        families = self._resolver.parse_value(self._name, split_tokens(text))
        for pattern in families if isinstance(families, tuple) else ():
            if not has_magic(pattern):
                raise InputError(
                    "Families takes one pattern for each family, such as lag_* or 'blood *', or "
                    f"the name of a dict variable; got {format_value(pattern)}, which has no "
                    "wildcard. To group named columns, define a dict such as "
                    "my_families = {'name': ['a', 'b']}."
                )
        return families

    def _show_argument(self, argument: str) -> None:
        with self._guard.suspend():
            if isinstance(self._kind, ChoiceKind) and isinstance(self.widget, widgets.Dropdown):
                variable_names = find_compatible_variables(self._kind, self._variables)
                choices = dict.fromkeys(
                    [*self._kind.choices, *self._objects_by_argument, *variable_names, argument]
                )
                entries = [(choice, choice) for choice in choices]
                set_dropdown_options(self.widget, entries, argument)
            else:
                self.widget.value = argument


def create_option_control(
    name: str, variables: Mapping[str, object], on_change: Callable[[], object]
) -> OptionControl:
    kind = OPTIONS[name].kind
    if isinstance(kind, ColumnListKind | ColumnOrArrayKind):
        allow_multiple = isinstance(kind, ColumnListKind)
        return LabelPicker(get_option_label(name), on_change, allow_multiple)
    if isinstance(kind, BooleanKind):
        return BooleanControl(name, on_change)
    return ArgumentControl(name, variables, on_change)


def _create_argument_widget(name: str) -> widgets.Dropdown | widgets.Text:
    option, label = OPTIONS[name], get_option_label(name)
    if isinstance(option.kind, ChoiceKind):
        return create_field(widgets.Dropdown, label)
    placeholder = "lag_* 'blood *'" if isinstance(option.kind, FamiliesKind) else "default"
    return create_field(widgets.Text, label, placeholder=placeholder)
