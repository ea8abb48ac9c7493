"""Time `evaluate` on a tall table: `uv run benchmarks/evaluate_speed.py [ROWS COLUMNS]`.

It uses only the public API, so it also measures another version that is first on PYTHONPATH.
"""

import argparse
import time

from tables import make_tall_table

import nbboruta

WARM_UP_ROW_COUNT = 100  # a first call triggers the lazy imports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row_count", nargs="?", type=int, default=50_000)
    parser.add_argument("column_count", nargs="?", type=int, default=50)
    args = parser.parse_args()
    table, _ = make_tall_table(0, args.row_count, args.column_count)
    nbboruta.select(table.head(WARM_UP_ROW_COUNT), "y", progress="off")

    cpu_start, wall_start = time.process_time(), time.perf_counter()
    evaluation = nbboruta.evaluate(table, "y", progress="off")
    cpu_seconds, wall_seconds = time.process_time() - cpu_start, time.perf_counter() - wall_start
    print(f"{nbboruta.__file__}: {cpu_seconds:.1f} CPU seconds, {wall_seconds:.1f} s elapsed.")
    print(evaluation.summary)


if __name__ == "__main__":
    main()
