"""Parquet, Arrow, polars lazy and Dask tables give the answer of the same table in pandas."""

import os
import pickle
import sys
import threading
from contextlib import closing

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression

from nbboruta import InputError, Selector, compare, evaluate, panel, select
from nbboruta.data.problem import Problem
from nbboruta.datasets import customers
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.sources import loading
from nbboruta.runtime import limits
from nbboruta.runtime.cancellation import RunCancelledError

READERS = {
    "path": lambda path: path,
    "polars": pl.scan_parquet,
    "arrow": pq.read_table,
    "dask": lambda path: dd.read_parquet(path, split_row_groups=True),
}
COLLECTORS = {
    pd.DataFrame: lambda table: table,
    pl.LazyFrame: lambda table: table.collect().to_pandas(),
    pa.Table: lambda table: table.to_pandas(),
    dd.DataFrame: lambda table: table.compute().reset_index(drop=True),
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "customers.parquet"
    customers(600).to_parquet(path, row_group_size=200)
    return path


@pytest.fixture
def small_blocks(monkeypatch):
    """Read a small table as a large one is read: in many blocks, through a spill file."""
    monkeypatch.setattr(loading, "MAX_RESIDENT_BYTES", 0)
    monkeypatch.setattr(loading, "CELLS_PER_BLOCK", 2000)


def assert_same_answer(result, expected):
    pd.testing.assert_frame_equal(result.table, expected.table)
    assert result.notes == expected.notes
    np.testing.assert_array_equal(result.y, expected.y)


@pytest.mark.parametrize("is_spilled", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_source_matches_pandas(reader, is_spilled, path, request):
    if is_spilled:
        request.getfixturevalue("small_blocks")
    source, expected = READERS[reader](path), select(pd.read_parquet(path), "churn")
    result = select(source, "churn")
    assert_same_answer(result, expected)
    for table in (result.data, result.transform(source)):
        assert type(table) is (pd.DataFrame if reader == "path" else type(source))
        collected = COLLECTORS[type(table)](table)
        pd.testing.assert_frame_equal(collected, expected.data, check_dtype=False)
    for encoded in (result.X, result.transform(source, encoded=True)):
        pd.testing.assert_frame_equal(encoded.reset_index(drop=True), expected.X)


@pytest.mark.parametrize("reader", READERS)
def test_blocks_with_different_dtypes_and_levels_are_joined(reader, tmp_path, small_blocks):
    rng = np.random.default_rng(0)
    rows = np.arange(3000)
    counts, levels = rng.integers(5, size=3000), rng.integers(2, size=3000) + rows // 1000
    table = pa.table(
        {
            "count": pa.array(counts, mask=(rows > 2000) & (rows % 9 == 0)),
            "flag": pa.array(counts > 2, mask=(rows > 1000) & (rows % 7 == 0)),
            "level": pa.array(np.array(list("abcd"))[levels]).dictionary_encode(),
            "y": counts + levels + rng.normal(size=3000),
        }
    )
    pq.write_table(table, path := tmp_path / "table.parquet", row_group_size=1000)
    assert_same_answer(select(READERS[reader](path), "y"), select(table.to_pandas(), "y"))


def test_parquet_keeps_pandas_index_and_labels(tmp_path, small_blocks):
    frame = customers(600).set_axis(pd.Index(np.arange(600)[::-1] * 2, name="key"))
    target_label = list(frame.columns).index("churn")
    frame.columns = range(frame.shape[1])
    frame.to_parquet(path := tmp_path / "table.parquet")
    result, expected = select(str(path), target_label), select(frame, target_label)
    pd.testing.assert_frame_equal(result.data, expected.data)
    pd.testing.assert_series_equal(result.y, expected.y)


def test_partitioned_directory_includes_partition_column(tmp_path):
    customers(600).to_parquet(tmp_path, partition_cols=["contract"])
    result = select(tmp_path, "churn")
    assert "contract" in result.confirmed
    assert_same_answer(result, select(pd.read_parquet(tmp_path), "churn"))


def test_evaluate_and_compare_accept_lazy_frame(path, small_blocks):
    source, frame = pl.scan_parquet(path), pd.read_parquet(path)
    expected = evaluate(frame, "churn", cv=2)
    pd.testing.assert_frame_equal(evaluate(source, "churn", cv=2).folds, expected.folds)
    comparison = compare(source, "churn", ["boruta", "f-test"], k=3)
    assert comparison.data(2).collect().columns == [*comparison.selected(2), "churn"]


def test_unpickled_result_needs_no_file(path, small_blocks):
    result = select(path, "churn")
    expected, stored = result.data, pickle.dumps(result)
    path.unlink()
    pd.testing.assert_frame_equal(pickle.loads(stored).data, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="measures Linux's resident set")
def test_reading_spilled_columns_keeps_them_out_of_resident_set(monkeypatch):
    monkeypatch.setattr(loading, "MAX_RESIDENT_BYTES", 0)
    values = np.random.default_rng(0).random(250_000)
    table = pa.table({f"x{index}": values for index in range(50)})
    frame = loading.load_table(table, []).frame
    columns = tuple(column.to_numpy() for _, column in frame.items())
    problem = Problem(columns, np.arange(0, len(values), 100), np.zeros(50, int))
    initial_bytes = psutil.Process().memory_info().shared
    np.testing.assert_array_equal(problem.stack_columns(), np.tile(values[::100], (50, 1)))
    assert psutil.Process().memory_info().shared - initial_bytes < table.nbytes / 4


def test_reading_reports_progress_and_stops_when_cancelled(path, small_blocks):
    stop, messages = threading.Event(), []

    def stop_after_first_block(message):
        messages.append(message)
        if "%" in message:
            stop.set()

    with pytest.raises(RunCancelledError):
        loading.load_table(path, [resolve_options({})], stop, stop_after_first_block)
    assert len(messages) == 2


@pytest.mark.parametrize("reader", ["path", "polars", "dask"])
def test_damaged_page_raises_input_error(reader, path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 500 + content[504:])
    with pytest.raises(InputError, match="cannot be read"):
        select(READERS[reader](path), "churn")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n" * 9, b"PAR1" + bytes(50)])
def test_file_without_footer_raises_input_error(content, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"customers\.parquet' cannot be read"):
        select(path, "churn")


@pytest.mark.parametrize("name", ["table.csv", "table.CSV.gz"])
def test_csv_path_error_names_pandas_reader(name, tmp_path):
    pd.DataFrame({"churn": [0, 1]}).to_csv(tmp_path / name)
    with pytest.raises(InputError, match=r"pd\.read_csv"):
        select(tmp_path / name, "churn")


def test_missing_path_and_empty_directory_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        select(tmp_path / "absent.parquet", "churn")
    with pytest.raises(InputError, match="contains no Parquet file"):
        select(tmp_path, "churn")


def test_missing_pyarrow_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pyarrow.*nbboruta\[parquet\]"):
        select(path, "churn")


@pytest.mark.parametrize("change", [os.unlink, lambda path: customers(500).to_parquet(path)])
def test_file_changed_after_selection_raises_input_error(change, path):
    result = select(path, "churn")
    change(path)
    with pytest.raises(InputError, match="changed between two reads"):
        _ = result.data
    assert len(result.X) == 600


def test_file_changed_between_blocks_raises_input_error(path, small_blocks):
    def rewrite_after_block(message):
        if "%" in message:
            customers(600)[::-1].to_parquet(path)

    with pytest.raises(InputError, match="changed between two reads"):
        loading.load_table(path, [], None, rewrite_after_block)


@pytest.mark.parametrize("row_count", [500, 700])
def test_lazy_frame_whose_row_count_changes_raises_input_error(row_count, path):
    customers(600).to_csv(csv_path := path.with_suffix(".csv"))

    def rewrite_before_first_block(message):
        if "%" not in message:
            customers(row_count).to_csv(csv_path)

    with pytest.raises(InputError, match="changed between two reads"):
        loading.load_table(pl.scan_csv(csv_path), [], None, rewrite_before_first_block)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lasso"},
        {"method": "rfe"},
        {"method": "correlation"},
        {"method": "powershap", "model": LogisticRegression()},
        {"method": "boruta", "model": LogisticRegression()},
        {"method": "boruta", "rule": "classic"},
    ],
)
def test_method_without_enough_memory_is_refused_before_reading(options, path, monkeypatch):
    pd.DataFrame(np.eye(100)).add_prefix("x").to_parquet(path)
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(500) + content[504:])  # a read would fail
    monkeypatch.setattr(limits, "get_free_bytes", lambda: 50_000)
    with pytest.raises(InputError, match=f"The method '{options['method']}' needs about"):
        select(path, "x0", **options)


def test_long_text_is_refused_after_its_first_block(small_blocks, monkeypatch):
    monkeypatch.setattr(limits, "get_free_bytes", lambda: 2_000_000)
    table = pl.LazyFrame({"text": ["x" * 1000] * 5000, "y": range(5000)})
    with pytest.raises(InputError, match="rest of the columns that are not plain numbers"):
        loading.load_table(table, [])


@pytest.mark.parametrize("reader", ["path", "polars", "dask"])
def test_excluded_column_is_not_read_unless_it_has_a_role(reader, path, small_blocks):
    frame = customers(600).assign(weight=np.arange(600) % 3 + 1.0)
    frame.insert(0, "damaged", np.random.default_rng(0).random(600))
    frame.to_parquet(path)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 500 + content[504:])
    options = {"exclude": ["damaged", "weight", "churn"], "weights": "weight"}
    result = select(READERS[reader](path), "churn", **options)
    assert_same_answer(result, select(frame, "churn", **options))


def test_parquet_labels_with_dots_are_not_nested_fields(path):
    frame = customers(600).add_prefix(".a.")
    frame.to_parquet(path)
    assert_same_answer(select(path, ".a.churn"), select(frame, ".a.churn"))


@pytest.mark.parametrize("reader", READERS)
def test_selector_returns_type_of_source(reader, tmp_path):
    X = customers(600)
    y = X.pop("churn")
    X.to_parquet(path := tmp_path / "features.parquet")
    source = READERS[reader](path)
    reduced = Selector().fit(source, y).transform(source)
    assert type(reduced) is (pd.DataFrame if reader == "path" else type(source))
    expected = Selector().fit_transform(X, y)
    pd.testing.assert_frame_equal(COLLECTORS[type(reduced)](reduced), expected, check_dtype=False)


@pytest.mark.parametrize("reader", READERS)
def test_magic_and_panel_accept_source(reader, path, shell):
    source, expected = READERS[reader](path), select(path, "churn")
    shell.push({"source": source})
    shell.run_cell("%boruta source --target churn --progress off --out reduced").raise_error()
    reduced = shell.user_ns["reduced"]
    assert list(COLLECTORS[type(reduced)](reduced)) == list(expected.data)

    with closing(panel(source, "churn", background=False)) as control_panel:
        control_panel.run()
        assert control_panel.result.selected == expected.selected
        assert type(control_panel.result.data) is type(reduced)
