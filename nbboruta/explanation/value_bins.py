"""Bin a column for display: by level, or into ranges with rounded edges.

No label discloses a single row: an edge is rounded, and an exact value is shared by many rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from nbboruta.explanation.value_formatting import ValueFormatter
from nbboruta.stats.binning import assign_bins, get_min_reportable_rows

# A discrete column keeps one bin per value if it exceeds the requested count by at most this.
_EXTRA_DISCRETE_BINS, _EXTRA_REFINED_DISCRETE_BINS = 2, 22  # the latter covers 24 hours or 31 days
_MAX_TAIL_HALVINGS = 11  # a 200,000-row sample reaches the reportable minimum within these
_STEPS_PER_BIN = 8  # rounding moves an edge by a small fraction of the narrower adjacent bin
_FALLBACK_STEPS = 100  # two or three significant digits, where a bin's width is infinite


@dataclass(frozen=True)
class _Edge:
    value: float
    step: float = 0  # the precision to which `value` was rounded; 0 if it is exact
    is_in_lower_bin: bool = False  # by default, `value` belongs to the bin above the edge

    @property
    def lower_bound(self) -> float:
        """The smallest value of the bin above the edge."""
        return math.nextafter(self.value, math.inf) if self.is_in_lower_bin else self.value


@dataclass(frozen=True, eq=False)
class ValueBins:
    """The bins of one column, with their labels."""

    codes: np.ndarray  # by row; `bin_count` for a missing value
    bin_count: int
    formatter: ValueFormatter
    edges: Sequence[_Edge] = ()  # empty for a categorical column
    single_values: Sequence[float | None] = ()  # by bin: its only value, if that may be shown

    @property
    def is_ordered(self) -> bool:
        return self.formatter.encoder.kind != "category"

    @property
    def is_date(self) -> bool:
        return self.formatter.encoder.kind == "date"

    def describe_bins(self, first: int, last: int | None = None) -> str:
        """Return the text that follows "is" for bin `first`, or for bins `first` to `last`."""
        last = first if last is None else last
        if first == self.bin_count:
            return "missing"
        if not self.is_ordered:
            return self.formatter.format_value(first)
        if first == last and (value := self.single_values[first]) is not None:
            return self.formatter.format_value(value)
        lower = self.edges[first - 1] if first > 0 else None
        upper = self.edges[last] if last < len(self.edges) else None
        return self._describe_range(lower, upper)

    def get_axis_ticks(self) -> list[tuple[float, str]]:
        """Return (position, label) pairs for an axis with bin i at i, and edges between bins."""
        if self.bin_count <= 2 or None not in self.single_values:
            return [(index, self.describe_bins(index)) for index in range(self.bin_count)]
        ticks: list[tuple[float, str]] = []
        for index, edge in enumerate(self.edges):
            if self.single_values[index] is not None:
                ticks.append((index, self.describe_bins(index)))
            elif self.single_values[index + 1] is None:
                ticks.append((index + 0.5, self._format_edge(edge)))
        if any(value is not None for value in self.single_values[-2:]):  # the last edge has no tick
            ticks.append((self.bin_count - 1, self.describe_bins(self.bin_count - 1)))
        return ticks

    def _describe_range(self, lower: _Edge | None, upper: _Edge | None) -> str:
        below, above, more = (
            ("before", "after", "later") if self.is_date else ("under", "over", "more")
        )
        start = ""
        if lower is not None:
            start = self._format_edge(lower)
            if lower.is_in_lower_bin:
                start = f"{above} {start}"
            elif upper is None:
                start = f"{start} or {more}"
        if upper is None:
            return start or "known"
        end = self._format_edge(upper)
        if upper.is_in_lower_bin:
            return f"{start} up to {end}" if start else f"up to {end}"
        if lower is None:
            return f"{below} {end}"
        return f"{start} {'and' if lower.is_in_lower_bin else 'to'} {below} {end}"

    def _format_edge(self, edge: _Edge) -> str:
        return self.formatter.format_value(edge.value, edge.step)


class BinnableColumn:
    """A column's values, which caches its bins at each resolution."""

    def __init__(self, name: str, values: np.ndarray, formatter: ValueFormatter) -> None:
        self.name, self.values, self.formatter = name, values, formatter
        self._is_missing = np.isnan(values)
        self._min_rows = get_min_reportable_rows(len(values))
        self._bins: dict[tuple[int, bool], ValueBins] = {}

    def get_bins(self, bin_count: int, refine_tails: bool = False) -> ValueBins:
        """Return about `bin_count` equal-frequency bins. `refine_tails` splits the outer two."""
        key = bin_count, refine_tails
        if key not in self._bins:
            if self.formatter.encoder.kind == "category":
                self._bins[key] = self._build_level_bins()
            else:
                self._bins[key] = self._build_range_bins(self._propose_edges(*key))
        return self._bins[key]

    @cached_property
    def _sorted_values(self) -> np.ndarray:
        return np.sort(self.values[~self._is_missing])

    def _build_level_bins(self) -> ValueBins:
        level_count = len(self.formatter.encoder.levels)
        codes = np.where(self._is_missing, level_count, self.values).astype(int)
        return ValueBins(codes, level_count, self.formatter)

    def _build_range_bins(self, proposed_edges: list[_Edge]) -> ValueBins:
        """Bin by those of `proposed_edges` that leave no bin empty."""
        known_count = len(self._sorted_values)
        edges, start_ranks = [], [0]
        for edge in proposed_edges:
            rank = int(self._sorted_values.searchsorted(edge.lower_bound))
            if start_ranks[-1] < rank < known_count:
                edges.append(edge)
                start_ranks.append(rank)
        lower_bounds = np.array([[edge.lower_bound for edge in edges]])
        codes = assign_bins(self.values[None], lower_bounds)[0].astype(int)
        codes[self._is_missing] = len(start_ranks)
        single_values = [
            self._get_single_value(self._sorted_values[start:end])
            for start, end in pairwise([*start_ranks, known_count])
        ]
        return ValueBins(codes, len(start_ranks), self.formatter, edges, single_values)

    def _get_single_value(self, sorted_bin: np.ndarray) -> float | None:
        min_rows = 1 if self.formatter.is_boolean else self._min_rows
        if len(sorted_bin) >= min_rows and sorted_bin[0] == sorted_bin[-1]:
            return float(sorted_bin[0])
        return None

    def _propose_edges(self, bin_count: int, refine_tails: bool) -> list[_Edge]:
        values, known_count = self._sorted_values, len(self._sorted_values)
        if not known_count:
            return []
        extra_bins = _EXTRA_REFINED_DISCRETE_BINS if refine_tails else _EXTRA_DISCRETE_BINS
        max_bins = max(known_count // self._min_rows, 2)
        is_new_value = values[1:] != values[:-1]
        distinct_count = np.count_nonzero(is_new_value) + 1
        if distinct_count <= min(bin_count + extra_bins, max_bins):
            start_ranks = np.flatnonzero(is_new_value) + 1
            is_frequent = np.diff(start_ranks, prepend=0, append=known_count) >= self._min_rows
            if distinct_count == 2 or (values == values.round()).all() or is_frequent.all():
                return [_Edge(value) for value in values[start_ranks].tolist()]
        return self._propose_quantile_edges(min(bin_count, max_bins), refine_tails)

    def _propose_quantile_edges(self, bin_count: int, refine_tails: bool) -> list[_Edge]:
        known_count = len(self._sorted_values)
        ranks = {known_count * index // bin_count for index in range(bin_count)}
        if refine_tails:
            for halvings in range(1, _MAX_TAIL_HALVINGS + 1):
                tail_size = known_count // bin_count // 2**halvings
                if tail_size >= self._min_rows:
                    ranks |= {tail_size, known_count - tail_size}
        quantiles = self._sorted_values[[*sorted(ranks), known_count - 1]].tolist()
        edges = []
        for previous, value, following in zip(
            quantiles, quantiles[1:], quantiles[2:], strict=False
        ):
            if value in (previous, following):  # a value that spans two quantiles gets its own bin
                edges += [_Edge(value), _Edge(value, is_in_lower_bin=True)]
            elif math.isfinite(value):
                step = min(value - previous, following - value) / _STEPS_PER_BIN
                if not 0 < step < math.inf:
                    step = abs(value) / _FALLBACK_STEPS or 1
                edges.append(_Edge(self.formatter.round_value(value, step), step))
        return edges
