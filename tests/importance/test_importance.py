"""Native, permutation, SHAP, out-of-bag and custom importance, for each model family."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, svm
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import InputError, select
from nbboruta.importance import out_of_bag
from nbboruta.importance.dispatch import compute_importance
from nbboruta.models.factory import create_model
from nbboruta.models.fitting import fit_model
from nbboruta.options.validation import resolve_options
from nbboruta.workflows.runner import build_dataset

pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore:::shap",
    "ignore:::matplotlib",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:numpy.isfortran is deprecated",  # scikit-learn 1.9 calls it
)
MODEL_FACTORIES = {
    "lightgbm": lambda: "lightgbm",
    "extra-trees": lambda: "extra-trees",
    "forest": lambda: ensemble.RandomForestClassifier(20, max_depth=4),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=15),
    "histogram boosting": lambda: ensemble.HistGradientBoostingClassifier(max_iter=15),
    "user lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=15),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(n_estimators=15, max_depth=3),
    "catboost": lambda: pytest.importorskip("catboost").CatBoostClassifier(iterations=25, depth=3),
    "linear": linear_model.LogisticRegression,
    "svm": svm.SVC,
    "mlp": lambda: MLPClassifier((8,), learning_rate_init=0.03, max_iter=25),
    "scaled": lambda: make_pipeline(MinMaxScaler(), linear_model.LogisticRegression()),
    "pca": lambda: make_pipeline(PCA(), linear_model.LogisticRegression()),
}
MODEL_NAMES = [
    pytest.param(name, marks=pytest.mark.optional_libraries) if name == "catboost" else name
    for name in MODEL_FACTORIES
]


def make_mixed_type_table(task="binary"):
    """Return a table with missing values, infinities, and low- and high-cardinality text."""
    frame = make_signal_table(noise_count=4, task=task)
    frame["a"] = frame.a.mask(frame.index % 20 == 0) * 3
    frame["b"] = np.select([frame.b > 0.5, frame.b < -0.5], ["high", "low"], "usual")
    return frame.assign(
        n0=frame.n0.mask(frame.index % 30 == 0, np.inf), n1=[f"c{row % 40}" for row in range(400)]
    )


def compute_scores(frame, **parameters):
    options = resolve_options(parameters)
    dataset = build_dataset(frame, "y", options)
    scores = compute_importance(dataset.problem, options, options.importance, 0, 1, None).values
    return dict(zip(dataset.schema.get_feature_labels(), scores, strict=True))


def get_top_two_features(scores):
    return sorted(sorted(scores, key=scores.get)[-2:])


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_confirms_signal_in_mixed_type_table(name):
    result = select(make_mixed_type_table(), "y", model=MODEL_FACTORIES[name](), max_rounds=16)
    assert result.confirmed == SIGNAL_COLUMNS


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_auto_prefers_native_importance(name):
    result = select(
        make_signal_table(noise_count=2), "y", model=MODEL_FACTORIES[name](), max_rounds=1
    )
    lacks_native_importance = name in ("histogram boosting", "svm", "mlp", "pca")
    assert result.options.importance == ("permutation" if lacks_native_importance else "native")


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_high_cardinality_category_does_not_mask_signal(library):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=4000), "b": rng.integers(2, size=4000)})
    X["shop"] = pd.Categorical(rng.integers(100, size=4000)).rename_categories("s{}".format)
    y = X.a + X.b + rng.logistic(size=4000) > 0.5
    model = lightgbm.LGBMClassifier()
    if library == "xgboost":
        model = pytest.importorskip("xgboost").XGBClassifier(enable_categorical=True)
    assert select(X, y, model=model, max_rounds=8).confirmed == ["a", "b"]


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("importance", ["shap", "permutation"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_held_out_importances_rank_the_signal_first(name, importance, task):
    scores = compute_scores(
        make_mixed_type_table(task), model=MODEL_FACTORIES[name](), importance=importance
    )
    assert get_top_two_features(scores) == SIGNAL_COLUMNS


def test_sampled_shap_agrees_with_exact_shap():
    frame = make_signal_table(row_count=1500, task="regression")
    linear = linear_model.LinearRegression()
    exact = compute_scores(frame, model=linear, importance="shap")
    sampled = compute_scores(frame, model=make_pipeline(PCA(), linear), importance="shap")
    assert sampled["a"] / sampled["b"] == pytest.approx(exact["a"] / exact["b"], rel=0.2)
    assert sampled["a"] == pytest.approx(exact["a"], rel=0.35)


def test_permutation_importance_can_be_negative():
    scores = compute_scores(make_signal_table(noise_count=20), importance="permutation")
    assert min(scores.values()) < 0


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_out_of_bag_importance_is_a_z_score(task):
    scores = compute_scores(make_mixed_type_table(task), importance="oob")
    assert min(scores.pop("a"), scores.pop("b")) > 20
    assert max(map(abs, scores.values())) < 6


def test_poisson_model_receives_unstandardized_counts():
    frame = make_signal_table(task="regression")
    frame["y"] = np.random.default_rng(0).poisson(np.exp(frame.y / 2))
    assert select(frame, "y", model=linear_model.PoissonRegressor()).confirmed == SIGNAL_COLUMNS


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"importance": lambda model, X, y: [1, 2]}, "one score for each"),
        ({"importance": lambda model, X, y: X.iloc[0] * np.nan}, "finite"),
        ({"importance": lambda model, X, y: "high"}, "must return numbers"),
        ({"importance": "native", "model": svm.SVC()}, "SVC provides neither"),
        ({"importance": "oob", "model": "lightgbm"}, "requires a forest"),
        ({"model": svm.SVR(), "task": "classification"}, "SVR is for regression"),
    ],
)
def test_invalid_model_or_importance_raises_input_error(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        select(make_signal_table(), "y", **options)


def test_vectorized_oob_loss_equals_permuting_each_column():
    frame = make_signal_table(row_count=120, noise_count=1, task="regression")
    frame["a"] = frame.a.mask(frame.index % 7 == 0)
    options = resolve_options({"model": ensemble.RandomForestRegressor(3), "importance": "oob"})
    dataset = build_dataset(frame, "y", options)
    fitted = fit_model(create_model(dataset.problem, options, 0, 1), dataset.problem)
    X, rows = frame.to_numpy("f4")[:, :3], np.arange(120)
    tree = fitted.estimator.estimators_[0]
    nodes = out_of_bag._NodeTable([tree.tree_], X, fitted.inputs.feature_indices)
    [loss_increases] = out_of_bag._compute_loss_increases(
        nodes, [rows], fitted, np.random.default_rng(0)
    )
    permutation = np.argsort(np.random.default_rng(0).random(120))
    baseline_loss = np.mean((tree.predict(X) - frame.y) ** 2)
    for column, feature_index in enumerate(fitted.inputs.feature_indices):
        permuted = X.copy()
        permuted[:, column] = X[permutation, column]
        permuted_loss = np.mean((tree.predict(permuted) - frame.y) ** 2)
        assert loss_increases[feature_index] == pytest.approx(permuted_loss - baseline_loss)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("importance", ["native", "shap", "permutation"])
def test_built_in_forest_ranks_signal_first(importance, task):
    scores = compute_scores(make_mixed_type_table(task), rule="two-step", importance=importance)
    assert get_top_two_features(scores) == SIGNAL_COLUMNS


def test_rare_indicator_survives_bin_sampling():
    frame = make_signal_table(row_count=20_000, noise_count=1, task="regression")
    frame["n0"] = frame.index % 800 == 0
    scores = compute_scores(frame.assign(y=frame.y + 100 * frame.n0), model="lightgbm")
    assert max(scores, key=scores.get) == "n0"
