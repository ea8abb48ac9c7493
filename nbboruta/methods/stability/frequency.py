"""Run a method on all rows and then on each resample, for the option `min_frequency`."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.methods.constraints import MethodRunner
from nbboruta.methods.snapshot import TENTATIVE_POLICIES, ResampleCounts, RunStatus, Snapshot
from nbboruta.methods.stability.resamples import adapt_options_to_subsample, generate_resamples
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled


def run_with_resamples(
    run: MethodRunner,
    problem: Problem,
    options: Options,
    start: Snapshot | None,
    stop: CancellationToken | None,
) -> Iterator[Snapshot]:
    """Yield the method's snapshots, and then its last one again after each resample."""
    resamples = generate_resamples(problem, options.random_state)
    counts = start.resample_counts if start else None
    if start and counts and not counts.is_complete and counts.max_rounds == options.max_rounds:
        snapshot = replace(start, status=RunStatus.RUNNING)
    else:  # the method has rounds to run, so any earlier counts are outdated
        method_start = start and replace(start, resample_counts=None)
        for snapshot in run(problem, options, method_start, stop):
            if snapshot.status is not RunStatus.FINISHED:
                yield snapshot
        zeros = np.zeros((len(TENTATIVE_POLICIES), problem.n_columns), dtype=int)
        counts = ResampleCounts(zeros, 0, len(resamples), options.max_rounds)
        snapshot = replace(snapshot, status=RunStatus.RUNNING, resample_counts=counts)

    for rows in resamples[counts.completed_count :]:
        yield snapshot
        raise_if_cancelled(stop)
        resample_options = adapt_options_to_subsample(options, len(rows))
        [outcome] = deque(run(problem.take_rows(rows), resample_options, None, stop), maxlen=1)
        counts = counts.add_outcome(outcome)
        snapshot = replace(snapshot, resample_counts=counts)
    yield replace(snapshot, status=RunStatus.FINISHED)
