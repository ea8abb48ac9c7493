"""Evaluate the default rule on public tables: `uv run benchmarks/real.py [STUDY ...] [--seeds N]`.

The tables are read from the directory NBBORUTA_DATA and its subdirectories.
"""

import argparse
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

import nbboruta

MAX_LIFT_ROWS = 8000
TARGETS = {
    "madelon": "decision",
    "ozone": "V4",
    "water_potability": "Potability",
    "mobile_price": "price_range",
    "titanic": "Survived",
    "ames": "SalePrice",
    "colon_alon": "class",
    "bike_sharing_hourly": "cnt",
    "telco_churn": "Churn",
    "wagepan": "lwage",
    "lending_club": "Class",
    "rotterdam": "dtime",
    "energy": "Appliances",
    "parkinsons": "total_UPDRS",
    "hotel_bookings": "is_canceled",
    "metro_traffic": "traffic_volume",
    "clothing_reviews": "Recommended IND",
    "occupancy": "Occupancy",
    "emotions": "amazed-suprised",
    "building_energy": "Y1",
}
# These are targets too, or determine the target, so they would mask any loss in score.
EXCLUDED_FROM_LIFT = {
    "bike_sharing_hourly": ["casual", "registered"],
    "hotel_bookings": ["reservation_status", "reservation_status_date"],
    "building_energy": ["Y2"],
}


def iter_public_tables() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    for path in sorted(Path(os.environ["NBBORUTA_DATA"]).rglob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        target = TARGETS.get(name, "target")
        frame = pd.read_csv(path, low_memory=False).dropna(subset=target, ignore_index=True)
        yield name, frame.drop(columns=target).copy(), frame[target]


def run_default(X: pd.DataFrame, y: object, seed: int, **options: object) -> nbboruta.Result:
    return nbboruta.select(X, y, random_state=seed, n_jobs=1, progress="off", **options)


def measure_random_target(X: pd.DataFrame, y: pd.Series, seed: int) -> Iterator[dict]:
    """Count false positives for the permuted target, and for a random one with 3% positives."""
    rng = np.random.default_rng(seed)
    rare_target = rng.permutation(len(y)) < max(0.03 * len(y), 2)
    for target in (rng.permutation(y.to_numpy()), rare_target):
        false_count = len(run_default(X, target, seed).confirmed)
        yield {"any confirmed": false_count > 0, "false positives": false_count}


def measure_added_noise(
    X: pd.DataFrame, y: pd.Series, seed: int, noise_count: int
) -> Iterator[dict]:
    """Count the confirmed columns among added standard normal ones, with the real target."""
    values = np.random.default_rng([seed, len(y)]).normal(size=(len(y), noise_count))
    noise = pd.DataFrame(values).add_prefix("added noise ")
    confirmed = run_default(X.join(noise), y, seed).confirmed
    false_count = len(set(confirmed) & set(noise))
    metrics = {"any": false_count > 0, "noise": false_count, "confirmed": len(confirmed)}
    yield {f"{name} (+{noise_count})": value for name, value in metrics.items()}


def measure_inference_loss(X: pd.DataFrame, y: pd.Series, seed: int) -> Iterator[dict]:
    """Count the top five columns under rows="independent" that the default does not select."""
    row_level = run_default(X, y, seed, rows="independent")
    top_labels = [label for label in row_level.table.index[:5] if label in row_level.selected]
    yield {"top five lost": len(set(top_labels) - set(run_default(X, y, seed).selected))}


def measure_lift(X: pd.DataFrame, y: pd.Series, seed: int) -> Iterator[dict]:
    """Compare LightGBM's lift on a held-out 30% with the selected columns and with all."""
    rows = np.random.default_rng(seed).permutation(len(y))[:MAX_LIFT_ROWS]
    train, test = train_test_split(rows, test_size=0.3, random_state=seed)
    result = run_default(X.iloc[train], y.iloc[train], seed)
    full_result = result.choose(keep=[*result.tentative, *result.rejected])
    is_regression = result.task == "regression"
    model = LGBMRegressor() if is_regression else LGBMClassifier()
    model.set_params(max_bin=63, n_jobs=1, verbose=-1)
    if not is_regression and y.nunique() > 5:  # one tree per class, so the model is made smaller
        model.set_params(n_estimators=20, learning_rate=0.2, colsample_bytree=0.2)
    lift = compute_lift(model, result, X.iloc[test], y.iloc[test])
    full_lift = compute_lift(model, full_result, X.iloc[test], y.iloc[test])
    yield {"kept": len(result.selected) / len(full_result.selected), "lift": lift / full_lift}


def compute_lift(
    model: LGBMClassifier | LGBMRegressor,
    result: nbboruta.Result,
    X_test: pd.DataFrame,
    y_test: pd.Series,
) -> float:
    """Return the test score above the null model's: R2, or one-vs-rest ROC AUC minus 0.5."""
    if not result.selected:
        return 0.0
    model = clone(model).fit(result.X, result.y)
    encoded = result.transform(X_test, encoded=True)
    if result.task == "regression":
        return r2_score(y_test, model.predict(encoded))
    by_class = zip(model.classes_, model.predict_proba(encoded).T, strict=True)
    return np.mean([roc_auc_score(y_test == label, scores) for label, scores in by_class]) - 0.5


STUDIES = {
    "random-target": measure_random_target,
    "noise-5": partial(measure_added_noise, noise_count=5),
    "noise-100": partial(measure_added_noise, noise_count=100),
    "inference": measure_inference_loss,
    "lift": measure_lift,
}


def run_studies(
    name: str, X: pd.DataFrame, y: pd.Series, studies: Iterable[str], seed_count: int
) -> list[dict]:
    warnings.simplefilter("ignore", nbboruta.DataWarning)
    rows = []
    for study in studies:
        features = X.drop(columns=EXCLUDED_FROM_LIFT.get(name, [])) if study == "lift" else X
        for seed in range(seed_count):
            rows += [{"table": name} | row for row in STUDIES[study](features, y, seed)]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tables", nargs="+")
    args = parser.parse_args()
    rows_by_table = joblib.Parallel(n_jobs=-1)(
        joblib.delayed(run_studies)(name, X, y, args.studies or STUDIES, args.seeds)
        for name, X, y in iter_public_tables()
        if not args.tables or name in args.tables
    )
    rows = list(chain.from_iterable(rows_by_table))
    by_table = pd.DataFrame(rows).set_index("table").astype(float).groupby("table").mean()
    print(pd.concat([by_table, by_table.agg(["mean", "median"])]).round(3).to_string())


if __name__ == "__main__":
    main()
