"""`given` removes confounders that act through steps and interactions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nbboruta import select

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 1000
RUN_COUNT = 6
MAX_FALSE_POSITIVE_RUNS = stats.binom.ppf(0.995, RUN_COUNT, 0.05)
MIN_DETECTED_RUNS = stats.binom.ppf(0.005, RUN_COUNT, 0.9)

CONFOUNDERS = {
    "step": lambda given: 2.0 * (given.a > 0.3),
    "product_of_steps": lambda given: 2.0 * ((given.a > 0.3) ^ (given.b > -0.2)),
    "triple_product": lambda given: given.a * given.b * given.c,
    "step_by_level": lambda given: 2.0 * ((given.a > 0.3) ^ given.site.isin([0, 3])),
    "category_cells": lambda given: 2.0 * ((given.site.cat.codes + given.plan.cat.codes) % 2),
}
TARGET_FORMULAS = {
    "with_main_effects": lambda feature, confounder: feature + confounder + feature * confounder,
    "product_only": lambda feature, confounder: feature * confounder,
}


def assert_only_real_feature_is_confirmed(get_confounder, get_signal, is_classification):
    false_positive_runs = detected_runs = 0
    for rng in np.random.default_rng(0).spawn(RUN_COUNT):
        given = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=["a", "b", "c"])
        for name, level_count in (("site", 6), ("plan", 20)):
            given[name] = pd.Categorical(rng.integers(level_count, size=ROW_COUNT))
        confounder = get_confounder(given).to_numpy()
        proxies = pd.DataFrame(confounder[:, None] + 0.5 * rng.normal(size=(ROW_COUNT, 5)))
        real, noise = rng.normal(size=(2, ROW_COUNT))
        target = get_signal(real, confounder - confounder.mean()) + noise
        frame = given.join(proxies.add_prefix("proxy")).assign(real=real)
        result = select(frame, target > 0 if is_classification else target, given=list(given))
        false_positive_runs += bool(set(result.confirmed) - {"real"})
        detected_runs += "real" in result.confirmed
    assert false_positive_runs <= MAX_FALSE_POSITIVE_RUNS
    assert detected_runs >= MIN_DETECTED_RUNS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_classification"),
    [
        ("step", True),
        ("product_of_steps", False),
        ("triple_product", True),
        ("step_by_level", True),
        ("category_cells", False),
    ],
)
def test_proxies_of_a_confounder_are_rejected(name, is_classification):
    assert_only_real_feature_is_confirmed(
        CONFOUNDERS[name], lambda real, confounder: 0.6 * real + 1.5 * confounder, is_classification
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_classification"), [("with_main_effects", True), ("product_only", False)]
)
def test_proxy_does_not_replace_a_given_column_in_an_interaction(name, is_classification):
    assert_only_real_feature_is_confirmed(
        lambda given: given.b, TARGET_FORMULAS[name], is_classification
    )


@pytest.mark.slow
def test_function_of_a_given_column_does_not_raise_the_threshold(public_table):
    table = public_table("wagepan")  # `expersq` is the square of `exper`
    options = {"groups": "nr", "time": "year", "given": ["educ", "exper"]}
    for seed in range(3):
        confirmed = select(table, "lwage", random_state=seed, **options).confirmed
        assert {"hours", "union"} <= set(confirmed)
        assert "expersq" not in confirmed


def test_reason_names_the_given_factor_of_an_interaction():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)), columns=["a", "b", "c", "d"])
    result = select(frame, frame.b * frame.c + rng.normal(size=ROW_COUNT) > 0, given=["d", "b"])
    assert result.table.evidence["c"] == "interaction"
    assert "c and b" in result.table.reason["c"]
