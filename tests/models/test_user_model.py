"""The user's model and scorer receive the original table, with column references intact."""

import importlib

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRanker
from sklearn import config_context, ensemble, metrics, preprocessing
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LogisticRegression, MultiTaskLasso
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import InputError, evaluate, select
from nbboruta.models.introspection import find_column_dependencies
from nbboruta.options.validation import resolve_options

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.all_cores]
FOLDS = KFold(2, shuffle=True, random_state=0)


def import_optional(name):
    pytest.importorskip(name.partition(".")[0])
    return importlib.import_module(name)


def make_lightgbm(**parameters):
    return LGBMClassifier(n_estimators=8, num_leaves=6, learning_rate=0.3, verbose=-1, **parameters)


def make_xgboost(**parameters):
    return import_optional("xgboost").XGBClassifier(n_estimators=8, max_depth=2, **parameters)


def make_catboost(**parameters):
    silent_parameters = {"verbose": 0, "allow_writing_files": False}
    return import_optional("catboost").CatBoostClassifier(
        10, 0.5, 2, **silent_parameters, **parameters
    )


def make_table():
    """The signal columns are not first and have opposite signs, so a misaligned parameter fails."""
    frame = make_signal_table(1, noise_count=2)
    return frame.assign(b=-frame.b)[["n0", "b", "n1", "a", "y"]]


def make_text_table():
    frame = make_table()
    return frame.assign(a=pd.cut(frame.a, [-9, -1, 0, 1, 9], labels=[*"wxyz"]).astype(str))


def compute_logistic_gradients(y, raw_scores):
    probabilities = 1 / (1 + np.exp(-raw_scores))
    return probabilities - y, probabilities * (1 - probabilities)


class NamedColumnClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classifier_ = LogisticRegression().fit(X[["a", "b", "n0"]], y)
        self.classes_ = self.classifier_.classes_
        return self

    def predict_proba(self, X):
        return self.classifier_.predict_proba(X[["a", "b", "n0"]])

    def predict(self, X):
        return self.classifier_.predict(X[["a", "b", "n0"]])


def make_one_hot_pipeline(final):
    encoder = make_column_transformer(
        (preprocessing.OneHotEncoder(), ["a"]), remainder="passthrough"
    )
    return make_pipeline(encoder, final)


CASES = {
    "monotone by position": (make_table, lambda: make_lightgbm(monotone_constraints=[0, -1, 0, 1])),
    "monotone by name": (make_table, lambda: make_xgboost(monotone_constraints={"a": 1, "b": -1})),
    "monotone as text": (make_table, lambda: make_xgboost(monotone_constraints="(0,-1,0,1)")),
    "column transformer": (make_text_table, lambda: make_one_hot_pipeline(LogisticRegression())),
    "named categories": (make_text_table, lambda: make_catboost(cat_features=["a"])),
    "custom class": (make_table, NamedColumnClassifier),
    "k best": (make_table, lambda: make_pipeline(SelectKBest(k=3), LogisticRegression())),
    "pandas output": (
        make_table,
        lambda: make_pipeline(preprocessing.StandardScaler(), make_xgboost()).set_output(
            transform="pandas"
        ),
    ),
    "sampler": (
        make_table,
        lambda: import_optional("imblearn.pipeline").make_pipeline(
            import_optional("imblearn.under_sampling").RandomUnderSampler(random_state=1),
            make_lightgbm(),
        ),
    ),
    "early stopping": (
        make_table,
        lambda: make_pipeline(preprocessing.MinMaxScaler(), make_xgboost(early_stopping_rounds=2)),
    ),
    "custom objective": (make_table, lambda: make_lightgbm(objective=compute_logistic_gradients)),
    "text for a linear model": (make_text_table, LogisticRegression),
}
OPTIONS_BY_METHOD = {
    "boruta": {"max_rounds": 6},
    "classic": {"rule": "classic", "importance": "permutation", "max_rounds": 10},
    "powershap": {"method": "powershap", "limit_automatic": 0},
    "forward": {"method": "forward", "k": 2, "cv": 2},
    "backward": {"method": "backward", "k": 2, "cv": 2},
    "rfe": {"method": "rfe", "k": 2, "cv": 2},
    "subset search": {"k": 2, "cv": 2, "max_rounds": 1},
}
ALL_METHOD_CASES = ("monotone by position", "column transformer")


def mark_case(case, *arguments):
    marks = [pytest.mark.optional_libraries] if case in ("named categories", "sampler") else []
    return pytest.param(case, *arguments, marks=marks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "method"),
    [
        mark_case(case, method)
        for case in CASES
        for method in OPTIONS_BY_METHOD
        if case in ALL_METHOD_CASES or method in ("boruta", "forward")
    ],
)
def test_method_selects_signal_with_user_model(case, method):
    make_frame, make_model = CASES[case]
    frame, model = make_frame(), make_model()
    selected = set(select(frame, "y", model=model, **OPTIONS_BY_METHOD[method]).selected)
    assert set(SIGNAL_COLUMNS) <= selected
    max_false_positives = 1 if method == "powershap" else 0
    assert len(selected) <= len(SIGNAL_COLUMNS) + max_false_positives


@pytest.mark.parametrize(
    "case", [*ALL_METHOD_CASES, "monotone as text", "custom class", mark_case("sampler")]
)
def test_evaluate_matches_cross_val_score(case):
    make_frame, make_model = CASES[case]
    frame, model = make_frame(), make_model()
    expected = cross_val_score(model, frame.drop(columns="y"), frame.y, cv=FOLDS, scoring="roc_auc")
    evaluation = evaluate(frame, "y", model=model, cv=FOLDS, method="f-test", k=2)
    assert evaluation.folds["all"].tolist() == pytest.approx(expected)


def test_lasso_penalty_applies_to_unscaled_data():
    frame = make_signal_table(task="regression").assign(
        y=lambda table: 50 * table.y + 300, a=lambda table: table.a / 20
    )
    expected = cross_val_score(Lasso(), frame.drop(columns="y"), frame.y, cv=FOLDS).mean()
    assert evaluate(frame, "y", model=Lasso(), cv=FOLDS).score_all == pytest.approx(expected)


@pytest.mark.parametrize("labels", [("fraud", "ok"), (1, 2)])
def test_class_weight_and_pos_label_use_original_labels(labels):
    frame = make_table().assign(
        y=lambda table: np.where((table.y == 1) & (table.n0 > 0.5), *labels)
    )
    model = LogisticRegression(class_weight={labels[0]: 5, labels[1]: 1})
    scoring = metrics.make_scorer(metrics.f1_score, pos_label=labels[0])
    expected = cross_val_score(model, frame.drop(columns="y"), frame.y, cv=FOLDS, scoring=scoring)
    options = {"cv": FOLDS, "scoring": "f1" if labels[0] == 1 else scoring, "method": "f-test"}
    assert evaluate(frame, "y", model=model, **options).score_all == pytest.approx(expected.mean())
    minority_score = evaluate(frame, "y", **options).score_all
    options["scoring"] = metrics.make_scorer(metrics.f1_score, pos_label=labels[1])
    assert minority_score < evaluate(frame, "y", **options).score_all - 0.05


@pytest.mark.parametrize(
    "model", ["lightgbm", LogisticRegression(), make_one_hot_pipeline(make_lightgbm())]
)
def test_scorer_receives_original_columns_and_labels(model):
    frame = make_text_table().assign(y=lambda table: table.y.map({0: "stay", 1: "leave"}))

    def score_row_subset(estimator, X, y):
        assert X.n0.equals(frame.n0[X.index])
        assert y.equals(frame.y[X.index])
        return np.mean(estimator.predict(X[X.n0 > 0]) == y[X.n0 > 0])

    result = select(frame, "y", method="forward", k=2, cv=2, model=model, scoring=score_row_subset)
    assert sorted(result.selected) == SIGNAL_COLUMNS


def capture_model_inputs(model, frame, target="y", **options):
    """Return the X and y of the first fit, and the text of the preprocessing diagnostics."""
    inputs = []

    def record_inputs(fitted, X, y):
        inputs.append((X, y))
        return np.zeros(X.shape[1])

    result = select(frame, target, model=model, importance=record_inputs, max_rounds=1, **options)
    messages = [item.message for item in result.diagnostics if item.code == "model_preprocessing"]
    return *inputs[0], " ".join(messages)


def test_supported_categories_and_missing_values_are_unchanged():
    frame = make_text_table().astype({"a": "category"}).set_axis(range(1000, 600, -1))
    frame = frame.assign(b=frame.b.mask(frame.n0 > 1) * 1e4, y=frame.y.map({0: "no", 1: "yes"}))
    X, y, message = capture_model_inputs(make_lightgbm(), frame)
    pd.testing.assert_frame_equal(X.iloc[:, :4], frame.iloc[:, :4])
    assert y.equals(frame.y)
    assert X.shadow_a.value_counts().to_dict() == frame.a.value_counts().to_dict()
    assert not X.shadow_a.equals(frame.a)
    assert message == ""


def test_preprocessing_is_minimal_and_reported():
    frame = make_text_table().assign(b=lambda table: table.b.mask(table.n0 > 1))
    X, _, message = capture_model_inputs(make_lightgbm(), frame)
    assert X.a.astype(str).tolist() == frame.a.tolist()
    assert X.b.equals(frame.b)
    assert "'a' as pandas categories." in message
    X, _, message = capture_model_inputs(LogisticRegression(), frame)
    assert X.b.equals(frame.b.fillna(frame.b.median()))
    assert X.n0.equals(frame.n0)
    assert "'a' as one-hot columns or target means; 'b' with missing" in message
    X, _, message = capture_model_inputs(make_one_hot_pipeline(LogisticRegression()), frame)
    assert list(X) == list(frame)[:4]
    assert X.a.tolist() == frame.a.tolist()


def test_declared_categorical_codes_are_encoded_for_linear_model():
    codes = np.arange(400) % 5
    frame = make_table().assign(
        a=codes, y=lambda table: (table.b + 2 * np.isin(codes, [1, 3]) > 1).astype(int)
    )
    assert "a" in select(frame, "y", model=LogisticRegression(), categorical=["a"]).confirmed


@pytest.mark.optional_libraries
def test_only_text_columns_are_imputed_for_catboost():
    frame = make_text_table().assign(
        a=lambda table: table.a.mask(table.n0 > 1), b=lambda table: table.b.mask(table.n1 > 1)
    )
    X, _, _ = capture_model_inputs(make_catboost(cat_features=["a"]), frame)
    assert X.a.tolist() == frame.a.fillna("(missing)").tolist()
    assert X.b.equals(frame.b)


@pytest.mark.parametrize("labels", [("no", "yes"), (2, 1)])
@pytest.mark.parametrize("method", ["boruta", "tree-importance"])
def test_validation_set_uses_training_label_encoding(labels, method):
    frame = make_table().assign(y=lambda table: np.take(labels, table.y))
    result = select(frame, "y", method=method, model=make_lightgbm(early_stopping_round=2))
    assert sorted(result.selected) == SIGNAL_COLUMNS
    assert "as a validation set" in " ".join(result.notes)


def test_target_encoding_stays_in_target_range_for_multinomial_naive_bayes():
    frame = make_signal_table(row_count=2000, noise_count=0)
    frame = frame.assign(a=[f"shop {row % 20}" for row in frame.index], b=frame.b.abs())
    frame["y"] = (frame.index % 20 < 10).astype(int)
    X, _, _ = capture_model_inputs(MultinomialNB(), frame, rows="independent")
    assert X.a.between(0, 1).all()
    assert X.a[frame.y == 1].min() > X.a[frame.y == 0].max()


def test_built_in_model_accepts_weights_with_importance_function():
    frame = make_table()
    X, _, _ = capture_model_inputs("lightgbm", frame, weights=1 + np.arange(400) % 3)
    assert X.a.equals(frame.a)


def test_array_input_is_passed_as_array():
    values = make_table().to_numpy()
    X, y, _ = capture_model_inputs(LogisticRegression(), values[:, :4], values[:, 4])
    assert np.array_equal(X[:, :4], values[:, :4])
    assert np.array_equal(y, values[:, 4])


@pytest.mark.parametrize("model", [make_lightgbm, make_xgboost, LogisticRegression])
def test_unsupported_column_labels_are_sanitized(model):
    frame = make_table().set_axis(["x:y", "b[0]<1", 7, "a, km", "y"], axis=1)
    frame["y"] = frame.y.map({0: "no", 1: "yes"})
    assert select(frame, "y", model=model()).confirmed == ["b[0]<1", "a, km"]


def test_substitution_confirms_unequal_and_equal_effects():
    frame = make_signal_table(row_count=600, noise_count=2, task="regression")
    model = ensemble.RandomForestRegressor(6, monotonic_cst=[1, 1, 0, 0])
    unequal_effects = frame.assign(y=10 * frame.a + frame.b)
    assert select(unequal_effects, "y", model=model).confirmed == SIGNAL_COLUMNS
    equal_effects = frame.assign(y=frame.iloc[:, :4].sum(axis=1))
    model.set_params(monotonic_cst=[1, 1, 1, 1])
    assert len(select(equal_effects, "y", model=model).confirmed) == 4


@pytest.mark.slow
def test_substitution_controls_false_positives():
    model = make_pipeline(make_column_transformer(("passthrough", slice(6))), LogisticRegression())
    false_positive_count = 0
    for seed in range(3):
        noise = make_signal_table(seed, row_count=100).drop(columns=SIGNAL_COLUMNS)
        false_positive_count += len(select(noise, "y", model=model, max_rounds=6).confirmed)
    assert false_positive_count <= 1  # P(Binomial(3, 0.05) > 1) = 0.007


@pytest.mark.parametrize(
    ("model", "expected_parameters"),
    [
        (ensemble.RandomForestClassifier(max_features=2, class_weight={0: 1, 1: 2}), []),
        (make_pipeline(preprocessing.RobustScaler(), SVC()), []),
        (GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=FOLDS), []),
        (GridSearchCV(make_lightgbm(), {"monotone_constraints": [[1, 0]]}), ["param_grid"]),
        (make_pipeline(PCA(2), SVC(gamma=0.1)), ["n_components", "gamma"]),
        (make_pipeline(preprocessing.FunctionTransformer(np.log1p), SVC()), []),
        (make_pipeline(preprocessing.FunctionTransformer(lambda X: X[["a"]]), SVC()), ["func"]),
        (
            ensemble.BaggingClassifier(make_lightgbm(categorical_feature="0")),
            ["categorical_feature"],
        ),
    ],
)
def test_column_dependent_parameters_are_detected(model, expected_parameters):
    assert find_column_dependencies(model, {"a", "b"}) == (expected_parameters, [])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"model": make_lightgbm(monotone_constraints=[1, 0])}, "Check 'monotone_constraints'"),
        ({"model": make_one_hot_pipeline(SVC()), "exclude": ["a"]}, "transformers names 'a'"),
        ({"model": LGBMRanker()}, "ranking model"),
        ({"model": KMeans()}, "does not predict a target"),
        ({"model": MultiTaskLasso()}, "several targets"),
        ({"model": SVC(kernel="precomputed")}, "precomputed"),
        ({"model": KNeighborsClassifier(), "weights": np.ones(400)}, "takes no weights"),
        ({"cv": [(range(300), range(300, 401))], "compact": True}, "cv cannot split"),
        ({"cv": PredefinedSplit([0, 1] * 100), "compact": True}, "the table has 400"),
    ],
)
def test_unsupported_model_or_cv_raises_input_error(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        select(make_table(), "y", **options)


def test_weights_reach_voting_estimators():
    voter = ensemble.VotingClassifier(
        [("lightgbm", make_lightgbm()), ("linear", LogisticRegression())]
    )
    frame = make_table().assign(y=lambda table: np.where(table.index % 2, table.y, table.n0 > 0))
    weights = np.where(frame.index % 2, 1, 1e-4)
    result = select(frame, "y", model=voter.set_params(voting="soft"), weights=weights)
    assert sorted(result.confirmed) == SIGNAL_COLUMNS


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(
            lambda: make_catboost(random_seed=3, thread_count=1),
            marks=pytest.mark.optional_libraries,
        ),
        lambda: make_xgboost(nthread=2, seed=3, subsample=0.5),
        lambda: make_pipeline(preprocessing.StandardScaler(), make_lightgbm(num_threads=2, seed=1)),
    ],
)
def test_history_is_independent_of_n_jobs(model):
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        serial = select(make_table(), "y", model=model(), n_jobs=1, max_rounds=2)
        parallel = select(make_table(), "y", model=model(), n_jobs=2, max_rounds=2)
    pd.testing.assert_frame_equal(serial.history, parallel.history)


def test_explicit_folds_index_original_rows():
    frame = make_signal_table(row_count=600).assign(t=range(600, 0, -1))
    frame.loc[:149, "y"] = np.nan
    frame.loc[450:, "y"] = 1 - frame.y
    splitter = PredefinedSplit(np.where(frame.index >= 450, 0, -1))
    masks = [(frame.index < 450, frame.index >= 450)]
    for cv in (splitter, list(splitter.split()), splitter.split(), masks):
        assert evaluate(frame, "y", cv=cv, time="t", method="f-test").score_all < 0.15


def test_n_jobs_follows_joblib_conventions():
    core_count = resolve_options({}).n_jobs
    resolved = [resolve_options({"n_jobs": n_jobs}).n_jobs for n_jobs in (None, -2, -999, 999)]
    assert resolved == [1, max(core_count - 1, 1), 1, core_count]
