"""The schema of the stored format: the tag of each record type, and the key of each field.

In this table, identifiers are the Python side and strings are the stored side. To rename or move
a class or a field, edit the identifier only. To add a field, add `attribute="key"` and give the
field a default. To change a string, increase `FORMAT_VERSION` and add a migration.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from nbboruta.data.dataset import CandidateColumn, Dataset, Schema
from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.derived.calendar_parts import CalendarExtractor
from nbboruta.data.derived.tokens import TokenExtractor
from nbboruta.data.derived.vectors import VectorExtractor
from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.multi_target import MultiTarget
from nbboruta.data.original_columns import OriginalColumns, PreprocessingRequirements
from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import SparseColumn
from nbboruta.data.survival import SurvivalTarget
from nbboruta.data.target import ClassificationTarget, RegressionTarget
from nbboruta.diagnostics import Diagnostic
from nbboruta.explanation.plot_data import EffectPlotData
from nbboruta.explanation.reasons import DecisionReasons
from nbboruta.methods.snapshot import (
    ResampleCounts,
    RoundResult,
    RunStatus,
    SearchStep,
    Snapshot,
    TargetAttribution,
)
from nbboruta.methods.subset_search.compact import SubsetSearchResult, SubsetSearchState
from nbboruta.methods.subset_search.interactions import Promotion
from nbboruta.methods.subset_search.ordering import FeatureOrdering, SearchCandidates
from nbboruta.options.definition import OPTIONS, Options
from nbboruta.results.fold_scores import FoldScores
from nbboruta.results.provenance import Provenance
from nbboruta.results.selection import FeatureFindings, PendingSearch, Selection
from nbboruta.results.stability.assessment import StabilityAssessment
from nbboruta.results.stability.drift import Histogram
from nbboruta.results.stability.timeline import UnstableEffect
from nbboruta.results.votes import MethodVotes

FORMAT_VERSION = 5
TYPE_KEY = "$"


@dataclass(frozen=True)
class RecordType:
    tag: str
    python_type: type
    keys_by_attribute: Mapping[str, str]


def _define_record(tag: str, python_type: type, /, **keys_by_attribute: str) -> RecordType:
    return RecordType(tag, python_type, keys_by_attribute)


def _map_attributes(**keys_by_attribute: str) -> Mapping[str, str]:
    return keys_by_attribute


# What a file or a pickle holds at its top level. The public classes are subclasses of these.
ROOT_TYPES = (
    _define_record(
        "result",
        Selection,
        schema="schema",
        settings="options",
        snapshot="snapshot",
        dataset="dataset",
        seconds="elapsed_seconds",
        rank_limit="top_k",
        sanity_message="sanity_check",
        stored_findings="findings",
        search_result="subset_search",
        pending_search="pending_search",
        stored_reasons="explanations",
        stored_unstable_effects="unstable_effects",
        stored_histograms="histograms",
        stored_provenance="provenance",
        evaluation="evaluation",
        comparison="comparison",
        stability="stability",
    ),
    _define_record(
        "stability",
        StabilityAssessment,
        result="result",
        frequencies="selection_frequencies",
        resample_count="resample_count",
        resample_description="resample_description",
        effects="effects_by_period",
        psi="psi_by_period",
    ),
    _define_record(
        "evaluation",
        FoldScores,
        result="result",
        scoring="scoring",
        folds="fold_scores",
        by_size="scores_by_size",
        stability="selection_frequencies",
        is_pooled="is_pooled",
        mean_target_scores="scores_by_target",
    ),
    _define_record("comparison", MethodVotes, results="results", min_votes="min_votes"),
)

# The only classes that loading may instantiate below the top level.
RECORD_TYPES = (
    _define_record(
        "schema",
        Schema,
        candidates="columns",
        role_columns="role_columns",
        target_label="target",
        task="task",
        n_rows="row_count",
        n_groups="group_count",
        diagnostics="diagnostics",
    ),
    _define_record(
        "column",
        CandidateColumn,
        label="label",
        encoder="encoder",
        feature_index="feature_index",
        note="note",
        note_code="note_code",
        family="family",
        extractor="extractor",
        is_derived_only="is_derived_only",
    ),
    _define_record(
        "calendar_extractor",
        CalendarExtractor,
        encoder="encoder",
        feature_names="parts",
        time_zone="time_zone",
    ),
    _define_record("token_extractor", TokenExtractor, feature_names="tokens"),
    _define_record("vector_extractor", VectorExtractor, dimension_count="dimension_count"),
    _define_record(
        "encoder",
        ColumnEncoder,
        kind="kind",
        levels="levels",
        has_pooled_level="pools_rare_levels",
        offset="offset",
        is_case_insensitive="ignores_case",
        decimal_mark="decimal_separator",
        unit="unit",
        date_format="date_format",
        missing_markers="missing_markers",
        max_unparsed_fraction="max_unparsed_fraction",
    ),
    _define_record(
        "diagnostic",
        Diagnostic,
        code="code",
        severity="severity",
        columns="columns",
        message="message",
    ),
    # The names of the options are public, so they are their own keys.
    _define_record("options", Options, **{name: name for name in OPTIONS}),
    _define_record(
        "snapshot",
        Snapshot,
        decisions="decisions",
        importance="importance",
        completed_steps="completed_iterations",
        total_steps="max_iterations",
        status="status",
        statistics="statistics",
        history="rounds",
        search_steps="steps",
        ranking_scores="ranking_scores",
        is_above_threshold="is_above_threshold",
        representative_indices="representative_indices",
        resolved_options="resolved_options",
        score_name="score_name",
        interaction_partners="interaction_partners",
        passes_only_row_level="passes_only_row_level",
        components="components",
        informative_features="informative_derived_features",
        target_attribution="target_attribution",
        resample_counts="resample_counts",
    ),
    _define_record(
        "resample_counts",
        ResampleCounts,
        counts="counts",
        completed_count="completed_count",
        total_count="total_count",
        max_rounds="max_rounds",
    ),
    _define_record(
        "target_attribution",
        TargetAttribution,
        scores="scores",
        evidence_kinds="evidence",
        interaction_partners="interaction_partners",
    ),
    _define_record(
        "round",
        RoundResult,
        importance="importance",
        thresholds="thresholds",
        shadow_summary="shadow_summary",
        hits="hits",
    ),
    _define_record(
        "step",
        SearchStep,
        feature_indices="feature_indices",
        score="score",
        score_std="score_dispersion",
        feature_indices_by_fold="feature_indices_by_fold",
    ),
    _define_record(
        "findings",
        FeatureFindings,
        representative_indices="representative_indices",
        leak_indices="leak_indices",
        substitute_pairs="substitute_pairs",
        joint_leak_indices="joint_leak_indices",
        missingness_leak_indices="missingness_leak_indices",
        assisted_leak_indices="assisted_leak_indices",
        leak_partner_indices="leak_partner_indices",
        missing_fractions="missing_fractions",
    ),
    _define_record(
        "provenance",
        Provenance,
        version="version",
        date="date",
        table_shape="table_shape",
        fingerprint="fingerprint",
    ),
    _define_record(
        "unstable_effect",
        UnstableEffect,
        feature_index="feature_index",
        kind="kind",
        start="start",
        end="end",
    ),
    _define_record("histogram", Histogram, edges="edges", counts="counts", row_count="row_count"),
    _define_record(
        "explanations",
        DecisionReasons,
        effect_sizes="effects",
        sentences="reasons",
        effect_plot_data="effect_plots",
        detectable_effect_note="detectable_effect",
    ),
    _define_record(
        "effect_plot",
        EffectPlotData,
        feature_index="feature_index",
        quantity="quantity",
        values="values",
        standard_errors="standard_errors",
        ordered_point_count="ordered_point_count",
        line_labels="line_labels",
        x_ticks="x_ticks",
        y_ticks="y_ticks",
    ),
    _define_record(
        "subset_search",
        SubsetSearchResult,
        ordered_units="ranked_units",
        fixed_indices="fixed_indices",
        preferred_count="preferred_count",
        sizes="sizes",
        scores="scores",
        interval_half_widths="confidence_margins",
        null_model_score="null_model_score",
        scoring="scoring",
        standard_errors="standard_errors",
        duplicate_count="duplicate_count",
        promotions="promotions",
        consensus_units="consensus_units",
    ),
    _define_record("promotion", Promotion, units="units", min_size="min_size"),
    _define_record(
        "pending_search",
        PendingSearch,
        state="progress",
        method_status="method_status",
        max_rounds="max_rounds",
    ),
    _define_record(
        "search_progress",
        SubsetSearchState,
        candidates="candidates",
        orderings="rankings",
        completed_fraction="completed_fraction",
        result="result",
    ),
    _define_record(
        "search_candidates",
        SearchCandidates,
        units="units",
        fixed_indices="fixed_indices",
        preferred_count="preferred_count",
        interactions="interactions",
    ),
    _define_record(
        "search_ranking",
        FeatureOrdering,
        units="units",
        scores_by_size="scores_by_size",
        promotions="promotions",
    ),
    # The rest hold rows, so they occur only in pickles.
    _define_record(
        "dataset",
        Dataset,
        table="table",
        schema="schema",
        problem="problem",
        target="target",
        labeled_row_indices="labelled_row_indices",
    ),
    _define_record(
        "problem",
        Problem,
        inferred="inferred_structure",
        defines_groups="defines_groups",
        is_sorted="is_sorted",
        multiplicity="row_multiplicity",
        columns="columns",
        row_indices="row_indices",
        level_counts="level_counts",
        optional_target="target",
        weights="weights",
        groups="groups",
        time="time",
        original_columns="source_columns",
        family_ids="family_indices",
        derived_blocks="derived_blocks",
    ),
    _define_record(
        "sparse_column",
        SparseColumn,
        row_indices="row_indices",
        values="values",
        row_count="row_count",
    ),
    _define_record(
        "derived_block",
        DerivedBlock,
        extractor="extractor",
        values="values",
        includes_source="includes_source",
    ),
    _define_record(
        "source_columns",
        OriginalColumns,
        frame="frame",
        encoders="encoders",
        skipped_indices="skipped_indices",
        frame_indices="column_indices",
        shadow_row_indices="permutations",
        frame_row_indices="row_indices",
        requirements="preprocessing",
    ),
    _define_record(
        "preprocessing",
        PreprocessingRequirements,
        has_fixed_columns="keeps_all_columns",
        text_encoding="text_encoding",
        imputed_columns="imputed_indices",
        has_sanitized_labels="sanitizes_labels",
    ),
    _define_record("regression_target", RegressionTarget, values="values", name="name"),
    _define_record(
        "classification_target",
        ClassificationTarget,
        values="values",
        name="name",
        class_labels="labels",
    ),
    _define_record(
        "multi_target",
        MultiTarget,
        values="values",
        name="name",
        targets="targets",
        is_labeled="is_labeled",
    ),
    _define_record(
        "survival_target",
        SurvivalTarget,
        values="values",
        name="name",
        durations="durations",
        events="events",
        event_name="event_name",
    ),
)

# Stored by value.
ENUM_TYPES = {"status": RunStatus}

# A selector's private attributes. Its parameters and fitted attributes keep their public names.
SELECTOR_KEYS = _map_attributes(_labels="_labels", _is_fitted_on_frame="_is_fitted_on_frame")
