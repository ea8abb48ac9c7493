"""The default rule's answer does not depend on how many permutations fit in a round."""

from dataclasses import replace

import pytest
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import select
from nbboruta.methods.permutation_test import scorer
from nbboruta.methods.permutation_test.scorer import PermutationScorer


@pytest.mark.parametrize("operations_per_round", [0, 1e12])
def test_one_high_shadow_does_not_empty_the_selection(monkeypatch, operations_per_round):
    parameters = replace(scorer.FAST_RULE_PARAMETERS, operations_per_round=operations_per_round)
    monkeypatch.setattr(scorer, "FAST_RULE_PARAMETERS", parameters)
    compute_shadow_scores = PermutationScorer.compute_shadow_scores

    def raise_first_shadow(self, tests, batch_number, *arguments):
        scores = compute_shadow_scores(self, tests, batch_number, *arguments)
        if batch_number == 1:
            scores[-1, 0] = 1e6
        return scores

    monkeypatch.setattr(PermutationScorer, "compute_shadow_scores", raise_first_shadow)
    assert select(make_signal_table(), "y").confirmed == list(SIGNAL_COLUMNS)
