"""The `select`, `evaluate` and `compare` functions, and the steps that other interfaces reuse."""

from collections.abc import Iterable, Iterator, Mapping

from nbboruta.data.storage.table_sources import TableSource
from nbboruta.diagnostics import emit_warnings
from nbboruta.frontends.docstrings import document_options
from nbboruta.frontends.execution import run_with_display, set_partial_result
from nbboruta.frontends.output_area import OutputArea, open_output_area
from nbboruta.frontends.progress_display import create_progress_display, open_status_line
from nbboruta.frontends.result import Result
from nbboruta.frontends.studies import Comparison, Evaluation, StatusCallback, compute_evaluation
from nbboruta.options.definition import Options
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.sources.loading import load_table
from nbboruta.protocols import Table
from nbboruta.results.notes import collect_warnings
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.workflows.comparison import resolve_comparison_options
from nbboruta.workflows.evaluation import EVALUATION_OPTIONS, check_evaluation_inputs
from nbboruta.workflows.runner import build_dataset, create_initial_selection, run_to_completion


@document_options()
def select(data: Table, target: object = None, **options: object) -> Result:
    """Select the columns that are relevant to a target.

    Parameters
    ----------
    {table}
    {options}

    Returns
    -------
    Result
        The decision and statistics for each column, and the reduced table.

    Raises
    ------
    InputError
        If the data or an option is invalid. Passing an option that the method does not
        support is an error, even at its default value.

    References
    ----------
    .. [1] Kursa and Rudnicki (2010). Feature Selection with the Boruta Package. Journal of
           Statistical Software 36(11).
    .. [2] Westfall and Young (1993). Resampling-Based Multiple Testing. Wiley.

    Examples
    --------
    >>> import nbboruta
    >>> from nbboruta.datasets import customers
    >>> result = nbboruta.select(customers()[["contract", "months", "region", "churn"]], "churn")
    >>> result.confirmed, result.rejected
    (['contract', 'months'], ['region'])
    """
    settings = resolve_options(options)
    output_area = open_output_area(settings.progress)
    result = run_selection(data, target, settings, output_area)
    if output_area is None:  # otherwise the notebook output includes the warnings
        emit_warnings(collect_warnings(result))
    return result


@document_options(unrestricted=EVALUATION_OPTIONS)
def evaluate(data: Table, target: object = None, **options: object) -> Evaluation:
    """Cross-validate one model on all columns and on the selected columns.

    The selection is refitted on each training fold, which avoids selection bias [1]_.
    The confidence interval is corrected for the overlap between training folds [2]_.

    Parameters
    ----------
    {table}
    {options}

    Returns
    -------
    Evaluation
        Both scores, their difference with its confidence interval, and the per-fold scores.

    References
    ----------
    .. [1] Ambroise and McLachlan (2002). Selection bias in gene extraction on the basis of
           microarray gene-expression data. PNAS 99(10).
    .. [2] Nadeau and Bengio (2003). Inference for the Generalization Error. Machine Learning 52.

    Examples
    --------
    >>> import nbboruta
    >>> from sklearn.datasets import load_wine
    >>> scores = nbboruta.evaluate(load_wine(as_frame=True).frame, "target", method="f-test", k=6)
    >>> scores.lift_retained > 0.95
    True
    """
    settings = resolve_options(options, extra_options=EVALUATION_OPTIONS)
    with open_status_line(settings.progress) as (_, show_status):
        show_status("Selecting…")
        result = run_selection(
            data, target, settings, None, for_evaluation=True, show_status=show_status
        )
    evaluation = run_evaluation(result)
    emit_warnings(evaluation.diagnostics)
    return evaluation


@document_options()
def compare(
    data: Table, target: object = None, methods: Iterable[object] | None = None, **options: object
) -> Comparison:
    """Run several selection methods on one table, and count the votes for each column.

    Each option is passed to the methods that support it. `event`, `given` and `families` must be
    supported by all of them. If any method uses `k` as a rank cut-off, a shared `k` is not passed
    to Boruta, which then determines the number of relevant columns itself.

    Parameters
    ----------
    {table}
    methods : list, optional
        The methods to compare. Each is a method name, a model for Boruta (a name or an
        estimator), or a dict of options. By default boruta, f-test, mutual-info, lasso and
        tree-importance.
    {options}

    Returns
    -------
    Comparison
        The columns that each method selected.

    Examples
    --------
    >>> import nbboruta
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> nbboruta.compare(iris, "target", ["boruta", "f-test"], k=2).votes.tolist()
    [2, 2, 1, 1]
    """
    comparison = run_comparison(data, target, resolve_comparison_options(methods, options, {}))
    emit_warnings(comparison.diagnostics)
    return comparison


def run_selection(
    data: Table,
    target: object,
    settings: Options,
    output_area: OutputArea | None,
    *,
    for_evaluation: bool = False,
    with_sanity_check: bool = False,
    show_status: StatusCallback | None = None,
) -> Result:
    """Validate the inputs and run one selection.

    With `show_status`, that callback receives the progress of reading, and the run is not shown.
    """
    set_partial_result(None)
    display = create_progress_display("off" if show_status else settings.progress, output_area)
    try:
        table = load_table(
            data, [settings], target=target, show_status=show_status or display.show_status
        )
        dataset = build_dataset(table, target, settings, for_evaluation=for_evaluation)
        initial_result = create_initial_selection(Result, dataset, settings)
        if for_evaluation:
            check_evaluation_inputs(initial_result)
    except BaseException:
        display.close(None)
        raise
    return run_with_display(initial_result, display, with_sanity_check)


def run_evaluation(result: Result) -> Evaluation:
    """Cross-validate `result`, which remains the partial result if this call raises."""
    set_partial_result(result)
    with open_status_line(result.settings.progress) as (stop, show_status):
        evaluation = compute_evaluation(result, stop, show_status)
    set_partial_result(None)
    return evaluation


def run_comparison(
    data: Table, target: object, settings_by_name: Mapping[str, Options]
) -> Comparison:
    """Run every method. If this call raises, the completed ones are the partial result."""
    set_partial_result(None)
    progress = next(iter(settings_by_name.values())).progress
    with open_status_line(progress) as (stop, show_status):
        for comparison in iter_comparisons(data, target, settings_by_name, stop, show_status):
            set_partial_result(comparison)
    set_partial_result(None)
    return comparison


def iter_comparisons(
    table: Table | TableSource,
    target: object,
    settings_by_name: Mapping[str, Options],
    stop: CancellationToken,
    show_status: StatusCallback,
) -> Iterator[Comparison]:
    """After each method completes, yield the comparison of all methods completed so far."""
    loaded = load_table(table, settings_by_name.values(), stop, show_status, target=target)
    # Validate the inputs of every method before running the first.
    initial_results = {
        name: create_initial_selection(Result, build_dataset(loaded, target, settings), settings)
        for name, settings in settings_by_name.items()
    }
    completed_results: dict[str, Result] = {}
    for number, (name, initial_result) in enumerate(initial_results.items(), start=1):
        show_status(f"Comparing: {name}, {number} of {len(initial_results)}…")
        completed_results[name] = run_to_completion(initial_result, stop)
        yield Comparison(dict(completed_results))
