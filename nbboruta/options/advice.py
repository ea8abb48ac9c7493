"""Restate a message's advice, which is written for Python, for the magic or the panel."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from nbboruta.options.definition import OPTIONS, get_option_label
from nbboruta.options.flags import format_flag, quote_argument

type Interface = Literal["python", "magic", "panel"]

RESUME_ADVICE = "Call result.resume()"
COMPACT_ADVICE = "Call result.compact()"
_ADVICE_BY_INTERFACE = {
    "magic": {
        RESUME_ADVICE: "Call resume() on the --result variable",
        COMPACT_ADVICE: "Pass --compact",
    },
    "panel": {RESUME_ADVICE: "Press Continue", COMPACT_ADVICE: "Press Compact in the Adjust tab"},
}

_QUOTED_STRING = r"""'[^']*'|"[^"]*\""""
# The first alternative consumes quoted labels and values, so that they are never rewritten.
_ADVICE_PATTERN = re.compile(
    rf"""(?<!\w)(?:{_QUOTED_STRING})
    |(?P<call>{re.escape(RESUME_ADVICE)}|{re.escape(COMPACT_ADVICE)})
    |(?P<verb>\b[Pp]ass\ )?(?<![\w(-])(?P<name>{"|".join(OPTIONS)})=
     (?P<value>{_QUOTED_STRING}|\.\.\.|-?\w+(?:[.-]\d+)*(?![\w(]))""",
    re.VERBOSE,
)

_current_interface = ContextVar[Interface]("interface", default="python")


@contextmanager
def use_interface(interface: Interface) -> Generator[None]:
    """Make `adapt_advice` write for `interface`, in this thread."""
    token = _current_interface.set(interface)
    try:
        yield
    finally:
        _current_interface.reset(token)


def adapt_advice(message: str) -> str:
    """Replace keyword arguments and method calls with flags, or with fields and buttons.

    >>> with use_interface("magic"):
    ...     adapt_advice('If so, pass rows="independent".')
    'If so, pass --rows independent.'
    """
    interface = _current_interface.get()
    if interface == "python":
        return message
    return _ADVICE_PATTERN.sub(lambda match: _restate_match(match, interface), message)


def _restate_match(match: re.Match[str], interface: Interface) -> str:
    if match["call"]:
        return _ADVICE_BY_INTERFACE[interface].get(match["call"], match["call"])
    if not match["name"] or match["value"] == "None":  # no flag or field spells None
        return match[0]
    name, value, verb = match["name"], match["value"], match["verb"] or ""
    if interface == "panel":
        verb = verb.replace("pass", "set").replace("Pass", "Set")
        return f"{verb}{get_option_label(name)} = {value}"
    if value == "True":
        return f"{verb}{format_flag(name)}"
    argument = quote_argument(value[1:-1]) if value[0] in "'\"" else value
    return f"{verb}{format_flag(name)} {argument}"
