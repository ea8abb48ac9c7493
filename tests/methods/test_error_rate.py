"""The default rule's error rate, end to end."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_tables import make_signal_table

from nbboruta import InputError, select


def make_mostly_relevant_table(seed, noise_count):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=300)
    relevant = pd.DataFrame(factor[:, None] + rng.normal(size=(300, 60))).add_prefix("relevant")
    noise = pd.DataFrame(rng.normal(size=(300, noise_count))).add_prefix("noise")
    return relevant.join(noise), factor + rng.normal(size=300)


@pytest.mark.slow
@pytest.mark.parametrize("noise_count", [1, 5])
def test_added_noise_keeps_the_error_rate_when_most_columns_are_relevant(noise_count):
    # A threshold that counted only the discoveries would give a rate of 0.6 or more.
    run_count, error_count = 15, 0
    for seed in range(run_count):
        result = select(*make_mostly_relevant_table(seed, noise_count))
        assert len(result.confirmed) >= 60
        assert result.table.p_value[result.confirmed].max() <= 0.05
        error_count += any(label.startswith("noise") for label in result.confirmed)
    assert error_count <= stats.binom.ppf(0.999, run_count, 0.05)


def test_error_rate_bounds_the_p_values_and_orders_the_selections():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 60))
    y = X @ np.linspace(0, 0.2, 60) + rng.normal(size=1000)
    confirmed_counts = []
    for error_rate in (0.001, 0.05, 0.5):
        result = select(X, y, error_rate=error_rate)
        assert result.table.p_value[result.confirmed].max() <= error_rate
        confirmed_counts.append(len(result.confirmed))
    assert 0 < confirmed_counts[0] < confirmed_counts[1] < confirmed_counts[2]


@pytest.mark.slow
def test_confirmed_count_is_stable_across_seeds_on_a_small_wide_table():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.normal(size=(60, 400)) + np.repeat(rng.normal(size=(60, 20)), 20, axis=1)
    X[:, :200] += y[:, None] * rng.uniform(0.5, 1.8, 200)
    confirmed_counts = [len(select(X, y, random_state=seed).confirmed) for seed in range(5)]
    assert 10 <= min(confirmed_counts) <= max(confirmed_counts) <= 1.5 * min(confirmed_counts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error_rate": 0}, "error_rate takes"),
        ({"fdr": 0.1}, "error_rate or fdr"),
        ({"percentile": 90}, "error_rate or percentile"),
        ({"model": "lightgbm"}, "got model='lightgbm'"),
        ({"method": "lasso"}, "cannot use error_rate"),
    ],
)
def test_error_rate_raises_with_incompatible_options(options, message):
    with pytest.raises(InputError, match=message):
        select(make_signal_table(), "y", **{"error_rate": 0.01} | options)
