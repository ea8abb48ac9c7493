"""Give each timestamp, time of day, free text and vector column its block of derived features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nbboruta.data.dataset import Schema
from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.derived.calendar_parts import SECONDS_PER_DAY, CalendarExtractor
from nbboruta.data.derived.screening import count_discoveries, rank_features
from nbboruta.data.derived.tokens import TokenExtractor
from nbboruta.data.derived.vectors import VectorExtractor
from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.frames import LabelIndex
from nbboruta.data.problem import Problem
from nbboruta.options.definition import Options
from nbboruta.preprocessing.features.free_text import can_have_open_value_set, is_free_text
from nbboruta.preprocessing.parsing.columns import parse_column
from nbboruta.preprocessing.parsing.distinct_values import ParsedColumn

# A text can be selected although no single token is significant. `X` then has this many.
FALLBACK_TOKEN_COUNT = 20


def derive_features(
    frame: pd.DataFrame,
    parsed_columns: dict[int, ParsedColumn],
    categorical_indices: set[int],
    rows: np.ndarray,
    is_enabled: bool,
) -> dict[int, ParsedColumn]:
    """Return `parsed_columns` with the blocks. Unless `is_enabled`, only explain skipped text."""
    derived_columns = dict(parsed_columns)
    for index, parsed in parsed_columns.items():
        if parsed.kind == "number" or index in categorical_indices:
            continue
        if is_enabled:
            derived = _derive_column(frame, index, parsed, rows)
            derived_columns[index] = derived or parsed
        elif parsed.note_code == "identifier" and is_free_text(frame.iloc[:, index]):
            note = "free text, which requires derived_features=True"
            derived_columns[index] = ParsedColumn(note=note, note_code="free_text")
    return derived_columns


def add_time_candidate(
    frame: pd.DataFrame,
    parsed_columns: dict[int, ParsedColumn],
    excluded_indices: set[int],
    rows: np.ndarray,
    options: Options,
) -> dict[int, ParsedColumn]:
    """Add the column that `time` names as a candidate, for its calendar parts alone.

    A user's model does not receive that column, and may depend on the columns that it receives.
    """
    if not options.derived_features or options.time is None or not isinstance(options.model, str):
        return parsed_columns
    index = LabelIndex(frame.columns).find_index(options.time)
    if index is None or index in excluded_indices:
        return parsed_columns
    column = frame.iloc[:, index]
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
        column = column.astype(object)  # its levels may be dates
    parsed = _derive_calendar_parts(column, parse_column(column), rows)
    if parsed is None or parsed.derived_block is None:
        return parsed_columns
    time_candidate = ParsedColumn(
        parsed.encoder,
        parsed.values,
        note="the time column, tested through its calendar parts",
        note_code="derived_features",
        derived_block=replace(parsed.derived_block, includes_source=False),
    )
    return dict(sorted((parsed_columns | {index: time_candidate}).items()))


def attach_extractors(schema: Schema, problem: Problem, fdr: float) -> Schema:
    """Record for each source the features of `X`: the significant tokens, and all of the others."""
    if not problem.derived_blocks:
        return schema
    candidates = list(schema.candidates)
    for index, candidate in enumerate(candidates):
        source = candidate.feature_index
        if source is None or source not in problem.derived_blocks:
            continue
        block = problem.derived_blocks[source]
        if block.is_text and problem.has_target:
            features, p_values = rank_features(block, problem)
            features = features[: count_discoveries(p_values, fdr) or FALLBACK_TOKEN_COUNT]
        else:
            features = block.fit_features(problem.row_indices)
        extractor = block.extractor
        if not isinstance(extractor, VectorExtractor):
            extractor = extractor.select_features(features)
        candidates[index] = replace(
            candidate, extractor=extractor, is_derived_only=not block.includes_source
        )
    return replace(schema, candidates=tuple(candidates))


def _derive_column(
    frame: pd.DataFrame, index: int, parsed: ParsedColumn, rows: np.ndarray
) -> ParsedColumn | None:
    if parsed.kind in ("date", "duration"):
        return _derive_calendar_parts(frame.iloc[:, index], parsed, rows)
    if _may_be_free_text(parsed) and is_free_text(frame.iloc[:, index]):
        return _derive_tokens(frame.iloc[:, index], rows)
    if parsed.note_code == "unsupported_dtype" or _holds_tuples(frame, index, parsed):
        return _derive_dimensions(frame.iloc[:, index])
    return None


def _may_be_free_text(parsed: ParsedColumn) -> bool:
    if parsed.encoder is None:
        return parsed.note_code == "identifier"
    levels = parsed.encoder.levels
    if parsed.kind != "category" or not any(" " in level for level in levels):
        return False
    present_count = int(np.count_nonzero(~np.isnan(np.asarray(parsed.values))))
    return parsed.encoder.has_pooled_level or can_have_open_value_set(len(levels), present_count)


def _holds_tuples(frame: pd.DataFrame, index: int, parsed: ParsedColumn) -> bool:
    """Tuples are hashable, so distinct ones are parsed as identifiers."""
    if parsed.note_code != "identifier" or frame.dtypes.iloc[index] != np.dtype(object):
        return False
    present_values = (value for value in frame.iloc[:, index] if pd.notna(value))
    return isinstance(next(present_values), tuple)


def _derive_calendar_parts(
    column: pd.Series, parsed: ParsedColumn, rows: np.ndarray
) -> ParsedColumn | None:
    encoder, seconds = parsed.encoder, parsed.values
    if encoder is None or not isinstance(seconds, np.ndarray):
        return None
    if encoder.kind != "date" and not _is_time_of_day(column, encoder, seconds):
        return None
    extractor = CalendarExtractor.fit(column, encoder)
    block = DerivedBlock(extractor, extractor.transform(column, seconds), includes_source=True)
    return replace(parsed, derived_block=block) if len(block.fit_features(rows)) else None


def _is_time_of_day(column: pd.Series, encoder: ColumnEncoder, seconds: np.ndarray) -> bool:
    """Clock times are text or `datetime.time` objects. A timedelta dtype is an elapsed time."""
    if encoder.kind != "duration" or column.dtype.kind == "m":
        return False
    return not ((seconds < 0) | (seconds >= SECONDS_PER_DAY)).any()


def _derive_tokens(column: pd.Series, rows: np.ndarray) -> ParsedColumn:
    block = DerivedBlock(*TokenExtractor.fit_transform(column))
    if not len(block.fit_features(rows)):
        note = "free text in which no word occurs in enough rows"
        return ParsedColumn(note=note, note_code="free_text")
    return _parse_source(column, block, "free text, tested through its most frequent words")


def _derive_dimensions(column: pd.Series) -> ParsedColumn | None:
    fitted = VectorExtractor.fit_transform(column)
    if fitted is None:
        return None
    extractor, values = fitted
    note = f"vectors of length {extractor.dimension_count:,}, tested through their dimensions"
    return _parse_source(column, DerivedBlock(extractor, values), note)


def _parse_source(column: pd.Series, block: DerivedBlock, note: str) -> ParsedColumn:
    """The source's own values only identify equal rows: they are a fixed random projection."""
    weights = np.random.default_rng(0).standard_normal(block.values.shape[1])
    values = block.values
    if isinstance(values, np.ndarray):
        values = np.nan_to_num(values, posinf=0, neginf=0)
    projection = np.where(column.isna(), np.nan, values @ weights)
    encoder = ColumnEncoder("derived")
    return ParsedColumn(encoder, projection, note, "derived_features", derived_block=block)
