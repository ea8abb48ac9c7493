"""A binned booster that fits a source column through its derived features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbboruta.data.derived.expansion import SOURCE_COLUMN, Expansion
from nbboruta.data.derived.screening import choose_booster_features
from nbboruta.data.splits import Split
from nbboruta.models.binned_booster import BinnedBooster, BoosterParameters
from nbboruta.runtime.cancellation import CancellationToken


class SourceBooster(BinnedBooster):
    """Each fit chooses the features on its own training rows. A source's gain is their sum."""

    def fit_and_score(
        self,
        columns: Sequence[int],
        split: Split,
        parameters: BoosterParameters,
        stop: CancellationToken | None,
        fixed_count: int = 0,
    ) -> tuple[np.ndarray, float]:
        if self.problem.derived_blocks.keys().isdisjoint(columns):
            return super().fit_and_score(columns, split, parameters, stop, fixed_count)
        booster, sources = self._expand_columns(columns, split[0], stop)
        gains, score = booster.fit_and_score(
            range(len(sources)), split, parameters, stop, int(sources.searchsorted(fixed_count))
        )
        return np.bincount(sources, gains), score

    def _expand_columns(
        self, columns: Sequence[int], train_rows: np.ndarray, stop: CancellationToken | None
    ) -> tuple[BinnedBooster, np.ndarray]:
        """Return a booster on the derived features, and each one's index in `columns`."""
        problem = self.problem.select_columns(columns)
        expansion = Expansion.fit(problem.take_rows(train_rows), choose_booster_features)
        sources, blocks = expansion.source_indices, problem.derived_blocks
        # Calendar parts are numbers here, as they are in `X`.
        expanded = replace(expansion.transform(problem), level_counts=problem.level_counts[sources])
        replaced_sources = [index for index, block in blocks.items() if not block.includes_source]
        is_new = (expansion.block_indices != SOURCE_COLUMN) | np.isin(sources, replaced_sources)
        new_columns = expanded.select_columns(np.flatnonzero(is_new))
        codes = self.codes[np.asarray(columns)[sources]]
        codes[is_new] = BinnedBooster.from_problem(new_columns, self.seed, stop).codes
        return BinnedBooster(expanded, codes, self.seed), sources
