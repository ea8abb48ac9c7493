"""Resolve the options of each entry of a comparison."""

from collections.abc import Iterable, Mapping

from nbboruta.errors import InputError, format_list, format_value
from nbboruta.options.definition import (
    BUILT_IN_MODELS,
    Options,
    get_methods_for_option,
    get_options_for_method,
)
from nbboruta.options.methods import HYPOTHESIS_OPTIONS
from nbboruta.options.validation import resolve_options, validate_options

DEFAULT_COMPARISON_METHODS = ("boruta", "f-test", "mutual-info", "lasso", "tree-importance")
# Every entry receives these options, so that the columns they name are candidates in no entry.
_ROW_STRUCTURE_OPTIONS = ("groups", "time", "weights")


def resolve_comparison_options(
    entries: Iterable[object] | None, given: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, Options]:
    """Options by entry name. An entry is a method name, a model, a model name or a dict of options.

    Each entry receives those of the `given` options that its method can use.
    """
    shared_options = validate_options(given)
    if entries is None:
        entries = DEFAULT_COMPARISON_METHODS
    entry_options = [_convert_entry_to_options(entry) for entry in entries]
    if isinstance(entries, str) or not entry_options:
        raise InputError(
            f"methods must be a non-empty list of methods or models; got {format_value(entries)}."
        )

    def resolve_entry(entry: Mapping[str, object], shared: Mapping[str, object]) -> Options:
        return resolve_options(entry, {**defaults, **shared}, extra_options=_ROW_STRUCTURE_OPTIONS)

    methods = [resolve_entry(entry, shared_options).method_spec for entry in entry_options]
    # If another method needs `k` as its cutoff, Boruta still decides its own number of features.
    is_k_a_cutoff = any(
        method.has_option("k") and not method.has_subset_search_for_k for method in methods
    )
    options_without_k = {name: value for name, value in shared_options.items() if name != "k"}
    options_by_name: dict[str, Options] = {}
    for entry, method in zip(entry_options, methods, strict=True):
        name = ", ".join(_format_option(option, value) for option, value in entry.items())
        while name in options_by_name:
            name += "'"
        ignores_k = is_k_a_cutoff and method.has_subset_search_for_k
        options_by_name[name] = resolve_entry(
            entry, options_without_k if ignores_k else shared_options
        )
    _check_question_options(options_by_name, validate_options(defaults) | shared_options)
    _check_options_are_used(options_by_name.values(), shared_options)
    return options_by_name


def _convert_entry_to_options(entry: object) -> dict[str, object]:
    if isinstance(entry, Mapping):
        return {str(option): value for option, value in entry.items()}
    is_method_name = isinstance(entry, str) and entry not in BUILT_IN_MODELS
    return {"method" if is_method_name else "model": entry}


def _format_option(option: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if option == "model":
        return type(value).__name__
    return f"{option}={format_value(value)}"


def _check_question_options(
    options_by_name: Mapping[str, Options], shared_options: Mapping[str, object]
) -> None:
    """Raise if an entry would ignore a shared option that defines what is selected for."""
    for option in HYPOTHESIS_OPTIONS:
        value = shared_options.get(option, ())
        if isinstance(value, tuple | dict) and not value:
            continue
        unsupported_names = [
            name
            for name, options in options_by_name.items()
            if not options.method_spec.has_option(option)
        ]
        if unsupported_names:
            supported_methods = ", ".join(get_methods_for_option(option))
            raise InputError(
                f"{format_list(unsupported_names)} cannot use {option}, so their votes would not "
                f"be comparable. Remove {option}, or compare only {supported_methods}."
            )


def _check_options_are_used(entries: Iterable[Options], option_names: Iterable[str]) -> None:
    used_names = {name for entry in entries for name in get_options_for_method(entry.method)}
    for name in option_names:
        if name not in used_names:
            raise InputError(f"None of these methods can use {name}. Remove it.")
