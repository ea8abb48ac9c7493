"""A selection as a JSON file, which holds no rows and runs no code when it is read."""

import hashlib
import json
import os
import secrets
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from nbboruta.errors import InputError
from nbboruta.options.definition import OPTIONS
from nbboruta.results.selection import Selection
from nbboruta.results.serialization.json_values import (
    decode_json_value,
    encode_json_value,
    get_object_name,
)
from nbboruta.results.serialization.records import (
    Document,
    decode_value,
    encode_fields,
    encode_value,
    get_root_type,
)
from nbboruta.results.serialization.schema import FORMAT_VERSION
from nbboruta.results.serialization.versions import check_version, decode_document
from nbboruta.results.sizing import select_exactly

# Earlier formats applied `keep` and `drop` last, so their options may now select other columns.
_CONSTRAINED_FORMAT = 4


def save_result(selection: Selection, path: str | os.PathLike[str]) -> None:
    stored = selection.copy_without_rows()
    object_names = {
        name: get_object_name(value)
        for name, option in OPTIONS.items()
        if option.kind.custom
        and option.kind.custom.is_valid(value := getattr(stored.settings, name))
        and not isinstance(value, dict)
    }
    stored = replace(stored, settings=replace(stored.settings, **object_names))
    document = {
        "nbboruta": version("nbboruta"),
        "format": FORMAT_VERSION,
        # Derived from the state, and stored so that other programs can read it.
        "selected": encode_value(tuple(selection.selected), encode_json_value),
        "state": encode_fields(stored, get_root_type(type(stored)), encode_json_value),
    }
    text = json.dumps(document | {"sha256": compute_checksum(document)}, allow_nan=False)
    _write_atomically(Path(path).expanduser().resolve(), text + "\n")


def load_result[S: Selection](result_class: type[S], path: str | os.PathLike[str]) -> S:
    content, source = Path(path).expanduser().read_bytes(), f"The file {os.fspath(path)!r}"
    message = f"{source} is damaged, or is not one that result.save wrote. Save the result again."
    try:
        document = json.loads(content)
        check_version(document["format"], source)  # a newer format may have another checksum
        if document.pop("sha256") != compute_checksum(document):
            raise InputError(message)
        selection = decode_document(result_class, document, decode_json_value, source)
        selected = decode_value(document["selected"], decode_json_value)
        if document["format"] < _CONSTRAINED_FORMAT and tuple(selection.selected) != selected:
            selection = select_exactly(selection, selected)
        if selection.dataset is not None or tuple(selection.selected) != selected:
            raise InputError(message)
    except InputError:
        raise
    except ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError:
        raise InputError(message) from None
    return selection


def compute_checksum(document: Document) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _write_atomically(path: Path, text: str) -> None:
    if not path.parent.is_dir():
        raise InputError(f"There is no directory {str(path.parent)!r} to save in. Create it first.")
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("x", encoding="ascii") as file:
            if path.is_file():
                shutil.copymode(path, temporary_path)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
