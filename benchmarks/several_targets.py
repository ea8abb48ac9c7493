"""Measure the cost and the error rate of a selection for several targets.

The public tables are read from the directory NBBORUTA_DATA, and skipped if it is not set.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, stats

import nbboruta

TARGET_COUNT = 12
TIMED_SHAPES = ((2000, 30), (10_000, 50), (20_000, 100), (100_000, 50))
TIMING_REPEATS = 3
ROW_COUNT, COLUMN_COUNT = 300, 10
PUBLIC_TABLES = {"emotions": (6, 16), "building_energy": (2, 3)}  # the target count, and k

type Case = tuple[np.ndarray, np.ndarray, dict[str, object]]


def make_independent_case(rng: np.random.Generator) -> Case:
    """Six regression targets and six labels."""
    Y = rng.normal(size=(ROW_COUNT, TARGET_COUNT))
    Y[:, ::2] = Y[:, ::2] > 0.5
    return rng.normal(size=(ROW_COUNT, COLUMN_COUNT)), Y, {}


def make_rare_label_case(rng: np.random.Generator) -> Case:
    """Sparse features and rare labels, whose statistics have the heaviest tails."""
    Y = rng.random((ROW_COUNT, TARGET_COUNT)) < np.geomspace(0.01, 0.2, TARGET_COUNT)
    return (rng.random((ROW_COUNT, COLUMN_COUNT)) < 0.05).astype(float), Y, {}


def make_missing_case(rng: np.random.Generator) -> Case:
    """Whether a target is missing depends on a feature."""
    X, Y, _ = make_independent_case(rng)
    Y[X[:, :1] + rng.normal(size=Y.shape) > 1] = np.nan
    return X, Y, {}


def make_grouped_case(rng: np.random.Generator) -> Case:
    groups = np.arange(ROW_COUNT) // 10
    values = rng.normal(size=(ROW_COUNT, COLUMN_COUNT + TARGET_COUNT))
    values += rng.normal(size=values.shape)[groups]
    return values[:, :COLUMN_COUNT], values[:, COLUMN_COUNT:], {"groups": groups}


def make_time_case(rng: np.random.Generator) -> Case:
    innovations = rng.normal(size=(ROW_COUNT, COLUMN_COUNT + TARGET_COUNT))
    values = signal.lfilter([1], [1, -0.8], innovations, axis=0)
    return values[:, :COLUMN_COUNT], values[:, COLUMN_COUNT:], {"time": np.arange(ROW_COUNT)}


NULL_CASES: dict[str, Callable[[np.random.Generator], Case]] = {
    "independent": make_independent_case,
    "rare": make_rare_label_case,
    "missing": make_missing_case,
    "groups": make_grouped_case,
    "time": make_time_case,
}


def measure_seconds(X: np.ndarray, target: np.ndarray) -> float:
    durations = []
    for _ in range(TIMING_REPEATS):
        start = time.process_time()
        nbboruta.select(X, target, n_jobs=1, progress="off")
        durations.append(time.process_time() - start)
    return min(durations)


def report_cost() -> None:
    rng = np.random.default_rng(0)
    for shape in TIMED_SHAPES:
        X = rng.normal(size=shape)
        signals = [X[:, index : index + 3].sum(axis=1) for index in range(TARGET_COUNT)]
        Y = np.column_stack(signals) + rng.normal(size=(len(X), TARGET_COUNT))
        for task, targets in (("regression", Y), ("labels", Y > 0)):
            one, several = measure_seconds(X, targets[:, 0]), measure_seconds(X, targets)
            print(
                f"{shape[0]:,} x {shape[1]}, {task}: {one:.2f} s for one target, "
                f"{several:.2f} s for {TARGET_COUNT}, ratio {several / one:.1f}"
            )


def report_error_rate(case_name: str, run_count: int) -> None:
    error_count = 0
    for seed in range(run_count):
        X, Y, options = NULL_CASES[case_name](np.random.default_rng(seed))
        result = nbboruta.select(X, Y, random_state=seed, n_jobs=1, progress="off", **options)
        error_count += bool(result.selected)
    low, high = stats.binomtest(error_count, run_count).proportion_ci()
    print(
        f"{case_name}: {error_count} of {run_count} runs select a column "
        f"(95% interval {low:.1%} to {high:.1%})"
    )


def report_public_table(name: str, directory: Path) -> None:
    table = pd.read_csv(directory / f"{name}.csv.gz")
    target_count, k = PUBLIC_TABLES[name]
    targets = list(table.columns[-target_count:])
    rng = np.random.default_rng(0)
    noisy = nbboruta.select(table.assign(noise=rng.normal(size=len(table))), targets)
    shuffled = nbboruta.select(table.drop(columns=targets), rng.permutation(table[targets]))
    evaluation = nbboruta.evaluate(table, targets, k=k, cv=3)
    print(
        f"{name}: {len(noisy.selected)} of {len(noisy.table)} selected, the added noise column is "
        f"{noisy.table.decision['noise']}, {len(shuffled.selected)} selected for shuffled targets. "
        f"k={k}: {evaluation.summary}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=["cost", "public", *NULL_CASES],
        default=["cost", "public", "independent", "rare"],
    )
    parser.add_argument(
        "--runs", type=int, default=200, help="for each error rate; slow for groups"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nbboruta.DataWarning)
    for part in arguments.parts:
        if part == "cost":
            report_cost()
        elif part in NULL_CASES:
            report_error_rate(part, arguments.runs)
        elif directory := os.environ.get("NBBORUTA_DATA"):
            for name in PUBLIC_TABLES:
                report_public_table(name, Path(directory))


if __name__ == "__main__":
    main()
