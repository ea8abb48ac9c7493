"""The panel's control for one target or several."""

from collections.abc import Callable, Hashable, Sequence

import pandas as pd

from nbboruta.data.frames import LabelIndex
from nbboruta.frontends.control_panel.widget_factories import LabelPicker, attach_help, set_visible


class TargetPicker:
    """Two pickers, so that choosing another target replaces the first and does not add to it."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._labels = LabelIndex(())
        self._first_picker = LabelPicker("Target", self._handle_edit)
        self._other_picker = LabelPicker("More targets", self._handle_edit, allow_multiple=True)
        self._other_field = attach_help(
            self._other_picker.widget, "Select the columns that are relevant to any of the targets."
        )
        self.fields = (
            attach_help(self._first_picker.widget, "The column to predict."),
            self._other_field,
        )

    @property
    def value(self) -> object:
        """A label, a tuple of several labels, the user's own values, or None."""
        first_labels = self._first_picker.selected_labels
        labels = tuple(dict.fromkeys([*first_labels, *self._other_picker.selected_labels]))
        return labels if first_labels and len(labels) > 1 else self._first_picker.value

    @value.setter
    def value(self, value: object) -> None:
        first, *others = self._split_labels(value)
        self._first_picker.value, self._other_picker.value = first, others
        self._refresh_view()

    def set_labels(self, labels: Sequence[Hashable]) -> None:
        self._labels = LabelIndex(labels)
        self._first_picker.set_labels(labels)
        self._other_picker.set_labels(labels)
        self._refresh_view()

    def _split_labels(self, value: object) -> list[object]:
        """Return the labels that `value` lists, or else `value` as the only item."""
        if self._labels.find_index(value) is None and isinstance(value, list | tuple | pd.Index):
            items = list(value)
            indices = {self._labels.find_index(item) for item in items}
            # Target values can equal integer labels, but they repeat.
            if items and None not in indices and len(indices) == len(items):
                return items
        return [value]

    def _refresh_view(self) -> None:
        has_column = bool(self._first_picker.selected_labels)
        if not has_column:
            self._other_picker.value = ()
        set_visible(self._other_field, has_column)

    def _handle_edit(self) -> None:
        self._refresh_view()
        self._on_change()
