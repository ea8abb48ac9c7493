"""List the leak warnings and the check's CPU time by table: `uv run benchmarks/leaks.py`.

The public tables are read from the directory NBBORUTA_DATA and its subdirectories.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd
from real import iter_public_tables
from tables import HELD_OUT_TABLES, TUNING_TABLES

import nbboruta
from nbboruta.results.caching import SnapshotCache


def iter_generated_tables() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    for name, make_table in (TUNING_TABLES | HELD_OUT_TABLES).items():
        frame, _ = make_table(0)
        yield name, frame.drop(columns="y"), frame["y"]


def measure_seconds(function, repeat_count: int) -> tuple[float, object]:
    """Return the lowest CPU time of `repeat_count` calls, and the last call's value."""
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        value = function()
        durations.append(time.process_time() - start)
    return min(durations), value


def repeat_leak_check(result: nbboruta.Result):
    return replace(result, snapshot_cache=SnapshotCache()).leaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["public", "generated"], nargs="?", default="public")
    parser.add_argument("--tables", nargs="+")
    args = parser.parse_args()
    warnings.simplefilter("ignore", nbboruta.DataWarning)
    is_public = args.source == "public"
    print(f"{'table':<20} {'select, s':>9} {'check, ms':>9} {'share':>6}  suspects")
    for name, X, y in iter_public_tables() if is_public else iter_generated_tables():
        if args.tables and name not in args.tables:
            continue
        run_selection = partial(nbboruta.select, X, y, progress="off", n_jobs=1)
        select_seconds, result = measure_seconds(run_selection, 1 if is_public else 2)
        check_seconds, leaks = measure_seconds(partial(repeat_leak_check, result), 3)
        suspects = {
            kind.removesuffix("_indices"): [result.feature_labels[index] for index in indices]
            for kind, indices in vars(leaks).items()
            if indices
        }
        print(
            f"{name:<20} {select_seconds:>9.2f} {1000 * check_seconds:>9.1f} "
            f"{check_seconds / select_seconds:>6.1%}  {suspects or ''}",
            flush=True,
        )


if __name__ == "__main__":
    main()
