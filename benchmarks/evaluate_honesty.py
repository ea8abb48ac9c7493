"""Measure the calibration of `evaluate`: `uv run benchmarks/evaluate_honesty.py [TABLES]`.

It reports how often the interval covers the score difference on an independent test set, and how
often a random target is reported to score above the null model.
"""

import argparse

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import r2_score, roc_auc_score

import nbboruta

TEST_ROW_COUNT = 10_000
# These equal the parameters of evaluate's default model.
MODEL_PARAMETERS = {"n_estimators": 60, "num_leaves": 20, "learning_rate": 0.15, "max_bin": 63}
OPTION_SETS = [{}, {"compact": True}, {"method": "f-test", "k": 3}]


def make_table(seed: int) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Return correlated features with decreasing effects, the target and the training size."""
    rng = np.random.default_rng(seed)
    train_size = int(rng.integers(200, 1000))
    column_count = int(rng.integers(10, 30))
    X = rng.normal(size=(train_size + TEST_ROW_COUNT, column_count))
    X[:, 1::2] += rng.uniform(0, 1.5) * X[:, : column_count // 2]
    effects = rng.normal(size=8) / np.arange(1, 9) ** 0.5
    y = X[:, :8] @ effects + 0.5 * X[:, 0] * X[:, 2] + rng.uniform(0.5, 2) * rng.normal(size=len(X))
    is_classification = seed % 2 == 1
    return pd.DataFrame(X).add_prefix("x"), y > 0 if is_classification else y, train_size


def compute_test_score(X: pd.DataFrame, y: np.ndarray, train_size: int) -> float:
    if y.dtype == bool:
        model_type, metric, null_model_score = LGBMClassifier, roc_auc_score, 0.5
    else:
        model_type, metric, null_model_score = LGBMRegressor, r2_score, 0.0
    if X.columns.empty:
        return null_model_score
    model = model_type(**MODEL_PARAMETERS, n_jobs=1, verbose=-1).fit(X[:train_size], y[:train_size])
    return metric(y[train_size:], model.predict(X[train_size:], raw_score=True))


def has_any_lift(evaluation: nbboruta.Evaluation) -> bool:
    """Whether the summary reports a lift for all columns or for the selection."""
    return evaluation.has_lift or evaluation._is_above_null_model("selected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table_count", nargs="?", type=int, default=100)
    table_count = parser.parse_args().table_count
    null_table_count = table_count // 3
    covered_count = false_lift_count = 0
    for seed in range(table_count):
        X, y, train_size = make_table(seed)
        options = OPTION_SETS[seed % len(OPTION_SETS)] | {"progress": "off", "n_jobs": 1}
        evaluation = nbboruta.evaluate(X[:train_size], y[:train_size], **options)
        selected_score = compute_test_score(X[evaluation.result.selected], y, train_size)
        difference = selected_score - compute_test_score(X, y, train_size)
        low, high = evaluation.interval
        covered_count += low <= difference <= high
        if seed < null_table_count:
            unrelated_y = y[-train_size:]
            null_evaluation = nbboruta.evaluate(X[:train_size], unrelated_y, **options)
            false_lift_count += has_any_lift(null_evaluation)
    print(f"The interval covers the test difference in {covered_count} of {table_count} tables.")
    print(f"A random target has a reported lift in {false_lift_count} of {null_table_count}.")


if __name__ == "__main__":
    main()
