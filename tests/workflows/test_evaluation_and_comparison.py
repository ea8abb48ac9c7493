import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from synthetic_tables import SIGNAL_COLUMNS, get_codes, make_grouped_table, make_signal_table

from nbboruta import InputError, compare, evaluate
from nbboruta.workflows.comparison import resolve_comparison_options

pytestmark = pytest.mark.filterwarnings("error")


def test_correct_selection_retains_the_score():
    evaluation = evaluate(make_signal_table(noise_count=18), "y")
    assert evaluation.retained > 0.99
    assert evaluation.fraction_kept == pytest.approx(0.1, abs=0.03)
    assert re.match(r"ROC AUC is 0\.9\d+ with the 2 .* and 0\.9\d+ with all 20;", repr(evaluation))
    assert evaluation.stability[SIGNAL_COLUMNS].tolist() == [1, 1]
    assert evaluation.by_size.mean()[1] < evaluation.by_size.mean()[2]
    assert evaluation.spread["score_all"] > 0


def test_summary_counts_the_columns_of_the_folds_and_of_the_final_selection():
    evaluation = evaluate(make_signal_table(noise_count=18), "y", method="f-test", k=3, cv=4)
    assert "with the 3 columns selected in each fold" in evaluation.summary
    uneven = replace(evaluation, folds=evaluation.folds.assign(kept=[0.3, 0.35, 0.4, 0.35]))
    assert "with the 6 to 8 columns selected in each fold" in uneven.summary
    assert "repeated in 4 folds; on all rows it has 3 columns" in uneven.summary


@pytest.mark.slow
def test_nested_selection_on_noise_scores_like_null_model():
    # Selecting on all rows before the folds would score about 0.75.
    table = make_signal_table(row_count=200, noise_count=500).drop(columns=SIGNAL_COLUMNS)
    evaluation = evaluate(table, "y", method="f-test", model=LogisticRegression(), cv=3)
    assert abs(evaluation.score_selected - 0.5) < 0.12
    assert "null model scores 0.5" in evaluation.summary


def test_custom_scoring_and_cv_match_cross_val_score():
    table = make_signal_table(task="regression").assign(y=lambda frame: frame.y * 1000 + 1e6)
    options = {"scoring": "neg_mean_absolute_error", "cv": ShuffleSplit(3, random_state=0)}
    evaluation = evaluate(table, "y", model=LinearRegression(), **options)
    expected = cross_val_score(
        LinearRegression(), table.drop(columns="y"), table.y, **options
    ).mean()
    assert evaluation.score_all == pytest.approx(expected)
    assert evaluation.lift_retained == pytest.approx(1, abs=0.02)


def test_groups_are_held_out_with_any_method():
    table = (
        make_grouped_table(0)
        .assign(signal=make_signal_table(row_count=1000).a)
        .sample(frac=1, random_state=0)
    )
    options = {"method": "f-test", "cv": 3}
    ungrouped = evaluate(table.drop(columns="subject"), "y", rows="independent", **options)
    assert ungrouped.score_all > 0.95
    assert evaluate(table, "y", groups="subject", **options).score_all < 0.8


@pytest.mark.parametrize(
    ("scoring", "message"), [("acuracy", "Did you mean 'accuracy'"), ("f1", "does not suit")]
)
def test_invalid_scoring_raises(scoring, message):
    with pytest.raises(InputError, match=message):
        evaluate(make_signal_table(task="multiclass"), "y", method="f-test", scoring=scoring)


@pytest.mark.slow
def test_selection_does_not_lower_madelon_score(public_table):
    evaluation = evaluate(public_table("madelon"), "decision", cv=3)
    assert evaluation.score_selected >= evaluation.score_all


def test_compare_counts_votes_and_gives_each_method_its_options():
    table = make_signal_table().assign(w=np.ones(400))
    comparison = compare(table, "y", ["boruta", "f-test", LogisticRegression()], k=2, weights="w")
    expected_names = ["boruta", "f-test", "LogisticRegression"]
    assert list(comparison.table) == list(comparison.seconds.index) == expected_names
    assert comparison.votes.tolist() == [3, 3, 0, 0, 0, 0, 0, 0]
    assert list(comparison.data()) == [*SIGNAL_COLUMNS, "y", "w"]
    assert len(comparison.selected(votes=1)) == 2
    assert "ignored_weights" in get_codes(comparison)


def test_compare_rejects_option_that_no_method_uses():
    with pytest.raises(InputError, match="None of these methods can use penalty"):
        compare(make_signal_table(), "y", ["boruta", "chi2"], penalty=1)


@pytest.mark.parametrize("methods", [["f-test", "boruta"], ["boruta", "f-test"], None])
@pytest.mark.parametrize(
    ("option", "value"), [("event", "died"), ("given", ["a"]), ("families", "n*")]
)
def test_compare_rejects_method_that_ignores_event_given_or_families(methods, option, value):
    table = make_signal_table(task="regression").assign(
        y=lambda frame: np.exp(frame.y), died=lambda frame: frame.n0 > -1
    )
    with pytest.raises(InputError, match=f"'f-test'.* cannot use {option}"):
        compare(table, "y", methods, **{option: value})
    with pytest.raises(InputError, match=f"'f-test'.* cannot use {option}"):
        resolve_comparison_options(methods, {}, {option: value})  # as the panel passes its options


def test_compare_passes_event_to_every_method():
    table = make_signal_table(task="regression").assign(
        y=lambda frame: np.exp(frame.y), died=lambda frame: frame.n0 > -1
    )
    comparison = compare(table, "y", ["boruta", "tree-importance"], event="died", given=[])
    assert {result.task for result in comparison.results.values()} == {"survival"}


@pytest.mark.parametrize("typical_value", [0.0, 1e-200, "noise"])
@pytest.mark.parametrize("model", ["extra-trees", "lightgbm"])
def test_extreme_outlier_in_test_fold_does_not_change_the_score(model, typical_value):
    table = make_signal_table(noise_count=1)
    if typical_value != "noise":
        table["n0"] = typical_value
    table.loc[7, "n0"] = 1e200
    evaluation = evaluate(table, "y", method="f-test", k=2, model=model, cv=2)
    assert evaluation.score_all == pytest.approx(evaluation.score_selected, abs=0.03)


@pytest.mark.parametrize("method", ["powershap", "mutual-info"])
def test_too_few_training_rows_raise(method):
    with pytest.raises(InputError, match="at least 5 training rows in every fold; got 4 rows"):
        evaluate(make_signal_table(row_count=6, task="regression"), "y", method=method, cv=3)


def test_lift_and_interval_reveal_missing_signal():
    evaluation = evaluate(make_signal_table(row_count=1000), "y", drop=["a"])
    lift = (evaluation.score_selected - 0.5) / (evaluation.score_all - 0.5)
    assert evaluation.lift_retained == pytest.approx(lift)
    assert evaluation.lift_retained < evaluation.retained - 0.1
    assert evaluation.difference == pytest.approx(evaluation.score_selected - evaluation.score_all)
    differences = evaluation.folds["selected"] - evaluation.folds["all"]
    # Nadeau and Bengio's correction for 5 folds, whose test/train ratio is 1 / 4.
    margin = stats.t.isf(0.025, df=4) * differences.std() * (1 / 5 + 1 / 4) ** 0.5
    expected = (differences.mean() - margin, differences.mean() + margin)
    assert evaluation.interval == pytest.approx(expected, abs=1e-4)
    assert evaluation.interval[1] < 0
    assert f"keeps {lift:.1%} of the score above the null model" in evaluation.summary
    assert f"to {evaluation.interval[1]:+.3f}). " in evaluation.summary


@pytest.mark.slow
def test_lift_is_undefined_for_random_target():
    evaluation = evaluate(make_signal_table().drop(columns=SIGNAL_COLUMNS), "y", k=3, cv=3)
    assert np.isnan(evaluation.lift_retained)
    assert "Neither clearly beats the null model" in evaluation.summary
    assert "cannot tell the two apart" in evaluation.summary


def test_baseline_selects_by_lightgbm_gain():
    table = make_signal_table(task="regression").assign(y=lambda frame: frame.a**2 + 0.3 * frame.b)
    evaluation = evaluate(table, "y", method="f-test", k=1, drop=["a"], keep=["b"], cv=3)
    assert evaluation.score_selected < 0.2 < 0.7 < evaluation.score_baseline


def test_evaluation_has_leak_and_time_diagnostics():
    table = make_signal_table().assign(leak=lambda frame: frame.y + frame.n0 / 100, t=range(400))
    assert {"leak", "time_folds"} <= get_codes(evaluate(table, "y", time="t", compact=True, cv=2))


@pytest.mark.parametrize(  # max_df=0.9 leaves no terms in a constant column
    ("keep", "k", "max_df"), [([], 1, 0.9), ([], 2, 1.0), (["review"], 2, 0.9)]
)
def test_model_reads_skipped_text_only_if_it_is_kept(keep, k, max_df):
    table = make_signal_table(noise_count=2).drop(columns=SIGNAL_COLUMNS)
    rng = np.random.default_rng(0)
    words = [f"word{index}" for index in range(200)]
    table["review"] = [" ".join([*rng.choice(words, 6), f"class{y}"]) for y in table.y]
    vectorizer = (TfidfVectorizer(max_df=max_df), "review")
    encoder = make_column_transformer(vectorizer, remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression())
    options = {"method": "f-test", "k": k, "keep": keep, "derived_features": False}
    evaluation = evaluate(table, "y", model=model, cv=2, **options)
    assert evaluation.score_all > 0.95
    # The standard error of a null ROC AUC on 400 balanced rows is 0.03.
    assert evaluation.score_selected == pytest.approx(1 if keep else 0.5, abs=0.12)


def test_single_fold_has_lift_but_no_interval():
    evaluation = evaluate(
        make_signal_table(), "y", cv=ShuffleSplit(1, test_size=0.3, random_state=0)
    )
    assert evaluation.lift_retained == pytest.approx(1, abs=0.05)
    assert np.isnan(evaluation.interval).all()


def test_summary_gives_no_interval_if_every_column_is_selected():
    summary = evaluate(make_signal_table(noise_count=0), "y", cv=2).summary
    assert "No column is left out" in summary
    assert "interval" not in summary
