"""scikit-learn's classifiers and regressors and the three boosters, alone and in Pipelines."""

import pytest
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import all_estimators
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import InputError, evaluate, select

pytestmark = pytest.mark.filterwarnings("ignore")
SKLEARN_TYPES_BY_NAME = dict(all_estimators(["classifier", "regressor"]))
PACKAGES_BY_PREFIX = {"LGBM": "lightgbm", "XGB": "xgboost", "CatBoost": "catboost"}
SILENT_PARAMETERS_BY_PREFIX = {
    "CatBoost": {"verbose": 0, "allow_writing_files": False},
    "LGBM": {"verbose": -1},
}
ESTIMATOR_NAMES = [
    *SKLEARN_TYPES_BY_NAME,
    "LGBMClassifier",
    "LGBMRegressor",
    "XGBClassifier",
    "XGBRegressor",
    pytest.param("CatBoostClassifier", marks=pytest.mark.optional_libraries),
    pytest.param("CatBoostRegressor", marks=pytest.mark.optional_libraries),
]
META_ESTIMATOR_FRAGMENTS = (
    "MultiOutput",
    "OneVs",
    "OutputCode",
    "SelfTraining",
    "Threshold",
    "Chain",
)
MIN_LEARNABLE_SCORE = 0.75  # below this, the estimator cannot learn the table
# Parameters that make a fit fast, or without which the estimator cannot learn a numeric table.
COMMON_PARAMETERS = {
    "random_state": 1,
    "n_estimators": 6,
    "Cs": 2,
    "max_subpopulation": 20,
    "thresholds": 3,
    "max_trials": 10,
    "cv": 2,
    "handle_unknown": "ignore",
    "outlier_label": "most_frequent",
}
PARAMETERS_BY_ESTIMATOR = {
    "BernoulliNB": {"binarize": 0.5},
    "CategoricalNB": {"min_categories": 20},
    "HistGradientBoostingClassifier": {"max_iter": 5},
    "HistGradientBoostingRegressor": {"max_iter": 5},
    "MLPClassifier": {"hidden_layer_sizes": [4], "solver": "lbfgs", "max_iter": 20},
    "MLPRegressor": {"hidden_layer_sizes": [4], "solver": "lbfgs", "max_iter": 20},
    "QuantileRegressor": {"alpha": 0},
}


def make_booster(name):
    prefix = name.removesuffix("Classifier").removesuffix("Regressor")
    booster_type = getattr(pytest.importorskip(PACKAGES_BY_PREFIX[prefix]), name)
    parameters = SILENT_PARAMETERS_BY_PREFIX.get(prefix, {})
    return booster_type(n_estimators=6, max_depth=3, learning_rate=0.5, **parameters)


def make_estimator(name):
    if name not in SKLEARN_TYPES_BY_NAME:
        return make_booster(name)
    estimator_type = SKLEARN_TYPES_BY_NAME[name]
    base_estimator = Ridge() if "Regressor" in name else LogisticRegression()
    if name.startswith(("Voting", "Stacking")):
        model = estimator_type([("base", base_estimator)])
    elif any(fragment in name for fragment in META_ESTIMATOR_FRAGMENTS):
        model = estimator_type(base_estimator)
    else:
        model = estimator_type()
    parameters = {
        key: value for key, value in COMMON_PARAMETERS.items() if key in model.get_params()
    }
    return model.set_params(**parameters | PARAMETERS_BY_ESTIMATOR.get(name, {}))


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_matches_cross_val_score_and_selects_signal(name):
    model = make_estimator(name)
    frame = make_signal_table(
        row_count=300, noise_count=1, task="binary" if is_classifier(model) else "regression"
    )
    X = frame.drop(columns="y") + 5
    y = frame.y if is_classifier(model) else 10 * frame.y + 100
    scoring = "accuracy" if is_classifier(model) else "r2"
    folds = list(KFold(2, shuffle=True, random_state=0).split(X))[:1]
    learning_candidates = []
    for candidate in (model, make_pipeline(MinMaxScaler(), model)):
        try:
            [expected] = cross_val_score(
                candidate, X, y, cv=folds, scoring=scoring, error_score="raise"
            )
        except ValueError, IndexError:
            with pytest.raises(InputError):
                evaluate(X, y, model=candidate, cv=folds, scoring=scoring, method="f-test")
            continue
        actual = evaluate(X, y, model=candidate, cv=folds, scoring=scoring, method="f-test")
        # Iterative solvers are sensitive to the memory layout of X.
        assert actual.score_all == pytest.approx(expected, rel=1e-3)
        if expected > MIN_LEARNABLE_SCORE:
            learning_candidates.append(candidate)
    # test_importance.py covers the importance of a pipeline's final step.
    for candidate in learning_candidates[:1]:
        selected = select(X, y, model=candidate, max_rounds=2, tentative="resolve").selected
        assert set(SIGNAL_COLUMNS) <= set(selected)
