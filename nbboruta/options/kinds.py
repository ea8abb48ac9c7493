"""The value types of options, with their validation, parsing and descriptions."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real


@dataclass(frozen=True)
class CustomValue:
    """A user-supplied object that an option accepts in addition to its built-in values."""

    description: str
    is_valid: Callable[[object], bool]


@dataclass(frozen=True, kw_only=True)
class OptionKind:
    custom: CustomValue | None = None

    def describe_values(self) -> str:
        raise NotImplementedError

    def normalize_value(self, value: object) -> object:
        """Return the canonical form of `value`, or raise ValueError if it is invalid."""
        return value

    def parse_text(self, text: str) -> object:
        """Return the value of a flag's argument, or raise ValueError if it is invalid."""
        return self.normalize_value(text)


@dataclass(frozen=True)
class ChoiceKind(OptionKind):
    choices: tuple[str, ...]

    def describe_values(self) -> str:
        return ", ".join(self.choices)

    def normalize_value(self, value: object) -> str:
        if not isinstance(value, str) or value not in self.choices:
            raise ValueError(value)
        return value


@dataclass(frozen=True)
class NumberKind(OptionKind):
    low: float
    high: float = math.inf
    is_integer: bool = False
    inclusive: tuple[bool, bool] = (True, True)  # for `low` and `high`

    def describe_values(self) -> str:
        includes_low, includes_high = self.inclusive
        description = "an integer" if self.is_integer else "a number"
        if self.low > -math.inf:
            description += f" {'from' if includes_low else 'above'} {self.low:.10g}"
        if self.high < math.inf:
            description += f" {'up to' if includes_high else 'and below'} {self.high:.10g}"
        return description

    def normalize_value(self, value: object) -> float:
        if isinstance(value, bool):
            raise ValueError(value)
        if self.is_integer and isinstance(value, Integral):
            number = int(value)
        elif not self.is_integer and isinstance(value, Real):
            number = float(value)
        else:
            raise ValueError(value)
        if not self._is_in_range(number):
            raise ValueError(value)
        return number

    def parse_text(self, text: str) -> float:
        return self.normalize_value(int(text) if self.is_integer else float(text))

    def _is_in_range(self, number: float) -> bool:
        includes_low, includes_high = self.inclusive
        is_above_low = number >= self.low if includes_low else number > self.low
        is_below_high = number <= self.high if includes_high else number < self.high
        return is_above_low and is_below_high and number != math.inf


@dataclass(frozen=True)
class BooleanKind(OptionKind):
    def describe_values(self) -> str:
        return "True or False"

    def normalize_value(self, value: object) -> bool:
        text = str(value)  # also accepts NumPy's booleans, without importing NumPy
        if text not in ("True", "False"):
            raise ValueError(value)
        return text == "True"


@dataclass(frozen=True)
class StringKind(OptionKind):
    """A name that another library resolves."""

    description: str

    def describe_values(self) -> str:
        return self.description

    def normalize_value(self, value: object) -> str:
        if not isinstance(value, str):
            raise ValueError(value)
        return value


@dataclass(frozen=True)
class ColumnListKind(OptionKind):
    def describe_values(self) -> str:
        return "a list of columns"

    def normalize_value(self, value: object) -> tuple[object, ...]:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return tuple(value)
        return (value,)


@dataclass(frozen=True)
class ColumnOrArrayKind(OptionKind):
    def describe_values(self) -> str:
        return "a column, or an array with a value for each row"


@dataclass(frozen=True)
class FamiliesKind(OptionKind):
    def describe_values(self) -> str:
        return 'a dict of name to columns, or patterns such as "lag_*"'

    def normalize_value(self, value: object) -> dict[object, object] | tuple[object, ...]:
        if isinstance(value, Mapping):
            return {name: _copy_members(members) for name, members in value.items()}
        patterns = ColumnListKind().normalize_value(value)
        if not all(isinstance(pattern, str) for pattern in patterns):
            raise ValueError(value)
        return patterns


def _copy_members(members: object) -> object:
    """Copy a collection of labels to a list. A string or a tuple may itself be one label."""
    if isinstance(members, Iterable) and not isinstance(members, str | bytes | tuple):
        return list(members)
    return members
