"""Compare small feature subsets: `uv run benchmarks/small_sets.py --run nbboruta gain`.

`--run` caches the selections of those contenders. Without it, the script reports on all cached
selections, which must include nbboruta and gain. The contender catboost requires a Python 3.14
environment with .ci/optional-libraries.txt installed.

The tables are read from real/ in the directory NBBORUTA_DATA. Each contender selects on 70% of at
most 8,000 rows. The reference model, LightGBM with 200 rounds, is fitted to the selected columns
and scored on the other rows; its predictions are cached too. Times are CPU seconds on one thread,
and each core takes one table at a time.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble, metrics, model_selection

SUBSET_SIZES = (4, 8, 16, 32)
MAX_ROWS = 8000
MAX_REFERENCE_TREES = 1000  # a round grows one tree per class, so 26 classes would take minutes
BOOTSTRAP_COUNT = 30
MIN_RETAINED_LIFT = 0.97
REGRESSION_TABLE_NAMES = (
    "communities_crime",
    "gas_concentration",
    "melting_point",
    "online_news",
    "pol",
    "solubility",
)
CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "nbboruta-small-sets"
ALL_ROWS = slice(None)

type Subsets = dict[str, list[int]]  # column indices by size ("4", "8", ...), or by "selected"


class TableSplit:
    """One train/test split of one table."""

    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.seed = seed
        self.is_classification = name not in REGRESSION_TABLE_NAMES
        table = read_table(name)
        table = table.sample(min(len(table), MAX_ROWS), random_state=seed)
        y = table.pop("target").to_numpy()
        if self.is_classification:
            _, y = np.unique(y, return_inverse=True)
        # LightGBM refuses some characters in column names.
        X = table.reset_index(drop=True).set_axis(range(table.shape[1]), axis=1).add_prefix("x")
        self.X, self.X_test, self.y, self.y_test = model_selection.train_test_split(
            X, y, test_size=0.3, random_state=seed, stratify=y if self.is_classification else None
        )
        self.all_columns = list(range(X.shape[1]))

    def build_reference_model(self, round_count: int = 200) -> lightgbm.LGBMModel:
        model_type = lightgbm.LGBMClassifier if self.is_classification else lightgbm.LGBMRegressor
        trees_per_round = len(np.unique(self.y)) if self.is_classification else 1
        round_count = min(round_count, MAX_REFERENCE_TREES // trees_per_round)
        return model_type(n_estimators=round_count, importance_type="gain", n_jobs=1, verbose=-1)

    def predict_test_rows(self, columns: list[int]) -> np.ndarray:
        """Return the cached predictions of the reference model fitted to `columns`."""
        columns = sorted(columns)
        path = CACHE_DIRECTORY / f"{self.name}-{self.seed}-{joblib.hash(columns)}.npz"
        if not path.exists():
            model = self.build_reference_model().fit(self.X.iloc[:, columns], self.y)
            predict = model.predict_proba if self.is_classification else model.predict
            np.savez(path, outputs=predict(self.X_test.iloc[:, columns]))
        with np.load(path) as archive:
            return archive["outputs"]

    def compute_lift(self, columns: list[int], rows: np.ndarray | slice) -> float:
        """Return the score above the null model's: R2, or one-vs-rest ROC AUC minus 0.5."""
        if not columns:
            return 0.0
        y = self.y_test[rows]
        outputs = self.predict_test_rows(columns)[rows]
        if not self.is_classification:
            return metrics.r2_score(y, outputs)
        codes = np.unique(y)[1:] if outputs.shape[1] == 2 else np.unique(y)
        return np.mean([metrics.roc_auc_score(y == code, outputs[:, code]) for code in codes]) - 0.5

    def compute_retained_lift(
        self, columns: list[int], rows: np.ndarray | slice = ALL_ROWS
    ) -> float:
        return self.compute_lift(columns, rows) / self.compute_lift(self.all_columns, rows)

    def compute_standard_error(self, columns: list[int]) -> float:
        """Return the paired bootstrap standard error of the retained lift."""
        row_count = len(self.y_test)
        resamples = np.random.default_rng(0).integers(row_count, size=(BOOTSTRAP_COUNT, row_count))
        estimates = [self.compute_retained_lift(columns, rows) for rows in resamples]
        return float(np.std(estimates, ddof=1))


def get_table_directory() -> Path:
    return Path(os.environ["NBBORUTA_DATA"]) / "real"


@cache
def read_table(name: str) -> pd.DataFrame:
    """Read a table, with its text columns as categories."""
    table = pd.read_csv(get_table_directory() / f"{name}.csv.gz")
    text_labels = table.select_dtypes(exclude=["number", "bool"]).columns
    return table.astype(dict.fromkeys(text_labels, "category")).copy()  # one block per dtype


def encode_numerically(X: pd.DataFrame) -> pd.DataFrame:
    """Replace categories by their codes, for the contenders that accept only numbers."""
    categories = X.select_dtypes("category")
    return X.assign(**{label: categories[label].cat.codes for label in categories})


def get_top_subsets(importances: np.ndarray) -> Subsets:
    ranking = np.argsort(-importances, kind="stable").tolist()
    return {str(size): ranking[:size] for size in SUBSET_SIZES}


def select_by_nbboruta(split: TableSplit) -> Subsets:
    import nbboruta

    result = nbboruta.select(split.X, split.y, compact=True, n_jobs=1, progress="off")
    labels_by_key = {"selected": result.selected}
    labels_by_key |= {str(size): result.top(size).selected for size in SUBSET_SIZES}
    return {
        key: split.X.columns.get_indexer(labels).tolist() for key, labels in labels_by_key.items()
    }


def select_by_gain(split: TableSplit) -> Subsets:
    return get_top_subsets(split.build_reference_model().fit(split.X, split.y).feature_importances_)


def select_by_forest(split: TableSplit) -> Subsets:
    if split.is_classification:
        forest = ensemble.RandomForestClassifier(random_state=0)
    else:
        forest = ensemble.RandomForestRegressor(random_state=0)
    return get_top_subsets(forest.fit(encode_numerically(split.X), split.y).feature_importances_)


def select_by_catboost(split: TableSplit) -> Subsets:
    """Eliminate down to the smallest size; the elimination order gives the larger subsets."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    model_type = CatBoostClassifier if split.is_classification else CatBoostRegressor
    model = model_type(iterations=200, thread_count=1, allow_writing_files=False)
    summary = model.select_features(
        encode_numerically(split.X),
        split.y,
        features_for_select=split.all_columns,
        num_features_to_select=SUBSET_SIZES[0],
        steps=5,
        train_final_model=False,
        logging_level="Silent",
    )
    ranking = summary["selected_features"] + summary["eliminated_features"][::-1]
    return {str(size): ranking[:size] for size in SUBSET_SIZES}


def select_by_probatus(split: TableSplit) -> Subsets:
    from probatus.feature_elimination import ShapRFECV

    scoring = "roc_auc_ovr" if split.is_classification else "r2"
    model = split.build_reference_model(round_count=100)
    search = ShapRFECV(model, step=0.2, cv=3, scoring=scoring, n_jobs=1, random_state=0)
    # Exact SHAP values take several times as long, and fail the additivity check on some tables.
    X = encode_numerically(split.X).reset_index(drop=True)
    search.fit(X, pd.Series(split.y), approximate=True, check_additivity=False)
    labels = search.get_reduced_features_set("best_parsimonious")
    return {"selected": split.X.columns.get_indexer(labels).tolist()}


CONTENDERS = {
    "nbboruta": select_by_nbboruta,
    "gain": select_by_gain,
    "forest": select_by_forest,
    "catboost": select_by_catboost,
    "probatus": select_by_probatus,
}
PRELOADED_MODULES = {  # imported before the timer starts
    "nbboruta": "nbboruta.frontends.api",
    "catboost": "catboost",
    "probatus": "probatus.feature_elimination",
}


def get_result_path(contender: str, split: TableSplit) -> Path:
    return CACHE_DIRECTORY / f"{split.name}-{split.seed}-{contender}.json"


def read_result(contender: str, split: TableSplit) -> tuple[Subsets, float]:
    subsets, seconds = json.loads(get_result_path(contender, split).read_text())
    return subsets, seconds


def run_contender(contender: str, split: TableSplit, timeout: float) -> None:
    """Cache the contender's subsets and CPU time, unless it exceeds `timeout` seconds."""
    if contender in PRELOADED_MODULES:
        importlib.import_module(PRELOADED_MODULES[contender])

    def write_result() -> None:
        start = time.process_time()
        subsets = CONTENDERS[contender](split)
        seconds = time.process_time() - start
        get_result_path(contender, split).write_text(json.dumps([subsets, seconds]))

    process = multiprocessing.get_context("fork").Process(target=write_result)
    process.start()
    process.join(timeout)
    if process.is_alive():
        process.kill()
        print(f"{contender} timed out on {split.name} after {timeout:g} s", flush=True)


def compute_metrics(contender: str, split: TableSplit) -> dict[str, object]:
    subsets, seconds = read_result(contender, split)
    row = {"table": split.name, "seed": split.seed, "contender": contender, "seconds": seconds}
    _, row["reference_seconds"] = read_result("gain", split)  # one fit of the reference model
    if str(SUBSET_SIZES[0]) in subsets:
        retained = [split.compute_retained_lift(subsets[str(size)]) for size in SUBSET_SIZES]
        row["top_k_loss"] = 1 - np.mean(retained)
    if "selected" in subsets:
        selected = subsets["selected"]
        row["selected_fraction"] = len(selected) / len(split.all_columns)
        row["retained_lift"] = split.compute_retained_lift(selected)
        row["standard_error"] = split.compute_standard_error(selected)
    return row


def summarize_metrics(rows: pd.DataFrame) -> dict[str, float]:
    by_table = rows.groupby("table").mean(numeric_only=True)
    return {
        "splits": len(rows),
        "top k loss": by_table.top_k_loss.mean(),
        "median selected": by_table.selected_fraction.dropna().median(),
        "mean retained": by_table.retained_lift.mean(),
        "mean seconds": by_table.seconds.mean(),
        "time in reference fits": by_table.seconds.sum() / by_table.reference_seconds.sum(),
    }


def print_report(rows: pd.DataFrame) -> None:
    nbboruta_rows = rows[rows.contender == "nbboruta"]
    by_table = nbboruta_rows.groupby("table").mean(numeric_only=True).drop(columns="seed")
    time_ratios = by_table.seconds / by_table.reference_seconds
    print(by_table.assign(time_ratio=time_ratios).round(3).to_string(), "\n")
    print(f"Time in reference fits: median {time_ratios.median():.1f}, max {time_ratios.max():.1f}")
    mean_errors = by_table.standard_error / np.sqrt(nbboruta_rows.groupby("table").size())
    low_tables = by_table.index[by_table.retained_lift + 2 * mean_errors < MIN_RETAINED_LIFT]
    print(f"Two standard errors below {MIN_RETAINED_LIFT:.0%}: {', '.join(low_tables) or 'none'}")
    summaries = {"nbboruta": summarize_metrics(nbboruta_rows)}
    for peer, peer_rows in rows[rows.contender != "nbboruta"].groupby("contender"):
        summaries[peer] = summarize_metrics(peer_rows)
        paired_rows = nbboruta_rows.merge(peer_rows[["table", "seed"]])
        summaries[f"  nbboruta on {peer}'s splits"] = summarize_metrics(paired_rows)
    print(pd.DataFrame(summaries).T.round(4).to_string(na_rep=""))


def process_table(
    name: str, seeds: list[int], run: list[str] | None, timeout: float
) -> list[dict[str, object]]:
    """Run the contenders in `run`, or else return the metrics of the cached selections."""
    rows = []
    for split in (TableSplit(name, seed) for seed in seeds):
        for contender in run or CONTENDERS:
            if run:
                run_contender(contender, split, timeout)
            elif get_result_path(contender, split).exists():
                rows.append(compute_metrics(contender, split))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", help="by default, all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--run", nargs="+", choices=CONTENDERS, help="omit to print the report")
    parser.add_argument("--timeout", type=float, default=150, help="seconds per run")
    args = parser.parse_args()
    table_paths = sorted(get_table_directory().glob("*.csv.gz"))
    tables = args.tables or [path.name.removesuffix(".csv.gz") for path in table_paths]
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with ProcessPoolExecutor() as executor:
        process = partial(process_table, seeds=args.seeds, run=args.run, timeout=args.timeout)
        rows = list(chain.from_iterable(executor.map(process, tables)))
    if rows:
        print_report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
