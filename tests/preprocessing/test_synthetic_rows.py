"""Detection of rows that oversampling has interpolated."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from synthetic_tables import make_signal_table

from nbboruta import InputError
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.pipeline import prepare_dataset

pytestmark = pytest.mark.filterwarnings("error")


def make_oversampled_table(seed, noise_count=6, minority_fraction=0.05, size_ratio=1.0):
    """Apply SMOTE: interpolate between minority rows and their five nearest neighbors."""
    rng = np.random.default_rng(seed)
    frame = make_signal_table(seed, row_count=1000, noise_count=noise_count, task="regression")
    frame["y"] = np.where(frame.y > frame.y.quantile(1 - minority_fraction), "rare", "usual")
    minority = frame[frame.y == "rare"].drop(columns="y")
    points = minority.to_numpy()
    synthetic_count = int(size_ratio * (len(frame) - len(minority))) - len(minority)
    starts = rng.integers(len(minority), size=synthetic_count)
    ends = KDTree(points).query(points, 6)[1][starts, rng.integers(1, 6, synthetic_count)]
    synthetic = points[starts] + rng.random((synthetic_count, 1)) * (points[ends] - points[starts])
    return pd.concat([frame, pd.DataFrame(synthetic, columns=minority.columns).assign(y="rare")])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "make_table",
    [
        make_oversampled_table,
        lambda seed: make_oversampled_table(seed, noise_count=1),
        lambda seed: make_oversampled_table(seed, noise_count=200),
        lambda seed: make_oversampled_table(seed, minority_fraction=0.3),
        lambda seed: make_oversampled_table(seed, size_ratio=0.2),
        lambda seed: make_oversampled_table(seed).round(5).sample(frac=0.8, random_state=seed),
        lambda seed: (
            make_oversampled_table(seed)
            .astype({"a": "float32"})
            .assign(kind="x", copy=lambda table: table.b)
        ),
    ],
)
def test_interpolated_rows_raise_input_error(make_table, seed):
    with pytest.raises(InputError, match=r"class 'rare'.*oversampling"):
        prepare_dataset(make_table(seed), "y", resolve_options({}))


def test_rows_independent_disables_the_check():
    table = make_oversampled_table(0)
    options = resolve_options({"rows": "independent"})
    assert prepare_dataset(table, "y", options).problem.n_rows == len(table)


def test_flags_prorated_in_one_class_are_accepted():
    table, rng = make_signal_table(), np.random.default_rng(0)
    exposure = np.where(table.y, rng.random(len(table)), 1)
    table = table.assign(**{label: exposure * (table[label] > 0) for label in ("n0", "n1")})
    assert prepare_dataset(table, "y", resolve_options({})).problem.n_rows == len(table)


def test_columns_continuous_in_one_class_are_accepted():
    frame = make_signal_table()
    for label in ("n0", "n1", "n2"):
        frame[label] = frame[label].abs() * frame.y
    for label in ("n3", "n4", "n5"):
        frame[label] = np.tanh(frame[label]).where(frame.y == 1, np.sign(frame[label]))
    assert prepare_dataset(frame, "y", resolve_options({})).problem.n_rows == 400


def iter_measured_tables():
    rng = np.random.default_rng(0)
    line, steps = rng.normal(size=(1000, 1)), np.arange(1000)[:, None]
    yield np.array(list(itertools.product(np.linspace(0, 1, 10), repeat=3)))
    yield steps * np.sqrt([2, 3, 5, 7]) % 1
    yield line
    yield line * [1, 2, -3, 0.5]
    yield np.where(line > 0, line * [1, 2, 3], rng.normal(size=(1000, 3)))
    yield np.sin(steps / [150, 230, 370])
    yield rng.normal(size=(1000, 3)).cumsum(axis=0)
    yield rng.normal(size=(1000, 3)).round(2)
    yield rng.standard_cauchy((1000, 4)) ** 3
    yield rng.poisson(2, (1000, 5)).astype(float)
    yield np.repeat(rng.normal(size=(50, 4)), 20, axis=0) + 1e-6 * rng.normal(size=(1000, 4))


@pytest.mark.parametrize("table", list(iter_measured_tables()))
def test_measured_rows_are_accepted(table):
    for y in (table[:, 0] > np.median(table[:, 0]), np.random.default_rng(1).random(1000) < 0.2):
        assert prepare_dataset(table, y, resolve_options({})).problem.n_rows == 1000
