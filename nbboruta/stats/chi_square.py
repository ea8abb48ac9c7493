"""Convert chi-square statistics to one scale: the squared normal score with the same p-value."""

from dataclasses import dataclass, replace

import numpy as np

# The float32 rounding error of a column that is a function of the given ones reaches about 5e-7.
_MIN_NULL_SCALE = 1e-6
_MIN_STATISTIC_RATIO = 1e-6  # keeps the logarithm of a zero statistic finite
_VARIANCE_EPSILON = 1e-12  # for a statistic that is constant under the null
_MAXIMUM_MEAN_OFFSET = 1.5  # the maximum of m chi-squares has a mean about 2 log(m) - 1.5 higher
_ONE_SIDED_OFFSET = np.float32(np.log(4))  # halving a p-value adds about 2 log(2) to the score
_NORMAL_KURTOSIS = 3
_MIN_NON_NORMALITY = 0.01  # below it, Bennett's correction is negligible and loses precision


@dataclass(frozen=True, eq=False)
class ChiSquareStatistics:
    """The statistics of one kind of evidence. The other fields broadcast against `values`."""

    kind: str
    values: np.ndarray  # (columns, permutations)
    degrees_of_freedom: np.ndarray | float = 1.0
    comparison_count: np.ndarray | float = 1.0  # each value is the maximum of this many
    score_penalty: np.ndarray | float = 0.0
    is_one_sided: bool = False  # half of the null values are then 0

    def compute_scores(self) -> np.ndarray:
        """Return squared normal scores, minus `score_penalty` and a Bonferroni correction."""
        penalty = np.asarray(self.score_penalty + 2 * np.log(self.comparison_count), np.float32)
        if np.max(self.degrees_of_freedom) == 1:
            return self.values - penalty
        # The signed root of the likelihood ratio, which stays accurate far into the tail.
        dof = np.asarray(self.degrees_of_freedom, dtype=np.float32)
        ratio = np.maximum(self.values / dof, _MIN_STATISTIC_RATIO)
        root = np.sqrt(np.abs(dof * (ratio - 1 - np.log(ratio))))
        skewness_correction = np.sqrt(2 / dof) / 3
        normal_scores = np.maximum(np.copysign(root, ratio - 1) + skewness_correction, 0)
        return np.where(dof == 1, self.values, normal_scores**2 + _ONE_SIDED_OFFSET) - penalty

    def estimate_null_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Treat `values` as null samples, and return their scale and degrees of freedom.

        The estimates match the first two moments (Satterthwaite 1946).
        """
        mean = self.values.mean(axis=1, keepdims=True)
        if self.is_one_sided:
            mean = 2 * mean
        variance = self.values.var(axis=1, keepdims=True) + _VARIANCE_EPSILON
        dof = np.clip(2 * mean**2 / variance, 1, self.degrees_of_freedom)
        maximum_shift = np.maximum(2 * np.log(self.comparison_count) - _MAXIMUM_MEAN_OFFSET, 0)
        scale = mean / (dof + maximum_shift)
        # Under dependent rows one term can dominate a maximum, and then sets the scale of its tail.
        dominant_scale = variance / np.maximum(2 * mean, _MIN_NULL_SCALE)
        scale = np.where(maximum_shift > 0, np.maximum(scale, dominant_scale), scale)
        # A column may be constant at this level of variation; do not magnify its rounding errors.
        return np.maximum(scale, _MIN_NULL_SCALE).astype(np.float32), dof

    def calibrate_to_null(
        self, null_parameters: tuple[np.ndarray, np.ndarray]
    ) -> ChiSquareStatistics:
        """Rescale by the result of `estimate_null_parameters`."""
        scale, dof = null_parameters
        return replace(self, values=self.values / scale, degrees_of_freedom=dof)


@dataclass(frozen=True, eq=False)
class Cumulants:
    """The third and fourth cumulants of values that have mean 0 and variance 1."""

    skewness: np.ndarray
    excess_kurtosis: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, axis: int = 0) -> Cumulants:
        squares = values * values
        kurtosis = (squares * squares).mean(axis=axis)
        return cls((squares * values).mean(axis=axis), kurtosis - _NORMAL_KURTOSIS)

    def compute_non_normality(self, other: Cumulants, n_rows: int) -> np.ndarray:
        """Measure the non-normality of a sum of `n_rows` products; 1 / sqrt(mean) if Poisson."""
        squared_skewness = np.multiply.outer(self.skewness, other.skewness) ** 2
        kurtosis = np.multiply.outer(
            np.maximum(self.excess_kurtosis, 0), np.maximum(other.excess_kurtosis, 0)
        )
        non_normality = np.sqrt(np.maximum(squared_skewness, kurtosis) / n_rows)
        return non_normality.astype(np.float32)[..., None]


def apply_bennett_correction(z_scores: np.ndarray, non_normality: np.ndarray) -> np.ndarray:
    """Return squared `z_scores`, corrected for a Poisson tail (Bennett 1962).

    Otherwise a rare flag that coincides with a rare class in one permutation would set the
    threshold for every column.
    """
    if non_normality.max(initial=0) < _MIN_NON_NORMALITY:
        return z_scores * z_scores
    non_normality = np.maximum(non_normality, _MIN_NON_NORMALITY)
    # 2 h(u) / c^2 in place, for c = non_normality, u = c |z| and h(u) = (1 + u) log(1 + u) - u.
    deviations = np.abs(z_scores)
    deviations *= non_normality
    deviations += 1
    scores = np.log(deviations)  # NumPy vectorizes `log1p` only with AVX-512
    scores *= deviations
    deviations -= 1  # u as rounded in 1 + u, so that the rounding error cancels
    scores -= deviations
    scores *= 2 / non_normality**2
    return scores
