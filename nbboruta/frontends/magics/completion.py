"""Tab completion for the magic's flags, option values and column labels."""

import re
from collections.abc import Iterable, Mapping

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell

from nbboruta.frontends.magics.request import MAGIC_FLAGS, SWITCH_FLAGS
from nbboruta.frontends.namespace import (
    find_column_labels,
    find_compatible_variables,
    find_dataframes,
)
from nbboruta.options.definition import BUILT_IN_MODELS, OPTIONS
from nbboruta.options.flags import ArgumentResolver, format_flag, quote_argument
from nbboruta.options.kinds import BooleanKind, ChoiceKind, ColumnListKind, ColumnOrArrayKind
from nbboruta.options.methods import METHODS
from nbboruta.protocols import Frame

_MAGIC_PATTERN = re.compile(r"\s*(?:[^=%#]+=\s*)?(?P<prefix>%%?)boruta\s(?P<arguments>.*)")
# A token may end in an unclosed quotation. The final, empty match stands for a new token.
_TOKEN_PATTERN = re.compile(r"""(?:'[^']*'?|"[^"]*"?|[^\s'"])+|$""")
_NAMES_BY_FLAG = {format_flag(name): name for name in (*MAGIC_FLAGS, *OPTIONS)}
_MATCHER_PRIORITY = 100  # above IPython's built-in matchers, so that this one can suppress them


def get_completions(line: str, variables: Mapping[str, object]) -> tuple[str, list[str]] | None:
    """Return the fragment at the end of `line` and its completions, or None to defer to IPython."""
    magic_match = _MAGIC_PATTERN.fullmatch(line)
    if magic_match is None:
        return None
    tokens, fragment = _split_arguments(magic_match["arguments"])
    last_flag = next((token for token in reversed(tokens) if token.startswith("--")), None)
    frames = find_dataframes(variables)
    is_in_expression = (
        magic_match["prefix"] == "%" and last_flag is None and bool(fragment or not tokens)
    )
    if fragment.startswith("-"):
        candidates = list(_NAMES_BY_FLAG)
    elif is_in_expression:
        candidates = [name for name in frames if name.startswith(fragment)]
        if tokens or not candidates:
            return None
    else:
        # A cell magic's table is unknown until it runs, so the default is every DataFrame.
        if tokens and tokens[0] in frames:
            frames = {tokens[0]: frames[tokens[0]]}
        name = _NAMES_BY_FLAG.get((last_flag or "").replace("_", "-"))
        is_first_value = tokens[-1:] == [last_flag]
        candidates = _get_candidates_after_flag(name, is_first_value, frames.values(), variables)
        # A comma separates values, unless it is part of a label.
        if _accepts_commas(name) and not _filter_candidates(candidates, fragment):
            fragment = fragment.rpartition(",")[2]
    return fragment, _filter_candidates(candidates, fragment)


def _accepts_commas(name: str | None) -> bool:
    option = OPTIONS.get(name or "")
    return name == "compare" or (option is not None and isinstance(option.kind, ColumnListKind))


def _split_arguments(arguments: str) -> tuple[list[str], str]:
    """Return the complete tokens, and the fragment under the cursor."""
    matches = list(_TOKEN_PATTERN.finditer(arguments))
    is_inside_token = len(matches) > 1 and matches[-2].end() == len(arguments)
    if is_inside_token:
        matches.pop()
    *tokens, fragment = (match[0] for match in matches)
    if fragment.startswith("--") and "=" in fragment:
        flag, _, fragment = fragment.partition("=")
        tokens.append(flag)
    return tokens, fragment


def _get_candidates_after_flag(
    name: str | None,
    is_first_value: bool,
    frames: Iterable[Frame],
    variables: Mapping[str, object],
) -> list[str]:
    """Return the values of the flag `name`, or all flags if it accepts no further value."""
    if name == "compare":
        return [*METHODS, *BUILT_IN_MODELS]
    kind = OPTIONS[name].kind if name and name in OPTIONS else None
    takes_column_list = name == "target" or isinstance(kind, ColumnListKind)
    if takes_column_list or (isinstance(kind, ColumnOrArrayKind) and is_first_value):
        resolvers = [ArgumentResolver(find_column_labels(frame), {}) for frame in frames]
        labels = [label for resolver in resolvers for label in resolver.format_labels()]
        return list(dict.fromkeys(labels))
    if name is None or not is_first_value or name in SWITCH_FLAGS or isinstance(kind, BooleanKind):
        return list(_NAMES_BY_FLAG)
    if kind is None:
        return []
    choices = kind.choices if isinstance(kind, ChoiceKind) else ()
    return [*choices, *find_compatible_variables(kind, variables)]


def _filter_candidates(candidates: Iterable[str], fragment: str) -> list[str]:
    """Keep the candidates that start with `fragment`, ignoring case, and quote them like it."""
    quote = fragment[0] if fragment.startswith(("'", '"')) else ""
    prefix = fragment.strip(quote).casefold()
    return [
        quote_argument(candidate, quote)
        for candidate in candidates
        if candidate.casefold().startswith(prefix)
    ]


def register_completer(shell: InteractiveShell) -> None:
    @completer.context_matcher(identifier="nbboruta", priority=_MATCHER_PRIORITY)
    def match_arguments(context: completer.CompletionContext) -> completer.SimpleMatcherResult:
        match = get_completions(context.text_until_cursor, shell.user_ns)
        if match is None:
            return {"completions": []}
        fragment, candidates = match
        # IPython suppresses Python names and file paths only if there is at least one completion.
        completions = [
            completer.SimpleCompletion(text, type="param") for text in candidates or [fragment]
        ]
        return {"completions": completions, "matched_fragment": fragment, "suppress": True}

    shell.Completer.custom_matchers.append(match_arguments)
