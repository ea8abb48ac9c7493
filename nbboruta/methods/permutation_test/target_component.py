"""One transformation of the target, such as its normal scores, that features are tested against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbboruta.stats.chi_square import Cumulants

_MIN_STANDARD_DEVIATION = 1e-5  # anything smaller is float32 rounding error


@dataclass(frozen=True, eq=False)
class TargetComponent:
    """A component has one output per class of a multiclass target, and otherwise one output."""

    values: np.ndarray  # (rows, outputs), with mean 0 and variance 1
    output_weights: np.ndarray  # the weight of each output's chi-square in their sum
    variances: np.ndarray | None = None  # (rows, outputs), with mean 1; None if homoscedastic
    has_all_shape_tests: bool = True  # if False, only trend, curvature and nominal levels

    @cached_property
    def cumulants(self) -> Cumulants:
        return Cumulants.from_values(self.values)

    @property
    def degrees_of_freedom(self) -> float:
        return float(self.output_weights.sum().round())


def standardize_columns(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Center, weight and scale each column to variance 1, as float32. A constant becomes 0."""
    centered = values - np.average(values, axis=0, weights=weights)
    deviations = _compute_root_mean_squares(centered)
    # Decided before weighting, which can make a rare class with small weights as small as an error.
    is_varying = deviations > _MIN_STANDARD_DEVIATION
    if weights is not None:
        centered *= (weights / weights.mean())[:, None]
        deviations = _compute_root_mean_squares(centered)
    return (centered / np.where(is_varying, deviations, np.inf)).astype(np.float32)


def _compute_root_mean_squares(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
