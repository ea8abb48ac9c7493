"""The leak check, the option `leaks`, and the score without the suspects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nbboruta
from nbboruta import DataWarning, InputError, Selector, compare, evaluate, select
from nbboruta.options.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::nbboruta.DataWarning")


def make_table(row_count=1500, seed=0):
    """Return a table whose binary `y` depends on `a` and `b`, and its generator."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=["a", "b", *"nopq"])
    return frame.assign(y=rng.random(row_count) < expit(1.5 * frame.a - 1.5 * frame.b)), rng


def make_status_table(row_count=600):
    frame, _ = make_table(row_count)
    return frame.assign(status=np.where(frame.y, "cancelled", "completed"))


def make_booking_table(seed=0):
    """`closed` precedes the arrival if `y`, and else follows it. The arrival is only in parts."""
    frame, rng = make_table(3000, seed)
    arrival = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, len(frame)), "D")
    offsets = np.where(frame.y, -rng.integers(1, 90, len(frame)), rng.integers(1, 5, len(frame)))
    return frame.assign(
        closed=arrival + pd.to_timedelta(offsets, "D"),
        arrival_week=arrival.isocalendar().week.to_numpy(int),
        arrival_day=arrival.day,
    )


def get_leak_columns(result, severity="warning"):
    leaks = [
        item for item in result.diagnostics if (item.code, item.severity) == ("leak", severity)
    ]
    return {label for item in leaks for label in item.columns}


@pytest.mark.parametrize("row_count", [60, 2000])
@pytest.mark.parametrize("kind", ["numeric", "skewed", "rare class", "classes", "level"])
def test_single_leak_is_detected_for_each_target_kind(kind, row_count):
    frame, rng = make_table(row_count)
    score = frame.a - frame.b + rng.normal(size=row_count)
    rank = score.rank(pct=True)
    y, leak = {
        "numeric": (score, score + 0.1 * rng.normal(size=row_count)),
        "skewed": (np.exp(3 * score), score),
        "rare class": (rank > 0.85, (rank > 0.85) + 0.01 * frame.n),
        "classes": ((rank * 2.99).astype(int).astype(str) + "x", (rank * 2.99).astype(int)),
        "level": (rank > 0.5, np.ceil(rank * 6).astype(str) + "x"),
    }[kind]
    assert get_leak_columns(select(frame.assign(y=y, leak=leak), "y")) == {"leak"}


def test_leak_of_a_very_rare_class_is_detected():
    frame, _ = make_table(40_000)
    frame["y"] = frame.index % 1000 == 0
    assert get_leak_columns(select(frame.assign(leak=frame.y * np.exp(frame.n)), "y")) == {"leak"}


@pytest.mark.parametrize("recall", [1, 0.7])
@pytest.mark.parametrize("is_present_in_class", [True, False])
def test_missingness_that_identifies_one_class_is_a_leak(recall, is_present_in_class):
    frame, rng = make_table()
    frame["y"] = rng.choice(list("uvwxz"), len(frame))
    is_marked = (frame.y == "w") & (rng.random(len(frame)) < recall)
    frame["n"] = frame.n.where(is_marked == is_present_in_class)
    assert get_leak_columns(select(frame, "y")) == {"n"}


def test_missingness_that_identifies_a_zero_target_is_a_leak():
    frame, _ = make_table()
    frame = frame.assign(y=frame.y * np.exp(frame.o), n=frame.n.where(frame.y)).drop(columns="o")
    assert get_leak_columns(select(frame, "y")) == {"n"}


@pytest.mark.parametrize("positive_rate", [0.5, 0.03])
def test_informative_missingness_is_not_a_leak(positive_rate):
    frame, rng = make_table()
    frame["y"] = rng.random(len(frame)) < positive_rate
    frame["n"] = frame.n.mask(rng.random(len(frame)) < np.where(frame.y, 0.8, 0.2))
    assert not get_leak_columns(select(frame, "y"))


@pytest.mark.parametrize("seed", [0, 1])
def test_date_that_leaks_with_partners_is_dropped_without_them(seed):
    frame = make_booking_table(seed)
    assert get_leak_columns(select(frame, "y")) == {"closed"}
    result = select(frame, "y", leaks="drop")
    assert result.skipped == ["closed"]
    assert get_leak_columns(result, "info") == {"closed"}
    assert not get_leak_columns(result)


@pytest.mark.parametrize("kind", ["sum", "threshold", "ratio", "xor", "balance"])
def test_equally_necessary_columns_are_named_and_not_dropped(kind):
    frame, rng = make_table()
    frame = {
        "sum": frame.assign(y=frame.n + frame.o),
        "threshold": frame.assign(y=frame.n > frame.o),
        "ratio": frame.assign(y=np.exp(frame.n - frame.o), n=np.exp(frame.n), o=np.exp(frame.o)),
        "xor": frame.assign(n=frame.n > 0, o=(frame.n > 0) ^ frame.y),
        "balance": frame.assign(n=100 * frame.n, o=100 * frame.n + frame.y * rng.uniform(1, 2)),
    }[kind]
    result = select(frame, "y", leaks="drop")
    assert get_leak_columns(result) == {"n", "o"}
    assert not result.skipped


@pytest.mark.parametrize("row_count", [60, 3000])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_strong_predictors_are_not_leaks(task, row_count):
    for seed in range(3):
        frame, rng = make_table(row_count, seed)
        score = 3 * frame.a + 2 * frame.b + frame.n + rng.normal(size=row_count)
        y = {"binary": score > 0, "multiclass": np.digitize(score, [-2, 2]), "regression": score}
        assert not get_leak_columns(select(frame.assign(y=y[task]), "y"))


@pytest.mark.parametrize("load_table", [load_breast_cancer, load_wine])
def test_accurate_public_features_are_not_leaks(load_table):
    assert not get_leak_columns(select(load_table(as_frame=True).frame, "target"))


def test_column_that_separates_a_tiny_class_by_chance_is_not_a_leak():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(32, 2000))), np.arange(32) < 3
    X[0] += 10 * y  # among 2,000 columns, noise separates three rows as well
    assert not get_leak_columns(select(X, y, method="f-test"))


def test_group_level_column_is_not_a_leak_of_a_group_level_target():
    frame, rng = make_table()
    groups = frame.index // 50
    frame = frame.assign(y=rng.normal(size=30)[groups], n=rng.normal(size=30)[groups])
    assert not get_leak_columns(select(frame, "y", groups=groups))


def test_copies_of_the_duration_and_the_event_are_leaks():
    frame, rng = make_table()
    frame = frame.assign(y=np.exp(frame.a + rng.normal(size=len(frame))), died=frame.index % 3 > 0)
    assert not get_leak_columns(select(frame, "y", event="died"))
    frame = frame.assign(days=frame.y * 365, cause=frame.n.where(frame.died))
    assert get_leak_columns(select(frame, "y", event="died")) == {"days", "cause"}


def test_leak_of_one_of_several_targets_is_detected():
    frame = make_status_table().assign(z=lambda frame: frame.n + frame.o + frame.pop("p"))
    assert get_leak_columns(select(frame, ["z", "y"])) == {"status"}
    assert select(frame, ["z", "y"], leaks="drop").skipped == ["status"]


def test_joint_leak_of_a_public_table_names_both_parts(public_table):
    result = select(public_table("bike_sharing_hourly"), "cnt")
    assert get_leak_columns(result) == {"registered", "casual"}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_drops_the_leak(method):
    frame = make_status_table(200).drop(columns=["o", "p", "q"])
    frame[["a", "b", "n"]] += 10  # chi2 needs non-negative values
    options = {"cv": 2} if METHODS[method].progress_unit == "step" else {}
    result = select(frame, "y", method=method, leaks="drop", **options)
    assert result.skipped == ["status"]
    assert get_leak_columns(result, "info") == {"status"}


def test_drop_repeats_the_check_on_the_remaining_columns():
    frame = make_booking_table().assign(
        status=lambda frame: frame.y, copy=lambda frame: -1 * frame.y
    )
    result = select(frame, "y", leaks="drop")
    assert set(result.skipped) == get_leak_columns(result, "info") == {"status", "copy", "closed"}
    assert {"a", "b"} <= set(result.selected)


@pytest.mark.parametrize("option", ["keep", "given"])
def test_keep_and_given_override_drop(option):
    frame = make_status_table().assign(copy=lambda frame: frame.y + frame.n / 100)
    result = select(frame, "y", leaks="drop", **{option: ["status"]})
    assert "status" in result.selected
    assert result.skipped == ["copy"]
    assert get_leak_columns(result) == {"status"}


def test_choose_restores_a_dropped_leak():
    assert "status" in select(make_status_table(), "y", leaks="drop").choose(keep=["status"]).X


def test_choose_repeats_the_compact_search_and_resolves_the_warning():
    result = select(make_status_table(), "y", compact=True)
    assert result.selected == ["status"]
    adjusted_result = result.choose(drop=["status"])
    assert {"a", "b"} <= set(adjusted_result.selected)
    assert not get_leak_columns(adjusted_result)


def test_drop_works_with_a_pipeline_that_names_the_leak():
    frame = make_status_table(300).assign(status=lambda frame: 1.0 * frame.y)
    columns = make_column_transformer(("passthrough", ["a", "b", "status"]))
    model = make_pipeline(columns, LogisticRegression())
    scores = evaluate(frame, "y", method="f-test", k=2, model=model, cv=2, leaks="drop")
    assert 0.7 < scores.score_all < 0.95


def test_drop_rejects_a_table_that_it_cannot_check_or_would_empty():
    with pytest.raises(InputError, match="needs a target"):
        select(load_iris().data, method="variance", leaks="drop")
    with pytest.raises(InputError, match="leaves no column"):
        select(make_status_table()[["status", "y"]], "y", leaks="drop")


def test_selector_drops_without_a_warning(recwarn):
    frame = make_status_table()
    selector = Selector(leaks="drop").fit(frame.drop(columns="y"), frame.y)
    assert list(selector.get_feature_names_out()) == ["a", "b"]
    assert not [item for item in recwarn if item.category is DataWarning]


@pytest.mark.parametrize(("leaks", "severity"), [("warn", "warning"), ("drop", "info")])
def test_comparison_names_the_leak_once(leaks, severity):
    comparison = compare(make_booking_table(), "y", ["boruta", "f-test", "variance"], leaks=leaks)
    [diagnostic] = [item for item in comparison.diagnostics if item.code == "leak"]
    assert (diagnostic.severity, diagnostic.columns) == (severity, ("closed",))


@pytest.mark.parametrize("leaks", ["warn", "drop"])
def test_leak_diagnostics_survive_save_and_load(tmp_path, leaks):
    frame = make_booking_table().assign(reason=lambda frame: frame.n.where(frame.y))
    result = select(frame, "y", leaks=leaks)
    result.save(tmp_path / "result.json")
    assert nbboruta.load(tmp_path / "result.json").diagnostics == result.diagnostics


def test_evaluation_gives_the_score_without_the_suspects():
    frame = make_status_table()
    scores = evaluate(frame, "y", cv=2)
    clean_scores = evaluate(frame, "y", cv=2, exclude=["status"])
    assert scores.score_all == 1
    assert scores.score_without_leaks == pytest.approx(clean_scores.score_all)
    assert f"{scores.score_without_leaks:.3f}" in scores.summary
    assert clean_scores.score_without_leaks is None


def test_sparse_leak_is_detected():
    frame = make_status_table().assign(status=lambda frame: 1.0 * frame.y)
    X = sparse.csr_array(frame.drop(columns="y").clip(lower=0))
    assert get_leak_columns(select(X, frame.y)) == {6}
    assert select(X, frame.y, leaks="drop").skipped == [6]


@pytest.mark.parametrize("kind", ["tokens", "missing text", "vector", "unrelated text"])
def test_leak_in_derived_features_is_attributed_to_the_source(kind):
    frame, rng = make_table(800)
    words = [f"{first}{second}ing" for first in "bcdfghjklm" for second in ["ank", "ord", "ust"]]
    text = pd.Series([" ".join(rng.choice(words, 9)) for _ in frame.index])
    outcome = np.where(frame.y, rng.choice([" refunded", " cancelled"], len(frame)), "")
    frame["notes"] = {
        "tokens": text + outcome,
        "missing text": text.where(frame.y),
        "vector": list(rng.normal(size=(len(frame), 8)) + np.outer(frame.y, np.eye(8)[0] * 9)),
        "unrelated text": text,
    }[kind]
    expected = [] if kind == "unrelated text" else ["notes"]
    assert select(frame, "y", leaks="drop").skipped == expected


def test_calendar_parts_are_in_the_time_zone_of_the_date():
    frame = make_booking_table()
    frame["closed"] = frame.closed.dt.tz_localize("Asia/Tokyo")
    assert get_leak_columns(select(frame, "y")) == {"closed"}


def test_report_shows_the_warning_once_and_above_the_selection(tmp_path):
    frame = make_status_table(300)
    scores = evaluate(frame, "y", cv=2)
    comparison = compare(frame, "y", ["f-test", "variance"])
    replace(scores.result, evaluation=scores, comparison=comparison).to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    message = escape(scores.diagnostics[0].message)
    assert page.count(message) == 1
    assert page.index(message) < page.index('class="nbb-answer"')
    assert scores._repr_html_().count(message) == 1


@pytest.mark.parametrize("flags", ["", "--evaluate --cv 2", "--evaluate --cv 2 --progress off"])
def test_magic_shows_the_warning_once(shell, capsys, flags):
    shell.push({"frame": make_status_table(300)})
    shell.run_cell(f"%boruta frame --target y --out reduced {flags}").raise_error()
    assert capsys.readouterr().out.count("Possible leak") == 1


def test_magic_drops_the_leak(shell):
    shell.push({"frame": make_status_table(300)})
    shell.run_cell("%boruta frame --target y --leaks drop --out reduced").raise_error()
    assert list(shell.user_ns["reduced"]) == ["a", "b", "y"]
