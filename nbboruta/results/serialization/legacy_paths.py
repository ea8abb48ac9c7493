"""Resolve the module paths and class names in pickles of formats 1 and 3.

The strings here are what those releases wrote, so they never change. `LegacyModuleFinder` supplies
a module that no longer exists, and `add_legacy_names` a name that its module no longer has.
`import nbboruta` loads this module, so it imports only the standard library.
"""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_PUBLIC_NAMES = {
    "nbboruta.frontends.result": ("Result",),
    "nbboruta.frontends.selectors": ("BorutaSelector", "PowerShapSelector", "Selector"),
    "nbboruta.frontends.studies": ("Comparison", "Evaluation"),
}
_FORMAT_1_NAMES = {
    "nbboruta.data.dataset": ("Candidate", "Dataset", "Schema"),
    "nbboruta.data.encoders": ("Encoder",),
    "nbboruta.data.problem": ("Problem",),
    "nbboruta.data.target": ("Target",),
    "nbboruta.methods.snapshot": ("Round", "Snapshot", "Status", "Step"),
    "nbboruta.options.definition": ("Options",),
    "nbboruta.results.findings": ("Findings",),
}


class LegacyRecord:
    """Receives the attributes of a record of format 1, for `format_1` to read."""


class LegacyModuleFinder:
    """The last entry of `sys.meta_path`, so a module that exists takes precedence."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_legacy = name in _PUBLIC_NAMES or name in _FORMAT_1_NAMES
        return ModuleSpec(name, _LegacyModuleLoader()) if is_legacy else None


class _LegacyModuleLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        _add_resolver(module)


def add_legacy_names() -> None:
    for module_name in _FORMAT_1_NAMES:
        _add_resolver(import_module(module_name))


def _add_resolver(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(_resolve_name, module.__name__)


def _resolve_name(module_name: str, name: str) -> type:
    if name in _PUBLIC_NAMES.get(module_name, ()):
        return getattr(import_module("nbboruta"), name)
    if name in _FORMAT_1_NAMES.get(module_name, ()):
        # An enum is pickled as a call on its value.
        return str if name == "Status" else LegacyRecord
    raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
