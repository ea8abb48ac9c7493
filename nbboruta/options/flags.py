"""Parse the flags of a magic line into options, and format options as flags."""

import ast
import re
import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import TypeGuard

from nbboruta.errors import InputError, format_value, suggest_close_match
from nbboruta.options.definition import OPTIONS
from nbboruta.options.kinds import (
    BooleanKind,
    ChoiceKind,
    ColumnListKind,
    ColumnOrArrayKind,
    FamiliesKind,
    OptionKind,
)

type FlagArguments = dict[str, list[str]]  # the arguments of each flag, by option name

_QUOTED_STRING = r"""'[^']*'|"[^"]*\""""
# Both patterns consume quoted strings, so that a "#" or "--" inside one does not match.
_QUOTED_STRING_OR_COMMENT = re.compile(rf"({_QUOTED_STRING})|(?:^|\s)#.*")
_QUOTED_STRING_OR_FLAG = re.compile(rf"{_QUOTED_STRING}|(?<!\S)(--)")
_UNQUOTED_ARGUMENT = re.compile(r"[\w@%+=:,./-]+")
_REPR_ESCAPE = re.compile(r"\\[\\'nrtxuU]")
_TRUE_ARGUMENTS = ("true", "yes", "on", "1")
_FALSE_ARGUMENTS = ("false", "no", "off", "0")
_MAX_LITERAL_NESTING = 10  # a label whose repr is not a literal would never resolve


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_line(line: str, extra_flags: Iterable[str] = ()) -> tuple[str, FlagArguments]:
    """Return the Python expression before the first flag, and the arguments of each flag.

    `extra_flags` names the accepted flags that are not options.
    """
    line = _QUOTED_STRING_OR_COMMENT.sub(r"\1", line).strip()
    flag_starts = (match.start() for match in _QUOTED_STRING_OR_FLAG.finditer(line) if match[1])
    expression_end = next(flag_starts, len(line))
    name_by_flag = {format_flag(name): name for name in (*OPTIONS, *extra_flags)}
    name_by_flag |= {format_flag(spec.alias): name for name, spec in OPTIONS.items() if spec.alias}

    arguments_by_name: FlagArguments = {}
    arguments: list[str] = []
    for token in split_tokens(line[expression_end:]):
        if not token.startswith("--"):
            arguments.append(token)
            continue
        flag, separator, inline_argument = token.partition("=")
        name = name_by_flag.get(flag.replace("_", "-"))
        if name is None:
            raise InputError(f"There is no flag {flag}.{suggest_close_match(flag, name_by_flag)}")
        arguments = arguments_by_name.setdefault(name, [])
        if separator:
            arguments.append(inline_argument)
    return line[:expression_end].strip(), arguments_by_name


def split_tokens(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""  # backslashes are literal, as in Windows paths
    try:
        return list(lexer)
    except ValueError:
        raise InputError(f"A quotation mark is not closed in {format_value(text)}.") from None


def quote_argument(argument: str, quote: str = "") -> str:
    """Enclose `argument` in `quote` if possible; by default, quote it only if necessary."""
    if quote and quote not in argument:
        return f"{quote}{argument}{quote}"
    if not quote and _UNQUOTED_ARGUMENT.fullmatch(argument):
        return argument
    return shlex.quote(argument)


def get_single_argument(name: str, arguments: Sequence[str]) -> str:
    if not arguments:
        raise InputError(f"{format_flag(name)} takes one value; got none.")
    if len(arguments) > 1:
        raise InputError(
            f"{format_flag(name)} takes one value; got {len(arguments)}. "
            "Put quotes around a name that has spaces."
        )
    return arguments[0]


class ArgumentResolver:
    """Converts between flag arguments and the column labels or user variables that they name."""

    def __init__(self, labels: Iterable[Hashable], variables: Mapping[str, object]) -> None:
        self.labels = list(labels)
        self.variables = variables
        self._label_set = set(self.labels)
        # The label "1" takes precedence over the label 1.
        self._label_by_text = {str(label): label for label in self.labels}
        self._label_by_text |= {label: label for label in self.labels if isinstance(label, str)}

    def parse_options(self, arguments_by_name: FlagArguments) -> dict[str, object]:
        return {
            name: self.parse_value(name, arguments)
            for name, arguments in arguments_by_name.items()
            if name in OPTIONS
        }

    def parse_value(self, name: str, arguments: Sequence[str]) -> object:
        """Return the option's value. Invalid text is left for `validate_options` to report."""
        kind = OPTIONS[name].kind
        if isinstance(kind, BooleanKind):
            return _parse_boolean(get_single_argument(name, arguments)) if arguments else True
        if isinstance(kind, ColumnListKind):
            if not arguments:
                raise InputError(f"{format_flag(name)} takes one or more columns; got none.")
            return [label for argument in arguments for label in self._resolve_labels(argument)]
        if isinstance(kind, FamiliesKind) and arguments:
            return self._resolve_families(arguments)

        argument = get_single_argument(name, arguments)
        if isinstance(kind, ColumnOrArrayKind):
            return self.resolve_column_or_variable(argument)
        is_built_in = isinstance(kind, ChoiceKind) and argument in kind.choices
        if kind.custom and not is_built_in and kind.custom.is_valid(self.variables.get(argument)):
            return self.variables[argument]
        if name == "scoring" and kind.custom:  # any text parses, so a typo would not fail below
            from sklearn.metrics import get_scorer_names  # a slow import

            self._check_variable_spelling(argument, get_scorer_names(), kind.custom.is_valid)
        try:
            return kind.parse_text(argument)
        except ValueError:
            if kind.custom:
                choices = kind.choices if isinstance(kind, ChoiceKind) else ()
                self._check_variable_spelling(argument, choices, kind.custom.is_valid)
            return argument

    def resolve_column_or_variable(self, argument: str) -> object:
        """Return the label or variable named, or else `argument` for the data layer to report."""
        matches = self._match_label(argument)
        if not matches and self.labels:
            self._check_variable_spelling(argument, self.labels, _is_vector)
        return matches[0] if matches else self.variables.get(argument, argument)

    def resolve_target(self, arguments: Sequence[str]) -> object:
        """Return a column or variable for one argument, and a list of labels for several."""
        if len(arguments) < 2:
            return self.resolve_column_or_variable(get_single_argument("target", arguments))
        labels = [label for argument in arguments for label in self._resolve_labels(argument)]
        if not self._label_set.issuperset(labels):
            unknown_label = next(label for label in labels if label not in self._label_set)
            hint = suggest_close_match(unknown_label, self.labels)
            if not hint or self._match_label(" ".join(arguments)):
                hint = " Put quotes around a name that has spaces."
            raise InputError(
                f"There is no column {format_value(unknown_label)} for --target.{hint}"
            )
        return labels

    def format_flags(self, values: Mapping[str, object]) -> str:
        """Return the flags that parse to `values`, which holds options and optionally `target`."""
        tokens = []
        for name, value in values.items():
            flag = format_flag(name)
            kind = OPTIONS[name].kind if name in OPTIONS else ColumnOrArrayKind()
            if isinstance(kind, BooleanKind) and value is True:
                tokens.append(flag)
                continue
            arguments = self._format_arguments(name, kind, value)
            if any(argument.startswith("--") for argument in arguments):  # would parse as a flag
                tokens += [f"{flag}={quote_argument(argument)}" for argument in arguments]
            elif arguments:
                tokens += [flag, *map(quote_argument, arguments)]
        return " ".join(tokens)

    def format_labels(self) -> list[str]:
        """Return the argument for each label that can be written as one."""
        arguments = []
        for label in self.labels:
            with suppress(InputError):
                arguments.append(self._format_label(label))
        return arguments

    def format_argument(self, name: str, value: object) -> str:
        """Return a scalar as text, and an object as the name of a variable that refers to it."""
        if isinstance(value, str | int | float):
            return str(value)
        if name == "families" and isinstance(value, tuple):
            return " ".join(map(str, value))
        for variable_name, variable in self.variables.items():
            is_source = variable is value or _is_copy_of_families(value, variable)
            if is_source and not variable_name.startswith("_"):
                return variable_name
        return f"my_{name}"

    def _format_arguments(self, name: str, kind: OptionKind, value: object) -> list[str]:
        if isinstance(kind, ColumnListKind):
            return [self._format_label(label) for label in kind.normalize_value(value)]
        if isinstance(kind, FamiliesKind) and isinstance(value, tuple):
            return [str(pattern) for pattern in value]
        may_be_label = isinstance(kind, ColumnOrArrayKind) and isinstance(value, Hashable)
        if may_be_label and value in self._label_set:
            return [self._format_label(value)]
        if name == "target" and isinstance(value, tuple) and self._label_set.issuperset(value):
            return [self._format_label(label) for label in value]
        return [self.format_argument(name, value)]

    def _format_label(self, label: object) -> str:
        """Return the label's text or, if that names another label, a parenthesized literal."""
        literals = (
            "(" * depth + repr(label) + ")" * depth for depth in range(1, _MAX_LITERAL_NESTING + 1)
        )
        for argument in chain([str(label)], literals):
            if argument.isprintable() and self._match_label(argument) == [label]:
                return argument
        raise InputError(f"The label {format_value(label)} cannot be written as a flag.")

    def _match_label(self, argument: str) -> list[Hashable]:
        """Return the label named by `argument` in a list, empty if none (None is a valid label)."""
        if argument in self._label_by_text:
            return [self._label_by_text[argument]]
        # Other escape sequences would make `literal_eval` issue a SyntaxWarning.
        has_unknown_escape = "\\" in _REPR_ESCAPE.sub("", argument)
        if argument.startswith("(") and not has_unknown_escape:
            with suppress(ValueError, SyntaxError, TypeError):
                if (label := ast.literal_eval(argument)) in self._label_set:
                    return [label]
        return []

    def _resolve_labels(self, argument: str) -> Sequence[object]:
        """Resolve a label, a variable that holds labels, or a comma-separated list."""
        if matches := self._match_label(argument):
            return matches
        variable = self.variables.get(argument)
        if _is_vector(variable):
            return list(variable)
        if self.labels and "," not in argument:
            self._check_variable_spelling(argument, self.labels, _is_vector)
        labels: list[Hashable] = []
        for part in filter(None, argument.split(",")):
            labels += self._match_label(part) or [part]
        return labels or [argument]

    def _check_variable_spelling(
        self, argument: str, other_names: Iterable[object], is_suitable: Callable[[object], bool]
    ) -> None:
        """Raise InputError if the closest match of an unknown `argument` is a suitable variable."""
        if argument in self.variables:
            return
        names = [
            name
            for name, value in list(self.variables.items())
            if not name.startswith("_") and is_suitable(value)
        ]
        other_names = list(other_names)
        hint = suggest_close_match(argument, [*names, *other_names])
        if hint != suggest_close_match(argument, other_names):
            raise InputError(f"There is no variable {format_value(argument)}.{hint}")

    def _resolve_families(self, arguments: Sequence[str]) -> object:
        """Resolve one variable that defines the families, or else treat all as patterns."""
        variable = self.variables.get(arguments[0])
        if len(arguments) == 1 and (callable(variable) or isinstance(variable, Mapping | list)):
            return variable
        return tuple(arguments)


def _is_copy_of_families(value: object, variable: object) -> bool:
    """Validation copies a dict of families, so identity does not find its variable."""
    if not (isinstance(value, dict) and isinstance(variable, Mapping)):
        return False
    return value.keys() == variable.keys() and FamiliesKind().normalize_value(variable) == value


def _is_vector(value: object) -> TypeGuard[Iterable[object]]:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str)
        and getattr(value, "ndim", 1) == 1
    )


def _parse_boolean(argument: str) -> bool | str:
    argument = argument.lower()
    if argument in _TRUE_ARGUMENTS:
        return True
    if argument in _FALSE_ARGUMENTS:
        return False
    return argument
