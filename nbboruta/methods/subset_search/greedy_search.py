"""Sequential search and the elimination step, shared by the wrappers and the feature orderings."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from nbboruta.methods.snapshot import SearchStep

# The indices of columns that are added and removed together, and count as one feature.
type FeatureUnit = tuple[int, ...]
type Subset = tuple[FeatureUnit, ...]


@dataclass(frozen=True)
class SequentialStep:
    """One step of a sequential search, which adds or removes the best of the proposed units."""

    proposed_units: Sequence[FeatureUnit]
    trials: Sequence[SearchStep]  # for each proposed unit, the score of the resulting subset
    best_index: int

    @property
    def best_unit(self) -> FeatureUnit:
        return self.proposed_units[self.best_index]

    @property
    def best_trial(self) -> SearchStep:
        return self.trials[self.best_index]


def iter_sequential_search(
    subset: Subset,
    propose_units: Callable[[Subset], Sequence[FeatureUnit]],
    score_subsets: Callable[[list[Subset]], Iterable[SearchStep]],
    batch_size: int | None = None,
    min_gain: float = 0.0,
) -> Iterator[SequentialStep | None]:
    """Forward selection or backward elimination from `subset`, until no unit is proposed.

    A proposed unit is removed if the subset has it, and added otherwise. The first proposal is
    replaced only if the score improves by more than `min_gain * (1 - score)`.
    Yields each step, and None after each `batch_size` trials so that a caller can report progress.
    """
    while proposed_units := propose_units(subset):
        trials: list[SearchStep] = []
        for batch in batched(proposed_units, batch_size or len(proposed_units), strict=False):
            trials += score_subsets([_toggle_unit(subset, unit) for unit in batch])
            yield None
        scores = np.array([trial.score for trial in trials])
        if min_gain:
            scores[0] += min_gain * (1 - scores[0])
        step = SequentialStep(
            proposed_units, trials, int(np.nan_to_num(scores, nan=-np.inf).argmax())
        )
        subset = _toggle_unit(subset, step.best_unit)
        yield step


def _toggle_unit(subset: Subset, unit: FeatureUnit) -> Subset:
    if unit in subset:
        return tuple(member for member in subset if member != unit)
    return (*subset, unit)


def rank_units(
    units: Sequence[FeatureUnit], importance: np.ndarray, preferred_units: Container[FeatureUnit]
) -> dict[FeatureUnit, float]:
    """Each unit's total importance, in the reverse order of elimination (Guyon et al., 2002).

    `importance` has one value per column of `units`. The preferred units rank first, and ties
    keep the order of `units`.
    """
    offsets = np.cumsum([0, *map(len, units[:-1])])
    totals = dict(zip(units, np.add.reduceat(importance, offsets).tolist(), strict=True))
    ranking = sorted(units, key=lambda unit: (unit not in preferred_units, -totals[unit]))
    return {unit: totals[unit] for unit in ranking}
