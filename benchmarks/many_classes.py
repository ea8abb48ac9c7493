"""Time `compact` by the number of classes: `uv run benchmarks/many_classes.py`."""

import time

import numpy as np
import pandas as pd

import nbboruta

ROW_COUNT, COLUMN_COUNT, RELEVANT_COUNT = 3000, 20, 5
CLASS_COUNTS = (2, 10, 100)


def make_table(class_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Each class has a random mean in the relevant columns."""
    rng = np.random.default_rng(0)
    codes = rng.integers(class_count, size=ROW_COUNT)
    X = rng.normal(size=(ROW_COUNT, COLUMN_COUNT))
    X[:, :RELEVANT_COUNT] += rng.normal(size=(class_count, RELEVANT_COUNT))[codes]
    return pd.DataFrame(X), codes.astype(str)


def main() -> None:
    nbboruta.select(*make_table(2), progress="off")  # warm-up, so that imports are not timed
    print("| Classes | CPU seconds | Selected |\n|---|---|---|")
    for class_count in CLASS_COUNTS:
        X, y = make_table(class_count)
        start = time.process_time()
        selected = nbboruta.select(X, y, compact=True, progress="off").selected
        print(f"| {class_count} | {time.process_time() - start:.1f} | {len(selected)} |")


if __name__ == "__main__":
    main()
