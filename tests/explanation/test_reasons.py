"""Reason sentences and effect sizes agree with the data."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_tables import make_grouped_table, make_signal_table

from nbboruta import load, select
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.methods import METHODS
from nbboruta.results.sizing import replace_status

pytestmark = pytest.mark.filterwarnings("error")
NUMBER_PATTERN = r"(-?[\d,]*\.?\d+(?:e[-+]\d+)?)"


def parse_numbers(pattern, sentence):
    """Match the whole sentence, and return the number at each #. `.*` matches any text."""
    expression = re.escape(pattern).replace(r"\#", NUMBER_PATTERN).replace(r"\.\*", ".*")
    match = re.fullmatch(expression, sentence)
    assert match, sentence
    return [float(number.replace(",", "")) for number in match.groups()]


@pytest.fixture(scope="module")
def price_table():
    """A table with one feature for each effect shape and column type."""
    rng, row_count = np.random.default_rng(0), 4000
    names = ["linear", "quadratic", "sine", "tail", "scale", "left", "right", "nullable", "noise"]
    X = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=names)
    X["nullable"] = X.nullable.mask(rng.random(row_count) < 0.2)
    X["hour"], X["flag"] = rng.integers(0, 24, row_count), rng.random(row_count) < 0.3
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.uniform(0, 1460, row_count), "D")
    X["delay"] = pd.to_timedelta(rng.exponential(5, row_count), "h")
    X["city"] = rng.choice(["Oslo", "Rome", "Lima", "Pune", "Kyiv"], row_count)
    sizes = ["S", "M", "L"]
    X["fit"] = pd.Categorical(rng.choice(sizes, row_count), sizes, ordered=True)
    y = -X.linear + 0.7 * X.quadratic**2 + np.sin(5 * X.sine) + 5 * (X["tail"] > 2.2)
    y += 2 * X.nullable.isna() + 1.5 * np.sign(X.left * X.right) + 3 * (X.hour == 3) + X.flag
    y += X.day.dt.year / 2 + X.delay.dt.total_seconds() / 3e4
    y += 2 * (X.city == "Lima") + 0.7 * X.fit.cat.codes
    return X.assign(price=10 * (y - 1000 + rng.normal(size=row_count) * np.exp(0.6 * X.scale)))


@pytest.fixture(scope="module")
def price_reasons(price_table):
    return select(price_table, "price").table.reason


def test_trend_reports_the_means_of_the_outer_bins(price_table, price_reasons):
    pattern = (
        "Mean price falls as linear rises: # (# rows) where linear is under #, "
        "against # (# rows) where it is # or more."
    )
    start, start_rows, low, end, end_rows, high = parse_numbers(pattern, price_reasons["linear"])
    assert start_rows == (price_table.linear < low).sum()
    assert end_rows == (price_table.linear >= high).sum()
    assert start == pytest.approx(price_table.price[price_table.linear < low].mean(), abs=0.5)
    assert end == pytest.approx(price_table.price[price_table.linear >= high].mean(), abs=0.5)


@pytest.mark.parametrize(
    ("label", "condition", "get_mask"),
    [
        ("nullable", "missing, against # (# rows) where it is known", pd.isna),
        ("hour", "3, against # (# rows) elsewhere", lambda column: column == 3),
        ("city", "'Lima', against # (# rows) elsewhere", lambda column: column == "Lima"),
        ("flag", "True, against # (# rows) where it is False", lambda column: column),
    ],
)
def test_subset_reports_both_means(price_table, price_reasons, label, condition, get_mask):
    pattern = f"Mean price is # (# rows) where {label} is {condition}."
    expected = price_table.price.groupby(~get_mask(price_table[label])).agg(["mean", "size"])
    assert parse_numbers(pattern, price_reasons[label]) == pytest.approx(
        expected.to_numpy().ravel(), abs=0.5
    )


@pytest.mark.parametrize(
    ("label", "pattern"),
    [
        ("quadratic", "is lowest where .*, against .* where it is under .*, and .* where it is"),
        ("sine", "is non-monotonic"),
        ("tail", r"where tail is 2\.\d+ or more, against"),
        ("scale", "^The standard deviation of price rises"),
        ("day", r"rises with later day: .* is before 2020-\d\d-01, .* is 2023-\d\d-01 or later"),
        ("delay", "rises .* hours or more"),
        ("fit", "rises .* from 'S' to 'L'"),
        ("noise", r"^No significant association: the permutation p-value is \d\.\d\d"),
    ],
)
def test_reason_matches_effect_shape_and_column_type(price_reasons, label, pattern):
    assert re.search(pattern, price_reasons[label])


def test_interaction_names_its_partner_and_both_directions(price_reasons):
    assert re.search(r"rises from \S+ to \S+ where right is \S+ or more", price_reasons["left"])
    assert re.search(r"falls from \S+ to \S+ where right is under", price_reasons["left"])
    assert re.match(
        r"As left rises from low \(under \S+\) to high \(\S+ or more\), "
        r".*\([\d,]+ and [\d,]+ rows\)",
        price_reasons["left"],
    )


def test_product_is_described_as_interaction_rather_than_spread():
    frame = make_signal_table(row_count=2000)
    frame["y"] = frame.a * frame.b + frame.pop("n0")
    reasons = select(frame, "y").table.reason
    assert "where b is" in reasons["a"]
    assert "where a is" in reasons["b"]


def test_small_outer_bin_does_not_mask_a_trend():
    rng = np.random.default_rng(0)
    cars = rng.choice(5, 3000, p=[0.1, 0.3, 0.4, 0.19, 0.01])
    price = np.where(cars == 4, 1, cars) + rng.normal(size=3000)
    reason = select(pd.DataFrame({"cars": cars, "price": price}), "price").table.reason["cars"]
    assert reason.endswith("as cars rises from 0 to 3.")


def test_reported_rates_are_weighted():
    rng = np.random.default_rng(0)
    flag, has_high_weight = rng.random(3000) < 0.5, rng.random(3000) < 0.3
    churn = rng.random(3000) < np.where(flag == has_high_weight, 0.8, 0.2)
    weights = np.where(has_high_weight, 20, 1)
    frame = pd.DataFrame({"flag": flag, "churn": churn, "weight": weights})
    reason = select(frame, "churn", weights="weight").table.reason["flag"]
    pattern = "Churn is #% (# rows) where flag is True, against #% (# rows) where it is False."
    rates = parse_numbers(pattern, reason)[::2]
    expected = [100 * np.average(churn[mask], weights=weights[mask]) for mask in (flag, ~flag)]
    assert rates == pytest.approx(expected, abs=0.5)


def test_multiclass_reason_names_a_class():
    reason = select(make_signal_table(task="multiclass"), "y").table.reason["a"]
    assert re.match("The share of ('top' in y rises|'low' in y falls)", reason)


def test_date_target_is_formatted_as_dates():
    frame = make_signal_table(task="regression")
    frame["y"] = pd.Timestamp("2021-06-01") + pd.to_timedelta(30 * frame.y, "D")
    reason = select(frame, "y").table.reason["a"]
    assert re.match("Mean y rises as a rises: 2021-04-.. .* against 2021-07-", reason)


def test_target_outlier_does_not_reverse_the_direction():
    frame = make_signal_table(task="regression")
    frame.loc[frame.a.idxmin(), "y"] = 1e9
    assert select(frame, "y").table.reason["a"].startswith("Median y rises")


def test_suppressor_is_described_after_adjustment():
    signal, shared, noise = np.random.default_rng(0).normal(size=(3, 2000))
    frame = pd.DataFrame({"mixed": signal + shared, "shared": shared, "y": signal + 0.2 * noise})
    reason = select(frame, "y", method="lasso").table.reason["shared"]
    assert reason == "Adjusted for the stronger columns, y falls as shared rises."


@pytest.mark.parametrize("method", ["boruta", "f-test"])
def test_effect_is_the_correlation_for_numeric_and_categorical_features(method):
    rng = np.random.default_rng(0)
    number, level, noise = rng.normal(size=3000), rng.integers(0, 6, 3000), rng.normal(size=3000)
    y = 0.5 * number + 0.5 * (level - 2.5) / level.std() + 0.5**0.5 * noise
    frame = pd.DataFrame({"number": number, "level": np.array(list("uvwxyz"))[level]})
    effects = select(frame, y, method=method).table.effect
    assert effects.tolist() == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.parametrize("row_count", [20, 60, 3000])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_noise_has_no_effect_even_if_a_filter_selects_it(row_count, task):
    frame = make_signal_table(row_count=row_count, noise_count=40, task=task)
    frame = frame.drop(columns=["a", "b"])
    codes = np.random.default_rng(0).integers(0, row_count // 6, row_count)
    frame["levels"] = [f"k{code}" for code in codes]
    assert select(frame, "y", method="f-test").table.effect.max() < 0.05


def test_spurious_group_level_association_has_no_effect():
    table = select(make_grouped_table(0), "y", groups="subject").table
    assert table.effect[table.effect > 0].index.tolist() == ["signal"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_explains_every_column(method):
    frame = make_signal_table(row_count=200, noise_count=2)
    frame = frame.assign(constant=1, text=[f"row {index}" for index in range(200)])
    frame[["a", "b", "n0", "n1"]] += 9  # chi2 requires non-negative values
    options = {"cv": 2} if METHODS[method].has_option("cv") else {}
    table = select(frame, "y", method=method, **options).table
    assert table.reason.str.endswith(".").all()
    assert table.reason["a"].startswith("y rises")
    assert table.reason["text"].startswith("Skipped: an identifier")
    assert table.effect[table.decision != "skipped"].between(0, 1).all()
    assert table.evidence["a"]


def test_evidence_is_model_if_a_model_is_named():
    assert set(select(make_signal_table(), "y", model="lightgbm").table.evidence) == {"model"}


def test_reasons_are_stored_without_rows_and_not_computed_while_running(tmp_path):
    result = select(make_signal_table().assign(constant=1), "y")
    result.save(tmp_path / "result.json")
    without_rows = result.copy_without_rows()
    unpickled = pickle.loads(pickle.dumps(without_rows))
    for restored in (without_rows, load(tmp_path / "result.json"), unpickled):
        assert restored.table[["effect", "reason"]].equals(result.table[["effect", "reason"]])
    assert replace_status(result, RunStatus.RUNNING).table.reason["a"] == ""
    legacy_result = replace(without_rows, stored_reasons=None)  # an older file stores no reasons
    assert legacy_result.table.effect.isna().all()


def test_reasons_show_only_frequent_levels_and_rounded_values():
    frame = make_signal_table(task="regression")
    frame["segment"] = np.where(frame.a > 0, "upper", "lower")
    frame.loc[frame.y.nlargest(2).index, "segment"] = "rare"
    text = " ".join(select(frame, "y").table.reason)
    assert set(re.findall(r"'(\w+)'", text)) == {"upper", "lower"}
    assert max(map(len, re.findall(r"\d\.(\d+)", text))) <= 3


@pytest.mark.parametrize("seed", range(12))
def test_extreme_columns_get_valid_reasons(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.choice([9, 30, 300]))
    frame = pd.DataFrame(
        {
            "large": values * 1e300,
            "small": values * 1e-300,
            "infinite": np.where(np.abs(values) > 0.6, np.inf * np.sign(values), values),
            "large integer": (values * 100).astype(int) + 2**60,
            "constant or missing": np.where(values > 0, 1, np.nan),
            "sparse": values * (values > 1),
            "date": np.datetime64("2020", "s") + (values * 3e9).astype("m8[s]"),
            "text": np.where(values > 0, "yes", None),
            7: values.astype(np.float32).round(),
        }
    )
    targets = [values > 0, values, np.digitize(values, [-0.5, 0.5]), np.exp(20 * values)]
    method = ("boruta", "tree-importance")[seed // len(targets) % 2]
    result = select(frame, targets[seed % len(targets)], method=method)
    assert result.plot("effects").axes
    assert result.table.reason.str.endswith(".").all()
    assert not result.table.reason.str.contains(r"\bnan\b").any()
    assert result.table.effect[result.table.decision != "skipped"].between(0, 1).all()


def test_effect_under_given_is_the_partial_correlation():
    age, dose_residual, noise = np.random.default_rng(0).normal(size=(3, 3000))
    frame = pd.DataFrame({"age": age, "dose": 2 * age + dose_residual, "proxy": age + noise[::-1]})
    y = 5 * age - dose_residual + noise  # the marginal association with dose is positive
    table = select(frame.assign(y=y), "y", given="age").table
    assert table.reason["dose"].startswith("Controlling for age, y falls as dose rises")
    assert table.effect["dose"] == pytest.approx(0.5**0.5, abs=0.12)
    assert "given age" in table.reason["proxy"]
    assert table.effect["proxy"] == 0
    assert table.reason["age"].startswith("Given")


def test_effect_under_given_uses_the_adapted_basis():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["a", "b", "c", "dose"])
    confounder = 3 * frame.a * frame.b * frame.c  # outside the fixed basis of pairwise products
    y = confounder + frame.dose + rng.normal(size=3000)
    table = select(frame, y, given=["a", "b", "c"]).table
    assert table.effect["dose"] == pytest.approx(0.5**0.5, abs=0.1)


def test_weak_trend_that_is_collinear_with_given_is_described():
    age, dose_residual, noise = np.random.default_rng(0).normal(size=(3, 3000))
    frame = pd.DataFrame({"age": age, "dose": 2 * age + dose_residual})
    table = select(frame, age + 0.12 * dose_residual + noise, given="age").table
    assert table.reason["dose"].startswith("Controlling for age, the target rises as dose rises")


def test_family_member_reports_only_its_own_effect():
    families = {"signal": ["a", "n0"], "noise": ["n1", "n2"]}
    table = select(make_signal_table(), "y", families=families).table
    assert table.reason["a"].startswith("y rises")
    assert table.reason["n0"].startswith("Selected with its family 'signal', though")
    assert table.effect["n0"] < 0.1
    assert "its family 'noise'" in table.reason["n1"]


def test_survival_reason_reports_relative_event_rates():
    rng = np.random.default_rng(0)
    smokes = rng.random(4000) < 0.5
    event_times, censoring_times = rng.exponential(np.where(smokes, 1, 2)), rng.exponential(2, 4000)
    days, died = np.minimum(event_times, censoring_times), event_times < censoring_times
    frame = pd.DataFrame({"smokes": smokes, "days": days, "died": died})
    reason = select(frame, "days", event="died").table.reason["smokes"]
    pattern = (
        "The relative rate of died is #\N{MULTIPLICATION SIGN} (# rows) where smokes is True, "
        "against #\N{MULTIPLICATION SIGN} (# rows) where it is False."
    )
    assert np.divide(*parse_numbers(pattern, reason)[::2]) == pytest.approx(2, rel=0.15)


def select_with_binary_effect(task, seed, effect_size):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(300, 20))).assign(treated=rng.permutation(300) % 2)
    shift = (frame.treated.to_numpy() - 0.5) * effect_size
    if task == "survival":
        event_times, censoring_times = rng.exponential(np.exp(shift)), rng.exponential(2, 300)
        durations = np.minimum(event_times, censoring_times)
        return select(frame, durations, event=event_times < censoring_times)
    return select(frame, rng.random(300) < 0.5 + shift if task == "binary" else rng.normal(shift))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "regression", "survival"])
def test_detectable_effect_has_the_stated_power(task):
    diagnostics = select_with_binary_effect(task, 0, 0).copy_without_rows().diagnostics
    [note] = [item.message for item in diagnostics if item.code == "detectable_effect"]
    if task == "binary":
        effect_size = np.ptp(parse_numbers(".* from #% to #% between .*", note)) / 100
    elif task == "survival":
        effect_size = np.log(*parse_numbers(".* #-fold .*", note))
    else:
        [effect_size] = parse_numbers(".* by # .*", note)
    run_count = 20
    results = (select_with_binary_effect(task, seed, effect_size) for seed in range(run_count))
    detected_runs = sum("treated" in result.confirmed for result in results)
    assert stats.binom.ppf(0.005, run_count, 0.8) <= detected_runs < run_count


def test_tentative_reason_under_a_named_model_refers_to_the_model():
    result = select(make_signal_table(noise_count=3), "y", model="lightgbm", max_rounds=2)
    reasons = result.table.reason[result.tentative]
    assert len(reasons)
    assert reasons.str.endswith("the model did not clearly use it.").all()


@pytest.mark.parametrize(
    ("rare_label", "common_label", "expected_start"),
    [
        ("bad", "good", "The share of 'bad' in y rises"),
        ("sick", "healthy", "The share of 'sick' in y rises"),
        ("no", "yes", "y falls"),
    ],
)
def test_reason_describes_the_rarer_class_unless_labels_are_boolean(
    rare_label, common_label, expected_start
):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["risk", "noise"])
    table["y"] = np.where(table.risk + rng.normal(size=1000) > 1.5, rare_label, common_label)
    assert select(table, "y").table.reason["risk"].startswith(expected_start)


@pytest.mark.parametrize("common_label", ["good", "acceptable"])  # sorted after and before "bad"
@pytest.mark.parametrize("options", [{}, {"given": ["age"]}])
def test_direction_without_figures_is_that_of_the_named_class(common_label, options):
    rng = np.random.default_rng(0)
    risk = rng.normal(size=600)
    # Past the best 100 columns, a reason has only a direction.
    table = pd.DataFrame(risk[:, None] + rng.normal(size=(600, 110)) / 2).add_prefix("risk_")
    table = table.assign(age=rng.normal(size=600), y=np.where(risk > 0.8, "bad", common_label))
    reasons = select(table, "y", **options).table.reason.drop("age")
    assert reasons.str.contains("share of 'bad' in y rises").all()


@pytest.mark.parametrize("common_label", ["good", "acceptable"])
def test_direction_of_a_suppressor_is_that_of_the_named_class(common_label):
    risk, bias, noise = np.random.default_rng(0).normal(size=(3, 2000))
    labels = np.where(risk + noise > 0.8, "bad", common_label)
    table = pd.DataFrame({"measured_risk": risk + 0.4 * bias, "bias": bias, "y": labels})
    reason = select(table, "y").table.reason["bias"]
    assert reason.startswith("Adjusted for the stronger columns, the share of 'bad' in y falls")
