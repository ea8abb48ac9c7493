"""Explain the decisions for several targets: name a feature's targets, and describe its best."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from nbboruta.data.dataset import Dataset
from nbboruta.explanation.reasons import DecisionReasons, explain_decisions
from nbboruta.explanation.value_formatting import format_label
from nbboruta.methods.snapshot import CONFIRMED, GIVEN, REJECTED, TENTATIVE, Snapshot
from nbboruta.options.definition import Options

_MAX_NAMED_TARGETS = 6  # keeps a reason to a few lines; the table's `targets` column has them all


def explain_multi_target_decisions(
    dataset: Dataset, options: Options, snapshot: Snapshot, ranking: np.ndarray
) -> DecisionReasons:
    """Run `explain_decisions` for each target that is the best one of a selected feature."""
    if not options.method_spec.is_supervised:
        unsupervised = replace(dataset, problem=replace(dataset.problem, optional_target=None))
        return explain_decisions(unsupervised, options, snapshot, ranking)
    problems = dataset.problem.split_by_target()
    targets_by_feature = get_target_indices_by_feature(snapshot)
    best_targets = [indices[0] for indices in targets_by_feature if indices]
    # A sentence that describes no effect is the same for every target.
    default_target = (
        best_targets[0]
        if best_targets
        else next(index for index, problem in enumerate(problems) if not problem.target.is_constant)
    )
    reasons_by_target = {
        index: explain_decisions(
            replace(dataset, problem=problems[index]),
            options,
            _restrict_to_target(snapshot, index),
            ranking,
        )
        for index in sorted({default_target, *best_targets})
    }

    names = [problem.target.name for problem in problems]
    sentences, effect_sizes, plot_data = [], [], []
    for feature, indices in enumerate(targets_by_feature):
        reasons = reasons_by_target[indices[0] if indices else default_target]
        sentence = reasons.sentences[feature]
        if indices:
            relation = (
                "Relevant" if snapshot.decisions[feature] == CONFIRMED else "Possibly relevant"
            )
            sentence = (
                f"{relation} to {_format_names([names[index] for index in indices])}. {sentence}"
            )
        sentences.append(sentence)
        effect_sizes.append(reasons.effect_sizes[feature])
        if indices or not best_targets:
            plot_data += [
                data for data in reasons.effect_plot_data if data.feature_index == feature
            ]
    ranks = np.argsort(ranking)
    plot_data.sort(key=lambda data: ranks[data.feature_index])
    note = ""
    if CONFIRMED not in snapshot.decisions:
        note = reasons_by_target[default_target].detectable_effect_note
    return DecisionReasons(
        np.array(effect_sizes),
        tuple(sentences),
        tuple(plot_data),
        note,
    )


def get_target_indices_by_feature(snapshot: Snapshot) -> list[list[int]]:
    """Return the targets of each confirmed or tentative feature, best first. Others have none."""
    attribution = snapshot.target_attribution
    return [
        attribution.get_target_indices(feature)
        if attribution and decision in (CONFIRMED, TENTATIVE)
        else []
        for feature, decision in enumerate(snapshot.decisions.tolist())
    ]


def _restrict_to_target(snapshot: Snapshot, target_index: int) -> Snapshot:
    """Reject the features that are not associated with this target, and use its evidence."""
    attribution = snapshot.target_attribution
    if attribution is None:  # the run ended before its first round
        return snapshot
    is_unchanged = ~np.isnan(attribution.scores[target_index]) | (snapshot.decisions == GIVEN)
    return replace(
        snapshot,
        decisions=np.where(is_unchanged, snapshot.decisions, REJECTED),
        statistics={**snapshot.statistics, "evidence": attribution.evidence_kinds[target_index]},
        interaction_partners=attribution.interaction_partners[target_index],
        target_attribution=None,
    )


def _format_names(names: Sequence[Hashable]) -> str:
    items = [format_label(name) for name in names[:_MAX_NAMED_TARGETS]]
    if len(names) > _MAX_NAMED_TARGETS:
        items.append(f"{len(names) - _MAX_NAMED_TARGETS:,} more")
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
