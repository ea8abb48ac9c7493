"""The selections of several methods on one table, and each feature's votes."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_list, format_value
from nbboruta.protocols import Frame
from nbboruta.results.copying import CopiedField
from nbboruta.results.notes import merge_diagnostics
from nbboruta.results.selection import Selection


@dataclass(frozen=True, eq=False, repr=False)
class MethodVotes:
    results: CopiedField[dict[str, Selection]] = CopiedField()  # noqa: RUF009
    min_votes: int | None = None  # set by the magic's --votes

    @property
    def table(self) -> pd.DataFrame:
        """Whether each method (column) selected each feature (row), by descending votes."""
        return self._table.copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        labels = [column.label for column in self._first_result.schema.candidates]
        is_selected, ranks = {}, {}
        for name, result in self.results.items():
            result_table = result.table
            row_indices = {label: index for index, label in enumerate(result_table.index)}
            ranks[name] = [row_indices[label] for label in labels]
            is_selected[name] = result_table["selected"].to_numpy()[ranks[name]]
        table = pd.DataFrame(is_selected, index=pd.Index(labels))
        vote_counts = table.sum(axis=1).to_numpy()
        rank_sums = np.sum(list(ranks.values()), axis=0)
        return table.iloc[np.lexsort((rank_sums, -vote_counts))]

    @property
    def votes(self) -> pd.Series:
        return self.table.sum(axis=1).rename("votes")

    @property
    def seconds(self) -> pd.Series:
        seconds = {name: result.seconds for name, result in self.results.items()}
        return pd.Series(seconds, name="seconds")

    @property
    def majority(self) -> int:
        return len(self.results) // 2 + 1

    @property
    def votes_needed(self) -> int:
        return self.min_votes or self.majority

    @property
    def notes(self) -> list[str]:
        return [diagnostic.message for diagnostic in self.diagnostics]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [*merge_diagnostics(self.results), *self._diagnose_ignored_weights()]

    def _diagnose_ignored_weights(self) -> list[Diagnostic]:
        names = [
            name
            for name, result in self.results.items()
            if result.settings.weights is not None
            and not result.settings.method_spec.has_option("weights")
        ]
        if not names:
            return []
        message = f"weights does not apply to the scores of {format_list(names)}."
        return [Diagnostic("ignored_weights", "info", (), message)]

    def selected(self, votes: int | None = None) -> list[Hashable]:
        """Return the features with at least `votes` votes; by default, `votes_needed`."""
        votes = self.votes_needed if votes is None else votes
        check_vote_count(votes, len(self.results))
        labels = set(self.votes.index[self.votes >= votes])
        candidates = self._first_result.schema.candidates
        return [column.label for column in candidates if column.label in labels]

    def data(self, votes: int | None = None) -> Frame:
        """Return the user's table, reduced to the features with at least `votes` votes."""
        result = self._first_result
        return result.required_dataset.select_columns(self.selected(votes))

    @property
    def _first_result(self) -> Selection:
        return next(iter(self.results.values()))


def check_vote_count(votes: object, method_count: int) -> None:
    if votes not in range(1, method_count + 1):
        raise InputError(
            f"votes takes an integer from 1 to {method_count}; got {format_value(votes)}."
        )
