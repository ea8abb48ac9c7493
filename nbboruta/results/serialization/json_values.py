"""Encode what JSON has no type for: arrays, infinities, and labels such as timestamps."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from nbboruta.errors import InputError, format_value
from nbboruta.results.serialization.records import (
    Document,
    UnknownRecordError,
    decode_value,
    encode_value,
)
from nbboruta.results.serialization.schema import TYPE_KEY

type _TimeUnit = Literal["s", "ms", "us", "ns"]


def _split_timestamp(value: datetime.datetime) -> tuple[str, str, str | None]:
    timestamp = pd.Timestamp(value)
    zone = getattr(timestamp.tzinfo, "key", None) or getattr(timestamp.tzinfo, "zone", None)
    return timestamp.isoformat(), timestamp.unit, zone


def _build_timestamp(text: str, unit: _TimeUnit, zone: str | None) -> pd.Timestamp:
    timestamp = pd.Timestamp(text).as_unit(unit)
    return timestamp.tz_convert(ZoneInfo(zone).key) if zone else timestamp


def _split_array(array: np.ndarray) -> tuple[str, tuple[int, ...], tuple[object, ...]]:
    values = array.ravel().tolist()
    if array.dtype.kind == "f":
        values = [value if math.isfinite(value) else str(value) for value in values]
    return "str" if array.dtype.kind in "UT" else array.dtype.name, array.shape, tuple(values)


def _build_array(dtype: str, shape: tuple[int, ...], values: tuple[object, ...]) -> np.ndarray:
    if dtype == "object":  # element by element, since an element may be a tuple
        return np.fromiter(values, object, len(values)).reshape(shape)
    if dtype != "str" and np.dtype(dtype).kind not in "biuf":
        raise UnknownRecordError(dtype)
    return np.array(values, dtype).reshape(shape)


class _Codec(NamedTuple):
    python_type: type
    split: Callable[..., tuple[object, ...]]  # from a value to its parts
    build: Callable[..., object]  # from the parts to the value


# By tag. A subclass precedes its base class.
_CODECS = {
    "array": _Codec(np.ndarray, _split_array, _build_array),
    "float": _Codec(
        float, lambda value: (str(value),), lambda text: np.nan if text == "nan" else float(text)
    ),
    "NaT": _Codec(type(pd.NaT), lambda value: (), lambda: pd.NaT),
    "NA": _Codec(type(pd.NA), lambda value: (), lambda: pd.NA),
    "timestamp": _Codec(datetime.datetime, _split_timestamp, _build_timestamp),
    "date": _Codec(datetime.date, lambda value: (value.isoformat(),), datetime.date.fromisoformat),
    "time": _Codec(datetime.time, lambda value: (value.isoformat(),), datetime.time.fromisoformat),
    "duration": _Codec(
        datetime.timedelta,
        lambda value: (str(pd.Timedelta(value)), pd.Timedelta(value).unit),
        lambda text, unit: pd.Timedelta(text).as_unit(unit),
    ),
    "period": _Codec(
        pd.Period,
        lambda value: (value.ordinal, value.freqstr),
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    ),
    "interval": _Codec(
        pd.Interval, lambda value: (value.left, value.right, value.closed), pd.Interval
    ),
    "decimal": _Codec(Decimal, lambda value: (str(value),), Decimal),
    "bytes": _Codec(bytes, lambda value: (value.hex(),), bytes.fromhex),
}
# An enum or a named tuple equals its value as one of these types.
_BASE_CONVERTERS: dict[type, Callable[..., object]] = {str: str.__str__, int: int, tuple: tuple}


def encode_json_value(value: object) -> object:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return encode_json_value(pd.Index([value])[0])
    if isinstance(value, np.generic):
        return encode_value(value.item(), encode_json_value)
    for tag, codec in _CODECS.items():
        if isinstance(value, codec.python_type):
            return {TYPE_KEY: tag, "parts": encode_value(codec.split(value), encode_json_value)}
    for base_type, convert in _BASE_CONVERTERS.items():
        if isinstance(value, base_type):
            return encode_value(convert(value), encode_json_value)
    if callable(value):
        return get_object_name(value)
    raise InputError(
        f"JSON cannot hold {format_value(value)}, a {type(value).__name__}. If it labels a column, "
        "rename the column. Otherwise pickle the result."
    )


def decode_json_value(encoded: Document) -> object:
    if encoded[TYPE_KEY] not in _CODECS:
        raise UnknownRecordError(encoded[TYPE_KEY])
    return _CODECS[encoded[TYPE_KEY]].build(*decode_value(encoded["parts"], decode_json_value))


def get_object_name(value: object) -> str:
    """Return what a file stores of the user's model, splitter or function."""
    return getattr(value, "__name__", type(value).__name__)
