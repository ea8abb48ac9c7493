"""The test of one target component at one level of the row structure, and its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from nbboruta.methods.null_samplers.conditional import FreedmanLaneSampler
from nbboruta.methods.null_samplers.independent import NullSampler, PermutedValues
from nbboruta.methods.null_samplers.temporal import TimeSeriesSampler
from nbboruta.methods.permutation_test.joint_terms import JointTerms
from nbboruta.methods.permutation_test.marginal_statistics import TREND_CONTRAST, BinnedColumnBlock
from nbboruta.methods.permutation_test.target_component import TargetComponent
from nbboruta.stats.chi_square import ChiSquareStatistics

# Identifies a statistic of a test across permutations: a marginal statistic by `get_marginal_key`,
# joint terms by their index in `joint_terms`, and the families' sum of chi-squares by name.
type StatisticKey = tuple[int, int] | int | Literal["family"]


def get_marginal_key(
    block: BinnedColumnBlock, statistic_index: int = TREND_CONTRAST
) -> StatisticKey:
    return int(block.feature_indices[0]), statistic_index


@dataclass(eq=False)
class ComponentTest:
    sampler: NullSampler
    component: TargetComponent  # `sampler.observed_values`, standardized
    scale: np.ndarray  # by output: the factor that standardizes the sampler's values
    level_index: int  # the tests of one level share permutations, which keeps their correlation
    score_penalty: np.ndarray  # by feature; infinite for a feature that the test excludes
    evidence_kind: str = ""  # replaces the kind of the marginal statistics, if set
    has_family_statistic: bool = False
    min_score: np.ndarray | None = None  # by feature: a marginal score up to this counts as 0
    joint_terms: list[JointTerms] = field(default_factory=list)
    # The estimated scale and degrees of freedom of each statistic that needs calibration.
    null_parameters: dict[StatisticKey, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    # Divisors of the observed statistics, whose variance can differ from the permuted ones'.
    variance_inflation: dict[StatisticKey, np.ndarray] = field(default_factory=dict)

    def sample_observed(self) -> PermutedValues:
        """Return the observed values as a single permutation."""
        values = self.sampler.observed_values
        return lambda rows: values[rows][:, :, None]

    def sample_null(self, rng: np.random.Generator, count: int) -> PermutedValues:
        """Sample the null distribution that sets the threshold.

        The observed statistic is divided by its wild-bootstrap variance, so its tail is at most
        normal. Block resamples of a series with rare jumps have a far heavier tail, because a jump
        can coincide with a feature's. A series therefore uses the wild bootstrap as its null.
        """
        if self._is_time_series and (bootstrap := self.sampler.sample_sign_flips(rng, count)):
            return bootstrap
        return self.sampler.sample_permutations(rng, count)

    def sample_variance_floor(self, rng: np.random.Generator, count: int) -> PermutedValues | None:
        """Sample the other scheme, if any, which bounds the observed variance from below."""
        if self._is_time_series:
            return self.sampler.sample_permutations(rng, count)
        return self.sampler.sample_sign_flips(rng, count)

    @property
    def _is_time_series(self) -> bool:
        if isinstance(self.sampler, FreedmanLaneSampler):
            return isinstance(self.sampler.base_sampler, TimeSeriesSampler)
        return isinstance(self.sampler, TimeSeriesSampler)


@dataclass(frozen=True, eq=False)
class ComponentTestResult:
    """One statistic of a test, with one chi-square per feature or per set of features."""

    test: ComponentTest
    key: StatisticKey
    chi_squares: ChiSquareStatistics
    feature_indices: np.ndarray  # a feature repeats if it is in several sets
    member_indices: Sequence[tuple[int, ...]] = ()  # the sets; empty for a marginal statistic
    given_factors: dict[int, int] = field(default_factory=dict)  # as in `JointTerms`

    @classmethod
    def from_feature_sets(
        cls,
        test: ComponentTest,
        key: StatisticKey,
        chi_squares: ChiSquareStatistics,
        member_indices: Sequence[tuple[int, ...]],
    ) -> ComponentTestResult:
        return cls(test, key, chi_squares, np.concatenate(member_indices), member_indices)

    @property
    def is_marginal(self) -> bool:
        return not self.member_indices

    @property
    def evidence_kind(self) -> str:
        if self.is_marginal and self.test.evidence_kind:
            return self.test.evidence_kind
        return self.chi_squares.kind

    @property
    def set_indices(self) -> np.ndarray:
        """For each entry of `feature_indices`, the index of its set."""
        set_sizes = [len(members) for members in self.member_indices]
        return np.repeat(np.arange(len(set_sizes)), set_sizes)

    def compute_scores(self, is_observed: bool = False) -> np.ndarray:
        """Return penalized squared z-scores, of shape (`feature_indices`, permutations)."""
        test, chi_squares = self.test, self.chi_squares
        if is_observed and self.key in test.variance_inflation:
            deflated = chi_squares.values / test.variance_inflation[self.key]
            chi_squares = replace(chi_squares, values=deflated)
        if self.key in test.null_parameters:
            chi_squares = chi_squares.calibrate_to_null(test.null_parameters[self.key])
        scores = chi_squares.compute_scores()
        if not self.is_marginal:
            scores = scores[self.set_indices]
        elif test.min_score is not None:
            scores = np.where(scores > test.min_score[self.feature_indices, None], scores, 0)
        return scores - test.score_penalty[self.feature_indices, None]
