"""The per-fold scores of an evaluation, and the statistics derived from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_count, format_list
from nbboruta.formatting import format_score
from nbboruta.results.copying import CopiedField
from nbboruta.results.notes import collect_evaluation_diagnostics
from nbboruta.results.selection import Selection
from nbboruta.stats.fold_scores import compute_mean_and_margin

# With fewer folds the interval is too wide to use. A score then also counts as above the null
# model if every fold closes this fraction of the distance to a perfect score.
_MIN_FOLDS_FOR_INTERVAL = 4
_MIN_RELATIVE_IMPROVEMENT = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class FoldScores:
    result: Selection  # the selection on all the rows
    scoring: str
    # A row for each fold: baseline (the null model), all, selected, kept, gain and overlap.
    folds: CopiedField[pd.DataFrame] = CopiedField()  # noqa: RUF009
    # A row for each fold and a column for each k: the score of the best k.
    by_size: CopiedField[pd.DataFrame] = CopiedField()  # noqa: RUF009
    # The fraction of the folds that selected each feature.
    stability: CopiedField[pd.Series] = CopiedField()  # noqa: RUF009
    is_pooled: bool = False  # whether the folds' scores are pseudo-values of one pooled score
    mean_target_scores: pd.DataFrame | None = None  # only for several targets

    @property
    def by_target(self) -> pd.DataFrame | None:
        """A row of mean test scores for each of several targets. None for one target."""
        return None if self.mean_target_scores is None else self.mean_target_scores.copy()

    @property
    def score_all(self) -> float:
        return float(self.folds["all"].mean())

    @property
    def score_selected(self) -> float:
        return float(self.folds["selected"].mean())

    @property
    def retained(self) -> float:
        """The ratio of `score_selected` to `score_all`. NaN unless `score_all` is positive."""
        return self.score_selected / self.score_all if self.score_all > 0 else float("nan")

    @property
    def score_baseline(self) -> float:
        """The score of as many columns, ranked by the gain of one LightGBM fit."""
        return float(self.folds["gain"].mean())

    @property
    def score_given(self) -> float | None:
        """The score of the given columns alone, where there are any."""
        return float(self.folds["given"].mean()) if "given" in self.folds else None

    @property
    def score_without_leaks(self) -> float | None:
        """The score of all columns but the suspected leaks, where there are any."""
        folds = self.folds
        return float(folds["without_leaks"].mean()) if "without_leaks" in folds else None

    @property
    def score_guessing(self) -> float:
        return float(self.folds["baseline"].mean())

    @property
    def has_lift(self) -> bool:
        """Whether all the columns clearly beat the null model."""
        return self._is_above_null_model("all")

    @property
    def lift_retained(self) -> float:
        """The selected columns' score above the null model, as a fraction of all columns'.

        NaN unless `has_lift`, since the denominator would be sampling error.
        """
        if not self.has_lift:
            return np.nan
        null_model_score = self.score_guessing
        return (self.score_selected - null_model_score) / (self.score_all - null_model_score)

    @property
    def difference(self) -> float:
        """The selected columns' score minus all columns', averaged over the folds."""
        return float((self.folds["selected"] - self.folds["all"]).mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The difference's 95% interval, which allows for the rows that the folds share."""
        differences = self.folds["selected"] - self.folds["all"]
        difference, margin = self._compute_mean_and_margin(differences)
        return difference - margin, difference + margin

    @property
    def notes(self) -> list[str]:
        return [diagnostic.message for diagnostic in self.diagnostics]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        diagnostics = collect_evaluation_diagnostics(self.result)
        if self.is_pooled:
            message = (
                "The folds are too small to score separately, so their predictions are pooled. "
                "Each fold's score is a jackknife pseudo-value."
            )
            diagnostics.append(Diagnostic("pooled_folds", "info", (), message))
        return diagnostics

    @property
    def fraction_kept(self) -> float:
        return float(self.folds["kept"].mean())

    @property
    def spread(self) -> pd.Series:
        """The standard deviation of each statistic over the folds."""
        folds = self.folds.assign(retained=self.folds["selected"] / self.folds["all"])
        folds = folds[["all", "selected", "kept", "retained"]]
        names = {"all": "score_all", "selected": "score_selected", "kept": "fraction_kept"}
        return folds.replace([np.inf, -np.inf], np.nan).std().rename(names)

    @property
    def summary(self) -> str:
        """Both scores with their column counts, their difference, and the null model's score."""
        sentences = [
            f"{self.scoring} is {format_score(self.score_selected)} with "
            f"{self._describe_fold_sizes()} and {format_score(self.score_all)} with all "
            f"{len(self.stability):,}; the null model scores {self.score_guessing:.3g}.",
            self._describe_difference(),
            self._describe_retained_score(),
            *self._describe_score_without_leaks(),
            self._describe_final_size(),
        ]
        if self.score_given is not None:
            sentences.append(f"The given columns alone score {format_score(self.score_given)}.")
        if 0 < self.fraction_kept < 1:
            baseline = format_score(self.score_baseline)
            sentences.append(f"Baseline: as many top columns by LightGBM gain score {baseline}.")
        return " ".join(sentences)

    def _describe_score_without_leaks(self) -> list[str]:
        if (score := self.score_without_leaks) is None:
            return []
        labels = [self.result.feature_labels[index] for index in self.result.leaks.suspect_indices]
        return [f"Without {format_list(labels)}, the other columns score {format_score(score)}."]

    def _describe_fold_sizes(self) -> str:
        counts = (self.folds["kept"] * len(self.stability)).round().astype(int)
        size = format_count(int(counts.max()), "column")
        if counts.min() < counts.max():
            size = f"{counts.min():,} to {size}"
        return f"the {size} selected in each fold"

    def _describe_final_size(self) -> str:
        selected_count = len(set(self.result.selected).intersection(self.result.feature_labels))
        return (
            f"The selection was repeated in {format_count(len(self.folds), 'fold')}; "
            f"on all rows it has {format_count(selected_count, 'column')}."
        )

    def _describe_difference(self) -> str:
        if self.fraction_kept == 1 and self.difference == 0:
            return "No column is left out, so the two are the same."
        clause = f"The difference is {format_score(self.difference, sign=True)}"
        low, high = self.interval
        if np.isnan(low):
            return f"{clause}, from one fold, which gives no interval."
        clause += (
            f" (95% interval {format_score(low, sign=True)} to {format_score(high, sign=True)})"
        )
        if low <= 0 <= high:
            return f"{clause}: the folds cannot tell the two apart."
        return f"{clause}."

    def _describe_retained_score(self) -> str:
        if self.has_lift:
            return (
                f"The selection keeps {self.lift_retained:.1%} of the score above the null model."
            )
        if self._is_above_null_model("selected"):
            return "Only the selection clearly beats the null model."
        return "Neither clearly beats the null model."

    def _is_above_null_model(self, score_column: str) -> bool:
        scores = self.folds[score_column]
        improvements = (scores - self.folds["baseline"]).dropna()
        mean_improvement, margin = self._compute_mean_and_margin(improvements)
        if mean_improvement > margin:
            return True
        if len(improvements) >= _MIN_FOLDS_FOR_INTERVAL:
            return False
        perfect_score = 0 if scores.max() <= 0 else 1  # 0 for a negated loss
        threshold = _MIN_RELATIVE_IMPROVEMENT * (perfect_score - self.score_guessing)
        return bool(improvements.min() > threshold > 0)

    def _compute_mean_and_margin(self, fold_values: pd.Series) -> tuple[float, float]:
        return compute_mean_and_margin(fold_values.tolist(), float(self.folds["overlap"].mean()))
