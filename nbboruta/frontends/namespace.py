"""Inspect the running IPython shell and the user's variables, without slow imports."""

import keyword
import sys
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, TypeGuard

from nbboruta.errors import InputError
from nbboruta.options.definition import OPTIONS
from nbboruta.options.kinds import OptionKind
from nbboruta.protocols import Frame, Table

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_TABLE_CLASSES = {
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("polars", "LazyFrame"),
    ("pyarrow", "Table"),
    ("dask", "DataFrame"),
}


def get_running_shell() -> InteractiveShell | None:
    """Return the IPython shell, if any. None can exist unless IPython is already imported."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def get_configured_defaults(shell: InteractiveShell | None) -> dict[str, object]:
    """Return the options that were set with `%config BorutaMagics`."""
    magics = shell.magics_manager.registry.get("BorutaMagics") if shell else None
    if magics is None:
        return {}
    values = {name: getattr(magics, name) for name in OPTIONS}
    return {name: value for name, value in values.items() if value is not OPTIONS[name].default}


def find_compatible_variables(kind: OptionKind, variables: Mapping[str, object]) -> list[str]:
    """Return the names of the variables that an option of this kind accepts, such as estimators."""
    if kind.custom is None:
        return []
    names = []
    for name, value in list(variables.items()):  # copied, since another thread may add variables
        if name.startswith("_") or not kind.custom.is_valid(value):
            continue
        # Most callables are imports, so list only the functions defined in the notebook.
        if not callable(value) or getattr(value, "__globals__", None) is variables:
            names.append(name)
    return names


def find_dataframes(variables: Mapping[str, object]) -> dict[str, Frame]:
    """Return the public variables that hold a table of pandas, polars, Arrow or Dask."""
    return {
        name: value
        for name, value in list(variables.items())
        if not name.startswith("_") and _is_dataframe(value)
    }


def find_column_labels(table: Table) -> list[Hashable]:
    """Return no labels for a lazy table that cannot be read, which only a run must report."""
    from nbboruta.data.storage.table_sources import get_column_labels  # a slow import

    try:
        return get_column_labels(table)
    except InputError:
        return []


def is_variable_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _is_dataframe(value: object) -> TypeGuard[Frame]:
    """Compare class names, to avoid importing the libraries."""
    return any(
        (base.__module__.partition(".")[0], base.__name__) in _TABLE_CLASSES
        for base in type(value).__mro__
    )
