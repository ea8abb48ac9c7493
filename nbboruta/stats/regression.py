"""Least-squares regression on linear and linear-spline bases."""

import numpy as np
from scipy import linalg, sparse

# The ridge penalties only keep the Gram matrix of collinear terms invertible.
_FLOAT32_RIDGE = 1e-3  # above the rounding error of a float32 Gram matrix
_RELATIVE_RIDGE = 1e-5  # as a fraction of a term's sum of squares
_CONSTANT_TERM_RIDGE = 1e-11  # a centered constant has a sum of squares of 0

_LINK_KNOT_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)  # enough to follow a logistic or exponential link
_LINK_SAMPLE_ROWS = 10_000  # estimate the level of each knot to within 0.01
_MAX_RANK_KNOTS = 20  # bounds the dense basis
_MIN_ROWS_PER_KNOT = 25  # keeps most of a short table's degrees of freedom


class LeastSquaresProjection:
    """Weighted least squares on a fixed (rows, terms) basis, factorized once for many responses.

    The ridge penalty of a term is `ridge` plus `relative_ridge` times its sum of squares.
    """

    def __init__(
        self,
        basis: np.ndarray | sparse.csr_array,
        weights: np.ndarray | None = None,
        *,
        ridge: float,
        relative_ridge: float = 0.0,
    ) -> None:
        self.basis = self.weighted_basis = basis
        if weights is not None and isinstance(basis, np.ndarray):
            self.weighted_basis = basis * weights[:, None]
        elif weights is not None:
            self.weighted_basis = sparse.diags_array(weights) @ basis
        product = self.weighted_basis.T @ basis
        gram = (product if isinstance(product, np.ndarray) else product.toarray()).astype(float)
        gram += np.diag(ridge + relative_ridge * gram.diagonal())
        # Not Cholesky: rounding can leave a float32 Gram matrix slightly indefinite.
        self._factors, self._pivots = linalg.lu_factor(gram, check_finite=False)

    def solve_coefficients(self, moments: np.ndarray) -> np.ndarray:
        """Solve the normal equations for the right-hand side `moments`, in its dtype."""
        pivots = self._pivots.copy()  # `lu_solve` modifies them temporarily, and threads share them
        coefficients = linalg.lu_solve((self._factors, pivots), moments, check_finite=False)
        return coefficients.astype(moments.dtype, copy=False)

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the fitted values of a (rows,) or (rows, outputs) response."""
        return self.basis @ self.solve_coefficients(self.weighted_basis.T @ values)


def compute_residuals(
    values: np.ndarray, basis: np.ndarray, ridge: float = _FLOAT32_RIDGE
) -> np.ndarray:
    """Return `values` minus their fit on a (rows, terms) `basis`. No intercept is added."""
    return values - LeastSquaresProjection(basis, ridge=ridge).predict(values)


def predict_least_squares(
    values: np.ndarray, terms: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return the fit of (rows, outputs) `values` on (terms, rows) `terms` and an intercept."""
    dtype = terms.dtype
    intercept = np.average(values, axis=0, weights=weights)
    centered = terms - np.average(terms, axis=1, weights=weights, keepdims=True).astype(dtype)
    projection = LeastSquaresProjection(
        centered.T,
        None if weights is None else (weights / weights.mean()).astype(dtype),
        ridge=_CONSTANT_TERM_RIDGE,
        relative_ridge=_RELATIVE_RIDGE,
    )
    return (projection.predict((values - intercept).astype(dtype)) + intercept).astype(dtype)


def compute_single_index_residuals(
    values: np.ndarray, terms: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return the residuals of a single-index model: a linear spline of the least-squares fit.

    `values` has shape (rows, outputs) and `terms` (terms, rows).
    """
    fitted = predict_least_squares(values, terms, weights)
    for output, linear_index in enumerate(fitted.T):
        sample = linear_index[:: len(linear_index) // _LINK_SAMPLE_ROWS + 1]
        knots = np.quantile(sample, _LINK_KNOT_LEVELS).astype(np.float32)
        # The hinge form is dense and extrapolates linearly, so it needs no boundary knots.
        hinges = np.vstack([linear_index, np.maximum(linear_index - knots[:, None], 0)])
        fitted[:, [output]] = predict_least_squares(values[:, [output]], hinges, weights)
    return values - fitted


def build_indicator_basis(codes: np.ndarray) -> sparse.csr_array:
    """Return the (rows, levels) one-hot encoding of non-negative integer `codes`."""
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def build_value_spline_basis(column: np.ndarray, knot_count: int) -> sparse.csr_array:
    """Return a (rows, terms) linear spline of the values, which fits a linear effect exactly.

    Knots are at Chebyshev-spaced quantiles, so denser in the tails. NaN has its own term. A column
    with at most `knot_count` distinct values gets indicators.
    """
    finite_values = column[np.isfinite(column)]
    if len(np.unique(finite_values)) <= knot_count:
        return build_indicator_basis(np.unique(column, return_inverse=True)[1])
    levels = (1 - np.cos(np.linspace(0, np.pi, knot_count))) / 2
    knots = np.unique(np.quantile(finite_values, levels, method="nearest"))
    positions = np.interp(column, knots, np.arange(len(knots)))
    is_missing = np.isnan(column)
    term_count = len(knots) + int(is_missing.any())
    return _build_hat_basis(np.where(is_missing, len(knots), positions), term_count)


def build_spline_basis(column: np.ndarray, max_knots: int = _MAX_RANK_KNOTS) -> np.ndarray:
    """Return a dense (rows, terms) linear spline of the ranks, which is robust to outliers.

    The mode and NaN have their own terms. A column with at most `max_knots` distinct values gets
    indicators.
    """
    distinct, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(distinct) <= max_knots:
        return np.eye(len(distinct), dtype=np.float32).take(codes, axis=0)
    knot_count = max(min(max_knots, _MAX_RANK_KNOTS, len(column) // _MIN_ROWS_PER_KNOT), 2)
    midranks = (np.cumsum(counts) - counts / 2) / len(column)
    hats = _build_hat_basis(midranks * (knot_count - 1), knot_count)
    basis = np.column_stack([hats.toarray(), counts == counts.max(), np.isnan(distinct)])
    return basis.astype(np.float32).take(codes, axis=0)


def _build_hat_basis(positions: np.ndarray, knot_count: int) -> sparse.csr_array:
    """Return the degree-1 B-splines with knots 0, 1, 2... at `positions`, as (rows, knots)."""
    lower_knots, fractions = positions.astype(int), positions % 1
    upper_knots = lower_knots + (fractions > 0)
    heights = np.column_stack([1 - fractions, fractions]).ravel()
    columns = np.column_stack([lower_knots, upper_knots]).ravel()
    row_offsets = np.arange(0, len(heights) + 1, 2)
    return sparse.csr_array((heights, columns, row_offsets), shape=(len(positions), knot_count))
