"""Time and memory by table size: `uv run benchmarks/scale.py [ROWS COLUMNS]`."""

import argparse
import subprocess
import sys

from contenders import build_nbboruta
from lightgbm import LGBMClassifier
from tables import make_genes_table, make_tall_table
from trial import measure_call

SHAPES = [(100_000, 100), (1_000_000, 100), (200, 5000), (200, 50_000), (100_000, 1328)]


def measure_shape(row_count: int, column_count: int) -> None:
    make_table = make_tall_table if row_count > column_count else make_genes_table
    X, relevant = make_table(0, row_count, column_count)
    y = X.pop("y")
    select_features = build_nbboruta(is_classification=True, seed=0)
    selected, seconds, megabytes = measure_call(lambda: set(select_features(X, y)))
    _, fit_seconds, _ = measure_call(lambda: LGBMClassifier(verbose=-1).fit(X, y))
    cells = [
        f"{row_count:,} x {column_count:,}",
        f"{seconds:.1f}",
        f"{fit_seconds:.1f}",
        f"{megabytes:.0f}",
        f"{X.memory_usage().sum() / 2**20:.0f}",
        f"{len(selected & relevant)} of {len(relevant)}",
        str(len(selected - relevant)),
    ]
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="*", type=int, help="the row count and the column count")
    if shape := parser.parse_args().shape:
        measure_shape(*shape)
        return
    print("| Table | Seconds | LightGBM fit | Extra MB | Table MB | True pos. | False pos. |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for shape in SHAPES:  # in separate processes, since reused memory would lower later peaks
        subprocess.run([sys.executable, __file__, *map(str, shape)], check=True)


if __name__ == "__main__":
    main()
