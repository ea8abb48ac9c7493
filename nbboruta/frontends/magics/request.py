"""Parse a magic line, and validate what can be validated before the user's code runs."""

from dataclasses import dataclass
from typing import Self

from nbboruta.errors import InputError, format_list, format_value
from nbboruta.frontends.namespace import is_variable_name
from nbboruta.options import flags

MAGIC_FLAGS = {
    "target": "One or more target columns or, if no column has the name, a variable.",
    "out": "Bind the reduced DataFrame to this name instead of returning it.",
    "result": "Bind the Result to this name; with --compare, the Comparison.",
    "panel": "Open the control panel with these options instead of running.",
    "evaluate": "Also cross-validate a model on all columns and on the selected columns.",
    "stability": "Also repeat the selection on resamples and, with --time, analyze each period.",
    "compare": "Run each of these methods or models, and select columns by majority vote.",
    "votes": "With --compare, the minimum number of methods that must select a column.",
    "help": "Show this text.",
}
SWITCH_FLAGS = ("panel", "evaluate", "stability", "help")  # the flags that take no value
_CONFLICTING_FLAGS = {
    "panel": ("out", "result", "evaluate", "stability", "compare"),
    "compare": ("evaluate", "stability", "method"),
}


@dataclass(frozen=True)
class MagicRequest:
    expression: str
    arguments: flags.FlagArguments
    output_variable: str | None
    result_variable: str | None

    @classmethod
    def parse_line(cls, line: str) -> Self:
        expression, arguments = flags.parse_line(line, MAGIC_FLAGS)
        output_variable = _parse_variable_name("out", arguments)
        result_variable = _parse_variable_name("result", arguments)
        if output_variable and output_variable == result_variable:
            raise InputError(
                f"--out and --result require different names; got {output_variable!r} for both."
            )
        _check_flag_usage(arguments)
        return cls(expression, arguments, output_variable, result_variable)


def _check_flag_usage(arguments: flags.FlagArguments) -> None:
    for flag in SWITCH_FLAGS:
        if flag != "help" and arguments.get(flag):
            raise InputError(
                f"--{flag} takes no value; got {format_list(arguments[flag])}. "
                "Put the DataFrame before the flags."
            )
    for flag, conflicting_flags in _CONFLICTING_FLAGS.items():
        for other_flag in conflicting_flags:
            if flag in arguments and other_flag in arguments:
                raise InputError(f"--{flag} cannot be used with --{other_flag}. Remove either.")
    if "votes" in arguments and "compare" not in arguments:
        raise InputError("--votes requires --compare.")


def _parse_variable_name(flag: str, arguments: flags.FlagArguments) -> str | None:
    if flag not in arguments:
        return None
    name = flags.get_single_argument(flag, arguments[flag])
    if not is_variable_name(name):
        raise InputError(f"--{flag} takes a Python variable name; got {format_value(name)}.")
    return name
