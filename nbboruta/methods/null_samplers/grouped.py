"""Null samplers for the variation between groups and within groups."""

import numpy as np

from nbboruta.methods.null_samplers.independent import NullSampler, PermutedValues
from nbboruta.methods.null_samplers.row_permutation import GroupIndex
from nbboruta.methods.null_samplers.whitening import WhitenedSeries


class BetweenGroupSampler(NullSampler):
    """Permutes whole groups, after removing the fixed effect of each period."""

    def __init__(self, values: np.ndarray, groups: np.ndarray, periods: np.ndarray | None) -> None:
        self._groups = GroupIndex(groups)
        self._periods = GroupIndex(np.zeros_like(groups) if periods is None else periods)
        self.observed_values = self._periods.subtract_means(values)
        self.cluster_ids = groups

    def sample_permutations(self, rng: np.random.Generator, count: int) -> PermutedValues:
        row_count = len(self.observed_values)
        samples = self.observed_values[self._groups.permute_groups(rng, count)]
        centered = self._periods.subtract_means(samples.reshape(row_count, -1))
        return centered.reshape(row_count, count, -1).transpose(0, 2, 1).__getitem__


class WithinGroupSampler(NullSampler):
    """Resamples each group's series, after removing the group and period fixed effects."""

    def __init__(self, values: np.ndarray, groups: np.ndarray, periods: np.ndarray | None) -> None:
        self._factors = [GroupIndex(codes) for codes in (groups, periods) if codes is not None]
        self._series = WhitenedSeries(self._remove_fixed_effects(values), self._factors[0])
        self.observed_values = self._remove_fixed_effects(self._series.compute_observed_values())
        self.cluster_ids = groups

    def sample_permutations(self, rng: np.random.Generator, count: int) -> PermutedValues:
        samples = self._remove_fixed_effects(self._series.sample_permutations(rng, count))
        # The blocks of a short series overlap, so centering removes more variance from a sample.
        self._match_observed_norms(samples)
        return samples.__getitem__

    def _remove_fixed_effects(self, values: np.ndarray) -> np.ndarray:
        residuals = values.reshape(len(values), -1)
        # Alternating projections: in an unbalanced panel, the two factors are not orthogonal.
        pass_count = len(self._factors)
        for _ in range(pass_count):
            for factor in self._factors:
                residuals = factor.subtract_means(residuals)
        return residuals.reshape(values.shape)
