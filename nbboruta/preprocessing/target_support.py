"""Reject the methods and options that cannot use several targets."""

from nbboruta.errors import InputError, format_value
from nbboruta.options.definition import OPTIONS, Options


def check_multi_target_method(options: Options, target_count: int) -> None:
    """Only the default rule tests several targets. An unsupervised method needs none of them."""
    if options.event is not None or options.task == "survival":
        raise InputError(
            f"A survival target is one duration column and event; got {target_count} targets. "
            "Pass the duration as target and the indicator as event."
        )
    if options.is_default_rule or not options.method_spec.is_supervised:
        return
    # An option that is listed earlier can set the default of a later one.
    name = next(
        name
        for name in ("method", "rule", "importance", "model")
        if not isinstance(value := getattr(options, name), str) or value != OPTIONS[name].default
    )
    value = getattr(options, name)
    received = format_value(value) if isinstance(value, str) else type(value).__name__
    raise InputError(
        f"{name}={received} takes one target; got {target_count}. Several targets require "
        f"method='boruta', rule='fast', model='auto' and importance='auto'. Remove {name}, "
        "or select for each target in turn."
    )
