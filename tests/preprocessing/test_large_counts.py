"""`counts` whose total is above the limit are expanded to a random sample of the observations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from nbboruta import select
from nbboruta.preprocessing import observation_sampling

SAMPLE_SIZE = 1000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(observation_sampling, "MAX_OBSERVATIONS", SAMPLE_SIZE)


def make_frequency_table(intercept, slope, seed=0):
    """Return the cells of 10**10 observations. `y` depends on `a` alone."""
    table = pd.DataFrame(product((0, 1), repeat=5), columns=[*"abcd", "y"])
    probabilities = special.expit((2 * table.y - 1) * (intercept + slope * table.a)) / 16
    return table.assign(n=np.random.default_rng(seed).multinomial(10**10, probabilities))


@pytest.mark.parametrize("options", [{}, {"method": "chi2", "k": 1}])
def test_memory_follows_the_sample_size(options):
    result = select(make_frequency_table(0, 1), "y", counts="n", **options)
    assert "a" in result.confirmed
    assert result.dataset.problem.n_rows < 1.2 * SAMPLE_SIZE
    assert "sampled_counts" in {diagnostic.code for diagnostic in result.diagnostics}


def test_rare_class_is_oversampled_and_weighted():
    table = make_frequency_table(-16, 2)
    result = select(table, "y", counts="n")
    problem = result.dataset.problem
    assert "a" in result.confirmed
    expected_rate = np.average(table.y, weights=table.n)
    assert np.average(problem.y, weights=problem.weights) == pytest.approx(expected_rate, rel=0.4)


@pytest.mark.parametrize("intercept", [0, -12])
def test_error_rate_holds_for_a_sample(intercept, monkeypatch):
    run_count, error_count = 20, 0
    for seed in range(run_count):
        monkeypatch.setattr(observation_sampling, "_SAMPLE_SEED", seed)
        table = make_frequency_table(intercept, 0, seed)
        error_count += bool(select(table, "y", counts="n").confirmed)
    assert error_count <= stats.binom.isf(0.001, run_count, 0.05)
