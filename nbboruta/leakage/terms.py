"""Values that combine a few columns, such as a difference, which trees can only approximate."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.leakage.sample import LeakSample

# Another column may store any of these, such as a week number, for comparison with a date.
_CALENDAR_PARTS = ("year", "month", "week", "day_of_year", "day", "weekday", "hour")
_ISO_CALENDAR_FIELDS = {"week": "week", "weekday": "day"}
_MAX_DATE_COLUMNS = 4  # each part is compared with every column
_CROSS_BIN_COUNT = 12  # leaves about 30 rows of the screen in each bin, and keeps months apart


@dataclass(frozen=True, eq=False)
class Operation:
    # From (left, right, y) to the values. `left` and `right` have shape (terms, rows).
    apply: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ColumnTerm:
    feature_index: int
    is_nominal: bool
    calendar_part: str = ""

    @property
    def columns(self) -> tuple[ColumnTerm, ...]:
        return (self,)


@dataclass(frozen=True, eq=False)
class CombinedTerm:
    operation: Operation
    left: Term
    right: Term

    @property
    def is_nominal(self) -> bool:
        return self.right.is_nominal

    @property
    def columns(self) -> tuple[ColumnTerm, ...]:
        return (*self.left.columns, *self.right.columns)


type Term = ColumnTerm | CombinedTerm


def _fit_linear_combination(left: np.ndarray, right: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the least-squares prediction of `y` from each pair, up to a scale and an offset."""
    is_known = np.isfinite(left + right)
    known_counts = np.maximum(np.count_nonzero(is_known, axis=1, keepdims=True), 1)
    operands = np.where(is_known, np.stack([left, right]), 0)
    operands = (operands - operands.sum(axis=2, keepdims=True) / known_counts) * is_known
    left_variance, right_variance = np.vecdot(operands, operands)
    left_effect, right_effect = operands @ y
    covariance = np.vecdot(*operands)
    left_weight = right_variance * left_effect - covariance * right_effect
    right_weight = left_variance * right_effect - covariance * left_effect
    return left_weight[:, None] * left + right_weight[:, None] * right


def _order_within_bins(left: np.ndarray, right: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a key that orders the rows by the quantile bin of `left`, and then by `right`."""
    row_count = left.shape[1]
    left_ranks, right_ranks = _rank_rows(left), _rank_rows(right)
    return left_ranks * _CROSS_BIN_COUNT // row_count * row_count + right_ranks


def _rank_rows(values: np.ndarray) -> np.ndarray:
    """Tied values share their lowest rank, and NaN ranks last."""
    values = np.fmin(values, np.finfo(float).max)
    order = np.argsort(values, axis=1)
    sorted_values = np.sort(values, axis=1)
    sorted_ranks = np.zeros(values.shape, dtype=int)
    is_new_value = sorted_values[:, 1:] != sorted_values[:, :-1]
    sorted_ranks[:, 1:] = np.maximum.accumulate(is_new_value * np.arange(1, values.shape[1]), 1)
    ranks = np.empty_like(sorted_ranks)
    np.put_along_axis(ranks, order, sorted_ranks, axis=1)
    return ranks


DIFFERENCE = Operation(lambda left, right, y: left - right)
SUM = Operation(lambda left, right, y: left + right)
RATIO = Operation(lambda left, right, y: left / right)
PRODUCT = Operation(lambda left, right, y: left * right)
LINEAR_COMBINATION = Operation(_fit_linear_combination)
CROSS = Operation(_order_within_bins)  # the only one for a nominal operand


def create_column_terms(problem: Problem, feature_indices: Sequence[int]) -> list[ColumnTerm]:
    """Return a term for each feature, followed by the calendar parts of the first dates."""
    terms = [ColumnTerm(index, bool(problem.level_counts[index])) for index in feature_indices]
    if (originals := problem.original_columns) is None:
        return terms
    encoders = {i: originals.encoders[originals.frame_indices[i]] for i in feature_indices}
    date_indices = [i for i, encoder in encoders.items() if encoder and encoder.kind == "date"]
    parts = product(date_indices[:_MAX_DATE_COLUMNS], _CALENDAR_PARTS)
    return terms + [ColumnTerm(index, False, part) for index, part in parts]


def get_feature_indices(terms: Iterable[Term]) -> set[int]:
    return {column.feature_index for term in terms for column in term.columns}


class TermEvaluator:
    """Computes terms on the rows of one sample, each term once."""

    def __init__(self, sample: LeakSample) -> None:
        self.sample = sample
        self._values: dict[Term, np.ndarray] = {}

    def compute_values(self, terms: Sequence[Term]) -> np.ndarray:
        """Return an array of shape (len(terms), rows)."""
        new_terms = [term for term in dict.fromkeys(terms) if term not in self._values]
        if columns := [term for term in new_terms if isinstance(term, ColumnTerm)]:
            block = self.sample.problem.stack_columns([column.feature_index for column in columns])
            for column, values in zip(columns, block.astype(float), strict=True):
                is_part = bool(column.calendar_part)
                self._values[column] = self._compute_part(column, values) if is_part else values
        terms_by_operation: dict[Operation, list[CombinedTerm]] = defaultdict(list)
        for term in new_terms:
            if isinstance(term, CombinedTerm):
                terms_by_operation[term.operation].append(term)
        for operation, batch in terms_by_operation.items():
            left = self.compute_values([term.left for term in batch])
            right = self.compute_values([term.right for term in batch])
            with np.errstate(all="ignore"):
                values = operation.apply(left, right, self.sample.problem.y.astype(float))
            self._values.update(zip(batch, values, strict=True))
        return np.array([self._values[term] for term in terms], dtype=float)

    def _compute_part(self, term: ColumnTerm, seconds: np.ndarray) -> np.ndarray:
        problem, part = self.sample.problem, term.calendar_part
        local_parts: dict[str, np.ndarray] = {}  # the derived features, in the column's time zone
        if block := problem.derived_blocks.get(term.feature_index):
            block_values = np.asarray(block.values[problem.row_indices], dtype=float).T
            local_parts = dict(zip(block.extractor.feature_names, block_values, strict=True))
        if part in local_parts:
            return local_parts[part]

        is_known = np.isfinite(seconds)
        dates = pd.DatetimeIndex(seconds[is_known].astype("int64").astype("datetime64[s]"))
        if "weekday" in local_parts:  # the local day is at most one before or after that in UTC
            day_offsets = (local_parts["weekday"][is_known] - dates.day_of_week + 1) % 7 - 1
            dates += pd.to_timedelta(day_offsets, "D")
        values = np.full(len(seconds), np.nan)
        is_iso_part = part in _ISO_CALENDAR_FIELDS
        values[is_known] = (
            dates.isocalendar()[_ISO_CALENDAR_FIELDS[part]] if is_iso_part else getattr(dates, part)
        )
        return values
