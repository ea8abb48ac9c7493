from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from synthetic_tables import make_signal_table

from nbboruta import InputError, load, select
from nbboruta.options.methods import METHODS
from nbboruta.results import sizing

pytestmark = pytest.mark.filterwarnings("error")
STORED_DIRECTORY = Path(__file__).parents[1] / "results" / "stored" / "keep_and_drop"
WRAPPERS = ["forward", "backward", "rfe"]
K_METHODS = ["boruta", "f-test", "mutual-info", "tree-importance", *WRAPPERS]


def make_table():
    """`y` depends on `a` and `b`. `a_copy` is `a` with noise, and `name` is skipped."""
    table = make_signal_table(row_count=300, noise_count=3, task="regression")
    noise = np.random.default_rng(1).normal(size=len(table))
    return table.assign(
        a_copy=table.a + 0.2 * noise, name=[f"row {index}" for index in table.index]
    )


def run_method(method, **options):
    model_options = {"model": Ridge()} if method in WRAPPERS else {}
    cv_options = {"cv": 2} if METHODS[method].has_option("cv") else {}
    return select(make_table(), "y", method=method, **model_options, **cv_options, **options)


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].has_option("k")])
@pytest.mark.parametrize("keep", [["n0"], ["name"], ["n0", "n1", "name"]])
def test_keep_counts_towards_k(method, keep):
    table = make_table().assign(y=lambda frame: frame.y > 0)
    table = table.assign(**table.select_dtypes(float).add(10))  # chi2 needs values >= 0
    model_options = {"model": "extra-trees"} if method == "tree-importance" else {}
    cv_options = {"cv": 2} if METHODS[method].has_option("cv") else {}
    selected = select(
        table, "y", method=method, keep=keep, k=2, **model_options, **cv_options
    ).selected
    assert set(keep) <= set(selected)
    assert len(selected) == max(2, len(keep))


@pytest.mark.parametrize("method", K_METHODS)
def test_drop_applies_before_k(method):
    result = run_method(method, drop=["a"], k=2)
    assert result.selected == ["b", "a_copy"]
    assert result.plot("importance").axes


@pytest.mark.parametrize("method", ["lasso", "correlation", "tree-importance", *WRAPPERS])
def test_dropped_column_does_not_mask_its_copy(method):
    assert {"b", "a_copy"} <= set(run_method(method, drop=["a"]).selected)


@pytest.mark.parametrize("method", ["boruta", *WRAPPERS])
def test_kept_column_is_in_every_fit(method):
    assert run_method(method, keep=["a_copy"], k=2).selected == ["b", "a_copy"]


def test_correlation_prefers_kept_columns():
    assert run_method("correlation", keep=["a_copy"]).rejected == ["a"]
    assert run_method("correlation", keep=["a", "a_copy"]).rejected == []


@pytest.mark.parametrize("method", ["boruta", "f-test", "lasso", "forward"])
def test_dropping_every_column_selects_nothing(method):
    assert run_method(method, drop=list(make_table().drop(columns="y"))).selected == []


def test_column_error_names_the_column_after_drop():
    table = make_signal_table().abs()
    table[["a", "n1", "n4"]] *= -1
    with pytest.raises(InputError, match="negative values in 'n1'\\."):
        select(table, "y", method="chi2", drop=["a", "n4"])


@pytest.mark.parametrize("method", WRAPPERS)
def test_resume_respects_keep_and_drop(method):
    options = {"keep": ["n1"], "drop": ["a"], "k": 3}
    result = run_method(method, max_seconds=1e-9, **options)
    for _ in range(9):
        result = result if result.status == "finished" else result.resume()
    assert result.selected == ["b", "n1", "a_copy"]


@pytest.mark.parametrize("has_rows", [True, False])
@pytest.mark.parametrize("constraints", [{"drop": ["a"]}, {"keep": ["a_copy"]}])
def test_keep_and_drop_apply_before_prune(constraints, has_rows):
    assert run_method("boruta", prune=0.9, **constraints).selected == ["b", "a_copy"]
    result = run_method("boruta", prune=0.9)
    result = result if has_rows else result.copy_without_rows()
    assert result.choose(**constraints).selected == ["b", "a_copy"]


@pytest.mark.parametrize("method", ["boruta", "f-test", "lasso", "correlation", "forward"])
@pytest.mark.parametrize("constraints", [{"drop": ["a"]}, {"keep": ["n0"], "drop": ["b"]}])
def test_choose_equals_select_with_the_same_options(method, constraints):
    k_options = {"k": 2} if METHODS[method].has_option("k") else {}
    result = run_method(method, **k_options).choose(**constraints)
    assert result.selected == run_method(method, **k_options, **constraints).selected
    assert result.status == "finished"


@pytest.mark.parametrize("method", ["boruta", "powershap", "f-test", "lasso", "forward"])
def test_top_counts_keep_and_refills_drop(method, tmp_path):
    result = run_method(method, keep=["n0"]).top(2)
    result.save(tmp_path / "result.json")
    [top_label] = set(result.selected) - {"n0"}
    for source in (result, load(tmp_path / "result.json")):
        selected = source.choose(drop=[top_label]).selected
        assert len(selected) == 2
        assert "n0" in selected
        assert top_label not in selected


def test_result_without_rows_refills_k():
    result = run_method("f-test", k=2).copy_without_rows()
    assert result.choose(drop=["a"]).selected == ["b", "a_copy"]


def test_choose_rejects_column_in_both_keep_and_drop():
    with pytest.raises(InputError, match="keep and drop both name 'a'"):
        run_method("f-test").choose(keep=["a"], drop=["a"])


@pytest.mark.parametrize(
    ("method", "options"),
    [("boruta", {}), ("boruta", {"prune": 0.9}), ("f-test", {}), ("lasso", {})],
)
def test_select_exactly_gives_reproducible_options(method, options):
    exact = sizing.select_exactly(run_method(method, **options), ["b", "n1"])
    constraints = {name: getattr(exact.settings, name) for name in ("keep", "drop", "k")}
    assert run_method(method, **options, **constraints).selected == ["b", "n1"]


@pytest.mark.parametrize("options", [{"prune": 0.9}, {"method": "correlation"}])
@pytest.mark.parametrize("level_count", [None, 2, 5])
def test_redundancy_uses_pairwise_complete_rows(options, level_count):
    table = make_signal_table(row_count=600, noise_count=1, task="regression")
    if level_count:
        table["a"] = pd.qcut(table.a, level_count, labels=list("pqrst")[:level_count]).astype(str)
    table["a_partial"] = table.a.mask(np.random.default_rng(1).random(len(table)) < 0.4)
    assert {"a", "a_partial"} & set(select(table, "y", **options).selected) == {"a"}


def test_two_shared_rows_do_not_make_columns_redundant():
    table = make_signal_table(noise_count=0)
    table = table.assign(a=table.a.where(table.index < 201), b=table.b.where(table.index > 198))
    assert select(table, "y", method="correlation").selected == ["a", "b"]


@pytest.mark.parametrize(("name", "expected"), [("top", ["n0", "c"]), ("prune", ["b"])])
def test_format_3_file_keeps_its_selection(name, expected):
    assert load(STORED_DIRECTORY / f"{name}.json").selected == expected
