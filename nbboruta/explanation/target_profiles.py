"""Summarize the target over a column's bins, in the user's units, for sentences and plots."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from nbboruta.data.dataset import Dataset
from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.frames import LabelIndex, convert_to_pandas, take_columns
from nbboruta.data.survival import SurvivalTarget
from nbboruta.data.target import ClassificationTarget
from nbboruta.errors import format_value
from nbboruta.explanation.value_bins import BinnableColumn, get_min_reportable_rows
from nbboruta.explanation.value_formatting import (
    ValueFormatter,
    format_label,
    format_percent,
    format_ratio,
)
from nbboruta.formatting import format_rounded_number
from nbboruta.methods.null_samplers.conditional import CovariateModel
from nbboruta.preprocessing.parsing.columns import parse_column
from nbboruta.stats.anova import VarianceDecomposition

MIN_BIN_WEIGHT = 1e-9  # the denominator for an empty bin

# A larger table is sampled. 20,000 rows estimate an effect size to within about 0.01.
_MAX_SAMPLE_CELLS, _SAMPLE_ROWS_RANGE = 2**23, (20_000, 200_000)
_BOOLEAN_LABELS = (["0", "1"], ["false", "true"], ["no", "yes"], ["n", "y"])
_MIN_RANK_AGREEMENT = 0.9  # below this correlation with the mean ranks, outliers distort the means
# Displayed values resolve 1/30 of their range and 1/20 of their own magnitude.
_STEPS_PER_RANGE, _STEPS_PER_VALUE = 30, 20
_MAX_REFINEMENT = 100  # two more digits for a value near 0, or for a range of 0


class ProfileStatistic(Enum):
    MEAN = auto()
    MEDIAN = auto()
    STANDARD_DEVIATION = auto()
    RESIDUAL = auto()  # a standardized residual under `given`, which has no unit to show


@dataclass(frozen=True, eq=False)
class TargetProfile:
    """A statistic of the target in each bin, or NaN for an empty bin."""

    subject: str  # such as "churn", "mean price" or "the share of 'red'"
    values: np.ndarray
    standard_errors: np.ndarray  # assuming independent rows
    total_weights: np.ndarray
    row_counts: np.ndarray  # in the profiled sample
    has_enough_rows: np.ndarray  # whether the bin's value may be shown
    formatter: Callable[[float, float], str]  # takes a value and a rounding step
    statistic: ProfileStatistic = ProfileStatistic.MEAN

    @property
    def is_residual(self) -> bool:
        return self.statistic is ProfileStatistic.RESIDUAL

    def format_values(self, *values: float) -> list[str]:
        """Format `values` with enough digits to distinguish them from each other and from 0."""
        value_range = max(values) - min(values)
        max_step = value_range / _STEPS_PER_RANGE or abs(values[0]) / _MAX_REFINEMENT or 1
        steps = np.clip(np.abs(values) / _STEPS_PER_VALUE, max_step / _MAX_REFINEMENT, max_step)
        return [
            self.formatter(float(value), step)
            for value, step in zip(values, steps.tolist(), strict=True)
        ]


class TargetProfiler:
    """Computes profiles on a weighted sample of rows, sized for `feature_count` features.

    Under `given`, `components` are residuals on the adapted basis that the permutation test uses.
    """

    def __init__(self, dataset: Dataset, feature_count: int) -> None:
        max_rows = int(np.clip(_MAX_SAMPLE_CELLS // feature_count, *_SAMPLE_ROWS_RANGE))
        self.problem = problem = dataset.problem.subsample_with_weights(max_rows)
        self._dataset = dataset
        self._columns: dict[int, BinnableColumn] = {}
        self._candidates = {
            candidate.feature_index: candidate for candidate in dataset.schema.candidates
        }
        self.target = target = problem.target
        self.target_name = "the target" if target.name is None else format_label(target.name)
        if isinstance(target, SurvivalTarget):
            self.target_name = f"the rate of {format_label(target.event_name)}"

        self.covariate_model: CovariateModel | None = None
        if len(problem.given_indices):
            model = CovariateModel(problem.select_columns(problem.given_indices))
            self.covariate_model = model
            self.components = {
                name: values - model.compute_fitted_values(values)
                for name, values in model.adapt_to_target(target).compute_components().items()
            }
        else:
            self.components = target.compute_components()
        self.primary_component = next(iter(self.components.values()))
        if target.n_classes == 2 and self.positive_class_index == 0:
            # The component rises with class 1, and every direction must be that of `subject`.
            self.primary_component = -self.primary_component
        self.mean_decomposition = VarianceDecomposition(self.primary_component, problem.weights)
        self._weights = self.mean_decomposition.weights

    @cached_property
    def subject(self) -> str:
        """The name of the quantity that rises or falls, for a sentence without figures."""
        if self.target.n_classes == 2:
            return self.describe_class_fraction(self.positive_class_index)
        return self.target_name

    @cached_property
    def positive_class_index(self) -> int:
        """Of two classes: 1, True or yes. With other labels the event is usually the rarer one."""
        if self._has_boolean_labels:
            return 1
        first_weight, second_weight = np.bincount(self.target.values, self.problem.weights, 2)
        return int(second_weight <= first_weight)

    @property
    def _has_boolean_labels(self) -> bool:
        assert isinstance(self.target, ClassificationTarget)
        labels = self.target.class_labels
        return len(labels) == 2 and [str(label).lower() for label in labels] in _BOOLEAN_LABELS

    @cached_property
    def spread_decomposition(self) -> VarianceDecomposition | None:
        values = self.components.get("spread")
        return None if values is None else VarianceDecomposition(values, self.problem.weights)

    @cached_property
    def formatter(self) -> ValueFormatter:
        """The formatter of a regression target, with the unit of its source column, if any."""
        table, name = self._dataset.table, self.target.name
        is_pandas = isinstance(table, pd.DataFrame)
        labels = table.columns if is_pandas else nw.from_native(table, eager_only=True).columns
        column_index = LabelIndex(labels).find_index(name)
        if column_index is not None and name in self._dataset.schema.role_columns:
            column = convert_to_pandas(take_columns(table, [column_index])).iloc[:, 0]
            encoder = parse_column(column).encoder
            if encoder is not None and encoder.kind not in ("category", "ordered"):
                return ValueFormatter(encoder)
        return ValueFormatter(ColumnEncoder("number"))

    def get_column(self, feature: int) -> BinnableColumn:
        if feature not in self._columns:
            candidate, values = self._candidates[feature], self.problem.columns[feature]
            assert candidate.encoder is not None
            formatter = ValueFormatter(candidate.encoder, is_boolean=values.dtype == bool)
            sample = values[self.problem.row_indices].astype(float)
            name = format_label(candidate.label)
            self._columns[feature] = BinnableColumn(name, sample, formatter)
        return self._columns[feature]

    def compute_profile(self, codes: np.ndarray, bin_count: int) -> TargetProfile:
        """Return the residual, event rate, class fraction, mean or median in each bin."""
        if self.covariate_model:
            return self._compute_residual_profile(self.covariate_model, codes, bin_count)
        target = self.target
        if isinstance(target, SurvivalTarget):
            return self._compute_rate_profile(target, codes, bin_count)
        if isinstance(target, ClassificationTarget):
            class_index = self._choose_class(codes, bin_count)
            fractions = self._compute_means(target.values == class_index, codes, bin_count)
            subject = self.describe_class_fraction(class_index)
            return replace(fractions, subject=subject, formatter=format_percent)
        return self._compute_location_profile(codes, bin_count)

    def compute_spread_profile(self, codes: np.ndarray, bin_count: int) -> TargetProfile:
        """Return the standard deviation in each bin or, under `given`, the residual spread."""
        if self.covariate_model:
            spreads = self._compute_means(self.components["spread"][:, 0], codes, bin_count)
            subject = f"the spread of {self.target_name}"
            return replace(spreads, subject=subject, statistic=ProfileStatistic.RESIDUAL)
        means = self._compute_means(self.target.values, codes, bin_count)
        squared_deviations = (self.target.values - means.values[codes]) ** 2
        deviations = np.sqrt(self._compute_means(squared_deviations, codes, bin_count).values)
        return replace(
            means,
            subject=f"the standard deviation of {self.target_name}",
            values=deviations,
            standard_errors=deviations / np.sqrt(np.maximum(means.total_weights, 1)),
            formatter=self.formatter.format_difference,
            statistic=ProfileStatistic.STANDARD_DEVIATION,
        )

    def describe_class_fraction(self, class_index: int) -> str:
        assert isinstance(self.target, ClassificationTarget)
        label = self.target.class_labels[class_index]
        noun = "" if isinstance(label, str) else "class "  # a bare number would read as a count
        subject = f"the share of {noun}{format_value(label)}"
        if self.target.name is None:
            return subject
        if self._has_boolean_labels:
            return self.target_name
        return f"{subject} in {self.target_name}"

    def _compute_location_profile(self, codes: np.ndarray, bin_count: int) -> TargetProfile:
        """Return the means, or the medians if outliers make the means disagree with the ranks."""
        name = "target" if self.target.name is None else self.target_name
        means = replace(
            self._compute_means(self.target.values, codes, bin_count),
            subject=f"mean {name}",
            formatter=self.formatter.format_value,
        )
        if "raw_value" not in self.components:  # only a heavy-tailed target has this component
            return means
        rank_sums = np.bincount(codes, self.mean_decomposition.weighted_values[0], bin_count)
        mean_agreement = _compute_agreement(means, rank_sums)
        if mean_agreement > _MIN_RANK_AGREEMENT:
            return means
        medians = replace(self._compute_medians(means, codes), subject=f"median {name}")
        return medians if _compute_agreement(medians, rank_sums) > mean_agreement else means

    def _compute_residual_profile(
        self, covariate_model: CovariateModel, codes: np.ndarray, bin_count: int
    ) -> TargetProfile:
        """Return the mean residual, in standard deviations."""
        subject, residuals = self.subject, self.primary_component[:, :1]
        if self.target.n_classes > 2:
            class_index = self._choose_class(codes, bin_count)
            subject = self.describe_class_fraction(class_index)
            indicator = (self.target.values == class_index).astype(float)[:, None]
            residuals = indicator - covariate_model.compute_fitted_values(indicator)
        means = self._compute_means(residuals[:, 0] / (residuals.std() or 1), codes, bin_count)
        return replace(means, subject=subject, statistic=ProfileStatistic.RESIDUAL)

    def _compute_rate_profile(
        self, target: SurvivalTarget, codes: np.ndarray, bin_count: int
    ) -> TargetProfile:
        """Return the ratio of observed events to those expected at the overall hazard."""
        weights = self._weights
        observed = np.bincount(codes, weights * target.events, bin_count)
        expected = np.bincount(codes, weights * target.null_variances, bin_count)
        expected *= observed.sum() / expected.sum()
        denominators = np.where(expected > 0, expected, np.nan)
        variances = np.bincount(codes, weights**2 * target.null_variances, bin_count)
        row_counts = np.bincount(codes, minlength=bin_count)
        return TargetProfile(
            subject=f"the relative rate of {format_label(target.event_name)}",
            values=observed / denominators,
            standard_errors=np.sqrt(variances) / denominators,
            total_weights=expected,
            row_counts=row_counts,
            has_enough_rows=(row_counts >= get_min_reportable_rows(len(codes))) & (expected > 0),
            formatter=format_ratio,
        )

    def _choose_class(self, codes: np.ndarray, bin_count: int) -> int:
        """Return the positive class, or the class whose fraction differs most between bins."""
        class_count, decomposition = self.target.n_classes, self.mean_decomposition
        if class_count == 2:
            return self.positive_class_index
        if self.covariate_model and len(decomposition.weighted_values) == class_count:
            sums = decomposition.compute_bin_sums(codes[None])
            between_squares = sums.weighted_values**2 / sums.weights.clip(MIN_BIN_WEIGHT)
            return int(between_squares.sum(axis=(1, 2)).argmax())
        cells = codes * class_count + self.target.values
        observed = np.bincount(cells, self._weights, bin_count * class_count)
        observed = observed.reshape(bin_count, class_count)
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
        # Pearson's chi-square by class. Adding 1 damps the cells of a very rare class.
        return int(((observed - expected) ** 2 / (expected + 1)).sum(axis=0).argmax())

    def _compute_means(
        self, values: np.ndarray, codes: np.ndarray, bin_count: int
    ) -> TargetProfile:
        """Return a profile without a subject, with standard errors from the pooled variance."""
        weights, row_counts = self._weights, np.bincount(codes, minlength=bin_count)
        total_weights = np.bincount(codes, weights, bin_count)
        denominators = np.where(row_counts > 0, total_weights, np.nan)
        means = np.bincount(codes, weights * values, bin_count) / denominators
        residuals = values - means[codes]
        scale = np.abs(residuals).max() or 1.0  # so that the squares cannot overflow
        pooled_std = scale * np.sqrt(weights @ (residuals / scale) ** 2 / len(residuals))
        squared_weights = np.bincount(codes, weights**2, bin_count)
        return TargetProfile(
            subject="",
            values=means,
            standard_errors=pooled_std * np.sqrt(squared_weights) / denominators,
            total_weights=total_weights,
            row_counts=row_counts,
            has_enough_rows=row_counts >= get_min_reportable_rows(len(codes)),
            formatter=format_rounded_number,
        )

    def _compute_medians(self, means: TargetProfile, codes: np.ndarray) -> TargetProfile:
        """Return `means` with the weighted median of each bin in place of its mean."""
        values, total_weights = self.target.values, means.total_weights
        is_occupied = total_weights > 0
        order = np.lexsort((values, codes))
        midpoints = total_weights.cumsum() - total_weights / 2
        ranks = self._weights[order].cumsum().searchsorted(midpoints).clip(max=len(order) - 1)
        interquartile_range = np.ptp(np.quantile(values, [0.25, 0.75]))
        denominators = np.sqrt(np.where(is_occupied, total_weights, np.nan))
        return replace(
            means,
            values=np.where(is_occupied, values[order[ranks]], np.nan),
            standard_errors=interquartile_range / denominators,
            statistic=ProfileStatistic.MEDIAN,
        )


def _compute_agreement(profile: TargetProfile, bin_sums: np.ndarray) -> float:
    """Return the weighted correlation of `profile` with the means of the centered `bin_sums`."""
    is_occupied = profile.total_weights > 0
    values, weights = profile.values[is_occupied], profile.total_weights[is_occupied]
    bin_sums = bin_sums[is_occupied]
    centered = (values - np.average(values, weights=weights)) / (np.ptp(values) or 1)
    norm_product = np.sqrt(centered**2 @ weights * (bin_sums**2 / weights).sum())
    return float(centered @ bin_sums / (norm_product or 1))
