"""Boruta's original round (Kursa and Rudnicki, 2010), as in the R package and BorutaPy."""

import numpy as np

from nbboruta.data.memory_checks import check_fit_memory
from nbboruta.data.problem import Problem
from nbboruta.methods.boruta.binomial_tests import update_decisions
from nbboruta.methods.boruta.hit_count_rule import HitCountRule, RoundOutcome
from nbboruta.methods.snapshot import Snapshot
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken

_MIN_SHADOW_COUNT = 5  # as in the published algorithm


def get_shadow_source_indices(active_indices: np.ndarray) -> np.ndarray:
    """Return one source per active feature, doubled until there are `_MIN_SHADOW_COUNT`."""
    source_indices = active_indices
    while len(source_indices) < _MIN_SHADOW_COUNT:
        source_indices = np.tile(source_indices, 2)
    return source_indices


class ClassicRule(HitCountRule):
    """Removes a rejected feature and its shadow from all later rounds."""

    def __init__(self, problem: Problem, options: Options) -> None:
        check_fit_memory(problem, "This rule", copy_count=2)
        super().__init__(problem, options)

    def run_round(
        self,
        active_indices: np.ndarray,
        round_number: int,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> RoundOutcome:
        rng = np.random.default_rng([self.options.random_state, round_number])
        source_indices = get_shadow_source_indices(active_indices)
        timescales = self.shadow_sampler.timescales[source_indices].tolist()
        row_maps = [self.shadow_sampler.sample_row_map(rng, timescale) for timescale in timescales]
        row_indices = np.arange(self.problem.n_rows)
        return self._fit_with_shadows(
            active_indices, (source_indices, row_maps), row_indices, rng, thread_count, stop
        )

    def compute_decisions(self, snapshot: Snapshot) -> np.ndarray:
        return update_decisions(
            self.options.rule,
            self.options.alpha,
            snapshot.decisions,
            snapshot.statistics["hits"],
            snapshot.completed_steps,
        )

    def should_stop_early(self, snapshot: Snapshot) -> bool:
        return False
