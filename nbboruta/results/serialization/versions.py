"""Check the version of a stored document, migrate it, and decode it."""

from nbboruta.errors import InputError, format_value
from nbboruta.results.selection import Selection
from nbboruta.results.serialization import format_3
from nbboruta.results.serialization.legacy_selection import preserve_selected
from nbboruta.results.serialization.records import (
    Document,
    FallbackDecoder,
    UnknownRecordError,
    decode_fields,
    get_root_type,
)
from nbboruta.results.serialization.schema import FORMAT_VERSION

# Each converts the state of its version to that of the next. Format 1 exists only as pickles of
# classes, which `format_1` converts to format 3. Format 2 was never released.
# Format 5 has the keys of format 4, and another rule for `compact`.
_MIGRATIONS = {3: format_3.migrate_state, 4: lambda _tag, state: state}


def check_version(version: int, source: str) -> None:
    """`source` names the file or the pickle in the error message."""
    if version > FORMAT_VERSION:
        raise _make_version_error(source, f"it has format {version}, above {FORMAT_VERSION}")
    if version < min(_MIGRATIONS):
        raise InputError(f"{source} has format {version}, which no release wrote. Select again.")


def decode_document[Root](
    root_class: type[Root], document: Document, fallback: FallbackDecoder, source: str
) -> Root:
    check_version(document["format"], source)
    root_type, state = get_root_type(root_class), document["state"]
    for version in range(document["format"], FORMAT_VERSION):
        state = _MIGRATIONS[version](root_type.tag, state)
    try:
        root = root_class(**decode_fields(state, root_type, fallback))
    except UnknownRecordError as error:
        raise _make_version_error(source, f"it contains {format_value(str(error))}") from None
    if document["format"] < FORMAT_VERSION and isinstance(root, Selection):
        return preserve_selected(root, document["format"])
    return root


def _make_version_error(source: str, cause: str) -> InputError:
    return InputError(f"{source} is from a newer version of nbboruta: {cause}. Upgrade nbboruta.")
