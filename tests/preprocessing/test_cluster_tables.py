"""With a Dask client, the workers hold, bin and sum the numeric columns of a Dask DataFrame."""

import os
import pickle
import threading

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from dask.distributed import Client, get_task_stream
from dask.utils import key_split

from nbboruta import InputError, evaluate, select
from nbboruta.data.storage.columns import get_remote_mask
from nbboruta.methods.permutation_test.scorer import PermutationScorer
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.sources import loading
from nbboruta.runtime.cancellation import RunCancelledError

ROW_COUNT = 900

pytestmark = pytest.mark.filterwarnings("ignore:Port 8787 is already in use")


@pytest.fixture(scope="module")
def thread_client():
    """Its workers need not import the libraries, so it is quick."""
    with start_client(processes=False) as client:
        yield client


@pytest.fixture
def client(thread_client):
    with thread_client.as_current():
        yield thread_client


def start_client(processes):
    return Client(
        n_workers=2,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    )


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(loading, "CELLS_PER_BLOCK", 10 * ROW_COUNT)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((ROW_COUNT, 12), np.float32)).add_prefix("x")
    frame = frame.assign(
        x11=frame.x11.where(frame.x10 < 1),
        visits=rng.integers(20, size=ROW_COUNT),
        is_member=rng.random(ROW_COUNT) < 0.3,
        large=2**60 + rng.integers(5, size=ROW_COUNT),
        constant=1.0,
        region=rng.choice(list("abcdefghij"), ROW_COUNT),
        store=np.arange(ROW_COUNT) // 15,
    )
    signal = frame.x0 + frame.x1 * frame.x2 + frame.is_member + (frame.region < "d")
    return frame.assign(y=(signal + rng.normal(size=ROW_COUNT)).where(frame.x9 < 2))


def assert_same_answer(result, expected):
    pd.testing.assert_frame_equal(result.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(result.X, expected.X)
    assert result.notes == expected.notes


def split_frame(frame):
    return dd.from_pandas(frame, npartitions=3)


@pytest.mark.slow
def test_cluster_gives_the_answer_of_pandas_after_losing_a_worker(frame, monkeypatch):
    expected = select(frame, "y", groups="store", given=["x0"], n_jobs=1)
    compute_shadow_scores, lost_addresses = PermutationScorer.compute_shadow_scores, []

    def kill_worker_in_second_round(scorer, tests, batch_number, *arguments):
        if batch_number == 2 and not lost_addresses:
            keys_by_address = client.has_what()
            address = max(keys_by_address, key=lambda address: len(keys_by_address[address]))
            lost_addresses.append(address)
            psutil.Process(client.run(os.getpid)[address]).kill()
        return compute_shadow_scores(scorer, tests, batch_number, *arguments)

    monkeypatch.setattr(PermutationScorer, "compute_shadow_scores", kill_worker_in_second_round)
    with start_client(processes=True) as client, client.as_current():
        result = select(split_frame(frame), "y", groups="store", given=["x0"], n_jobs=1)
        assert lost_addresses[0] not in client.nthreads()
    assert_same_answer(result, expected)  # reads the frame again, since the client is closed


def test_workers_bin_and_sum_the_numeric_columns(client, frame):
    options = {"time": "store", "categorical": ["visits"], "exclude": ["x8"]}
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        result = select(split_frame(frame), "y", **options)
    assert {"bin", "sum"} <= {key_split(task["key"]) for task in stream.data}
    assert get_remote_mask(result.dataset.problem.columns).sum() == 12
    expected = select(frame, "y", **options)
    assert_same_answer(result, expected)
    assert_same_answer(pickle.loads(pickle.dumps(result)), expected)


def test_evaluation_and_fingerprint_match_pandas(client, frame):
    frame = frame[["x0", "x3", "visits", "y"]]
    result, expected = (evaluate(table, "y", cv=2) for table in (split_frame(frame), frame))
    pd.testing.assert_frame_equal(result.folds, expected.folds)
    result, expected = (select(table, "y") for table in (split_frame(frame), frame))
    assert result.provenance == expected.provenance


def test_recomputed_partition_with_another_row_order_raises_input_error(client, frame):
    table = split_frame(frame).map_partitions(
        lambda partition: partition.take(np.random.default_rng().permutation(len(partition))),
        meta=frame.iloc[:0],
    )
    with Client(client.cluster, set_as_default=False) as other, other.as_current():
        loaded = loading.load_table(table, [resolve_options({})])
    with pytest.raises(InputError, match="another row order"):
        np.asarray(loaded.frame.x0)


def test_damaged_partition_raises_input_error(client, frame, tmp_path):
    frame.to_parquet(path := tmp_path / "table.parquet")
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 500 + content[504:])
    with pytest.raises(InputError, match="cannot be read"):
        select(dd.read_parquet(path), "y")


def test_reading_stops_when_cancelled(client, frame):
    stop = threading.Event()
    with pytest.raises(RunCancelledError):
        loading.load_table(split_frame(frame), [resolve_options({})], stop, lambda _: stop.set())
