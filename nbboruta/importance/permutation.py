"""Permutation importance on held-out rows (Breiman, 2001)."""

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.models.design_matrix import Matrix, take_permuted_rows
from nbboruta.models.fitting import FittedModel
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled

_MAX_TEST_ROWS = 1000  # bounds the prediction cost per feature
_MAX_CELLS_PER_PREDICTION = 2**22  # 32 MB of float64


def compute_permutation_importance(
    fitted: FittedModel,
    test: Problem,
    used_features: np.ndarray,
    rng: np.random.Generator,
    stop: CancellationToken | None,
) -> np.ndarray:
    """Return the increase in loss, possibly negative, when each feature is permuted.

    The loss is the squared error (the Brier score for classes), or the negated score of a target
    with a rank metric. Features outside `used_features` cannot affect a prediction and score 0.
    """
    test = test.take_rows(rng.permutation(test.n_rows)[:_MAX_TEST_ROWS])
    row_count = test.n_rows
    X = fitted.inputs.transform(test)
    y_true = fitted.encode_target(test)[:, None]
    if fitted.class_codes is not None:
        y_true = y_true == np.arange(len(fitted.class_codes))

    def compute_losses(stacked_copies: Matrix) -> np.ndarray:
        outputs = fitted.predict_outputs(stacked_copies).reshape(-1, *y_true.shape)
        if test.target.has_rank_metric:
            scores = [
                test.target.score_predictions(predictions, test.target, test.weights)
                for predictions in outputs[:, :, 0]
            ]
            return -np.array(scores)
        squared_errors = ((outputs - y_true) ** 2).sum(axis=2)
        return np.average(squared_errors, axis=1, weights=test.weights)

    baseline_loss = compute_losses(X)
    loss_increases = np.zeros(test.n_columns)
    for batch in iter_batches(used_features, X.size, _MAX_CELLS_PER_PREDICTION):
        raise_if_cancelled(stop)
        # One prediction covers the batch: a copy of X per feature, with that feature permuted.
        rows = np.tile(np.arange(row_count), len(batch))
        rows_by_column: dict[int, np.ndarray] = {}
        for copy_index, feature_index in enumerate(batch):
            start = copy_index * row_count
            permuted_rows = rows.copy()
            permuted_rows[start : start + row_count] = rng.permutation(row_count)
            columns = np.flatnonzero(fitted.inputs.feature_indices == feature_index)
            rows_by_column |= dict.fromkeys(columns.tolist(), permuted_rows)
        losses = compute_losses(take_permuted_rows(X, rows, rows_by_column))
        loss_increases[batch] = losses - baseline_loss
    return np.nan_to_num(loss_increases)
