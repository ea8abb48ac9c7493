"""The scikit-learn selectors."""

import pickle

import lightgbm
import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import has_fit_parameter
from synthetic_tables import SIGNAL_COLUMNS, make_grouped_table, make_signal_table

from nbboruta import BorutaSelector, InputError, PowerShapSelector, Selector, select
from nbboruta.options.definition import OPTIONS
from nbboruta.options.methods import METHODS


def split_target(frame):
    return frame.drop(columns="y"), frame.y


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(
    [
        BorutaSelector(),
        PowerShapSelector(),
        Selector(method="variance"),
        Selector(method="chi2", k=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", METHODS)
def test_selector_matches_select_for_every_method(method):
    X, _ = split_target(make_signal_table(row_count=120, noise_count=1).abs())
    y = X.a + X.b > 1.5
    options = {"cv": 2} if METHODS[method].has_option("cv") else {}
    selector = clone(Selector(method=method, **options)).fit(X, y)
    assert list(selector.transform(X)) == select(X, y.array, method=method, **options).selected
    assert has_fit_parameter(selector, "sample_weight") == (method in ("boruta", "powershap"))


def test_selector_exposes_every_option_and_rejects_unsupported_options():
    X, y = split_target(make_signal_table())
    assert Selector().get_params().keys() == {*OPTIONS, "encoded"}
    with pytest.raises(InputError, match="'f-test' cannot use max_rounds"):
        Selector(method="f-test", max_rounds=5).fit(X, y)
    with pytest.raises(InputError, match="'f-test' cannot use weights"):
        Selector(method="f-test").fit(X, y, sample_weight=y + 1)
    with pytest.raises(InputError, match="Did you mean 'lasso'"):
        Selector(method="laso").fit(X, y)


def test_sample_weight_is_used_when_absent_from_fit_signature():
    X, y = split_target(make_signal_table(task="regression"))
    is_corrupted = X.index >= 200
    y = y.mask(is_corrupted, 5 * X.n0)
    lasso = Selector(method="lasso", penalty=0.3)
    assert list(lasso.fit_transform(X, y, sample_weight=~is_corrupted)) == SIGNAL_COLUMNS


def test_counts_are_used_but_not_stored():
    X, y = split_target(make_signal_table(row_count=100))
    result = Selector().fit(X, y, counts=np.full(100, 3)).result_
    assert result.table.equals(select(X, y.array, counts=np.full(100, 3)).table)
    assert result.options.counts is None


def test_only_supervised_methods_require_target():
    X = make_signal_table().assign(copy=lambda frame: frame.a)
    assert Selector(method="correlation").fit_transform(X).shape[1] == X.shape[1] - 1
    with pytest.raises(InputError, match="requires y"):
        Selector(method="lasso").fit(X)


def test_grid_search_over_methods():
    search = GridSearchCV(
        make_pipeline(Selector(), LogisticRegression()),
        {"selector__method": ["variance", "f-test", "boruta"]},
        cv=2,
        error_score="raise",
    )
    assert search.fit(*split_target(make_signal_table())).cv_results_["mean_test_score"].min() > 0.8


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("convert_table", [np.asarray, lambda frame: frame])
def test_empty_selection_warns(encoded, convert_table):
    X, y = split_target(make_signal_table())
    with pytest.warns(UserWarning, match="No features were selected"):
        transformed = Selector(method="f-test", threshold=1e9, encoded=encoded).fit_transform(
            convert_table(X), y
        )
    assert transformed.shape == (400, 0)


def test_fitted_attributes():
    X, y = split_target(make_signal_table())
    selector = BorutaSelector().fit(X, y)
    assert selector.support_.tolist() == [True] * 2 + [False] * 6
    assert sorted(selector.ranking_) == [1, 1, 3, 4, 5, 6, 7, 8]
    assert list(selector.get_feature_names_out()) == SIGNAL_COLUMNS
    assert selector.transform(X.iloc[:, ::-1]).equals(X[SIGNAL_COLUMNS])
    assert BorutaSelector(max_rounds=2).fit(X, y).support_weak_.all()
    as_frame = BorutaSelector().set_output(transform="pandas").fit_transform(X.to_numpy(), y)
    assert list(as_frame) == ["x0", "x1"]


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize(
    "labels", [range(8), range(80, 0, -10), [(index, "x") for index in range(8)]]
)
def test_selector_matches_labels_of_any_type_by_name(labels, encoded):
    X, y = split_target(make_signal_table())
    X = X.set_axis(list(labels), axis=1)
    selector = Selector(method="f-test", k=2, encoded=encoded).fit(X, y)
    for table in (X.iloc[:, ::-1], X.iloc[:, :3], X.to_numpy()):
        np.testing.assert_array_equal(selector.transform(table), X.iloc[:, :2])
    with pytest.raises(InputError, match="lacks the selected"):
        selector.transform(X.iloc[:, 1:])


def test_selector_fitted_on_array_matches_by_position():
    X, y = split_target(make_signal_table())
    selector = Selector(method="f-test", k=2).fit(X.to_numpy(), y)
    relabelled = X.set_axis(range(7, -1, -1), axis=1)
    np.testing.assert_array_equal(selector.transform(relabelled), X[SIGNAL_COLUMNS])


def test_pickled_selector_contains_no_rows():
    small, large = (
        BorutaSelector().fit(
            *split_target(make_signal_table(row_count=size)), sample_weight=np.ones(size)
        )
        for size in (200, 20_000)
    )
    assert len(pickle.dumps(large)) < 2 * len(pickle.dumps(small))
    assert pickle.loads(pickle.dumps(large)).result_.confirmed == large.result_.confirmed


def test_encoded_output_is_accepted_by_lightgbm_in_grid_search():
    X, y = split_target(
        make_signal_table()
        .assign(b=lambda frame: np.where(frame.b > 0, "up", "down"))
        .rename(columns={"a": "a[0]"})
    )
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    pipeline = make_pipeline(BorutaSelector(encoded=True), model)
    search = GridSearchCV(
        pipeline, {"borutaselector__percentile": [90, 100]}, cv=2, error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 0.75


def test_pipeline_routes_groups_and_weights():
    X, y = split_target(make_grouped_table(1))
    groups = X.pop("subject")
    pipeline = make_pipeline(BorutaSelector(), LogisticRegression())
    pipeline.fit(X, y, borutaselector__groups=groups, borutaselector__sample_weight=groups > 1)
    assert pipeline[0].result_.schema.n_groups == 38
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(BorutaSelector().set_fit_request(groups=True), LogisticRegression())
        assert list(routed.fit(X, y, groups=groups)[0].get_feature_names_out()) == ["signal"]
