"""Compare each published procedure with its reference implementation.

    uv pip install --overrides benchmarks/overrides.txt Boruta==0.4.3 powershap==0.1.0.1
    uv run benchmarks/procedures.py [COMPARISON ...]

A peer is timed once, and its results are cached in build/procedures.json. Madelon, ozone and
real/spambase are read from the directory NBBORUTA_DATA.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from contenders import (
    SelectFunction,
    build_nbboruta,
    build_powershap,
    wrap_array_selector,
    wrap_sklearn_selector,
)
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.metrics import roc_auc_score
from tables import TABLES, LabeledTable, TableGenerator, make_graded_table

CACHE_PATH = Path(__file__).parent.parent / "build" / "procedures.json"
ROW_COUNT = 1055
COLUMN_COUNT = 41
POWERSHAP_TABLES = ("madelon", "simulation-20-33", "simulation-100-33", "simulation-250-33")


@dataclass(frozen=True)
class Comparison:
    make_table: TableGenerator
    options: dict[str, object]
    peer_name: str = ""  # the cache key; comparisons with the same one share the peer's results
    build_peer: Callable[[int], SelectFunction] | None = None
    score_selection: Callable[[Iterable[str]], float] | None = None
    seed_count: int = 1


def read_public_table(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["NBBORUTA_DATA"]) / f"{name}.csv.gz")


def load_ozone(seed: int) -> LabeledTable:
    """The example of Kursa and Rudnicki (2010), with the columns that they confirm."""
    frame = read_public_table("ozone").dropna().rename(columns={"V4": "y"})
    return frame, {f"V{index}" for index in (1, 5, 7, 8, 9, 10, 11, 12, 13)}


def split_spambase() -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = read_public_table("real/spambase").sample(frac=1, random_state=0)
    frame = frame.iloc[:, :COLUMN_COUNT].assign(y=pd.factorize(frame["target"])[0])
    return frame[:ROW_COUNT], frame[ROW_COUNT:]


def load_spambase(seed: int) -> LabeledTable:
    train, _ = split_spambase()
    return train, set()


def score_on_spambase(selected: Iterable[str]) -> float:
    """Return the test ROC AUC of a default LightGBM on the selected columns."""
    train, test = split_spambase()
    columns = sorted(selected)
    model = LGBMClassifier(verbose=-1).fit(train[columns], train.y)
    return roc_auc_score(test.y, model.predict_proba(test[columns])[:, 1])


def build_forest() -> RandomForestClassifier:
    """The tree count and depth equal those of the built-in forest."""
    return RandomForestClassifier(150, max_depth=7, n_jobs=-1)


def build_boruta_py(seed: int) -> SelectFunction:
    from boruta import BorutaPy

    return wrap_array_selector(BorutaPy(build_forest(), n_estimators=150, random_state=seed))


def build_sklearn_wrapper(selector_type: type, seed: int, **parameters: object) -> SelectFunction:
    model = LGBMClassifier(verbose=-1, random_state=seed)
    return wrap_sklearn_selector(selector_type(model, scoring="roc_auc", cv=5, **parameters))


def build_two_step_comparison(**options: object) -> Comparison:
    # The number of rounds for a borderline column varies widely, so this uses several seeds.
    make_table = partial(make_graded_table, row_count=ROW_COUNT, column_count=COLUMN_COUNT)
    options = {"rule": "two-step", **options}
    return Comparison(make_table, options, "BorutaPy", build_boruta_py, seed_count=3)


def build_sequential_comparison(method: str, k: int) -> Comparison:
    build_peer = partial(
        build_sklearn_wrapper, SequentialFeatureSelector, n_features_to_select=k, direction=method
    )
    options = {"method": method, "k": k}
    return Comparison(
        load_spambase, options, f"scikit-learn {method}", build_peer, score_on_spambase
    )


def build_powershap_comparison(table: str) -> Comparison:
    build_peer = partial(build_powershap, True)
    return Comparison(TABLES[table], {"method": "powershap"}, f"powershap on {table}", build_peer)


COMPARISONS = {
    "two-step": build_two_step_comparison(),
    "two-step-own": build_two_step_comparison(model=build_forest()),
    "oob": Comparison(
        load_ozone, {"rule": "classic", "importance": "oob", "categorical": ["V1", "V2", "V3"]}
    ),
    **{f"powershap-{table}": build_powershap_comparison(table) for table in POWERSHAP_TABLES},
    "rfe": Comparison(
        load_spambase,
        {"method": "rfe"},
        "scikit-learn RFECV",
        partial(build_sklearn_wrapper, RFECV),
        score_on_spambase,
    ),
    "forward": build_sequential_comparison("forward", 5),
    "backward": build_sequential_comparison("backward", COLUMN_COUNT - 2),
}


def measure_selector(comparison: Comparison, select_features: SelectFunction, seed: int) -> dict:
    X, relevant = comparison.make_table(seed)
    y = X.pop("y")
    start = time.perf_counter()
    selected = set(select_features(X, y))
    seconds = time.perf_counter() - start
    if comparison.score_selection:
        summary = f"{len(selected)} columns, ROC AUC {comparison.score_selection(selected):.3f}"
    else:
        summary = f"{len(selected & relevant)} of {len(relevant)}, {len(selected - relevant)} false"
    return {"seconds": seconds, "summary": summary, "selected": sorted(selected)}


def measure_peer(comparison: Comparison, seed: int) -> dict | None:
    if comparison.build_peer is None:
        return None
    cache = json.loads(CACHE_PATH.read_text()) if CACHE_PATH.exists() else {}
    key = f"{comparison.peer_name}, {seed}"
    if key not in cache:
        cache[key] = measure_selector(comparison, comparison.build_peer(seed), seed)
        CACHE_PATH.parent.mkdir(exist_ok=True)
        CACHE_PATH.write_text(json.dumps(cache))
    return cache[key]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparisons", nargs="*", choices=list(COMPARISONS))
    names = parser.parse_args().comparisons or COMPARISONS
    warnings.simplefilter("ignore")
    print("| Comparison | Seed | nbboruta | Peer | Speedup | Differing columns |")
    print("|---" * 6 + "|")
    for name in names:
        comparison = COMPARISONS[name]
        for seed in range(comparison.seed_count):
            select_features = build_nbboruta(True, seed, **comparison.options)
            result = measure_selector(comparison, select_features, seed)
            cells = [name, str(seed), f"{result['seconds']:.2f} s: {result['summary']}"]
            if peer_result := measure_peer(comparison, seed):
                cells += [
                    f"{peer_result['seconds']:.1f} s: {peer_result['summary']}",
                    f"{peer_result['seconds'] / result['seconds']:.1f}",
                    str(len(set(result["selected"]) ^ set(peer_result["selected"]))),
                ]
            else:
                cells += ["", "", ""]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
