import numpy as np
import pandas as pd
import pytest

from nbboruta import evaluate

ROW_COUNT = 31_000


@pytest.mark.parametrize(
    ("positive_fraction", "options", "expected_fold_count"),
    [(0.5, {}, 3), (0.5, {"cv": 2}, 2), (0.02, {}, 5)],
)
def test_default_fold_count_follows_effective_sample_size(
    positive_fraction, options, expected_fold_count
):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    latent = x + rng.normal(size=ROW_COUNT)
    table = pd.DataFrame({"x": x, "y": latent > np.quantile(latent, 1 - positive_fraction)})
    evaluation = evaluate(table, "y", **options)
    assert len(evaluation.folds) == expected_fold_count
    assert evaluation.has_lift
