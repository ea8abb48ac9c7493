"""Estimate the cumulative hazard from censored durations."""

import numpy as np


def compute_cumulative_hazard(
    durations: np.ndarray, events: np.ndarray, risks: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's cumulative hazard at its duration.

    This is the Breslow estimator for the relative `risks`, or without them Nelson-Aalen.
    """
    time_indices = np.unique(durations, return_inverse=True)[1]
    risk_set_sizes = np.bincount(time_indices, risks)[::-1].cumsum()[::-1]
    baseline = np.cumsum(np.bincount(time_indices, events) / risk_set_sizes)[time_indices]
    return baseline if risks is None else baseline * risks
