"""Generate the notebook cells that reproduce a run of the panel."""

from collections.abc import Hashable, Iterable, Mapping

from nbboruta.frontends.control_panel.run_state import RunConfig, is_same_value
from nbboruta.options.definition import OPTIONS, get_options_for_method
from nbboruta.options.flags import ArgumentResolver


def generate_cell_sources(
    config: RunConfig,
    labels: Iterable[Hashable],
    variables: Mapping[str, object],
    configured_defaults: Mapping[str, object],
) -> tuple[str, str]:
    """Return the setup cell and the `%%boruta` cell. Together they override `%config` defaults."""
    method = str(config.options.get("method", OPTIONS["method"].default))
    supported_options = get_options_for_method(method)
    restored_defaults = {
        name: OPTIONS[name].default
        for name in configured_defaults
        if name in supported_options and name != "progress" and name not in config.options
    }
    setup_lines = ["%load_ext nbboruta"]
    for name, default in restored_defaults.items():
        if default is None or is_same_value(default, ()):  # no flag can express these values
            setup_lines.append(f"%config BorutaMagics.{name} = None")

    values = {"target": config.target, **restored_defaults, **config.options}
    flag_values = {name: value for name, value in values.items() if value is not None}
    flags = ArgumentResolver(labels, variables).format_flags(flag_values)
    magic_line = f"%%boruta {flags}".rstrip()
    return "\n".join(setup_lines), f"{magic_line}\n{config.table_variable or 'my_table'}"
