"""Define and register the magics, without importing NumPy, pandas or ipywidgets."""

from collections import ChainMap
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import traitlets
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from nbboruta.errors import InputError
from nbboruta.frontends.magics import completion
from nbboruta.frontends.magics.interrupt_report import report_interrupt
from nbboruta.frontends.magics.request import MAGIC_FLAGS, MagicRequest
from nbboruta.frontends.magics.user_code import compile_table_code
from nbboruta.frontends.namespace import get_configured_defaults
from nbboruta.frontends.output_area import open_output_area
from nbboruta.options import flags
from nbboruta.options.advice import adapt_advice, use_interface
from nbboruta.options.definition import OPTIONS
from nbboruta.options.documentation import format_help_text
from nbboruta.options.validation import validate_options

_USAGE = """Select features and return the reduced DataFrame.

    %%boruta --target churn --out reduced
    df.drop(columns=["notes"])

    reduced = %boruta df --target churn --importance shap

The cell body is Python, and its last expression is the DataFrame. Set the default of any option
with `%config BorutaMagics.max_rounds = 50`.
"""
_FLAG_ENTRIES = [f"{flags.format_flag(name)}\n    {text}" for name, text in MAGIC_FLAGS.items()]
_HELP_TEXT = "\n".join([_USAGE, *_FLAG_ENTRIES, format_help_text()])

# `%config` requires one configurable trait per option.
_OPTION_TRAITS = {
    name: traitlets.Any(option.default, help=option.help).tag(config=True)
    for name, option in OPTIONS.items()
}
_ConfigurableMagics: Any = type("_ConfigurableMagics", (Magics,), _OPTION_TRAITS)


@magics_class
class BorutaMagics(_ConfigurableMagics):
    @traitlets.validate(*OPTIONS)
    def _validate_default(self, proposal: traitlets.Bunch) -> object:
        try:
            validate_options({proposal.trait.name: proposal.value})
        except InputError as error:
            raise traitlets.TraitError(str(error)) from None
        return proposal.value

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def boruta(
        self, line: str, cell: str = "", local_ns: dict[str, object] | None = None
    ) -> object:
        scope = self.shell.user_ns if local_ns is None else local_ns
        with _convert_input_errors():
            request = MagicRequest.parse_line(line)
            if "help" in request.arguments:
                print(_HELP_TEXT)
                return None
            evaluate_table = None
            if request.expression or cell.strip() or "panel" not in request.arguments:
                evaluate_table = compile_table_code(self.shell, request.expression, cell, scope)
        # Outside the block, so that an error in the user's code keeps its traceback.
        with report_interrupt(self.shell, request.result_variable):
            table = evaluate_table() if evaluate_table else None
        defaults = get_configured_defaults(self.shell)
        output_area = open_output_area("off" if self._is_progress_off(request) else "auto")
        try:
            with report_interrupt(self.shell, request.result_variable):
                from nbboruta.frontends.magics.actions import MagicAction

            with use_interface("magic"), _convert_input_errors():
                action = MagicAction(request, table, ChainMap(scope, self.shell.user_ns), defaults)
                return action.execute_request(self.shell, output_area)
        finally:
            if output_area and output_area.has_placeholder:
                output_area.clear()

    boruta.__doc__ = _HELP_TEXT

    def _is_progress_off(self, request: MagicRequest) -> bool:
        if "progress" in request.arguments:
            return request.arguments["progress"] == ["off"]
        return self.progress in (False, None, "off")


@contextmanager
def _convert_input_errors() -> Generator[None]:
    """Raise a one-line UsageError. IPython hides the traceback only for exactly that class."""
    try:
        yield
    except InputError as error:
        raise UsageError(" ".join(adapt_advice(str(error)).splitlines())) from None


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register the magics and their completer. Called by `%load_ext nbboruta`."""
    shell.register_magics(BorutaMagics)
    completion.register_completer(shell)
