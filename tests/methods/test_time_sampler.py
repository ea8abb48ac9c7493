"""Power and error rate under `time` for step-like and other persistent targets."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from nbboruta import select

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 1500
NULL_RUN_COUNT = 12
POWER_RUN_COUNT = 6
MAX_FALSE_POSITIVE_RUNS = stats.binom.ppf(0.995, NULL_RUN_COUNT, 0.05)
MIN_DETECTED_RUNS = stats.binom.ppf(0.02, POWER_RUN_COUNT, 0.95)


def make_regimes(rng, column_count):
    return (rng.random((ROW_COUNT, column_count)) < 0.02).cumsum(axis=0) % 2


def make_autoregressive(rng, column_count, coefficient=0.98):
    return signal.lfilter([1], [1, -coefficient], rng.normal(size=(ROW_COUNT, column_count)), 0)


def make_noisy_driver(rng):
    regime = make_regimes(rng, 1)[:, 0]
    return regime + rng.normal(size=ROW_COUNT), regime


def make_lagging_driver(rng):
    regime = make_regimes(rng, 1)[:, 0]
    return signal.lfilter([0.2], [1, -0.8], regime) + 0.2 * rng.normal(size=ROW_COUNT), regime


def make_level_shifts(rng):
    level = rng.normal(size=ROW_COUNT)[(rng.random(ROW_COUNT) < 0.025).cumsum()]
    return level + 0.5 * rng.normal(size=ROW_COUNT), level + 0.1 * rng.normal(size=ROW_COUNT)


def make_shared_jumps(rng, column_count):
    jumps, noise = rng.normal(size=(2, ROW_COUNT, column_count))
    return (jumps * (rng.random((ROW_COUNT, 1)) < 0.02)).cumsum(axis=0) + 0.05 * noise


def make_shared_volatility(rng, column_count):
    volatility = np.exp(0.3 * make_autoregressive(rng, 1, 0.95))
    return (volatility * rng.normal(size=(ROW_COUNT, column_count))).cumsum(axis=0)


def get_confirmed(features, target):
    frame = pd.DataFrame(features).add_prefix("x").assign(t=range(ROW_COUNT))
    return select(frame, target, time="t").confirmed


@pytest.mark.slow
@pytest.mark.parametrize("make_case", [make_noisy_driver, make_lagging_driver, make_level_shifts])
def test_driver_of_step_like_target_is_confirmed(make_case):
    detected_runs = 0
    for rng in np.random.default_rng(0).spawn(POWER_RUN_COUNT):
        driver, target = make_case(rng)
        features = np.column_stack([driver, make_regimes(rng, 3), make_autoregressive(rng, 3)])
        detected_runs += "x0" in get_confirmed(features, target)
    assert detected_runs >= MIN_DETECTED_RUNS


@pytest.mark.slow
@pytest.mark.parametrize("make_series", [make_regimes, make_shared_jumps, make_shared_volatility])
def test_unrelated_series_keep_error_rate(make_series):
    tables = [make_series(rng, 11) for rng in np.random.default_rng(0).spawn(NULL_RUN_COUNT)]
    false_positive_runs = sum(bool(get_confirmed(table[:, 1:], table[:, 0])) for table in tables)
    assert false_positive_runs <= MAX_FALSE_POSITIVE_RUNS


@pytest.mark.parametrize("day_count", [5, 9, 12, None])
def test_occupancy_light_is_confirmed(public_table, day_count):
    row_count = day_count and day_count * 24 * 60  # one row a minute; None is the whole table
    table = public_table("occupancy").drop(columns="part").iloc[:row_count]
    assert "Light" in select(table, "Occupancy", time="date").confirmed
