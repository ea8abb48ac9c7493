"""Ties and volatility clustering give a feature no advantage over the null samples."""

import numpy as np
import pytest

from nbboruta.methods.null_samplers.temporal import TimeSeriesSampler
from nbboruta.methods.permutation_test.step_down import PooledNull


def test_tied_null_score_counts_as_an_exceedance():
    null_scores = np.repeat([0.0, 9.0], [70, 29])[None]  # a rare flag has few possible scores
    p_values = PooledNull(np.array([0.0, 9.0])).add_shadows(null_scores).p_values
    assert p_values.tolist() == pytest.approx([1, 0.3])


def test_block_resampling_preserves_volatility_clustering():
    rng, time = np.random.default_rng(0), np.arange(2000)
    values = rng.normal(size=2000) * np.where(time // 10 % 2, 3, 0.3)
    sampler = TimeSeriesSampler(values.astype(np.float32)[:, None], time, np.zeros(2000, int))
    samples = sampler.sample_permutations(rng, 5)(slice(None))[:, 0]
    for magnitudes in np.abs(samples).T:
        assert np.corrcoef(magnitudes[1:], magnitudes[:-1])[0, 1] > 0.2
