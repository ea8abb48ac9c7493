import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from synthetic_tables import SIGNAL_COLUMNS, get_codes, make_signal_table

from nbboruta import InputError, evaluate, select

pytestmark = pytest.mark.filterwarnings("error")


def make_table(task="regression", row_count=30):
    table = make_signal_table(row_count=row_count, noise_count=2, task=task)
    return table.drop(columns="y"), table.y


@pytest.mark.parametrize(
    ("method", "cv"), [("forward", 15), ("backward", 15), ("rfe", LeaveOneOut())]
)
def test_wrapper_pools_small_folds(method, cv):
    X, y = make_table()
    assert select(X, y, method=method, k=2, model=Ridge(), cv=cv).selected == SIGNAL_COLUMNS


def test_wrapper_score_is_the_score_of_pooled_predictions():
    X, y = make_table()
    X = X[SIGNAL_COLUMNS]
    result = select(X, 1000 * y + 5, method="forward", k=2, model=Ridge(), cv=LeaveOneOut())
    expected = metrics.r2_score(y, cross_val_predict(Ridge(), X, y, cv=LeaveOneOut()))
    assert result.snapshot.search_steps[-1].score == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"model": Ridge()}, {"scoring": "r2"}])
def test_subset_search_pools_small_folds(options):
    result = select(*make_table(row_count=40), k=2, cv=KFold(20), **options)
    assert result.selected == SIGNAL_COLUMNS
    assert np.isfinite(result.curve).all(axis=None)
    assert 0.3 < result.curve.score[2] < 1


def score_negative_log_loss(y, probabilities):
    return -metrics.log_loss(y, probabilities)


def score_accuracy(model, X, y):
    return model.score(X, y)


@pytest.mark.parametrize(
    ("task", "scoring", "response", "metric"),
    [
        ("regression", None, "predict", metrics.r2_score),
        ("regression", "r2", "predict", metrics.r2_score),
        ("binary", None, "decision_function", metrics.roc_auc_score),
        ("binary", "roc_auc", "decision_function", metrics.roc_auc_score),
        ("binary", score_accuracy, "predict", metrics.accuracy_score),
        ("multiclass", "neg_log_loss", "predict_proba", score_negative_log_loss),
    ],
)
def test_evaluate_matches_cross_val_predict(task, scoring, response, metric):
    X, y = make_table(task, row_count=14)
    model = Ridge() if task == "regression" else LogisticRegression()
    evaluation = evaluate(
        X, y, method="f-test", k=2, model=model, scoring=scoring, cv=LeaveOneOut()
    )
    predictions = cross_val_predict(model, X, y, cv=LeaveOneOut(), method=response)
    assert evaluation.score_all == pytest.approx(metric(y, predictions), abs=1e-4)
    assert np.isfinite(evaluation.interval).all()
    assert "pooled_folds" in get_codes(evaluation)


def test_pseudo_values_of_a_mean_are_the_fold_scores():
    X, y = make_table(row_count=14)
    options = {"model": Ridge(), "scoring": "neg_mean_absolute_error", "cv": LeaveOneOut()}
    evaluation = evaluate(X, y, method="f-test", k=2, **options)
    errors = np.abs(y - cross_val_predict(Ridge(), X, y, cv=LeaveOneOut()))
    np.testing.assert_allclose(np.sort(-evaluation.folds["all"]), np.sort(errors), atol=1e-6)


def test_pooled_null_model_scores_one_half():
    evaluation = evaluate(*make_table("binary"), method="f-test", k=2, cv=LeaveOneOut())
    assert evaluation.score_guessing == pytest.approx(0.5)
    assert evaluation.score_selected > 0.7
    assert evaluation.plot().axes


def test_folds_with_one_class_are_pooled():
    X, y = make_table("binary", 200)
    groups = 2 * (np.arange(len(y)) % 4) + y
    options = {"model": LogisticRegression(), "groups": groups, "cv": LeaveOneGroupOut()}
    assert select(X, y, method="forward", k=2, **options).selected == SIGNAL_COLUMNS


def test_evaluate_nests_a_wrapper_in_leave_one_out():
    X, y = make_table(row_count=8)
    evaluation = evaluate(X[SIGNAL_COLUMNS], y, method="forward", k=1, model=Ridge(), cv=8)
    assert np.isfinite(evaluation.score_selected)


def test_large_folds_are_scored_separately():
    assert "pooled_folds" not in get_codes(evaluate(*make_table(), method="f-test", k=2, cv=3))


def test_pooled_scorer_cannot_change_the_rows():
    def score_first_rows(model, X, y):
        return model.score(X[:3], y[:3])

    with pytest.raises(InputError, match="must pass X to predict unchanged"):
        select(*make_table(), method="forward", scoring=score_first_rows, cv=LeaveOneOut())
