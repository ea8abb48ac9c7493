"""Confirm a suspect by the held-out error of a small LightGBM model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbboruta.data.splits import make_holdout_split
from nbboruta.data.target import RegressionTarget
from nbboruta.leakage.sample import LeakSample
from nbboruta.leakage.terms import ColumnTerm, Term, TermEvaluator
from nbboruta.models.binned_booster import BinnedBooster, BoosterParameters

_BIN_COUNT = 250  # a coarse bin would straddle the boundary of a rare class
_TEST_FRACTION = 1 / 3
_BOOSTER_PARAMETERS = BoosterParameters(n_trees=15, n_leaves=31, learning_rate=0.35)


class HoldoutScorer:
    def __init__(self, sample: LeakSample) -> None:
        self._sample = sample
        self._evaluator = TermEvaluator(sample)
        self._split = make_holdout_split(sample.problem, np.random.default_rng(0), _TEST_FRACTION)

    @property
    def error_resolution(self) -> float:
        """About the error of one wrong test row, which is largest in a small class."""
        _, test_rows = self._split
        sizes = np.bincount(self._sample.problem.target.strata[test_rows])
        return float(np.mean(1 / sizes[sizes > 0]))

    def compute_error(self, terms: Sequence[Term]) -> float:
        """Return 1 - R2 on the sample's outputs, averaged. It is 1 if nothing can be scored."""
        train_rows, _ = self._split
        if not terms or not len(train_rows):  # a single group cannot be split
            return 1.0
        problem, values = self._sample.problem, self._evaluator.compute_values(terms)
        level_counts = [
            problem.level_counts[term.feature_index] * term.is_nominal
            if isinstance(term, ColumnTerm)
            else 0
            for term in terms
        ]
        weights = np.ones(problem.n_rows) if problem.weights is None else problem.weights.copy()
        # LightGBM counts a leaf's rows by their weight, so a rare class would get no leaf.
        weights[train_rows] = 1
        term_problem = replace(
            problem.select_columns([]),
            columns=tuple(values),
            row_indices=np.arange(problem.n_rows),
            level_counts=np.array(level_counts),
            weights=weights,
        )
        booster = BinnedBooster.from_problem(term_problem, 0, None, _BIN_COUNT)
        errors = []
        for outputs in self._sample.outputs:
            output_problem = replace(term_problem, optional_target=RegressionTarget(values=outputs))
            _, score = replace(booster, problem=output_problem).fit_and_score(
                range(len(terms)), self._split, _BOOSTER_PARAMETERS, None
            )
            if not np.isnan(score):  # NaN for a class that is absent from the test rows
                errors.append(1 - score)
        return float(np.mean(errors)) if errors else 1.0
