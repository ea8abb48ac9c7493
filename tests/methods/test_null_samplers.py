"""Null samples preserve the dependence between rows and remove the association with features."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hard_effect_tables import make_autocorrelated_values

from nbboruta.data.problem import Problem
from nbboruta.methods.null_samplers.conditional import CovariateModel, FreedmanLaneSampler
from nbboruta.methods.null_samplers.factory import build_sampler_factories
from nbboruta.methods.null_samplers.grouped import BetweenGroupSampler
from nbboruta.methods.null_samplers.independent import NullSampler
from nbboruta.methods.null_samplers.shadow_columns import ShadowColumnSampler


def make_problem(*columns, **structure):
    row_count = len([*columns, *structure.values()][0])
    return Problem(columns, np.arange(row_count), np.zeros(len(columns), int), **structure)


def sample_null_values(sampler, count=200):
    return sampler.sample_permutations(np.random.default_rng(1), count)(slice(None))


def compute_mean_variance_ratio(sampler, X):
    """Return the mean over features of the squared observed statistic over its null variance."""
    null_variances = np.mean((X.T @ sample_null_values(sampler)[:, 0]) ** 2, axis=1)
    return np.mean((X.T @ sampler.observed_values[:, 0]) ** 2 / null_variances)


def test_independent_samples_apply_one_permutation_to_all_outputs():
    values = np.arange(100.0)[:, None] * [1, -1]
    samples = sample_null_values(NullSampler(values), 40)
    assert (np.sort(samples[:, 0], axis=0) == values[:, :1]).all()
    assert (samples[:, 1] == -samples[:, 0]).all()
    correlations = np.corrcoef(np.c_[values[:, 0], samples[:, 0]].T)
    assert np.abs(correlations - np.eye(41)).max() < 0.45


def test_between_group_sampler_permutes_whole_groups():
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(30), np.arange(30) % 5 + 1))
    sampler = BetweenGroupSampler(groups[:, None].astype(np.float32), groups, None)
    samples = sample_null_values(sampler, 20)[:, 0]
    assert max(np.ptp(samples[groups == group], axis=0).max() for group in range(30)) == 0
    assert all(len(np.unique(sample)) == 30 for sample in samples.T)
    assert abs(np.mean([np.corrcoef(sample, groups)[0, 1] for sample in samples.T])) < 0.15


@pytest.mark.parametrize(
    ("roles", "series_count", "series_length"),
    [(["time"], 1, 400), (["groups"], 150, 3), (["groups"], 12, 40), (["groups", "time"], 40, 12)],
)
def test_independent_random_walks_have_the_null_variance(roles, series_count, series_length):
    rng = np.random.default_rng(0)
    groups, time = np.divmod(np.arange(series_count * series_length), series_length)
    order = np.argsort(time, kind="stable")
    structure = {"groups": groups[order], "time": time[order]}
    factories = build_sampler_factories(make_problem(**{role: structure[role] for role in roles}))
    ratios = []
    for _ in range(15):
        walks = rng.normal(size=(series_count, series_length, 21)).cumsum(axis=1)
        walks = walks.reshape(-1, 21)[order]
        walks = (walks - walks.mean(axis=0)).astype(np.float32)
        y, X = walks[:, :1], walks[:, 1:]
        ratios.append([compute_mean_variance_ratio(factory(y), X) for factory in factories])
    assert np.abs(np.log(np.mean(ratios, axis=0))).max() < np.log(1.45)


def test_block_resampling_breaks_periodicity():
    time = np.arange(2400)
    daily_cycle = np.sin(2 * np.pi * time / 24)
    y = daily_cycle + 2 * np.random.default_rng(0).normal(size=2400)
    [factory] = build_sampler_factories(make_problem(time=time))
    sampler = factory(y.astype(np.float32)[:, None])
    null_statistics = daily_cycle @ sample_null_values(sampler)[:, 0]
    assert daily_cycle @ sampler.observed_values[:, 0] > 1.5 * np.abs(null_statistics).max()


def test_freedman_lane_samples_are_orthogonal_to_a_nonlinear_covariate_effect():
    rng = np.random.default_rng(0)
    age = rng.uniform(-2, 2, 1500)
    values = (np.sin(2 * age) + rng.normal(size=1500)).astype(np.float32)[:, None]
    sampler = FreedmanLaneSampler(values, NullSampler, CovariateModel(make_problem(age)))
    effect = np.sin(2 * age) / 27  # has a norm of about 1
    residuals = np.c_[sampler.observed_values, sample_null_values(sampler)[:, 0]]
    assert abs(effect @ values[:, 0]) > 20
    assert np.abs(effect @ residuals).max() < 0.2


def test_covariate_model_is_thread_safe():
    rng = np.random.default_rng(0)
    model = CovariateModel(make_problem(*rng.normal(size=(4, 2000))))
    values = rng.normal(size=(2000, 50))
    expected = model.compute_fitted_values(values)
    with ThreadPoolExecutor(4) as pool:
        for fitted in pool.map(model.compute_fitted_values, [values] * 100):
            np.testing.assert_allclose(fitted, expected, atol=1e-6)


def test_shadow_column_keeps_its_autocorrelation():
    rng = np.random.default_rng(0)
    autocorrelated = make_autocorrelated_values(rng, 3000, 1, 0.99)[:, 0]
    white_noise = rng.normal(size=3000)
    sampler = ShadowColumnSampler(make_problem(autocorrelated, white_noise, time=np.arange(3000)))
    shadow = autocorrelated[sampler.sample_row_map(rng, sampler.timescales[0])]
    assert sampler.timescales[0] > sampler.timescales[1]
    assert np.corrcoef(shadow[1:], shadow[:-1])[0, 1] > 0.95
