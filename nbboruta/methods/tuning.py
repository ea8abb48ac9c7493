"""The default rule's tuned constants. benchmarks/ablation.py measures the effect of each.

Penalties and margins are in units of a squared z-score: 4 divides a p-value by about 7.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FastRuleParameters:
    # ---- Threshold and stopping
    # Limits false positives to `error_rate` / 5 of the discoveries.
    features_per_exceedance: int = 5
    # Boruta's binomial test needs 6 rounds at a level of 0.05, so hit counts stay comparable.
    min_rounds: int = 6
    # The run continues if a tentative feature is projected to be confirmed in this many rounds.
    lookahead_rounds: int = 4
    # A few features lie at the threshold after any number of rounds.
    tolerated_undecided: int = 2
    # Relative to the confirmed count. With more tentative features the result depends on the seed.
    max_undecided_fraction: float = 0.15
    # About 2,000 permutations estimate a 5% tail with a relative error of 10%.
    max_refining_rounds: int = 60
    # Minimum and maximum. 6 rounds of 10 permutations resolve an error rate of 0.05.
    permutations_per_round: tuple[int, int] = (10, 32)
    # A budget of additions, so a larger table gets fewer permutations per round.
    operations_per_round: float = 4e7
    # Estimates a feature's null variance to about 15%.
    calibration_permutations: int = 96

    # ---- Marginal statistics
    # 12 quantile bins retain 97% of a linear effect.
    bin_count: int = 12
    # The ratio of the row counts of successive tail bins.
    tail_bin_ratio: int = 4
    # Most real effects have a monotonic component, so non-monotonic statistics are penalized.
    shape_penalty: float = 5.0
    # Most real effects shift the target's ranks, not only its variance or its tail.
    secondary_component_penalty: float = 4.0

    # ---- Statistics that involve several features
    # The number of features regressed out. Further ones explain little variance.
    max_residualized_features: int = 100
    # A score this far above the threshold is unlikely to be a false positive.
    strong_evidence_margin: float = 4.0
    # Two features count as correlated above this absolute correlation.
    correlation_threshold: float = 0.3
    # A budget of multiplications per table cell for each interaction search.
    interaction_operations_per_cell: float = 600.0
    # An interaction too weak to detect in this many rows seldom improves a model.
    interaction_search_rows: int = 2500
    # The number of candidates that one search passes to the held-out test.
    max_interaction_terms: int = 16
    # The error rate allocated to interactions, relative to that of the trends.
    interaction_error_fraction: float = 0.25
    # A larger family, such as the words of a text, counts as one feature when tests are chosen.
    max_small_family_size: int = 32
    # Only this many of its members enter the interaction search, so as not to dilute the search.
    searched_members_per_family: int = 8


FAST_RULE_PARAMETERS = FastRuleParameters()
