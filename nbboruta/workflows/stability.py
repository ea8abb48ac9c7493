"""Repeat a selection on subsets of its rows: resamples here, and training folds in `evaluation`."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from nbboruta.methods.stability.resamples import (
    adapt_options_to_subsample,
    describe_resamples,
    generate_resamples,
)
from nbboruta.results.selection import Selection
from nbboruta.results.stability.assessment import StabilityAssessment, count_selection_frequencies
from nbboruta.results.stability.references import compare_column, get_source_columns
from nbboruta.results.stability.timeline import Timeline, has_declared_time
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.workflows.runner import create_initial_selection, run_to_completion

_MAX_PERIOD_ROWS = 20_000  # their sampling error adds less than 0.001 to a PSI


def repeat_selection(result: Selection, rows: np.ndarray, stop: CancellationToken) -> Selection:
    """Run the selection with the options of `result` on `rows` of its problem."""
    dataset = result.required_dataset
    subsample = replace(dataset, problem=dataset.problem.take_rows(rows))
    options = adapt_options_to_subsample(result.settings, len(rows))
    initial = create_initial_selection(Selection, subsample, options)
    return run_to_completion(replace(initial, rank_limit=result.rank_limit), stop)


def iter_assessments[A: StabilityAssessment](
    assessment_type: type[A],
    result: Selection,
    stop: CancellationToken,
    show_status: Callable[[str], None],
) -> Iterator[A]:
    """After each resample, yield the assessment of all that have completed.

    A result with `min_frequency` already has its frequencies, so nothing runs.
    """
    counts, labels = result.snapshot.resample_counts, list(result.table.index)
    if counts is not None and counts.is_complete:
        frequencies = result.table["frequency"].fillna(0)
        frequencies = frequencies.sort_values(ascending=False, kind="stable")
        description = describe_resamples(result.dataset.problem) if result.dataset else ""
        periods = _analyze_periods(result)
        yield assessment_type(result, frequencies, counts.total_count, description, *periods)
        return

    problem = result.required_dataset.problem
    resamples = generate_resamples(problem, result.settings.random_state)
    description, periods = describe_resamples(problem), _analyze_periods(result)
    template = replace(result, settings=replace(result.settings, min_frequency=None))
    selected_sets: list[list[Hashable]] = []
    for number, rows in enumerate(resamples, start=1):
        show_status(f"Assessing stability: resample {number} of {len(resamples)}…")
        raise_if_cancelled(stop)
        selected_sets.append(repeat_selection(template, rows, stop).selected)
        frequencies = count_selection_frequencies(selected_sets, labels)
        yield assessment_type(result, frequencies, number, description, *periods)


def _analyze_periods(result: Selection) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Return the effect and the PSI by selected feature and period, or None without `time`."""
    dataset = result.dataset
    if dataset is None or not has_declared_time(dataset.problem):
        return None, None
    timeline, selected_labels = Timeline(dataset, result.settings.time), set(result.selected)
    indices = [
        index
        for index in result.table_order.tolist()
        if result.feature_labels[index] in selected_labels
    ]
    labels = [result.feature_labels[index] for index in indices]
    rng = np.random.default_rng(result.settings.random_state)
    rows_by_period = [
        rng.permutation(dataset.problem.row_indices[timeline.period_ids == period])
        for period in range(len(timeline.period_labels))
    ]
    histograms = result.histograms or {}
    psi_values = [
        [
            compare_column(
                candidate, column.iloc[rows[:_MAX_PERIOD_ROWS]], histograms[candidate.label]
            )[0]
            for rows in rows_by_period
        ]
        for candidate, column in get_source_columns(result.encoding_schema, dataset.table, labels)
    ]
    index = pd.Index(labels, tupleize_cols=False)
    columns = pd.Index(timeline.period_labels, name="period")
    effects = pd.DataFrame(timeline.compute_effects(indices), index, columns)
    return effects, pd.DataFrame(psi_values, index, columns, dtype=float)
