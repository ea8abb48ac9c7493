"""Move interacting units forward. A forward search adds single units and misses them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from nbboruta.methods.subset_search.greedy_search import FeatureUnit, Subset


@dataclass(frozen=True)
class Promotion:
    """Interacting units that belong to every subset of at least `min_size` units."""

    units: Subset
    min_size: int


def apply_promotions(order: Subset, promotions: Sequence[Promotion], size: int) -> Subset:
    """Reorder so that the first `size` units include those that are promoted at this size.

    The subsets are not nested: the best pair need not contain the best single unit.
    """
    required_units = dict.fromkeys(
        unit for promotion in promotions if promotion.min_size <= size for unit in promotion.units
    )
    if set(order[:size]).issuperset(required_units):
        return order
    other_units = [unit for unit in order if unit not in required_units]
    free_count = size - len(required_units)
    return (*other_units[:free_count], *required_units, *other_units[free_count:])


def find_promotions(
    order: Subset,
    interactions: Sequence[Subset],
    score_subset: Callable[[frozenset[FeatureUnit]], float],
    max_size: int,
    min_gain: float,
) -> tuple[Promotion, ...]:
    """Promote each interaction from the first size at which it beats the units that it displaces.

    The score must improve by more than `min_gain * (1 - score)`.
    """
    score_subset = cache(score_subset)
    promotions: list[Promotion] = []
    for units in interactions:
        required_units = {*units, *(unit for promotion in promotions for unit in promotion.units)}
        for size in range(len(required_units), max_size + 1):
            promotion = Promotion(units, size)
            current = frozenset(apply_promotions(order, promotions, size)[:size])
            proposed = frozenset(apply_promotions(order, [*promotions, promotion], size)[:size])
            if proposed == current:
                continue
            score = score_subset(current)
            if score_subset(proposed) > score + min_gain * (1 - score):
                promotions.append(promotion)
                break
    return tuple(promotions)
