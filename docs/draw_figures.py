"""Draw the user guide's figures into docs/images/guide/: `python docs/draw_figures.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import nbboruta
from nbboruta.datasets import customers

OUTPUT_DIRECTORY = Path(__file__).parent / "images" / "guide"
GREEN, GREY, ORANGE, BLUE = "#009E73", "#8F8F8F", "#E69F00", "#0072B2"
STYLE = {"font.size": 10, "axes.spines.top": False, "axes.spines.right": False}


def create_figure(height):
    return Figure(figsize=(7.2, height), dpi=100, layout="constrained")


def draw_permutation_test():
    """The test in outline, with a correlation as its only statistic."""
    rng = np.random.default_rng(0)
    names = ["age", "schooling", "height", "siblings", "pets", "commute"]
    X = pd.DataFrame(rng.normal(size=(200, len(names))), columns=names)
    y = 0.45 * X.age + 0.3 * X.schooling + rng.normal(size=len(X))

    def compute_scores(target):
        return X.corrwith(pd.Series(target)).abs() * np.sqrt(len(X))

    scores = compute_scores(y).sort_values()
    best_shadows = [compute_scores(rng.permutation(y)).max() for _ in range(1000)]
    threshold = np.quantile(best_shadows, 0.95)
    figure = create_figure(3.4)
    null_axes, score_axes = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    null_axes.hist(best_shadows, bins=30, color=GREY)
    null_axes.set(title="The best shadow's score in 1,000 permutations", yticks=[])
    null_axes.annotate(" threshold: exceeded in 5%", (threshold, 0.7), xycoords=("data", null_axes))
    score_axes.barh(scores.index, scores, color=np.where(scores > threshold, GREEN, GREY))
    score_axes.set(title="The columns' scores; green is confirmed", xlabel="z-score")
    for axes in (null_axes, score_axes):
        axes.axvline(threshold, color="black", linestyle="--")
    return figure


def draw_evidence_kinds():
    """Each title is the `evidence` that `select` reports for that panel's table."""
    rng = np.random.default_rng(0)
    row_count = 500
    x, z = rng.uniform(-1, 1, (2, row_count))
    noise = rng.normal(size=row_count)
    figure = create_figure(2.1)
    targets = (2 * x + noise, 5 * x**2 + noise, np.exp(1.5 * x) * noise, 2 * np.sign(x * z) + noise)
    for axes, y in zip(figure.subplots(1, len(targets)), targets, strict=True):
        result = nbboruta.select(pd.DataFrame({"x": x, "z": z}), y, progress="off")
        colors = np.where(z > 0, ORANGE, BLUE) if "z" in result.confirmed else GREY
        axes.scatter(x, y, s=4, c=colors)
        axes.set(title=result.table.evidence["x"], xlabel="x", xticks=[], yticks=[])
    figure.axes[0].set_ylabel("target")
    figure.axes[-1].set_xlabel("x (color: sign of z)")
    return figure


def draw_autocorrelation():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 1000, 300))
    first_walks, second_walks = first.cumsum(axis=1), second.cumsum(axis=1)

    def compute_correlations(left, right):
        return pd.DataFrame(left).corrwith(pd.DataFrame(right), axis=1)

    walk_correlations = compute_correlations(first_walks, second_walks)
    example_index = (walk_correlations - 0.7).abs().argmin()
    figure = create_figure(2.5)
    series_axes, null_axes = figure.subplots(1, 2)
    series_axes.plot(first_walks[example_index], color=BLUE)
    series_axes.plot(second_walks[example_index], color=ORANGE)
    title = f"Two unrelated series, r = {walk_correlations[example_index]:.1f}"
    series_axes.set(title=title, xlabel="time", yticks=[])
    bins = np.linspace(-1, 1, 41)
    null_axes.hist(compute_correlations(first, second), bins, color=GREY, label="independent")
    null_axes.hist(walk_correlations, bins, color=BLUE, alpha=0.7, label="random walks")
    null_axes.set(title="1,000 unrelated pairs", xlabel="correlation", yticks=[])
    null_axes.legend(frameon=False, loc="upper left", fontsize=8, handlelength=1)
    return figure


def draw_folds():
    rows = np.arange(60)
    groups = rows // 4
    splits_by_title = {
        "Independent rows": KFold(5).split(rows),
        "groups (4 rows each)": GroupKFold(5, shuffle=True, random_state=0).split(
            rows, None, groups
        ),
        "time": TimeSeriesSplit(5).split(rows),
    }
    figure = create_figure(2.1)
    all_axes = figure.subplots(1, 3, sharey=True)
    for axes, (title, splits) in zip(all_axes, splits_by_title.items(), strict=True):
        roles = np.zeros((5, len(rows)))
        for fold, (train_rows, test_rows) in enumerate(splits):
            roles[fold, train_rows], roles[fold, test_rows] = 1, 2
        colormap = ListedColormap(["white", BLUE, ORANGE])
        axes.imshow(roles, aspect="auto", cmap=colormap, vmin=0, vmax=2)
        axes.hlines(np.arange(0.5, 4), -0.5, len(rows) - 0.5, color="white", linewidth=3)
        axes.set(title=title, xlabel="row", xticks=[])
    all_axes[0].set_yticks(range(5), [f"fold {number}" for number in range(1, 6)])
    handles = [Patch(color=BLUE, label="select and fit"), Patch(color=ORANGE, label="score")]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    return figure


def draw_confounding():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 400)
    grey_hair = age + rng.normal(0, 12, len(age))
    pressure = 90 + 0.7 * age + rng.normal(0, 8, len(age))
    residual = pressure - np.polynomial.Polynomial.fit(age, pressure, 1)(age)
    figure = create_figure(2.5)
    marginal_axes, conditional_axes = figure.subplots(1, 2)
    marginal_axes.scatter(grey_hair, pressure, s=6, c=age)
    marginal_axes.set(title="Associated", xlabel="grey hair", ylabel="blood pressure")
    points = conditional_axes.scatter(grey_hair, residual, s=6, c=age)
    conditional_axes.set(title="Not associated, given age", xlabel="grey hair", ylabel="residual")
    figure.colorbar(points, label="age")
    return figure


def draw_effects():
    table = customers()[["contract", "months", "satisfaction", "churn"]]
    return nbboruta.select(table, "churn", progress="off").plot("effects")


FIGURES = {
    "permutation-test": draw_permutation_test,
    "evidence": draw_evidence_kinds,
    "autocorrelation": draw_autocorrelation,
    "folds": draw_folds,
    "confounding": draw_confounding,
    "effects": draw_effects,
}

if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name, draw_figure in FIGURES.items():
        with rc_context(STYLE):
            draw_figure().savefig(OUTPUT_DIRECTORY / f"{name}.png", dpi=100)
