"""Execute a parsed magic line. This module is slow to import, so the magic imports it late."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from nbboruta.data.storage.table_sources import get_column_labels
from nbboruta.diagnostics import Diagnostic, emit_warnings
from nbboruta.errors import InputError
from nbboruta.frontends import api
from nbboruta.frontends.execution import partial_result, set_partial_result
from nbboruta.frontends.magics.interrupt_report import report_interrupt
from nbboruta.frontends.magics.request import MagicRequest
from nbboruta.frontends.output_area import OutputArea, format_resume_code
from nbboruta.frontends.result import Result
from nbboruta.frontends.studies import Comparison, Evaluation
from nbboruta.options import flags
from nbboruta.options.validation import resolve_options
from nbboruta.protocols import Frame, Table
from nbboruta.results.notes import collect_warnings
from nbboruta.results.votes import check_vote_count
from nbboruta.views import html, text
from nbboruta.workflows.comparison import resolve_comparison_options
from nbboruta.workflows.evaluation import EVALUATION_OPTIONS

if TYPE_CHECKING:
    from nbboruta.frontends.control_panel.panel import Panel


class MagicAction:
    """A request whose arguments are resolved against the table's labels and the variables."""

    def __init__(
        self,
        request: MagicRequest,
        table: Table | None,
        variables: Mapping[str, object],
        defaults: Mapping[str, object],
    ) -> None:
        self._request = request
        self._table = table
        self._defaults = defaults
        self._resolver = flags.ArgumentResolver(get_column_labels(table), variables)
        self._options = self._resolver.parse_options(request.arguments)
        self._target = None
        if "target" in request.arguments:
            self._target = self._resolver.resolve_target(request.arguments["target"])

    def execute_request(
        self, shell: InteractiveShell, output_area: OutputArea | None
    ) -> Frame | Panel | None:
        """Run the request, bind `--out` and `--result`, and return the value of the magic."""
        request = self._request
        if "panel" in request.arguments:
            from nbboruta.frontends.control_panel.panel import open_panel

            return open_panel(self._table, self._target, self._options, self._defaults)
        if self._table is None:
            raise InputError("The expression must evaluate to a DataFrame; got None.")
        set_partial_result(None)
        if output_area:
            output_area.resume_code = format_resume_code(
                request.result_variable, request.output_variable
            )
        with report_interrupt(shell, request.result_variable, partial_result):
            if "compare" in request.arguments:
                result = self._run_comparison(self._table)
                reduced_table = result.data()
            else:
                result = self._run_selection(self._table, output_area)
                reduced_table = result.data
        if request.result_variable:
            shell.push({request.result_variable: result})
        if request.output_variable:
            shell.push({request.output_variable: reduced_table})
            return None
        return reduced_table

    def _run_selection(self, table: Table, output_area: OutputArea | None) -> Result:
        should_evaluate = "evaluate" in self._request.arguments
        extra_options = EVALUATION_OPTIONS if should_evaluate else ()
        settings = resolve_options(self._options, self._defaults, extra_options)
        is_progress_shown = settings.progress == "auto"
        result = api.run_selection(
            table,
            self._target,
            settings,
            output_area if is_progress_shown else None,
            for_evaluation=should_evaluate,
            with_sanity_check=True,
        )
        if is_progress_shown and output_area is None:  # a terminal, which has no live output
            display(result)
        if should_evaluate:
            evaluation = api.run_evaluation(result)
            result = replace(result, evaluation=evaluation)
            _display_evaluation(evaluation, result.diagnostics if is_progress_shown else ())
        elif not is_progress_shown:
            emit_warnings(collect_warnings(result))
        if "stability" in self._request.arguments:
            result = replace(result, stability=result.assess_stability())
            display(result.stability)
        return result

    def _run_comparison(self, table: Table) -> Comparison:
        arguments = self._request.arguments["compare"]
        names = [name for argument in arguments for name in argument.split(",") if name]
        methods = [self._resolver.parse_value("model", [name]) for name in names]
        settings_by_name = resolve_comparison_options(
            methods or None, self._options, self._defaults
        )
        min_votes = self._parse_min_votes(len(settings_by_name))
        comparison = api.run_comparison(table, self._target, settings_by_name)
        comparison = replace(comparison, min_votes=min_votes)
        display(comparison)
        return comparison

    def _parse_min_votes(self, method_count: int) -> int | None:
        if "votes" not in self._request.arguments:
            return None
        argument = flags.get_single_argument("votes", self._request.arguments["votes"])
        check_vote_count(int(argument) if argument.isdecimal() else argument, method_count)
        return int(argument)


def _display_evaluation(evaluation: Evaluation, shown: Sequence[Diagnostic]) -> None:
    """Display it without the warnings in `shown`, which the cell's output already has."""
    bundle = {
        "text/html": html.render_card(evaluation.render_section(shown)),
        "text/plain": text.format_evaluation(evaluation, shown),
    }
    display(bundle, raw=True)
