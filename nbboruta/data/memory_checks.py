"""Check that fitting a model to a `Problem` fits in the available memory."""

import numpy as np
from sklearn import ensemble

from nbboruta.data.problem import Problem
from nbboruta.runtime.limits import check_available_memory, get_free_bytes

type _Forest = (
    ensemble.RandomForestClassifier
    | ensemble.RandomForestRegressor
    | ensemble.ExtraTreesClassifier
    | ensemble.ExtraTreesRegressor
)

_FOREST_TYPES = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
# A column's copy, its design matrix and the model's own copy, in two concurrent fits.
_BYTES_PER_CELL = 48
_BYTES_PER_NODE = 64  # in a scikit-learn tree, excluding its values
_BYTES_PER_NODE_VALUE = 8
_NODES_PER_LEAF = 2
_UNLIMITED_DEPTH = 60  # 2**60 leaves exceed any row count
_PILOT_TREE_ROWS = 3000  # enough to estimate the leaves per row, and quick to fit
_MAX_FEATURE_MAGNITUDE = 1e30  # trees convert their input to float32


def check_fit_memory(problem: Problem, operation: str, copy_count: int = 1) -> None:
    cell_count = copy_count * problem.n_rows * problem.n_columns
    check_available_memory(estimate_fit_bytes(cell_count), operation)


def estimate_fit_bytes(cell_count: int) -> int:
    return cell_count * _BYTES_PER_CELL


def check_forest_memory(problem: Problem, model: object) -> None:
    """Check the size of a scikit-learn forest, which at full depth far exceeds that of its data."""
    while steps := getattr(model, "steps", None):
        _, model = steps[-1]
    if not isinstance(model, _FOREST_TYPES) or not problem.has_target:
        return
    max_samples = model.max_samples or 1.0
    rows_per_tree = problem.n_rows * max_samples if isinstance(max_samples, float) else max_samples
    min_leaf_size = model.min_samples_leaf  # a fraction of the rows if below 1
    leaf_count = min(
        1 / min_leaf_size if min_leaf_size < 1 else rows_per_tree / min_leaf_size,
        model.max_leaf_nodes or rows_per_tree,
        2 ** min(model.max_depth or _UNLIMITED_DEPTH, _UNLIMITED_DEPTH),
    )
    bytes_per_node = _BYTES_PER_NODE + _BYTES_PER_NODE_VALUE * max(problem.target.n_classes, 1)
    bytes_per_leaf = _NODES_PER_LEAF * model.n_estimators * bytes_per_node
    if leaf_count * bytes_per_leaf <= get_free_bytes():
        return
    # That is an upper bound, because pure nodes are not split.
    leaf_count = min(leaf_count, _estimate_leaves_per_row(problem, model) * rows_per_tree)
    remedy = "Give it a max_depth or a larger min_samples_leaf, or use a sample of the rows."
    check_available_memory(leaf_count * bytes_per_leaf, "This forest", remedy)


def _estimate_leaves_per_row(problem: Problem, model: _Forest) -> float:
    """Fit one fully grown tree to a sample of the rows."""
    sample = problem.subsample_rows(_PILOT_TREE_ROWS)
    X = sample.stack_columns().T.clip(-_MAX_FEATURE_MAGNITUDE, _MAX_FEATURE_MAGNITUDE)
    forest_type = next(base for base in _FOREST_TYPES if isinstance(model, base))
    forest = forest_type(1, bootstrap=model.bootstrap, max_features="sqrt", random_state=0)
    forest.fit(np.nan_to_num(X), sample.y)
    return forest[0].get_n_leaves() / sample.n_rows
