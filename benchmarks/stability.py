"""Measure stability selection and the `unstable_effect` warning: `python benchmarks/stability.py`.

The tables are read from the directory NBBORUTA_DATA. Name sections to run only those:

- `jaccard`: on prostate, the agreement between five folds' top 10, and their held-out ROC AUC.
- `time`: the CPU time of `assess_stability` as a multiple of one selection.
- `alarms`: how often simulated tables with stable and unstable effects get the warning.
"""

import argparse
import os
import time
import warnings
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy import signal
from sklearn import metrics, model_selection

import nbboruta

TOP_COUNT = 10
MIN_FREQUENCIES = (0.3, 0.5, 0.8)
TIMED_TABLES = {
    "titanic": ("Survived", {}),
    "telco_churn": ("Churn", {}),
    "wagepan": ("lwage", {"groups": "nr", "time": "year"}),
    "real/prostate": ("target", {}),
}
SIMULATED_ROW_COUNT = 4000
SIMULATION_COUNT = 50


def read_table(name):
    return pd.read_csv(Path(os.environ["NBBORUTA_DATA"]) / f"{name}.csv.gz")


def report_jaccard(seed):
    X = read_table("real/prostate")
    y = pd.factorize(X.pop("target"))[0]
    subsets = {frequency: [] for frequency in (None, *MIN_FREQUENCIES)}
    scores = {frequency: [] for frequency in subsets}
    splitter = model_selection.StratifiedKFold(5, shuffle=True, random_state=seed)
    for train, test in splitter.split(X, y):
        train = np.random.default_rng(seed).permutation(train)  # the file is sorted by class
        X_train, X_test = X.iloc[train], X.iloc[test]
        resampled = nbboruta.select(X_train, y[train], min_frequency=MIN_FREQUENCIES[0], n_jobs=1)
        for frequency in subsets:
            if frequency is None:
                result = nbboruta.select(X_train, y[train], n_jobs=1)
            else:  # the resamples do not depend on the threshold, so they run once
                settings = replace(resampled.settings, min_frequency=frequency)
                result = replace(resampled, settings=settings)
            labels = result.top(TOP_COUNT).selected
            model = lightgbm.LGBMClassifier(min_child_samples=5, n_jobs=1, verbose=-1)
            probabilities = model.fit(X_train[labels], y[train]).predict_proba(X_test[labels])
            subsets[frequency].append(set(labels))
            scores[frequency].append(metrics.roc_auc_score(y[test], probabilities[:, 1]))
    print("| min_frequency | Columns | Jaccard index | ROC AUC |\n|---|---|---|---|")
    for frequency, sets in subsets.items():
        size = np.mean([len(labels) for labels in sets])
        jaccard = np.mean([len(a & b) / len(a | b) for a, b in combinations(sets, 2)])
        print(f"| {frequency} | {size:.1f} | {jaccard:.2f} | {np.mean(scores[frequency]):.3f} |")


def report_time(seed):
    print("| Table | select, s | assess_stability, s | Ratio |\n|---|---|---|---|")
    nbboruta.select(read_table("titanic"), "Survived", n_jobs=1)  # loads the libraries
    for name, (target, options) in TIMED_TABLES.items():
        table = read_table(name)
        start_time = time.process_time()
        result = nbboruta.select(table, target, n_jobs=1, random_state=seed, **options)
        selection_seconds = time.process_time() - start_time
        result.assess_stability()
        seconds = time.process_time() - start_time - selection_seconds
        ratio = seconds / selection_seconds
        print(f"| {name} | {selection_seconds:.2f} | {seconds:.2f} | {ratio:.1f} |")


def simulate_tables(rng):
    """Yield a description, the feature `b`, and its contribution to the target with the noise."""
    progress = np.linspace(0, 1, SIMULATED_ROW_COUNT)
    b, noise = rng.normal(size=(2, SIMULATED_ROW_COUNT))
    season, other_season = np.sin(6 * np.pi * progress + rng.uniform(0, 2 * np.pi, (2, 1)))
    series, series_noise = signal.lfilter([0.14], [1, -0.99], [b, noise])
    yield "Stable: independent rows", b, b + noise
    yield "Stable: autocorrelation of 0.99", series, series + series_noise
    yield "Stable: random walks", b.cumsum(), b.cumsum() + noise.cumsum()
    seasonal = 2 * season + 0.3 * b
    yield "Stable: seasons and a U shape", seasonal, seasonal**2 + 3 * other_season + noise
    yield "Reverses in the last quarter", b, np.where(progress < 0.75, b, -b) + noise
    yield "Ends before the last quarter", b, np.where(progress < 0.75, b, 0) + noise


def report_alarms(seed):
    alarm_counts = {}
    for index in range(SIMULATION_COUNT):
        rng = np.random.default_rng([seed, index])
        for description, b, contribution in simulate_tables(rng):
            X = pd.DataFrame({"a": rng.normal(size=len(b)), "b": b, "step": np.arange(len(b))})
            # The warning does not depend on the decisions, so one round with `keep` suffices.
            result = nbboruta.select(
                X, X.a + contribution, time="step", keep=["a", "b"], max_rounds=1, n_jobs=1
            )
            has_alarm = any(item.code == "unstable_effect" for item in result.diagnostics)
            alarm_counts[description] = alarm_counts.get(description, 0) + has_alarm
    print(f"| Effect | Warnings in {SIMULATION_COUNT} tables |\n|---|---|")
    for description, count in alarm_counts.items():
        print(f"| {description} | {count} |")


def main():
    reports = {"jaccard": report_jaccard, "time": report_time, "alarms": report_alarms}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=reports)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nbboruta.DataWarning)
    for name in arguments.sections or reports:
        reports[name](arguments.seed)
        print(flush=True)


if __name__ == "__main__":
    main()
