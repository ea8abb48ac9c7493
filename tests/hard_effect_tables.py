"""Synthetic tables that tend to cause false positives or false negatives.

Each of `TABLE_FACTORIES` takes a seed, and returns the table, the options for `select` and the set
of relevant columns. The target is "y".
"""

import numpy as np
import pandas as pd
from scipy import signal


def make_noise_table(rng, row_count, column_count, prefix="n"):
    return pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix(prefix)


def make_autocorrelated_values(rng, row_count, column_count, autocorrelation):
    """Return independent AR(1) series, one per column."""
    return signal.lfilter(
        [1], [1, -autocorrelation], rng.normal(size=(row_count, column_count)), axis=0
    )


# ---- Prone to false positives


def make_correlated_sparse_flags_table(seed, row_count=3000):
    """Clusters of rare, correlated flags and an unrelated rare class."""
    rng = np.random.default_rng(seed)
    events = rng.random((row_count, 15)) < rng.uniform(0.001, 0.02, 15)
    flags = np.repeat(events, 8, axis=1) & (rng.random((row_count, 120)) < 0.9)
    return pd.DataFrame(flags).add_prefix("n").assign(y=rng.random(row_count) < 0.02), {}, set()


def make_heavy_tailed_table(seed, row_count=1500):
    """Sparse Pareto features and an unrelated Cauchy target."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        rng.pareto(1, (row_count, 60)) * (rng.random((row_count, 60)) < 0.05)
    ).add_prefix("n")
    return frame.assign(y=rng.standard_cauchy(row_count)), {}, set()


def make_shared_missingness_table(seed, row_count=1500):
    """The same 10% of the rows are missing in every feature, as after a left join."""
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 80).join(make_noise_table(rng, row_count, 2, "x"))
    y = 2 * frame.x0 + np.exp(frame.x1) + 0.5 * rng.normal(size=row_count)
    return frame.mask(np.tile(rng.random((row_count, 1)) < 0.1, 82)).assign(y=y), {}, {"x0", "x1"}


def make_product_with_correlated_noise_table(seed, row_count=2500):
    rng = np.random.default_rng(seed)
    frame = (
        make_noise_table(rng, row_count, 15)
        .add(rng.normal(size=row_count), axis=0)
        .join(make_noise_table(rng, row_count, 2, "x"))
    )
    return frame.assign(y=frame.x0 * frame.x1 + 0.5 * rng.normal(size=row_count)), {}, {"x0", "x1"}


def make_repeated_items_table(seed, row_count=20_000):
    """Rows repeat with Pareto frequencies, and the target is independent for each row."""
    rng = np.random.default_rng(seed)
    popularity = rng.pareto(1.5, 3000) + 0.1
    items = make_noise_table(rng, 3000, 5).assign(sales=popularity)
    item_indices = rng.choice(3000, row_count, p=popularity / popularity.sum())
    frame = items.iloc[item_indices].reset_index(drop=True)
    return frame.assign(y=rng.random(row_count) < 0.03), {}, set()


def make_survey_weights_table(seed, row_count=800):
    """The noise features have their largest values in the rows of largest weight."""
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, 1.5, row_count)
    frame = (
        make_noise_table(rng, row_count, 15)
        .mul(weights**0.5, axis=0)
        .assign(x=rng.normal(size=row_count), w=weights)
    )
    return frame.assign(y=2 * frame.x + rng.normal(size=row_count)), {"weights": "w"}, {"x"}


def make_crossed_effects_table(seed, row_count=3000):
    """Noise features are constant within a day or within a shop."""
    rng = np.random.default_rng(seed)
    day, shop = rng.integers(150, size=row_count), rng.zipf(1.3, row_count) % 60
    day_effects = make_autocorrelated_values(rng, 150, 9, 0.9)
    shop_effects = rng.normal(size=(60, 9))
    frame = pd.DataFrame(np.hstack([day_effects[day, 1:], shop_effects[shop, 1:]])).add_prefix("n")
    frame = frame.assign(x=rng.normal(size=row_count), day=day, shop=shop)
    y = (
        0.5 * day_effects[day, 0]
        + shop_effects[shop, 0]
        + 0.3 * frame.x
        + rng.normal(size=row_count)
    )
    return frame.assign(y=y), {"time": "day", "groups": "shop"}, {"x"}


def make_short_panel_table(seed, subject_count=300, year_count=8):
    """Many subjects, each with a short random walk."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(subject_count, year_count, 17)).cumsum(axis=1).reshape(-1, 17)
    subject, year = np.divmod(np.arange(subject_count * year_count), year_count)
    frame = (
        pd.DataFrame(walks[:, 2:]).add_prefix("n").assign(subject=subject, year=year, x=walks[:, 1])
    )
    frame["school"] = rng.normal(size=subject_count)[subject]
    y = walks[:, 0] + 0.3 * frame.x + frame.school + 0.2 * year
    return frame.assign(y=y), {"time": "year", "groups": "subject"}, {"x", "school"}


def make_irregular_panel_table(seed, row_count=2000):
    """Each time step has one row, from a random subject."""
    rng = np.random.default_rng(seed)
    subject, time = rng.integers(50, size=row_count), rng.permutation(row_count)
    time_effects = make_autocorrelated_values(rng, row_count, 8, 0.995)[time] / 10
    subject_effects = rng.normal(size=(50, 8))[subject]
    frame = pd.DataFrame(np.hstack([time_effects[:, 1:], subject_effects[:, 1:]])).add_prefix("n")
    frame = frame.assign(x=rng.normal(size=row_count), subject=subject, time=time)
    y = time_effects[:, 0] + subject_effects[:, 0] + 0.3 * frame.x + rng.normal(size=row_count)
    return frame.assign(y=y), {"time": "time", "groups": "subject"}, {"x"}


def make_drifting_walks_table(seed, row_count=800):
    rng = np.random.default_rng(seed)
    walks = make_autocorrelated_values(rng, row_count, 22, 1) + np.outer(
        np.arange(row_count), rng.normal(0, 0.05, 22)
    )
    frame = pd.DataFrame(walks[:, 2:]).add_prefix("n").assign(x=walks[:, 1], t=range(row_count))
    return frame.assign(y=walks[:, 0] + frame.x), {"time": "t"}, {"x"}


def make_persistent_binary_target_table(seed, row_count=3000):
    rng = np.random.default_rng(seed)
    series = make_autocorrelated_values(rng, row_count, 21, 0.97) / 4
    frame = (
        pd.DataFrame(series[:, 1:])
        .add_prefix("n")
        .assign(x=rng.normal(size=row_count), t=range(row_count))
    )
    return frame.assign(y=series[:, 0] + 0.3 * frame.x > 1), {"time": "t"}, {"x"}


def make_moving_average_table(seed, row_count=1200):
    rng = np.random.default_rng(seed)
    averages = (
        pd.DataFrame(rng.normal(size=(row_count + 59, 21))).rolling(60).mean().to_numpy()[59:] * 8
    )
    frame = (
        pd.DataFrame(averages[:, 1:])
        .add_prefix("n")
        .assign(x=rng.normal(size=row_count), t=range(row_count))
    )
    y = averages[:, 0] + 0.3 * frame.x + 0.5 * rng.normal(size=row_count)
    return frame.assign(y=y), {"time": "t"}, {"x"}


def make_few_groups_table(seed, row_count=1000):
    rng = np.random.default_rng(seed)
    site = rng.integers(5, size=row_count)
    frame = make_noise_table(rng, row_count, 15) * 0.3 + rng.normal(size=(5, 15))[site]
    frame = frame.assign(x=rng.normal(size=row_count), site=site)
    y = rng.normal(size=5)[site] + 0.3 * frame.x + rng.normal(size=row_count)
    return frame.assign(y=y), {"groups": "site"}, {"x"}


def make_group_level_flags_table(seed, group_count=600):
    """Rare flags and an unrelated rare class are constant within each group."""
    rng = np.random.default_rng(seed)
    group_ids = np.repeat(np.arange(group_count), rng.integers(1, 9, group_count))
    frame = pd.DataFrame((rng.random((group_count, 40)) < 0.03)[group_ids]).add_prefix("n")
    y = (rng.random(group_count) < 0.04)[group_ids]
    return frame.assign(family=group_ids, y=y), {"groups": "family"}, set()


# ---- Prone to false negatives


def make_tail_effect_table(seed, row_count=8000):
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 30).assign(x=rng.normal(size=row_count))
    y = (frame.x < frame.x.quantile(0.001)) | (rng.random(row_count) < 0.02)
    return frame.assign(y=y), {}, {"x"}


def make_narrow_interval_table(seed, row_count=5000):
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 20).assign(x=rng.random(row_count))
    return frame.assign(y=rng.normal(size=row_count) + 20 * frame.x.between(0.6, 0.605)), {}, {"x"}


def make_rare_integer_code_table(seed, row_count=10_000):
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 10).assign(x=rng.integers(120, size=row_count))
    return frame.assign(y=(frame.x == 47) | (rng.random(row_count) < 0.3)), {}, {"x"}


def make_rare_outlier_effect_table(seed, row_count=3000):
    """`x` changes only the probability of the target's outliers."""
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 15).assign(x=rng.random(row_count))
    y = rng.lognormal(size=row_count) + 500 * (rng.random(row_count) < 0.04 * (frame.x > 0.6))
    return frame.assign(y=y), {}, {"x"}


def make_heteroscedastic_table(seed, row_count=1000):
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 20).assign(x=rng.random(row_count))
    return frame.assign(y=rng.normal(size=row_count) * (1 + 1.5 * frame.x)), {}, {"x"}


def make_rare_level_table(seed, row_count=8000):
    """One rare level of 240 shifts the target."""
    rng = np.random.default_rng(seed)
    levels = rng.permutation(np.append(np.zeros(15, int), rng.integers(1, 240, row_count - 15)))
    y = np.where(levels == 0, 1.7, rng.normal(size=row_count))
    return make_noise_table(rng, row_count, 15).assign(x=[f"b{i}b" for i in levels], y=y), {}, {"x"}


def make_informative_missingness_table(seed, row_count=2000):
    rng = np.random.default_rng(seed)
    is_missing = rng.random((row_count, 6)) < 0.2
    frame = (
        make_noise_table(rng, row_count, 6, "x")
        .mask(is_missing)
        .join(make_noise_table(rng, row_count, 30))
    )
    y = 0.33 * is_missing.sum(axis=1) + rng.normal(size=row_count)
    return frame.assign(y=y), {}, set(frame.columns[:6])


def make_integer_equality_table(seed, row_count=2500):
    rng = np.random.default_rng(seed)
    left, right = rng.integers(12, size=(2, row_count))
    y = (left == right) ^ (rng.random(row_count) < 0.05)
    return make_noise_table(rng, row_count, 30).assign(x0=left, x1=right, y=y), {}, {"x0", "x1"}


def make_category_equality_table(seed, row_count=6000):
    rng = np.random.default_rng(seed)
    left, right = np.array([f"c{i}c" for i in range(50)])[rng.integers(50, size=(2, row_count))]
    return (
        make_noise_table(rng, row_count, 15).assign(x0=left, x1=right, y=left == right),
        {},
        {"x0", "x1"},
    )


def make_varying_slope_table(seed, row_count=2000):
    rng = np.random.default_rng(seed)
    region, values = rng.integers(6, size=row_count), rng.normal(size=row_count)
    y = np.linspace(-0.7, 0.7, 6)[region] * values + rng.standard_t(4, row_count)
    frame = make_noise_table(rng, row_count, 40).assign(
        x0=np.array(list("pqrstu"))[region], x1=values, y=y
    )
    return frame, {}, {"x0", "x1"}


def make_three_way_product_table(seed, row_count=4000):
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 40).join(make_noise_table(rng, row_count, 3, "x"))
    y = (frame.x0 * frame.x1 * frame.x2 > 0) ^ (rng.random(row_count) < 0.1)
    return frame.assign(y=y), {}, {"x0", "x1", "x2"}


def make_four_way_parity_table(seed, row_count=5000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(2, size=(row_count, 20))).add_prefix("x")
    return frame.assign(y=frame.iloc[:, :4].sum(axis=1) % 2), {}, set(frame.columns[:4])


def make_checkerboard_table(seed, row_count=4000):
    rng = np.random.default_rng(seed)
    frame = make_noise_table(rng, row_count, 20).assign(
        x0=rng.random(row_count), x1=rng.random(row_count)
    )
    return frame.assign(y=(frame.x0 * 4 // 1 + frame.x1 * 4 // 1) % 2), {}, {"x0", "x1"}


def make_suppressor_table(seed, row_count=1000):
    """`x1` is uncorrelated with the target, but cancels the measurement error of `x0`."""
    rng = np.random.default_rng(seed)
    latent, error = rng.normal(size=(2, row_count))
    frame = make_noise_table(rng, row_count, 20).assign(x0=latent + error, x1=error)
    return frame.assign(y=latent + 0.5 * rng.normal(size=row_count)), {}, {"x0", "x1"}


def make_diluted_marker_table(seed, row_count=200):
    """A factor shared by all markers cancels the marginal association of `x0` with y."""
    rng = np.random.default_rng(seed)
    y, shared_factor = rng.normal(size=(2, row_count))
    markers = 0.5 * make_noise_table(rng, row_count, 5, "x").add(2 * shared_factor + 2 * y, axis=0)
    markers["x0"] -= y
    return (
        make_noise_table(rng, row_count, 40).join(markers).assign(y=y + rng.normal(size=row_count)),
        {},
        set(markers),
    )


def make_frequency_counts_table(seed):
    rng = np.random.default_rng(seed)
    cases = pd.DataFrame(rng.integers(3, size=(20_000, 4)), columns=["x0", "x1", "n0", "n1"])
    cases["y"] = rng.poisson(1 + 0.1 * cases.x0 + 0.1 * (cases.x1 == 1))
    return cases.value_counts().reset_index(), {"counts": "count"}, {"x0", "x1"}


def make_numeric_class_codes_table(seed, row_count=3000):
    """Class codes are treated as a regression target, and each feature marks one class."""
    rng = np.random.default_rng(seed)
    y = rng.choice(7, row_count, p=[0.3, 0.05, 0.25, 0.04, 0.2, 0.12, 0.04])
    markers = {f"x{code}": rng.normal(size=row_count) + 0.7 * (y == code) for code in range(7)}
    return (
        make_noise_table(rng, row_count, 20).assign(**markers, y=y),
        {"task": "regression"},
        set(markers),
    )


TABLE_FACTORIES = (
    make_correlated_sparse_flags_table,
    make_heavy_tailed_table,
    make_shared_missingness_table,
    make_product_with_correlated_noise_table,
    make_repeated_items_table,
    make_survey_weights_table,
    make_crossed_effects_table,
    make_short_panel_table,
    make_irregular_panel_table,
    make_drifting_walks_table,
    make_persistent_binary_target_table,
    make_moving_average_table,
    make_few_groups_table,
    make_group_level_flags_table,
    make_tail_effect_table,
    make_narrow_interval_table,
    make_rare_integer_code_table,
    make_rare_outlier_effect_table,
    make_heteroscedastic_table,
    make_rare_level_table,
    make_integer_equality_table,
    make_category_equality_table,
    make_varying_slope_table,
    make_three_way_product_table,
    make_four_way_parity_table,
    make_checkerboard_table,
    make_suppressor_table,
    make_frequency_counts_table,
    make_numeric_class_codes_table,
    make_informative_missingness_table,
    make_diluted_marker_table,
)
