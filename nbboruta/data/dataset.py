"""The dataset of a run, and its schema, which contains no rows."""

import re
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import narwhals as nw
import numpy as np
import pandas as pd

from nbboruta.data.derived.block import Extractor
from nbboruta.data.derived.model_columns import extract_model_columns, get_derived_labels
from nbboruta.data.derived.tokens import TokenExtractor
from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.frames import LabelIndex, convert_to_pandas, copy_table, take_columns
from nbboruta.data.multi_target import MultiTarget
from nbboruta.data.problem import Problem
from nbboruta.data.storage.remote_array import collect_frame
from nbboruta.data.storage.table_sources import TableSource, open_table_source
from nbboruta.data.target import Target
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_list, format_value, suggest_close_match
from nbboruta.options.definition import OPTIONS, Options
from nbboruta.options.kinds import ColumnOrArrayKind
from nbboruta.protocols import TRANSIENT, Frame, Table

_LIGHTGBM_RESERVED_CHARACTERS = re.compile(r'[",:\[\]{}\x00-\x1f]')


@dataclass(frozen=True)
class CandidateColumn:
    label: Hashable
    encoder: ColumnEncoder | None
    feature_index: int | None  # its index in the problem, or None if it was skipped
    note: str = ""
    family: Hashable = None  # the name of its family
    note_code: str = ""  # the diagnostic code of `note`
    extractor: Extractor | None = None  # of the derived features that `X` has
    is_derived_only: bool = False  # `X` has the derived features, but not the column itself


@dataclass(frozen=True)
class Schema:
    """The columns of the user's table and their encoders, which also apply to new tables."""

    candidates: tuple[CandidateColumn, ...]  # in table order
    role_columns: tuple[Hashable, ...]  # the target, groups, time and weights columns
    target_label: Hashable | None
    task: str | None
    n_rows: int
    n_groups: int | None
    diagnostics: tuple[Diagnostic, ...]

    @property
    def target_labels(self) -> tuple[Hashable, ...]:
        """The names of several targets. Empty for one target, whose label may be a tuple."""
        is_multi_target = self.task == MultiTarget.task and isinstance(self.target_label, tuple)
        return self.target_label if is_multi_target else ()

    def get_feature_labels(self) -> list[Hashable]:
        """Return the label of each column of the problem."""
        label_by_index = {
            candidate.feature_index: candidate.label
            for candidate in self.candidates
            if candidate.feature_index is not None
        }
        return [label_by_index[index] for index in range(len(label_by_index))]

    def select_columns(
        self, table: Table | TableSource, features: Sequence[Hashable], features_only: bool = False
    ) -> Frame:
        """Return `features` and the role columns in table order, or only `features` in theirs."""
        if source := open_table_source(table):
            labels, take = LabelIndex(source.labels), source.take_columns
        else:
            frame = copy_table(table)
            labels, take = _build_label_index(frame), partial(take_columns, frame)
        feature_indices = _get_feature_indices(labels, features)
        if features_only:
            return take(feature_indices)
        role_indices = [labels.find_index(label) for label in self.role_columns]
        indices = {index for index in feature_indices + role_indices if index is not None}
        return take(sorted(indices))

    def encode_columns(
        self, table: Table, features: Sequence[Hashable], rows: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Return `features` encoded as in the selection, under names that LightGBM accepts."""
        frame = read_feature_columns(table, features)
        if rows is not None:
            frame = frame.take(rows)
        candidates = {candidate.label: candidate for candidate in self.candidates}
        encoded: list[np.ndarray | pd.Categorical] = []
        for label, (_, column) in zip(features, frame.items(), strict=True):
            candidate = candidates[label]
            if candidate.encoder is None:
                raise InputError(
                    f"The column {format_value(label)} was skipped, and this result holds no rows "
                    "from which to learn its levels. Name it in keep when you select."
                )
            if not candidate.is_derived_only:
                encoded.append(candidate.encoder.encode_for_model(column))
            if candidate.extractor is not None:
                encoded += extract_model_columns(column, candidate.extractor)
        names = self.get_encoded_names(features, features)
        return pd.DataFrame(dict(zip(names, encoded, strict=True)), index=frame.index)

    def get_encoded_names(
        self, features: Sequence[Hashable], names: Sequence[Hashable]
    ) -> list[Hashable]:
        """Return the labels of `encode_columns`, with `names` in place of `features`."""
        candidates = {candidate.label: candidate for candidate in self.candidates}
        labels: list[Hashable] = []
        derived_indices = set()
        for feature, name in zip(features, names, strict=True):
            candidate = candidates[feature]
            if not candidate.is_derived_only:
                labels.append(name)
            if candidate.extractor is not None:
                start = len(labels)
                labels += get_derived_labels(name, candidate.extractor)
                derived_indices.update(range(start, len(labels)))
        return sanitize_feature_names(labels, derived_indices)

    def replace_vocabularies(self, tokens_by_feature: Mapping[int, tuple[str, ...]]) -> Schema:
        """Set the tokens of the text columns among the keys, which are feature indices."""
        candidates = tuple(
            replace(candidate, extractor=TokenExtractor(tokens_by_feature[candidate.feature_index]))
            if isinstance(candidate.extractor, TokenExtractor)
            and candidate.feature_index is not None
            and candidate.feature_index in tokens_by_feature
            else candidate
            for candidate in self.candidates
        )
        return replace(self, candidates=candidates)

    def drop_array_options(self, options: Options) -> Options:
        """Unset the options that hold per-row arrays; keep those that name a column."""
        role_labels = LabelIndex(self.role_columns)
        array_option_names = [
            name
            for name, option in OPTIONS.items()
            if isinstance(option.kind, ColumnOrArrayKind)
            and role_labels.find_index(getattr(options, name)) is None
        ]
        return replace(options, **dict.fromkeys(array_option_names))


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Frame  # a copy of the user's table, or the rows that were read from `source`
    schema: Schema
    problem: Problem
    target: Target | None  # for the rows in `labeled_row_indices`
    labeled_row_indices: np.ndarray
    # A pickle omits it, since the file or the cluster may not exist where that is loaded.
    source: TableSource | None = field(default=None, kw_only=True, metadata={TRANSIENT: True})

    def select_columns(self, features: Sequence[Hashable]) -> Frame:
        """Return `features` and the role columns, in the type of table that the user passed."""
        return self.schema.select_columns(self.source or self.table, features)


def read_feature_columns(table: Table, features: Sequence[Hashable]) -> pd.DataFrame:
    """Return the columns `features` in pandas. Only those are read from a lazy table."""
    if source := open_table_source(table):
        table = source.read_columns(_get_feature_indices(LabelIndex(source.labels), features))
    frame = convert_to_pandas(table if isinstance(table, pd.DataFrame) else copy_table(table))
    return collect_frame(frame.iloc[:, _get_feature_indices(LabelIndex(frame.columns), features)])


def sanitize_feature_names(
    labels: Sequence[Hashable], derived_indices: Container[int] = ()
) -> list[Hashable]:
    """Return unique names, changed only where LightGBM or scikit-learn would reject a label."""
    if all(type(label) is int for label in labels):
        return list(labels)
    names = [_LIGHTGBM_RESERVED_CHARACTERS.sub("_", str(label)) or "_" for label in labels]

    # The user's unchanged labels win a collision. LightGBM reads a space as an underscore.
    def get_priority(index: int) -> tuple[bool, bool, bool]:
        return index in derived_indices, names[index] != labels[index], " " in names[index]

    used_names: set[str] = set()
    for index in sorted(range(len(names)), key=get_priority):
        while names[index].replace(" ", "_") in used_names:
            names[index] += "_"
        used_names.add(names[index].replace(" ", "_"))
    return list(names)


def _build_label_index(frame: Frame) -> LabelIndex:
    if isinstance(frame, pd.DataFrame):
        return LabelIndex(convert_to_pandas(frame).columns)  # rejects duplicate labels
    return LabelIndex(nw.from_native(frame, eager_only=True).columns)


def _get_feature_indices(labels: LabelIndex, features: Sequence[Hashable]) -> list[int]:
    missing = [label for label in features if labels.find_index(label) is None]
    if missing:
        hint = suggest_close_match(missing[0], labels.labels)
        raise InputError(f"This table lacks the selected {format_list(missing)}.{hint}")
    return [labels.get_index(label, "a feature") for label in features]
