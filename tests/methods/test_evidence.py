"""The default rule's evidence kinds, and its error rate when they are combined."""

import numpy as np
import pandas as pd
import pytest
from hard_effect_tables import TABLE_FACTORIES, make_diluted_marker_table, make_noise_table
from scipy import stats
from synthetic_tables import SIGNAL_COLUMNS, get_columns, make_signal_table

from nbboruta import InputError, select
from nbboruta.preprocessing.diagnostics.time_proxies import TIME_PROXY_NOTE
from nbboruta.stats.chi_square import ChiSquareStatistics, apply_bennett_correction

pytestmark = pytest.mark.filterwarnings("error")


def test_each_effect_is_labeled_with_its_evidence_kind():
    rng = np.random.default_rng(0)
    labels = ["trend", "shape", "missing", "spread", "left", "right"]
    frame = make_noise_table(rng, 6000, 12)
    frame.columns = [*labels, *frame.columns[len(labels) :]]
    frame["missing"] = frame.missing.mask(rng.random(6000) < 0.3)
    frame["subset"] = [f"c{i}c" for i in rng.integers(150, size=6000)]
    y = 0.3 * frame.trend + 0.4 * frame["shape"].abs() + 0.5 * frame.missing.isna()
    y += 0.3 * frame.left * frame.right + 1.6 * (frame.subset == "c7c")
    result = select(frame, y + rng.normal(size=6000) * np.exp(0.3 * frame.spread))
    expected = {kind: kind for kind in ("trend", "shape", "missing", "spread", "subset")}
    expected |= {"left": "interaction", "right": "interaction"}
    assert result.table.evidence.head(7).to_dict() == expected


def test_trend_importance_equals_the_correlation_z_score():
    frame = make_signal_table(row_count=2000, task="regression")
    frame["y"] = 0.15 * frame.a + frame.pop("n0")
    expected = stats.pearsonr(frame.a, frame.y).statistic * np.sqrt(2000)
    assert select(frame, "y").table.importance["a"] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("degrees_of_freedom", [2, 11, 300])
def test_scores_preserve_p_values_for_any_degrees_of_freedom(degrees_of_freedom):
    p_values = np.array([[1e-2, 1e-4, 1e-9]])
    scores = ChiSquareStatistics(
        "", stats.chi2.isf(p_values, degrees_of_freedom), degrees_of_freedom
    ).compute_scores()
    np.testing.assert_allclose(np.log(stats.chi2.sf(scores, 1)), np.log(p_values), rtol=0.06)


def test_bennett_correction_approximates_the_poisson_tail():
    mean, count = 0.05, 4
    score = apply_bennett_correction(np.array([(count - mean) / mean**0.5]), np.array([mean**-0.5]))
    assert stats.poisson.sf(count - 1, mean) == pytest.approx(stats.chi2.sf(score[0], 1), rel=0.8)


@pytest.mark.parametrize("make_table", TABLE_FACTORIES, ids=lambda make_table: make_table.__name__)
@pytest.mark.slow
def test_hard_table_has_high_recall_and_few_false_positives(make_table):
    is_detected, false_positive_count = [], 0
    for seed in range(4):
        frame, options, relevant = make_table(seed)
        confirmed = set(select(frame, "y", random_state=seed, n_jobs=1, **options).confirmed)
        is_detected += [label in confirmed for label in relevant]
        false_positive_count += len(confirmed - relevant)
    assert is_detected.count(False) <= len(is_detected) / 10
    assert false_positive_count <= 1


def test_feature_correlated_with_stronger_ones_is_tested_by_partial_correlation():
    frames = (make_diluted_marker_table(seed)[0] for seed in range(20))
    assert sum("x0" in select(frame, "y").confirmed for frame in frames) >= 15


def test_features_that_only_share_noise_with_relevant_ones_are_not_confirmed():
    rng = np.random.default_rng(0)
    y = rng.permutation(1000) % 2
    X = rng.normal(size=(1000, 200)) + np.repeat(rng.normal(size=(1000, 20)), 10, axis=1)
    X[:, ::10] += 0.42 * y[:, None]
    confirmed = select(X, y, fdr=0.1).confirmed
    assert sum(column % 10 > 0 for column in confirmed) <= 4 < len(confirmed) / 4


@pytest.mark.slow
def test_unrelated_target_seldom_confirms_features_of_real_tables(public_table):
    confirmed_counts = []
    for name in ("real/hiva", "real/caravan", "real/spambase", "lending_club", "ames"):
        frame = public_table(name).iloc[:1500, :200].copy()
        for seed in range(12):
            rng = np.random.default_rng(seed)
            y = rng.random(1500) < 0.03 if seed % 2 else rng.lognormal(0, 2, 1500)
            confirmed_counts.append(len(select(frame, y, random_state=seed, n_jobs=1).confirmed))
    assert np.count_nonzero(confirmed_counts) <= 4
    assert np.mean(confirmed_counts) < 0.3


def test_shuffled_copies_of_a_real_table_are_rejected(public_table):
    frame = public_table("real/spambase")
    copies = frame.drop(columns="target").sample(frac=1, random_state=0, ignore_index=True)
    confirmed = pd.Index(select(frame.join(copies.add_prefix("copy")), "target").confirmed)
    assert len(confirmed) > 50
    assert confirmed.str.startswith("copy").sum() <= 1


def test_wage_panel_confirms_education_and_flags_experience_as_a_time_proxy(public_table):
    result = select(public_table("wagepan"), "lwage", groups="nr", time="year")
    assert {"educ", "married", "union"} <= set(result.confirmed)
    assert "exper" in get_columns(result, "time_trend")
    assert TIME_PROXY_NOTE in result.table.note["exper"]
    assert "educ" not in get_columns(result, "time_trend")


def make_weak_signal_table(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=300)
    X = rng.normal(size=(300, 400)) + np.repeat(rng.normal(size=(300, 40)), 10, axis=1)
    X[:, ::8] += 0.25 * y[:, None]
    return X, y


@pytest.mark.slow
def test_fdr_increases_discoveries_and_bounds_the_false_fraction():
    counts = []
    for seed in range(8):
        default_result, fdr_result = (
            select(*make_weak_signal_table(seed), fdr=fdr) for fdr in (None, 0.1)
        )
        assert set(fdr_result.confirmed) == set(
            default_result.table.index[default_result.table.q_value <= 0.1]
        )
        assert set(default_result.confirmed) <= set(fdr_result.confirmed)
        false_positive_count = np.count_nonzero(np.array(fdr_result.confirmed) % 8)
        counts.append(
            [len(default_result.confirmed), len(fdr_result.confirmed), false_positive_count]
        )
    default_count, fdr_count, false_positive_count = np.sum(counts, axis=0)
    assert fdr_count > 2 * default_count
    assert false_positive_count <= 0.13 * fdr_count  # 0.1 plus the sampling error of eight tables


def test_p_values_are_calibrated_for_any_round_count():
    frame = make_signal_table(noise_count=150)
    short_run, long_run = (
        select(frame, "y", max_rounds=rounds).table.p_value for rounds in (3, 100)
    )
    assert stats.kstest(long_run.drop(SIGNAL_COLUMNS), "uniform").pvalue > 0.01
    assert (short_run - long_run).abs().max() < 0.03
    assert long_run[SIGNAL_COLUMNS].max() < 1e-12


def test_smaller_alpha_takes_more_rounds():
    default_result, strict_result = (
        select(make_signal_table(), "y", alpha=alpha) for alpha in (0.05, 1e-8)
    )
    assert default_result.confirmed == strict_result.confirmed == SIGNAL_COLUMNS
    assert len(strict_result.history) > len(default_result.history)


@pytest.mark.parametrize(
    "options", [{"rule": "classic"}, {"importance": "shap"}, {"percentile": 90}]
)
def test_fdr_requires_the_default_rule(options):
    with pytest.raises(InputError, match="fdr"):
        select(make_signal_table(), "y", fdr=0.1, **options)
