"""Ablate each statistic and constant of the default rule: `uv run benchmarks/ablation.py`.

Each variant runs on the synthetic tables, the tests' hard tables and, if NBBORUTA_DATA is set,
four public tables with permuted copies of their columns. Results are relative to the full rule.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from real import iter_public_tables
from tables import HELD_OUT_TABLES, TUNING_TABLES

import nbboruta
from nbboruta.data.target import RegressionTarget
from nbboruta.methods.permutation_test import interaction_search, marginal_statistics, plan
from nbboruta.methods.permutation_test.feature_sample import FeatureSample
from nbboruta.methods.permutation_test.interaction_search import INTERACTION_ORDERS
from nbboruta.methods.permutation_test.marginal_statistics import BinnedColumnBlock
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from hard_effect_tables import TABLE_FACTORIES

SEED_COUNT = 2
PUBLIC_TABLE_NAMES = ("communities_crime", "dna_splice", "spambase", "colon_alon")
FIXED_PARAMETERS = ("min_rounds",)  # derived from the significance level, not tuned
SCALE_FACTORS = (0.5, 2)

type Case = tuple[pd.DataFrame, dict, set]  # the table, the options and the relevant columns


class Metrics(NamedTuple):
    recall: float  # the mean over tables, so that a table of many near-duplicates cannot dominate
    false_positives: int


def iter_cases() -> Iterator[Case]:
    has_public_data = "NBBORUTA_DATA" in os.environ
    skipped_names = {"tall"} if has_public_data else {"tall", "madelon"}
    for seed in range(SEED_COUNT):
        yield from (make_case(seed) for make_case in TABLE_FACTORIES)
        for name, make_table in (TUNING_TABLES | HELD_OUT_TABLES).items():
            if name not in skipped_names:
                frame, relevant = make_table(seed)
                yield frame, {}, relevant
    if not has_public_data:
        return
    for name, X, y in iter_public_tables():
        if name in PUBLIC_TABLE_NAMES:
            permuted = X.sample(frac=1, random_state=0, ignore_index=True).add_prefix("copy of ")
            yield X.join(permuted).assign(y=y), {}, set(X)


def disable_statistic(kind: str) -> AbstractContextManager:
    original = BinnedColumnBlock.compute_statistics

    def compute_statistics(*args, **kwargs):
        return (statistics for statistics in original(*args, **kwargs) if statistics.kind != kind)

    return patch.object(BinnedColumnBlock, "compute_statistics", compute_statistics)


def disable_target_component(name: str) -> AbstractContextManager:
    original = RegressionTarget.compute_components

    def compute_components(target):
        return {key: values for key, values in original(target).items() if key != name}

    return patch.object(RegressionTarget, "compute_components", compute_components)


@contextmanager
def override_parameters(**values: object) -> Generator[None]:
    """Replace the frozen FAST_RULE_PARAMETERS in every module that has imported it."""
    parameters = replace(FAST_RULE_PARAMETERS, **values)
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("nbboruta.") and "FAST_RULE_PARAMETERS" in vars(module):
                stack.enter_context(patch.object(module, "FAST_RULE_PARAMETERS", parameters))
        yield


def build_variants() -> dict[str, AbstractContextManager]:
    variants = {f"no {kind}": disable_statistic(kind) for kind in ("shape", "subset", "missing")}
    for name in ("spread", "raw_value", "classes"):
        variants[f"no {name}"] = disable_target_component(name)
    variants |= {
        "no residual": patch.object(
            plan, "compute_single_index_residuals", lambda values, *_, **__: values
        ),
        "no partial correlation": patch.object(
            FeatureSample, "compute_residual_variance_fractions", lambda *_: 1
        ),
        "no correlated features": override_parameters(correlation_threshold=2),
        "no Bennett correction": patch.object(
            marginal_statistics, "apply_bennett_correction", lambda z_scores, _: z_scores**2
        ),
        "no two-way tables": patch.object(
            interaction_search, "_search_two_way_tables", lambda *_: []
        ),
    }
    for order in INTERACTION_ORDERS:
        other_orders = tuple(other for other in INTERACTION_ORDERS if other != order)
        variants[f"no products of {order}"] = patch.object(
            interaction_search, "INTERACTION_ORDERS", other_orders
        )
    for name, value in asdict(FAST_RULE_PARAMETERS).items():
        if name in FIXED_PARAMETERS:
            continue
        for factor in SCALE_FACTORS:
            scaled = np.multiply(value, factor).astype(np.array(value).dtype).tolist()
            variants[f"{name} x {factor}"] = override_parameters(**{name: scaled})
    return variants


def measure_cases(cases: list[Case]) -> Metrics:
    recalls = []
    false_positives = 0
    for seed, (frame, options, relevant) in enumerate(cases):
        result = nbboruta.select(frame, "y", random_state=seed, n_jobs=1, progress="off", **options)
        if relevant:
            recalls.append(len(relevant.intersection(result.confirmed)) / len(relevant))
        false_positives += len(set(result.confirmed) - relevant)
    return Metrics(float(np.mean(recalls)), false_positives)


@cache
def load_cases() -> list[Case]:
    cases = list(iter_cases())
    warnings.simplefilter("ignore", nbboruta.DataWarning)
    frame, options, _ = cases[0]
    nbboruta.select(frame, "y", **options)  # imports the modules that `override_parameters` patches
    return cases


def measure_variant(name: str) -> Metrics:
    cases = load_cases()
    with build_variants()[name]:
        return measure_cases(cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="substrings of variant names; by default, all")
    patterns = parser.parse_args().patterns
    cases = load_cases()
    baseline = measure_cases(cases)
    print(
        f"{len(cases)} tables: recall {baseline.recall:.1%}, "
        f"{baseline.false_positives} false positives\n"
    )
    print("| Variant | Recall (points) | False positives |\n|---|---|---|")
    names = [
        name
        for name in build_variants()
        if not patterns or any(pattern in name for pattern in patterns)
    ]
    with ProcessPoolExecutor() as executor:
        metrics_by_name = dict(zip(names, executor.map(measure_variant, names), strict=True))
    for name, metrics in metrics_by_name.items():
        print(
            f"| {name} | {100 * (metrics.recall - baseline.recall):+.1f} "
            f"| {metrics.false_positives - baseline.false_positives:+d} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
