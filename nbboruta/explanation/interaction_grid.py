"""Cross a feature's bins with those of its interaction partners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbboruta.explanation.value_bins import BinnableColumn, ValueBins
from nbboruta.stats.anova import VarianceDecomposition

# The bin counts to try, coarsest first. Several partners multiply the cells, so they get fewer.
_PAIR_BIN_COUNTS, _HIGHER_ORDER_BIN_COUNTS = (2, 3, 4, 8), (2, 3)
_MAX_CELLS = 2**14  # bounds the memory of a profile
_MIN_ROWS_PER_CELL = 3  # smaller cells are not reportable
_MIN_RELATIVE_GAIN = 1 / 3  # of the best grid's; a coarser grid gives a simpler sentence


@dataclass(frozen=True, eq=False)
class InteractionGrid:
    """A feature's bins within each stratum, where a stratum is a combination of partner bins."""

    feature_bins: ValueBins
    partners: Sequence[BinnableColumn]
    partner_bins: Sequence[ValueBins]
    partner_bin_indices: np.ndarray  # (strata, partners)
    cell_indices: np.ndarray  # by row, into an array of `shape`
    explained_fraction: float  # of the target's variance, beyond what the partners explain

    @property
    def shape(self) -> tuple[int, int]:
        """The number of strata, and of feature bins including the one for missing values."""
        return len(self.partner_bin_indices), self.feature_bins.bin_count + 1

    def describe_condition(self, stratum: int) -> str:
        bin_indices = self.partner_bin_indices[stratum].tolist()
        conditions = zip(self.partners, self.partner_bins, bin_indices, strict=True)
        return " and ".join(
            f"{partner.name} is {bins.describe_bins(index)}" for partner, bins, index in conditions
        )


def build_interaction_grid(
    column: BinnableColumn, partners: Sequence[BinnableColumn], decomposition: VarianceDecomposition
) -> InteractionGrid:
    """Return the coarsest grid that shows the interaction, with the best explained fraction."""
    max_cells = min(len(column.values) / _MIN_ROWS_PER_CELL, _MAX_CELLS)
    grids, gains = [], []
    for bin_count in _PAIR_BIN_COUNTS if len(partners) == 1 else _HIGHER_ORDER_BIN_COUNTS:
        feature_bins = column.get_bins(bin_count)
        partner_bins = [partner.get_bins(bin_count) for partner in partners]
        partner_shape = [bins.bin_count + 1 for bins in partner_bins]
        if grids and np.prod(partner_shape) * feature_bins.bin_count > max_cells:
            break
        joint_codes = np.ravel_multi_index([bins.codes for bins in partner_bins], partner_shape)
        occupied_codes, strata = np.unique(joint_codes, return_inverse=True)
        bin_indices = np.array(np.unravel_index(occupied_codes, partner_shape)).T
        cells = strata * (feature_bins.bin_count + 1) + feature_bins.codes
        fraction = (
            decomposition.test_grouping(cells).fraction
            - decomposition.test_grouping(strata).fraction
        )
        grids.append(
            InteractionGrid(feature_bins, partners, partner_bins, bin_indices, cells, fraction)
        )
        gains.append(fraction - decomposition.test_grouping(feature_bins.codes).fraction)
    min_gain = min(_MIN_RELATIVE_GAIN * max(gains), max(gains))  # the best gain may be negative
    coarsest = next(grid for grid, gain in zip(grids, gains, strict=True) if gain >= min_gain)
    return replace(coarsest, explained_fraction=max(grid.explained_fraction for grid in grids))
