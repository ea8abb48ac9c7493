import numpy as np
import pandas as pd
import pytest

from nbboruta import select
from nbboruta.importance.screening import screen_columns, should_screen
from nbboruta.options.validation import resolve_options
from nbboruta.workflows.runner import build_dataset

ROW_COUNT, COLUMN_COUNT = 100, 2000


def make_wide_table(column_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROW_COUNT, column_count))).add_prefix("x")
    return table, rng


def test_screen_retains_trend_interaction_missingness_and_categories():
    table, rng = make_wide_table(COLUMN_COUNT)
    is_missing = rng.random(ROW_COUNT) < 0.5
    y = np.sign(table["x0"]) * (2 + np.sign(table["x1"])) + 2 * is_missing
    table["x2"] = table["x2"].mask(is_missing)
    table["x3"] = rng.choice(list("abc"), ROW_COUNT)
    dataset = build_dataset(table, y.to_numpy(), resolve_options({"task": "regression"}))
    assert should_screen(dataset.problem)
    retained_indices = set(screen_columns(dataset.problem).tolist())
    retained_labels = {
        column.label
        for column in dataset.schema.candidates
        if column.feature_index in retained_indices
    }
    assert retained_labels >= {"x0", "x1", "x2", "x3"}
    assert len(retained_labels) == 5 * ROW_COUNT + 1


@pytest.mark.parametrize("importance", ["shap", "permutation", "native"])
def test_screened_importance_belongs_to_the_right_column(importance):
    table, _ = make_wide_table(600)
    result = select(table, table["x7"].to_numpy() > 0, importance=importance, progress="off")
    assert result.selected == ["x7"]
