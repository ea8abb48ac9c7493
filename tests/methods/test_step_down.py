"""The default rule's threshold, on scores whose null distribution is known."""

import numpy as np
import pytest
from scipy import stats

from nbboruta.methods.permutation_test.step_down import ExceedanceCounts, PooledNull
from nbboruta.methods.snapshot import CONFIRMED, REJECTED, TENTATIVE


def sample_null(rng, feature_count, permutation_count, copy_count=1):
    distinct = rng.chisquare(1, (feature_count // copy_count, permutation_count))
    return np.repeat(distinct, copy_count, axis=0)


def count_exceedances(scores, shadows, error_rate=0.05):
    return ExceedanceCounts.from_scores(np.asarray(scores, float), shadows, error_rate)


@pytest.mark.parametrize("error_rate", [0.05, 0.2])
@pytest.mark.parametrize("copy_count", [1, 20])
def test_family_wise_error_rate_equals_the_option(copy_count, error_rate):
    rng, outcomes, run_count = np.random.default_rng(0), [], 600
    for _ in range(run_count):
        null = sample_null(rng, 40, 200, copy_count)
        counts = count_exceedances(null[:, 0], null[:, 1:], error_rate)
        is_confirmed = counts.decide_features(0.05) == CONFIRMED
        outcomes.append([counts.is_above_threshold.any(), is_confirmed.any()])
    above_count, confirmed_count = np.sum(outcomes, axis=0)
    lower_bound, upper_bound = stats.binom.interval(0.999, run_count, error_rate)
    assert lower_bound <= above_count <= upper_bound
    assert 0 < confirmed_count < above_count


def test_confirmation_needs_enough_permutations():
    scores, shadows = [50.0, 0.1], sample_null(np.random.default_rng(0), 2, 59)
    few, enough = count_exceedances(scores, shadows[:, :40]), count_exceedances(scores, shadows)
    assert few.decide_features(0.05).tolist() == [TENTATIVE, REJECTED]
    assert enough.decide_features(0.05).tolist() == [CONFIRMED, REJECTED]
    assert enough.decide_features(0.001).tolist() == [TENTATIVE, REJECTED]


def test_feature_is_not_compared_with_shadows_of_better_features():
    shadows = sample_null(np.random.default_rng(0), 3, 400) * [[8], [1], [1]]
    counts = count_exceedances([500, 9, 0], shadows)
    assert counts.is_above_threshold.tolist() == [True, True, False]
    assert not count_exceedances([8, 9, 0], shadows).is_above_threshold.any()


def test_feature_passes_only_if_better_features_do():
    shadows = sample_null(np.random.default_rng(0), 3, 400) * [[20], [1], [1]]
    assert not count_exceedances([20, 15, 0], shadows).is_above_threshold.any()


def count_false_positives(rng, relevant_count, noise_count):
    feature_count = relevant_count + noise_count
    null = sample_null(rng, feature_count, 150)
    scores = null[:, 0] + 100 * (np.arange(feature_count) < relevant_count)
    return count_exceedances(scores, null[:, 1:]).is_above_threshold[relevant_count:].sum()


def test_false_positives_are_one_percent_of_many_discoveries():
    rng, run_count = np.random.default_rng(0), 60
    total = sum(count_false_positives(rng, 200, 200) for _ in range(run_count))
    lower_bound, upper_bound = stats.poisson.interval(0.999, 0.01 * 200 * run_count)
    assert lower_bound <= total <= upper_bound


@pytest.mark.parametrize("noise_count", [1, 5])
def test_few_noise_features_keep_the_error_rate_beside_many_discoveries(noise_count):
    rng, run_count = np.random.default_rng(0), 300
    error_count = sum(count_false_positives(rng, 100, noise_count) > 0 for _ in range(run_count))
    assert error_count <= stats.binom.ppf(0.999, run_count, 0.05)


def test_adding_shadows_in_batches_gives_the_same_counts():
    rng = np.random.default_rng(0)
    scores, shadows = 4 * rng.chisquare(3, 60) + 3, sample_null(rng, 60, 200)
    unbatched = count_exceedances(scores, shadows)
    batched = count_exceedances(scores, shadows[:, :50]).add_shadows(shadows[:, 50:])
    np.testing.assert_allclose(batched.loss, unbatched.loss)
    np.testing.assert_array_equal(batched.decide_features(0.05), unbatched.decide_features(0.05))


def test_p_values_match_the_null_and_extrapolate_past_the_best_shadow():
    shadows, scores = sample_null(np.random.default_rng(0), 200, 200), np.array([0.5, 4, 9, 40, 80])
    p_values = PooledNull(scores).add_shadows(shadows[:, :80]).add_shadows(shadows[:, 80:]).p_values
    np.testing.assert_allclose(p_values[:3], stats.chi2.sf(scores[:3], 1), rtol=0.2)
    assert 0 < p_values[4] < p_values[3] < 1e-6
