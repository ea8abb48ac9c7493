"""Immutable records of the panel's form values and of the run that they produced."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

from nbboruta.errors import InputError
from nbboruta.frontends.execution import validate_positive_integer
from nbboruta.frontends.result import Result
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.definition import OPTIONS, Options, get_options_for_method
from nbboruta.options.validation import resolve_options, validate_options
from nbboruta.results import sizing

_ADJUSTABLE_OPTIONS = ("keep", "drop", "tentative", "k", "threshold", "compact")
_ROUND_OPTIONS = ("max_rounds", "min_rounds")
_VALUE_TYPES = (str, int, float, tuple, dict)


@dataclass(frozen=True, eq=False)
class RunConfig:
    """A snapshot of the form."""

    table_variable: str | None  # None if no variable holds the table
    target: object
    options: Mapping[str, object]  # only those that differ from their defaults

    def is_equivalent(self, other: RunConfig) -> bool:
        return (
            self.table_variable == other.table_variable
            and is_same_value(self.target, other.target)
            and self.options.keys() == other.options.keys()
            and all(is_same_value(self.options[name], other.options[name]) for name in self.options)
        )


@dataclass(frozen=True, eq=False)
class RunState:
    """A run's config and its result, including any adjustments made after the run."""

    config: RunConfig
    result: Result
    is_selected_by_votes: bool = False

    @property
    def is_reproducible(self) -> bool:
        """A run that ended early is reproducible only if options can fix its round count."""
        if self.result.status == RunStatus.FINISHED:
            return True
        counts = self.result.snapshot.resample_counts
        if self.result.settings.min_frequency and not (counts and counts.is_complete):
            return False
        has_round_options = self.result.settings.method_spec.has_option("min_rounds")
        return has_round_options and self.result.snapshot.completed_steps > 0

    def apply_choices(
        self,
        keep: Iterable[Hashable] = (),
        drop: Iterable[Hashable] = (),
        tentative: str | None = None,
    ) -> RunState:
        result = replace(self.result, evaluation=None, stability=None)
        return replace(self, result=sizing.apply_choices(result, keep, drop, tentative))

    def reset_choices(self) -> RunState:
        """Undo the adjustments made after the run."""
        initial_settings = resolve_options(self.config.options)
        initial_values = {name: getattr(initial_settings, name) for name in _ADJUSTABLE_OPTIONS}
        settings = replace(self.result.settings, **initial_values)
        result = replace(
            self.result, settings=settings, rank_limit=None, evaluation=None, stability=None
        )
        return RunState(self.config, result)

    def select_top_k(self, k: int) -> RunState:
        k = validate_positive_integer("k", k)
        return RunState(self.config, sizing.request_top_k(self._get_resizable_result(), k))

    def select_compact_subset(self, tolerance: object) -> RunState:
        result = self._get_resizable_result()
        initial_tolerance = resolve_options(self.config.options).tolerance
        validated_options = validate_options({"tolerance": tolerance})
        new_tolerance = validated_options.get("tolerance", initial_tolerance)
        if new_tolerance != result.settings.tolerance:  # it determines which sizes are scored
            result = replace(result, search_result=None)
        return RunState(self.config, sizing.request_compact_subset(result, new_tolerance))

    def select_by_votes(self, min_votes: int) -> RunState:
        if self.result.comparison is None:
            raise InputError("There are no votes yet. Press Compare in the Compare tab first.")
        labels = self.result.comparison.selected(min_votes)
        result = sizing.select_exactly(self.reset_choices().result, labels)
        return RunState(self.config, result, is_selected_by_votes=True)

    def build_reproducing_config(self) -> RunConfig:
        """Return the config that selects the same columns in a single run."""
        result = self.result
        initial_settings = resolve_options(self.config.options)
        is_search_missing = (
            result.is_search_required and sizing.schedule_search(result).pending_search is not None
        )
        if result.rank_limit is not None or is_search_missing:
            # No option truncates the ranking without a search, so list the columns explicitly.
            result = sizing.select_exactly(result, result.selected)
        settings = result.settings
        options = {**self.config.options, **_get_changed_options(settings, initial_settings)}
        if not settings.compact:
            options.pop("tolerance", None)

        was_extended = any(
            getattr(settings, name) != getattr(initial_settings, name) for name in _ROUND_OPTIONS
        )
        has_ended_early = result.status != RunStatus.FINISHED
        if (was_extended or has_ended_early) and settings.method_spec.progress_unit == "round":
            for name in get_options_for_method(initial_settings.method):
                if name in _ROUND_OPTIONS:
                    options[name] = result.snapshot.completed_steps
            options.pop("max_seconds", None)
        return replace(self.config, options=drop_default_options(options))

    def _get_resizable_result(self) -> Result:
        state = self.reset_choices() if self.is_selected_by_votes else self
        return replace(state.result, evaluation=None, stability=None)


def _get_changed_options(settings: Options, initial_settings: Options) -> dict[str, object]:
    return {
        name: getattr(settings, name)
        for name in get_options_for_method(settings.method)
        if not is_same_value(getattr(settings, name), getattr(initial_settings, name))
    }


def drop_default_options(options: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value
        for name, value in options.items()
        if value is not None and not is_same_value(value, OPTIONS[name].default)
    }


def is_same_value(first: object, second: object) -> bool:
    """Compare built-in values by equality, and arrays and estimators by identity."""
    if first is second:
        return True
    return isinstance(first, _VALUE_TYPES) and isinstance(second, _VALUE_TYPES) and first == second
