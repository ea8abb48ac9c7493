"""The `given`, `families` and `event` options."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hard_effect_tables import make_noise_table
from scipy import stats
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

import nbboruta
from nbboruta import BorutaSelector, InputError, evaluate, select
from nbboruta.stats.metrics import compute_concordance

pytestmark = pytest.mark.filterwarnings("error")


def make_confounded_table(seed, row_count=2000, task="regression", site_count=8):
    """The columns n0, n1... are associated with the target only through age and site."""
    rng = np.random.default_rng(seed)
    age, site = rng.normal(size=row_count), rng.integers(site_count, size=row_count)
    site_effects = rng.normal(size=(2, site_count))[:, site]
    confounder_terms = np.column_stack(
        [
            age**2,
            np.sin(2 * age),
            age > 0.5,
            site_effects[0],
            age * site_effects[1] * (site_count < 10),
        ]
    )
    frame = make_noise_table(rng, row_count, 20) * 0.5 + confounder_terms @ rng.normal(size=(5, 20))
    frame = frame.assign(age=50 + 10 * age, site=[f"site{i}x" for i in site])
    frame["real"] = age + rng.normal(size=row_count)
    score = confounder_terms @ [0.5, 1, 1, 1, 0.5] + 0.4 * frame.real
    if task == "survival":
        event_times = rng.exponential(np.exp(-score / 2))
        censoring_times = rng.exponential(np.exp(-age))
        return frame.assign(
            y=np.minimum(event_times, censoring_times), died=event_times <= censoring_times
        )
    targets = {
        "regression": score + rng.normal(size=row_count) * (0.5 + np.abs(age)),
        "skewed": np.exp((score + rng.normal(size=row_count)) / 2),
        "binary": score + rng.logistic(size=row_count) > 2,
    }
    return frame.assign(y=targets[task])


@pytest.mark.parametrize("task", ["regression", "skewed", "binary", "survival"])
@pytest.mark.slow
def test_features_confounded_by_given_columns_are_rejected(task):
    options = {"given": ["age", "site"], "event": "died" if task == "survival" else None}
    run_count = 3  # an unadjusted confounder gives false positives in nearly every run
    selections = [
        select(make_confounded_table(seed, task=task), "y", **options).confirmed
        for seed in range(run_count)
    ]
    assert all("real" in confirmed for confirmed in selections)
    error_count = sum(len(confirmed) > 1 for confirmed in selections)
    assert error_count <= stats.binom.ppf(0.99, run_count, 0.05)


def test_given_category_is_adjusted_for_all_its_levels():
    tables = (make_confounded_table(seed, 4000, site_count=400) for seed in range(2))
    selections = [select(table, "y", given=["age", "site"]).confirmed for table in tables]
    assert all("real" in confirmed for confirmed in selections)
    assert ["real"] in selections  # P(Binomial(2, 0.05) = 2) = 0.0025


def test_given_columns_are_selected_without_being_tested():
    frame = make_signal_table()
    result = select(frame, "y", given="a", cv=2)
    assert result.confirmed == ["b"]
    assert result.selected == list(result.X) == SIGNAL_COLUMNS
    assert "a" not in result.tentative + result.rejected + result.skipped
    assert result.table.decision["a"] == "given"
    assert result.top(1).selected == result.compact().selected == SIGNAL_COLUMNS
    assert result.plot().axes
    scores = evaluate(frame, "y", given=["a"], cv=3)
    assert 0.65 < scores.score_given < scores.score_selected - 0.05
    assert "The given columns alone score" in scores.summary
    transformed = BorutaSelector(given=["a"]).fit_transform(frame.drop(columns="y"), frame.y)
    assert list(transformed) == SIGNAL_COLUMNS


def make_weak_family_table(seed, row_count=2000, signs=1):
    rng = np.random.default_rng(seed)
    frame = (
        make_noise_table(rng, row_count, 30, "weak_")
        .join(make_noise_table(rng, row_count, 30, "other_"))
        .join(make_noise_table(rng, row_count, 20))
    )
    return frame.assign(
        y=(frame.filter(like="weak") * signs).sum(axis=1) * 0.035 + rng.normal(size=row_count)
    )


@pytest.mark.parametrize("signs", [1, [1.2, -1.2] * 15])
def test_weak_effect_spread_over_a_family_is_confirmed(signs):
    frame = make_weak_family_table(0, signs=signs)
    assert len(select(frame, "y").confirmed) <= 2
    result = select(frame, "y", families=["weak_*", "other_*"])
    assert result.confirmed == list(frame.filter(like="weak"))
    assert set(result.table.family[result.confirmed]) == {"weak_*"}
    assert set(result.table.evidence[result.confirmed]) == {"family"}


@pytest.mark.slow
def test_null_p_values_do_not_fall_with_family_size():
    sizes, p_values = (1, 3, 10, 60), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        blocks = [
            make_noise_table(rng, 200, size, f"f{size}_").add(
                rng.normal(size=200) * (seed % 2), axis=0
            )
            for size in sizes
        ]
        result = select(
            pd.concat(blocks, axis=1),
            rng.random(200) < 0.3,
            families=lambda label: label.split("_")[0],
        )
        p_values.append(
            [result.table.p_value[f"f{size}_0"] for size in sizes] + [bool(result.confirmed)]
        )
    *by_size, any_confirmed = np.mean(p_values, axis=0)
    assert any_confirmed <= 0.1
    assert min(by_size[1:]) > by_size[0] - 0.12


def test_k_and_compact_count_families(tmp_path):
    frame = make_signal_table().assign(a2=lambda table: table.a + table.n0).drop(columns="n0")
    families = {"first": ["a", "a2", "n1"]}
    result = select(frame, "y", families=families, cv=2)
    assert result.confirmed == result.top(2).selected == ["a", "b", "n1", "a2"]
    assert result.compact().selected == result.confirmed
    assert result.top(1).selected in (["a", "n1", "a2"], ["b"])
    result.save(tmp_path / "result.json")
    assert nbboruta.load(tmp_path / "result.json").table.family["n1"] == "first"
    assert evaluate(frame, "y", families=families, cv=2).stability["n1"] == 1


def make_censored_table(seed, row_count=1500):
    """`a` and `b` shorten the duration. `n0` shortens only the follow-up."""
    frame, rng = make_signal_table(seed, row_count), np.random.default_rng(seed + 100)
    event_times = rng.exponential(np.exp(-frame.a - 0.3 * frame.b))
    censoring_times = rng.exponential(np.exp(-2 * frame.n0))
    return frame.assign(
        y=np.minimum(event_times, censoring_times).round(2),
        died=(event_times <= censoring_times).astype(int),
    )


def test_feature_that_affects_only_censoring_is_rejected():
    results = [select(make_censored_table(seed), "y", event="died") for seed in range(10)]
    assert all(set(SIGNAL_COLUMNS) <= set(result.confirmed) for result in results)
    assert sum(len(result.confirmed) - 2 for result in results) <= 1
    assert results[0].task == "survival"
    assert list(results[0].data)[-2:] == ["y", "died"]
    assert pickle.loads(pickle.dumps(results[0])).y.dtype.names == ("died", "y")


@pytest.mark.parametrize(
    "options",
    [{"compact": True}, {"importance": "shap"}, {"method": "powershap"}, {"method": "rfe", "k": 2}],
)
def test_other_methods_support_survival_targets(options):
    assert "a" in select(make_censored_table(0, 400), "y", event="died", **options).selected


def test_concordance_counts_every_comparable_pair():
    rng = np.random.default_rng(0)
    for row_count in (2, 7, 64, 200):
        durations, risks, weights = rng.integers(1, 12, (3, row_count))
        died = rng.random(row_count) < 0.7
        died[durations.argmin()] = True  # guarantees a comparable pair
        is_comparable = died[:, None] & (
            (durations[:, None] < durations) | ((durations[:, None] == durations) & ~died)
        )
        pair_scores = (1 + np.sign(risks[:, None] - risks)) / 2
        expected = np.average(
            pair_scores[is_comparable], weights=np.outer(weights, weights)[is_comparable]
        )
        assert compute_concordance(durations, died, risks, weights) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.optional_libraries
def test_scikit_survival_models_and_targets_are_supported():
    linear_model = pytest.importorskip("sksurv.linear_model")
    from sklearn.model_selection import KFold, cross_val_score
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    frame, cox = make_censored_table(0, 500), linear_model.CoxPHSurvivalAnalysis()
    X, y = frame.drop(columns=["y", "died"]), Surv.from_dataframe("died", "y", frame)
    scores = evaluate(X, y, model=cox, cv=KFold(3))
    assert scores.score_all == pytest.approx(cross_val_score(cox, X, y, cv=KFold(3)).mean())
    assert "a" in BorutaSelector().fit(X, y).get_feature_names_out()
    forest = RandomSurvivalForest(10, max_depth=3)
    assert "a" in select(frame, "y", event="died", model=forest, max_rounds=8).confirmed


def test_rotterdam_prognostic_factors_are_confirmed(public_table):
    frame = public_table("rotterdam").drop(columns=["rtime", "recur"])
    scores = evaluate(frame, "dtime", event="death", cv=3)
    assert {"nodes", "size", "age", "grade", "pgr"} <= set(scores.result.confirmed)
    assert scores.score_selected > 0.66


def test_magic_combines_given_families_and_event(shell):
    shell.user_ns["df"] = make_censored_table(0)
    shell.run_cell('%boruta df --target y --event died --given a --families "n[12]" --result run')
    result = shell.user_ns["run"]
    assert (result.selected, result.table.family["n1"]) == (SIGNAL_COLUMNS, "n[12]")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": ["agee"]}, "no column 'agee' for given"),
        ({"given": ["y"]}, "is also the target"),
        ({"given": ["a"], "method": "lasso"}, "'lasso' cannot use given"),
        ({"given": ["a"], "importance": "shap"}, "given requires rule='fast'"),
        ({"families": {"x": ["a"], "z": ["a", "b"]}}, "can be in only one"),
        ({"families": ["lag_*"]}, "no column 'lag_\\*' for the family"),
        ({"event": "n0"}, "Give True and False"),
        ({"event": "died", "method": "chi2"}, "'chi2' cannot use event"),
        ({"event": "died", "task": "regression"}, "the task is survival"),
        ({"task": "survival"}, "Survival needs event"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        select(make_censored_table(0, 100), "y", **options)
