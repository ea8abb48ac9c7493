"""The base class of the Boruta rules that fit a model in each round and count hits."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.methods.boruta.binomial_tests import compute_binomial_tail
from nbboruta.methods.null_samplers.shadow_columns import ShadowColumnSampler
from nbboruta.methods.shadow_importance import build_round_result, compute_importance_with_shadows
from nbboruta.methods.snapshot import REJECTED, RoundResult, Snapshot
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken


class RoundOutcome(NamedTuple):
    result: RoundResult
    importance_kind: object  # the value that the `importance` option resolved to


class HitCountRule(ABC):
    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem = problem
        self.options = options
        self.shadow_sampler = ShadowColumnSampler(problem)

    @abstractmethod
    def compute_decisions(self, snapshot: Snapshot) -> np.ndarray:
        """Return the decisions that the hit counts in `snapshot` support."""

    def get_round_batch_size(self, completed_rounds: int, worker_count: int) -> int:
        return worker_count

    def update_snapshot(self, previous: Snapshot, outcome: RoundOutcome) -> Snapshot:
        is_active = previous.decisions != REJECTED
        history = (*previous.history, outcome.result)
        hits = previous.statistics["hits"] + outcome.result.hits
        rounds = previous.statistics["rounds"] + is_active
        p_values = compute_binomial_tail(hits, rounds)
        importance = previous.importance.copy()
        importance[is_active] = np.median([item.importance[is_active] for item in history], axis=0)
        median_thresholds = np.median([item.thresholds for item in history], axis=0)
        updated = replace(
            previous,
            completed_steps=previous.completed_steps + 1,
            history=history,
            importance=importance,
            statistics={"hits": hits, "rounds": rounds, "p_value": p_values},
            is_above_threshold=importance > median_thresholds[self.shadow_sampler.timescales],
            resolved_options={"importance": outcome.importance_kind},
        )
        return replace(updated, decisions=self.compute_decisions(updated))

    def _fit_with_shadows(
        self,
        feature_indices: np.ndarray,
        shadows: tuple[np.ndarray, list[np.ndarray]],
        row_indices: np.ndarray,
        rng: np.random.Generator,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> RoundOutcome:
        """Fit one model. `shadows` holds each shadow's source feature and its row map."""
        scores = compute_importance_with_shadows(
            self.problem,
            self.options,
            feature_indices,
            shadows,
            row_indices,
            rng,
            thread_count,
            stop,
        )
        source_indices, timescales = shadows[0], self.shadow_sampler.timescales
        result = build_round_result(
            feature_indices, source_indices, scores.values, timescales, self.options.percentile
        )
        return RoundOutcome(result, scores.kind)
