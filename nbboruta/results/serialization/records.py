"""Convert records to plain data and back, as `schema` specifies.

A record becomes a dict of its fields, with its tag under "$". A tuple becomes a list, and every
other container a tagged dict. A transient field, or one that equals its empty default, is omitted.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from nbboruta.protocols import TRANSIENT
from nbboruta.results.serialization.schema import (
    ENUM_TYPES,
    RECORD_TYPES,
    ROOT_TYPES,
    TYPE_KEY,
    RecordType,
)

# A dict of stored data. The types of its values depend on the file, and are unchecked until the
# record's constructor receives them.
type Document = dict[str, Any]
type FallbackEncoder = Callable[[object], object]
type FallbackDecoder = Callable[[Document], object]

_RECORDS_BY_CLASS = {record_type.python_type: record_type for record_type in RECORD_TYPES}
_RECORDS_BY_TAG = {record_type.tag: record_type for record_type in RECORD_TYPES}
_ENUM_TAGS = {enum_type: tag for tag, enum_type in ENUM_TYPES.items()}
_CONTAINERS = {"list": list, "dict": dict, "frozenset": frozenset}


class UnknownRecordError(ValueError):
    """The stored data has a tag or a key that is not in the schema."""


def get_root_type(python_type: type) -> RecordType:
    return next(root for root in ROOT_TYPES if issubclass(python_type, root.python_type))


def encode_value(value: Any, fallback: FallbackEncoder) -> object:
    """`fallback` encodes whatever is not a record, an enum, a container, a string or an integer."""
    value_type = type(value)
    if value is None or value_type in (bool, int, str):
        return value
    if value_type is tuple:
        return [encode_value(item, fallback) for item in value]
    if value_type in _CONTAINERS.values():
        items = tuple(value.items() if value_type is dict else value)
        return {TYPE_KEY: value_type.__name__, "items": encode_value(items, fallback)}
    if tag := _ENUM_TAGS.get(value_type):
        return {TYPE_KEY: tag, "value": value.value}
    if record_type := _RECORDS_BY_CLASS.get(value_type):
        return {TYPE_KEY: record_type.tag} | encode_fields(value, record_type, fallback)
    return fallback(value)


def encode_fields(record: Any, record_type: RecordType, fallback: FallbackEncoder) -> Document:
    encoded = {}
    for field in fields(record):
        if field.metadata.get(TRANSIENT):
            continue
        value, default = getattr(record, field.name), field.default
        if not default and type(value) is type(default) and value == default:
            continue
        if field.name not in record_type.keys_by_attribute:
            raise TypeError(
                f"{type(record).__name__}.{field.name} has no stored key. "
                "Add it to nbboruta/results/serialization/schema.py."
            )
        encoded[record_type.keys_by_attribute[field.name]] = encode_value(value, fallback)
    return encoded


def decode_value(encoded: Any, fallback: FallbackDecoder) -> Any:
    """`fallback` decodes a dict whose tag is not in the schema."""
    if type(encoded) is list:
        return tuple(decode_value(item, fallback) for item in encoded)
    if type(encoded) is not dict:
        return encoded
    tag = encoded[TYPE_KEY]
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](decode_value(encoded["items"], fallback))
    if tag in ENUM_TYPES:
        return ENUM_TYPES[tag](encoded["value"])
    if record_type := _RECORDS_BY_TAG.get(tag):
        return record_type.python_type(**decode_fields(encoded, record_type, fallback))
    return fallback(encoded)


def decode_fields(
    encoded: Document, record_type: RecordType, fallback: FallbackDecoder
) -> Document:
    """The keyword arguments of the record's constructor."""
    keys = record_type.keys_by_attribute
    if unknown_keys := encoded.keys() - {TYPE_KEY, *keys.values()}:
        raise UnknownRecordError(f"{record_type.tag}.{min(unknown_keys)}")
    return {
        attribute: decode_value(encoded[key], fallback)
        for attribute, key in keys.items()
        if key in encoded
    }
