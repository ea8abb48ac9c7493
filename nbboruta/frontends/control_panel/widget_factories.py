"""Create and update the basic widgets. Each is created once, and then only its traits change."""

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

import ipywidgets as widgets

from nbboruta.errors import truncate_text
from nbboruta.views import html

_MAX_LISTED_LABELS = 200  # longer dropdowns are slow to send and to render
_MAX_LABELS_WITHOUT_SEARCH = 20  # a dropdown of this length needs no scrolling
_MAX_CHIPS = 6
_ZERO_WIDTH_SPACE = "\u200b"


def create_box[Box: widgets.Box](
    box_type: type[Box], css_class: str, *children: widgets.DOMWidget
) -> Box:
    return box_type(children).add_class(css_class)


def create_row(*children: widgets.DOMWidget) -> widgets.HBox:
    return create_box(widgets.HBox, "nbb-row", *children)


def create_column(*children: widgets.DOMWidget) -> widgets.VBox:
    return create_box(widgets.VBox, "nbb-column", *children)


def create_html_area() -> widgets.HTML:
    """Create an HTML widget in which MathJax does not interpret dollar signs."""
    return widgets.HTML().add_class("nbb").add_class("tex2jax_ignore").add_class("mathjax_ignore")


def create_script_output() -> widgets.Output:
    """Load controls.js through an output, because an HTML widget does not execute scripts."""
    bundle = {"text/html": html.render_panel_script()}
    output = {"output_type": "display_data", "data": bundle, "metadata": {}}
    return widgets.Output(outputs=(output,)).add_class("nbb-style")


def create_field[Field: widgets.DOMWidget](
    field_type: type[Field], label: str, **traits: object
) -> Field:
    return field_type(description=label, **traits).add_class("nbb-field")


def create_checkbox(label: str) -> widgets.Checkbox:
    return widgets.Checkbox(description=label, indent=False).add_class("nbb-checkbox")


def attach_help(field: widgets.DOMWidget, text: str, option_name: str = "") -> widgets.VBox:
    """Add help, which is always visible in an option group and elsewhere appears on hover."""
    help_area = create_html_area().add_class("nbb-help")
    help_area.value = html.render_help(text, option_name)
    return create_box(widgets.VBox, "nbb-helped", field, help_area)


def create_button(
    label: str, tooltip: str, on_click: Callable[[], object], **traits: object
) -> widgets.Button:
    button = widgets.Button(description=label, tooltip=tooltip, **traits).add_class("nbb-button")
    button.on_click(lambda _: on_click())
    return button


def observe_value(widget: widgets.Widget, on_change: Callable[[], object]) -> None:
    widget.observe(lambda _: on_change(), "value")


def set_visible(widget: widgets.DOMWidget, is_visible: bool) -> None:
    widget.layout.display = None if is_visible else "none"


def set_dropdown_options(
    dropdown: widgets.Dropdown | widgets.ToggleButtons, options: Sequence[object], value: object
) -> None:
    if tuple(options) != tuple(dropdown.options):
        dropdown.index = None  # the previous index may be out of range for the new options
        dropdown.options = tuple(options)
    dropdown.value = value


def iter_descendants(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    """Yield the children, layouts and styles recursively. `Widget.close` closes none of them."""
    children = getattr(widget, "children", ())
    for child in (*children, getattr(widget, "layout", None), getattr(widget, "style", None)):
        if isinstance(child, widgets.Widget):
            yield from iter_descendants(child)
            yield child


class ObserverGuard:
    """Registers observers that can be suspended, so that only the user's edits trigger them."""

    def __init__(self) -> None:
        self._is_suspended = False

    def observe_value(self, widget: widgets.Widget, on_change: Callable[[], object]) -> None:
        def notify_unless_suspended() -> None:
            if not self._is_suspended:
                on_change()

        observe_value(widget, notify_unless_suspended)

    @contextmanager
    def suspend(self) -> Generator[None]:
        self._is_suspended = True
        try:
            yield
        finally:
            self._is_suspended = False


class _SpecialEntry(IntEnum):
    """Dropdown values that are not labels. A label's value is its index, which is >= 0."""

    NONE = -1
    CUSTOM_VALUES = -2
    ALL_MATCHES = -3
    CLEAR = -4
    OVERFLOW = -5


class LabelPicker:
    """A searchable dropdown that selects one or several labels from up to thousands."""

    def __init__(
        self,
        label: str,
        on_change: Callable[[], object],
        allow_multiple: bool = False,
    ) -> None:
        self._on_change = on_change
        self._allow_multiple = allow_multiple
        self._labels: list[Hashable] = []
        self.selected_labels: tuple[Hashable, ...] = ()
        self._custom_values: object = None  # an array passed instead of a column label
        self._dropdown = create_field(widgets.Dropdown, label)
        self._search_field = widgets.Text(placeholder="Search…").add_class("nbb-search")
        self._chip_area = create_html_area()
        input_row = create_box(widgets.HBox, "nbb-pair", self._dropdown, self._search_field)
        self.widget = create_box(widgets.VBox, "nbb-picker", input_row, self._chip_area)
        self._guard = ObserverGuard()
        self._guard.observe_value(self._dropdown, self._handle_selection)
        observe_value(self._search_field, self._refresh_view)

    @property
    def value(self) -> object:
        """With `allow_multiple`, a tuple of labels. Otherwise a label, an array or None."""
        if self._allow_multiple:
            return self.selected_labels
        return self.selected_labels[0] if self.selected_labels else self._custom_values

    @value.setter
    def value(self, value: object) -> None:
        self.selected_labels, self._custom_values = (), None
        if self._allow_multiple and isinstance(value, Iterable):
            self.selected_labels = tuple(value)
        elif isinstance(value, Hashable) and value in self._labels:
            self.selected_labels = (value,)
        else:
            self._custom_values = value
        self._refresh_view()

    def format_value(self) -> str:
        return " ".join(map(str, self.selected_labels)) or "(your own values)"

    def set_labels(self, labels: Sequence[Hashable]) -> None:
        """Replace the available labels. Selected labels that remain available stay selected."""
        available = set(labels)
        has_changed = available != set(self._labels)
        self._labels = list(labels)
        self.selected_labels = tuple(label for label in self.selected_labels if label in available)
        if has_changed:  # the query was for other labels, and its field may now be hidden
            self._search_field.value = ""
        self._refresh_view()

    def _find_matching_indices(self) -> list[int]:
        query = self._search_field.value.strip().casefold()
        return [index for index, label in enumerate(self._labels) if query in str(label).casefold()]

    def _refresh_view(self) -> None:
        matching_indices = self._find_matching_indices()
        listed_indices = matching_indices[:_MAX_LISTED_LABELS]
        current_value: int = _SpecialEntry.NONE
        if self._custom_values is not None:
            current_value = _SpecialEntry.CUSTOM_VALUES
        elif self.selected_labels and not self._allow_multiple:
            current_value = self._labels.index(self.selected_labels[0])
            listed_indices = sorted({*listed_indices, current_value})
        entries = self._build_special_entries(len(matching_indices))
        entries += self._build_label_entries(listed_indices)
        unlisted_count = len(matching_indices) - _MAX_LISTED_LABELS
        if unlisted_count > 0:
            entries.append((f"… search for the other {unlisted_count:,}", _SpecialEntry.OVERFLOW))
        with self._guard.suspend():
            set_dropdown_options(self._dropdown, entries, current_value)
        set_visible(self._search_field, len(self._labels) > _MAX_LABELS_WITHOUT_SEARCH)
        set_visible(self._chip_area, self._allow_multiple and bool(self.selected_labels))
        if self._allow_multiple:
            self._chip_area.value = html.render_chips(self.selected_labels, _MAX_CHIPS)

    def _build_special_entries(self, match_count: int) -> list[tuple[str, int]]:
        has_multiple_selection = self._allow_multiple and bool(self.selected_labels)
        summary = "(none)"
        if has_multiple_selection:
            summary = f"{len(set(self.selected_labels)):,} chosen"
        if self._search_field.value.strip():
            summary += f" · {match_count:,} found"
        entries: list[tuple[str, int]] = [(summary, _SpecialEntry.NONE)]
        if self._custom_values is not None:
            entries.append(("(your own values)", _SpecialEntry.CUSTOM_VALUES))
        if has_multiple_selection:
            entries.append(("(clear)", _SpecialEntry.CLEAR))
        if self._allow_multiple and self._search_field.value and match_count:
            entries.append((f"(all {match_count:,} matches)", _SpecialEntry.ALL_MATCHES))
        return entries

    def _build_label_entries(self, indices: Iterable[int]) -> list[tuple[str, int]]:
        checked_labels = set(self.selected_labels if self._allow_multiple else ())
        text_counts: Counter[str] = Counter()
        entries = []
        for index in indices:
            label = self._labels[index]
            text = truncate_text(str(label)) or "(no name)"
            if label in checked_labels:
                text = f"✓ {text}"
            # A dropdown identifies entries by their text, so duplicates get an invisible suffix.
            entries.append((text + _ZERO_WIDTH_SPACE * text_counts[text], index))
            text_counts[text] += 1
        return entries

    def _handle_selection(self) -> None:
        entry = self._dropdown.value
        is_summary_entry = self._allow_multiple and entry == _SpecialEntry.NONE
        if entry in (None, _SpecialEntry.CUSTOM_VALUES) or is_summary_entry:
            return
        if entry == _SpecialEntry.OVERFLOW:
            self._refresh_view()
            return
        self._custom_values = None
        self.selected_labels = self._compute_selection(entry)
        self._refresh_view()
        self._on_change()

    def _compute_selection(self, entry: int) -> tuple[Hashable, ...]:
        """Return the selected labels after the user picks the dropdown value `entry`."""
        if entry in (_SpecialEntry.NONE, _SpecialEntry.CLEAR):
            return ()
        if entry == _SpecialEntry.ALL_MATCHES:
            matching_labels = [self._labels[index] for index in self._find_matching_indices()]
            return tuple(dict.fromkeys([*self.selected_labels, *matching_labels]))
        picked_label = self._labels[entry]
        if not self._allow_multiple:
            return (picked_label,)
        if picked_label in self.selected_labels:
            return tuple(label for label in self.selected_labels if label != picked_label)
        return (*self.selected_labels, picked_label)
