"""PowerShap: select the columns whose held-out SHAP impact consistently exceeds a random probe's.

Verhaeghe et al. (2022), "Powershap: A Power-full Shapley Feature Selection Method".
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbboruta.data.memory_checks import check_fit_memory
from nbboruta.data.problem import Problem
from nbboruta.methods.null_samplers.shadow_columns import ShadowColumnSampler
from nbboruta.methods.shadow_importance import (
    compute_importance_in_random_order,
    compute_importance_with_shadows,
    has_fixed_columns,
    sample_round_rows,
)
from nbboruta.methods.snapshot import (
    CONFIRMED,
    REJECTED,
    TENTATIVE,
    RoundResult,
    RunStatus,
    Snapshot,
)
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.power_analysis import compute_powershap_statistics

_INITIAL_ROUND_COUNT = 10  # the sample from which the first power analysis estimates effect sizes
_MAX_EXTENSION_COUNT = 3  # a column near the threshold could require more rounds indefinitely


def run_powershap(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Run one pass or, with `convergence`, further passes without the confirmed columns.

    A resumed run replays `start.history`, and so ends like an uninterrupted run.
    """
    if not isinstance(options.model, str):
        check_fit_memory(problem, "This model")
    snapshot = Snapshot.create_initial(
        problem.n_columns, total_steps=_INITIAL_ROUND_COUNT, score_name="impact"
    )
    yield replace(start, status=RunStatus.RUNNING) if start else snapshot
    recorded_rounds = start.history if start else ()
    sampler = ShadowColumnSampler(problem)
    runner = _RoundRunner(problem, replace(options, importance="shap"), sampler)
    pool = WorkerPool(_RoundRunner.run_round, runner, options)

    def run_scheduled_rounds(active_indices: np.ndarray, pass_start: int) -> Iterator[Snapshot]:
        nonlocal snapshot
        while snapshot.completed_steps < snapshot.total_steps:
            batch_start = snapshot.completed_steps
            batch_end = min(batch_start + pool.n_workers, snapshot.total_steps)
            replayed_rounds = recorded_rounds[batch_start:batch_end]
            tasks = [(active_indices, index + 1) for index in range(batch_start, batch_end)]
            for result in replayed_rounds or pool.map(tasks, stop):
                snapshot = _record_round(snapshot, result, pass_start, sampler.timescales, options)
                if not replayed_rounds:
                    yield snapshot

    active_indices = np.arange(problem.n_columns)
    while len(active_indices) and snapshot.completed_steps < options.max_rounds:
        pass_start, added_count = snapshot.completed_steps, _INITIAL_ROUND_COUNT
        for _ in range(1 + _MAX_EXTENSION_COUNT):
            total_steps = min(snapshot.completed_steps + added_count, options.max_rounds)
            snapshot = replace(snapshot, total_steps=total_steps)
            yield from run_scheduled_rounds(active_indices, pass_start)
            required_counts = snapshot.statistics["required_iterations"][active_indices]
            required_total = pass_start + int(np.nan_to_num(required_counts).max())
            added_count = min(required_total - snapshot.completed_steps, options.limit_automatic)
            if added_count <= 0:
                break
        is_confirmed = snapshot.decisions[active_indices] == CONFIRMED
        if not options.convergence or not is_confirmed.any():
            break
        active_indices = active_indices[~is_confirmed]
    yield replace(snapshot, status=RunStatus.FINISHED)


@dataclass(frozen=True, eq=False)
class _RoundRunner:
    problem: Problem
    options: Options
    sampler: ShadowColumnSampler

    def run_round(
        self, task: tuple[np.ndarray, int], thread_count: int, stop: CancellationToken | None
    ) -> RoundResult:
        """Fit the active columns with one probe for each of their timescales."""
        active_indices, round_number = task
        rng = np.random.default_rng([self.options.random_state, round_number])
        timescales = self.sampler.timescales
        scores = self._compute_impacts(active_indices, rng, thread_count, stop)
        column_impacts, probe_impacts = np.split(scores, [len(active_indices)])
        impacts = np.full(self.problem.n_columns, np.nan)
        impacts[active_indices] = column_impacts
        thresholds = np.zeros(timescales.max() + 1)
        thresholds[np.unique(timescales[active_indices])] = probe_impacts
        summary = (probe_impacts.min(), probe_impacts.mean(), thresholds.max())
        return RoundResult(impacts, thresholds, summary, impacts > thresholds[timescales])

    def _compute_impacts(
        self,
        active_indices: np.ndarray,
        rng: np.random.Generator,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> np.ndarray:
        """The impacts of the active columns, then of the probes in order of timescale."""
        problem, options = self.problem, self.options
        timescales = self.sampler.timescales[active_indices]
        masks = {timescale: timescales == timescale for timescale in np.unique(timescales).tolist()}
        # With dependent rows a probe needs its columns' autocorrelation, so it is a shadow of one.
        source_indices = np.array([rng.choice(active_indices[mask]) for mask in masks.values()])
        row_maps = {timescale: self.sampler.sample_row_map(rng, timescale) for timescale in masks}
        rows = sample_round_rows(problem, options, rng)
        if not has_fixed_columns(problem, options):
            extended_problem = problem.append_shadows(
                active_indices, source_indices, list(row_maps.values()), rows
            )
            if not problem.has_dependent_rows:
                probe = rng.uniform(-1, 1, extended_problem.n_rows)
                extended_problem = extended_problem.substitute_probe(probe)
            return compute_importance_in_random_order(
                extended_problem, options, rng, thread_count, stop
            ).values

        # The model accepts no extra column, so the mean impact of the shadows replaces a probe's.
        shadows = active_indices, [row_maps[timescale] for timescale in timescales.tolist()]
        scores = compute_importance_with_shadows(
            problem, options, active_indices, shadows, rows, rng, thread_count, stop
        )
        column_impacts, shadow_impacts = np.split(scores.values, 2)
        positive_impacts = [shadow_impacts[mask & (shadow_impacts > 0)] for mask in masks.values()]
        probe_impacts = [values.mean() if len(values) else 0.0 for values in positive_impacts]
        return np.append(column_impacts, probe_impacts)


def _record_round(
    snapshot: Snapshot,
    new_round: RoundResult,
    pass_start: int,
    timescales: np.ndarray,
    options: Options,
) -> Snapshot:
    """Append `new_round`, and test the active columns on the rounds from index `pass_start`."""
    history = (*snapshot.history, new_round)
    is_active = ~np.isnan(new_round.importance)
    pass_rounds = history[pass_start:]
    impacts = np.array([result.importance[is_active] for result in pass_rounds])
    probe_impacts = np.array([result.thresholds[timescales[is_active]] for result in pass_rounds])
    pass_statistics = compute_powershap_statistics(
        impacts, probe_impacts, options.alpha, options.power
    )
    statistics = {}
    for name, values in pass_statistics.items():
        statistics[name] = snapshot.statistics.get(name, values).copy()
        statistics[name][is_active] = values

    decisions = snapshot.decisions.copy()
    is_truncated_first_pass = pass_start == 0 and len(history) == options.max_rounds
    if len(pass_rounds) >= _INITIAL_ROUND_COUNT or is_truncated_first_pass:
        is_significant = pass_statistics["p_value"] < options.alpha
        decisions[is_active] = np.where(is_significant, CONFIRMED, REJECTED)
    else:
        decisions[is_active] = TENTATIVE
    return replace(
        snapshot,
        completed_steps=len(history),
        history=history,
        decisions=decisions,
        statistics=statistics,
        importance=statistics["impact"],
    )
