"""Effects by period, the `unstable_effect` warning, and `measure_drift`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import nbboruta
from nbboruta.options.validation import resolve_options
from nbboruta.results.stability.timeline import Timeline
from nbboruta.workflows.runner import build_dataset

ROW_COUNT = 3000
PROGRESS = np.linspace(0, 1, ROW_COUNT)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROW_COUNT) // 10, "D")


def make_changing_table(coefficients):
    a, b, noise = np.random.default_rng(0).normal(size=(3, ROW_COUNT))
    return pd.DataFrame({"a": a, "b": b, "day": DAYS, "y": a + coefficients * b + noise})


def detect_changes(table, target="y", **options):
    dataset = build_dataset(table, target, resolve_options({"time": "day", **options}))
    labels = dataset.schema.get_feature_labels()
    findings = Timeline(dataset, "day").detect_unstable_effects(range(len(labels)))
    return {labels[finding.feature_index]: finding.kind for finding in findings}


def get_unstable_labels(result):
    return [item.columns for item in result.diagnostics if item.code == "unstable_effect"]


@pytest.mark.parametrize(
    ("coefficients", "expected"),
    [
        (np.where(PROGRESS < 0.75, 1, -1), {"b": "reverses"}),
        (np.where(abs(PROGRESS - 0.5) < 0.1, -1, 1), {"b": "reverses"}),
        (np.where(PROGRESS < 0.7, 1, 0), {"b": "ends"}),
        (np.where(PROGRESS < 0.5, 0, 1), {}),
        (np.where(PROGRESS < 0.5, 1, 0.6), {}),
    ],
)
def test_change_kinds(coefficients, expected):
    assert detect_changes(make_changing_table(coefficients)) == expected


def test_change_is_detected_for_other_feature_and_target_types():
    table = make_changing_table(np.where(PROGRESS < 0.75, 2, -2))
    levels = pd.cut(table.b, [-9, -0.5, 0.5, 9], labels=False).map(dict(enumerate("qpr")))
    expected = {"b": "reverses"}
    assert detect_changes(table.assign(b=levels)) == expected
    assert detect_changes(table.assign(b=[[b, 0.0] for b in table.b])) == expected
    assert detect_changes(table.assign(y=pd.qcut(table.y, 3, labels=list("lmh")))) == expected
    assert detect_changes(table.assign(y=np.exp(table.y)), event=table.a > -1) == expected
    assert detect_changes(table.assign(z=table.a.round()), ["z", "y"]) == expected


def make_stable_table(kind, rng):
    b, noise = rng.normal(size=(2, ROW_COUNT))
    season = np.sin(4 * np.pi * PROGRESS + rng.uniform(0, 2 * np.pi))
    if kind == "autocorrelated":
        b, noise = signal.lfilter([1], [1, -0.995], [b, noise])
        y = b + noise
    elif kind == "seasonal U shape":
        b = 2 * season + 0.3 * b
        y = b**2 + noise
    else:
        y = b + 3 * season + noise > 2
    return pd.DataFrame({"b": b, "day": DAYS, "y": y})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["autocorrelated", "seasonal U shape", "seasonal base rate"])
def test_false_alarm_rate(kind):
    tables = (make_stable_table(kind, np.random.default_rng(seed)) for seed in range(25))
    alarm_count = sum(bool(detect_changes(table)) for table in tables)
    assert alarm_count <= stats.binom.ppf(0.999, 25, 0.01)


def test_warning_follows_the_selection_and_survives_loading(tmp_path):
    table = make_changing_table(np.where(PROGRESS < 0.8, 1, -1))
    with pytest.warns(nbboruta.DataWarning, match="'b' reverses from about 2024-08-28"):
        result = nbboruta.select(table, "y", time="day")
    result.save(tmp_path / "result.json")
    assert get_unstable_labels(nbboruta.load(tmp_path / "result.json")) == [("b",)]
    assert get_unstable_labels(result.choose(drop=["b"])) == []


def test_assessment_has_effects_and_psi_by_period():
    table = make_changing_table(np.where(PROGRESS < 0.8, 1, -1))
    table["a"] += 2 * (PROGRESS > 0.9)
    stability = nbboruta.select(
        table, "y", time="day", method="lasso", penalty=0.01
    ).assess_stability()
    assert np.sign(stability.effects.loc["b"]).tolist() == [1] * 8 + [-1] * 2
    assert stability.psi.loc["a"].idxmax() == stability.psi.columns[-1]
    assert stability.table.max_psi["a"] > 0.25 > stability.table.max_psi["b"]
    assert stability._repr_html_().count("data:image/png") == 3


@pytest.fixture(scope="module")
def training_table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "price": rng.lognormal(size=2000),
            "flag": np.arange(2000) < 4,
            "rate": rng.choice([0.1, 0.3, 0.7], 2000).astype(np.float32),
            "plan": rng.choice(["basic", "plus", "max"], 2000),
            "y": rng.normal(size=2000),
        }
    )


@pytest.fixture(scope="module")
def loaded(training_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "result.json"
    nbboruta.select(training_table, "y", method="f-test", k=4).save(path)
    return nbboruta.load(path)


def test_training_rows_have_no_drift(loaded, training_table):
    widened = training_table.assign(rate=training_table.rate.astype(float).round(3))
    assert loaded.measure_drift(widened).psi.to_dict() == dict.fromkeys(loaded.selected, 0)


@pytest.mark.parametrize(
    ("label", "shift"),
    [
        ("price", lambda column: 3 * column),
        ("price", lambda column: column.mask(column.index % 3 == 0)),
        ("flag", lambda column: column.index % 2 == 0),
        ("rate", lambda column: column + 1),
        ("plan", lambda column: column.replace("plus", "new")),
    ],
)
def test_drift_is_attributed_to_the_shifted_column(loaded, training_table, label, shift):
    drift = loaded.measure_drift(training_table.assign(**{label: shift(training_table[label])}))
    assert drift.query("psi > 0.25 and p_value < 0.001").index.tolist() == [label]


def test_histograms_disclose_no_row(loaded, training_table):
    for [histogram] in loaded.histograms.values():
        assert all(count == 0 or count >= 10 for count in histogram.counts)
    assert set(loaded.histograms["price"][0].edges).isdisjoint(training_table.price)


def test_selector_result_measures_drift_of_arrays():
    X = np.random.default_rng(0).normal(size=(500, 3))
    result = nbboruta.Selector("f-test", k=2).fit(X, X[:, 0] + X[:, 2]).result_
    assert (result.measure_drift(X + np.array([0, 0, 1])).psi > 0.25).to_dict() == {0: 0, 2: 1}


def test_text_drifts_by_its_tokens():
    rng = np.random.default_rng(0)
    words = np.array([f"word{letter}{other}" for letter in "abcdef" for other in "ghijkl"])
    table = pd.DataFrame({"review": [" ".join(row) for row in rng.choice(words, (400, 12))]})
    result = nbboruta.select(table, table.review.str.contains("wordag"))
    assert result.measure_drift(table).psi["review"] == 0
    assert result.measure_drift(table + " wordag").psi["review"] > 0.25


def test_drift_errors_name_the_cause(loaded, training_table):
    with pytest.raises(nbboruta.InputError, match="earlier release"):
        replace(loaded, stored_histograms=None).measure_drift(training_table)
    with pytest.raises(nbboruta.InputError, match="no training histogram of 'price'"):
        replace(loaded, stored_histograms={}).measure_drift(training_table)
    with pytest.raises(nbboruta.InputError, match="lacks the selected 'plan'"):
        loaded.measure_drift(training_table.drop(columns="plan"))
    with pytest.raises(nbboruta.InputError, match="got 0 rows"):
        loaded.measure_drift(training_table.head(0))
    with pytest.raises(nbboruta.InputError, match="held numbers"):
        loaded.measure_drift(training_table.assign(price="high"))


def test_short_batch_is_compared_only_on_calendar_parts_that_it_covers():
    rng = np.random.default_rng(0)
    times = pd.date_range("2020-01-01", periods=4000, freq="7h")
    signal = 2.0 * (times.hour < 12) + np.isin(times.month, [6, 7, 8])
    table = pd.DataFrame({"at": times, "x": rng.normal(size=4000)})
    table["y"] = signal + table.x + rng.normal(size=4000)
    result = nbboruta.select(table[:3800], "y", time="at")
    assert "at_hour" in result.X
    batch = table[3800:]
    assert result.measure_drift(batch).psi["at"] < 0.1
    assert result.measure_drift(batch[batch["at"].dt.hour < 12]).psi["at"] > 1
