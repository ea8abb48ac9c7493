"""Weighted ROC AUC, Harrell's concordance index, and the ranges of named scores."""

import math
from collections.abc import Sequence

import numpy as np

_UNIT_INTERVAL_PREFIXES = (
    *("ROC AUC", "concordance", "roc_auc", "accuracy", "balanced_accuracy", "top_k_accuracy"),
    *("average_precision", "precision", "recall", "f1", "jaccard"),
)
_RANGES_BY_PREFIX = {
    _UNIT_INTERVAL_PREFIXES: (0.0, 1.0),
    ("R2", "r2", "d2_", "explained_variance"): (-math.inf, 1.0),
    ("matthews_corrcoef",): (-1.0, 1.0),
    ("neg_",): (-math.inf, 0.0),
    ("positive_likelihood_ratio",): (0.0, math.inf),
}


def get_score_range(scoring_name: str, scores: Sequence[float]) -> tuple[float, float]:
    """The bounds of a default metric or a scikit-learn scorer, and infinite for any other.

    A user's function may have such a name and another scale, which `scores` then reveals.
    """
    for prefixes, (low, high) in _RANGES_BY_PREFIX.items():
        if scoring_name.startswith(prefixes) and all(low <= score <= high for score in scores):
            return low, high
    return -math.inf, math.inf


def compute_concordance(
    durations: np.ndarray, events: np.ndarray, risks: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the concordance index (Harrell et al. 1982), or NaN if no pair is comparable.

    A pair is comparable if one row has an event that the other outlasts, and concordant if that
    row has the higher risk. Tied risks count as half.
    """
    row_count = len(durations)
    order = np.lexsort((events, -durations))  # the rows that outlast an event precede it
    durations, events = durations[order], events[order]
    risk_ranks = np.unique(risks[order], return_inverse=True)[1]
    weights = np.ones(row_count) if weights is None else weights[order]
    is_run_start = np.append(True, (durations[1:] != durations[:-1]) | (events[1:] != events[:-1]))
    prefix_lengths = np.maximum.accumulate(np.arange(row_count) * is_run_start)[events]
    event_weights, event_ranks = weights[events], risk_ranks[events]
    comparable_weight = event_weights @ np.append(0, weights.cumsum())[prefix_lengths]

    # As in a Fenwick tree, each prefix is one block of 2**bit rows for each set bit of its length.
    concordant_weight = 0.0
    for bit in range(row_count.bit_length()):
        keys = (np.arange(row_count) >> bit) * row_count + risk_ranks  # by block, then by risk
        key_order = np.argsort(keys)
        sorted_keys, cumulative_weights = keys[key_order], np.append(0, weights[key_order].cumsum())
        has_block = (prefix_lengths >> bit) % 2 == 1
        block_keys = ((prefix_lengths[has_block] >> bit) - 1) * row_count
        before_block, below_rank, through_rank = (
            cumulative_weights[np.searchsorted(sorted_keys, block_keys + rank)]
            for rank in (0, event_ranks[has_block], event_ranks[has_block] + 1)
        )
        lower_risk_weights = (below_rank + through_rank) / 2 - before_block
        concordant_weight += event_weights[has_block] @ lower_risk_weights
    return float(concordant_weight / comparable_weight) if comparable_weight else np.nan


def compute_roc_auc(
    is_positive: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return `roc_auc_score` without its input validation, which takes longer than a small fit."""
    ranks = np.unique(outputs, return_inverse=True)[1]
    row_weights = 1.0 if weights is None else weights
    positives = np.bincount(ranks, is_positive * row_weights)
    negatives = np.bincount(ranks, ~is_positive * row_weights)
    negatives_below = negatives.cumsum() - negatives / 2  # ties count as half
    return float(positives @ negatives_below / positives.sum() / negatives.sum())
