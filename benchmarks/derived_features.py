"""Scores, error rates and CPU time of derived features: `uv run benchmarks/derived_features.py`.

The scores need `NBBORUTA_DATA` to name a directory with metro_traffic and clothing_reviews.
"""

import argparse
import os
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import r2_score, roc_auc_score

import nbboruta

type NullCase = tuple[pd.DataFrame, np.ndarray, dict[str, str]]

VOCABULARY_SIZE = 20_000
NULL_ROW_COUNT = 400


def select_features(table: pd.DataFrame, target: object, **options: object) -> nbboruta.Result:
    return nbboruta.select(table, target, progress="off", n_jobs=1, **options)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def make_texts(rng: np.random.Generator, row_count: int, word_count: int) -> list[str]:
    """Sample words by Zipf's law."""
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (VOCABULARY_SIZE, 6))
    words = np.array(list(map("".join, letters)), dtype=object)
    frequencies = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    sample = rng.choice(words, (row_count, word_count), p=frequencies / frequencies.sum())
    return list(map(" ".join, sample))


def report_scores() -> None:
    directory = Path(os.environ["NBBORUTA_DATA"])
    traffic = pd.read_csv(directory / "metro_traffic.csv.gz")
    reviews = pd.read_csv(directory / "clothing_reviews.csv.gz").drop(columns="Rating")
    reviews = reviews.sample(frac=1, random_state=0)
    for options in ({"derived_features": False}, {}, {"time": "date_time"}):
        train, test = traffic[:36_000], traffic[36_000:]
        result = select_features(train, "traffic_volume", **options)
        regressor = LGBMRegressor(n_jobs=1, verbose=-1).fit(result.X, result.y)
        predictions = regressor.predict(result.transform(test, encoded=True))
        print(f"metro_traffic {options}: R2 {r2_score(test.traffic_volume, predictions):.3f}")
    for options in ({"derived_features": False}, {}):
        train, test = reviews[:8400], reviews[8400:]
        result = select_features(train, "Recommended IND", **options)
        classifier = LGBMClassifier(n_jobs=1, verbose=-1).fit(result.X, result.y)
        probabilities = np.asarray(classifier.predict_proba(result.transform(test, encoded=True)))
        auc = roc_auc_score(test["Recommended IND"], probabilities[:, 1])
        print(f"clothing_reviews {options}: ROC AUC {auc:.3f} on {result.X.shape[1]} columns")


def make_independent_case(rng: np.random.Generator) -> NullCase:
    minutes = rng.integers(365 * 24 * 60, size=NULL_ROW_COUNT)
    columns = {
        "text": make_texts(rng, NULL_ROW_COUNT, 12),
        "timestamp": pd.Timestamp("2024") + pd.to_timedelta(minutes, "min"),
        "embedding": list(rng.normal(size=(NULL_ROW_COUNT, 16))),
    }
    return pd.DataFrame(columns), rng.normal(size=NULL_ROW_COUNT), {}


def make_random_walk_case(rng: np.random.Generator) -> NullCase:
    columns = {
        "timestamp": pd.date_range("2024", periods=NULL_ROW_COUNT, freq="3h"),
        "walk": rng.normal(size=NULL_ROW_COUNT).cumsum(),
    }
    return pd.DataFrame(columns), rng.normal(size=NULL_ROW_COUNT).cumsum(), {"time": "timestamp"}


def report_error_rates(run_count: int) -> None:
    for make_case in (make_independent_case, make_random_walk_case):
        cases = (make_case(np.random.default_rng(seed)) for seed in range(run_count))
        errors = sum(bool(select_features(X, y, **options).confirmed) for X, y, options in cases)
        print(f"{make_case.__name__}: {errors} of {run_count} runs confirm an unrelated column")


def report_text_cost(row_count: int) -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    is_positive = y ^ (rng.random(row_count) < 0.2)
    pairs = zip(make_texts(rng, row_count, 59), is_positive, strict=True)
    table = pd.DataFrame(
        {
            "review": [f"{text} {'good' if flag else 'bad'}" for text, flag in pairs],
            "age": rng.normal(size=row_count),
        }
    )
    select_features(table[:1000], y[:1000])  # imports the libraries
    baseline = measure_cpu_seconds(lambda: CountVectorizer().fit_transform(table.review))
    seconds = measure_cpu_seconds(lambda: select_features(table, y))
    print(
        f"{row_count:,} reviews: {seconds:.1f} s, {seconds / baseline:.2f} times "
        f"CountVectorizer's {baseline:.1f} s"
    )
    tracemalloc.start()
    select_features(table, y)
    print(f"Peak memory: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB")
    tracemalloc.stop()


def report_overhead() -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(20_000, 50))).add_prefix("x")
    table["city"] = rng.choice(["New York", "Oslo", "San Jose"], len(table))
    table["code"] = [f"C{index}" for index in rng.permutation(len(table))]
    y = table.x0 + rng.normal(size=len(table))

    def measure_best_seconds(is_enabled: bool) -> float:
        return min(
            measure_cpu_seconds(lambda: select_features(table, y, derived_features=is_enabled))
            for _ in range(3)
        )

    print(
        f"A table without such columns: {measure_best_seconds(True):.2f} s, and "
        f"{measure_best_seconds(False):.2f} s with derived_features=False"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each error rate")
    parser.add_argument("--reviews", type=int, default=100_000)
    parser.add_argument("--only", choices=("scores", "errors", "text", "overhead"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nbboruta.DataWarning)
    reports = {
        "scores": report_scores,
        "errors": lambda: report_error_rates(arguments.runs),
        "text": lambda: report_text_cost(arguments.reviews),
        "overhead": report_overhead,
    }
    for name, report in reports.items():
        if arguments.only in (None, name):
            report()


if __name__ == "__main__":
    main()
