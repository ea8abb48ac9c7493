"""Explain a timestamp, text or vector column through its strongest derived features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbboruta.data.dataset import CandidateColumn, Dataset
from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.derived.calendar_parts import PART_RANGES
from nbboruta.data.derived.expansion import SOURCE_NAME
from nbboruta.data.derived.screening import count_discoveries, rank_features
from nbboruta.data.derived.tokens import MISSING_TOKEN
from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.problem import Problem
from nbboruta.errors import format_value
from nbboruta.explanation.effect_sizes import NOMINAL_LEVEL, compute_marginal_effects
from nbboruta.explanation.value_formatting import format_label
from nbboruta.methods.snapshot import CONFIRMED, GIVEN, REJECTED, Snapshot
from nbboruta.stats.anova import VarianceDecomposition

_MAX_NAMED_FEATURES = 5  # more would dominate the reason
# `calendar.day_name` would depend on the locale.
_LEVELS_BY_PART = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}


def find_informative_features(problem: Problem, snapshot: Snapshot) -> dict[int, tuple[str, ...]]:
    """Return the names of each source's significant features, strongest first.

    The default rule's own findings take precedence over the marginal tests.
    """
    informative_features = {}
    has_own_tests = "evidence" in snapshot.statistics
    for source, block in problem.derived_blocks.items():
        decision = snapshot.decisions[source]
        if decision == GIVEN or (has_own_tests and decision == REJECTED):
            continue
        names = snapshot.informative_features.get(source)
        if names is None:
            features, p_values = rank_features(block, problem)
            significant = features[: count_discoveries(p_values)]
            names = tuple(block.extractor.feature_names[index] for index in significant)
            if names and _is_source_stronger(problem, source, significant[:1]):
                names = (SOURCE_NAME, *names)
        informative_features[source] = names
    return informative_features


def substitute_strongest_features(
    dataset: Dataset, informative_features: dict[int, tuple[str, ...]], snapshot: Snapshot
) -> Dataset:
    """Return a dataset in which one derived feature, with its own label, replaces each source."""
    problem = dataset.problem
    if not problem.derived_blocks:
        return dataset
    columns, level_counts = list(problem.columns), problem.level_counts.copy()
    candidates = list(dataset.schema.candidates)
    for index, candidate in enumerate(candidates):
        source = candidate.feature_index
        if source is None or source not in problem.derived_blocks:
            continue
        block = problem.derived_blocks[source]
        is_confirmed = snapshot.decisions[source] == CONFIRMED
        feature = _choose_feature(block, problem, informative_features.get(source), is_confirmed)
        if feature is None:
            continue
        [column] = block.get_columns(np.array([feature]))
        name = block.extractor.feature_names[feature]
        candidates[index] = _describe_feature(candidate, block, name)
        is_numbered_part = block.is_calendar and name not in _LEVELS_BY_PART
        columns[source] = np.asarray(column) + (PART_RANGES[name][0] if is_numbered_part else 0)
        level_counts[source] = len(_get_levels(block, name))
    return replace(
        dataset,
        problem=replace(
            problem, columns=tuple(columns), level_counts=level_counts, derived_blocks={}
        ),
        schema=replace(dataset.schema, candidates=tuple(candidates)),
    )


def append_feature_lists(
    sentences: Sequence[str], problem: Problem, informative_features: dict[int, tuple[str, ...]]
) -> tuple[str, ...]:
    """Extend the reason of each source with the names of its significant features."""
    extended = list(sentences)
    for source, names in informative_features.items():
        if feature_list := _list_features(problem.derived_blocks[source], names):
            extended[source] += f" {feature_list}"
    return tuple(extended)


def _list_features(block: DerivedBlock, names: Sequence[str]) -> str:
    """Return a sentence that names the features, or "" if the effect's description suffices."""
    if len(names) < 2:
        return ""
    if block.is_calendar:
        noun, shown = "date parts", [name or "the date itself" for name in names]
    elif block.is_text:
        noun, shown = "words", [format_value(name) for name in names[:_MAX_NAMED_FEATURES]]
    else:
        noun, shown = "dimensions", names[:_MAX_NAMED_FEATURES]
    listing = f"{', '.join(shown[:-1])} and {shown[-1]}"
    if len(shown) == len(names):
        return f"The significant {noun} are {listing}."
    return f"The strongest of {len(names):,} significant {noun} are {listing}."


def _choose_feature(
    block: DerivedBlock, problem: Problem, names: Sequence[str] | None, is_confirmed: bool
) -> int | None:
    """Return the index of the feature to describe, or None for the source column itself."""
    if names and names[0] != SOURCE_NAME:
        return block.extractor.feature_names.index(names[0])
    if block.includes_source:
        return None
    # The best of many null features would appear significant, so a rejected source shows its first.
    if is_confirmed:
        features, _ = rank_features(block, problem)
    else:
        features = block.fit_features(problem.row_indices)
    return int(features[0]) if len(features) else None


def _is_source_stronger(problem: Problem, source: int, features: np.ndarray) -> bool:
    block = problem.derived_blocks[source]
    if not block.includes_source:
        return False
    pair = Problem(
        columns=(problem.columns[source], *block.get_columns(features)),
        row_indices=problem.row_indices,
        level_counts=np.array([0, *block.get_level_counts(features)]),
    )
    decomposition = VarianceDecomposition(problem.target.to_matrix().T, problem.weights)
    effects = compute_marginal_effects(pair, decomposition, np.full(2, NOMINAL_LEVEL))
    return bool(effects.explained_fraction.argmax() == 0)


def _describe_feature(
    candidate: CandidateColumn, block: DerivedBlock, name: str
) -> CandidateColumn:
    source_name = format_label(candidate.label)
    if block.is_calendar:
        label = f"the {name} of {source_name}"
    elif not block.is_text:
        label = f"dimension {name} of {source_name}"
    else:
        label = (
            source_name
            if name == MISSING_TOKEN
            else f"the word {format_value(name)} in {source_name}"
        )
    levels = _get_levels(block, name)
    encoder = ColumnEncoder("category", levels) if levels else ColumnEncoder("number")
    return replace(candidate, label=label, encoder=encoder)


def _get_levels(block: DerivedBlock, name: str) -> tuple[str, ...]:
    if block.is_text:
        return ("present", "missing") if name == MISSING_TOKEN else ("absent", "present")
    return _LEVELS_BY_PART.get(name, ())
