"""The base null sampler, which permutes independent rows."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Maps a row indexer to a (rows, outputs, permutations) array, so a tall table is read in chunks.
PermutedValues = Callable[[slice | np.ndarray], np.ndarray]

_NORM_EPSILON = 1e-9  # a constant output has norm 0


class NullSampler:
    """Samples the target under the null hypothesis. Subclasses handle dependent rows.

    `observed_values`, of shape (rows, outputs), is the target transformed as the samples are.
    """

    cluster_ids: np.ndarray | None = None  # by row; rows of different clusters are independent
    is_adjusted = False  # whether covariates were regressed out

    def __init__(self, values: np.ndarray) -> None:
        self.observed_values = values

    @property
    def has_analytic_variance(self) -> bool:
        """Whether a sum over rows has the variance of a sum of independent terms."""
        return self.cluster_ids is None and not self.is_adjusted

    def sample_sign_flips(self, rng: np.random.Generator, count: int) -> PermutedValues | None:
        """Sample a wild bootstrap, in which each value keeps its row and gets a random multiplier.

        It preserves heteroscedasticity that a feature shares with the target. For a time series
        these samples are the null distribution, and for other samplers they give a lower bound on
        its variance. Return None if the sampler has no wild bootstrap.
        """
        return None

    def sample_permutations(self, rng: np.random.Generator, count: int) -> PermutedValues:
        # Permutation k is a cyclic shift by k between two random orders. Each is uniform, and all
        # `count` of them cost only two permutations.
        row_count = len(self.observed_values)
        cycle = self.observed_values[np.resize(rng.permutation(row_count), row_count + count - 1)]
        row_order = rng.permutation(row_count).astype(np.int32)  # half as much to send to a cluster
        # The view is made in the function, because a pickle would store it as a full array.
        return lambda rows: sliding_window_view(cycle, count, axis=0)[row_order[rows]]

    def _match_observed_norms(self, samples: np.ndarray) -> None:
        """Rescale (rows, outputs, permutations) `samples` in place to the observed norms."""
        observed_norms = np.linalg.norm(self.observed_values, axis=0)[:, None]
        samples *= observed_norms / (np.linalg.norm(samples, axis=0) + _NORM_EPSILON)
