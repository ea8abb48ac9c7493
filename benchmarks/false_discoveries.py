"""Compare `fdr=0.1` with IPSS and t-tests: `uv run --with ipss benchmarks/false_discoveries.py`.

The tables have 300 rows and 1,000 columns in correlated blocks of ten, with 80 weak effects.
"""

import argparse
import time
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

import nbboruta

SEED_COUNT = 5
TARGET_FDR = 0.1


def make_table(seed: int) -> tuple[np.ndarray, np.ndarray, set[int]]:
    """The relevant columns fill whole blocks for even seeds, and are random for odd seeds."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(300) % 2
    X = rng.normal(size=(300, 1000)) + np.repeat(rng.normal(size=(300, 100)), 10, axis=1)
    relevant = rng.choice(1000, 80, replace=False) if seed % 2 else np.arange(80)
    X[:, relevant] += 0.53 * y[:, None] * rng.choice([-1, 1], 80)
    return X, y, set(relevant.tolist())


def select_by_t_tests(X: np.ndarray, y: np.ndarray) -> Iterable[int]:
    p_values = stats.ttest_ind(X[y == 0], X[y == 1]).pvalue
    return np.flatnonzero(stats.false_discovery_control(p_values) <= TARGET_FDR)


def select_by_nbboruta(X: np.ndarray, y: np.ndarray, fdr: float | None = None) -> Iterable[int]:
    return nbboruta.select(X, y, fdr=fdr, progress="off").confirmed


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    from ipss import ipss

    contenders = {
        "nbboruta": select_by_nbboruta,
        f"nbboruta, fdr={TARGET_FDR}": lambda X, y: select_by_nbboruta(X, y, TARGET_FDR),
        "IPSS": lambda X, y: ipss(X, y, target_fdr=TARGET_FDR, n_jobs=2)["selected_features"],
        "Benjamini-Hochberg on t-tests": select_by_t_tests,
    }
    select_by_nbboruta(*make_table(0)[:2])  # warm-up, so that imports are not timed
    rows = []
    for seed in range(SEED_COUNT):
        X, y, relevant = make_table(seed)
        for name, select_features in contenders.items():
            start = time.perf_counter()
            selected = set(map(int, select_features(X, y)))
            seconds = time.perf_counter() - start
            false_fraction = len(selected - relevant) / max(len(selected), 1)
            rows.append((name, len(selected & relevant), false_fraction, seconds))
    results = pd.DataFrame(rows, columns=["contender", "true positives", "FDR", "seconds"])
    print(results.groupby("contender", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
