"""Binomial tests that turn hit counts into decisions.

"classic" applies Bonferroni's correction over the features (Kursa and Rudnicki, 2010). "two-step"
applies Benjamini and Hochberg's (1995) over the features, and Bonferroni's over the rounds.
"""

import numpy as np
from scipy import special, stats

from nbboruta.methods.snapshot import CONFIRMED, REJECTED, TENTATIVE

_NULL_HIT_PROBABILITY = 0.5  # a feature is as likely to beat the best shadow as not


def compute_binomial_tail(hits: np.ndarray, rounds: np.ndarray | int) -> np.ndarray:
    """Return the null probability of at least `hits` hits in `rounds` rounds."""
    return special.bdtrc(hits - 1, rounds, _NULL_HIT_PROBABILITY)


def compute_corrected_alpha(rule: str, alpha: float, rounds: int, n_columns: int) -> float:
    """Return the largest p-value at which `rule` can decide a feature."""
    if rule == "classic":
        return alpha / n_columns
    if rule == "two-step":
        return alpha / max(rounds, 1)
    return alpha / 2  # a two-sided test


def update_decisions(
    rule: str, alpha: float, decisions: np.ndarray, hits: np.ndarray, rounds: int
) -> np.ndarray:
    """Return the decisions after `rounds` rounds. Only tentative features can change."""
    active_indices = np.flatnonzero(decisions != REJECTED)
    active_hits = hits[active_indices]
    is_tentative = decisions[active_indices] == TENTATIVE
    corrected_alpha = compute_corrected_alpha(rule, alpha, rounds, len(decisions))
    updated = decisions.copy()
    for decision, counts in ((CONFIRMED, active_hits), (REJECTED, rounds - active_hits)):
        p_values = compute_binomial_tail(counts, rounds)
        if rule == "classic":
            is_significant = p_values < corrected_alpha
        else:
            q_values = stats.false_discovery_control(p_values)
            is_significant = (p_values <= corrected_alpha) & (q_values <= alpha)
        updated[active_indices[is_significant & is_tentative]] = decision
    return updated


def compute_required_hits(rule: str, alpha: float, rounds: int, n_columns: int) -> int:
    """Return the minimum hit count that confirms a feature, or `rounds + 1` if none does."""
    p_values = compute_binomial_tail(np.arange(rounds + 1), rounds)
    return int(np.count_nonzero(p_values > compute_corrected_alpha(rule, alpha, rounds, n_columns)))
