"""The built-in tree ensembles, trained without the overhead of the scikit-learn wrappers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from nbboruta.data.target import Target
from nbboruta.models.lightgbm_parameters import (
    DETERMINISTIC_PARAMETERS,
    LightGBMParameters,
    lightgbm,
)
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled

# Computing bin edges costs more than assigning rows to bins, so the edges come from a sample.
_MIN_BIN_SAMPLE_ROWS = 256
_SAMPLE_ROWS_PER_BIN = 16
_EARLY_STOPPING_ROUNDS = 10  # an interaction takes several trees to lower the validation loss
_BAGGED_TREE_COUNT = 500  # the default of R's Boruta package

type TrainingCallback = Callable[[lightgbm.callback.CallbackEnv], None]


def train_booster(
    parameters: LightGBMParameters,
    dataset: lightgbm.Dataset,
    tree_count: int,
    stop: CancellationToken | None,
    validation: lightgbm.Dataset | None = None,
    callbacks: Sequence[TrainingCallback] = (),
) -> lightgbm.Booster:
    """Run a cancellable LightGBM training, which stops early if `validation` is given."""
    all_callbacks = [lambda _: raise_if_cancelled(stop), *callbacks]
    if validation is None:
        parameters = parameters | {"metric": "none"}
    else:
        all_callbacks.append(lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False))
    return lightgbm.train(
        parameters,
        dataset,
        tree_count,
        valid_sets=[] if validation is None else [validation],
        callbacks=all_callbacks,
        keep_training_booster=True,  # skips a serialization round trip
    )


class ValidationSet(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


@dataclass
class LightGBMModel:
    """LightGBM on a design matrix. Its scikit-learn wrapper would cost more than a small fit."""

    tree_count: int
    parameters: LightGBMParameters
    seed: int
    max_bin_count: int
    booster_: lightgbm.Booster = field(init=False, repr=False, compare=False)

    def fit_trees(
        self,
        X: np.ndarray,
        target: Target,
        weights: np.ndarray | None,
        stop: CancellationToken | None,
        validation: ValidationSet | None,
    ) -> None:
        labels, objective = target.drop_empty_classes().get_lightgbm_objective()
        parameters: LightGBMParameters = {
            **DETERMINISTIC_PARAMETERS,
            **objective,
            **self.parameters,
            "seed": self.seed,
            "max_bin": self.max_bin_count,
            "feature_pre_filter": False,
        }
        bin_reference = lightgbm.Dataset(self._sample_binning_rows(X), params=parameters)
        dataset = bin_reference.create_valid(X, labels, weights, params=parameters)
        validation_dataset = None
        if validation is not None:
            validation_dataset = dataset.create_valid(*validation, params=parameters)
        self.booster_ = train_booster(
            parameters, dataset, self.tree_count, stop, validation_dataset
        )

    def predict_outputs(self, X: np.ndarray) -> np.ndarray:
        """Return the standardized target, or probabilities (of class 1 only, if binary)."""
        return np.asarray(self.booster_.predict(X))

    def _sample_binning_rows(self, X: np.ndarray) -> np.ndarray:
        sample_size = max(_MIN_BIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * self.max_bin_count)
        rows = np.random.default_rng(self.seed).permutation(len(X))[:sample_size]
        # Without the minima and maxima, a rare indicator could be constant in the sample.
        return np.vstack([X[rows], X.min(axis=0), X.max(axis=0)])


class LightGBMRegressionModel(LightGBMModel):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_outputs(X)


class LightGBMClassificationModel(LightGBMModel):
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probabilities = self.predict_outputs(X)
        if probabilities.ndim == 1:
            return np.column_stack([1 - probabilities, probabilities])
        return probabilities

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


class TreeStructure(Protocol):
    """The `tree_` attribute of a fitted scikit-learn tree. Arrays are indexed by node."""

    node_count: int
    children_left: np.ndarray  # negative at a leaf
    children_right: np.ndarray
    feature: np.ndarray  # negative at a leaf
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    value: np.ndarray

    def apply(self, X: np.ndarray, /) -> np.ndarray: ...


@dataclass
class BaggedForest:
    """Unpruned trees on bootstrap samples (Breiman, 2001), as in R's Boruta package.

    One estimator is refitted for every tree: scikit-learn's forest takes longer to clone and seed
    a small tree than to grow it.
    """

    base_tree: DecisionTreeClassifier | DecisionTreeRegressor
    seed: int
    trees: list[TreeStructure] = field(default_factory=list)
    out_of_bag_rows: list[np.ndarray] = field(default_factory=list)  # by tree

    def fit_trees(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        stop: CancellationToken | None,
    ) -> None:
        X = np.asfortranarray(X, np.float32)
        row_count = len(y)
        rng = np.random.default_rng(self.seed)
        self.base_tree.set_params(random_state=np.random.RandomState(self.seed))
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for _ in range(_BAGGED_TREE_COUNT):
                raise_if_cancelled(stop)
                bootstrap_rows = rng.integers(row_count, size=row_count)
                bootstrap_counts = np.bincount(bootstrap_rows, minlength=row_count)
                sample_weight = bootstrap_counts * (1.0 if weights is None else weights)
                tree = self.base_tree.fit(X, y, sample_weight, check_input=False)
                self.trees.append(tree.tree_)
                self.out_of_bag_rows.append(np.flatnonzero(bootstrap_counts == 0))
