"""Time `compact` on a large table of redundant features, against one default LightGBM fit.

Run `uv run benchmarks/small_sets_at_scale.py [ROWS]`. Times are wall-clock, on all cores.
"""

import argparse
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from nbboruta import select

COLUMN_COUNT = 1328
FACTOR_COUNT = 100
COLUMNS_PER_FACTOR = 10
TEST_ROW_COUNT = 20_000


def make_redundant_table(row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Noisy measurements of latent factors with decreasing effects; other columns are noise."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((FACTOR_COUNT, row_count), dtype=np.float32)
    columns = rng.standard_normal((COLUMN_COUNT, row_count), dtype=np.float32)
    for index in range(FACTOR_COUNT * COLUMNS_PER_FACTOR):
        columns[index] = factors[index // COLUMNS_PER_FACTOR] + 0.2 * columns[index]
    effects = 2 / np.arange(1, FACTOR_COUNT + 1) ** 0.7
    log_odds = effects @ factors + factors[0] * factors[1]
    return pd.DataFrame(columns.T).add_prefix("x"), log_odds + rng.logistic(size=row_count) > 0


def compute_lift(model: LGBMClassifier, X: pd.DataFrame, y: np.ndarray) -> float:
    return roc_auc_score(y, model.predict_proba(X[model.feature_name_])[:, 1]) - 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row_count", nargs="?", type=int, default=100_000)
    row_count = parser.parse_args().row_count
    X, y = make_redundant_table(row_count + TEST_ROW_COUNT)
    X_train, X_test = X.iloc[:row_count], X.iloc[row_count:]
    y_train, y_test = y[:row_count], y[row_count:]

    start = time.perf_counter()
    result = select(X_train, y_train, compact=True, progress="off")
    select_seconds = time.perf_counter() - start
    start = time.perf_counter()
    full_model = LGBMClassifier(verbose=-1).fit(X_train, y_train)
    fit_seconds = time.perf_counter() - start
    compact_model = LGBMClassifier(verbose=-1).fit(X_train[result.selected], y_train)

    retained = compute_lift(compact_model, X_test, y_test) / compute_lift(
        full_model, X_test, y_test
    )
    print(f"compact: {select_seconds:.1f} s; one LightGBM fit: {fit_seconds:.1f} s")
    print(f"{len(result.confirmed)} confirmed, {len(result.selected)} selected", end=", ")
    print(f"{retained:.1%} of the lift on the test set")


if __name__ == "__main__":
    main()
