"""Generators of tables with known relevant features. Each takes a seed; the target is "y"."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

type LabeledTable = tuple[pd.DataFrame, set[str]]  # the table and its relevant columns
type TableGenerator = Callable[[int], LabeledTable]

MADELON_RELEVANT = (
    *(29, 49, 65, 106, 129, 154, 242, 282, 319, 337),
    *(339, 379, 434, 443, 452, 454, 456, 473, 476, 494),
)


def _build_table(X: np.ndarray, y: np.ndarray, relevant_count: int) -> LabeledTable:
    """The first `relevant_count` columns are relevant."""
    frame = pd.DataFrame(X.astype("float32")).add_prefix("x")
    return frame.assign(y=y), set(frame.columns[:relevant_count])


def _sample_binary_target(rng: np.random.Generator, log_odds: np.ndarray) -> np.ndarray:
    return (log_odds + rng.logistic(size=len(log_odds)) > 0).astype(int)


def _sample_normal_features(
    seed: int, row_count: int, column_count: int
) -> tuple[np.random.Generator, np.ndarray]:
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(row_count, column_count))


def _build_labels(prefix: str, indices: Iterable[int]) -> set[str]:
    return {f"{prefix}{index}" for index in indices}


def load_madelon(seed: int) -> LabeledTable:
    """Guyon's NIPS 2003 table, from the directory NBBORUTA_DATA."""
    frame = pd.read_csv(Path(os.environ["NBBORUTA_DATA"]) / "madelon.csv.gz")
    y = pd.factorize(frame.pop("decision"), sort=True)[0]
    return frame.astype("float32").copy().assign(y=y), _build_labels("V", MADELON_RELEVANT)


def make_noise_table(seed: int, row_count: int = 1000, column_count: int = 100) -> LabeledTable:
    """The target is independent of all features."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    return _build_table(X, rng.integers(0, 2, row_count), 0)


def make_graded_table(seed: int, row_count: int = 2000, column_count: int = 200) -> LabeledTable:
    """Twenty additive effects, from weak to strong."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    return _build_table(X, _sample_binary_target(rng, X[:, :20] @ np.linspace(0.15, 1, 20)), 20)


def make_friedman_table(seed: int, row_count: int = 2000, column_count: int = 100) -> LabeledTable:
    """Friedman's first regression problem."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(row_count, column_count))
    x0, x1, x2, x3, x4 = X[:, :5].T
    mean = 10 * np.sin(np.pi * x0 * x1) + 20 * (x2 - 0.5) ** 2 + 10 * x3 + 5 * x4
    return _build_table(X, mean + rng.normal(size=row_count), 5)


def make_genes_table(seed: int, row_count: int = 150, column_count: int = 3000) -> LabeledTable:
    """Few rows, and three groups of ten correlated relevant columns."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    factors = rng.normal(size=(row_count, 3))
    for start, factor in zip((0, 10, 20), factors.T, strict=True):
        noise = rng.normal(size=(row_count, 10)) * np.linspace(0.2, 0.9, 10)
        X[:, start : start + 10] = factor[:, None] + noise
    return _build_table(X, (factors.sum(1) + 0.5 * rng.normal(size=row_count) > 0).astype(int), 30)


def make_cardinality_table(
    seed: int, row_count: int = 2000, column_count: int = 60
) -> LabeledTable:
    """Relevant binary columns among continuous noise."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    X[:, :20] = rng.integers(0, 2, (row_count, 20))
    return _build_table(
        X, _sample_binary_target(rng, (X[:, :8] - 0.5) @ np.linspace(0.45, 0.9, 8)), 8
    )


def make_xor_table(seed: int, row_count: int = 2000, column_count: int = 50) -> LabeledTable:
    """One pure two-way interaction and one main effect."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    return _build_table(X, _sample_binary_target(rng, 2 * np.sign(X[:, 0] * X[:, 1]) + X[:, 2]), 3)


def make_tall_table(seed: int, row_count: int = 50_000, column_count: int = 200) -> LabeledTable:
    """Many rows: weak effects, ten noisy copies and one interaction."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    X[:, 20:30] = X[:, 10:20] + rng.normal(size=(row_count, 10)) * 0.7
    log_odds = X[:, :20] @ np.geomspace(0.06, 1, 20) + X[:, 30] * X[:, 19] - 1
    return _build_table(X, _sample_binary_target(rng, log_odds), 31)


def make_multiclass_table(
    seed: int, row_count: int = 3000, column_count: int = 120
) -> LabeledTable:
    """Six classes, each with two relevant columns."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    utility = X[:, :6] * np.linspace(0.5, 1.5, 6) + X[:, 6:12] * 0.5
    return _build_table(X, (utility + rng.gumbel(size=(row_count, 6))).argmax(1), 12)


def make_rare_table(seed: int, row_count: int = 10_000, column_count: int = 80) -> LabeledTable:
    """About 2% positives."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    return _build_table(X, _sample_binary_target(rng, X[:, :8] @ np.linspace(0.3, 0.8, 8) - 5), 8)


def make_counts_table(seed: int, row_count: int = 3000, column_count: int = 100) -> LabeledTable:
    """Poisson features and a Poisson target."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.uniform(0.3, 8, column_count), size=(row_count, column_count))
    standardized = (X[:, :10] - X[:, :10].mean(0)) / X[:, :10].std(0)
    return _build_table(X, rng.poisson(np.exp(0.5 + standardized @ np.linspace(0.06, 0.3, 10))), 10)


def make_flags_table(seed: int, row_count: int = 5000, column_count: int = 400) -> LabeledTable:
    """Sparse binary columns, each nonzero in 1% to 8% of the rows."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, column_count)) < rng.uniform(0.01, 0.08, column_count)
    effects = np.linspace(0.8, 2, 15) * rng.choice([-1, 1], 15)
    return _build_table(X, _sample_binary_target(rng, X[:, :15] @ effects), 15)


def make_heavy_tails_table(
    seed: int, row_count: int = 2000, column_count: int = 100
) -> LabeledTable:
    """Regression with outliers in the columns and in the target."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, size=(row_count, column_count))
    mean = np.arcsinh(X[:, :10]) @ np.linspace(0.2, 1, 10)
    return _build_table(X, mean + rng.standard_t(1.5, size=row_count), 10)


def make_categories_table(seed: int, row_count: int = 4000, column_count: int = 60) -> LabeledTable:
    """Text columns of 3 to 200 levels and numeric columns; six and two are relevant."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    levels = [3, 5, 8, 12, 20, 40, *rng.choice([3, 5, 10, 30, 80, 200], 24)]
    codes = [rng.integers(0, count, row_count) for count in levels]
    log_odds = 0.5 * X[:, 0] + 0.3 * X[:, 1]
    for count, column in zip(levels[:6], codes, strict=False):
        log_odds += rng.permutation(np.linspace(-0.9, 0.9, count))[column]
    frame, relevant = _build_table(X, _sample_binary_target(rng, log_odds), 2)
    text = {
        f"c{index}": np.char.add("level ", column.astype(str)) for index, column in enumerate(codes)
    }
    return frame.assign(**text), relevant | _build_labels("c", range(6))


def make_missing_table(seed: int, row_count: int = 3000, column_count: int = 80) -> LabeledTable:
    """Up to half of each column is missing; in two columns only missingness is informative."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    is_missing = rng.random((row_count, column_count)) < rng.uniform(0.1, 0.5, column_count)
    log_odds = X[:, :8] @ np.linspace(0.4, 1, 8) + is_missing[:, 8] - is_missing[:, 9].astype(float)
    return _build_table(np.where(is_missing, np.nan, X), _sample_binary_target(rng, log_odds), 10)


def make_non_monotone_table(
    seed: int, row_count: int = 3000, column_count: int = 100
) -> LabeledTable:
    """U-shaped, periodic and interval effects, with no linear trend."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    log_odds = (
        (np.abs(X[:, :3]) - 0.8) @ [0.6, 1, 1.4]
        + np.cos(3 * X[:, 3:6]) @ [0.5, 0.7, 1]
        + ((np.abs(X[:, 6:9]) < 0.4) - 0.3) @ [0.7, 1, 1.3]
    )
    return _build_table(X, _sample_binary_target(rng, log_odds), 9)


def load_with_shuffled_copies(load_dataset: Callable, copy_count: int, seed: int) -> LabeledTable:
    """A real table, whose varying columns all count as relevant, plus shuffled copies of them."""
    rng = np.random.default_rng(seed)
    X, y = load_dataset(return_X_y=True)
    X = X[:, X.std(0) > 0]
    return _build_table(
        np.hstack([X, *(rng.permuted(X, axis=0) for _ in range(copy_count))]), y, X.shape[1]
    )


def make_clusters_table(seed: int, row_count: int = 3000, column_count: int = 150) -> LabeledTable:
    """Three classes of three clusters each, with linear combinations of the informative columns."""
    X, y = datasets.make_classification(
        row_count,
        column_count,
        n_informative=8,
        n_redundant=6,
        n_classes=3,
        n_clusters_per_class=3,
        shuffle=False,
        random_state=seed,
    )
    order = np.random.default_rng(seed).permutation(row_count)
    return _build_table(X[order], y[order], 14)


def make_blocks_table(seed: int, row_count: int = 1500, column_count: int = 300) -> LabeledTable:
    """The irrelevant features form blocks of ten correlated columns."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    X[:, 10:] = 0.5 * X[:, 10:] + np.repeat(
        rng.normal(size=(row_count, column_count // 10 - 1)), 10, axis=1
    )
    return _build_table(X, _sample_binary_target(rng, X[:, :10] @ np.linspace(0.3, 1, 10)), 10)


def make_small_table(seed: int, row_count: int = 200, column_count: int = 25) -> LabeledTable:
    """A small survey with five-point scales."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 6, (row_count, column_count))
    return _build_table(X, _sample_binary_target(rng, (X[:, :5] - 3) @ np.linspace(0.5, 1.1, 5)), 5)


def make_products_table(seed: int, row_count: int = 5000, column_count: int = 60) -> LabeledTable:
    """Three pure product interactions and two main effects."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    log_odds = (X[:, 0:6:2] * X[:, 1:6:2]) @ [0.7, 1, 1.5] + X[:, 6:8] @ [0.3, 0.8]
    return _build_table(X, _sample_binary_target(rng, log_odds), 8)


def make_wide_regression_table(
    seed: int, row_count: int = 400, column_count: int = 1500
) -> LabeledTable:
    """Six linear effects among many more columns than rows."""
    rng, X = _sample_normal_features(seed, row_count, column_count)
    return _build_table(X, X[:, :6] @ np.linspace(0.6, 1.2, 6) + rng.normal(size=row_count), 6)


def make_simulation_table(
    column_count: int, informative_fraction: float, seed: int
) -> LabeledTable:
    """The simulation of the PowerShap paper: 5,000 rows and no redundant features."""
    informative_count = int(column_count * informative_fraction)
    X, y = datasets.make_classification(
        5000,
        column_count,
        n_informative=informative_count,
        n_redundant=0,
        shuffle=False,
        random_state=seed,
    )
    order = np.random.default_rng(seed).permutation(len(y))
    return _build_table(X[order], y[order], informative_count)


TUNING_TABLES: dict[str, TableGenerator] = {
    "madelon": load_madelon,
    "noise": make_noise_table,
    "graded": make_graded_table,
    "friedman": make_friedman_table,
    "genes": make_genes_table,
    "cardinality": make_cardinality_table,
    "xor": make_xor_table,
    "tall": make_tall_table,
    "multiclass": make_multiclass_table,
    "rare": make_rare_table,
    "counts": make_counts_table,
    "flags": make_flags_table,
    "heavy_tails": make_heavy_tails_table,
    "categories": make_categories_table,
    "missing": make_missing_table,
    "non_monotone": make_non_monotone_table,
    "cancer": partial(load_with_shuffled_copies, datasets.load_breast_cancer, 5),
}
# No parameter is tuned on these, so they reveal overfitting to the tuning tables.
HELD_OUT_TABLES: dict[str, TableGenerator] = {
    "clusters": make_clusters_table,
    "blocks": make_blocks_table,
    "small": make_small_table,
    "products": make_products_table,
    "wide_regression": make_wide_regression_table,
    "digits": partial(load_with_shuffled_copies, datasets.load_digits, 2),
    "diabetes": partial(load_with_shuffled_copies, datasets.load_diabetes, 9),
}
SIMULATION_TABLES: dict[str, TableGenerator] = {
    f"simulation-{column_count}-{percent}": partial(
        make_simulation_table, column_count, percent / 100
    )
    for column_count in (20, 100, 250)
    for percent in (10, 33, 50)
}
TABLES = TUNING_TABLES | HELD_OUT_TABLES | SIMULATION_TABLES
REGRESSION_TABLE_NAMES = {"friedman", "counts", "heavy_tails", "wide_regression", "diabetes"}
