"""Rounds on a Dask cluster, including the loss of a worker."""

import contextlib
import os
from unittest import mock

import joblib
import pytest
from forked_processes import start_fork_server
from sklearn.linear_model import LogisticRegression
from synthetic_tables import get_decisions_and_hits, make_signal_table

import nbboruta

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.all_cores


@pytest.fixture
def client():
    start_fork_server()
    with (
        mock.patch.dict(os.environ),  # Dask sets variables that later subprocesses would inherit
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),
        distributed.LocalCluster(
            n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def assert_cluster_matches_local_result(importance):
    frame = make_signal_table(noise_count=20)
    options = {"model": LogisticRegression(), "rule": "two-step"}
    expected = nbboruta.select(
        frame, "y", importance=lambda model, X, y: abs(model.coef_[0]), **options
    )
    with joblib.parallel_config(backend="dask"):
        result = nbboruta.select(frame, "y", importance=importance, **options)
    assert get_decisions_and_hits(result) == get_decisions_and_hits(expected)


@pytest.mark.slow
def test_cluster_matches_the_local_result_after_losing_a_worker(client, tmp_path):
    def compute_importance(model, X, y):
        from distributed import get_worker

        get_worker()  # raises outside a Dask worker
        with (tmp_path / "calls").open("a") as calls:
            calls.write("x")
        if (tmp_path / "calls").stat().st_size >= 5:
            with contextlib.suppress(FileExistsError):  # only the first worker to get here exits
                (tmp_path / "lost").touch(exist_ok=False)
                os._exit(1)
        return abs(model.coef_[0])

    assert_cluster_matches_local_result(compute_importance)
    assert (tmp_path / "lost").exists()


@pytest.mark.slow
def test_run_recovers_from_losing_the_only_replica_of_its_data(client):
    owner_address, scatter = min(client.nthreads()), client.scatter

    def scatter_to_one_worker(data, **kwargs):  # as after Dask drops the spare replicas
        client.scatter = scatter
        return scatter(data, workers=[owner_address], hash=False)

    def compute_importance(model, X, y):
        from distributed import get_worker

        if get_worker().address == owner_address:
            os._exit(1)
        return abs(model.coef_[0])

    client.scatter = scatter_to_one_worker
    assert_cluster_matches_local_result(compute_importance)
    assert owner_address not in client.nthreads()


def test_panel_thread_uses_the_cluster_and_scatters_the_data_once(client):
    scatter_calls, scatter = [], client.scatter
    client.scatter = lambda *data, **kwargs: scatter_calls.append(data) or scatter(*data, **kwargs)
    panel = nbboruta.panel(make_signal_table(row_count=2000), "y")
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        panel.run()
        result = panel.wait()
    expected = nbboruta.select(make_signal_table(row_count=2000), "y")
    assert get_decisions_and_hits(result) == get_decisions_and_hits(expected)
    assert len(stream.data) >= len(result.history)
    assert len(scatter_calls) == 1
    panel.close()
