"""Compare a column with the time variable."""

import numpy as np

_MIN_COARSENING_FACTOR = 2  # a counter that increases at most time steps is not a calendar part


def is_coarsened_time(values: np.ndarray, time: np.ndarray) -> bool:
    """Whether a column is `time` at a lower resolution. The rows must be in time order."""
    is_monotonic = (values[1:] >= values[:-1]).all()
    value_steps = np.count_nonzero(values[1:] > values[:-1])
    time_steps = np.count_nonzero(time[1:] > time[:-1])
    return bool(is_monotonic and _MIN_COARSENING_FACTOR * value_steps < time_steps)
