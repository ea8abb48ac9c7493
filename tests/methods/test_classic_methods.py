import numpy as np
import pandas as pd
import pytest
from sklearn import feature_selection
from sklearn.datasets import load_diabetes
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Lasso, LassoCV, LinearRegression, LogisticRegression
from sklearn.preprocessing import scale
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import InputError, select
from nbboruta.options.methods import METHODS

pytestmark = pytest.mark.filterwarnings("error")
X, Y = load_diabetes(return_X_y=True, as_frame=True)
X = pd.DataFrame(scale(X), columns=X.columns).drop(columns=["s2", "s4", "s6"])
LINEAR_MODEL = LinearRegression()


@pytest.mark.parametrize(
    ("options", "selector"),
    [
        (
            {"method": "f-test", "k": 4},
            feature_selection.SelectKBest(feature_selection.f_regression, k=4),
        ),
        ({"method": "lasso", "penalty": 5}, feature_selection.SelectFromModel(Lasso(5))),
        ({"method": "lasso"}, feature_selection.SelectFromModel(LassoCV(max_iter=3000))),
        (
            {"method": "tree-importance", "k": 2},
            feature_selection.SelectFromModel(ExtraTreesRegressor(random_state=0), max_features=2),
        ),
        (
            {"method": "forward", "k": 4, "model": LINEAR_MODEL},
            feature_selection.SequentialFeatureSelector(LINEAR_MODEL, n_features_to_select=4),
        ),
        (
            {"method": "forward", "model": LINEAR_MODEL},
            feature_selection.SequentialFeatureSelector(LINEAR_MODEL, tol=5e-5),
        ),
        (
            {"method": "backward", "k": 4, "model": LINEAR_MODEL},
            feature_selection.SequentialFeatureSelector(
                LINEAR_MODEL, n_features_to_select=4, direction="backward"
            ),
        ),
        (
            {"method": "rfe", "k": 4, "model": LINEAR_MODEL},
            feature_selection.RFE(LINEAR_MODEL, n_features_to_select=4),
        ),
        ({"method": "rfe", "model": LINEAR_MODEL}, feature_selection.RFECV(LINEAR_MODEL)),
    ],
)
def test_selection_matches_scikit_learn(options, selector):
    expected = X.columns[selector.fit(X.to_numpy(), Y).get_support()]
    assert select(X, Y, **options).selected == list(expected)


def test_scores_match_scikit_learn():
    table = make_signal_table(task="multiclass")
    y = table.pop("y")
    table = (table - table.min()) * np.arange(1, 9)
    expected = {
        "chi2": feature_selection.chi2(table, y)[0],
        "f-test": feature_selection.f_classif(table, y)[0],
        "mutual-info": feature_selection.mutual_info_classif(table, y, random_state=0),
        "variance": feature_selection.VarianceThreshold(0.1).fit(table).variances_,
    }
    for method, scores in expected.items():
        actual = select(table, y, method=method).table.importance[table.columns]
        np.testing.assert_allclose(actual, scores, rtol=1e-6, atol=1e-3)


def test_chi2_matches_scikit_learn_on_mobile_price(public_table):
    table = public_table("mobile_price")
    selector = feature_selection.SelectKBest(feature_selection.chi2, k=10).fit(
        table.iloc[:, :-1], table.price_range
    )
    expected = list(selector.get_feature_names_out())
    assert select(table, "price_range", method="chi2", k=10).selected == expected


def test_chi2_error_names_negative_columns():
    with pytest.raises(InputError, match="negative values in 'n1'"):
        select(make_signal_table().abs().assign(n1=lambda frame: -frame.n1), "y", method="chi2")


def test_variance_needs_no_target_and_rejects_constants():
    result = select(make_signal_table().assign(constant=0.1), method="variance")
    assert (result.rejected, result.task, result.y) == (["constant"], None, None)


def test_correlation_selects_the_copy_most_correlated_with_target():
    table = make_signal_table(task="regression")
    table["a_noisy"] = table.a - 0.2 * table.b
    result = select(table, "y", method="correlation")
    assert result.rejected == ["a_noisy"]
    assert result.table.note["a_noisy"] == "redundant with 'a'"
    assert result.table.importance["a"] == pytest.approx(table.a.corr(table.y))
    assert len(select(table.drop(columns="y"), method="correlation").rejected) == 1


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("method", ["f-test", "mutual-info", "lasso", "correlation"])
def test_category_codes_are_not_treated_as_numeric(method, task):
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 900, p=[0.36, 0.33, 0.31])
    y = (codes == 1) + 0.3 * rng.normal(size=900)  # no trend in the codes
    table = pd.DataFrame(
        {"category": np.array(list("pqr"))[codes], "weak": y + 3 * rng.normal(size=900)}
    )
    result = select(table, y > 0.5 if task == "binary" else y, method=method)
    assert result.table.index[0] == "category"


def test_logistic_lasso_selects_the_signal():
    assert select(make_signal_table(), "y", method="lasso", penalty=0.05).selected == SIGNAL_COLUMNS


def test_backward_without_k_stops_before_removing_the_signal():
    table = make_signal_table(noise_count=3)
    selected = select(table, "y", method="backward", model=LogisticRegression(), cv=3).selected
    assert set(SIGNAL_COLUMNS) <= set(selected)
    assert len(selected) < 5


@pytest.mark.parametrize("method", ["forward", "backward", "rfe"])
def test_wrapper_resumes_after_timeout(method):
    options = {"method": method, "k": 4, "cv": 2}
    result = select(X, Y, model=LINEAR_MODEL, max_seconds=1e-9, **options)
    for _ in range(9):
        result = result if result.status == "finished" else result.resume()
    assert result.selected == select(X, Y, model=LINEAR_MODEL, **options).selected
    timed_out = select(X, Y, max_seconds=1e-9, **options)
    assert timed_out.status == "out of time"
    assert len(timed_out.selected) == (0 if method == "forward" else X.shape[1])


def test_excessive_estimated_runtime_raises():
    with pytest.raises(InputError, match=r"would take about [\d,]+ hours"):
        select(make_signal_table(row_count=60, noise_count=3000), "y", method="backward")


@pytest.mark.parametrize("method", [method for method in METHODS if method != "chi2"])
def test_every_method_accepts_unprocessed_titanic(public_table, method):
    assert "Sex" in select(public_table("titanic"), "Survived", method=method).selected
