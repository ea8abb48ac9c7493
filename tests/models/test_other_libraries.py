"""An unsupported feature of a third-party estimator causes a fallback or an InputError."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table
from xgboost import XGBClassifier, XGBRegressor

from nbboruta import InputError, select
from nbboruta.importance import out_of_bag
from nbboruta.models.factory import create_model
from nbboruta.models.fitting import fit_model
from nbboruta.options.validation import resolve_options
from nbboruta.workflows.runner import build_dataset

GROUPS = np.arange(400) % 8


def rank_columns(frame, model, **options):
    return select(frame, "y", method="tree-importance", model=model, **options)


@pytest.mark.skipif(
    "categorical_features" not in ensemble.RandomForestRegressor().get_params(),
    reason="categorical splits require scikit-learn 1.10",
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # from the forest's fit
@pytest.mark.parametrize(
    ("model_type", "parameters", "importance"),
    [
        (ensemble.RandomForestRegressor, {"n_estimators": 20}, "oob"),
        (ensemble.RandomForestClassifier, {"n_estimators": 20}, "oob"),
        (ensemble.ExtraTreesRegressor, {"n_estimators": 20, "bootstrap": True}, "oob"),
        (ensemble.RandomForestRegressor, {"n_estimators": 10}, "shap"),
        (DecisionTreeRegressor, {}, "shap"),
    ],
)
@pytest.mark.parametrize("levels", [range(8), "stuvwxyz"])
def test_categorical_splits_are_attributed_to_their_column(
    model_type, parameters, importance, levels
):
    codes = np.random.default_rng(1).integers(8, size=400)
    frame = make_signal_table(noise_count=1).assign(y=np.isin(codes, [0, 3, 5, 6]).astype(int))
    frame.insert(2, "category", pd.Categorical.from_codes(codes, list(levels)))
    model = model_type(max_depth=4, categorical_features="from_dtype", **parameters)
    assert rank_columns(frame, model, importance=importance, k=1).selected == ["category"]


def test_oob_fallback_equals_permuting_one_column():
    frame = make_signal_table(row_count=120, noise_count=1, task="regression")
    options = resolve_options({"model": ensemble.RandomForestRegressor(1), "importance": "oob"})
    problem = build_dataset(frame, "y", options).problem
    fitted = fit_model(create_model(problem, options, 0, 1), problem)
    X, y = fitted.inputs.matrix.to_numpy("f4"), fitted.train_problem.y
    tree = fitted.estimator.estimators_[0]
    increases = out_of_bag._permute_and_predict(
        tree.tree_, X, np.arange(120), fitted, np.random.default_rng(0)
    )
    permutation = np.random.default_rng(0).permutation(120)
    for column, feature_index in enumerate(fitted.inputs.feature_indices):
        permuted = X.copy()
        permuted[:, column] = X[permutation, column]
        expected = np.mean((tree.predict(permuted) - y) ** 2 - (tree.predict(X) - y) ** 2)
        assert increases[feature_index] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:(?s).*gblinear. is deprecated")
@pytest.mark.parametrize(
    ("task", "model"),
    [
        ("regression", XGBRegressor(n_estimators=20, booster="gblinear", early_stopping_rounds=2)),
        ("multiclass", XGBClassifier(n_estimators=20, booster="gblinear")),
        ("multiclass", XGBClassifier(n_estimators=5, multi_strategy="multi_output_tree")),
        ("regression", LGBMRegressor(n_estimators=10, linear_tree=True)),
        ("binary", LGBMClassifier(n_estimators=10, linear_trees=True)),
    ],
)
def test_shap_supports_boosters_without_tree_shap(task, model):
    result = rank_columns(
        make_signal_table(noise_count=2, task=task), model, importance="shap", k=2
    )
    assert sorted(result.selected) == SIGNAL_COLUMNS


def test_permutation_supports_several_quantiles():
    model = XGBRegressor(
        n_estimators=10, objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9]
    )
    result = rank_columns(
        make_signal_table(task="regression"), model, importance="permutation", k=2
    )
    assert sorted(result.selected) == SIGNAL_COLUMNS


@pytest.mark.filterwarnings("error")
def test_lightgbm_early_stopping_keeps_class_weight_by_label():
    frame = make_signal_table().assign(y=lambda table: np.where(table.y == 1, 1, 2))
    mean_probabilities = []

    def record_predictions(model, X, y):
        mean_probabilities.append(model.predict_proba(X)[:, 1].mean())  # of the label 2
        return model.feature_importances_

    for class_weight in ({1: 50, 2: 1}, {2: 50}):
        model = LGBMClassifier(n_estimators=5, early_stopping_round=2, class_weight=class_weight)
        rank_columns(frame, model, importance=record_predictions)
    assert mean_probabilities[0] < 0.5 < mean_probabilities[1]


@pytest.mark.parametrize(
    "wrap_model",
    [
        lambda model: model,
        lambda model: make_pipeline("passthrough", model),
        CalibratedClassifierCV,
    ],
)
def test_frozen_predictor_is_refused(wrap_model):
    frame = make_signal_table()
    frozen = FrozenEstimator(LogisticRegression().fit(frame.drop(columns="y"), frame.y))
    with pytest.raises(InputError, match="FrozenEstimator"):
        select(frame, "y", model=wrap_model(frozen))


def test_frozen_transformer_receives_its_columns():
    frame = make_signal_table(noise_count=2, task="regression")
    scaler = FrozenEstimator(StandardScaler().fit(frame.drop(columns="y")))
    result = select(frame, "y", model=make_pipeline(scaler, Ridge()), n_jobs=2)
    assert set(SIGNAL_COLUMNS) <= set(result.confirmed)


def make_search(cv, model=None, parameter="alpha"):
    return GridSearchCV(RidgeClassifier() if model is None else model, {parameter: [1, 2]}, cv=cv)


@pytest.mark.parametrize(
    "wrap_model",
    [
        make_search,
        lambda cv: make_pipeline(StandardScaler(), make_search(cv)),
        lambda cv: CalibratedClassifierCV(RidgeClassifier(), cv=cv),
    ],
)
@pytest.mark.parametrize("weights", [None, 1 + np.arange(400) % 3])
def test_nested_splitter_receives_groups_of_training_rows(wrap_model, weights):
    received = []

    class RecordingSplitter(GroupKFold):
        def split(self, X, y=None, groups=None):
            received.append((np.asarray(X), groups))
            return super().split(X, y, groups)

    frame = make_signal_table(noise_count=1)
    frame.insert(0, "group_copy", GROUPS * 1.5)
    options = {"groups": GROUPS, "weights": weights, "max_rounds": 1}
    select(frame, "y", model=wrap_model(RecordingSplitter(2)), **options)
    assert received
    for X, groups in received:
        expected = pd.factorize(groups)[0]
        assert np.array_equal(pd.factorize(X[:, 0])[0], expected)


@pytest.mark.parametrize(
    ("model", "groups", "expected_message"),
    [
        (make_search(LeaveOneGroupOut()), None, "requires `groups`"),
        (
            make_search(2, make_search(GroupKFold(2)), "estimator__tol"),
            GROUPS,
            "only in the outermost search",
        ),
    ],
)
def test_nested_splitter_without_matching_groups_is_refused(model, groups, expected_message):
    with pytest.raises(InputError, match=expected_message):
        select(make_signal_table(), "y", model=model, groups=groups)


@pytest.mark.optional_libraries
@pytest.mark.parametrize("bootstrap", [False, True])
def test_balanced_forest_refuses_oob_and_supports_permutation(bootstrap):
    forest_type = pytest.importorskip("imblearn.ensemble").BalancedRandomForestClassifier
    model = forest_type(10, bootstrap=bootstrap)
    with pytest.raises(InputError, match='importance="permutation"'):
        rank_columns(make_signal_table(), model, importance="oob")
    result = rank_columns(make_signal_table(), model, importance="permutation", k=2)
    assert sorted(result.selected) == SIGNAL_COLUMNS


@pytest.mark.optional_libraries
@pytest.mark.parametrize("loss", ["RMSEWithUncertainty", "MultiQuantile:alpha=0.1,0.5,0.9"])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "tree-importance", "importance": "permutation"},
        {"method": "tree-importance", "importance": "shap"},
        {"method": "forward", "cv": 2},
    ],
)
def test_catboost_with_several_outputs_is_scored_by_its_point_estimate(loss, options):
    model = pytest.importorskip("catboost").CatBoostRegressor(20, 0.3, 3, loss_function=loss)
    result = select(
        make_signal_table(noise_count=2, task="regression"), "y", model=model, k=2, **options
    )
    assert sorted(result.selected) == SIGNAL_COLUMNS


@pytest.mark.optional_libraries
@pytest.mark.parametrize("alpha_count", [3, 8])  # with 8 the coefficient matrix is square
@pytest.mark.parametrize("importance", ["native", "shap"])
def test_coxnet_coefficients_are_read_by_feature(alpha_count, importance):
    linear_model = pytest.importorskip("sksurv.linear_model")
    model = linear_model.CoxnetSurvivalAnalysis(alphas=np.geomspace(0.3, 0.01, alpha_count))
    frame = make_signal_table(task="regression").assign(
        y=lambda table: np.exp(-table.y), died=GROUPS > 1
    )
    result = rank_columns(frame, model, event="died", importance=importance, k=2)
    assert sorted(result.selected) == SIGNAL_COLUMNS
