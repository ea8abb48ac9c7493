"""The null sampler under `given`: permute the residuals (Freedman and Lane 1983).

A flexible fit on the given columns is removed from the target and from each null sample, so a
feature that only follows the given columns has no association with either.
"""

from collections.abc import Callable
from copy import copy
from itertools import combinations

import numpy as np
from scipy import sparse

from nbboruta.data.problem import Problem
from nbboruta.data.target import Target
from nbboruta.methods.null_samplers.basis_search import (
    build_variables,
    select_cell_terms,
    select_terms,
)
from nbboruta.methods.null_samplers.independent import NullSampler, PermutedValues
from nbboruta.stats.regression import (
    LeastSquaresProjection,
    build_indicator_basis,
    build_value_spline_basis,
)

_MIN_ROWS_PER_TERM = 8  # the fixed basis uses at most an eighth of the degrees of freedom
_MAX_TERMS = 600  # bounds the Gram matrix
_MAIN_EFFECT_FRACTION = 0.5  # of the terms; the rest are for pairwise products
_MIN_KNOTS, _MAX_KNOTS = 3, 50  # from a single bend to a resolution of about 2% of the rows
_PRODUCT_KNOTS = 5  # the product of two splines has the square of this many terms
_LINK_KNOTS = 10  # enough to follow a logistic or exponential link
_MAX_LINK_OUTPUTS = 2  # bounds the terms for a multiclass target
_MIN_LINK_GAIN = 0.2  # as a fraction of the variance that the basis explains of pure noise
_RIDGE = 1e-4  # in mean row weights; the splines are collinear, since each sums to 1


class CovariateModel:
    """A regression basis: splines of the given columns and their pairs, and selected terms."""

    def __init__(self, given: Problem) -> None:
        self._weights = np.ones(given.n_rows) if given.weights is None else given.weights
        self._given = given
        self.variables, self.variable_columns = build_variables(given)
        self._set_basis(_build_fixed_basis(given))

    def adapt_to_target(self, target: Target) -> Target:
        """Extend the basis with the terms that `target` needs, and return the residual target."""
        centered = target.to_matrix().T - target.values.mean()
        residuals = centered - self.compute_fitted_values(centered)
        self._extend_basis(select_cell_terms(residuals, self._given))
        self._add_selected_terms(centered)
        self._add_nonlinear_link(centered)
        residual_target = target.residualize_values(self.compute_fitted_values)
        # The residual's ranks and spread can depend on other terms than its mean does.
        self._add_selected_terms(np.hstack(list(residual_target.compute_components().values())))
        return residual_target

    def take_rows(self, rows: np.ndarray) -> CovariateModel:
        """Return the same basis, for fits to `rows` only. It cannot be extended."""
        subset = copy(self)
        subset._weights, subset.variables = self._weights[rows], self.variables[:, rows]
        subset._set_basis(self._basis[rows])
        return subset

    def compute_fitted_values(
        self, values: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the fit of (rows, outputs) `values`. `weights` multiply the row weights."""
        if weights is None:
            return self._projection.predict(values)
        return self._build_projection(self._weights * weights).predict(values)

    def compute_residuals(self, weighted_values: np.ndarray) -> np.ndarray:
        """Return the weighted residuals of (rows, ...) values that are already weighted."""
        flattened = weighted_values.reshape(len(weighted_values), -1)
        coefficients = self._projection.solve_coefficients(self._basis.T @ flattened)
        weighted_fit = self._weighted_basis @ coefficients.astype(np.float32, copy=False)
        return (flattened - weighted_fit).reshape(weighted_values.shape)

    def _add_selected_terms(self, values: np.ndarray) -> None:
        """Add the steps and products that explain (rows, outputs) `values` beyond the basis."""
        if terms := select_terms(values, self.variables, self.compute_fitted_values, self._weights):
            self._extend_basis([sparse.csr_array(np.column_stack(terms))])

    def _add_nonlinear_link(self, values: np.ndarray) -> None:
        """Add a spline of the fitted values, if the link is nonlinear, as for a probability.

        The fitted values contain some of the noise, so a spline that explains little would overfit.
        """
        linear_basis, fitted = self._basis, self.compute_fitted_values(values)
        linear_error = np.mean((values - fitted) ** 2)
        self._extend_basis(
            [build_value_spline_basis(index, _LINK_KNOTS) for index in fitted.T[:_MAX_LINK_OUTPUTS]]
        )
        spline_error = np.mean((values - self.compute_fitted_values(values)) ** 2)
        min_relative_gain = _MIN_LINK_GAIN * linear_basis.shape[1] / len(values)
        if spline_error > linear_error * (1 - min_relative_gain):
            self._set_basis(linear_basis)

    def _extend_basis(self, blocks: list[sparse.csr_array]) -> None:
        if blocks:
            self._set_basis(sparse.hstack([self._basis, *blocks], format="csr"))

    def _set_basis(self, basis: sparse.csr_array) -> None:
        self._basis = basis.astype(np.float32)
        self._projection = self._build_projection(self._weights)
        # A float32 copy keeps the (rows, outputs, permutations) residuals in float32.
        self._weighted_basis = self._projection.weighted_basis.astype(np.float32)

    def _build_projection(self, weights: np.ndarray) -> LeastSquaresProjection:
        return LeastSquaresProjection(self._basis, weights, ridge=_RIDGE * float(weights.mean()))


class FreedmanLaneSampler(NullSampler):
    """Regresses the given columns out of another sampler's observed values and null samples."""

    is_adjusted = True

    def __init__(
        self,
        values: np.ndarray,
        sampler_factory: Callable[[np.ndarray], NullSampler],
        covariate_model: CovariateModel,
    ) -> None:
        self.base_sampler, self._covariate_model = sampler_factory(values), covariate_model
        self.observed_values = covariate_model.compute_residuals(self.base_sampler.observed_values)
        self.cluster_ids = self.base_sampler.cluster_ids

    def sample_permutations(self, rng: np.random.Generator, count: int) -> PermutedValues:
        permuted = self.base_sampler.sample_permutations(rng, count)(slice(None))
        residuals = self._covariate_model.compute_residuals(permuted)
        # The permuted values were residuals already, so they lose degrees of freedom twice.
        self._match_observed_norms(residuals)
        return residuals.__getitem__

    def sample_sign_flips(self, rng: np.random.Generator, count: int) -> PermutedValues:
        if base_samples := self.base_sampler.sample_sign_flips(rng, count):
            samples = base_samples(slice(None))
        else:  # the target's variance may depend on the given columns
            shape = (len(self.observed_values), 1, count)
            signs = 2 * rng.integers(2, size=shape, dtype=np.int8) - 1
            samples = self.observed_values[:, :, None] * signs
        return self._covariate_model.compute_residuals(samples).__getitem__


def _build_fixed_basis(given: Problem) -> sparse.csr_array:
    """Return each column's main effect, and the pairwise products that fit in the term budget."""
    max_terms = min(given.n_rows / _MIN_ROWS_PER_TERM, _MAX_TERMS)
    max_knots = min(given.n_rows**0.5 / 2, _MAX_KNOTS)
    terms_per_column = max_terms * _MAIN_EFFECT_FRACTION / given.n_columns
    blocks = _build_column_bases(given, int(np.clip(terms_per_column, _MIN_KNOTS, max_knots)))
    remaining_terms = max_terms - sum(block.shape[1] for block in blocks)
    for left, right in combinations(_build_column_bases(given, _PRODUCT_KNOTS), 2):
        if left.shape[1] * right.shape[1] <= remaining_terms:
            blocks.append(_build_tensor_product(left, right))
            remaining_terms -= blocks[-1].shape[1]
    return sparse.hstack(blocks, format="csr")


def _build_column_bases(given: Problem, knot_count: int) -> list[sparse.csr_array]:
    """Return indicators for each categorical column, and a linear spline for each numeric one."""
    columns = given.stack_columns().astype(float)
    return [
        build_indicator_basis(np.unique(column, return_inverse=True)[1])
        if level_count
        else build_value_spline_basis(column, knot_count)
        for column, level_count in zip(columns, given.level_counts, strict=True)
    ]


def _build_tensor_product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Return the product of every term of `left` with every term of `right`."""
    repeated = sparse.kron(left, np.ones((1, right.shape[1])), format="csr")
    tiled = sparse.kron(np.ones((1, left.shape[1])), right, format="csr")
    return repeated.multiply(tiled)
