"""Timestamps, times of day, free text and vectors, from parsing to a loaded result."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, stats
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

from nbboruta import InputError, Selector, evaluate, load, select
from nbboruta.data.derived.tokens import MISSING_TOKEN, split_tokens
from nbboruta.options.validation import resolve_options
from nbboruta.workflows.runner import build_dataset

pytestmark = pytest.mark.filterwarnings("error")

WORDS = [f"{first}{second}x" for first in "abcdefghij" for second in "abcdefghij"]
ROW_COUNT = 500
SOURCES = {"ordered_at", "review", "embedding"}


def make_texts(rng, row_count=ROW_COUNT, words=WORDS):
    return pd.Series([" ".join(row) for row in rng.choice(words, (row_count, 8))])


def make_timestamps(rng, row_count=ROW_COUNT):
    minutes = rng.integers(2 * 365 * 24 * 60, size=row_count)
    return pd.Series(pd.Timestamp("2024") + pd.to_timedelta(minutes, "min"))


def make_table(seed=0):
    """`y` depends on the hour, on the word "late" and on dimension 1. `noise*` is unrelated."""
    rng = np.random.default_rng(seed)
    is_late, vectors = rng.random(ROW_COUNT) < 0.4, rng.normal(size=(ROW_COUNT, 4))
    timestamps = make_timestamps(rng)
    y = 2 * timestamps.dt.hour.between(9, 16) - 2 * is_late + vectors[:, 1]
    return pd.DataFrame(
        {
            "ordered_at": timestamps,
            "review": make_texts(rng) + np.where(is_late, ", LATE!", ""),
            "embedding": list(vectors),
            "noise_text": make_texts(rng),
            "noise_number": rng.normal(size=ROW_COUNT),
            "y": y + 0.3 * rng.normal(size=ROW_COUNT),
        }
    )


def select_single_column(column, y, **options):
    return select(pd.DataFrame({"column": column}), np.asarray(y, dtype=float), **options)


def get_skip_codes(result):
    return {column.label: column.note_code for column in result.schema.candidates}


@pytest.fixture(scope="module")
def table():
    return make_table()


@pytest.fixture(scope="module")
def result(table):
    return select(table, "y")


def test_each_source_gets_one_decision_and_stays_unchanged_in_data(table, result):
    assert set(result.confirmed) == SOURCES
    assert len(result.table) == table.shape[1] - 1
    pd.testing.assert_frame_equal(result.data, table[["ordered_at", "review", "embedding", "y"]])


def test_encoded_columns_hold_the_derived_features(table, result):
    X = result.X
    assert {"ordered_at", "review_late", "embedding_0", "embedding_3"} <= set(X)
    assert len(X.filter(like="review").columns) < 5
    assert X.review_late.dtype == np.uint8
    assert X.review_late.tolist() == table.review.str.contains("LATE").tolist()
    times = table.ordered_at.dt
    parts = {
        "hour": times.hour,
        "weekday": times.day_of_week,
        "day": times.day,
        "month": times.month,
    }
    for name, expected in parts.items():
        assert X[f"ordered_at_{name}"].tolist() == expected.tolist()


def test_reason_names_the_strongest_feature(result):
    reasons = result.table.reason
    assert "hour of ordered_at" in reasons["ordered_at"]
    assert "'late' in review" in reasons["review"]
    assert "dimension 1 of embedding" in reasons["embedding"]


def test_loaded_and_unpickled_results_encode_new_rows_identically(result, tmp_path):
    new_rows = make_table(seed=1)
    new_rows.loc[0, sorted(SOURCES)] = None
    expected = result.transform(new_rows, encoded=True)
    result.save(tmp_path / "result.json")
    for restored in (load(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(restored.transform(new_rows, encoded=True), expected)
    assert expected.filter(regex="ordered_at|embedding").iloc[0].isna().all()
    pd.testing.assert_frame_equal(result.transform(new_rows[:1], encoded=True), expected[:1])


def test_selector_supports_sources_and_names_encoded_columns(table, result):
    X, y = table.drop(columns="y"), table.y
    selector = Selector().fit(X, y)
    assert set(selector.transform(X)) == set(X.columns[selector.get_support()]) == SOURCES
    encoded = selector.set_params(encoded=True).transform(X)
    assert list(encoded) == list(selector.get_feature_names_out()) == list(result.X)


def test_polars_frame_gives_the_same_features(table, result):
    frame = pl.DataFrame({label: column.tolist() for label, column in table.items()})
    frame = frame.with_columns(embedding=pl.Series([list(row) for row in table.embedding]))
    pd.testing.assert_frame_equal(select(frame, "y").X, result.X)


def test_disabled_option_skips_text_and_vectors(table):
    result = select(table, "y", derived_features=False, keep=["ordered_at"])
    assert result.skipped == ["review", "embedding", "noise_text"]
    assert get_skip_codes(result)["review"] == "free_text"
    assert list(result.X.filter(like="ordered_at")) == ["ordered_at"]


def test_user_label_wins_a_collision_with_a_derived_name(table):
    extended = table.assign(ordered_at_hour=table.noise_number)
    X = select(extended, "y", keep=["ordered_at_hour"]).X
    assert X.ordered_at_hour.equals(table.noise_number.rename("ordered_at_hour"))
    assert X.ordered_at_hour_.tolist() == table.ordered_at.dt.hour.tolist()


@pytest.mark.parametrize(
    ("label", "values"), [("review", 1.5), ("embedding", [[1.0, 2.0]] * ROW_COUNT)]
)
def test_transform_rejects_a_source_of_another_type(table, result, label, values):
    with pytest.raises(InputError, match=label):
        result.transform(table.assign(**{label: values}), encoded=True)


# Timestamps


@pytest.mark.parametrize(
    "convert",
    [
        lambda times: times.dt.strftime("%H:%M"),
        lambda times: times.dt.strftime("%I:%M %p"),
        lambda times: times.dt.strftime("%d-%m-%Y %H.%M"),
        lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%S+05:30"),
        lambda times: times.dt.strftime("%d/%m/%Y %H:%M -0800"),
        lambda times: times.dt.time,
        lambda times: times.dt.tz_localize("Asia/Tokyo"),
        lambda times: times.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=-3))),
    ],
)
def test_hour_is_the_local_hour_in_every_format(table, convert):
    result = select_single_column(convert(table.ordered_at), table.y)
    assert result.X.column_hour.tolist() == table.ordered_at.dt.hour.tolist()


def test_later_timestamps_are_converted_to_the_fitted_time_zone(table):
    times = table.ordered_at.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    result = select_single_column(times, table.y)
    for later in (times.dt.tz_convert("UTC"), times.dt.tz_convert("Asia/Tokyo").astype(str)):
        encoded = result.transform(pd.DataFrame({"column": later}), encoded=True)
        assert encoded.column_hour.tolist() == times.dt.hour.tolist()


def test_constant_parts_and_elapsed_times_yield_no_columns(table):
    columns = {"day": table.ordered_at.dt.normalize()}
    columns["elapsed"] = table.ordered_at - columns["day"]
    X = select(pd.DataFrame(columns), table.y, keep=list(columns)).X
    assert list(X) == ["day", "day_weekday", "day_day", "day_month", "elapsed"]


def make_series(seed, amplitude, autocorrelation):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024", periods=ROW_COUNT, freq="h")
    noise = signal.lfilter([1], [1, -autocorrelation], rng.normal(size=ROW_COUNT))
    y = noise + amplitude * np.sin(2 * np.pi * times.hour.to_numpy() / 24)
    return pd.DataFrame({"time": times, "noise": rng.normal(size=ROW_COUNT), "y": y})


@pytest.mark.parametrize("options", [{}, {"time": "time"}])
def test_smooth_daily_cycle_is_confirmed_in_an_autocorrelated_series(options):
    result = select(make_series(0, amplitude=2, autocorrelation=0.9), "y", **options)
    assert "time" in result.confirmed
    assert "time_hour" in result.X
    assert ("time" in result.X) == (not options)


def test_random_walk_does_not_confirm_its_time_column():
    run_count = 8
    tables = (make_series(seed, amplitude=0, autocorrelation=1) for seed in range(run_count))
    errors = sum("time" in select(table, "y", time="time").confirmed for table in tables)
    assert errors <= stats.binom.ppf(0.99, run_count, 0.05)


# Free text


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don\N{RIGHT SINGLE QUOTATION MARK}t 'buy' it!", ["don't", "buy", "it"]),
        ("बहुत अच्छी किताब।", ["बहुत", "अच्छी", "किताब"]),
        ("Очень ПЛОХО\N{THUMBS DOWN SIGN}", ["очень", "плохо", "\N{THUMBS DOWN SIGN}"]),
        (" ", [MISSING_TOKEN]),
    ],
)
def test_split_tokens_keeps_words_whole_in_any_script(text, tokens):
    assert split_tokens(text) == tokens


def test_identifiers_and_categories_are_not_free_text(table):
    rng = np.random.default_rng(0)
    numbers = pd.Series(rng.permutation(ROW_COUNT)).astype(str)
    columns = {
        "code": "a-b-c-" + numbers,
        "template": "Order number " + numbers,
        "name": rng.choice(WORDS, ROW_COUNT) + " " + pd.Series(rng.choice(WORDS, ROW_COUNT)),
        "unshared": make_texts(rng, words=[f"w{index}" for index in range(20_000)]),
        "product": rng.choice(make_texts(rng, 100), ROW_COUNT),
        "ragged": [[1.0] * (1 + index % 2) for index in range(ROW_COUNT)],
    }
    result = select(pd.DataFrame(columns), table.y, keep=["product"])
    assert get_skip_codes(result) == {
        **dict.fromkeys(["code", "template", "name"], "identifier"),
        "unshared": "free_text",
        "product": "",
        "ragged": "unsupported_dtype",
    }
    assert result.X["product"].dtype == "category"


def test_text_that_is_informative_only_by_being_missing_is_confirmed(table):
    result = select_single_column(table.noise_text.where(table.y > 0), table.y)
    assert f"column_{MISSING_TOKEN}" in result.X


def test_token_below_the_privacy_limit_is_never_stored(table, tmp_path):
    is_rare = np.arange(ROW_COUNT) < 9
    texts = table.review + np.where(is_rare, " secretword", "")
    select_single_column(texts, table.y + 50 * is_rare).save(tmp_path / "result.json")
    tokens = load(tmp_path / "result.json").transform(pd.DataFrame({"column": texts}), encoded=True)
    assert "column_late" in tokens
    assert "column_secretword" not in tokens


def test_vocabulary_on_a_subset_of_rows_equals_a_refit(table):
    def get_vocabulary(problem):
        [block] = problem.derived_blocks.values()
        return [block.extractor.feature_names[i] for i in block.fit_features(problem.row_indices)]

    frame, options, rows = table[["review", "y"]], resolve_options({}), np.arange(120)
    problem = build_dataset(frame, "y", options).problem
    refitted = get_vocabulary(build_dataset(frame.take(rows), "y", options).problem)
    assert get_vocabulary(problem.take_rows(rows)) == refitted
    assert len(refitted) < len(get_vocabulary(problem))


def test_token_that_a_stronger_column_masks_is_in_x(table):
    y = 20 * table.noise_number + table.review.str.contains("LATE")
    y += 0.1 * np.random.default_rng(0).normal(size=ROW_COUNT)
    assert "review_late" in select(table[["review", "noise_number"]], y).X


def test_unrelated_sources_keep_the_error_rate(table):
    run_count, X = 15, table.drop(columns="y")
    targets = np.random.default_rng(0).normal(size=(run_count, ROW_COUNT))
    errors = sum(bool(select(X, y).confirmed) for y in targets)
    assert errors <= stats.binom.ppf(0.99, run_count, 0.05)


# Other methods and options


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3, "cv": 2},
        {"compact": True, "cv": 2},
        {"model": "lightgbm"},
        {"model": Ridge()},
        {"method": "powershap"},
        {"method": "f-test", "k": 3},
        {"method": "mutual-info", "k": 3},
        {"method": "tree-importance", "k": 3},
        {"method": "rfe", "k": 3, "cv": 2},
        {"method": "lasso", "penalty": 0.2},
        {"families": {"texts": ["review", "noise_text"]}, "drop": ["noise_text"]},
        {"groups": np.arange(ROW_COUNT) // 5, "weights": 1 + np.arange(ROW_COUNT) % 2},
    ],
    ids=lambda options: "-".join(map(str, [*options, options.get("method", "")])),
)
def test_method_selects_the_sources(table, options):
    result = select(table, "y", **options)
    assert set(result.selected) == SOURCES
    assert "'late' in review" in result.table.reason["review"]
    assert "review_late" in result.X


def test_evaluate_scores_the_derived_features(table):
    assert evaluate(table, "y", cv=2).folds.selected.mean() > 0.8


def test_given_timestamp_adjusts_for_its_hour(table):
    is_open = table.ordered_at.dt.hour.between(9, 16)
    result = select(table.assign(proxy=is_open + table.noise_number / 2), "y", given=["ordered_at"])
    assert set(result.confirmed) == {"review", "embedding"}


def test_given_text_is_refused(table):
    with pytest.raises(InputError, match="given column 'review'"):
        select(table, "y", given=["review"])


def test_each_target_is_attributed_its_source(table):
    targets = pd.DataFrame(
        {"is_late": table.review.str.contains("LATE"), "hour": table.ordered_at.dt.hour + 0.5}
    )
    result = select(table[["ordered_at", "review", "noise_text"]], targets, k=2, cv=2)
    assert result.table.reason["review"].startswith("Relevant to is_late.")
    assert result.table.reason["ordered_at"].startswith("Relevant to hour.")
    assert {"review_late", "ordered_at_hour"} <= set(result.X)


def test_pipeline_that_vectorizes_the_text_receives_it(table):
    encoder = make_column_transformer(
        (TfidfVectorizer(max_df=0.9), "review"), ("passthrough", ["noise_number"])
    )
    frame = table[["review", "noise_number", "y"]]
    model = make_pipeline(encoder, Ridge())
    assert select(frame, "y", method="forward", k=1, model=model, cv=2).selected == ["review"]


def test_scorer_receives_the_source_columns(table):
    def score_reversed_rows(model, X, y):
        assert set(X) <= set(table)
        return r2_score(y[::-1], model.predict(X[::-1]))

    options = {"method": "forward", "k": 1, "cv": 2, "scoring": score_reversed_rows}
    frame = table[["review", "noise_text", "y"]]
    assert select(frame, "y", model=LinearRegression(), **options).selected == ["review"]
