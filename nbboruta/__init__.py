"""Feature selection for notebooks: `%load_ext nbboruta`, `select(df, target)` or `panel(df)`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from nbboruta.diagnostics import DataWarning, Diagnostic
from nbboruta.errors import InputError
from nbboruta.results.serialization.legacy_paths import LegacyModuleFinder

if TYPE_CHECKING:
    from nbboruta.frontends.api import compare, evaluate, select
    from nbboruta.frontends.control_panel.panel import Panel
    from nbboruta.frontends.execution import partial_result
    from nbboruta.frontends.magics.extension import load_ipython_extension
    from nbboruta.frontends.panel_api import panel
    from nbboruta.frontends.result import Result, load
    from nbboruta.frontends.selectors import BorutaSelector, PowerShapSelector, Selector
    from nbboruta.frontends.studies import Comparison, Evaluation, Stability

    __version__: str

__all__ = [
    "BorutaSelector",
    "Comparison",
    "DataWarning",
    "Diagnostic",
    "Evaluation",
    "InputError",
    "Panel",
    "PowerShapSelector",
    "Result",
    "Selector",
    "Stability",
    "compare",
    "evaluate",
    "load",
    "load_ipython_extension",
    "panel",
    "partial_result",
    "select",
]

sys.meta_path.append(LegacyModuleFinder())  # for the module paths in old pickles

# Each public name is imported on first use, so that `%load_ext` does not import pandas or LightGBM.
_MODULE_BY_NAME = {
    "BorutaSelector": "selectors",
    "Comparison": "studies",
    "Evaluation": "studies",
    "Panel": "control_panel.panel",
    "PowerShapSelector": "selectors",
    "Result": "result",
    "Selector": "selectors",
    "Stability": "studies",
    "compare": "api",
    "evaluate": "api",
    "load": "result",
    "load_ipython_extension": "magics.extension",
    "panel": "panel_api",
    "partial_result": "execution",
    "select": "api",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("nbboruta")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"nbboruta.frontends.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'nbboruta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
