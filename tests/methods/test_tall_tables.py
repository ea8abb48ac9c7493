"""A tall table is summed in batches of rows, which must not change the scores."""

import pandas as pd
from synthetic_tables import make_signal_table

from nbboruta import select
from nbboruta.methods.permutation_test import bin_aggregator, scorer


def test_cached_and_recomputed_row_values_give_equal_scores(monkeypatch):
    monkeypatch.setattr(bin_aggregator, "_MAX_CACHED_ROWS", 0)
    frame = make_signal_table(row_count=1500, noise_count=200)
    recomputed = select(frame, "y")
    monkeypatch.setattr(scorer, "_FEATURES_PER_CACHED_COLUMN", 1)
    pd.testing.assert_frame_equal(select(frame, "y").table, recomputed.table, check_exact=True)
