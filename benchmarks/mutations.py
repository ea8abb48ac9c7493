"""Mutation testing: apply one mutation at a time to a temporary copy, and run the tests.

The script fails if a mutant survives, or if a pattern does not occur exactly once in its file.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

import pytest

PROJECT_ROOT = Path(__file__).parents[1]
LOG_NAME = "pytest.log"
STEP_DOWN = "methods/permutation_test/step_down.py"
SAMPLERS = "methods/null_samplers"
SPLITS = "data/splits.py"
STEP_DOWN_TESTS = "methods/test_step_down.py"
SAMPLER_TESTS = "methods/test_null_samplers.py"
SPLIT_TESTS = "data/test_splits.py"
TIME_TESTS = "methods/test_time_sampler.py"
GIVEN_TESTS = "methods/test_given_confounders.py"
# Imported once, by the fork server. No module of nbboruta may be among them.
PRELOADED_MODULES = ["IPython", "lightgbm", "pandas", "scipy.signal", "sklearn.ensemble"]


class Mutation(NamedTuple):
    description: str
    path: str  # relative to nbboruta/
    pattern: str
    replacement: str
    test_id: str  # the file or test that should fail, relative to tests/


# fmt: off
MUTATIONS = {
    "decision": [
        Mutation("a tied shadow is not an exceedance", STEP_DOWN,
                 "np.searchsorted(pool, self.scores)",
                 "np.searchsorted(pool, self.scores, 'right')",
                 "methods/test_shadow_exchangeability.py"),
        Mutation("q-values are not adjusted", "methods/boruta/fast_rule.py",
                 "stats.false_discovery_control(p_values)", "p_values",
                 "methods/test_evidence.py::"
                 "test_fdr_increases_discoveries_and_bounds_the_false_fraction"),
        Mutation("the threshold does not step down", STEP_DOWN,
                 "self.ranks[features] + 1", "rank_count", STEP_DOWN_TESTS),
        Mutation("the step-down continues past a failure", STEP_DOWN,
                 "np.logical_and.accumulate(has_passed)", "has_passed", STEP_DOWN_TESTS),
        Mutation("an error takes at least five exceedances", STEP_DOWN,
                 "features_per_exceedance, 1)", "features_per_exceedance, 5)", STEP_DOWN_TESTS),
        Mutation("the sampling error of the permutations is ignored", STEP_DOWN,
                 "lower_tail <= alpha", "lower_tail <= 0.5", STEP_DOWN_TESTS),
        Mutation("the error rate is four times too high", STEP_DOWN,
                 "<= self.error_rate *", "<= 4 * self.error_rate *", STEP_DOWN_TESTS),
    ],
    "shadows": [
        Mutation("rows are not permuted", f"{SAMPLERS}/independent.py",
                 "sliding_window_view(cycle, count, axis=0)[row_order[rows]]",
                 "self.observed_values[rows][:, :, None].repeat(count, 2)", SAMPLER_TESTS),
        Mutation("a round's permutations are identical", f"{SAMPLERS}/independent.py",
                 "[row_order[rows]]", "[row_order[rows]][:, :, :1].repeat(count, 2)",
                 SAMPLER_TESTS),
        Mutation("groups and time are ignored", f"{SAMPLERS}/factory.py",
                 "if not problem.has_dependent_rows:", "if True:", SAMPLER_TESTS),
        Mutation("groups are not permuted", f"{SAMPLERS}/row_permutation.py",
                 "rng.permuted(identity, axis=0)", "identity", SAMPLER_TESTS),
        Mutation("a series is not whitened", f"{SAMPLERS}/whitening.py",
                 "_fit_forward_stepwise(lag_means, values.astype(float))",
                 "np.zeros(len(lag_operators))", SAMPLER_TESTS),
        Mutation("the block length is 1", f"{SAMPLERS}/whitening.py",
                 "max(int(np.sqrt(mean_length)), _MIN_BLOCK_LENGTH)", "1",
                 "methods/test_shadow_exchangeability.py"),
        Mutation("the given columns are not regressed out", f"{SAMPLERS}/conditional.py",
                 "flattened - weighted_fit", "flattened", SAMPLER_TESTS),
        Mutation("shadow columns ignore groups and time", f"{SAMPLERS}/shadow_columns.py",
                 "= not problem.has_dependent_rows", "= True", SAMPLER_TESTS),
    ],
    "splits": [
        Mutation("a holdout split trains on the future", SPLITS,
                 "rows[:boundary], rows[boundary:]", "rows[boundary:], rows[:boundary]",
                 SPLIT_TESTS),
        Mutation("a holdout split separates rows with equal times", SPLITS,
                 "return int(boundary)", "return row", SPLIT_TESTS),
        Mutation("a holdout split trains on its test rows", SPLITS,
                 "rows[~is_test], rows[is_test]", "rows, rows[is_test]", SPLIT_TESTS),
        Mutation("time folds train on their first test time", SPLITS,
                 "ranks <= train_ranks[-1]", "ranks <= test_ranks[0]", SPLIT_TESTS),
        Mutation("folds ignore groups", SPLITS,
                 "groups=problem.groups))", "groups=rows))", SPLIT_TESTS),
        Mutation("folds are not stratified", SPLITS,
                 "if not strata.any():", "if True:", SPLIT_TESTS),
        Mutation("random fold assignment is not stratified", SPLITS,
                 "strata[order]", "np.zeros(len(order))", SPLIT_TESTS),
        Mutation("a sample drops rows of a rare class", "data/sampling.py",
                 "quota / sizes[strata]", "np.full(row_count, max_rows / row_count)", SPLIT_TESTS),
        Mutation("custom folds ignore dropped rows", SPLITS,
                 '"table_row": problem.row_indices,', '"table_row": np.arange(problem.n_rows),',
                 SPLIT_TESTS),
    ],
    # Faults that only a rate over several runs reveals. They show that the run counts suffice.
    "rates": [
        Mutation("many discoveries lower the threshold of a few noise features", STEP_DOWN,
                 "np.minimum(discovery_count, feature_count - discovery_count)", "discovery_count",
                 "methods/test_error_rate.py"),
        Mutation("a step-like target is not tested in windows", f"{SAMPLERS}/temporal.py",
                 "if window_length < _MIN_WINDOW_LENGTH:", "if True:", TIME_TESTS),
        Mutation("a series has no wild bootstrap", "methods/permutation_test/component_tests.py",
                 "if self._is_time_series and (bootstrap", "if False and (bootstrap",
                 f"{TIME_TESTS}::test_unrelated_series_keep_error_rate"),
        Mutation("steps and products of given columns are ignored", f"{SAMPLERS}/basis_search.py",
                 "if not (max_terms and len(variables)):", "if True:", GIVEN_TESTS),
        Mutation("cells of given categories are ignored", f"{SAMPLERS}/basis_search.py",
                 "if cells.max() < remaining_count:", "if False:", GIVEN_TESTS),
        Mutation("the rule ignores declared groups and time", f"{SAMPLERS}/factory.py",
                 "if not problem.has_dependent_rows:", "if True:",
                 "methods/test_dependent_rows.py"),
        Mutation("shadows come from one target", "methods/permutation_test/multi_target_plan.py",
                 "np.maximum(scores, plan_scores, out=scores)", "pass",
                 "workflows/test_several_targets.py::"
                 "test_p_values_of_noise_allow_for_the_maximum_over_targets"),
    ],
}
# fmt: on


def run_pytest(project_copy: Path, test_ids: list[str]) -> None:
    """Run in a child process. Write pytest's output to LOG_NAME, and exit with its status."""
    os.chdir(project_copy)
    sys.path.insert(0, str(project_copy))
    with open(LOG_NAME, "w", encoding="utf-8") as log, redirect_stdout(log):
        exit_code = pytest.main(["-xq", "-rf", "--tb=no", *(f"tests/{name}" for name in test_ids)])
    sys.exit(exit_code)


def find_first_failure(project_copy: Path, test_ids: list[str]) -> str | None:
    """Run the tests, and return the name of the first that fails."""
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=run_pytest, args=(project_copy, test_ids))
    process.start()
    process.join()
    if process.exitcode == 0:
        return None
    output = (project_copy / LOG_NAME).read_text("utf-8")
    for line in output.splitlines():
        if line.startswith("FAILED"):
            return line.split()[1].partition("::")[2]
    sys.exit(f"The tests did not run:\n{output}")


def write_module(path: Path, source: str) -> None:
    path.write_text(source, "utf-8")
    # Bytecode is invalidated by size and by mtime in whole seconds, which can miss a mutation.
    Path(cache_from_source(str(path))).unlink(missing_ok=True)


def run_mutant(project_copy: Path, mutation: Mutation) -> tuple[bool, str]:
    """Return whether the tests kill the mutant, and a description of the outcome."""
    path = project_copy / "nbboruta" / mutation.path
    source = path.read_text("utf-8")
    if source.count(mutation.pattern) != 1:
        return False, "STALE PATTERN"
    write_module(path, source.replace(mutation.pattern, mutation.replacement))
    failed_test = find_first_failure(project_copy, [mutation.test_id])
    write_module(path, source)
    return (True, f"killed by {failed_test}") if failed_test else (False, "SURVIVED")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=list(MUTATIONS), help="by default, all")
    suites = parser.parse_args().suites or MUTATIONS
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # before the fork server loads OpenMP
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    exit_code = 0
    with tempfile.TemporaryDirectory() as directory:
        project_copy = Path(directory)
        ignore_bytecode = shutil.ignore_patterns("__pycache__")
        for name in ("nbboruta", "tests"):
            shutil.copytree(PROJECT_ROOT / name, project_copy / name, ignore=ignore_bytecode)
        shutil.copy(PROJECT_ROOT / "pyproject.toml", project_copy)
        for suite in suites:
            test_ids = {mutation.test_id for mutation in MUTATIONS[suite]}
            if failed_test := find_first_failure(project_copy, sorted(test_ids)):
                sys.exit(f"{failed_test} fails without a mutation.")
            for mutation in MUTATIONS[suite]:
                is_killed, outcome = run_mutant(project_copy, mutation)
                print(f"{suite}: {mutation.description}: {outcome}", flush=True)
                if not is_killed:
                    exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
