"""The outcome of repeating a selection on resamples, with the statistics of each period."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from nbboruta.results.selection import Selection

STABLE_FREQUENCY = 0.8  # within Meinshausen and Bühlmann's range of 0.6 to 0.9
MODERATE_PSI, LARGE_PSI = 0.1, 0.25  # the customary thresholds in credit scoring


@dataclass(frozen=True, eq=False, repr=False)
class StabilityAssessment:
    """The base of `nbboruta.Stability`, whose docstring describes the public members."""

    result: Selection
    frequencies: pd.Series  # by column, descending
    resample_count: int
    resample_description: str
    effects: pd.DataFrame | None = None  # by selected column and period
    psi: pd.DataFrame | None = None

    @property
    def table(self) -> pd.DataFrame:
        index, selected_labels = self.frequencies.index, set(self.result.selected)
        table = self.frequencies.to_frame("frequency")
        table["selected"] = [label in selected_labels for label in index]
        if self.effects is None or self.psi is None:
            return table
        statistics = {
            "min_effect": self.effects.min(axis=1),
            "max_effect": self.effects.max(axis=1),
            "max_psi": self.psi.max(axis=1),
        }
        for name, values in statistics.items():
            value_by_label = dict(values.items())
            table[name] = [value_by_label.get(label, np.nan) for label in index]
        changes = {
            self.result.feature_labels[finding.feature_index]: finding.description
            for finding in self.result.unstable_effects
        }
        table["change"] = [changes.get(label, "") for label in index]
        return table


def count_selection_frequencies(
    selected_sets: Sequence[Iterable[Hashable]], labels: Sequence[Hashable]
) -> pd.Series:
    """Return the fraction of `selected_sets` with each label, descending; ties keep their order."""
    counts = Counter(chain.from_iterable(selected_sets))
    fractions = [counts[label] / len(selected_sets) for label in labels]
    return pd.Series(fractions, pd.Index(list(labels))).sort_values(ascending=False, kind="stable")
