"""Detect weights that may be counts."""

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.diagnostics import Diagnostic

_MAX_FACTOR_COLUMNS = 20  # 2**20 cells already exceed almost any total weight
_MAX_ROWS_PER_CELL = 30  # a contingency table has a row for each value of the target


def detect_frequency_weights(problem: Problem) -> list[Diagnostic]:
    """Report integer weights on rows that look like the cells of a contingency table."""
    weights = problem.weights
    if weights is None or (weights % 1).any() or np.ptp(weights) == 0:
        return []
    factors = problem.columns[:_MAX_FACTOR_COLUMNS]
    cell_count = np.prod([float(len(pd.unique(np.asarray(column)))) for column in factors])
    if not len(weights) / _MAX_ROWS_PER_CELL <= cell_count <= weights.sum():
        return []
    message = (
        "The weights do not increase the sample size. If each is a number of identical "
        "observations, pass them as counts instead."
    )
    return [Diagnostic("frequency_weights", "info", (), message)]
