"""Table types, extreme shapes and memory limits."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import InputError, select
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.pipeline import prepare_dataset
from nbboruta.runtime import cgroups

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (make_signal_table().head(0), "no rows"),
        (make_signal_table()[["y"]], "no candidate column"),
        (make_signal_table()[["y"]].assign(same=1), "'same': constant"),
        (make_signal_table().head(6), "Too few rows"),
        ([1, 2, 3], "got list"),
    ],
)
def test_unusable_table_raises_input_error(frame, message):
    with pytest.raises(InputError, match=message):
        select(frame, "y")


def test_classic_rule_accepts_six_rows():
    frame = pd.DataFrame(
        {
            "age": [25, 32, 47, 51, 62, 38],
            "height": [182, 176, 174, 168, 181, 170],
            "income": [20, 32, 45, 55, 61, 39],
        }
    )
    result = select(frame, "income", rule="classic", max_rounds=8)
    assert result.table.hits["age"] > result.table.hits["height"]


def test_single_candidate_small_table_and_unusual_index_are_accepted():
    assert select(make_signal_table()[["a", "y"]], "y").confirmed == ["a"]
    assert (
        select(make_signal_table(row_count=40, task="regression"), "y").confirmed == SIGNAL_COLUMNS
    )
    for index in ([7] * 400, pd.MultiIndex.from_product([range(20), range(20)])):
        frame = make_signal_table().set_axis(index)
        result = select(frame, frame.y)
        assert result.data.equals(frame[[*SIGNAL_COLUMNS, "y"]])
        assert result.X.index.equals(frame.index)


def test_all_relevant_features_are_confirmed():
    assert len(select(*load_iris(return_X_y=True)).confirmed) == 4


def test_noise_table_gives_empty_selection():
    result = select(make_signal_table().drop(columns=SIGNAL_COLUMNS), "y")
    assert (result.selected, list(result.data), result.X.shape) == ([], ["y"], (400, 0))
    assert any("No column was confirmed" in note for note in result.notes)


def test_arrays_and_sparse_matrices_are_accepted():
    frame = make_signal_table()
    y = frame.pop("y").to_numpy()
    for table in (frame.to_numpy(), sparse.csr_matrix(frame), sparse.coo_array(frame.to_numpy())):
        result = select(table, y)
        assert result.confirmed == [0, 1]
        np.testing.assert_array_equal(result.transform(table), frame[SIGNAL_COLUMNS])


def test_polars_input_gives_polars_output():
    polars = pytest.importorskip("polars")
    frame = polars.from_pandas(make_signal_table()).with_columns(
        b=polars.when(polars.col("b") > 0).then(polars.lit("up")).otherwise(None),
        nested=polars.struct("n0", "n1"),
    )
    for target in ("y", frame["y"]):
        result = select(frame, target)
        assert result.data.equals(frame.select(*SIGNAL_COLUMNS, "y"))
        assert (result.skipped, len(result.y)) == (["nested"], 400)


def test_polars_int128_keeps_precision():
    polars = pytest.importorskip("polars")
    frame = make_signal_table()
    steps = (frame.a * 3).round().astype(int)
    large_integers = polars.Series(
        [None, *(10**30 + step for step in steps[1:])], dtype=polars.Int128
    )
    result = select(polars.from_pandas(frame).with_columns(a=large_integers), "y")
    assert result.confirmed == SIGNAL_COLUMNS
    assert (result.X.a - steps)[1:].nunique() == 1


def test_transform_matches_columns_by_label():
    frame = make_signal_table().assign(b=lambda table: np.where(table.b > 0, "up", "down"))
    result = select(frame, "y")
    new_rows = frame.drop(columns="y").iloc[:3, ::-1].assign(extra=1, b=["down", "new", None])
    assert result.transform(new_rows).equals(new_rows[["b", "a"]])
    encoded = result.transform(new_rows, encoded=True)
    assert encoded.dtypes.equals(result.X.dtypes)
    assert encoded.b.isna().tolist() == [False, True, True]
    with pytest.raises(InputError, match="lacks the selected 'a'"):
        result.transform(new_rows.drop(columns="a"))
    with pytest.raises(InputError, match="'a' held numbers"):
        result.transform(new_rows.assign(a="1,5"), encoded=True)


def test_sparse_matrix_too_large_to_densify_raises_input_error():
    with pytest.raises(InputError, match=r"needs about 400\.00 GB"):
        select(sparse.csr_array((10_000_000, 5_000)), np.arange(10_000_000) % 2, method="lasso")


def test_correlation_filter_accepts_a_million_rows():
    table = np.random.default_rng(0).random((1_000_000, 5), dtype="float32")
    assert len(select(table, method="correlation").selected) == 5


@pytest.mark.parametrize(
    ("cgroup_line", "mount", "limit_file", "usage_file", "cache_key"),
    [
        ("0::/hub/user", "", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/hub/user",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
@pytest.mark.parametrize("limited_group", ["hub/user", "hub", ""])
def test_cgroup_limit_bounds_free_memory(
    tmp_path, cgroup_line, mount, limit_file, usage_file, cache_key, limited_group
):
    assert not list(cgroups.iter_cgroup_free_bytes(tmp_path))
    mount_directory = tmp_path / "sys/fs/cgroup" / mount
    (mount_directory / "hub/user").mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu,cpuacct:/other\n{cgroup_line}\n")
    (mount_directory / "hub/user" / limit_file).write_text(
        f"{2**63 - 4096}\n" if mount else "max\n"
    )
    for name, text in {
        limit_file: "1000\n",
        usage_file: "900\n",
        "memory.stat": f"{cache_key} 300\n",
    }.items():
        (mount_directory / limited_group / name).write_text(text)
    assert list(cgroups.iter_cgroup_free_bytes(tmp_path)) == [400]


def test_memory_check_includes_forest_size():
    frame, tree_count = make_signal_table(row_count=20_000, task="regression"), 10**6
    deep_forest = ExtraTreesRegressor(tree_count)
    for model in (deep_forest, make_pipeline(StandardScaler(), deep_forest)):
        with pytest.raises(InputError, match=r"forest needs about 2880\.00 GB.*max_depth"):
            select(frame, "y", method="tree-importance", model=model)
    shallow_options = resolve_options({"model": ExtraTreesRegressor(tree_count, max_depth=1)})
    assert prepare_dataset(frame, "y", shallow_options).problem.n_rows == 20_000


def test_too_many_columns_raise_input_error():
    with pytest.raises(InputError, match="the limit is 500,000"):
        select(np.zeros((10, 500_001), dtype=np.int8), np.arange(10) % 2)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_address_space_limit_raises_input_error_before_allocation():
    script = """
import resource, numpy, psutil, nbboruta
x = numpy.random.default_rng(0).random((50_000, 200), dtype="float32")
select, y = nbboruta.select, x[:, 0] > 0.5
cap = psutil.Process().memory_info().vms + 600 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for table, options in ((x, {"rule": "classic"}), (x.reshape(200, -1), {})):
    try:
        select(table, y[: len(table)], **options)
    except nbboruta.InputError as error:
        print(error)
print(select(x, y, n_jobs=1).confirmed)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "This rule needs about 0.96 GB" in output
    assert "This run needs about 0.33 GB" in output
    assert output.endswith("[0]\n")
