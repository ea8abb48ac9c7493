"""Run one contender on one table, and print one line of JSON. Memory is read from Linux's /proc."""

import argparse
import json
import re
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from contenders import CONTENDERS, PEERS
from tables import REGRESSION_TABLE_NAMES, TABLES


def _read_status_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


def measure_call[Value](function: Callable[[], Value]) -> tuple[Value, float, float]:
    """Return the function's value, its wall time in seconds and its peak extra memory in MB."""
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak resident set size
    initial_megabytes = _read_status_megabytes("VmRSS")
    start = time.perf_counter()
    value = function()
    seconds = time.perf_counter() - start
    return value, seconds, _read_status_megabytes("VmHWM") - initial_megabytes


def encode_for_peers(X: pd.DataFrame) -> pd.DataFrame:
    """Encode text and impute a value below the minimum, since most peers accept only numbers."""
    text = X.select_dtypes(exclude="number")
    X = X.assign(**{label: pd.factorize(column)[0] for label, column in text.items()})
    return X.fillna(X.min() - 1).astype("float32")


def run_trial(contender: str, table: str, seed: int) -> dict:
    X, relevant = TABLES[table](seed)
    y = X.pop("y")
    if contender in PEERS:
        X = encode_for_peers(X)
    select_features = CONTENDERS[contender](table not in REGRESSION_TABLE_NAMES, seed)
    selected, seconds, megabytes = measure_call(lambda: set(select_features(X, y)))
    return {
        "seconds": seconds,
        "megabytes": megabytes,
        "relevant": len(relevant),
        "true_positives": len(selected & relevant),
        "false_positives": len(selected - relevant),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=list(CONTENDERS))
    parser.add_argument("table", choices=list(TABLES))
    parser.add_argument("seeds", nargs="+", type=int)
    args = parser.parse_args()
    outcomes = [run_trial(args.contender, args.table, seed) for seed in args.seeds]
    print("\n" + json.dumps(outcomes))  # a peer may have left its last line unterminated


if __name__ == "__main__":
    main()
