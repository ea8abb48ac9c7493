"""Build the training histograms of a selection's columns, and compare new rows with them."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from nbboruta.data.dataset import CandidateColumn, Dataset, Schema, read_feature_columns
from nbboruta.data.derived.calendar_parts import CalendarExtractor
from nbboruta.data.derived.model_columns import extract_model_columns
from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.sampling import sample_rows
from nbboruta.errors import InputError, format_list
from nbboruta.protocols import Table
from nbboruta.results.stability.drift import Histogram, build_histogram

# By column label, the histogram of each array that `extract_monitored_values` returns.
type ColumnHistograms = Mapping[Hashable, tuple[Histogram, ...]]

_MAX_REFERENCE_ROWS = 20_000  # their sampling error adds less than 0.001 to a PSI
_SAMPLE_SEED = 0  # fixed, so that a PSI does not depend on `random_state`


def build_column_histograms(
    dataset: Dataset, schema: Schema, labels: Sequence[Hashable]
) -> ColumnHistograms:
    """Bin the columns `labels` on the rows that have a target."""
    rows = dataset.labeled_row_indices
    rng = np.random.default_rng(_SAMPLE_SEED)
    rows = rows[sample_rows(len(rows), _MAX_REFERENCE_ROWS, rng).indices]
    return {
        candidate.label: tuple(
            build_histogram(values, encoder)
            for values, encoder in extract_monitored_values(candidate, column.iloc[rows])
        )
        for candidate, column in get_source_columns(schema, dataset.table, labels)
    }


def measure_column_drift(
    schema: Schema, histograms: ColumnHistograms | None, labels: Sequence[Hashable], table: Table
) -> pd.DataFrame:
    """Return the `psi` and `p_value` of each column in `labels`."""
    if histograms is None:
        raise InputError(
            "measure_drift requires the training histograms, and this result was stored by an "
            "earlier release without them. Select again, and save the new result."
        )
    if missing_labels := [label for label in labels if label not in histograms]:
        raise InputError(
            f"This result holds no training histogram of {format_list(missing_labels)}, which it "
            "did not select when it was stored. Apply top or choose before saving."
        )
    statistics = []
    for candidate, column in get_source_columns(schema, table, labels):
        if column.empty:
            raise InputError("new_rows must have at least 1 row; got 0 rows.")
        # An unseen level is drift, but a number or a date that cannot be parsed is an error.
        if candidate.encoder and not (candidate.encoder.levels or candidate.is_derived_only):
            candidate.encoder.encode_for_model(column)
        statistics.append(compare_column(candidate, column, histograms[candidate.label]))
    index = pd.Index(list(labels), tupleize_cols=False)
    return pd.DataFrame(statistics, index, ["psi", "p_value"], dtype=float)


def compare_column(
    candidate: CandidateColumn, column: pd.Series, histograms: Sequence[Histogram]
) -> tuple[float, float]:
    """Return the largest PSI of the column's features, and Bonferroni's p-value for them."""
    features = extract_monitored_values(candidate, column)
    skipped_indices = _find_undersampled_features(candidate, column, len(features))
    statistics = [
        histogram.compare_values(values)
        for index, (histogram, (values, _)) in enumerate(zip(histograms, features, strict=True))
        if index not in skipped_indices
    ]
    if not statistics:
        return np.nan, np.nan
    psi_values, p_values = zip(*statistics, strict=True)
    return max(psi_values), min(min(p_values) * len(p_values), 1)


def _find_undersampled_features(
    candidate: CandidateColumn, column: pd.Series, feature_count: int
) -> set[int]:
    """Return the indices of the calendar parts that a short batch would report as drift."""
    extractor = candidate.extractor
    if not isinstance(extractor, CalendarExtractor):
        return set()
    names, first_index = extractor.feature_names, feature_count - len(extractor.feature_names)
    return {first_index + names.index(name) for name in extractor.find_undersampled_parts(column)}


def extract_monitored_values(
    candidate: CandidateColumn, column: pd.Series
) -> list[tuple[np.ndarray, ColumnEncoder]]:
    """Return each feature that a model receives from `column`, with its encoder."""
    features = []
    if candidate.encoder is not None and not candidate.is_derived_only:
        features.append((candidate.encoder.encode_column(column), candidate.encoder))
    if candidate.extractor is not None:
        derived_columns = extract_model_columns(column, candidate.extractor)
        features += [(values, ColumnEncoder("number")) for values in derived_columns]
    return features


def get_source_columns(
    schema: Schema, table: Table, labels: Sequence[Hashable]
) -> list[tuple[CandidateColumn, pd.Series]]:
    frame = read_feature_columns(table, labels)
    candidates = {candidate.label: candidate for candidate in schema.candidates}
    return [
        (candidates[label], column)
        for label, (_, column) in zip(labels, frame.items(), strict=True)
    ]
