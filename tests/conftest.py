import gc
import os
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from IPython.core.interactiveshell import InteractiveShell
from threadpoolctl import threadpool_limits
from traitlets.config import Config

from nbboruta import DataWarning
from nbboruta.options import validation

# Test processes share the cores, and threads that spin while they wait would starve them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
threadpool_limits(1, "blas")  # numpy's has read the environment already
# Without cached bytecode, each of about 50 kernels and subprocesses would compile the package.
sys.dont_write_bytecode = False
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Exclude the imported libraries from garbage collection, which every `shell.reset()` runs."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Exempt `DataWarning` from the modules' "error" filters. test_diagnostics.py covers it."""
    warnings.simplefilter("ignore", DataWarning)
    # Hypothesis checks for references with `gc.get_referrers`, which omits frozen objects.
    warnings.filterwarnings("ignore", "It looks like `register_random`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Resolve the default `n_jobs=-1` to 1, since the other test process uses the other core.

    An explicit `n_jobs`, a test marked `all_cores` and every kernel still use several threads.
    Unlike a fixture, this hook also applies to the fixtures of wider scope.
    """
    resolve_job_count = validation._resolve_job_count
    with pytest.MonkeyPatch.context() as monkeypatch:
        if not item.get_closest_marker("all_cores"):
            monkeypatch.setattr(
                validation,
                "_resolve_job_count",
                lambda n_jobs: 1 if n_jobs == -1 else resolve_job_count(n_jobs),
            )
        return (yield)


@pytest.fixture
def public_table():
    if "NBBORUTA_DATA" not in os.environ:
        pytest.skip("NBBORUTA_DATA does not name a directory of public tables")
    return lambda name: pd.read_csv(Path(os.environ["NBBORUTA_DATA"]) / f"{name}.csv.gz")


@pytest.fixture
def shell(monkeypatch):
    """A real IPython shell with the extension loaded."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "nbboruta")
    yield shell
    shell.reset()
    InteractiveShell.clear_instance()
