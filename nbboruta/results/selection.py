"""The immutable result of a run: a snapshot with the user's labels and options."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from nbboruta.data.dataset import Dataset, Schema
from nbboruta.data.multi_target import MultiTarget
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError
from nbboruta.explanation.multi_target_reasons import explain_multi_target_decisions
from nbboruta.explanation.reasons import DecisionReasons, explain_decisions
from nbboruta.leakage.detection import MAX_COMBINED_FEATURES, detect_leaks
from nbboruta.leakage.findings import Leaks
from nbboruta.methods.snapshot import CONFIRMED, REJECTED, TENTATIVE, RunStatus, Snapshot
from nbboruta.methods.subset_search.compact import SubsetSearchResult, SubsetSearchState
from nbboruta.options.definition import OPTIONS, Options, get_options_for_method
from nbboruta.protocols import TRANSIENT, Frame, Table
from nbboruta.results import selected_features, tables
from nbboruta.results.caching import Cache, SnapshotCache
from nbboruta.results.copying import copy_option_value
from nbboruta.results.notes import collect_diagnostics
from nbboruta.results.provenance import Provenance, record_provenance
from nbboruta.results.redundancy import (
    REDUNDANCY_THRESHOLD,
    find_redundant_features,
    find_substitutes,
)
from nbboruta.results.stability.references import ColumnHistograms, build_column_histograms
from nbboruta.results.stability.timeline import Timeline, UnstableEffect, has_declared_time


@dataclass(frozen=True)
class PendingSearch:
    """A subset search that is running or was stopped."""

    state: SubsetSearchState
    method_status: RunStatus  # the status with which the method ended
    max_rounds: int  # the option at that time; a different value means that the method resumes


@dataclass(frozen=True)
class FeatureFindings:
    """What a selection without rows stores of its leaks, redundancy and missing values."""

    representative_indices: dict[int, int] = field(default_factory=dict)
    leak_indices: tuple[int, ...] = ()
    substitute_pairs: tuple[tuple[int, int], ...] = ()
    joint_leak_indices: tuple[int, ...] = ()
    missingness_leak_indices: tuple[int, ...] = ()
    assisted_leak_indices: tuple[int, ...] = ()
    leak_partner_indices: tuple[int, ...] = ()
    missing_fractions: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The base of `nbboruta.Result`, whose docstring describes the public members."""

    schema: Schema
    settings: Options
    snapshot: Snapshot
    dataset: Dataset | None
    seconds: float = 0.0
    rank_limit: int | None = None  # set by `top` for a method without a subset search
    sanity_message: str = ""
    stored_findings: FeatureFindings | None = None  # set where `dataset` is None
    search_result: SubsetSearchResult | None = None
    pending_search: PendingSearch | None = None
    stored_reasons: DecisionReasons | None = None  # set where `dataset` is None
    stored_provenance: Provenance | None = field(default=None, kw_only=True)  # likewise
    stored_unstable_effects: tuple[UnstableEffect, ...] = ()  # set where `dataset` is None
    stored_histograms: ColumnHistograms | None = None  # likewise, except by earlier releases
    # A field, so that `dataclasses.replace` passes it on.
    snapshot_cache: SnapshotCache = field(
        default_factory=SnapshotCache, kw_only=True, metadata={TRANSIENT: True}
    )

    def __post_init__(self) -> None:
        if not self.snapshot_cache.is_valid_for(self.snapshot, self.dataset):
            object.__setattr__(self, "snapshot_cache", SnapshotCache(self.snapshot, self.dataset))

    @cached_property
    def view_cache(self) -> Cache:
        """For the values that views derive from this instance alone."""
        return Cache()

    # The run

    @property
    def task(self) -> str | None:
        return self.schema.task

    @property
    def status(self) -> str:
        """Either "finished", or why the run ended early."""
        return str(self.snapshot.status)

    @property
    def options(self) -> Bunch:
        """Every option as it was used. One that the method does not accept is None."""
        values = {name: copy_option_value(getattr(self.settings, name)) for name in OPTIONS}
        values |= {"task": self.task, **self.snapshot.resolved_options}
        accepted = get_options_for_method(self.settings.method)
        return Bunch(**{name: values[name] if name in accepted else None for name in OPTIONS})

    @property
    def provenance(self) -> Provenance:
        """Reading it hashes the table, once for all the results of a run."""
        return self.stored_provenance or self.snapshot_cache.get_or_compute(
            "provenance", lambda: record_provenance(self.dataset)
        )

    # Decisions

    @cached_property
    def feature_labels(self) -> tuple[Hashable, ...]:
        """The labels of the candidates that were not skipped, by feature index."""
        return tuple(self.schema.get_feature_labels())

    @cached_property
    def ranked_indices(self) -> np.ndarray:
        """The feature indices, best first. The array is read-only."""
        ranking = selected_features.rank_features(self.snapshot)
        ranking.flags.writeable = False
        return ranking

    @property
    def confirmed(self) -> list[Hashable]:
        return self._get_labels_with_decision(CONFIRMED)

    @property
    def tentative(self) -> list[Hashable]:
        return self._get_labels_with_decision(TENTATIVE)

    @property
    def rejected(self) -> list[Hashable]:
        return self._get_labels_with_decision(REJECTED)

    @property
    def skipped(self) -> list[Hashable]:
        return [column.label for column in self.schema.candidates if column.feature_index is None]

    def _get_labels_with_decision(self, decision: int) -> list[Hashable]:
        has_decision = (self.snapshot.decisions == decision).tolist()
        return [
            column.label
            for column in self.schema.candidates
            if column.feature_index is not None and has_decision[column.feature_index]
        ]

    # The selected set

    @property
    def supported_indices(self) -> list[int]:
        """The confirmed and tentative features that the options admit, best first."""
        mask = self.snapshot.compute_support_mask(self.settings.tentative)
        mask &= selected_features.compute_frequency_mask(self)
        return self.ranked_indices[mask[self.ranked_indices]].tolist()

    @property
    def relevant_indices(self) -> list[int]:
        """The supported features that `prune` does not remove."""
        pruned = self.representative_indices if self.settings.prune else {}
        return [index for index in self.supported_indices if index not in pruned]

    @property
    def requested_size(self) -> int | None:
        """The size from `top` or `k`, unless the method has applied `k` itself."""
        if self.rank_limit:
            return self.rank_limit
        return self.settings.k if self.settings.method_spec.has_subset_search_for_k else None

    @property
    def has_size_limit(self) -> bool:
        return self.settings.compact or self.requested_size is not None

    @property
    def is_search_required(self) -> bool:
        return self.settings.compact or (self.has_size_limit and self.rank_limit is None)

    @property
    def search_progress(self) -> float | None:
        """The completed fraction of a subset search that is running or was stopped."""
        return self.pending_search.state.completed_fraction if self.pending_search else None

    @property
    def selected(self) -> list[Hashable]:
        """The final features, in the order of the user's table."""
        labels = self._selected_labels
        return [column.label for column in self.schema.candidates if column.label in labels]

    @cached_property
    def _selected_labels(self) -> set[Hashable]:
        return selected_features.choose_selected_labels(self)

    # The user's rows

    @property
    def required_dataset(self) -> Dataset:
        if self.dataset is None:
            raise InputError("This result holds no rows. Use its transform on a table.")
        return self.dataset

    @property
    def data(self) -> Frame:
        """Every row, with the selected columns and the target."""
        return self.required_dataset.select_columns(self.selected)

    @property
    def X(self) -> pd.DataFrame:
        """The selected features, encoded for a model, for the rows that have a target."""
        dataset = self.required_dataset
        rows = dataset.labeled_row_indices
        return self.encoding_schema.encode_columns(dataset.table, self.selected, rows)

    @cached_property
    def encoding_schema(self) -> Schema:
        """The schema with the tokens that the method confirmed, if it tests tokens itself."""
        return self.schema.replace_vocabularies(self.snapshot.informative_features)

    @property
    def y(self) -> pd.Series | pd.DataFrame | np.ndarray | None:
        dataset = self.required_dataset
        if dataset.target is None:
            return None
        if isinstance(dataset.table, pd.DataFrame):
            index = dataset.table.index[dataset.labeled_row_indices]
        else:
            index = pd.Index(dataset.labeled_row_indices)
        if isinstance(dataset.target, MultiTarget):
            return dataset.target.decode_frame().set_axis(index)
        values = dataset.target.decode_values()
        if values.dtype.names:  # the structured array that scikit-survival accepts
            return values
        return pd.Series(values, index, name=dataset.target.name, copy=True)

    def transform(self, table: Table, encoded: bool = False) -> Frame:
        """Return the selected columns of `table`, encoded like `X` if `encoded` is true."""
        if encoded:
            return self.encoding_schema.encode_columns(table, self.selected)
        return self.schema.select_columns(table, self.selected)

    def copy_without_rows(self) -> Self:
        """Return a copy without `dataset` that stores everything derived from it."""
        return replace(
            self,
            dataset=None,
            settings=self.schema.drop_array_options(self.settings),
            snapshot=replace(self.snapshot, components=()),  # only `resume` needs them
            stored_findings=self.findings,
            stored_reasons=self.reasons,
            stored_unstable_effects=self.unstable_effects,
            stored_histograms=self.histograms,
            stored_provenance=self.provenance,
        )

    # Tables

    @property
    def table(self) -> pd.DataFrame:
        """One row for each candidate column, best first."""
        return self._table.copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        return tables.build_feature_table(self)

    @property
    def table_order(self) -> np.ndarray:
        """The feature index of each row of `table`, without the skipped columns."""
        return tables.compute_table_order(self)

    @property
    def history(self) -> pd.DataFrame:
        """Importance by round and feature, then the shadows' minimum, mean and maximum."""
        return tables.build_history_table(self.schema, self.snapshot)

    @property
    def curve(self) -> pd.DataFrame | None:
        """The out-of-fold score by size, with its 95% interval. None without a subset search."""
        if self.search_result is None:
            return None
        return tables.build_size_curve(self, self.search_result)

    # Diagnostics. Each analysis of the rows runs when it is first read.

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return collect_diagnostics(self)

    @property
    def notes(self) -> list[str]:
        return [diagnostic.message for diagnostic in self.diagnostics]

    @property
    def redundant(self) -> list[list[Hashable]]:
        """Groups of strongly correlated supported features, each with its best first."""
        groups = defaultdict(list)
        for index in self.supported_indices:
            representative = self.representative_indices.get(index, index)
            groups[representative].append(self.feature_labels[index])
        return [group for group in groups.values() if len(group) > 1]

    @property
    def _can_analyze_rows(self) -> bool:
        return self.dataset is not None and self.snapshot.status is not RunStatus.RUNNING

    @cached_property
    def reasons(self) -> DecisionReasons:
        if not self._can_analyze_rows:
            return self.stored_reasons or DecisionReasons.create_empty(len(self.feature_labels))
        explain = explain_multi_target_decisions if self.schema.target_labels else explain_decisions
        return self.snapshot_cache.get_or_compute(
            ("reasons", self.snapshot.status),
            lambda: explain(
                self.required_dataset, self.settings, self.snapshot, self.ranked_indices
            ),
        )

    @cached_property
    def leaks(self) -> Leaks:
        if not self._can_analyze_rows:
            stored = self.stored_findings or FeatureFindings()
            return Leaks(
                single_indices=stored.leak_indices,
                missingness_indices=stored.missingness_leak_indices,
                assisted_indices=stored.assisted_leak_indices,
                partner_indices=stored.leak_partner_indices,
                joint_indices=stored.joint_leak_indices,
            )
        # A leak's partner may be rejected, so the best features count whatever their decision.
        candidate_count = max(len(self.supported_indices), MAX_COMBINED_FEATURES)
        candidates = tuple(self.ranked_indices[:candidate_count].tolist())
        return self.snapshot_cache.get_or_compute(
            ("leaks", candidates), lambda: detect_leaks(self.required_dataset.problem, candidates)
        )

    @property
    def _monitored_labels(self) -> list[Hashable]:
        """The selected columns, and the supported ones, which `top` or `choose` may select."""
        supported_labels = [self.feature_labels[index] for index in self.supported_indices]
        return list(dict.fromkeys([*self.selected, *supported_labels]))

    @cached_property
    def unstable_effects(self) -> tuple[UnstableEffect, ...]:
        """The selected and supported features whose effect reverses or ends."""
        if not (self._can_analyze_rows and has_declared_time(self.required_dataset.problem)):
            return self.stored_unstable_effects
        indices = tuple(selected_features.get_feature_indices(self, self._monitored_labels))
        timeline = Timeline(self.required_dataset, self.settings.time)
        return self.snapshot_cache.get_or_compute(
            ("unstable_effects", indices), lambda: timeline.detect_unstable_effects(indices)
        )

    @cached_property
    def histograms(self) -> ColumnHistograms | None:
        """The training distributions of the selected and supported columns."""
        if self.dataset is None:
            return self.stored_histograms
        return build_column_histograms(self.dataset, self.encoding_schema, self._monitored_labels)

    @cached_property
    def representative_indices(self) -> dict[int, int]:
        """Each redundant feature, with the feature that represents it."""
        if not self._can_analyze_rows:
            return (self.stored_findings or FeatureFindings()).representative_indices
        settings, indices, kept_indices = self.settings, self.supported_indices, []
        if settings.prune:  # a kept feature represents its group, and a dropped one cannot
            kept_indices = selected_features.get_feature_indices(self, settings.keep)
            dropped_indices = set(selected_features.get_feature_indices(self, settings.drop))
            indices = [index for index in indices if index not in dropped_indices]
        problem, threshold = self.required_dataset.problem, settings.prune or REDUNDANCY_THRESHOLD
        return self.snapshot_cache.get_or_compute(
            ("representatives", tuple(indices), threshold, tuple(kept_indices)),
            lambda: find_redundant_features(problem, indices, threshold, kept_indices),
        )

    @cached_property
    def substitute_indices(self) -> dict[int, int]:
        """Each relevant feature that the search omitted, with the most similar selected one."""
        if self.dataset is None:
            return dict((self.stored_findings or FeatureFindings()).substitute_pairs)
        if self.search_result is None or not self.has_size_limit:
            return {}
        is_selected = [label in self._selected_labels for label in self.feature_labels]
        omitted_indices = [index for index in self.relevant_indices if not is_selected[index]]
        selected_indices = np.flatnonzero(is_selected).tolist()
        return find_substitutes(self.dataset.problem, omitted_indices, selected_indices)

    @property
    def findings(self) -> FeatureFindings:
        """The results of all the analyses of the rows. Reading it runs each analysis."""
        return FeatureFindings(
            representative_indices=self.representative_indices,
            leak_indices=self.leaks.single_indices,
            substitute_pairs=tuple(self.substitute_indices.items()),
            joint_leak_indices=self.leaks.joint_indices,
            missingness_leak_indices=self.leaks.missingness_indices,
            assisted_leak_indices=self.leaks.assisted_indices,
            leak_partner_indices=self.leaks.partner_indices,
            missing_fractions=self.missing_fractions,
        )

    @property
    def missing_fractions(self) -> dict[int, float]:
        """By feature index. In a very large table, only the top-ranked features have one."""
        if self.dataset is None:
            return self.stored_findings.missing_fractions if self.stored_findings else {}
        problem = self.dataset.problem
        return self.snapshot_cache.get_or_compute(
            "missing_fractions",
            lambda: tables.compute_missing_fractions(problem, self.ranked_indices),
        )
