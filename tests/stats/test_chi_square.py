"""Calibrated maxima have the tail of a squared normal score, whichever terms dominate them."""

import numpy as np
import pytest
from scipy import stats

from nbboruta.stats.chi_square import ChiSquareStatistics

TERM_COUNT = 24
TAIL_PROBABILITY = 0.001
MAX_TAIL_RATIO = 3  # the calibration is approximate; the shadows set the threshold


@pytest.mark.parametrize("dominant_count", [1, 3, TERM_COUNT])
def test_calibrated_maximum_has_a_nearly_normal_tail(dominant_count):
    variances = np.where(np.arange(TERM_COUNT) < dominant_count, 1, 0.01)
    terms = np.random.default_rng(0).chisquare(1, size=(1, 50_000, TERM_COUNT)) * variances
    maxima = ChiSquareStatistics("subset", terms.max(axis=2), comparison_count=TERM_COUNT)
    scores = maxima.calibrate_to_null(maxima.estimate_null_parameters()).compute_scores()
    assert (
        np.mean(scores > stats.chi2.isf(TAIL_PROBABILITY, 1)) <= MAX_TAIL_RATIO * TAIL_PROBABILITY
    )
