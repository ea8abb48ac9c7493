"""The rows on which the leak check runs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbboruta.data.problem import Problem

_MAX_ROWS = 3000  # enough to tell a held-out error of 1% from one of 2%
_SCREEN_ROWS = 400  # enough to tell an error of 10% from one of 25%
_MAX_CLASSES = 4  # each class takes one fit, so more are merged
# A leak holds in every period, but a smooth series also predicts its adjacent rows. So a time
# series is split into this many contiguous blocks, which are treated as groups.
_TIME_BLOCK_COUNT = 30


@dataclass(frozen=True, eq=False)
class LeakSample:
    """A stratified sample in random order, so that its first rows are a sample too."""

    problem: Problem  # its weights restore the class proportions, and it has no time

    @classmethod
    def from_problem(cls, problem: Problem) -> LeakSample:
        sample = replace(problem, weights=None, multiplicity=None).subsample_with_weights(_MAX_ROWS)
        groups = sample.groups
        if groups is None and sample.time is not None:  # the rows are in time order
            groups = np.arange(sample.n_rows) * _TIME_BLOCK_COUNT // sample.n_rows
        sample = replace(sample, groups=groups, time=None)
        return cls(sample.take_rows(np.random.default_rng(0).permutation(sample.n_rows)))

    @cached_property
    def screen_sample(self) -> LeakSample:
        """A few rows, with an equal quota for each stratum."""
        strata = self.problem.target.strata
        order = np.argsort(strata, kind="stable")
        ranks_in_stratum = np.empty_like(order)
        ranks_in_stratum[order] = np.arange(len(order)) - strata[order].searchsorted(strata[order])
        rows = np.sort(np.argsort(ranks_in_stratum, kind="stable")[:_SCREEN_ROWS])
        return LeakSample(self.problem.take_rows(rows))

    @cached_property
    def outputs(self) -> np.ndarray:
        """The class indicators or the target's ranks, of shape (outputs, rows)."""
        target = self.problem.target
        if target.n_classes:
            return target.to_matrix(_MAX_CLASSES)
        _, codes, counts = np.unique(target.values, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - counts / 2)[codes][None]
