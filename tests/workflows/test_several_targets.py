"""Selection, subset search and evaluation for several targets."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from ipywidgets import Dropdown
from scipy import sparse, stats
from sklearn.ensemble import RandomForestRegressor
from synthetic_tables import get_codes

import nbboruta
from nbboruta import InputError
from nbboruta.frontends.control_panel.widget_factories import iter_descendants

TARGETS = ["price", "label", "kind"]
SIGNALS = ["shared", "for_price", "for_label", "for_kind"]


def make_table(row_count=500, seed=0):
    """`shared` affects `price` and `label`, and each other signal one target."""
    rng = np.random.default_rng(seed)
    names = ["shared", "for_price", "for_label", "for_kind", "noise0", "noise1"]
    X = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=names)
    errors = rng.normal(size=(3, row_count))
    return X.assign(
        price=1e6 * (X.shared + X.for_price + errors[0]),
        label=np.where(X.shared + X.for_label + errors[1] > 0, "yes", "no"),
        kind=np.digitize(2 * X.for_kind + errors[2], [-1, 1]),
    )


@pytest.fixture(scope="module")
def result():
    return nbboruta.select(make_table(), TARGETS)


def test_mixed_targets_are_attributed(result):
    assert result.confirmed == SIGNALS
    assert result.task == "multi-target"
    assert result.table.targets.map(set).to_dict() == {
        "shared": {"price", "label"},
        "for_price": {"price"},
        "for_label": {"label"},
        "for_kind": {"kind"},
        "noise0": set(),
        "noise1": set(),
    }
    assert result.table.reason["for_label"].startswith("Relevant to label. ")
    assert (result.table.effect[SIGNALS] > 0.3).all()
    assert list(result.data) == SIGNALS + TARGETS
    pd.testing.assert_frame_equal(result.y, make_table()[TARGETS])


def test_result_renders_and_survives_storage(result, tmp_path):
    for kind in ("importance", "effects", "correlation"):
        assert result.plot(kind).axes
    assert "for 3 targets" in result._repr_html_()
    result.save(tmp_path / "result.json")
    unpickled = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(unpickled.y, result.y)
    for restored in (nbboruta.load(tmp_path / "result.json"), unpickled):
        pd.testing.assert_frame_equal(restored.table, result.table)
        assert list(restored.transform(make_table(20, seed=1))) == SIGNALS + TARGETS


@pytest.mark.parametrize(
    ("convert", "names"),
    [
        (lambda Y: Y.sample(frac=1, random_state=0), ["first", "second"]),
        (lambda Y: pl.DataFrame(Y.to_dict("list")), ["first", "second"]),
        (lambda Y: Y.to_numpy(), ["y0", "y1"]),
        (lambda Y: Y.to_numpy().tolist(), ["y0", "y1"]),
        (lambda Y: sparse.csr_array(Y.to_numpy()), ["y0", "y1"]),
    ],
)
def test_target_containers(convert, names):
    table = make_table(200)
    Y = pd.DataFrame({"first": table.price > 0, "second": table.kind == 2}).astype(int)
    result = nbboruta.select(table.drop(columns=TARGETS), convert(Y))
    assert result.confirmed == ["shared", "for_price", "for_kind"]
    pd.testing.assert_frame_equal(result.y, Y.set_axis(names, axis=1))


def test_single_target_forms_keep_their_meaning():
    table = make_table(200)
    values = table.kind.tolist()  # every value is also a column label of the array
    assert nbboruta.select(table[SIGNALS].to_numpy(), values).y.tolist() == values
    assert nbboruta.select(table, ["price"]).task == "regression"
    assert nbboruta.select(table[SIGNALS], table[["price"]].to_numpy()).task == "regression"
    table.columns = pd.Index([*table.columns[:-1], ("price", "label")], tupleize_cols=False)
    assert nbboruta.select(table, ("price", "label")).task == "classification"


def test_targets_in_disjoint_rows_keep_every_row():
    table = make_table()
    table.loc[::2, "price"] = np.nan
    table.loc[1::2, "label"] = None
    table.loc[0, "label"] = None
    result = nbboruta.select(table, ["price", "label"], exclude="kind", k=3, cv=2)
    assert result.selected == result.confirmed == ["shared", "for_price", "for_label"]
    assert {"incomplete_targets", "missing_target"} <= get_codes(result)
    pd.testing.assert_frame_equal(result.y, table.loc[1:, ["price", "label"]])
    assert result.X.index.equals(result.y.index)


def test_constant_target_is_reported_and_ignored():
    table = make_table(200).drop(columns=["label", "kind"]).assign(never=0, always=1)
    result = nbboruta.select(table, ["never", "price"], compact=True, cv=2)
    assert result.selected == ["shared", "for_price"]
    assert "constant_targets" in get_codes(result)
    with pytest.raises(InputError, match="is constant"):
        nbboruta.select(table, ["never", "always"])


def test_interaction_names_its_target():
    table = make_table(1000).drop(columns=["label", "kind"])
    table["product"] = np.sign(table.noise0 * table.noise1) + make_table(1000, seed=1).noise0
    result = nbboruta.select(table, ["price", "product"])
    assert result.table.targets["noise0"] == ("product",)
    assert result.table.evidence["noise0"] == "interaction"
    assert "noise1" in result.table.reason["noise0"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"given": "shared"}, SIGNALS[1:]),
        ({"families": ["for_*"]}, SIGNALS),
        ({"groups": np.arange(500) // 5}, SIGNALS),
        ({"time": np.arange(500)}, SIGNALS),
        ({"weights": np.linspace(1, 2, 500)}, SIGNALS),
        ({"fdr": 0.01}, SIGNALS),
    ],
)
def test_options_combine_with_several_targets(options, expected):
    result = nbboruta.select(make_table(), TARGETS, **options)
    assert result.confirmed == expected
    assert result.table.targets["for_kind"][0] in TARGETS


def test_unrelated_targets_keep_the_error_rate():
    run_count, error_count = 20, 0  # 12 targets tested separately would give a rate of 0.46
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        X, Y = rng.normal(size=(80, 4)), rng.random((80, 12)) < 0.4
        error_count += bool(nbboruta.select(X, Y, random_state=seed).selected)
    assert error_count <= stats.binom.isf(0.005, run_count, 0.05)


@pytest.mark.parametrize("target_count", [3, 12])
def test_p_values_of_noise_allow_for_the_maximum_over_targets(target_count):
    rng, feature_count = np.random.default_rng(0), 150
    X, Y = rng.normal(size=(200, feature_count)), rng.normal(size=(200, target_count))
    small_count = (nbboruta.select(X, Y).table.p_value < 0.2).sum()
    assert small_count <= stats.binom.ppf(0.999, feature_count, 0.2)


def test_subset_search_weights_targets_equally():
    """The large units of `price` must not buy it a second column."""
    table = make_table().drop(columns=["label", "kind"])
    table["price"] += 2e6 * table.for_price
    table["small"] = 1e-6 * (table.for_kind + 0.5 * make_table(seed=1).noise0)
    result = nbboruta.select(table, ["price", "small"], k=2, cv=2)
    assert result.selected == ["for_price", "for_kind"]


def test_evaluation_scores_each_target_and_their_mean():
    evaluation = nbboruta.evaluate(make_table(300), TARGETS, cv=2)
    by_target = evaluation.by_target
    assert by_target.scoring.to_dict() == {"price": "R2", "label": "ROC AUC", "kind": "ROC AUC"}
    assert (by_target.score_selected > by_target.score_guessing + 0.2).all()
    assert evaluation.score_selected == pytest.approx(by_target.score_selected.mean())
    assert evaluation.score_all == pytest.approx(by_target.score_all.mean())
    assert "kind: ROC AUC" in repr(evaluation)
    assert pickle.loads(pickle.dumps(evaluation)).by_target.equals(by_target)


def test_evaluation_pools_small_folds_by_target():
    table = make_table(32)[["for_kind", "noise0"]]
    Y = pd.DataFrame({"up": table.for_kind, "down": -table.for_kind.where(table.index > 3)})
    evaluation = nbboruta.evaluate(table, Y, cv=8, method="variance", scoring="r2")
    assert "pooled_folds" in get_codes(evaluation)
    assert (evaluation.by_target.score_all > 0.5).all()


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (TARGETS, {"method": "lasso"}, "method='lasso' takes one target; got 3"),
        (TARGETS, {"rule": "classic"}, "rule='classic' takes one target"),
        (TARGETS, {"importance": "shap"}, "importance='shap' takes one target"),
        (TARGETS, {"model": RandomForestRegressor()}, "model=RandomForestRegressor takes one"),
        (["price", "kind"], {"event": "label"}, "survival target is one duration column"),
        (TARGETS, {"k": 2, "scoring": "accuracy"}, "scoring must be None for a mix"),
        (["price", "shared"], {"k": 2, "scoring": "neg_mean_squared_error"}, "their units"),
        (["price", "lable"], {}, "Did you mean 'label'"),
        (["price", "price"], {}, "'price' more than once"),
    ],
)
def test_unsupported_input_is_rejected(targets, options, message):
    with pytest.raises(InputError, match=message):
        nbboruta.select(make_table(60), targets, **options)


def test_selector_aligns_targets_by_position():
    table = make_table()
    Y = table[TARGETS].set_axis(table.index[::-1])
    selector = nbboruta.Selector().fit(table.drop(columns=TARGETS), Y)
    assert list(selector.get_feature_names_out()) == SIGNALS
    assert selector.result_.table.targets["for_label"] == ("label",)


def test_magic_takes_several_targets(shell):
    shell.push({"df": make_table()})
    reduced = shell.run_line_magic("boruta", "df --target price label kind --progress off")
    assert list(reduced) == SIGNALS + TARGETS


def test_panel_adds_and_removes_targets(shell):
    shell.push({"df": make_table(200)})
    panel = nbboruta.panel(shell.user_ns["df"], ["price", "label"])
    [picker] = [
        widget
        for widget in iter_descendants(panel)
        if isinstance(widget, Dropdown) and widget.description == "More targets"
    ]
    picker.label = "kind"
    panel.run()
    assert list(panel.wait().y) == TARGETS
    assert panel.cell == "%%boruta --target price label kind\ndf"
    picker.label = "(clear)"
    panel.run()
    assert panel.wait().y.name == "price"
    panel.close()


@pytest.mark.parametrize("sort_key", TARGETS)
def test_sorting_by_any_target_is_not_a_time_series(sort_key):
    result = nbboruta.select(make_table().sort_values(sort_key, ignore_index=True), TARGETS)
    assert result.confirmed == SIGNALS
    assert "inferred_time" not in get_codes(result)


def test_evaluation_of_concatenated_tables_with_different_targets():
    table = make_table().drop(columns="kind")
    table.loc[:249, "price"] = np.nan
    table.loc[250:, "label"] = None
    by_target = nbboruta.evaluate(table, ["price", "label"], cv=2).by_target
    assert (by_target.score_selected > by_target.score_guessing + 0.1).all()


def test_leak_of_one_target_is_reported():
    table = make_table().assign(copy=lambda frame: frame.price / 7)
    diagnostics = nbboruta.select(table, TARGETS).diagnostics
    assert [item.columns for item in diagnostics if item.code == "leak"] == [("copy",)]
