"""LightGBM hyperparameters for each use, scaled to the size of the problem."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from nbboruta.data.problem import Problem

try:
    import lightgbm
except OSError as error:
    raise ImportError(
        "LightGBM cannot load without OpenMP. Install it with `brew install libomp` on macOS, "
        "or `apt-get install libgomp1` on Debian and Ubuntu."
    ) from error

type LightGBMParameters = dict[str, object]

# These make the trees independent of the thread count.
DETERMINISTIC_PARAMETERS = MappingProxyType(
    {"deterministic": True, "force_col_wise": True, "verbose": -1}
)
SEED_MODULUS = 2**31  # seeds must fit a signed 32-bit integer
FOREST_TREE_COUNT = 150  # enough for stable importances when averaged over rounds
FOREST_MAX_DEPTH = 7  # deeper trees spend most of their splits on noise

_MIN_ROUND_COUNT = 10  # with fewer boosting rounds, many features are never sampled
_ROWS_PER_MIN_LEAF_ROW = 20  # the minimum leaf size is 5% of the rows, so small tables can split
_COARSE_BIN_COUNT = 15  # enough to rank features, and the fastest to train
_ROWS_PER_IMPORTANCE_LEAF = 25  # gain from smaller leaves is mostly sampling error
_IMPORTANCE_LEAF_RANGE = (3, 48)  # 3 leaves are the fewest that represent an interaction
_IMPORTANCE_MAX_DEPTH = 8  # the cost of TreeSHAP is quadratic in the depth

# Prediction is lighter than LightGBM's defaults, since a search fits it many times.
_PREDICTION_ROUND_COUNT = 60
_PREDICTION_LEARNING_RATE = 0.15
_PREDICTION_ROWS_PER_LEAF = 64
_PREDICTION_LEAF_RANGE = (6, 20)
_PREDICTION_MAX_LEAF_SIZE = 20
_PREDICTION_BIN_COUNT = 63

# Boruta underfits like a forest. Longer boosting would overfit the best shadows, while correlated
# real features divide their gain.
_BORUTA_LEARNING_RATE = 0.04
_BORUTA_MIN_ROUND_COUNT = 20
_BORUTA_TREES_PER_FEATURE_PAIR = 2.5  # expected trees that sample both features of an interaction
_BORUTA_ROWS_PER_SAMPLED_FEATURE = 5
# A low fraction separates correlated features; a high one keeps interacting features together.
_BORUTA_FEATURE_FRACTION_RANGE = (0.25, 0.5)
_BORUTA_LEAF_SIZE_DIVISOR = 8  # small leaves let a rare level or class gain
_BORUTA_MAX_LEAF_SIZE = 10

# PowerShap uses few trees with `extra_trees=True`: optimal thresholds would select the same
# spuriously correlated feature in every round.
_POWERSHAP_LEARNING_RATE = 0.15
_POWERSHAP_BASE_ROUND_COUNT = 15
_POWERSHAP_FEATURES_PER_EXTRA_ROUND = 4
_POWERSHAP_MAX_EXTRA_ROUNDS = 50
_POWERSHAP_ROWS_PER_SAMPLED_FEATURE = 4
_POWERSHAP_FEATURE_FRACTION_RANGE = (0.02, 0.7)
_POWERSHAP_LEAF_SIZE_DIVISOR = 4
_POWERSHAP_MAX_LEAF_SIZE = 20
# With groups, the features that identify a group would take every split, so there are many slow
# trees with few features each.
_GROUPED_LEARNING_RATE = 0.035
_GROUPED_BASE_ROUND_COUNT = 60
_GROUPED_FEATURES_PER_EXTRA_ROUND = 2
_GROUPED_MAX_EXTRA_ROUNDS = 240
_GROUPED_FEATURES_PER_TREE = 3
_GROUPED_FEATURE_FRACTION_RANGE = (0.15, 0.7)
_GROUPED_MAX_LEAF_SIZE = 5
_GROUPED_BIN_COUNT = 31

# LightGBM's cost grows with the features that a tree may use, so each tree of the forest samples
# only this multiple of the features that a split needs.
_FOREST_FEATURE_POOL_RATIO = 2.5
_FOREST_LEAF_SIZE_DIVISOR = 5  # a forest's leaves are small
_FOREST_MAX_LEAF_SIZE = 10
_BOOTSTRAP_FRACTION = 0.632  # 1 - 1/e, the expected fraction of rows in a bootstrap sample


@dataclass(frozen=True)
class LightGBMConfiguration:
    tree_count: int
    parameters: LightGBMParameters
    max_bin_count: int = _COARSE_BIN_COUNT


def create_lightgbm_estimator(
    is_classification: bool, **parameters: object
) -> lightgbm.LGBMClassifier | lightgbm.LGBMRegressor:
    estimator = lightgbm.LGBMClassifier() if is_classification else lightgbm.LGBMRegressor()
    estimator.set_params(importance_type="gain", **{**DETERMINISTIC_PARAMETERS, **parameters})
    return estimator


def configure_for_prediction(problem: Problem) -> LightGBMConfiguration:
    leaf_count = np.clip(problem.n_rows // _PREDICTION_ROWS_PER_LEAF, *_PREDICTION_LEAF_RANGE)
    parameters = _build_leaf_parameters(problem.n_rows, _PREDICTION_MAX_LEAF_SIZE) | {
        "learning_rate": _PREDICTION_LEARNING_RATE,
        "num_leaves": int(leaf_count),
        # Without feature sampling, row-wise histograms are faster, especially with categories.
        "force_col_wise": False,
        "force_row_wise": True,
    }
    return LightGBMConfiguration(_PREDICTION_ROUND_COUNT, parameters, _PREDICTION_BIN_COUNT)


def configure_for_boruta(problem: Problem) -> LightGBMConfiguration:
    """Return a weak ensemble in which every relevant feature gains, not only the best ones."""
    row_count, column_count = problem.n_rows, problem.n_columns
    supported_fraction = row_count / _BORUTA_ROWS_PER_SAMPLED_FEATURE / column_count
    feature_fraction = float(np.clip(supported_fraction, *_BORUTA_FEATURE_FRACTION_RANGE))
    round_count = max(_BORUTA_MIN_ROUND_COUNT, _BORUTA_TREES_PER_FEATURE_PAIR / feature_fraction**2)
    # With more columns than rows, deep splits are decided by sampling error.
    width_factor = min(1, np.sqrt(row_count / column_count))
    leaf_count = row_count // _ROWS_PER_IMPORTANCE_LEAF * width_factor
    leaf_parameters = _build_leaf_parameters(
        row_count // _BORUTA_LEAF_SIZE_DIVISOR, _BORUTA_MAX_LEAF_SIZE
    )
    parameters = leaf_parameters | {
        "learning_rate": _BORUTA_LEARNING_RATE,
        "colsample_bytree": feature_fraction,
        "num_leaves": int(np.clip(leaf_count, *_IMPORTANCE_LEAF_RANGE)),
        "max_depth": _IMPORTANCE_MAX_DEPTH,
    }
    return LightGBMConfiguration(_scale_round_count(round_count, problem), parameters)


def configure_for_powershap(problem: Problem) -> LightGBMConfiguration:
    if problem.groups is not None:
        return _configure_for_grouped_powershap(problem)
    extra_rounds = problem.n_columns / _POWERSHAP_FEATURES_PER_EXTRA_ROUND
    round_count = _POWERSHAP_BASE_ROUND_COUNT + min(extra_rounds, _POWERSHAP_MAX_EXTRA_ROUNDS)
    parameters = {
        **_build_leaf_parameters(
            problem.n_rows // _POWERSHAP_LEAF_SIZE_DIVISOR, _POWERSHAP_MAX_LEAF_SIZE
        ),
        **_build_powershap_tree_parameters(problem, _POWERSHAP_FEATURE_FRACTION_RANGE[1]),
        "learning_rate": _POWERSHAP_LEARNING_RATE,
        "max_depth": _IMPORTANCE_MAX_DEPTH,
        "extra_trees": True,
    }
    return LightGBMConfiguration(_scale_round_count(round_count, problem), parameters)


def configure_random_forest(problem: Problem) -> LightGBMConfiguration:
    """Return a random forest in which each split samples sqrt(n_columns) features."""
    split_fraction = problem.n_columns**-0.5
    tree_fraction = min(_FOREST_FEATURE_POOL_RATIO * split_fraction, 1.0)
    leaf_parameters = _build_leaf_parameters(
        problem.n_rows // _FOREST_LEAF_SIZE_DIVISOR, _FOREST_MAX_LEAF_SIZE
    )
    parameters = leaf_parameters | {
        "boosting_type": "rf",
        "max_depth": FOREST_MAX_DEPTH,
        "num_leaves": 2**FOREST_MAX_DEPTH,
        "subsample": _BOOTSTRAP_FRACTION,
        "subsample_freq": 1,
        "colsample_bytree": tree_fraction,
        "feature_fraction_bynode": split_fraction / tree_fraction,
        "max_delta_step": 0,
    }
    return LightGBMConfiguration(_scale_round_count(FOREST_TREE_COUNT, problem), parameters)


CONFIGURERS_BY_METHOD = MappingProxyType(
    {
        "boruta": configure_for_boruta,
        "tree-importance": configure_for_boruta,
        "powershap": configure_for_powershap,
    }
)


def compute_min_leaf_size(row_count: int, max_leaf_size: int) -> int:
    """Return `min_data_in_leaf`: proportional to `row_count`, within 1..`max_leaf_size`."""
    return int(np.clip(row_count // _ROWS_PER_MIN_LEAF_ROW, 1, max_leaf_size))


def _configure_for_grouped_powershap(problem: Problem) -> LightGBMConfiguration:
    extra_rounds = problem.n_columns / _GROUPED_FEATURES_PER_EXTRA_ROUND
    round_count = _GROUPED_BASE_ROUND_COUNT + min(extra_rounds, _GROUPED_MAX_EXTRA_ROUNDS)
    max_feature_fraction = float(
        np.clip(_GROUPED_FEATURES_PER_TREE / problem.n_columns, *_GROUPED_FEATURE_FRACTION_RANGE)
    )
    parameters = {
        **_build_leaf_parameters(problem.n_rows, _GROUPED_MAX_LEAF_SIZE),
        **_build_powershap_tree_parameters(problem, max_feature_fraction),
        "learning_rate": _GROUPED_LEARNING_RATE,
    }
    return LightGBMConfiguration(
        _scale_round_count(round_count, problem), parameters, _GROUPED_BIN_COUNT
    )


def _build_powershap_tree_parameters(
    problem: Problem, max_feature_fraction: float
) -> LightGBMParameters:
    leaf_count = np.clip(problem.n_rows // _ROWS_PER_IMPORTANCE_LEAF, *_IMPORTANCE_LEAF_RANGE)
    supported_fraction = problem.n_rows / _POWERSHAP_ROWS_PER_SAMPLED_FEATURE / problem.n_columns
    min_feature_fraction = _POWERSHAP_FEATURE_FRACTION_RANGE[0]
    feature_fraction = np.clip(supported_fraction, min_feature_fraction, max_feature_fraction)
    return {"num_leaves": int(leaf_count), "colsample_bytree": float(feature_fraction)}


def _build_leaf_parameters(row_count: int, max_leaf_size: int) -> LightGBMParameters:
    return {
        "min_child_samples": compute_min_leaf_size(row_count, max_leaf_size),
        "min_data_in_bin": 1,
        "enable_bundle": False,
    }


def _scale_round_count(round_count: float, problem: Problem) -> int:
    """Reduce the rounds of a multiclass model, which grows one tree per class in each round."""
    class_count = max(problem.target.n_classes, 2)
    return int(max(round_count * 2 / class_count, _MIN_ROUND_COUNT))
