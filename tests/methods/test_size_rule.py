import numpy as np
import pytest

from nbboruta.methods.subset_search.interactions import (
    Promotion,
    apply_promotions,
    find_promotions,
)
from nbboruta.methods.subset_search.size_rule import SizeRule, compute_paired_standard_errors
from nbboruta.stats.metrics import get_score_range

SIZES = (0, 1, 2, 4, 8, 16, 32)
A, B, C, D = (0,), (1,), (2,), (3,)


def build_rule(scores, standard_error):
    return SizeRule.from_curve(SIZES, scores, (standard_error,) * len(SIZES), 0.0, tolerance=0.01)


def test_precise_curve_gives_first_size_within_tolerance():
    rule = build_rule((0, 0.5, 0.9, 0.999, 1, 1, 1), standard_error=0.001)
    assert rule.find_sufficient_size() == rule.find_plausible_size() == 4


def test_noisy_curve_gives_range_of_sizes():
    rule = build_rule((0, 0.5, 0.95, 1, 1, 1, 0.9), standard_error=0.05)
    assert (rule.find_plausible_size(), rule.find_sufficient_size()) == (2, 16)


def test_small_size_passes_if_it_beats_larger_sizes():
    rule = build_rule((0, 1.02, 0.96, 0.96, 0.99, 1, 1), standard_error=0.02)
    assert rule.find_sufficient_size() == 1


def test_decline_at_large_sizes_does_not_lower_required_score():
    rule = build_rule((0, 0.8, 1, 1, 1, 0.5, 0.2), standard_error=0.001)
    assert rule.required_score == pytest.approx(0.994)


def test_standard_errors_ignore_difficulty_of_folds():
    fold_scores = np.add.outer([0.0, 0.2, 0.3], [0.1, 0.5, np.nan, 0.3])
    assert compute_paired_standard_errors(fold_scores) == pytest.approx((0, 0, 0))


def test_promotion_starts_at_first_size_where_interaction_wins():
    def score_subset(units):
        return 0.3 * (A in units) + 0.2 * (B in units) + 0.4 * (units >= {C, D})

    promotions = find_promotions((A, B, C, D), [(C, D)], score_subset, max_size=4, min_gain=0.05)
    assert promotions == (Promotion((C, D), min_size=3),)
    assert apply_promotions((A, B, C, D), promotions, 2) == (A, B, C, D)
    assert apply_promotions((A, B, C, D), promotions, 3) == (A, C, D, B)


@pytest.mark.parametrize(
    ("name", "score", "expected"),
    [
        ("ROC AUC", 0.9, (0, 1)),
        ("R2", -3, (-np.inf, 1)),
        ("neg_log_loss", -0.1, (-np.inf, 0)),
        ("accuracy_percent", 90, (-np.inf, np.inf)),
        ("profit", 0.5, (-np.inf, np.inf)),
    ],
)
def test_score_range_follows_name(name, score, expected):
    assert get_score_range(name, [score]) == expected
