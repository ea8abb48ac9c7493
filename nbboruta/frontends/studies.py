"""The public `Evaluation`, `Comparison` and `Stability` classes."""

from __future__ import annotations  # `inspect` would fail on the TYPE_CHECKING imports

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_value
from nbboruta.frontends.docstrings import DocumentedMembersMixin
from nbboruta.protocols import Frame
from nbboruta.results.fold_scores import FoldScores
from nbboruta.results.selection import Selection
from nbboruta.results.serialization.pickles import PicklableRecord
from nbboruta.results.stability.assessment import StabilityAssessment
from nbboruta.results.votes import MethodVotes
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.views import html, text
from nbboruta.views.redaction import redact_votes
from nbboruta.workflows.evaluation import score_folds

if TYPE_CHECKING:
    from nbboruta.views.figures import NotebookFigure

type StatusCallback = Callable[[str], None]
_EVALUATION_PLOT_KINDS = ("score", "stability")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(FoldScores, PicklableRecord, DocumentedMembersMixin):
    """Cross-validated scores on all columns and on the selected columns, from `evaluate`.

    Attributes
    ----------
    summary : str
        A text summary of the scores.
    scoring : str
        The name of the metric.
    score_all : float
        The mean test score with all columns.
    score_selected : float
        The mean test score with each fold's selected columns.
    score_baseline : float
        The mean test score with the same number of columns, ranked by LightGBM gain.
    score_given : float or None
        The mean test score with only the `given` columns.
    score_without_leaks : float or None
        The mean test score with all columns but the suspected leaks. None without a suspect.
    score_guessing : float
        The mean test score of the null model, which uses no columns.
    difference : float
        `score_selected` minus `score_all`.
    interval : (float, float)
        The 95% confidence interval of `difference`, paired by fold.
    lift_retained : float
        The selection's lift over the null model, divided by that of all columns. NaN unless
        `has_lift`.
    has_lift : bool
        Whether `score_all` clearly exceeds the score of the null model.
    retained : float
        `score_selected` divided by `score_all`. NaN unless `score_all` is positive.
    fraction_kept : float
        The mean fraction of columns selected per fold.
    spread : Series
        The standard deviation of the main statistics across folds.
    folds : DataFrame
        The statistics of each fold.
    by_target : DataFrame or None
        For several targets, a row for each: `scoring`, `score_guessing`, `score_all` and
        `score_selected`. The other scores are then means over the targets.
    by_size : DataFrame
        Each fold's score with its top k columns, for several k.
    stability : Series
        The fraction of folds that selected each column.
    diagnostics : list of Diagnostic
        The selection's diagnostics, and those of the cross-validation splits.
    notes : list of str
        The messages of `diagnostics`.
    result : Result
        The selection fitted on all rows.
    """

    def plot(self, kind: str = "score") -> NotebookFigure:
        """Plot the evaluation.

        Parameters
        ----------
        kind : {"score", "stability"}, default="score"
            The score by number of top columns, or the selection frequency of each column.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> scores = nbboruta.evaluate(customers(300), "churn", method="f-test", k=3, cv=2)
        >>> figure = scores.plot("stability")
        """
        from nbboruta.views import study_plots

        if kind == "score":
            return study_plots.plot_evaluation_scores(self)
        if kind == "stability":
            return study_plots.plot_selection_frequency(self.stability, self.result, "folds")
        raise InputError(f"kind must be 'score' or 'stability'; got {format_value(kind)}.")

    def render_section(self, shown: Sequence[Diagnostic] = ()) -> str:
        images = {kind: self.plot(kind).render_png() for kind in _EVALUATION_PLOT_KINDS}
        return html.render_evaluation(self, images, shown)

    def __repr__(self) -> str:
        return text.format_evaluation(self)

    def _repr_html_(self) -> str:
        return html.render_card(self.render_section())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(MethodVotes, PicklableRecord, DocumentedMembersMixin):
    """The selections of several methods or models on one table, from `compare`.

    Attributes
    ----------
    table : DataFrame
        Whether each method selected each column, sorted by decreasing vote count.
    votes : Series
        The number of methods that selected each column.
    votes_needed : int
        The default threshold of `selected` and `data`: a majority, or the magic's `--votes`.
    results : dict
        The Result of each method, by name.
    seconds : Series
        The elapsed time of each method.
    diagnostics : list of Diagnostic
        The deduplicated diagnostics of the results. Each names its methods unless all share it.
    notes : list of str
        The messages of `diagnostics`.
    """

    def selected(self, votes: int | None = None) -> list[Hashable]:
        """Return the columns with at least `votes` votes.

        Parameters
        ----------
        votes : int, optional
            The minimum vote count. By default `votes_needed`.

        Returns
        -------
        list
            The column labels, in input order.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> comparison = nbboruta.compare(customers(300), "churn", ["f-test", "variance"], k=3)
        >>> set(comparison.selected(2)) <= set(comparison.selected(1))
        True
        """
        return super().selected(votes)

    def data(self, votes: int | None = None) -> Frame:
        """Return the table reduced to the columns with at least `votes` votes.

        Parameters
        ----------
        votes : int, optional
            The minimum vote count. By default `votes_needed`.

        Returns
        -------
        DataFrame
            The same layout as `Result.data`.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> comparison = nbboruta.compare(customers(300), "churn", ["f-test", "variance"], k=3)
        >>> list(comparison.data(1)) == [*comparison.selected(1), "churn"]
        True
        """
        return super().data(votes)

    def plot(self) -> NotebookFigure:
        """Plot `table`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> comparison = nbboruta.compare(customers(300), "churn", ["f-test", "variance"], k=3)
        >>> figure = comparison.plot()
        """
        from nbboruta.views import study_plots

        return study_plots.plot_votes(self)

    def render_section(self, shown: Sequence[Diagnostic] = ()) -> str:
        return html.render_comparison(self, self.plot().render_png(), shown)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a self-contained HTML report, which contains no data rows.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> comparison = nbboruta.compare(customers(300), "churn", ["f-test", "variance"], k=3)
        >>> comparison.to_html("votes.html")
        """
        page = html.render_comparison_report(self, redact_votes(self).render_section())
        Path(path).expanduser().write_bytes(page.encode())

    def __repr__(self) -> str:
        return text.format_comparison(self)

    def _repr_html_(self) -> str:
        return html.render_card(self.render_section())


@dataclass(frozen=True, eq=False, repr=False)
class Stability(StabilityAssessment, PicklableRecord, DocumentedMembersMixin):
    """Selection frequencies, and effects and drift by period, from `Result.assess_stability`.

    Attributes
    ----------
    table : DataFrame
        By column, most frequent first: `frequency`, the fraction of the resamples that selected
        it, and `selected`, on all rows. With `time`, also `min_effect`, `max_effect` and `max_psi`
        over the periods, and `change`, which describes an effect that reverses or ends.
    effects : DataFrame or None
        With `time`, by selected column and period: the correlation of the target with the
        column's effect over all periods. It is negative where the effect is reversed.
    psi : DataFrame or None
        With `time`, by selected column and period: the population stability index against all rows.
    resample_count : int
        The number of completed resamples.
    result : Result
        The selection on all rows.
    """

    def plot(self, kind: str | None = None) -> NotebookFigure:
        """Plot the assessment.

        Parameters
        ----------
        kind : {"frequency", "effects", "drift"}, optional
            The last two require `time` and a selected column. By default "effects" if it is
            available, and otherwise "frequency".

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(300), "churn", method="f-test", k=3)
        >>> figure = result.assess_stability().plot()
        """
        from nbboruta.views import study_plots
        from nbboruta.views.stability import plots

        kind = self._plot_kinds[0] if kind is None else kind
        if kind not in self._plot_kinds:
            raise InputError(
                "kind must be 'frequency' or, with time and a selected column, 'effects' or "
                f"'drift'; got {format_value(kind)}."
            )
        if kind == "frequency":
            return study_plots.plot_selection_frequency(self.frequencies, self.result, "resamples")
        return plots.plot_period_effects(self) if kind == "effects" else plots.plot_period_psi(self)

    @property
    def _plot_kinds(self) -> tuple[str, ...]:
        has_periods = self.effects is not None and not self.effects.empty
        return ("effects", "drift", "frequency") if has_periods else ("frequency",)

    def render_section(self) -> str:
        images = {kind: self.plot(kind).render_png() for kind in self._plot_kinds}
        return html.render_stability(self, images)

    def __repr__(self) -> str:
        return text.format_stability(self)

    def _repr_html_(self) -> str:
        return html.render_card(self.render_section())


def compute_evaluation(
    result: Selection, stop: CancellationToken, show_status: StatusCallback
) -> Evaluation:
    """Cross-validate `result`, reporting each fold through `show_status`."""

    def report_fold(fold_number: int, fold_count: int) -> None:
        show_status(f"Evaluating: fold {fold_number} of {fold_count}…")

    return Evaluation(result, *score_folds(result, stop, report_fold))
