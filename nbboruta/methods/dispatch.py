"""Dispatch a run to the generator of `options.method`."""

from collections.abc import Iterator
from importlib import import_module

from nbboruta.data.problem import Problem
from nbboruta.methods.constraints import MethodRunner, run_with_constraints
from nbboruta.methods.row_level_fallback import run_with_row_level_fallback
from nbboruta.methods.snapshot import Snapshot
from nbboruta.methods.stability.frequency import run_with_resamples
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken


def run_method(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Run `options.method`, resuming from `start` unless it is None."""
    if options.min_frequency is not None:
        return run_with_resamples(_run_method_once, problem, options, start, stop)
    return _run_method_once(problem, options, start, stop)


def _run_method_once(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    spec = options.method_spec
    module = import_module(f"{__package__}.{spec.module}")
    run: MethodRunner = getattr(module, spec.function_name)
    if spec.is_constrained and (options.keep or options.drop):
        return run_with_constraints(run, problem, options, start, stop)
    if spec.null_feature_kind and problem.inferred:

        def run_variant(variant: Problem, variant_start: Snapshot | None) -> Iterator[Snapshot]:
            return run(variant, options, variant_start, stop)

        return run_with_row_level_fallback(run_variant, problem, start)
    return run(problem, options, start, stop)
