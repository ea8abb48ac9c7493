"""Out-of-bag permutation importance as a z-score (Breiman, 2001), as in R's Boruta package."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbboruta.errors import InputError
from nbboruta.importance.native import convert_to_dense_array
from nbboruta.models.built_in_models import BaggedForest, TreeStructure
from nbboruta.models.fitting import FittedModel
from nbboruta.models.introspection import has_categorical_splits
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled

# These bound the memory of one batch of trees.
_MAX_BATCH_ROWS = 2**16
_MAX_BATCH_CELLS = 2**26


def compute_out_of_bag_importance(
    fitted: FittedModel, rng: np.random.Generator, stop: CancellationToken | None
) -> np.ndarray:
    """Return each feature's mean loss increase over the trees, divided by its standard error."""
    forest = fitted.estimator
    trees, oob_rows = _get_trees_and_oob_rows(fitted)
    tree_indices = np.flatnonzero([len(rows) for rows in oob_rows])
    blocks = []
    if has_categorical_splits(forest):
        # The forest has no public method that returns the level codes which its trees expect.
        X = forest._validate_X_predict(fitted.inputs.matrix)
        for index in tree_indices:
            raise_if_cancelled(stop)
            blocks.append(_permute_and_predict(trees[index], X, oob_rows[index], fitted, rng))
    else:
        X = np.asfortranarray(convert_to_dense_array(fitted.inputs.matrix), np.float32)
        max_batch_rows = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // X.shape[1])
        for batch in iter_batches(tree_indices, len(X), max_batch_rows):
            raise_if_cancelled(stop)
            nodes = _NodeTable([trees[index] for index in batch], X, fitted.inputs.feature_indices)
            batch_rows = [oob_rows[index] for index in batch]
            blocks.append(_compute_loss_increases(nodes, batch_rows, fitted, rng))
    loss_increases = np.vstack(blocks)
    means = loss_increases.mean(axis=0)
    standard_errors = loss_increases.std(axis=0) / np.sqrt(len(loss_increases))
    return np.divide(means, standard_errors, out=np.zeros(len(means)), where=standard_errors > 0)


def _get_trees_and_oob_rows(fitted: FittedModel) -> tuple[list[TreeStructure], list[np.ndarray]]:
    forest, row_count = fitted.estimator, fitted.train_problem.n_rows
    if isinstance(forest, BaggedForest):
        return forest.trees, forest.out_of_bag_rows
    samples = getattr(forest, "estimators_samples_", None)
    if samples is None:  # a subclass with its own sampling, such as a balanced forest
        raise InputError(
            f'importance="oob" requires `estimators_samples_`, the rows of each tree, which '
            f'{type(forest).__name__} does not provide. Use importance="permutation".'
        )
    oob_rows = [np.flatnonzero(np.bincount(sample, minlength=row_count) == 0) for sample in samples]
    return [tree.tree_ for tree in forest.estimators_], oob_rows


def _permute_and_predict(
    tree: TreeStructure,
    X: np.ndarray,
    rows: np.ndarray,
    fitted: FittedModel,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return one tree's loss increase by feature. Slower than `_NodeTable`, but for any split."""
    X, y = X[rows], _get_tree_target(fitted)[rows]
    feature_indices = fitted.inputs.feature_indices
    weights = None if fitted.train_problem.weights is None else fitted.train_problem.weights[rows]

    def compute_loss() -> float:
        losses = _compute_losses(tree.value[:, 0], tree.apply(X), y, fitted)
        return float(np.average(losses, weights=weights))

    baseline_loss = compute_loss()
    permutation = rng.permutation(len(rows))
    loss_increases = np.zeros(fitted.inputs.n_features + 1)
    split_columns = tree.feature[tree.children_left >= 0]
    for feature_index in np.unique(feature_indices[split_columns]):
        columns = np.flatnonzero(feature_indices == feature_index)
        original = X[:, columns]
        X[:, columns] = original[permutation]
        loss_increases[feature_index] = compute_loss() - baseline_loss
        X[:, columns] = original
    return loss_increases[:-1]


def _get_tree_target(fitted: FittedModel) -> np.ndarray:
    """Return the training target on the scale of the trees' leaf values."""
    if fitted.class_codes is None and fitted.has_original_labels:
        return fitted.train_problem.y
    return fitted.encode_target(fitted.train_problem)


def _compute_losses(
    node_values: np.ndarray, leaves: np.ndarray, y: np.ndarray, fitted: FittedModel
) -> np.ndarray:
    """Return each row's squared error, or its 0-1 loss for classes."""
    if fitted.class_codes is None:
        return (node_values[leaves, 0] - y) ** 2
    return (node_values.argmax(axis=1)[leaves] != y).astype(float)


class _NodeTable:
    """The concatenated nodes of several trees, for a vectorized traversal of all of them."""

    def __init__(
        self, trees: Sequence[TreeStructure], X: np.ndarray, feature_indices: np.ndarray
    ) -> None:
        node_counts = np.array([tree.node_count for tree in trees])
        left_children = np.concatenate([tree.children_left for tree in trees])
        right_children = np.concatenate([tree.children_right for tree in trees])
        split_columns = np.concatenate([tree.feature for tree in trees]).clip(min=0)

        self.roots = np.cumsum(node_counts) - node_counts
        self.values = np.concatenate([tree.value for tree in trees])[:, 0]
        self.is_internal = left_children >= 0
        self.split_features = feature_indices[split_columns]

        self._cells = X.T.ravel()
        self._column_offsets = split_columns * len(X)
        self._thresholds = np.concatenate([tree.threshold for tree in trees])
        self._is_missing_right = None
        if np.isnan(X).any():
            missing_go_to_left = np.concatenate([tree.missing_go_to_left for tree in trees])
            self._is_missing_right = missing_go_to_left == 0
        tree_offsets = np.repeat(self.roots, node_counts)[:, None]
        self._children = (np.column_stack([left_children, right_children]) + tree_offsets).ravel()

    def get_children(self, nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the child of each of `nodes` that the corresponding row of X descends to."""
        values = self._cells[self._column_offsets[nodes] + rows]
        is_right = values > self._thresholds[nodes]
        if self._is_missing_right is not None:
            is_right |= np.isnan(values) & self._is_missing_right[nodes]
        return self._children[2 * nodes + is_right]


class _Divergences(NamedTuple):
    """Each (sample, feature) pair whose path changes when the feature is permuted.

    A sample is one out-of-bag row of one tree.
    """

    samples: np.ndarray
    features: np.ndarray
    nodes: np.ndarray  # the first node of the permuted path that is not on the original path


def _compute_loss_increases(
    nodes: _NodeTable, oob_rows: Sequence[np.ndarray], fitted: FittedModel, rng: np.random.Generator
) -> np.ndarray:
    """Return the mean loss increases, of shape (trees, features).

    Only the paths that a permutation changes are traversed again, from where they diverge.
    """
    tree_count = len(oob_rows)
    index_count = fitted.inputs.n_features + 1  # includes the index for "no feature"
    sample_trees = np.repeat(np.arange(tree_count), [len(rows) for rows in oob_rows])
    rows = np.concatenate(oob_rows)
    permuted_rows = rows[np.argsort(sample_trees + rng.random(len(rows)))]  # within each tree
    original_leaves, divergences = _find_divergences(
        nodes, nodes.roots[sample_trees], rows, permuted_rows, index_count
    )
    permuted_leaves = _find_permuted_leaves(nodes, divergences, rows, permuted_rows)

    samples = divergences.samples
    y = _get_tree_target(fitted)[rows[samples]]
    increases = _compute_losses(nodes.values, permuted_leaves, y, fitted)
    increases -= _compute_losses(nodes.values, original_leaves[samples], y, fitted)
    row_weights = fitted.train_problem.weights
    weights = np.ones(len(rows)) if row_weights is None else row_weights[rows]
    weights = weights / np.bincount(sample_trees, weights)[sample_trees]
    flat_indices = sample_trees[samples] * index_count + divergences.features
    totals = np.bincount(flat_indices, increases * weights[samples], tree_count * index_count)
    return totals.reshape(tree_count, index_count)[:, :-1]


def _find_divergences(
    nodes: _NodeTable,
    roots: np.ndarray,
    rows: np.ndarray,
    permuted_rows: np.ndarray,
    index_count: int,
) -> tuple[np.ndarray, _Divergences]:
    """Traverse the original paths, and return their leaves and the permuted paths' divergences."""
    current_nodes = roots.copy()
    has_diverged = np.zeros(len(rows) * index_count, dtype=bool)
    records = [np.empty((len(_Divergences._fields), 0), dtype=int)]
    active = np.flatnonzero(nodes.is_internal[current_nodes])
    while len(active):
        parents = current_nodes[active]
        children = nodes.get_children(parents, rows[active])
        permuted_children = nodes.get_children(parents, permuted_rows[active])
        features = nodes.split_features[parents]
        pairs = active * index_count + features
        new = np.flatnonzero((permuted_children != children) & ~has_diverged[pairs])
        has_diverged[pairs[new]] = True
        records.append(np.array([active[new], features[new], permuted_children[new]]))
        current_nodes[active] = children
        active = active[nodes.is_internal[children]]
    return current_nodes, _Divergences(*np.hstack(records))


def _find_permuted_leaves(
    nodes: _NodeTable, divergences: _Divergences, rows: np.ndarray, permuted_rows: np.ndarray
) -> np.ndarray:
    """Continue each diverged path to its leaf, with only its own feature permuted."""
    current_nodes = divergences.nodes.copy()
    active = np.flatnonzero(nodes.is_internal[current_nodes])
    while len(active):
        parents, samples = current_nodes[active], divergences.samples[active]
        is_permuted = nodes.split_features[parents] == divergences.features[active]
        source_rows = np.where(is_permuted, permuted_rows[samples], rows[samples])
        children = nodes.get_children(parents, source_rows)
        current_nodes[active] = children
        active = active[nodes.is_internal[children]]
    return current_nodes
