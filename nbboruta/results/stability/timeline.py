"""Apply the analysis by period to a dataset with a declared `time`, under the user's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbboruta.data.dataset import Dataset
from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.derived.expansion import expand_problem
from nbboruta.data.derived.screening import rank_features
from nbboruta.data.frames import LabelIndex, convert_to_pandas, resolve_row_values
from nbboruta.data.problem import Problem
from nbboruta.explanation.value_formatting import ValueFormatter
from nbboruta.preprocessing.parsing.row_metadata import parse_time_column
from nbboruta.results.stability.period_effects import ChangeKind, PeriodAnalysis, assign_periods

# These bound the cost, which is linear in the rows and in the features.
_MAX_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 2_000_000, 10_000, 50_000
_MAX_DERIVED_FEATURES = 8  # of one column; weaker tokens or dimensions add mostly sampling error
_STEPS_PER_PERIOD = 8  # the start of a period is rounded to this fraction of the shortest period


@dataclass(frozen=True)
class UnstableEffect:
    feature_index: int
    kind: ChangeKind
    start: str  # the time at which the first changed period starts
    end: str = ""  # the time at which the effect returns, if it does

    @property
    def description(self) -> str:
        until = f" to {self.end}" if self.end else ""
        return f"{self.kind} {'at' if self.kind == 'ends' else 'from'} about {self.start}{until}"


def has_declared_time(problem: Problem) -> bool:
    return problem.has_target and problem.time is not None and "time" not in problem.inferred


class Timeline:
    """The periods of a dataset for which `has_declared_time` is true."""

    def __init__(self, dataset: Dataset, time_option: object) -> None:
        assert dataset.problem.time is not None
        self._dataset, self._time_option = dataset, time_option
        time = dataset.problem.time
        self.period_ids = assign_periods(time)
        self._start_times = time[np.unique(self.period_ids, return_index=True)[1]]

    @cached_property
    def period_labels(self) -> list[str]:
        """The rounded start of each period, in the units of the time column."""
        frame = convert_to_pandas(self._dataset.table)
        column, _ = resolve_row_values(frame, LabelIndex(frame.columns), self._time_option, "time")
        _, encoder = parse_time_column(column)
        lengths = np.diff(self._start_times)
        lengths = lengths[np.isfinite(lengths)]
        step = float(lengths.min()) / _STEPS_PER_PERIOD if len(lengths) else 0
        formatter = ValueFormatter(encoder)
        return [formatter.format_value(start, step) for start in self._start_times.tolist()]

    def compute_effects(self, feature_indices: Sequence[int]) -> np.ndarray:
        """Return signed correlations, of shape (features, periods)."""
        problem = self._sample_rows(self._dataset.problem, len(feature_indices))
        analysis, period_indices = self._create_analysis(problem)
        effects = np.full((len(feature_indices), len(self._start_times)), np.nan)
        for row, index in enumerate(feature_indices):
            fitted = analysis.fit_effects(_get_feature_values(problem, index))
            effects[row, period_indices] = analysis.compute_correlations(fitted)
        return effects

    def detect_unstable_effects(self, feature_indices: Sequence[int]) -> tuple[UnstableEffect, ...]:
        if len(self._start_times) < 2 or not feature_indices:
            return ()
        sample = self._sample_rows(self._dataset.problem, len(feature_indices))
        problems = [part for part in sample.split_by_target() if not part.target.is_constant]
        findings: dict[int, UnstableEffect] = {}
        for problem in problems:
            analysis, period_indices = self._create_analysis(problem)
            for index in feature_indices:
                fitted = analysis.fit_effects(_get_feature_values(problem, index))
                if change := analysis.detect_change(fitted, len(feature_indices) * len(problems)):
                    starts = [self.period_labels[period] for period in period_indices]
                    start, end = starts[change.first_period], [*starts, ""][change.last_period + 1]
                    findings.setdefault(index, UnstableEffect(index, change.kind, start, end))
        return tuple(findings.values())

    def _create_analysis(self, problem: Problem) -> tuple[PeriodAnalysis, np.ndarray]:
        """Return the analysis of a subset of the rows, and the periods that it covers."""
        assert problem.time is not None
        period_ids = self._start_times.searchsorted(problem.time, side="right") - 1
        period_indices, consecutive_ids = np.unique(period_ids, return_inverse=True)
        return PeriodAnalysis(problem, consecutive_ids), period_indices

    @staticmethod
    def _sample_rows(problem: Problem, feature_count: int) -> Problem:
        max_rows = np.clip(_MAX_CELLS // max(feature_count, 1), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
        return problem.subsample_with_weights(int(max_rows))


def _get_feature_values(problem: Problem, index: int) -> list[tuple[np.ndarray, bool]]:
    """Return the column or its strongest derived features, each with whether it is categorical."""

    def choose_features(block: DerivedBlock, sample: Problem) -> np.ndarray:
        return np.sort(rank_features(block, sample)[0][:_MAX_DERIVED_FEATURES])

    expanded, _ = expand_problem(problem.select_columns([index]), choose_features)
    return list(zip(expanded.stack_columns(), (expanded.level_counts > 0).tolist(), strict=True))
