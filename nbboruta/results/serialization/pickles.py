"""Pickle the public classes without naming their modules or their attributes.

Every pickle names `create_instance` in this module, so neither may be renamed or moved.
"""

from importlib import import_module
from typing import SupportsIndex

import pandas as pd

from nbboruta.data.storage.remote_array import collect_frame
from nbboruta.results.serialization import format_1
from nbboruta.results.serialization.legacy_paths import add_legacy_names
from nbboruta.results.serialization.records import (
    Document,
    UnknownRecordError,
    encode_fields,
    get_root_type,
)
from nbboruta.results.serialization.schema import FORMAT_VERSION, SELECTOR_KEYS, TYPE_KEY
from nbboruta.results.serialization.versions import decode_document

# A pickle names a public class before any of its records, and that class imports this module.
add_legacy_names()


def create_instance(public_name: str) -> object:
    """An uninitialized instance of `nbboruta.<public_name>`."""
    return object.__new__(getattr(import_module("nbboruta"), public_name))


class _PickledByPublicName:
    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        public_name = type(self).__name__
        if getattr(import_module("nbboruta"), public_name, None) is not type(self):
            return super().__reduce_ex__(protocol)  # a user's subclass
        return create_instance, (public_name,), self.__getstate__()


class PicklableRecord(_PickledByPublicName):
    """For `Result`, `Evaluation` and `Comparison`.

    The state is plain data, except for arrays, frames and the user's objects.
    """

    def __getstate__(self) -> Document:
        state = encode_fields(self, get_root_type(type(self)), _collect_remote_values)
        return {"format": FORMAT_VERSION, "state": state}

    def __setstate__(self, document: Document) -> None:
        if "format" not in document:
            state = format_1.migrate_attributes(get_root_type(type(self)).tag, document)
            document = {"format": 3, "state": state}
        vars(self).update(vars(decode_document(type(self), document, _reject_tag, "This pickle")))


class PicklableSelector(_PickledByPublicName):
    """For the selectors, whose `result_` has the format's version."""

    def __getstate__(self) -> Document:
        return {SELECTOR_KEYS.get(name, name): value for name, value in vars(self).items()}

    def __setstate__(self, state: Document) -> None:
        attributes = {key: attribute for attribute, key in SELECTOR_KEYS.items()}
        vars(self).update({attributes.get(key, key): value for key, value in state.items()})


def _collect_remote_values(value: object) -> object:
    return collect_frame(value) if isinstance(value, pd.DataFrame) else value


def _reject_tag(encoded: Document) -> None:
    raise UnknownRecordError(encoded[TYPE_KEY])
