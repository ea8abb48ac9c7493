"""Validate the user's option values and fill in the defaults."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbboruta.errors import InputError, format_value, suggest_close_match
from nbboruta.options.definition import (
    OPTIONS,
    Options,
    get_methods_for_option,
    get_options_for_method,
)
from nbboruta.options.kinds import ChoiceKind
from nbboruta.options.methods import CUTOFF_OPTIONS

_CLASSIC_RULE_ALPHA = 0.01  # as in the R package
_SEED_BYTES = 4  # NumPy's legacy generator and LightGBM take 32-bit seeds


def resolve_options(
    given: Mapping[str, object],
    defaults: Mapping[str, object] | None = None,
    extra_options: Sequence[str] = (),
) -> Options:
    """Merge `given` with the user's `defaults` and those of the method.

    An option that the method does not accept is an error in `given`, and ignored in `defaults`.
    `extra_options` are accepted for any method, because the caller itself uses them. `task` and
    `importance` may remain "auto", since they depend on the data and the model.
    """
    explicit = validate_options(given)
    fallback = validate_options(defaults or {})
    method = (fallback | explicit).get("method", OPTIONS["method"].default)
    accepted = {*get_options_for_method(method), *extra_options}
    for name in explicit:
        if name not in accepted:
            raise InputError(
                f"The method {method!r} cannot use {name}, which is for "
                f"{', '.join(get_methods_for_option(name))}. Remove it or change the method."
            )
    if CUTOFF_OPTIONS & explicit.keys():  # either one overrides a default for the other
        accepted -= CUTOFF_OPTIONS
    applicable = {name: value for name, value in fallback.items() if name in accepted}
    options = Options(**applicable | explicit)
    _check_cutoff_options(options)
    _check_default_rule_options(options)
    return replace(
        options, n_jobs=_resolve_job_count(options.n_jobs), **_get_method_defaults(options)
    )


def validate_options(given: Mapping[str, object]) -> dict[str, Any]:
    """Return each value in canonical form, omitting those that are None."""
    values = {}
    for name, raw_value in given.items():
        if name not in OPTIONS:
            name_by_alias = {option.alias: known_name for known_name, option in OPTIONS.items()}
            hint = suggest_close_match(name_by_alias.get(name, name), OPTIONS)
            raise InputError(f"There is no option {name!r}.{hint}")
        value = _convert_special_value(name, raw_value)
        if value is not None:
            values[name] = _normalize_option(name, value)
    return values


def _convert_special_value(name: str, value: object) -> object:
    """Convert the conventional values that an option accepts outside its `OptionKind`."""
    if name == "random_state":
        if value is None:
            return int.from_bytes(secrets.token_bytes(_SEED_BYTES))
        if generate_bytes := getattr(value, "bytes", None):  # a NumPy generator
            return int.from_bytes(generate_bytes(_SEED_BYTES))
    if name == "progress" and isinstance(value, bool | None):
        return "auto" if value else "off"
    if name == "n_jobs" and value is None:  # one core, unless `joblib.parallel_config` sets more
        from joblib import effective_n_jobs

        return effective_n_jobs(None)
    if name == "cv" and isinstance(value, Iterator):
        return list(value)
    return value


def _normalize_option(name: str, value: object) -> object:
    option = OPTIONS[name]
    kind = option.kind
    if kind.custom and kind.custom.is_valid(value):
        return value
    try:
        return kind.normalize_value(value)
    except ValueError:
        hint = suggest_close_match(value, kind.choices) if isinstance(kind, ChoiceKind) else ""
        raise InputError(
            f"{name} takes {option.describe_values()}; got {format_value(value)}.{hint}"
        ) from None


def _check_cutoff_options(options: Options) -> None:
    if options.threshold is None:
        return
    if options.k is not None:
        raise InputError(
            f"Give k or threshold, not both; got k={options.k} and threshold={options.threshold:g}."
        )
    if options.method == "correlation" and options.threshold > 1:
        raise InputError(f"A correlation threshold is at most 1; got {options.threshold:g}.")


def _check_default_rule_options(options: Options) -> None:
    requested = [] if _has_default_value(options, "error_rate") else ["error_rate"]
    requested += [name for name in ("fdr", "given", "families") if getattr(options, name)]
    if requested and not options.is_default_rule:
        received = ", ".join(
            f"{name}={format_value(getattr(options, name))}"
            for name in ("rule", "model", "importance")
            if not _has_default_value(options, name)
        )
        raise InputError(
            f"{requested[0]} requires rule='fast', model='auto' and importance='auto'; "
            f"got {received}."
        )
    thresholds = [
        name
        for name in ("error_rate", "fdr", "percentile")
        if not _has_default_value(options, name)
    ]
    if len(thresholds) > 1:
        first, second = thresholds[:2]
        raise InputError(
            f"Give {first} or {second}, not both: each sets the threshold; got "
            f"{first}={getattr(options, first):g} and {second}={getattr(options, second):g}."
        )


def _resolve_job_count(n_jobs: int) -> int:
    from joblib import cpu_count  # slow to import, and `%load_ext` imports this module

    if n_jobs == 0:
        raise InputError("n_jobs takes a number of cores, or -1 for all of them; got 0.")
    core_count = cpu_count()
    requested = core_count + 1 + n_jobs if n_jobs < 0 else n_jobs
    return max(1, min(requested, core_count))


def _get_method_defaults(options: Options) -> dict[str, object]:
    """Return the method's and the rule's defaults for the options that are not set."""
    defaults: dict[str, object] = {"model": "lightgbm", **options.method_spec.defaults}
    if options.rule == "classic":
        defaults["alpha"] = _CLASSIC_RULE_ALPHA
    requires_forest = options.rule != "fast" or options.importance == "oob"
    if requires_forest and defaults["model"] == "lightgbm":
        defaults["model"] = "random-forest"
    if options.is_default_rule:  # it uses no model, so `model` stays "auto"
        del defaults["model"]
    if options.k is not None or options.threshold is not None:
        defaults = {name: value for name, value in defaults.items() if name not in CUTOFF_OPTIONS}
    return {name: value for name, value in defaults.items() if _has_default_value(options, name)}


def _has_default_value(options: Options, name: str) -> bool:
    return getattr(options, name) == OPTIONS[name].default
