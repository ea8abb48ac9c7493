"""The immutable state of a run, sufficient to display it or to resume it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TypedDict, Unpack

import numpy as np

REJECTED, TENTATIVE, CONFIRMED, GIVEN = -1, 0, 1, 2
TENTATIVE_POLICIES = ("drop", "keep", "resolve")  # the values of the option `tentative`


class RunStatus(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    OUT_OF_TIME = "out of time"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


@dataclass(frozen=True, eq=False)
class RoundResult:
    """One round of Boruta or PowerShap."""

    importance: np.ndarray  # by feature; NaN for a feature that was not in the round
    thresholds: np.ndarray  # the importance required for a hit, by autocorrelation timescale
    shadow_summary: tuple[float, float, float]  # the shadows' minimum, mean and maximum importance
    hits: np.ndarray  # by feature


@dataclass(frozen=True)
class SearchStep:
    """One subset that a search evaluated, and its cross-validated score."""

    feature_indices: tuple[int, ...]
    score: float
    score_std: float
    # Set only if each fold runs its own search.
    feature_indices_by_fold: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class TargetAttribution:
    """The targets that each feature is associated with. Arrays are (targets, features)."""

    # NaN unless the target is the feature's best, or the pair passes the threshold on its own.
    scores: np.ndarray
    evidence_kinds: np.ndarray
    interaction_partners: tuple[Mapping[int, tuple[int, ...]], ...]  # by target

    def get_target_indices(self, feature_index: int) -> list[int]:
        """Return the feature's targets, by descending score."""
        scores = self.scores[:, feature_index]
        order = np.argsort(-scores, kind="stable")
        return order[~np.isnan(scores[order])].tolist()

    def replace_features(self, mask: np.ndarray, other: TargetAttribution) -> TargetAttribution:
        """Take the features in `mask` from `other`."""
        partner_pairs = zip(self.interaction_partners, other.interaction_partners, strict=True)
        return TargetAttribution(
            np.where(mask, other.scores, self.scores),
            np.where(mask, other.evidence_kinds, self.evidence_kinds),
            tuple(
                {index: value for index, value in own.items() if not mask[index]}
                | {index: value for index, value in others.items() if mask[index]}
                for own, others in partner_pairs
            ),
        )


@dataclass(frozen=True, eq=False)
class ResampleCounts:
    """For `min_frequency`: the number of resamples in which the method supported each feature."""

    counts: np.ndarray  # of shape (len(TENTATIVE_POLICIES), features), so `choose` needs no rerun
    completed_count: int
    total_count: int
    max_rounds: int  # the option at that time; a different value means that the method resumes

    @property
    def is_complete(self) -> bool:
        return self.completed_count == self.total_count

    def add_outcome(self, outcome: Snapshot) -> ResampleCounts:
        masks = [outcome.compute_support_mask(policy) for policy in TENTATIVE_POLICIES]
        return replace(self, counts=self.counts + masks, completed_count=self.completed_count + 1)


class SnapshotDetails(TypedDict, total=False):
    """The optional fields that `Snapshot`'s factory methods accept."""

    total_steps: int
    statistics: Mapping[str, np.ndarray]
    search_steps: tuple[SearchStep, ...]
    ranking_scores: np.ndarray | None
    representative_indices: Mapping[int, int]
    resolved_options: Mapping[str, object]
    score_name: str


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The state after one step of a method. Arrays are indexed by feature."""

    decisions: np.ndarray
    importance: np.ndarray
    completed_steps: int = 0
    total_steps: int = 1
    status: RunStatus = RunStatus.RUNNING
    statistics: Mapping[str, np.ndarray] = field(default_factory=dict)
    history: tuple[RoundResult, ...] = ()
    search_steps: tuple[SearchStep, ...] = ()
    # Ranks the features in place of `importance`, if set.
    ranking_scores: np.ndarray | None = None
    # The features that `tentative="resolve"` would select.
    is_above_threshold: np.ndarray | None = None
    # Maps a redundant feature to the feature that was kept in its place.
    representative_indices: Mapping[int, int] = field(default_factory=dict)
    # The values that the run chose for options set to "auto".
    resolved_options: Mapping[str, object] = field(default_factory=dict)
    score_name: str = "importance"
    # Maps a feature to the other factors of its strongest interaction.
    interaction_partners: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    # Under inferred structure: the tentative features that pass only if the rows are independent,
    # and the snapshots of the runs with and without that structure.
    passes_only_row_level: np.ndarray | None = None
    components: tuple[Snapshot, ...] = ()
    resample_counts: ResampleCounts | None = None  # set once the run on all rows has finished
    # By source column: the names of its derived features that the default rule found significant,
    # strongest first. The name of the source column itself is "".
    informative_features: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    target_attribution: TargetAttribution | None = None  # only for several targets

    @classmethod
    def create_initial(cls, n_columns: int, **details: Unpack[SnapshotDetails]) -> Snapshot:
        """Return a running snapshot in which every feature is tentative."""
        return cls(np.full(n_columns, TENTATIVE), np.full(n_columns, np.nan), **details)

    @classmethod
    def create_final(
        cls, is_selected: np.ndarray, importance: np.ndarray, **details: Unpack[SnapshotDetails]
    ) -> Snapshot:
        """Return the finished snapshot of a single-step method."""
        decisions = np.where(is_selected, CONFIRMED, REJECTED)
        return cls(decisions, importance, completed_steps=1, status=RunStatus.FINISHED, **details)

    @property
    def completed_resamples(self) -> int:
        return self.resample_counts.completed_count if self.resample_counts else 0

    def compute_support_mask(self, tentative: str) -> np.ndarray:
        """Mark the confirmed features, and the tentative ones that `tentative` admits."""
        is_supported = self.decisions == CONFIRMED
        is_tentative = self.decisions == TENTATIVE
        if tentative == "keep":
            is_supported |= is_tentative
        elif tentative == "resolve" and self.is_above_threshold is not None:
            is_supported |= is_tentative & self.is_above_threshold
        if self.passes_only_row_level is not None:
            is_supported |= self.passes_only_row_level
        return is_supported

    def compute_frequencies(self, tentative: str) -> np.ndarray | None:
        """Return each feature's selection frequency, or None before the first resample."""
        if self.resample_counts is None or not self.completed_resamples:
            return None
        counts = self.resample_counts.counts[TENTATIVE_POLICIES.index(tentative)]
        return np.where(self.decisions == GIVEN, 1, counts / self.completed_resamples)

    def mark_given(self, given_indices: np.ndarray) -> Snapshot:
        is_given = np.isin(np.arange(len(self.decisions)), given_indices)
        return replace(self, decisions=np.where(is_given, GIVEN, self.decisions))
