"""The panel's actions and their state, independent of any widget."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Protocol

from nbboruta.data.storage.table_sources import TableSource
from nbboruta.errors import InputError
from nbboruta.frontends.api import iter_comparisons
from nbboruta.frontends.control_panel.job import BackgroundJob, JobFunction
from nbboruta.frontends.control_panel.run_state import RunConfig, RunState
from nbboruta.frontends.execution import extend_round_budget, run_with_display
from nbboruta.frontends.output_area import LOADING_MESSAGE
from nbboruta.frontends.progress_display import ProgressDisplay
from nbboruta.frontends.result import Result
from nbboruta.frontends.studies import Stability, compute_evaluation
from nbboruta.methods.snapshot import RunStatus
from nbboruta.models.scoring import resolve_scoring_name
from nbboruta.options.validation import resolve_options, validate_options
from nbboruta.preprocessing.sources.loading import load_table
from nbboruta.protocols import Frame
from nbboruta.results.sizing import replace_status, schedule_update
from nbboruta.runtime.cancellation import RunCancelledError
from nbboruta.workflows.comparison import resolve_comparison_options
from nbboruta.workflows.evaluation import check_evaluation_inputs
from nbboruta.workflows.runner import build_dataset, create_initial_selection
from nbboruta.workflows.stability import iter_assessments


class PanelView(Protocol):
    def show_message(self, message: str, style: str = "") -> None: ...

    def show_progress(self, result: Result) -> None: ...

    def show_state(self) -> None: ...


class PanelController:
    """Runs one action at a time. An action that fails leaves `run_state` unchanged."""

    def __init__(self, view: PanelView, background: bool) -> None:
        self.run_state: RunState | None = None
        self.error: BaseException | None = None
        self.is_busy = False
        self.is_open = True
        self.job = BackgroundJob(background)
        self._view = view

    def get_run_state(self) -> RunState:
        if self.run_state is None:
            raise InputError("There is no result yet. Press Run first.")
        return self.run_state

    def start_run(self, read_form: Callable[[], tuple[RunConfig, Frame | TableSource]]) -> None:
        """`read_form` returns the config, and a table copy that later cells cannot modify."""

        def prepare_job() -> JobFunction:
            config, table = read_form()
            settings = resolve_options(config.options)
            self._view.show_message(LOADING_MESSAGE)

            def run_job(stop: threading.Event) -> None:
                loaded = load_table(
                    table, [settings], stop, self._view.show_message, target=config.target
                )
                dataset = build_dataset(loaded, config.target, settings)
                if dataset.problem.has_target:  # Compact and Evaluate use `scoring` later
                    resolve_scoring_name(dataset.problem, settings.scoring)
                result = create_initial_selection(Result, dataset, settings)
                self._run_selection(RunState(config, result), stop)

            return run_job

        self._start_action(prepare_job)

    def resume_run(self, rounds: int | None) -> None:
        def prepare_job() -> JobFunction:
            state = self.get_run_state()
            result = extend_round_budget(
                replace(state.result, evaluation=None, stability=None), rounds
            )
            return lambda stop: self._run_selection(replace(state, result=result), stop)

        self._start_action(prepare_job)

    def adjust_selection(self, adjust: Callable[[RunState], RunState]) -> None:
        """Apply `adjust` immediately, or as a job if it requires a rerun or a subset search."""

        def prepare_job() -> JobFunction | None:
            state = self.get_run_state()
            adjusted = adjust(state)
            result = schedule_update(adjusted.result, state.result.settings)
            adjusted = replace(adjusted, result=result)
            if result.status == RunStatus.RUNNING:
                return lambda stop: self._run_selection(adjusted, stop, keep_partial=False)
            self.run_state = adjusted
            return None

        self._start_action(prepare_job)

    def start_evaluation(self, evaluation_options: Mapping[str, object]) -> None:
        def prepare_job() -> JobFunction:
            state = self.get_run_state()
            if state.is_selected_by_votes:
                raise InputError(
                    "A selection by votes was fitted on all rows, so it has no held-out rows. "
                    "Press Undo all in the Adjust tab to evaluate the run."
                )
            settings = replace(state.result.settings, **validate_options(evaluation_options))
            result = replace(state.result, settings=settings)
            check_evaluation_inputs(result)

            def run_job(stop: threading.Event) -> None:
                evaluation = compute_evaluation(result, stop, self._view.show_message)
                self.run_state = replace(state, result=replace(state.result, evaluation=evaluation))

            return run_job

        self._start_action(prepare_job)

    def start_stability_assessment(self) -> None:
        """After Stop, the assessment covers the completed resamples."""

        def prepare_job() -> JobFunction:
            state = self.get_run_state()
            if state.is_selected_by_votes:
                raise InputError(
                    "A selection by votes cannot be repeated on resamples. "
                    "Press Undo all in the Adjust tab to assess the run."
                )

            def run_job(stop: threading.Event) -> None:
                result, show_status = state.result, self._view.show_message
                for stability in iter_assessments(Stability, result, stop, show_status):
                    self.run_state = replace(state, result=replace(result, stability=stability))

            return run_job

        self._start_action(prepare_job)

    def start_comparison(self, methods: Iterable[object]) -> None:
        def prepare_job() -> JobFunction:
            state = self.get_run_state()
            dataset = state.result.required_dataset
            table = dataset.source or dataset.table  # other methods may need other storage
            shared_options = dict(state.config.options)
            shared_options.pop("method", None)
            settings_by_name = resolve_comparison_options(methods, {}, shared_options)

            def run_job(stop: threading.Event) -> None:
                *_, comparison = iter_comparisons(
                    table, state.config.target, settings_by_name, stop, self._view.show_message
                )
                self.run_state = replace(state, result=replace(state.result, comparison=comparison))

            return run_job

        self._start_action(prepare_job)

    def dismiss_error(self) -> None:
        """Hide the latest error after an edit, which may have removed its cause."""
        if self.error is not None and not self.is_busy:
            self._view.show_message("")

    def close(self) -> None:
        self.is_open = False
        self.job.stop()
        self.job.wait()
        self.run_state = self.error = None

    def _run_selection(
        self, initial_state: RunState, stop: threading.Event, keep_partial: bool = True
    ) -> None:
        previous_state = self.run_state

        def store_result(result: Result | None) -> None:
            if result is None:
                self.run_state = previous_state
                return
            if result.status == RunStatus.INTERRUPTED:  # a foreground run's equivalent of Stop
                result = replace_status(result, RunStatus.STOPPED)
            if previous_state is None or _is_usable(result, initial_state.result, keep_partial):
                self.run_state = replace(initial_state, result=result)
            else:
                self.run_state = previous_state

        self._view.show_message("")
        if initial_state.result.pending_search:
            self._view.show_progress(initial_state.result)
        run_with_display(
            initial_state.result,
            _PanelProgressDisplay(store_result, self._view),
            with_sanity_check=True,
            stop=stop,
            on_partial_result=lambda _: None,
        )

    def _start_action(self, prepare_job: Callable[[], JobFunction | None]) -> None:
        """Call `prepare_job` on the calling thread, then start the job that it returns, if any."""
        if self.is_busy or not self.is_open:
            return
        self.error = None
        self._view.show_message("")
        job_function = self._call_and_report_errors(prepare_job)
        self.is_busy = job_function is not None
        self._call_and_report_errors(self._view.show_state)
        if job_function is not None:
            self.job.start(lambda stop: self._execute_job(job_function, stop))

    def _execute_job(self, job_function: JobFunction, stop: threading.Event) -> None:
        try:
            self._call_and_report_errors(lambda: job_function(stop))
            if self.error is None:
                self._view.show_message("")
        finally:
            stop.set()
            self.is_busy = False
            if self.is_open:
                self._call_and_report_errors(self._view.show_state)

    def _call_and_report_errors[Value](self, action: Callable[[], Value]) -> Value | None:
        """Show any error in the panel, since Jupyter only logs those of handlers and threads."""
        try:
            return action()
        except RunCancelledError, KeyboardInterrupt:
            self._view.show_message("")
        except Exception as error:
            self.error = error
            prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self._view.show_message(f"{prefix}{error}", "error")
        return None


def _is_usable(result: Result, initial_result: Result, keep_partial: bool) -> bool:
    """Whether `result` should replace the panel's previous result."""
    if result.status in (RunStatus.RUNNING, RunStatus.FINISHED):
        return True
    if result.status == RunStatus.FAILED:
        return False
    if keep_partial:
        return result.snapshot.completed_steps > 0
    # A completed search restores the status of its run, which may have ended early.
    return initial_result.pending_search is not None and result.pending_search is None


class _PanelProgressDisplay(ProgressDisplay):
    def __init__(self, store_result: Callable[[Result | None], None], view: PanelView) -> None:
        self._store_result = store_result
        self._view = view

    def update(self, result: Result) -> None:
        self._store_result(result)
        self._view.show_progress(result)

    def close(self, result: Result | None, is_interrupted: bool = False) -> None:
        self._store_result(result)
