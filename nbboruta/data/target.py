"""The target interface, and its regression and classification implementations."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from nbboruta.stats.metrics import compute_roc_auc

MAX_BOOSTER_CLASSES = 8  # a booster grows one tree per class in each iteration
MAX_INDICATOR_CLASSES = 12  # the cost of a permutation test grows with the indicator count
# A target that correlates this strongly with its normal scores adds no information to them.
_NORMALITY_CORRELATION = 0.97
_MAX_DELTA_STEP = 3  # at a high learning rate, a leaf that holds a rare class would overshoot

# Regresses (responses of shape (n_rows, n_outputs), row weights) on fixed covariates, and returns
# the fitted values.
type CovariateFit = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
type ObjectiveParameters = dict[str, str | int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """The encoded target. Subclasses hold all behaviour that depends on the task."""

    values: np.ndarray  # numeric, of shape (n_rows,)
    name: Hashable = None

    task: ClassVar[str]
    default_metric: ClassVar[str]
    null_model_score: ClassVar[float]  # by `default_metric`
    has_testable_interactions: ClassVar[bool] = True
    has_rank_metric: ClassVar[bool] = False  # whether only the order of predictions is meaningful

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 if the task is not classification."""
        return 0

    @property
    def is_constant(self) -> bool:
        return not len(self.values) or bool(np.ptp(self.values) == 0)

    @property
    def strata(self) -> np.ndarray:
        """The integer code of each row for stratified splits."""
        return np.zeros(len(self.values), dtype=int)

    @property
    def null_variances(self) -> np.ndarray | None:
        """The variance of each value under the null hypothesis, or None if all are equal."""
        return None

    def residualize_values(self, fit: CovariateFit) -> Self:
        """Adjust for the covariates of `fit`, if the residuals are a target of the same task."""
        return self

    def take_rows(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def drop_empty_classes(self) -> Self:
        return self

    def merge_classes(self, max_classes: int = MAX_BOOSTER_CLASSES) -> Self:
        """Return a target with at most `max_classes` classes."""
        return self

    def to_matrix(self, max_classes: int = MAX_INDICATOR_CLASSES) -> np.ndarray:
        """Return floats of shape (n_outputs, n_rows); a multiclass target gives indicators."""
        return self.values[None].astype(float)

    def compute_components(self) -> dict[str, np.ndarray]:
        """Return the transforms to test, each of shape (n_rows, n_outputs), the primary first."""
        return {"level": self.to_matrix().T}

    def decode_values(self) -> np.ndarray:
        """Return the values in the user's labels and units."""
        return self.values

    def compute_balanced_weights(self, weights: np.ndarray | None) -> np.ndarray | None:
        """Rescale the row weights so that all classes have the same total weight."""
        return weights

    def get_lightgbm_objective(self) -> tuple[np.ndarray, ObjectiveParameters]:
        """Return LightGBM's label and the parameters of its objective."""
        raise NotImplementedError

    def score_predictions(
        self, outputs: np.ndarray, train_target: Self, weights: np.ndarray | None
    ) -> float:
        """Return `default_metric` for a booster fitted to `train_target`, or NaN if undefined."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionTarget(Target):
    task = "regression"
    default_metric = "R2"
    null_model_score = 0.0

    def residualize_values(self, fit: CovariateFit) -> Self:
        values = self._standardize_values(self)
        return replace(self, values=values - fit(values[:, None], None)[:, 0])

    def compute_components(self) -> dict[str, np.ndarray]:
        """Normal scores are robust to outliers but compress tails, so raw values may be added."""
        distinct, codes, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        mid_quantiles = (np.cumsum(counts) - counts / 2) / len(codes)
        normal_scores = special.ndtri(mid_quantiles)[codes]
        components = {
            "level": normal_scores[:, None],
            "spread": np.abs(normal_scores - normal_scores.mean())[:, None],
        }
        scaled = (self.values - distinct[0]) / np.ptp(distinct)
        if np.corrcoef(normal_scores, scaled)[0, 1] < _NORMALITY_CORRELATION:
            components["raw_value"] = scaled[:, None] / scaled.std()
        if 2 < len(distinct) <= MAX_INDICATOR_CLASSES:  # the values may be nominal codes
            classes = ClassificationTarget(values=codes, class_labels=pd.Index(distinct))
            components["classes"] = classes.to_matrix().T
        return components

    def get_lightgbm_objective(self) -> tuple[np.ndarray, ObjectiveParameters]:
        return self._standardize_values(self), {"objective": "regression"}

    def score_predictions(
        self, outputs: np.ndarray, train_target: Self, weights: np.ndarray | None
    ) -> float:
        if self.is_constant:
            return np.nan
        y = self._standardize_values(train_target)
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        mean_squared_error = np.average((y - outputs) ** 2, weights=weights)
        return float(1 - mean_squared_error / variance)

    def _standardize_values(self, reference: Self) -> np.ndarray:
        """Return the values scaled by the mean and standard deviation of `reference`."""
        return (self.values - reference.values.mean()) / (reference.values.std() or 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassificationTarget(Target):
    """`values` holds indices into `class_labels`."""

    class_labels: pd.Index

    task = "classification"
    default_metric = "ROC AUC"
    null_model_score = 0.5

    @property
    def n_classes(self) -> int:
        return len(self.class_labels)

    @property
    def strata(self) -> np.ndarray:
        return self.values

    def drop_empty_classes(self) -> Self:
        present, codes = np.unique(self.values, return_inverse=True)
        return replace(self, values=codes, class_labels=self.class_labels[present])

    def merge_classes(self, max_classes: int = MAX_BOOSTER_CLASSES) -> Self:
        """Merge classes that are adjacent by size, then by label, into sets of similar size.

        Round-robin assignment would cancel a monotonic effect on ordinal classes.
        """
        if self.n_classes <= max_classes:
            return self
        sizes = np.bincount(self.values)
        unassigned = np.argsort(-sizes, kind="stable")
        merged_codes = np.zeros_like(sizes)
        for code in range(max_classes):
            row_quota = sizes[unassigned].sum() / (max_classes - code)
            class_count = max(1, np.count_nonzero(sizes[unassigned].cumsum() <= row_quota))
            merged_codes[unassigned[:class_count]] = code
            unassigned = unassigned[class_count:]
        return replace(
            self, values=merged_codes[self.values], class_labels=pd.RangeIndex(max_classes)
        )

    def to_matrix(self, max_classes: int = MAX_INDICATOR_CLASSES) -> np.ndarray:
        if self.n_classes <= 2:
            return super().to_matrix()
        codes = self.merge_classes(max_classes).values
        return (codes == np.unique(codes)[:, None]).astype(float)

    def decode_values(self) -> np.ndarray:
        return self.class_labels.to_numpy()[self.values]

    def compute_balanced_weights(self, weights: np.ndarray | None) -> np.ndarray | None:
        class_totals = np.bincount(self.values, weights)
        return (1 if weights is None else weights) / class_totals[self.values]

    def get_lightgbm_objective(self) -> tuple[np.ndarray, ObjectiveParameters]:
        parameters: ObjectiveParameters = {"objective": "binary", "max_delta_step": _MAX_DELTA_STEP}
        if self.n_classes > 2:
            parameters.update(objective="multiclass", num_class=self.n_classes)
        return self.values, parameters

    def score_predictions(
        self, outputs: np.ndarray, train_target: Self, weights: np.ndarray | None
    ) -> float:
        """Return the mean one-vs-rest ROC AUC over the classes present in both targets."""
        shared_codes = np.intersect1d(self.values, train_target.values)
        if len(shared_codes) < 2:
            return np.nan
        if outputs.ndim == 1:
            return compute_roc_auc(self.values == 1, outputs, weights)
        scores = [
            compute_roc_auc(self.values == code, outputs[:, code], weights) for code in shared_codes
        ]
        return float(np.mean(scores))
