"""Choose how to describe a feature's effect: marginal, on the spread, adjusted or interacting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbboruta.explanation.effect_sizes import NOMINAL_LEVEL, compute_marginal_effects
from nbboruta.explanation.interaction_grid import InteractionGrid, build_interaction_grid
from nbboruta.explanation.profile_text import (
    describe_direction,
    describe_interaction,
    describe_shape,
    describe_subset,
)
from nbboruta.explanation.target_profiles import MIN_BIN_WEIGHT, TargetProfile, TargetProfiler
from nbboruta.explanation.value_bins import ValueBins
from nbboruta.stats.anova import VarianceDecomposition
from nbboruta.stats.regression import predict_least_squares

SIGNIFICANCE_LEVEL = 1e-3  # for describing an effect that no other test supports
_ADJUSTED_EFFECT_LEVEL = 0.01  # below the nominal level, since the marginal test already failed
# Quintiles read best. Finer bins show narrow effects, and tertiles keep a two-way table dense.
_COARSE_BIN_COUNT, _FINE_BIN_COUNT, _INTERACTION_BIN_COUNT = 5, 12, 3
_MIN_COARSE_FRACTION = 0.5  # of the variance that fine bins explain; with less, they are used
_MIN_SUBSET_RANGES, _MIN_SUBSET_LEVELS = 8, 3  # fewer bins are better described as a whole
_MAX_TOP_FEATURES = 16  # bounds the partner search, which is quadratic, and the adjustment
_MAX_INTERACTION_CELLS = 400  # bounds the least-squares fit of a two-way ANOVA
_MIN_VARIANCE = 1e-9  # for a feature that the given columns determine


@dataclass(frozen=True, eq=False)
class EffectDescription:
    clause: str = ""
    explained_fraction: float = 0.0  # of the target's variance; 0 for a marginal effect
    profile: TargetProfile | None = None
    bins: ValueBins | InteractionGrid | None = None  # those of `profile`


class EffectDescriber:
    """`selected_features` are best first. `is_significant` marks marginal effects by feature."""

    def __init__(
        self, profiler: TargetProfiler, selected_features: Sequence[int], is_significant: np.ndarray
    ) -> None:
        self._profiler, self._decomposition = profiler, profiler.mean_decomposition
        self._top_features = selected_features[:_MAX_TOP_FEATURES]
        self._is_significant = is_significant

    def describe_effect(
        self, feature: int, evidence: str, partners: Sequence[int], passed_test: bool
    ) -> EffectDescription:
        """`passed_test` means that the feature exceeded a null threshold, so weak effects count."""
        if passed_test and partners:
            return self._describe_interaction(feature, partners)
        if evidence == "spread":
            level = NOMINAL_LEVEL if passed_test else SIGNIFICANCE_LEVEL
            spread = self._describe_spread(feature, level)
            if spread.clause:
                # A product also changes the spread, and naming the partner is more informative.
                return _select_strongest(spread, self._describe_best_interaction(feature))
        marginal = EffectDescription()
        if self._is_significant[feature]:
            marginal = self.describe_marginal_effect(feature, is_trend=evidence == "trend")
        if marginal.clause and evidence != "interaction":
            return marginal
        strongest = _select_strongest(
            self._describe_spread(feature, SIGNIFICANCE_LEVEL),
            self._describe_adjusted_effect(feature, passed_test),
            self._describe_best_interaction(feature),
        )
        if strongest.clause:
            return strongest
        return self.describe_marginal_effect(feature, is_trend=False) if passed_test else marginal

    def describe_marginal_effect(self, feature: int, is_trend: bool) -> EffectDescription:
        column = self._profiler.get_column(feature)
        bins = column.get_bins(_COARSE_BIN_COUNT)
        if not is_trend and bins.is_ordered:
            fine_bins = self._get_fine_bins(feature)
            coarse = self._decomposition.test_grouping(bins.codes)
            fine = self._decomposition.test_grouping(fine_bins.codes)
            is_narrow_effect = coarse.fraction < _MIN_COARSE_FRACTION * fine.fraction
            if is_narrow_effect and fine.p_value < NOMINAL_LEVEL:
                bins = fine_bins
        profile = self._profiler.compute_profile(bins.codes, bins.bin_count + 1)
        clause = ""
        min_subset_bins = _MIN_SUBSET_RANGES if bins.is_ordered else _MIN_SUBSET_LEVELS
        if not is_trend and bins.bin_count >= min_subset_bins:
            clause = describe_subset(column.name, bins, profile)
        clause = clause or describe_shape(column.name, bins, profile)
        return EffectDescription(clause, profile=profile, bins=bins)

    def compute_variance_inflation(self, feature: int) -> float:
        """Return the factor from a squared semipartial correlation to the partial one."""
        covariate_model = self._profiler.covariate_model
        if covariate_model is None:
            return 1.0
        bins = self._profiler.get_column(feature).get_bins(_FINE_BIN_COUNT)
        ranks = bins.codes[:, None].astype(float)
        residuals = ranks - covariate_model.compute_fitted_values(ranks)
        return float(ranks.var() / max(residuals.var(), _MIN_VARIANCE))

    def _get_fine_bins(self, feature: int) -> ValueBins:
        return self._profiler.get_column(feature).get_bins(_FINE_BIN_COUNT, refine_tails=True)

    def _describe_spread(self, feature: int, significance_level: float) -> EffectDescription:
        decomposition = self._profiler.spread_decomposition
        if decomposition is None:
            return EffectDescription()
        column = self._profiler.get_column(feature)
        bins = column.get_bins(_COARSE_BIN_COUNT)
        fraction, p_value = decomposition.test_grouping(bins.codes)
        if p_value > significance_level:
            return EffectDescription()
        profile = self._profiler.compute_spread_profile(bins.codes, bins.bin_count + 1)
        clause = describe_shape(column.name, bins, profile)
        return EffectDescription(clause, fraction, profile, bins)

    def _describe_interaction(self, feature: int, partners: Sequence[int]) -> EffectDescription:
        profiler = self._profiler
        columns = [profiler.get_column(member) for member in (feature, *partners)]
        column, *partner_columns = columns
        grid = build_interaction_grid(column, partner_columns, self._decomposition)
        profile = profiler.compute_profile(grid.cell_indices, int(np.prod(grid.shape)))
        clause = describe_interaction(column.name, grid, profile)
        if not clause:
            *names, last_name = (member.name for member in columns)
            members = f"{', '.join(names)} and {last_name}"
            clause = f"{profiler.target_name} depends on {members} together"
        return EffectDescription(clause, grid.explained_fraction, profile, grid)

    def _describe_best_interaction(self, feature: int) -> EffectDescription:
        """Describe the most significant interaction with another top feature, if there is one."""
        profiler = self._profiler
        if feature not in self._top_features or not profiler.target.has_testable_interactions:
            return EffectDescription()
        bins = profiler.get_column(feature).get_bins(_INTERACTION_BIN_COUNT)
        best_p_value, best_partner = SIGNIFICANCE_LEVEL / len(self._top_features), None
        for partner in self._top_features:
            partner_bins = profiler.get_column(partner).get_bins(_INTERACTION_BIN_COUNT)
            cell_count = bins.bin_count * partner_bins.bin_count
            if partner == feature or cell_count > _MAX_INTERACTION_CELLS:
                continue
            p_value = self._decomposition.test_interaction(bins.codes, partner_bins.codes)
            if p_value < best_p_value:
                best_p_value, best_partner = p_value, partner
        if best_partner is None:
            return EffectDescription()
        return self._describe_interaction(feature, [best_partner])

    def _describe_adjusted_effect(self, feature: int, passed_test: bool) -> EffectDescription:
        """Describe an effect that stronger features mask or suppress."""
        if self._is_significant[feature] or self._residual_decomposition is None:
            return EffectDescription()
        profiler, residual = self._profiler, self._residual_decomposition
        effect = compute_marginal_effects(
            profiler.problem.select_columns([feature]), residual, np.array([NOMINAL_LEVEL])
        )
        if effect.p_value[0] > (_ADJUSTED_EFFECT_LEVEL if passed_test else SIGNIFICANCE_LEVEL):
            return EffectDescription()
        explained_squares = effect.explained_fraction[0] * residual.total_sum_of_squares
        fraction = explained_squares / self._decomposition.total_sum_of_squares
        trend_sign = effect.trend_sign[0]
        if not trend_sign:  # a marginal shape is more informative than "varies with"
            marginal_test = self._decomposition.test_grouping(self._get_fine_bins(feature).codes)
            if marginal_test.p_value < NOMINAL_LEVEL:
                marginal = self.describe_marginal_effect(feature, is_trend=False)
                return replace(marginal, explained_fraction=fraction)
        clause = describe_direction(profiler.get_column(feature).name, profiler.subject, trend_sign)
        return EffectDescription(f"adjusted for the stronger columns, {clause}", fraction)

    @cached_property
    def _residual_decomposition(self) -> VarianceDecomposition | None:
        """The target's residuals on the bin means of the significant top features, if any."""
        terms = []
        for feature in self._top_features:
            if self._is_significant[feature]:
                codes = self._get_fine_bins(feature).codes
                sums = self._decomposition.compute_bin_sums(codes[None])
                bin_means = sums.weighted_values[:, 0] / sums.weights[0].clip(MIN_BIN_WEIGHT)
                terms.extend(bin_means[:, codes])
        if not terms:
            return None
        values, weights = self._profiler.primary_component, self._profiler.problem.weights
        residuals = values - predict_least_squares(values, np.array(terms), weights)
        return VarianceDecomposition(residuals, weights)


def _select_strongest(*descriptions: EffectDescription) -> EffectDescription:
    return max(descriptions, key=lambda description: description.explained_fraction)
