"""Start a run, and convert the method's snapshots into selections."""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from nbboruta.data.dataset import Dataset
from nbboruta.data.splits import make_cv_splits
from nbboruta.errors import ColumnError, InputError, format_list
from nbboruta.methods.dispatch import run_method
from nbboruta.methods.snapshot import RunStatus, Snapshot
from nbboruta.methods.subset_search.compact import run_subset_search
from nbboruta.methods.subset_search.size_curve import SEARCH_FOLD_COUNT
from nbboruta.models.estimator_validation import validate_estimator
from nbboruta.models.introspection import infer_estimator_task
from nbboruta.models.scoring import resolve_scoring_name
from nbboruta.options.definition import Options
from nbboruta.preprocessing.pipeline import prepare_dataset
from nbboruta.preprocessing.sources.loading import LoadedTable
from nbboruta.protocols import Table
from nbboruta.results.selection import Selection
from nbboruta.results.sizing import replace_status, schedule_search
from nbboruta.runtime.cancellation import CancellationToken, RunCancelledError, raise_if_cancelled
from nbboruta.workflows.leak_removal import prepare_without_leaks


def build_dataset(
    table: Table | LoadedTable, target: object, options: Options, for_evaluation: bool = False
) -> Dataset:
    """Preprocess the table, and raise every `InputError` that can be detected before the run."""
    if options.compact and options.k:
        raise InputError(f"Give k or compact, not both; got k={options.k} and compact=True.")
    if options.task == "auto":
        options = replace(options, task=infer_estimator_task(options.model))
    prepare = partial(prepare_dataset, table, target, for_evaluation=for_evaluation)
    dataset = (
        prepare_without_leaks(prepare, options) if options.leaks == "drop" else prepare(options)
    )
    if dataset.problem.has_target:
        problem, diagnostics = validate_estimator(dataset.problem, options)
        schema = replace(dataset.schema, diagnostics=(*dataset.schema.diagnostics, *diagnostics))
        dataset = replace(dataset, problem=problem, schema=schema)
    selection = create_initial_selection(Selection, dataset, options)
    if selection.is_search_required:  # validate `scoring` and `cv` before the method runs
        resolve_scoring_name(dataset.problem, options.scoring)
        cv = selection.settings.cv or SEARCH_FOLD_COUNT
        make_cv_splits(dataset.problem, cv, options.random_state)
    return dataset


def create_initial_selection[S: Selection](
    selection_type: type[S], dataset: Dataset, options: Options
) -> S:
    problem = dataset.problem
    snapshot = Snapshot.create_initial(problem.n_columns).mark_given(problem.given_indices)
    return selection_type(dataset.schema, options, snapshot, dataset)


@dataclass
class _TimeoutToken:
    """A cancellation token that is set by the user's token, or by the deadline once enabled."""

    user_token: CancellationToken
    deadline: float  # on the clock of `time.perf_counter`
    is_deadline_enabled: bool = False

    def is_set(self) -> bool:
        has_timed_out = self.is_deadline_enabled and time.perf_counter() > self.deadline
        return has_timed_out or self.user_token.is_set()


def iter_selections[S: Selection](selection: S, stop: CancellationToken) -> Iterator[S]:
    """Continue `selection`: run the method, then the subset search for `compact` or `k`.

    Only the last selection has a final status. During the search, `search_progress` is not None.
    """
    start_time, previous_seconds = time.perf_counter(), selection.seconds
    options, problem = selection.settings, selection.required_dataset.problem
    # The deadline applies only after some progress, so that repeated resumes always finish. A
    # wrapper's first step can take hours, so its first run is exempt and may end with none.
    token = _TimeoutToken(stop, start_time + (options.max_seconds or math.inf))
    may_interrupt_first_step = options.method_spec.progress_unit == "step" and not previous_seconds

    def update_seconds(latest: S) -> S:
        return replace(latest, seconds=previous_seconds + time.perf_counter() - start_time)

    try:
        pending_search = selection.pending_search
        if pending_search is None or pending_search.max_rounds != options.max_rounds:
            initial_step_count = selection.snapshot.completed_steps
            start = selection.snapshot if initial_step_count else None
            initial_progress = initial_step_count, selection.snapshot.completed_resamples
            for snapshot in run_method(problem, options, start, token):
                progress = snapshot.completed_steps, snapshot.completed_resamples
                if may_interrupt_first_step or progress > initial_progress:
                    token.is_deadline_enabled = True
                selection = update_seconds(
                    replace(selection, snapshot=snapshot, sanity_message="", pending_search=None)
                )
                if snapshot.status is RunStatus.FINISHED:
                    selection = schedule_search(selection)
                yield selection

        if pending_search := selection.pending_search:
            selection = replace_status(selection, RunStatus.RUNNING)
            for state in run_subset_search(problem, options, pending_search.state, token):
                token.is_deadline_enabled = True
                if state.result is None:
                    selection = replace(
                        selection, pending_search=replace(pending_search, state=state)
                    )
                else:
                    selection = replace(selection, search_result=state.result, pending_search=None)
                    selection = replace_status(selection, pending_search.method_status)
                selection = update_seconds(selection)
                yield selection
    except RunCancelledError:
        status = RunStatus.STOPPED if stop.is_set() else RunStatus.OUT_OF_TIME
        yield replace_status(update_seconds(selection), status)
    except ColumnError as error:
        labels = [selection.feature_labels[index] for index in error.column_indices]
        raise InputError(str(error).format(format_list(labels))) from None


def run_to_completion[S: Selection](selection: S, stop: CancellationToken) -> S:
    """Return only the final selection. Raises `RunCancelledError` if `stop` is set."""
    [final_selection] = deque(iter_selections(selection, stop), maxlen=1)
    raise_if_cancelled(stop)
    return final_selection
