"""Apply `leaks="drop"`: exclude the suspected leaks before the selection."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from nbboruta.data.dataset import Dataset
from nbboruta.data.problem import Problem
from nbboruta.data.splits import sample_row_indices
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_list
from nbboruta.leakage.detection import MIN_LEAK_CHECK_ROWS, detect_leaks
from nbboruta.leakage.messages import LEAK_CODE, build_drop_note
from nbboruta.methods.dispatch import run_method
from nbboruta.options.definition import Options
from nbboruta.options.validation import resolve_options
from nbboruta.results.selected_features import rank_features

_MAX_RANKING_ROWS = 3000  # a leak is a strong effect, so a sample ranks it as well as all rows
_SKIP_NOTE = "dropped as a possible leak"


def prepare_without_leaks(prepare: Callable[[Options], Dataset], options: Options) -> Dataset:
    """Exclude the suspects and check again, until only those in `keep` or `given` remain.

    The table is prepared again, since a leak may have determined the inferred row structure.
    """
    dataset = full_dataset = prepare(options)
    if not dataset.problem.has_target:
        raise InputError('leaks="drop" needs a target; got target=None. Name the target\'s column.')
    if dataset.problem.n_rows < MIN_LEAK_CHECK_ROWS:
        return dataset
    protected_labels, notes = {*options.keep, *options.given}, list[Diagnostic]()
    while True:
        labels = dataset.schema.get_feature_labels()
        leaks = detect_leaks(dataset.problem, _rank_by_default_rule(dataset.problem, options))
        indices = [i for i in leaks.attributed_indices if labels[i] not in protected_labels]
        if not indices:
            return _record_dropped_columns(dataset, full_dataset, notes) if notes else dataset
        notes.append(build_drop_note(leaks, indices, labels))
        dropped_labels = notes[-1].columns
        if not set(labels).difference(dropped_labels, options.given):
            raise InputError(
                f'leaks="drop" leaves no column to select: {format_list(dropped_labels)} may leak '
                'the target. Add other columns, name one in keep, or pass leaks="warn".'
            )
        options = replace(options, exclude=(*options.exclude, *dropped_labels))
        dataset = prepare(options)


def _rank_by_default_rule(problem: Problem, options: Options) -> list[int]:
    """Return all feature indices, best first, so that every method drops the same columns."""
    independent_problem = replace(
        problem, groups=None, time=None, inferred=frozenset(), defines_groups=None, family_ids=None
    )
    rows = sample_row_indices(problem, np.random.default_rng(0), _MAX_RANKING_ROWS)
    default_options = resolve_options({"n_jobs": options.n_jobs})
    snapshots = run_method(independent_problem.take_rows(rows), default_options, None, None)
    [snapshot] = deque(snapshots, maxlen=1)
    return rank_features(snapshot).tolist()


def _record_dropped_columns(
    dataset: Dataset, full_dataset: Dataset, notes: Sequence[Diagnostic]
) -> Dataset:
    """List the dropped columns as skipped, so that the table shows them and `keep` accepts them."""
    dropped_labels: set[Hashable] = {label for note in notes for label in note.columns}
    remaining_columns = {column.label: column for column in dataset.schema.candidates}
    candidates = tuple(
        replace(column, feature_index=None, family=None, note=_SKIP_NOTE, note_code=LEAK_CODE)
        if column.label in dropped_labels
        else remaining_columns[column.label]
        for column in full_dataset.schema.candidates
    )
    diagnostics = (*notes, *dataset.schema.diagnostics)
    schema = replace(dataset.schema, candidates=candidates, diagnostics=diagnostics)

    # A user's pipeline may name a dropped column. It gets a constant, as for any unselected one.
    originals = dataset.problem.original_columns
    full_originals = full_dataset.problem.original_columns
    assert originals is not None
    assert full_originals is not None
    originals = replace(originals, encoders={**full_originals.encoders, **originals.encoders})
    problem = replace(dataset.problem, original_columns=originals)
    return replace(dataset, schema=schema, problem=problem)
