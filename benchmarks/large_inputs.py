"""Time and peak memory on large inputs: `uv run benchmarks/large_inputs.py [ROWS [COLUMNS]]`.

The default is a tenth of the rows of the full size, 1,000,000 x 1,300. The Parquet file and the
spill file each take 4 bytes a cell in the temporary directory, and both are deleted.
"""

import argparse
import multiprocessing
import re
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

import nbboruta
from nbboruta.preprocessing.sources.loading import CELLS_PER_BLOCK

RELEVANT_COUNT = 5  # the first columns of both tables
ROW_GROUP_SIZE = 25_000
SPARSE_SIZE, SPARSE_DENSITY = 100_000, 2e-4
FILE_CASES = ("path", "pandas", "polars", "dask", "cluster", "lightgbm")
SPARSE_CASES = ("sparse", "sparse-chi2")
# Every other task reads a partition or splits it into blocks.
CLUSTER_STAGES = ("join_tiles", "summarize", "bin", "regroup", "sum", "fetch")


def write_parquet_file(path, row_count, column_count):
    rng = np.random.default_rng(0)
    names = [*map(str, range(column_count)), "y"]
    schema = pa.schema([(name, pa.float32()) for name in names])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for first_row in range(0, row_count, ROW_GROUP_SIZE):
            size = min(ROW_GROUP_SIZE, row_count - first_row)
            X = rng.standard_normal((column_count, size), dtype=np.float32)
            y = 0.2 * X[:RELEVANT_COUNT].sum(axis=0) > rng.logistic(size=size)
            writer.write_table(pa.table([*X, y.astype(np.float32)], schema=schema))


def make_sparse_table():
    rng = np.random.default_rng(0)
    y = rng.random(SPARSE_SIZE) < 0.5
    relevant = rng.random((SPARSE_SIZE, RELEVANT_COUNT)) < np.where(y, 0.02, 0.005)[:, None]
    shape = (SPARSE_SIZE, SPARSE_SIZE - RELEVANT_COUNT)
    noise = sparse.random_array(shape, density=SPARSE_DENSITY, rng=rng)
    return sparse.hstack([sparse.csr_array(relevant), noise], format="csr"), y


def select_indices(table):
    return [int(label) for label in nbboruta.select(table, "y", progress="off").selected]


def read_arrays(path):
    """Return X and y. Through pandas, the fit would need over four times as much memory."""
    file = pq.ParquetFile(path)
    X = np.empty((file.metadata.num_rows, file.metadata.num_columns - 1), dtype=np.float32)
    for index, first_row in enumerate(range(0, len(X), ROW_GROUP_SIZE)):
        X[first_row : first_row + ROW_GROUP_SIZE] = file.read_row_group(index).drop_columns("y")
    return X, file.read(["y"])["y"].to_numpy()


def run_case(case, path):
    """Return the selected column indices, or None for the LightGBM fit."""
    match case:
        case "path":
            return select_indices(path)
        case "pandas":
            return select_indices(pd.read_parquet(path))
        case "polars":
            import polars as pl

            return select_indices(pl.scan_parquet(path))
        case "dask" | "cluster":
            import dask.dataframe as dd

            return select_indices(dd.read_parquet(path, split_row_groups=True))
        case "lightgbm":
            from lightgbm import LGBMClassifier

            LGBMClassifier(verbose=-1).fit(*read_arrays(path))
            return None
    options = {"method": "chi2", "k": RELEVANT_COUNT} if case == "sparse-chi2" else {}
    return nbboruta.Selector(**options).fit(*make_sparse_table()).get_support(indices=True)


def get_peak_gb():
    """Return this process's peak resident set. On Linux, `ru_maxrss` includes the parent's."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def measure_case(case, path):
    """Return a table row. The CPU time and the peak are this process's."""
    _ = nbboruta.Selector  # imports the libraries before the clock starts
    start_cpu, start_wall = time.process_time(), time.perf_counter()
    indices = run_case(case, path)
    cpu_seconds, wall_seconds = time.process_time() - start_cpu, time.perf_counter() - start_wall
    counts = " | "
    if indices is not None:
        true_count = sum(index < RELEVANT_COUNT for index in indices)
        counts = f"{true_count} of {RELEVANT_COUNT} | {len(indices) - true_count}"
    return f"| {case} | {cpu_seconds:.1f} | {wall_seconds:.1f} | {get_peak_gb():.2f} | {counts} |"


def measure_cluster(path):
    """Return the row of the calling process, which hosts the scheduler, and the workers' costs."""
    from dask.distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        client.run(import_module, "nbboruta.frontends.api")
        row = measure_case("cluster", path)
        seconds_by_stage = sum(client.run(get_cpu_seconds_by_stage).values(), Counter())
        worker_peaks = ", ".join(f"{peak:.2f}" for peak in client.run(get_peak_gb).values())
    metadata = pq.read_metadata(path)
    costs = format_stage_costs(seconds_by_stage, metadata.num_rows * metadata.num_columns)
    return row, f"Peak GB of the workers: {worker_peaks}\n\n{costs}"


def get_cpu_seconds_by_stage(dask_worker):
    """Return the CPU time of the worker's tasks, from Dask's fine performance metrics."""
    seconds = Counter()
    for key, value in dask_worker.digests_total.items():
        match key:
            case ("execute", _, task_name, "thread-cpu", "seconds"):
                seconds[task_name if task_name in CLUSTER_STAGES else "read"] += value
    return seconds


def format_stage_costs(seconds_by_stage, cell_count):
    lines = [f"| Stage | CPU seconds | For a block of {CELLS_PER_BLOCK:,} cells |", "|---|---|---|"]
    for stage in ("read", *CLUSTER_STAGES):
        seconds = seconds_by_stage[stage]
        lines.append(f"| {stage} | {seconds:.2f} | {seconds * CELLS_PER_BLOCK / cell_count:.3f} |")
    return "\n".join(lines)


def run_in_new_process(function, *arguments):
    """A process's peak memory never falls, so each step gets its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=100_000)
    parser.add_argument("columns", nargs="?", type=int, default=1300)
    parser.add_argument("--cases", nargs="+", choices=FILE_CASES + SPARSE_CASES)
    arguments = parser.parse_args()
    cases = arguments.cases or FILE_CASES + SPARSE_CASES
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.parquet")
        if set(cases) & set(FILE_CASES):
            run_in_new_process(write_parquet_file, path, arguments.rows, arguments.columns)
            print(f"{arguments.rows:,} x {arguments.columns:,}: {path.stat().st_size / 1e9:.2f} GB")
        print("| Case | CPU seconds | Wall seconds | Peak GB | True pos. | False pos. |")
        print("|---|---|---|---|---|---|")
        cluster_costs = ""
        for case in cases:
            if case == "cluster":
                row, cluster_costs = run_in_new_process(measure_cluster, path)
            else:
                row = run_in_new_process(measure_case, case, path)
            print(row, flush=True)
        print(f"\n{cluster_costs}")


if __name__ == "__main__":
    main()
