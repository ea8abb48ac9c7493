"""Format the options for `%boruta?`, for docstrings and for the reference page."""

import textwrap

from nbboruta.options.definition import OPTIONS, OptionSpec, get_methods_for_option
from nbboruta.options.flags import format_flag
from nbboruta.options.methods import METHODS

_WRAP_WIDTH = 84
_INDENT = "    "


def format_help_text() -> str:
    entries = []
    for name, option in OPTIONS.items():
        sentences = [option.help, f"Takes {option.describe_values()}."]
        if _has_default(option):
            sentences.append(f"Default: {option.default}.")
        if methods := _format_method_restriction(name):
            sentences.append(f"For {methods}.")
        entries.append(f"{_format_flag_names(name)}\n{_format_paragraph(sentences)}")
    return "\n".join(entries)


def format_parameter_entry(name: str, default: object, is_unrestricted: bool) -> str:
    """Return an entry of a numpydoc Parameters section.

    `is_unrestricted` omits the list of methods that accept the option.
    """
    option = OPTIONS[name]
    sentences = [option.help]
    if not is_unrestricted and (methods := _format_method_restriction(name)):
        sentences.append(f"For {methods}.")
    heading = f"{name} : {option.describe_values()}, default={default!r}"
    return f"{heading}\n{_format_paragraph(sentences)}"


def format_markdown_table() -> str:
    lines = ["| Option | Flag | Takes | Default | Methods | Meaning |", "|---|---|---|---|---|---|"]
    for name, option in OPTIONS.items():
        cells = [
            f"`{name}`",
            f"`{_format_flag_names(name)}`",
            option.describe_values(),
            f"`{option.default}`" if _has_default(option) else "",
            _format_method_restriction(name) or "all",
            option.help,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _format_method_restriction(name: str) -> str:
    """Return the methods that accept the option, or "" if all of them do."""
    methods = get_methods_for_option(name)
    return "" if methods == list(METHODS) else ", ".join(methods)


def _format_paragraph(sentences: list[str]) -> str:
    paragraph = textwrap.fill(" ".join(sentences), _WRAP_WIDTH, break_on_hyphens=False)
    return textwrap.indent(paragraph, _INDENT)


def _format_flag_names(name: str) -> str:
    alias = OPTIONS[name].alias
    return f"{format_flag(name)}, {format_flag(alias)}" if alias else format_flag(name)


def _has_default(option: OptionSpec) -> bool:
    return option.default not in (None, ())
