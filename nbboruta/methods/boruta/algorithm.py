"""Boruta's main loop (Kursa and Rudnicki, 2010): run rounds until every feature is decided."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import get_remote_mask
from nbboruta.methods.boruta.classic_rule import ClassicRule
from nbboruta.methods.boruta.fast_rule import FastRule
from nbboruta.methods.boruta.model_importance_rule import ModelImportanceRule
from nbboruta.methods.snapshot import REJECTED, TENTATIVE, RunStatus, Snapshot
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled


class BorutaRule[Outcome](Protocol):
    """Defines what a round computes, and how its outcome changes the decisions."""

    def get_round_batch_size(self, completed_rounds: int, worker_count: int) -> int:
        """Return the number of rounds to dispatch at once."""

    def run_round(
        self,
        active_indices: np.ndarray,
        round_number: int,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> Outcome:
        """Run one round. This may execute on a remote worker, so it must not change the rule."""

    def update_snapshot(self, previous: Snapshot, outcome: Outcome, /) -> Snapshot: ...

    def should_stop_early(self, snapshot: Snapshot) -> bool: ...


def run_boruta(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Yield a snapshot before the first round, after each round, and when the run finishes."""
    snapshot = start or _create_initial_snapshot(problem.n_columns)
    snapshot = replace(snapshot, status=RunStatus.RUNNING, total_steps=options.max_rounds)
    snapshot = snapshot.mark_given(problem.given_indices)
    yield snapshot
    if options.is_default_rule:
        yield from _run_rounds(FastRule(problem, options, stop), problem, options, snapshot, stop)
    else:
        rule_class = ModelImportanceRule if options.rule == "fast" else ClassicRule
        yield from _run_rounds(rule_class(problem, options), problem, options, snapshot, stop)


def _create_initial_snapshot(feature_count: int) -> Snapshot:
    zeros = np.zeros(feature_count, dtype=int)
    statistics = {"hits": zeros, "rounds": zeros, "p_value": np.full(feature_count, np.nan)}
    return Snapshot.create_initial(feature_count, statistics=statistics)


def _run_rounds[Outcome](
    rule: BorutaRule[Outcome],
    problem: Problem,
    options: Options,
    snapshot: Snapshot,
    stop: CancellationToken | None,
) -> Iterator[Snapshot]:
    # A round on remote columns submits its own tasks, so it must run beside their client.
    is_remote = bool(get_remote_mask(problem.columns).any())
    pool = WorkerPool(_run_round, rule, options, problem.n_rows, requires_threads=is_remote)

    def is_finished(current: Snapshot) -> bool:
        if current.completed_steps >= current.total_steps or TENTATIVE not in current.decisions:
            return True
        return current.completed_steps >= options.min_rounds and rule.should_stop_early(current)

    while not is_finished(snapshot):
        active_indices = np.flatnonzero(snapshot.decisions != REJECTED)
        completed_rounds = snapshot.completed_steps
        batch_size = rule.get_round_batch_size(completed_rounds, pool.n_workers)
        last_round = min(completed_rounds + batch_size, snapshot.total_steps)
        tasks = [(active_indices, number) for number in range(completed_rounds + 1, last_round + 1)]
        for outcome in pool.map(tasks, stop):
            snapshot = rule.update_snapshot(snapshot, outcome)
            yield snapshot
            # The rest of a batch is discarded once the active features change, so the result does
            # not depend on the number of workers.
            if is_finished(snapshot) or REJECTED in snapshot.decisions[active_indices]:
                break
            raise_if_cancelled(stop)
    yield replace(snapshot, status=RunStatus.FINISHED)


def _run_round[Outcome](
    rule: BorutaRule[Outcome],
    task: tuple[np.ndarray, int],
    thread_count: int,
    stop: CancellationToken | None,
) -> Outcome:
    active_indices, round_number = task
    return rule.run_round(active_indices, round_number, thread_count, stop)
