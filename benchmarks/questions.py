"""Compare runs with `given`, `families` and `event` against default runs on the same tables.

It needs scikit-survival, so run it in a Python 3.14 environment with .ci/optional-libraries.txt
installed. The tables come from the tests, and Rotterdam from the directory NBBORUTA_DATA.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sksurv.ensemble import RandomSurvivalForest

import nbboruta

sys.path += [str(Path(__file__).parents[1] / directory) for directory in ("tests", "tests/methods")]
from hard_effect_tables import make_noise_table
from test_given_families_survival import (
    make_censored_table,
    make_confounded_table,
    make_weak_family_table,
)

SEED_COUNT = 20
NULL_RUN_COUNT = 400
NULL_ROW_COUNT = 500
FAMILY_SIZES = (1, 3, 10, 30, 100)


def time_selection(frame: pd.DataFrame, target: str = "y", **options: object) -> tuple[set, float]:
    """Return the confirmed columns and the wall time in seconds."""
    start = time.perf_counter()
    confirmed = nbboruta.select(frame, target, progress="off", **options).confirmed
    return set(confirmed), time.perf_counter() - start


def compare_with_default(
    make_table: Callable[[int], pd.DataFrame], relevant: set, **options: object
) -> None:
    rows = []
    for frame in map(make_table, range(SEED_COUNT)):
        confirmed, seconds = time_selection(frame, **options)
        default_frame = frame.drop(columns=options.get("event", []))
        default_confirmed, default_seconds = time_selection(default_frame)
        row = [len(confirmed & relevant), len(confirmed - relevant)]
        row += [len(default_confirmed & relevant), len(default_confirmed - relevant)]
        rows.append([*row, seconds / default_seconds])
    template = (
        "{:.2f} true and {:.2f} false positives; default {:.2f} and {:.2f}; time ratio {:.1f}"
    )
    print(f"{options}, {len(relevant)} relevant:", template.format(*np.mean(rows, axis=0)))


def measure_null_families() -> None:
    families = [f"f{size}_*" for size in FAMILY_SIZES]
    error_count = 0
    for seed in range(NULL_RUN_COUNT):
        rng = np.random.default_rng(seed)
        blocks = [make_noise_table(rng, NULL_ROW_COUNT, size, f"f{size}_") for size in FAMILY_SIZES]
        frame = pd.concat(blocks, axis=1).assign(y=rng.normal(size=NULL_ROW_COUNT))
        confirmed, _ = time_selection(frame, families=families)
        error_count += bool(confirmed)
    print(f"Null families: {error_count} of {NULL_RUN_COUNT} runs have a false positive")


def measure_rotterdam() -> None:
    path = Path(os.environ["NBBORUTA_DATA"]) / "rotterdam.csv.gz"
    frame = pd.read_csv(path).drop(columns=["rtime", "recur"])
    forest = RandomSurvivalForest(20, max_depth=5, low_memory=True, n_jobs=-1)
    options_by_name = {"default rule": {}, "survival forest": {"model": forest, "max_rounds": 8}}
    for name, options in options_by_name.items():
        confirmed, seconds = time_selection(frame, "dtime", event="death", **options)
        print(f"Rotterdam, {name}: {seconds:.2f} s, {', '.join(sorted(confirmed))}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    time_selection(make_confounded_table(0))  # warm-up, so that imports are not timed
    compare_with_default(make_confounded_table, {"real"}, given=["age", "site"])
    weak_columns = {f"weak_{index}" for index in range(30)}
    compare_with_default(make_weak_family_table, weak_columns, families=["weak_*", "other_*"])
    compare_with_default(make_censored_table, {"a", "b"}, event="died")
    measure_null_families()
    measure_rotterdam()


if __name__ == "__main__":
    main()
