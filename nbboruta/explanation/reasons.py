"""Compute each feature's effect size and the sentence that explains its decision."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nbboruta.data.dataset import Dataset
from nbboruta.explanation.decision_text import DecisionDescriber
from nbboruta.explanation.derived.strongest_features import (
    append_feature_lists,
    find_informative_features,
    substitute_strongest_features,
)
from nbboruta.explanation.detectable_effect import describe_detectable_effect
from nbboruta.explanation.effect_descriptions import (
    SIGNIFICANCE_LEVEL,
    EffectDescriber,
    EffectDescription,
)
from nbboruta.explanation.effect_sizes import (
    NOMINAL_LEVEL,
    MarginalEffects,
    compute_marginal_effects,
)
from nbboruta.explanation.plot_data import EffectPlotData, build_effect_plot_data
from nbboruta.explanation.profile_text import describe_direction
from nbboruta.explanation.target_profiles import TargetProfiler
from nbboruta.explanation.value_formatting import format_label
from nbboruta.methods.snapshot import CONFIRMED, GIVEN, REJECTED, TENTATIVE, Snapshot
from nbboruta.options.definition import Options

_MAX_DETAILED_FEATURES = 100  # bounds the cost; later features get a direction without figures
MAX_PLOTTED_FEATURES = 6  # the panels of the effects plot
# Family-wise, for features that passed no test: the strongest may be the maximum of many nulls.
_UNTESTED_ERROR_RATE = 0.01
_EFFECT_DECIMALS = 3


@dataclass(frozen=True, eq=False)
class DecisionReasons:
    """Plain data that holds no rows. `effect_sizes` and `sentences` are by feature index."""

    effect_sizes: np.ndarray
    sentences: tuple[str, ...]
    effect_plot_data: tuple[EffectPlotData, ...] = ()  # of the top-ranked features
    detectable_effect_note: str = ""  # set only if no feature was confirmed

    @classmethod
    def create_empty(cls, feature_count: int) -> DecisionReasons:
        return cls(np.full(feature_count, np.nan), ("",) * feature_count)


def explain_decisions(
    dataset: Dataset, options: Options, snapshot: Snapshot, ranking: np.ndarray
) -> DecisionReasons:
    """Compute the reasons. `ranking` holds every feature index, best first."""
    describer = DecisionDescriber(dataset, snapshot, options.method_spec, options.given)
    if not dataset.problem.has_target:
        sentences = tuple(map(describer.describe_unsupervised_decision, range(len(ranking))))
        return DecisionReasons(np.full(len(ranking), np.nan), sentences)

    is_given = snapshot.decisions == GIVEN
    ranking = profiled_features = ranking[~is_given[ranking]]
    has_null_features = bool(options.method_spec.null_feature_kind)
    # A rejection by permutation is more reliable than an F-test, above all for dependent rows.
    if "evidence" in snapshot.statistics or (
        has_null_features and dataset.problem.has_dependent_rows
    ):
        profiled_features = ranking[snapshot.decisions[ranking] != REJECTED]
    informative_features = find_informative_features(dataset.problem, snapshot)
    described_dataset = substitute_strongest_features(dataset, informative_features, snapshot)
    analysis = _EffectAnalysis(described_dataset, snapshot, profiled_features, has_null_features)

    sentences = tuple(
        describer.describe_decision(feature, analysis.get_clause(feature))
        for feature in range(len(is_given))
    )
    sentences = append_feature_lists(sentences, dataset.problem, informative_features)
    plot_data = analysis.build_plot_data(ranking)
    note = ""
    if not (snapshot.decisions == CONFIRMED).any():
        note = describe_detectable_effect(
            analysis.profiler, dataset, snapshot, describer.candidate_count
        )
    effect_sizes = np.sqrt(analysis.explained_fractions.clip(0, 1)).round(_EFFECT_DECIMALS)
    return DecisionReasons(np.where(is_given, np.nan, effect_sizes), sentences, plot_data, note)


def get_default_evidence_kinds(options: Options, snapshot: Snapshot) -> np.ndarray:
    """Return the `evidence` column for a method that does not report it by feature."""
    method = options.method_spec
    kind = "model" if method.has_option("model") or method.has_option("penalty") else options.method
    return np.full(len(snapshot.decisions), kind if snapshot.completed_steps else "")


def format_skip_reason(note: str) -> str:
    return f"Skipped: {note}."


class _EffectAnalysis:
    """The explained variance and the description of each of `features`, given best first."""

    def __init__(
        self, dataset: Dataset, snapshot: Snapshot, features: np.ndarray, has_null_features: bool
    ) -> None:
        self._snapshot, self._labels = snapshot, dataset.schema.get_feature_labels()
        feature_count = len(self._labels)
        family_ids = dataset.problem.family_ids
        self._family_ids = np.arange(feature_count) if family_ids is None else family_ids
        has_started = snapshot.completed_steps > 0
        self._is_selected = np.isin(snapshot.decisions, (CONFIRMED, TENTATIVE)) & has_started
        self._passed_test = self._is_selected & has_null_features
        self._is_significant = np.zeros(feature_count, dtype=bool)
        self._descriptions: dict[int, EffectDescription] = {}
        self.explained_fractions = np.zeros(feature_count)
        self.profiler = TargetProfiler(dataset, max(len(features), 1))

        selected_features = features[self._is_selected[features]].tolist()
        self._describer = EffectDescriber(self.profiler, selected_features, self._is_significant)
        if len(features):
            trend_signs = self._test_marginal_effects(features).trend_sign
            self._describe_features(dict(zip(features.tolist(), trend_signs, strict=True)))

    def get_clause(self, feature: int) -> str:
        return self._descriptions[feature].clause if feature in self._descriptions else ""

    def build_plot_data(self, ranking: np.ndarray) -> tuple[EffectPlotData, ...]:
        """Plot the selected features, or else the top of all: one for each family.

        Beyond the panels of the effects plot, only the profiles that the reasons have computed
        are included, for the table's sparklines.
        """
        if self._is_selected.any():
            ranking = ranking[self._is_selected[ranking]]
        family_ids = self._family_ids[ranking]
        plot_data = []
        for family_id in list(dict.fromkeys(family_ids.tolist()))[:_MAX_DETAILED_FEATURES]:
            members = ranking[family_ids == family_id]
            feature = int(members[self.explained_fractions[members].argmax()])
            description = self._descriptions.get(feature, EffectDescription())
            if description.profile is None:
                if len(plot_data) >= MAX_PLOTTED_FEATURES:
                    continue
                description = self._describer.describe_marginal_effect(feature, is_trend=True)
            plot_data.append(build_effect_plot_data(feature, description))
        return tuple(plot_data)

    def _test_marginal_effects(self, features: np.ndarray) -> MarginalEffects:
        untested_level = min(_UNTESTED_ERROR_RATE / len(self._labels), SIGNIFICANCE_LEVEL)
        levels = np.where(self._passed_test[features], NOMINAL_LEVEL, untested_level)
        effects = compute_marginal_effects(
            self.profiler.problem.select_columns(features), self.profiler.mean_decomposition, levels
        )
        self.explained_fractions[features] = effects.explained_fraction
        p_values = effects.p_value.copy()
        if self.profiler.covariate_model:
            # Only the target is residualized, which deflates the chi-square of a collinear trend.
            for index in np.flatnonzero(self._passed_test[features] & (effects.trend_sign != 0)):
                inflation = self._describer.compute_variance_inflation(int(features[index]))
                chi_square = special.chdtri(1, p_values[[index]]) * inflation
                p_values[[index]] = special.chdtrc(1, chi_square)
        self._is_significant[features] = p_values < np.minimum(levels, SIGNIFICANCE_LEVEL)
        return effects

    def _describe_features(self, trend_signs: dict[int, float]) -> None:
        _, families, sizes = np.unique(self._family_ids, return_inverse=True, return_counts=True)
        is_singleton = sizes[families] == 1
        kinds = self._snapshot.statistics.get("evidence", np.full(len(self._labels), ""))
        # A family's selection says nothing about one member, unless the evidence is its own.
        has_own_evidence = is_singleton | np.isin(kinds, ("spread", "interaction"))
        is_describable = self._is_significant | (self._is_selected & has_own_evidence)
        passed_own_test = self._passed_test & is_singleton
        for feature, trend_sign in trend_signs.items():
            partners = self._snapshot.interaction_partners.get(feature, ())
            is_within_limit = len(self._descriptions) < _MAX_DETAILED_FEATURES
            if is_describable[feature] and (is_within_limit or partners):
                kind = str(kinds[feature]) or ("trend" if trend_sign else "")
                description = self._descriptions[feature] = self._describer.describe_effect(
                    feature, kind, partners, passed_own_test[feature]
                )
                fraction = self.explained_fractions[feature]
                if trend_sign and self._is_significant[feature]:
                    fraction *= self._describer.compute_variance_inflation(feature)
                self.explained_fractions[feature] = max(fraction, description.explained_fraction)
            if self._is_significant[feature] and not self.get_clause(feature):
                name = format_label(self._labels[feature])
                clause = describe_direction(name, self.profiler.subject, trend_sign)
                self._descriptions[feature] = EffectDescription(clause)
