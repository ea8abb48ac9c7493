"""Write reference.md and options.md from the code: `python docs/generate.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import nbboruta
from nbboruta.options.definition import OPTIONS
from nbboruta.options.documentation import format_markdown_table

FUNCTIONS = ("select", "evaluate", "compare", "panel", "load", "partial_result")
RECORDS = ("Result", "Evaluation", "Comparison", "Stability")
SELECTORS = ("Selector", "BorutaSelector", "PowerShapSelector")

OPTIONS_PAGE = """\
# Options

The same options serve `select`, the magic, `%config BorutaMagics`, the panel and the selectors.
Passing one that the method cannot use is an error. `random_state=None` uses a fresh seed.

{}
"""
REFERENCE_PAGE = """\
# API reference

`python docs/generate.py` writes this page from the docstrings, which `help()` shows too.
[Selecting features](api.md) is the guide, and [Options](options.md) explains each option.

{}

{}
"""


def iter_public_objects() -> Iterator[tuple[str, object]]:
    for name in (*FUNCTIONS, *RECORDS, *SELECTORS):
        public = getattr(nbboruta, name)
        yield name, public
        members = dir(public) if name in RECORDS else []
        if name == "Selector":
            members = ["fit", "transform"]
        for member in members:
            if inspect.isfunction(method := getattr(public, member, None)):
                yield f"{name}.{member}", method


def render_pages() -> dict[str, str]:
    contents = " · ".join(f"[{name}](#{name.lower()})" for name in FUNCTIONS + RECORDS + SELECTORS)
    entries = "\n\n".join(_render_entry(name, public) for name, public in iter_public_objects())
    return {
        "options.md": OPTIONS_PAGE.format(format_markdown_table()),
        "reference.md": REFERENCE_PAGE.format(contents, entries),
    }


def _render_entry(name: str, public: object) -> str:
    summary, *sections = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(public) or "")
    parts = [f"{'###' if '.' in name else '##'} {name}"]
    if name not in RECORDS:  # users are given these, and never build one
        parts.append(f"```text\n{_format_signature(name, public)}\n```")
    parts.append(summary.replace("]_", "]"))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(_render_section(title, body, has_options=name in FUNCTIONS + SELECTORS))
    return "\n\n".join(parts)


def _format_signature(name: str, public: object) -> str:
    parameters = inspect.signature(public).parameters.values()
    unannotated = [
        parameter.replace(annotation=parameter.empty)
        for parameter in parameters
        if parameter.name != "self"
    ]
    call = f"{name}{inspect.Signature(unannotated)}"
    return textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False)


def _render_section(title: str, body: str, has_options: bool) -> str:
    if title == "Examples":
        return f"```pycon\n{body}\n```"
    items = [item.partition("\n") for item in re.split(r"\n(?=\S)", body)]
    entries = [(head, " ".join(text.split())) for head, _, text in items]
    if title == "References":
        return "\n".join(f"- {head.removeprefix('.. ')} {text}".strip() for head, text in entries)
    if title in ("Returns", "Raises"):
        return "\n".join(f"{title} `{head}`. {text}".strip() for head, text in entries)
    rows = [f"| {title.removesuffix('s')} | Type | Meaning |", "|---|---|---|"]
    for head, text in entries:
        label, _, kind = head.partition(" : ")
        is_option = has_options and title == "Parameters" and label in OPTIONS
        row = f"| `{label}` | {kind} | {text} |"
        rows.append("| The other keywords | | See [Options](options.md). |" if is_option else row)
    return "\n".join(dict.fromkeys(rows))


if __name__ == "__main__":
    for page, text in render_pages().items():
        Path(__file__).with_name(page).write_text(text, "utf-8")
