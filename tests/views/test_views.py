import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib.style
import numpy as np
import pytest
from figure_inspection import get_texts
from matplotlib.figure import Figure
from matplotlib.image import imread
from synthetic_tables import make_signal_table

from nbboruta import Diagnostic, InputError, compare, evaluate, load, select
from nbboruta.views.plots.selection_plots import get_plot_kinds
from nbboruta.views.rasterization import rasterize_figure
from nbboruta.views.table_columns import build_selection_columns

pytestmark = pytest.mark.filterwarnings("error", "ignore::nbboruta.DataWarning")
HOSTILE_LABELS = [
    "<img src=x onerror=alert(1)>",
    "US$_2020_$",
    "_hidden",
    "long " * 60,
    "销售\x1b[31m",
]


class ParsedPage(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(source)

    def handle_data(self, data):
        self.text += data + " "

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


def make_hostile_table():
    frame = make_signal_table(noise_count=3)
    y = frame.pop("y").rename("<script>")
    return frame.set_axis(HOSTILE_LABELS, axis=1).assign(**{"<b>": 1}), y


def test_labels_are_escaped_in_every_page(tmp_path):
    result = select(*make_hostile_table())
    result.to_html(tmp_path / "report.html")
    sources = [result._repr_html_(), (tmp_path / "report.html").read_text("utf-8")]
    sources.append(compare(*make_hostile_table(), ["boruta", "f-test"])._repr_html_())
    for page in map(ParsedPage, sources):
        assert all(label in page.text for label in HOSTILE_LABELS[:3])
        assert not any("onerror" in attrs for _, attrs in page.tags)
        assert [tag for tag, _ in page.tags].count("script") == 1  # controls.js
        # The page loads no external resource.
        assert all(attrs.get("src", "data:").startswith("data:") for _, attrs in page.tags)
    assert "\x1b" not in repr(result)


@pytest.mark.parametrize(
    "method", ["boruta", "powershap", "f-test", "correlation", "forward", "rfe"]
)
def test_every_plot_draws_labels_as_text(method):
    result = select(*make_hostile_table(), method=method)
    for kind in get_plot_kinds(result):
        figure = result.plot(kind)
        assert isinstance(figure, Figure)
        assert figure.legends
        assert figure.render_png().startswith(b"\x89PNG")
        expected = {"history": set(), "effects": {"US$_2020_$"}}.get(
            kind, {"US$_2020_$", "_hidden"}
        )
        assert expected <= get_texts(figure)


def test_evaluation_plots_draw_scores_and_frequencies():
    scores = evaluate(*make_hostile_table(), cv=2)
    figure = scores.plot()
    lines = {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}
    assert lines["top k by rank, ± 1 standard deviation"] == pytest.approx(
        list(scores.by_size.mean())
    )
    assert lines["the selection"][0] == scores.score_selected
    assert lines["all columns"][0] == scores.score_all
    assert lines["null model"][0] == scores.score_guessing
    frequency_figure = scores.plot("stability")
    widths = [bar.get_width() for bar in frequency_figure.axes[0].patches]
    assert widths == pytest.approx(list(scores.stability.head(len(widths))))
    assert widths[0] == 1
    assert all(plot.legends and plot.render_png() for plot in (figure, frequency_figure))


def test_comparison_plot_marks_each_vote():
    comparison = compare(*make_hostile_table(), ["f-test", "lasso"])
    figure = comparison.plot()
    marked_cells = figure.axes[0].collections[0].get_offsets()[:, ::-1]
    assert marked_cells.tolist() == np.argwhere(comparison.table.to_numpy()).tolist() != []
    assert figure.legends
    assert figure.render_png().startswith(b"\x89PNG")


def test_views_of_a_wide_table_have_bounded_size(tmp_path):
    result = select(make_signal_table(row_count=100, noise_count=5000), "y")
    result.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1e6
    report = ParsedPage((tmp_path / "report.html").read_text("utf-8"))
    assert set(result.table.index) <= set(
        re.findall(r"[a-z]\d*", report.text)
    )  # readable without scripts
    page = ParsedPage(result._repr_html_())
    assert sum(tag == "tr" for tag, _ in page.tags) <= 21
    assert "Not shown: 4,9" in page.text
    assert result.plot("importance").get_figheight() < 8
    # The worst case: every column has its own statistics and reason.
    feature_count = len(result.feature_labels)
    values = np.random.default_rng(0).random(feature_count)
    statistics = {"evidence": np.full(feature_count, "trend"), "q_value": values}
    sentences = tuple(
        f"The target falls from 47% to 7% as {label} rises." for label in result.feature_labels
    )
    result = replace(
        result.copy_without_rows(),
        snapshot=replace(result.snapshot, statistics={**result.snapshot.statistics, **statistics}),
        stored_reasons=replace(result.reasons, effect_sizes=values, sentences=sentences),
    )
    card = result._repr_html_()
    assert all(
        word in ParsedPage(card).text for word in ("Evidence", "q-value", "Effect", "as a rises")
    )
    assert "as a rises" in repr(result)
    assert len(card.encode()) < 1e6


def test_unknown_plot_kind_suggests_a_close_match():
    with pytest.raises(InputError, match="Did you mean 'hits'"):
        select(make_signal_table(), "y").plot("hit")


def test_reports_redact_cell_values(tmp_path):
    frame = make_signal_table().rename(columns={"n1": "it's"})
    frame["mixed"] = [f"secret {row}" if row % 20 == 0 else str(row) for row in range(len(frame))]
    frame["it's"] = ["secret's", *frame["it's"][1:].astype(str)]
    frame["levels"] = np.resize(["secret", "secret", "Secret", "other"], len(frame))
    frame["units"] = [f"{row}.5 {'kg' if row % 2 else 'secret'}" for row in range(len(frame))]
    for output in (select(frame, "y"), compare(frame, "y", ["boruta", "f-test"])):
        output.to_html(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert "secret" in output._repr_html_()
        assert "secret" not in page  # a cell value, not the wording of a message
        assert "'mixed'" in ParsedPage(page).text


def test_leak_warning_comes_first_and_all_notes_are_rendered():
    frame = make_signal_table().assign(leak=lambda frame: frame.y + 0.01 * frame.n0, constant=1)
    result = select(frame, "y")
    diagnostics = tuple(Diagnostic("constant", "info", (), f"Note {index}.") for index in range(40))
    with_many_notes = replace(result, schema=replace(result.schema, diagnostics=diagnostics))
    assert "Note 39." in ParsedPage(with_many_notes._repr_html_()).text
    for output in (result, compare(frame, "y", ["boruta", "f-test"]), evaluate(frame, "y", cv=2)):
        header = re.split("<table|<details", output._repr_html_())[0]
        assert "Possible leak" in header
        assert "Possible leak" in repr(output)


def test_effects_plot_draws_bin_means_also_after_loading(tmp_path):
    frame = make_signal_table().assign(a=lambda frame: frame.a.round().clip(-1, 1))
    result = select(frame[["a", "n0", "y"]], "y")
    result.save(tmp_path / "result.json")
    for variant in (result, load(tmp_path / "result.json")):
        [axes] = variant.plot("effects").axes
        assert axes.lines[-1].get_ydata() == pytest.approx(frame.y.groupby(frame.a).mean())


def test_effects_plot_splits_an_interaction_by_its_partner():
    frame = make_signal_table(row_count=1000).assign(y=lambda frame: (frame.a > 0) ^ (frame.b > 0))
    figure = select(frame, "y").plot("effects")
    steps = [np.diff(line.get_ydata()) for line in figure.axes[0].lines if line.get_marker() == "o"]
    assert sorted(np.concatenate(steps)) == pytest.approx([-1, 1], abs=0.2)
    assert sum(text.startswith(("a is ", "b is ")) for text in get_texts(figure)) == 4


def test_hits_plot_has_regions_only_for_binomial_rules():
    frame = make_signal_table(row_count=100, noise_count=500).drop(columns=["a", "b"])
    [legend] = select(frame, "y").plot("hits").legends
    assert [text.get_text() for text in legend.get_texts()] == ["rejected"]
    for options in ({"rule": "classic"}, {"rule": "two-step"}, {}):
        result = select(
            make_signal_table(row_count=200, noise_count=2), "y", model="lightgbm", **options
        )
        reject_region, _, confirm_region = result.plot("hits").axes[0].collections[:3]
        for row, (hits, decision) in enumerate(result.table[["hits", "decision"]].to_numpy()):
            if decision != "tentative":
                region = confirm_region if decision == "confirmed" else reject_region
                start, end = region.get_segments()[row][:, 0]
                assert start < hits < end


def test_family_is_one_row_and_counts_include_its_members():
    result = select(
        make_signal_table(noise_count=60), "y", given="b", families={"trio": ["a", "n0", "n1"]}
    )
    for kind in ("importance", "hits"):
        texts = get_texts(result.plot(kind))
        assert "trio (3)" in texts
        assert not texts & {"a", "b", "n0", "n1"}
    lines = repr(result).splitlines()
    assert "3 confirmed, 0 tentative, 58 rejected, 1 given" in lines[2]
    shown_count = sum(" rejected  " in line for line in lines)
    assert f"Not shown: {58 - shown_count} rejected." in lines


@pytest.mark.parametrize("kind", ["importance", "effects", "hits", "history", "correlation"])
def test_plots_ignore_a_dark_style(kind):
    result = select(make_signal_table(noise_count=2), "y")
    with matplotlib.style.context("dark_background"):
        styled_image = result.plot(kind).render_png()
    assert styled_image == result.plot(kind).render_png()


def test_table_has_a_sparkline_for_each_confirmed_feature_and_no_rejected_effect():
    frame = make_signal_table(row_count=1000, noise_count=10)
    signs = np.resize([1, -1], 8)
    frame["y"] = frame.iloc[:, :8] @ signs
    frame.loc[:99, "n9"] = np.nan
    result = select(frame, "y")
    columns = {c.heading: c.cells for c in build_selection_columns(result, result.table)}
    for label, sign in zip(frame.columns, signs, strict=False):
        path = columns["Profile"][columns["Feature"].index(label)]
        y_positions = [float(number) for number in path[1:].removesuffix("h0").split()[1::2]]
        assert np.sign(y_positions[0] - y_positions[-1]) == sign  # SVG's y axis points down
    row = columns["Feature"].index("n9")
    assert [columns[name][row] for name in ("Effect", "Profile", "Missing")] == ["", "", "10.0%"]


def test_table_names_the_target_that_each_profile_describes():
    frame = make_signal_table(task="regression", row_count=1000)
    frame["z"] = 3 * frame.n0 + frame.a + frame.pop("n1")
    result = select(frame, ["y", "z"])
    columns = {c.heading: c.cells for c in build_selection_columns(result, result.table)}
    targets = dict(zip(columns["Feature"], columns["Best target"], strict=True))
    assert [targets[label] for label in ("a", "b", "n0", "n2")] == ["y +1", "y", "z", ""]


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("label", ["monthly_fee (gig) 1,024", "Größe"])
def test_rasterized_text_covers_the_same_area_as_matplotlibs(label, rotation):
    def find_ink_bounds(png):
        ink_pixels = np.argwhere(imread(io.BytesIO(png))[..., 0] < 0.5)
        return np.concatenate([ink_pixels.min(axis=0), ink_pixels.max(axis=0)])

    figure, expected_png = Figure(figsize=(3, 3)), io.BytesIO()
    figure.text(0.5, 0.5, label, rotation=rotation, ha="center", va="center")
    figure.savefig(expected_png, format="png", dpi=140)
    expected_bounds = find_ink_bounds(expected_png.getvalue())
    assert find_ink_bounds(rasterize_figure(figure, 140)) == pytest.approx(expected_bounds, abs=3)
