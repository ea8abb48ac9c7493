"""LightGBM on columns that are binned once, for the many fits of a search or an evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, restrict_split
from nbboruta.models.built_in_models import TrainingCallback, train_booster
from nbboruta.models.lightgbm_parameters import (
    SEED_MODULUS,
    LightGBMParameters,
    compute_min_leaf_size,
    lightgbm,
)
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.thread_limits import LIGHTGBM_NUM_THREADS, limit_threads
from nbboruta.stats.binning import compute_sample_edges
from nbboruta.stats.fold_scores import average_defined_scores

_DEFAULT_BIN_COUNT = 63  # a quarter of LightGBM's default, for faster histograms
_EDGE_SAMPLE_ROWS = 2000  # about 30 rows per bin
_MISSING_CODE = 255  # the largest uint8
_FLOAT_BY_CODE = np.append(np.arange(_MISSING_CODE), np.nan).astype(np.float32)
_MAX_LEAF_SIZE = 20  # LightGBM's default `min_data_in_leaf`
# LightGBM rediscovers the codes from a sample of the rows, which is faster than from all.
_MIN_CODE_SAMPLE_ROWS = 1000
_CODE_SAMPLE_DIVISOR = 4
_HISTOGRAM_POOL_MEGABYTES = 64  # unbounded, the pool of a very wide table takes gigabytes
# A tree that explains a standardized target completely gains 1 per row; assume half of that.
_INITIAL_GAIN_PER_ROW = 0.5
_MAX_SEPARATE_CLASSES = 12  # one tree per class is more accurate, but its time is proportional
_SHARED_TREE_FACTOR = 2  # a shared tree fits one projection of the classes, so more are needed
_SHARED_LEARNING_RATE_FACTOR = 0.4  # a leaf has few rows of each class, so its values are noisy
_MIN_CODE_STD = 0.01  # avoids dividing by zero for a constant column
_PENALTY_DECAY = 0.25  # applied after a tree without gain, until a split is affordable


@dataclass(frozen=True)
class BoosterParameters:
    n_trees: int
    n_leaves: int
    learning_rate: float
    # Weights the classes equally, as ROC AUC does. Otherwise gain favors features that identify a
    # few rows of a minority class over features that are informative about most of its rows.
    has_balanced_weights: bool = False
    # The cost of a feature's first split, as a fraction of the last tree's mean split gain.
    # Without it, correlated features share the splits and each appears necessary.
    first_split_penalty: float = 0.0
    feature_fraction: float = 1.0  # of the features, sampled for each tree
    can_share_trees: bool = False  # whether many classes get one tree per iteration, not one each

    def has_shared_trees(self, class_count: int) -> bool:
        return self.can_share_trees and class_count > _MAX_SEPARATE_CLASSES


@dataclass(frozen=True, eq=False)
class BinnedBooster:
    """Each fit is single-threaded, so its trees do not depend on how many run in parallel."""

    problem: Problem
    codes: np.ndarray  # uint8, (columns, rows)
    seed: int

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        seed: int,
        stop: CancellationToken | None,
        bin_count: int = _DEFAULT_BIN_COUNT,
    ) -> BinnedBooster:
        codes = np.empty((problem.n_columns, problem.n_rows), dtype=np.uint8)
        sample_rows = np.random.default_rng(0).permutation(problem.n_rows)[:_EDGE_SAMPLE_ROWS]
        for column_index, column in enumerate(problem.columns):
            raise_if_cancelled(stop)
            values = column[problem.row_indices].astype(float, copy=False)
            if problem.level_counts[column_index]:
                # Levels are ordered by frequency, so this pools only the rarest.
                column_codes = np.minimum(values, _MISSING_CODE - 1)
            else:
                edges = compute_sample_edges(values, sample_rows, bin_count)
                column_codes = np.searchsorted(edges, values, side="right")
            codes[column_index] = np.where(np.isnan(values), _MISSING_CODE, column_codes)
        return cls(problem, codes, seed)

    def get_bins(self, rows: np.ndarray) -> np.ndarray:
        """Return the codes of `rows` as floats of shape (n_columns, n_rows), NaN if missing."""
        return _FLOAT_BY_CODE[self.codes[:, rows]]

    def fit_and_score(
        self,
        columns: Sequence[int],
        split: Split,
        parameters: BoosterParameters,
        stop: CancellationToken | None,
        fixed_count: int = 0,
    ) -> tuple[np.ndarray, float]:
        """Return each column's training gain, and the test score (NaN without test rows).

        The first `fixed_count` columns are exempt from `parameters.first_split_penalty`. Several
        targets get one booster each, and the mean of their scores.
        """
        if not self.problem.has_multiple_targets:
            return self._fit_single_target(columns, split, parameters, stop, fixed_count)
        total_gains, scores = np.zeros(len(columns)), []
        for problem, is_labeled in self.problem.iter_padded_targets():
            target_split = restrict_split(split, is_labeled)
            train_target = problem.target.take_rows(target_split[0])
            if train_target.is_constant:
                continue
            gains, score = replace(self, problem=problem)._fit_single_target(
                columns, target_split, parameters, stop, fixed_count
            )
            # Gain grows with the rows and the trees per iteration. Normalizing it to a sum of 1
            # instead would give the noise of an unpredictable target as much weight as a signal.
            class_count = train_target.n_classes
            has_class_trees = class_count > 2 and not parameters.has_shared_trees(class_count)
            tree_count = class_count if has_class_trees else 1
            total_gains += gains / (tree_count * len(train_target.values))
            scores.append(score)
        return total_gains, average_defined_scores(scores)

    def _fit_single_target(
        self,
        columns: Sequence[int],
        split: Split,
        parameters: BoosterParameters,
        stop: CancellationToken | None,
        fixed_count: int,
    ) -> tuple[np.ndarray, float]:
        train_rows, test_rows = split
        train = self.problem.take_rows(train_rows)
        column_indices = np.array(columns)
        train_codes = self.codes[column_indices].take(train_rows, axis=1)
        min_leaf_size = compute_min_leaf_size(train.n_rows, _MAX_LEAF_SIZE)
        # LightGBM spends time even on a column that is too sparse to split, but requires one.
        is_used = np.count_nonzero(train_codes, axis=1) >= min_leaf_size
        is_used[0] = True
        used_indices = column_indices[is_used]

        X_train = _FLOAT_BY_CODE[train_codes[is_used]].T
        X_test = _FLOAT_BY_CODE[self.codes[used_indices][:, test_rows]].T
        weights = _compute_training_weights(train, parameters.has_balanced_weights)
        labels, objective = train.target.get_lightgbm_objective()
        tree_count, shared_trees = parameters.n_trees, None
        callbacks: list[TrainingCallback] = []
        if parameters.has_shared_trees(train.target.n_classes):
            shared_trees = _SharedTrees(train, weights, X_train, X_test, parameters, self.seed)
            tree_count, objective = _SHARED_TREE_FACTOR * tree_count, {}
            callbacks.append(shared_trees.update_outputs)
        lightgbm_parameters = {
            **objective,
            **self._build_lightgbm_parameters(parameters, train.n_rows, min_leaf_size),
        }
        with limit_threads("openmp", 1):
            dataset = lightgbm.Dataset(
                X_train,
                labels,
                weight=weights,
                categorical_feature=np.flatnonzero(train.level_counts[used_indices]).tolist(),
                params=lightgbm_parameters,
            ).construct()
            if shared_trees:
                lightgbm_parameters["objective"] = shared_trees.create_objective()
            if parameters.first_split_penalty and _has_splittable_column(dataset):
                is_penalized = np.flatnonzero(is_used) >= fixed_count
                lightgbm_parameters["cegb_penalty_feature_coupled"] = is_penalized.astype(int)
                callbacks.append(_FirstSplitPenalty(parameters, train.n_rows))
            booster = train_booster(
                lightgbm_parameters, dataset, tree_count, stop, callbacks=callbacks
            )
            gains = np.zeros(len(columns))
            gains[is_used] = booster.feature_importance("gain")
            if not len(test_rows):
                return gains, np.nan
            outputs = shared_trees.test_outputs if shared_trees else booster.predict(X_test)
        test = self.problem.take_rows(test_rows)
        return gains, test.target.score_predictions(np.asarray(outputs), train.target, test.weights)

    def _build_lightgbm_parameters(
        self, parameters: BoosterParameters, row_count: int, min_leaf_size: int
    ) -> LightGBMParameters:
        code_sample_size = max(_MIN_CODE_SAMPLE_ROWS, row_count // _CODE_SAMPLE_DIVISOR)
        return {
            "learning_rate": parameters.learning_rate,
            "num_leaves": parameters.n_leaves,
            "feature_fraction": parameters.feature_fraction,
            "min_data_in_leaf": min_leaf_size,
            "min_data_per_group": min_leaf_size,
            "cat_smooth": min_leaf_size / 2,  # a level with fewer rows cannot be split off
            "min_data_in_bin": 1,
            "bin_construct_sample_cnt": code_sample_size,
            "enable_bundle": False,
            # Row-wise histograms are faster, but cost as much for a feature that is not sampled.
            "force_row_wise": parameters.feature_fraction == 1,
            "force_col_wise": parameters.feature_fraction < 1,
            "histogram_pool_size": _HISTOGRAM_POOL_MEGABYTES,
            "seed": self.seed % SEED_MODULUS,
            "num_threads": LIGHTGBM_NUM_THREADS,
            "verbose": -1,
        }


class _FirstSplitPenalty:
    """A LightGBM callback that scales the CEGB penalty (Peter et al., 2017) to the latest gain."""

    before_iteration = True  # read by `lightgbm.train`

    def __init__(self, parameters: BoosterParameters, row_count: int) -> None:
        self._parameters = parameters
        self._total_gain = 0.0
        self._tree_gain = _INITIAL_GAIN_PER_ROW * row_count

    def __call__(self, environment: lightgbm.callback.CallbackEnv) -> None:
        booster = environment.model
        assert isinstance(booster, lightgbm.Booster)
        if environment.iteration > 0:
            total_gain = (
                booster.feature_importance("gain").sum() / booster.num_model_per_iteration()
            )
            self._tree_gain = (total_gain - self._total_gain) or _PENALTY_DECAY * self._tree_gain
            self._total_gain = total_gain
        split_count = self._parameters.n_leaves - 1
        penalty = self._parameters.first_split_penalty * self._tree_gain / split_count
        booster.reset_parameter({"cegb_tradeoff": penalty})


class _SharedTrees:
    """Least-squares boosting of the class indicators, with trees that all classes share.

    LightGBM grows each tree on one random projection of the residuals. Each leaf then predicts the
    mean residual of every class.
    """

    def __init__(
        self,
        train: Problem,
        weights: np.ndarray | None,
        X_train: np.ndarray,
        X_test: np.ndarray,
        parameters: BoosterParameters,
        seed: int,
    ) -> None:
        class_count = train.target.n_classes
        self._weights = (np.ones(train.n_rows) if weights is None else weights).astype(np.float32)
        indicators = (train.y[:, None] == np.arange(class_count)).astype(np.float32)
        self._residuals = indicators - self._weights @ indicators / self._weights.sum()
        self._correlations = _compute_class_correlations(X_train, self._residuals)
        self._X = np.ascontiguousarray(np.vstack([X_train, X_test]))
        self._learning_rate = _SHARED_LEARNING_RATE_FACTOR * parameters.learning_rate
        self._rng = np.random.default_rng(seed)
        self._tree_count = 0
        self.test_outputs = np.zeros((len(X_test), class_count), dtype=np.float32)

    def create_objective(self) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
        """Return a plain function, since LightGBM would deep-copy a bound method's instance."""
        return lambda _predictions, _dataset: self._compute_gradients()

    def _compute_gradients(self) -> tuple[np.ndarray, np.ndarray]:
        # A uniformly random direction would be almost orthogonal to a signal of low rank, such as
        # that of ordinal classes. So half of it follows the classes' correlations with the columns.
        column_count, class_count = self._correlations.shape
        linear = self._rng.normal(size=column_count) @ self._correlations
        uniform = self._rng.normal(size=class_count)
        direction = linear / (np.linalg.norm(linear) or 1) + uniform / np.linalg.norm(uniform)
        projection = self._residuals @ direction.astype(np.float32)
        return -self._weights * projection / (projection.std() or 1), self._weights

    def update_outputs(self, environment: lightgbm.callback.CallbackEnv) -> None:
        """A LightGBM callback that fits the leaves of the latest tree, if one was added."""
        booster, row_count = environment.model, len(self._weights)
        assert isinstance(booster, lightgbm.Booster)
        if booster.current_iteration() == self._tree_count:
            return
        leaves = np.ravel(
            np.asarray(booster.predict(self._X, self._tree_count, num_iteration=1, pred_leaf=True))
        )
        self._tree_count += 1
        train_leaves, test_leaves = leaves[:row_count], leaves[row_count:]
        membership = sparse.csc_array((self._weights, train_leaves, np.arange(row_count + 1)))
        leaf_weights = np.maximum(membership.sum(axis=1), np.finfo(np.float32).tiny)
        values = self._learning_rate * (membership @ self._residuals) / leaf_weights[:, None]
        self._residuals -= values[train_leaves]
        self.test_outputs += values[test_leaves]


def _compute_class_correlations(X: np.ndarray, centered_indicators: np.ndarray) -> np.ndarray:
    """Return values of shape (n_columns, n_classes) that are proportional to the correlations."""
    filled = np.nan_to_num(X)
    return filled.T @ centered_indicators / np.maximum(filled.std(axis=0), _MIN_CODE_STD)[:, None]


def _compute_training_weights(train: Problem, is_balanced: bool) -> np.ndarray | None:
    """Return weights with mean 1, or None for equal weights."""
    weights = train.target.compute_balanced_weights(train.weights) if is_balanced else train.weights
    return None if weights is None else weights / weights.mean()


def _has_splittable_column(dataset: lightgbm.Dataset) -> bool:
    return any(dataset.feature_num_bin(index) for index in range(dataset.num_feature()))
