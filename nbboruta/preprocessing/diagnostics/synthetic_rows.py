"""Detect rows that SMOTE or a variant has interpolated, which make every column look relevant.

SMOTE (Chawla et al., 2002) puts each new row on the segment between two rows of its class. In three
or more continuous dimensions a measured row almost never lies on one, so a few probe rows suffice.
"""

from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nbboruta.data.problem import Problem
from nbboruta.errors import InputError, format_value
from nbboruta.preprocessing.inferred_structure import INDEPENDENT_ROWS_REMEDY

_MIN_CLASS_ROWS = 20  # a smaller class is not the result of oversampling
_MIN_REFERENCE_SIZE_RATIO = 0.8  # oversampling grows a class to about the size of another at most
_MIN_INTERPOLATED_FRACTION = 0.25  # of the probes
_MIN_DIMENSIONS = 3  # in a plane, many measured rows are nearly collinear
_MIN_DISTINCT_FRACTION = 0.5  # of a continuous column's values; discrete values form lattices
_MIN_RESIDUAL_RATIO = 0.01  # of a column's standard deviation; below it the column is collinear
_MAX_MAGNITUDE = 1e150  # its square must not overflow float64
_FALSE_POSITIVE_RATE = 1e-5  # for one measured probe row
_MAX_TOLERANCE = 3e-3  # for rounding, relative to the distance to the segment's nearer endpoint
_ANGLE_DECIMALS = 2  # segments whose angles agree to this precision are one line

# These bound the cost on a large table.
_MAX_COLUMNS_CHECKED = 24
_MAX_DIMENSIONS = 8
_MAX_CLASSES_CHECKED = 8
_MAX_AXIS_SAMPLE_ROWS = 200
_PROBE_COUNT = 12
_MIN_INITIAL_PROBES = 2
_INITIAL_ROW_BUDGET = 6000  # initial probes times class rows; the rest run only after a match


class _Axis(NamedTuple):
    values: np.ndarray  # by row of the table
    scale: float  # the standard deviation that the preceding axes do not explain


def check_no_synthetic_rows(problem: Problem) -> None:
    """Raise `InputError` if one class has interpolated rows and a class of its size has none."""
    if problem.target.n_classes < 2:
        return
    float_columns = (
        np.asarray(column)
        for column, level_count in zip(problem.columns, problem.level_counts, strict=True)
        if column.dtype.kind == "f" and not level_count
    )
    columns = list(islice(float_columns, _MAX_COLUMNS_CHECKED))
    if len(columns) < _MIN_DIMENSIONS:
        return
    class_sizes = np.bincount(problem.y)

    @cache
    def estimate_fraction(class_index: int) -> float:
        rows = problem.row_indices[np.flatnonzero(problem.y == class_index)]
        return _estimate_interpolated_fraction(columns, rows)

    for class_index in np.argsort(-class_sizes)[:_MAX_CLASSES_CHECKED].tolist():
        # Oversampling leaves a reference class unchanged, whereas a lattice or a designed
        # experiment has collinear rows in every class.
        is_reference = class_sizes >= _MIN_REFERENCE_SIZE_RATIO * class_sizes[class_index]
        is_reference[class_index] = False
        if not is_reference.any() or class_sizes[class_index] < _MIN_CLASS_ROWS:
            continue
        if estimate_fraction(class_index) < _MIN_INTERPOLATED_FRACTION:
            continue
        if any(estimate_fraction(other) == 0 for other in np.flatnonzero(is_reference).tolist()):
            label = problem.target.decode_values()[np.argmax(problem.y == class_index)]
            raise InputError(
                f"Many rows of the class {format_value(label)} lie between two others, as after "
                "oversampling with SMOTE, and such rows inflate false positives. Select on "
                f"the original rows, and oversample afterwards. {INDEPENDENT_ROWS_REMEDY}"
            )


def _estimate_interpolated_fraction(columns: list[np.ndarray], rows: np.ndarray) -> float:
    axes = _select_axes(columns, rows[:: len(rows) // _MAX_AXIS_SAMPLE_ROWS + 1])
    if len(axes) < _MIN_DIMENSIONS:
        return 0.0
    # Probe from the last row backwards, because oversampling appends its rows.
    probes = np.linspace(len(rows) - 1, 0, _PROBE_COUNT).astype(int)
    initial_count = max(_MIN_INITIAL_PROBES, _INITIAL_ROW_BUDGET // len(rows))
    with np.errstate(all="ignore"):
        angles = _find_segment_angles(axes, rows, probes[:initial_count])
        if angles:
            angles += _find_segment_angles(axes, rows, probes[initial_count:])
    # Probes on a common line, as where one column is a multiple of another, count once.
    return len(np.unique(np.round(angles, _ANGLE_DECIMALS))) / _PROBE_COUNT


def _select_axes(columns: list[np.ndarray], rows: np.ndarray) -> list[_Axis]:
    """Select continuous, linearly independent columns by QR decomposition with pivoting."""
    block = np.array([column[rows] for column in columns], dtype=float)
    sorted_block = np.sort(block)
    distinct_fractions = (sorted_block[:, 1:] > sorted_block[:, :-1]).mean(axis=1)
    is_bounded = (np.abs(block) < _MAX_MAGNITUDE).all(axis=1)
    usable_indices = np.flatnonzero((distinct_fractions > _MIN_DISTINCT_FRACTION) & is_bounded)
    if len(usable_indices) < _MIN_DIMENSIONS:
        return []
    centered = block[usable_indices] - block[usable_indices].mean(axis=1, keepdims=True)
    scales = np.maximum(centered.std(axis=1), 1 / _MAX_MAGNITUDE)
    r_factor, pivots = linalg.qr(centered.T / scales, mode="r", pivoting=True)
    residual_ratios = np.abs(np.diag(r_factor))[:_MAX_DIMENSIONS] / np.sqrt(len(rows))
    return [
        _Axis(columns[int(usable_indices[pivot])], scales[pivot] * ratio)
        for pivot, ratio in zip(pivots.tolist(), residual_ratios, strict=False)
        if ratio > _MIN_RESIDUAL_RATIO
    ]


def _find_segment_angles(axes: list[_Axis], rows: np.ndarray, probes: np.ndarray) -> list[float]:
    """For each of `rows[probes]` that lies between two of `rows`, return the segment's angle."""
    row_count = len(rows)
    # Each of about row_count**2 segments matches with probability tolerance**(len(axes) - 1).
    tolerance = (_FALSE_POSITIVE_RATE / row_count**2) ** (1 / (len(axes) - 1))
    tolerance = min(tolerance, _MAX_TOLERANCE)

    # In the plane of the first two axes, both endpoints have the same slope from the probe, so
    # sorting by slope makes them adjacent. The offsets have shape (probe_count, row_count).
    plane = [np.divide(axis.values[rows], axis.scale, dtype=float) for axis in axes[:2]]
    x_offsets, y_offsets = (coordinates - coordinates[probes, None] for coordinates in plane)
    order = np.argsort(np.fmin(y_offsets / x_offsets, np.inf), axis=1)  # NaN would slow the sort
    x_offsets = x_offsets.take(order + row_count * np.arange(len(probes))[:, None]).ravel()
    sorted_rows = rows.take(order.ravel())
    pairs = np.flatnonzero(x_offsets[:-1] * x_offsets[1:] < 0)  # on opposite sides of the probe

    start_distances, end_distances = np.abs(x_offsets[pairs]), np.abs(x_offsets[pairs + 1])
    fractions = start_distances / (start_distances + end_distances)
    max_errors = tolerance * np.minimum(start_distances, end_distances)
    probe_rows = rows[probes][pairs // row_count]
    starts, ends = sorted_rows[pairs], sorted_rows[pairs + 1]
    for values, scale in reversed(axes[1:]):
        interpolated = values[starts] + fractions * (values[ends] - values[starts])
        matches = np.flatnonzero(np.abs(interpolated - values[probe_rows]) <= max_errors * scale)
        probe_rows, starts, ends = probe_rows[matches], starts[matches], ends[matches]
        fractions, max_errors = fractions[matches], max_errors[matches]

    first_matches = np.unique(probe_rows, return_index=True)[1]
    starts, ends = starts[first_matches], ends[first_matches]
    x_lengths, y_lengths = ((values[ends] - values[starts]) / scale for values, scale in axes[:2])
    return np.arctan(y_lengths / x_lengths).tolist()
