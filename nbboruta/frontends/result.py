"""The public `Result` class, and `load`."""

from __future__ import annotations  # `inspect` would fail on the TYPE_CHECKING imports

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from nbboruta.frontends.docstrings import DocumentedMembersMixin
from nbboruta.frontends.execution import (
    extend_round_budget,
    run_with_display,
    set_partial_result,
    validate_positive_integer,
)
from nbboruta.frontends.output_area import open_output_area
from nbboruta.frontends.progress_display import create_progress_display, open_status_line
from nbboruta.frontends.studies import Comparison, Evaluation, Stability
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.validation import validate_options
from nbboruta.protocols import Frame, Table
from nbboruta.results import sizing
from nbboruta.results.selection import Selection
from nbboruta.results.serialization.files import load_result, save_result
from nbboruta.results.serialization.pickles import PicklableRecord
from nbboruta.results.stability.references import measure_column_drift
from nbboruta.views import html, text
from nbboruta.views.redaction import redact_selection, redact_votes
from nbboruta.workflows.stability import iter_assessments

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result(Selection, PicklableRecord, DocumentedMembersMixin):
    """The immutable result of a selection. Methods that adjust it return a new Result.

    Attributes
    ----------
    confirmed : list
        The columns found relevant. This list and the next three partition the candidate
        columns, except those in `given`.
    tentative : list
        The columns that were undecided when the run ended.
    rejected : list
        The columns with insufficient evidence of relevance.
    skipped : list
        The columns that were not tested, such as constants and identifiers.
    selected : list
        The final columns, in input order. Determined by the decisions, then `tentative`,
        `given`, `keep` and `drop`, `prune`, and `compact` or `k`.
    table : DataFrame
        One row per candidate, best first, with its decision and statistics.
    diagnostics : list of Diagnostic
        Assumptions, skipped columns and suspected data problems, with warnings first.
    notes : list of str
        The messages of `diagnostics`.
    redundant : list of lists
        Sets of confirmed columns whose rank correlation is above 0.9 (or `prune`), best first.
    data : DataFrame
        All input rows, unmodified, with the selected columns, the target and row metadata
        such as `groups`. Polars input returns polars, and array input returns pandas.
    X : DataFrame
        The selected columns of the rows with a non-missing target, in pandas, encoded for
        LightGBM or `HistGradientBoosting`: text as categories, dates as seconds, ordered
        categories as ranks, and unsupported column labels sanitized.
    y : Series or None
        The target for the rows of `X`. Several targets are a DataFrame.
    curve : DataFrame or None
        After a subset search by `compact` or `top`: the out-of-fold `score` by subset size,
        with the `low` and `high` bounds of its 95% confidence interval.
    history : DataFrame
        Importance by round and column, then `shadow_min`, `shadow_mean` and `shadow_max`.
    task : str or None
        "classification", "regression", "survival" or "multi-target". None without a target.
    options : Bunch
        The resolved value of every option, or None if the method does not support it.
    status : str
        "finished", or the reason that the run ended early.
    seconds : float
        The elapsed time of the run.
    evaluation : Evaluation or None
        Set by the magic's `--evaluate`, and by the panel.
    comparison : Comparison or None
        Set by the panel.
    stability : Stability or None
        Set by the magic's `--stability`, by the panel, and in an interrupted `assess_stability`.

    Examples
    --------
    >>> import nbboruta
    >>> from nbboruta.datasets import customers
    >>> result = nbboruta.select(customers()[["contract", "months", "region", "churn"]], "churn")
    >>> result.table.loc["region", "decision"]
    'rejected'
    >>> list(result.data)
    ['contract', 'months', 'churn']
    """

    evaluation: Evaluation | None = None
    comparison: Comparison | None = None
    stability: Stability | None = None

    def transform(self, table: Table, encoded: bool = False) -> Frame:
        """Reduce another table to the selected columns, matched by label.

        Parameters
        ----------
        table : DataFrame or array
            New rows. The target is not required, and other columns are ignored.
        encoded : bool, default=False
            Whether to encode the columns like `X`, with the fitted formats and categories.

        Returns
        -------
        DataFrame
            One row per row of `table`.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> result.transform(customers(5, seed=1), encoded=True).shape
        (5, 3)
        """
        return super().transform(table, encoded)

    def resume(self, rounds: int | None = None) -> Result:
        """Resume a run that ended early, or test the tentative columns for more rounds.

        Parameters
        ----------
        rounds : int, optional
            The number of additional rounds. By default the remainder of `max_rounds`, or 20
            after a finished run.

        Returns
        -------
        Result
            The result of the extended run.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(500), "churn", max_rounds=2)
        >>> result.resume(rounds=20).status
        'finished'
        """
        extended = extend_round_budget(replace(self, evaluation=None, stability=None), rounds)
        return _run_with_progress(extended, with_sanity_check=True)

    def top(self, k: int) -> Result:
        """Select the `k` columns that predict best jointly, preferring confirmed columns.

        Boruta runs a subset search, as in `select(..., k=k)`. The other methods take the top
        `k` of their ranking.

        Parameters
        ----------
        k : int
            The number of columns to select. A family counts as one.

        Returns
        -------
        Result
            The same decisions, with `selected` updated.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(500), "churn")
        >>> len(result.top(3).selected)
        3
        """
        k = validate_positive_integer("k", k)
        return _run_pending_update(sizing.request_top_k(self, k))

    def compact(self, tolerance: float | None = None) -> Result:
        """Select the smallest subset that retains the score. For Boruta and PowerShap.

        Parameters
        ----------
        tolerance : float, optional
            The fraction of the lift over the null model that may be lost. By default the
            run's `tolerance`.

        Returns
        -------
        Result
            The same decisions, with `selected` and `curve` updated.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(500), "churn")
        >>> small = result.compact(tolerance=0.05)
        >>> set(small.selected) <= set(result.confirmed), list(small.curve)
        (True, ['score', 'low', 'high'])
        """
        tolerance = validate_options({"tolerance": tolerance}).get("tolerance")
        return _run_pending_update(sizing.request_compact_subset(self, tolerance))

    def choose(
        self,
        *,
        keep: Iterable[Hashable] = (),
        drop: Iterable[Hashable] = (),
        tentative: str | None = None,
    ) -> Result:
        """Keep or drop columns manually, or resolve the tentative columns.

        The selection equals that of `select` with these options. Boruta and PowerShap keep their
        decisions and repeat only the search for `compact` or `k`; the other methods are rerun.
        A result without rows uses its stored ranking.

        Parameters
        ----------
        keep : list of columns, optional
            Columns to select regardless of their decision. They count towards `k`.
        drop : list of columns, optional
            Columns to omit regardless of their decision.
        tentative : {"drop", "keep", "resolve"}, optional
            How to handle the tentative columns.

        Returns
        -------
        Result
            The result with `selected` updated.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> "region" in result.choose(keep=["region"]).selected
        True
        """
        adjusted = sizing.apply_choices(self, keep, drop, tentative)
        return _run_pending_update(sizing.schedule_update(adjusted, self.settings))

    def assess_stability(self) -> Stability:
        """Repeat the selection on 20 half-samples that respect `groups` and `time`.

        With `time`, also compute each selected column's effect and PSI in each period. A result
        with `min_frequency` reports its own frequencies, and runs nothing. After an interrupt,
        `partial_result().stability` covers the completed resamples.

        Returns
        -------
        Stability
            Its `table` has the selection frequency of each column.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> bool(result.assess_stability().table.frequency["contract"] > 0.8)
        True
        """
        set_partial_result(self)
        with open_status_line(self.settings.progress) as (stop, show_status):
            for stability in iter_assessments(Stability, self, stop, show_status):
                set_partial_result(replace(self, stability=stability))
        set_partial_result(None)
        return stability

    def measure_drift(self, new_rows: Table) -> pd.DataFrame:
        """Compare each selected column with its training distribution. No rows are required.

        Parameters
        ----------
        new_rows : DataFrame or array
            The target is not required, and other columns are ignored.

        Returns
        -------
        DataFrame
            By selected column: `psi`, the population stability index, where above 0.1 is a
            moderate shift and above 0.25 a large one; and its `p_value` for independent rows.

        Raises
        ------
        InputError
            If the result was stored by an earlier release, which kept no histograms.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> drift = result.measure_drift(customers(seed=1).query("months < 12"))
        >>> bool(drift.psi["months"] > 0.25)
        True
        """
        return measure_column_drift(self.encoding_schema, self.histograms, self.selected, new_rows)

    def plot(self, kind: str | None = None) -> Figure:
        """Plot the result.

        Parameters
        ----------
        kind : str, optional
            "importance", "effects" (the target against each top column), "hits" (Boruta only),
            "history" (by round, or a wrapper's score by step), "correlation", or "size" (the
            `curve`; runs a subset search if there is none). By default the most informative
            available plot.

        Returns
        -------
        matplotlib.figure.Figure
            It renders in a notebook, and is not registered with pyplot.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> figure = result.plot("importance")
        """
        from nbboruta.views.plots.selection_plots import plot_selection

        can_search = self.dataset is not None and self.settings.method_spec.has_option("compact")
        if kind == "size" and self.search_result is None and can_search:
            return plot_selection(replace(self, search_result=self.compact().search_result), kind)
        return plot_selection(self, kind)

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
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> result.to_html("report.html")
        """
        Path(path).expanduser().write_bytes(render_result_report(self).encode())

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON for `nbboruta.load`. It has no data rows, and user objects by name only.

        Parameters
        ----------
        path : str or path
            The file to write. An existing file is replaced atomically.

        Examples
        --------
        >>> import nbboruta
        >>> from nbboruta.datasets import customers
        >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
        >>> result.save("churn.json")
        """
        save_result(replace(self, evaluation=None, stability=None, comparison=None), path)

    def __repr__(self) -> str:
        return text.format_selection(self)

    def _repr_html_(self) -> str:
        return html.render_selection_card(self)


def load(path: str | PathLike[str]) -> Result:
    """Load a result written by `Result.save`. Loading executes no code from the file.

    Parameters
    ----------
    path : str or path
        The file to read.

    Returns
    -------
    Result
        It has no rows, so `data`, `X`, `y` and `resume` are unavailable. Use `transform`.

    Raises
    ------
    InputError
        If the file is corrupt, was modified or was written by a newer version.

    Examples
    --------
    >>> import nbboruta
    >>> from nbboruta.datasets import customers
    >>> result = nbboruta.select(customers(), "churn", method="f-test", k=3)
    >>> result.save("churn.json")
    >>> nbboruta.load("churn.json").selected == result.selected
    True
    """
    return load_result(Result, path)


def render_result_report(result: Result) -> str:
    """Render the redacted HTML report, with any attached studies."""
    sections = {}
    if evaluation := result.evaluation:
        redacted_evaluation = replace(evaluation, result=redact_selection(evaluation.result))
        sections["Evaluation"] = redacted_evaluation.render_section(result.diagnostics)
    if result.stability:
        sections["Stability"] = result.stability.render_section()
    if result.comparison:
        sections["Other methods"] = redact_votes(result.comparison).render_section(
            result.diagnostics
        )
    return html.render_report(redact_selection(result), sections)


def _run_pending_update(requested: Result) -> Result:
    """Run any search or rerun that `requested` has scheduled, and drop its stale studies."""
    result = replace(requested, evaluation=None, stability=None)
    if result.snapshot.status is RunStatus.RUNNING:
        return _run_with_progress(result)
    return result


def _run_with_progress(result: Result, with_sanity_check: bool = False) -> Result:
    progress = result.settings.progress
    display = create_progress_display(progress, open_output_area(progress))
    return run_with_display(result, display, with_sanity_check)
