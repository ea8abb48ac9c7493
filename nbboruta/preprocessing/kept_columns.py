"""Add encoders for skipped columns that `keep` selects."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from nbboruta.data.dataset import Schema
from nbboruta.data.frames import LabelIndex, convert_to_pandas
from nbboruta.preprocessing.parsing.columns import parse_column
from nbboruta.protocols import Frame


def add_missing_encoders(schema: Schema, table: Frame, kept: Sequence[Hashable]) -> Schema:
    """Encode as a category each column in `kept` that has no encoder, so a model can use it."""
    frame = convert_to_pandas(table)
    labels = LabelIndex(frame.columns)
    candidates, kept_labels = list(schema.candidates), set(kept)
    for index, candidate in enumerate(candidates):
        if candidate.encoder is None and candidate.label in kept_labels:
            column = frame.iloc[:, labels.get_index(candidate.label, "keep")]
            encoder = parse_column(column, categorical=True).encoder
            candidates[index] = replace(candidate, encoder=encoder)
    return replace(schema, candidates=tuple(candidates))
