"""Confirm a leak of several columns, and decide which of them is responsible."""

from collections.abc import Sequence

from nbboruta.leakage.findings import Leaks
from nbboruta.leakage.holdout import HoldoutScorer
from nbboruta.leakage.terms import Term, get_feature_indices

# One column is responsible if the error without it is this many times that without any other.
_MIN_ERROR_RATIO = 2
_MAX_JOINT_SIZE = 3  # more columns that share the prediction are an accurate model, not a leak


class LeakAttributor:
    """Scores subsets of the features of `terms`, which are best first."""

    def __init__(self, scorer: HoldoutScorer, terms: Sequence[Term]) -> None:
        self._scorer = scorer
        self._columns = list(dict.fromkeys(column for term in terms for column in term.columns))
        self._terms = [*terms, *self._columns]
        self._errors: dict[frozenset[int], float] = {}

    def compute_error(self, indices: frozenset[int]) -> float:
        if indices not in self._errors:
            terms = [term for term in self._terms if get_feature_indices([term]) <= indices]
            self._errors[indices] = self._scorer.compute_error(terms)
        return self._errors[indices]

    def attribute_leak(self, max_error: float) -> Leaks:
        """Find a minimal set within `max_error`, and compare the errors without each member."""
        indices = frozenset(get_feature_indices(self._columns))
        if max_error <= 0 or self.compute_error(indices) > max_error:
            return Leaks()
        for index in reversed(dict.fromkeys(column.feature_index for column in self._columns)):
            if self.compute_error(indices - {index}) <= max_error:
                indices -= {index}
        if len(indices) == 1:
            return Leaks(single_indices=tuple(indices))

        errors = {index: self.compute_error(indices - {index}) for index in sorted(indices)}
        first, second, *_ = sorted(errors, key=errors.__getitem__, reverse=True)
        if errors[first] >= _MIN_ERROR_RATIO * errors[second]:
            partner_indices = tuple(sorted(indices - {first}))
            return Leaks(assisted_indices=(first,), partner_indices=partner_indices)
        return Leaks(joint_indices=tuple(errors)) if len(indices) <= _MAX_JOINT_SIZE else Leaks()
