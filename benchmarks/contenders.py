"""The selectors under comparison, each configured as its documentation recommends.

A builder performs the imports and returns the function to time, from (X, y) to selected labels.
"""

from collections.abc import Callable, Iterable
from functools import partial

import pandas as pd

type SelectFunction = Callable[[pd.DataFrame, pd.Series], Iterable[str]]
type SelectorBuilder = Callable[[bool, int], SelectFunction]  # of (is_classification, seed)


def build_nbboruta(is_classification: bool, seed: int, **options: object) -> SelectFunction:
    import nbboruta

    # A warm-up run triggers the lazy imports, so that they are untimed like those of the peers.
    rows = pd.RangeIndex(60)
    nbboruta.select(pd.DataFrame({"x": rows % 7, "y": rows % 2}), "y", progress="off")
    return lambda X, y: nbboruta.select(X, y, random_state=seed, progress="off", **options).selected


def build_f_test(is_classification: bool, seed: int) -> SelectFunction:
    from sklearn.feature_selection import SelectFwe, f_classif, f_regression

    return wrap_sklearn_selector(SelectFwe(f_classif if is_classification else f_regression))


def build_bankai(is_classification: bool, seed: int) -> SelectFunction:
    from bankai_boruta import BankaiBoruta

    if not is_classification:
        raise NotImplementedError("classification only")
    return wrap_sklearn_selector(BankaiBoruta(random_state=seed))


def build_boruta_py(is_classification: bool, seed: int, *, use_lightgbm: bool) -> SelectFunction:
    from boruta import BorutaPy

    if use_lightgbm:  # BorutaPy derives the number of trees from max_depth, so it must be set
        model = _build_lightgbm(is_classification).set_params(max_depth=5)
    else:
        model = _build_forest(is_classification)
    return wrap_array_selector(BorutaPy(model, n_estimators="auto", random_state=seed))


def build_greedy_boruta(is_classification: bool, seed: int) -> SelectFunction:
    from greedyboruta import GreedyBorutaPy

    model = _build_forest(is_classification)
    return wrap_array_selector(GreedyBorutaPy(model, n_estimators="auto", random_state=seed))


def build_boruta_fru(is_classification: bool, seed: int) -> SelectFunction:
    from boruta_fru import Boruta

    def select_features(X: pd.DataFrame, y: pd.Series) -> list[str]:
        target = y.astype(str).astype("category") if is_classification else y * 1.0
        selector = Boruta(seed=seed)
        selector.fit(X.astype(float), target)
        return list(X.columns[selector.final_decision() == "Confirmed"])

    return select_features


def build_boruta_shap(is_classification: bool, seed: int) -> SelectFunction:
    from BorutaShap import BorutaShap

    def select_features(X: pd.DataFrame, y: pd.Series) -> list[str]:
        model = _build_lightgbm(is_classification)
        selector = BorutaShap(model, importance_measure="shap", classification=is_classification)
        selector.fit(X=X, y=y, n_trials=100, random_state=seed, verbose=False)
        return selector.accepted

    return select_features


def build_powershap(is_classification: bool, seed: int) -> SelectFunction:
    from powershap import PowerShap

    return wrap_sklearn_selector(PowerShap(automatic=True, show_progress=False))


def wrap_sklearn_selector(selector) -> SelectFunction:
    return lambda X, y: X.columns[selector.fit(X, y).get_support()]


def wrap_array_selector(selector) -> SelectFunction:
    """Wrap a selector with BorutaPy's interface, which takes arrays and sets `support_`."""
    return lambda X, y: X.columns[selector.fit(X.to_numpy(), y.to_numpy()).support_]


def _build_forest(is_classification: bool):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest_type = RandomForestClassifier if is_classification else RandomForestRegressor
    return forest_type(max_depth=5, n_jobs=-1)


def _build_lightgbm(is_classification: bool):
    from lightgbm import LGBMClassifier, LGBMRegressor

    booster_type = LGBMClassifier if is_classification else LGBMRegressor
    return booster_type(verbose=-1)


NBBORUTA_VARIANTS: dict[str, SelectorBuilder] = {
    "nbboruta": build_nbboruta,
    "nbboruta-shap": partial(build_nbboruta, importance="shap"),
    "nbboruta-powershap": partial(build_nbboruta, method="powershap"),
}
PEERS: dict[str, SelectorBuilder] = {
    "f-test": build_f_test,
    "bankai-boruta": build_bankai,
    "BorutaPy-LightGBM": partial(build_boruta_py, use_lightgbm=True),
    "BorutaPy-forest": partial(build_boruta_py, use_lightgbm=False),
    "GreedyBoruta": build_greedy_boruta,
    "boruta-fru": build_boruta_fru,
    "borutashap-modern": build_boruta_shap,
    "powershap": build_powershap,
}
CONTENDERS = NBBORUTA_VARIANTS | PEERS
