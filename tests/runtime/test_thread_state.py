"""Worker and panel threads follow the caller's settings, and leave process-wide state intact."""

import os
import subprocess
import sys
import threading
import warnings

import pytest
import sklearn
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge
from synthetic_tables import make_signal_table
from threadpoolctl import threadpool_info, threadpool_limits

import nbboruta
from nbboruta.models.lightgbm_parameters import lightgbm
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.options.validation import resolve_options

TIMEOUT_SECONDS = 60


def run_in_caller(**options):
    nbboruta.select(make_signal_table(task="regression"), "y", **options)


def start_panel(**options):
    panel = nbboruta.panel(make_signal_table(task="regression"), "y", **options)
    panel.run()
    return panel


def run_in_panel(**options):
    panel = start_panel(**options)
    panel.wait()
    assert panel.error is None


@pytest.mark.parametrize("run", [run_in_caller, run_in_panel])
@pytest.mark.parametrize("options", [{"method": "tree-importance"}, {"max_rounds": 2}])
def test_fits_follow_callers_openmp_limit_and_sklearn_config(run, options):
    thread_counts, outputs = set(), set()

    def record_settings(model, X, y):
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "openmp"]
        thread_counts.update(pool["num_threads"] for pool in pools)
        outputs.add(sklearn.get_config()["transform_output"])
        return abs(model.coef_)

    with threadpool_limits(1), sklearn.config_context(transform_output="pandas"):
        run(model=Ridge(), importance=record_settings, n_jobs=2, **options)
    assert thread_counts == {1}
    assert outputs == {"pandas"}


@pytest.mark.parametrize(
    "options",
    [
        {"model": "lightgbm", "importance": "shap", "max_rounds": 2},
        {"model": LGBMRegressor(n_estimators=5, num_threads=2), "max_rounds": 2},
        {"method": "forward", "k": 1, "cv": 2},
        {"compact": True, "cv": 2},
    ],
)
def test_lightgbm_never_receives_a_process_wide_thread_count(options, monkeypatch):
    thread_counts, initialize = set(), lightgbm.Booster.__init__

    def record_thread_count(self, params=None, *args, **kwargs):
        thread_counts.add(params["num_threads"])
        initialize(self, params, *args, **kwargs)

    monkeypatch.setattr(lightgbm.Booster, "__init__", record_thread_count)
    run_in_caller(n_jobs=2, **options)
    assert thread_counts == {0}


def test_filter_added_during_panel_run_is_kept():
    fit_started, filter_added = threading.Event(), threading.Event()

    def wait_for_filter(model, X, y):
        fit_started.set()
        filter_added.wait(TIMEOUT_SECONDS)
        return abs(model.coef_)

    original_filters = list(warnings.filters)
    panel = start_panel(model=Ridge(), importance=wait_for_filter, method="tree-importance")
    assert fit_started.wait(TIMEOUT_SECONDS)
    warnings.filterwarnings("ignore", "added during the run")
    new_filter = warnings.filters[0]
    filter_added.set()
    panel.wait()
    assert warnings.filters == [new_filter, *original_filters]


def test_interleaved_catch_warnings_in_workers_leaks_no_filter():
    first_entered, second_entered, first_exited = (threading.Event() for _ in range(3))

    def interleave_contexts(shared, is_first, threads, stop):
        if is_first:
            with warnings.catch_warnings(action="error"):
                first_entered.set()
                assert second_entered.wait(TIMEOUT_SECONDS)
            first_exited.set()
        else:
            assert first_entered.wait(TIMEOUT_SECONDS)
            with warnings.catch_warnings():
                second_entered.set()
                assert first_exited.wait(TIMEOUT_SECONDS)

    original_filters = list(warnings.filters)
    workers = WorkerPool(interleave_contexts, None, resolve_options({}))
    workers.n_workers = 2
    list(workers.map([True, False], None))
    assert warnings.filters == original_filters


def test_finished_fit_leaves_the_joblib_pool_of_a_concurrent_fit_running():
    has_first_started, has_second_started, has_first_finished = (
        threading.Event() for _ in range(3)
    )

    def run_first_job():
        has_first_started.set()
        return has_second_started.wait(TIMEOUT_SECONDS)

    def run_second_job():
        has_second_started.set()
        return has_first_finished.wait(TIMEOUT_SECONDS)

    def run_nested_jobs(shared, is_first, thread_count, stop):
        parallel = Parallel(2, prefer="threads", timeout=TIMEOUT_SECONDS)
        if is_first:
            outcomes = parallel([delayed(run_first_job)()])
            has_first_finished.set()
            return outcomes
        assert has_first_started.wait(TIMEOUT_SECONDS)
        return parallel(delayed(run_second_job)() for _ in range(8))

    workers = WorkerPool(run_nested_jobs, None, resolve_options({}))
    workers.n_workers = 2
    assert list(workers.map([True, False], None)) == [[True], [True] * 8]


def test_limit_reaches_library_imported_after_first_use():
    script = """
from threadpoolctl import threadpool_info
from nbboruta.runtime.thread_limits import get_thread_limit, limit_threads

get_thread_limit("openmp", 1)
import xgboost

with limit_threads("openmp", 1):
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"})
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "{1}"
