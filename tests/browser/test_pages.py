"""Saved HTML outputs in a browser, without a kernel."""

import io
import re
from dataclasses import replace

import nbformat
import numpy as np
import pytest
from matplotlib.image import imread
from synthetic_tables import make_signal_table

from nbboruta import select
from nbboruta.views import html

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP_LABEL = "</script><img src=x onerror='window.injected=1'>"
LONG_REASON = "It falls from 47% to 7% as this rises, and " * 4 + "there it ends."


@pytest.fixture(scope="module")
def result():
    selection = select(
        make_signal_table(row_count=200, noise_count=500).rename(columns={"n499": MARKUP_LABEL}),
        "y",
    )
    reasons = replace(selection.reasons, sentences=(LONG_REASON,) * len(selection.feature_labels))
    return replace(selection.copy_without_rows(), stored_reasons=reasons)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 700, "height": 1200}) as context:
        yield context.new_page()


def export_notebook_html(result, _):
    output = nbformat.v4.new_output("display_data", {"text/html": result._repr_html_()})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output] * 2)])
    exporter = pytest.importorskip("nbconvert").HTMLExporter(template_name="basic")
    return exporter.from_notebook_node(notebook)[0]


def write_report_html(result, directory):
    result.to_html(directory / "report.html")
    return (directory / "report.html").read_text("utf-8")


@pytest.mark.parametrize("render_page", [export_notebook_html, write_report_html])
def test_output_supports_sorting_search_pagination_and_plot_switching(
    page, result, render_page, tmp_path
):
    page.set_content(render_page(result, tmp_path))
    card, table = page.locator(".nbb").last, result.table
    names = card.locator("td.nbb-label")

    def click_button(name):
        card.get_by_role("button", name=name).first.click()

    page_size = names.count()
    if not card.locator(".nbb-all-columns").count():
        click_button("Details")
    click_button("Next")
    expect(names.first).to_have_attribute("title", table.index[page_size])
    heading = card.locator("th").get_by_text(result.snapshot.score_name)
    heading.click()
    heading.click()
    min_importance = table["importance"][names.first.get_attribute("title")]
    assert min_importance == pytest.approx(table["importance"].min(), rel=0.01)
    card.get_by_label("Decision").select_option("confirmed")
    assert sorted(names.all_inner_texts()) == sorted(result.confirmed)
    card.get_by_label("Decision").select_option("")
    card.get_by_label("Find a column").fill("ONERROR")
    expect(names).to_have_attribute("title", MARKUP_LABEL)
    assert page.evaluate("window.injected") is None
    click_button("Effects")
    expect(card.locator("img:visible")).to_have_attribute("alt", "The effects plot")


@pytest.mark.parametrize("width", [700, 1400])
def test_long_reason_wraps_without_overflow(page, result, width):
    page.set_viewport_size({"width": width, "height": 1200})
    page.set_content(result._repr_html_())
    row = page.locator("tbody tr").first
    assert row.bounding_box()["height"] < 30  # one line
    row.locator("summary").click()
    cell = row.locator(".nbb-row-body")
    expect(cell).to_contain_text(LONG_REASON)
    expect(cell).to_contain_text("p-value <0.001")
    box = cell.bounding_box()
    assert box["x"] + box["width"] <= width
    assert cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    assert cell.evaluate("cell => cell.scrollHeight <= cell.clientHeight")


def test_output_is_readable_without_scripts_and_styles(page, result):
    page.set_content(re.sub(r"<(script|style)>.*?</\1>", "", result._repr_html_(), flags=re.S))
    lines = page.inner_text("body").splitlines()
    assert lines[0].startswith(f"{len(result.selected)} of 502 columns selected for y · Boruta")
    assert sorted(lines[1].split()) == sorted(result.selected)
    assert page.locator("button, input, select").count() == 0
    page.get_by_text("Effects plot").click()
    expect(page.get_by_alt_text("The effects plot")).to_be_visible()


@pytest.mark.parametrize("css_variables", ["", "--jp-ui-font-color1:#000; --jp-layout-color1:#fff"])
def test_text_has_contrast_in_vscode_dark_theme(page, result, css_variables):
    """VS Code sets light text, and may or may not define JupyterLab's light colours."""
    overview = f'<div class="nbb">{html.render_overview(result)}</div>'
    panel = f'<div class="nbb-panel">{html.render_panel_style()}{overview}</div>'
    page.set_content(
        f'<body class="vscode-dark" style="background:#1e1e1e; color:#ccc; {css_variables}">'
        f"{result._repr_html_()}{panel}"
    )
    headings = page.locator(".nbb-head > :visible").all()
    assert headings
    for heading in headings:
        brightness = imread(io.BytesIO(heading.screenshot()))[..., :3].mean(axis=2)
        assert np.ptp(brightness) > 0.4


@pytest.mark.parametrize("has_scripts", [True, False])
def test_family_row_expands_to_show_members(page, has_scripts):
    frame = make_signal_table(noise_count=40).rename(columns={"n1": MARKUP_LABEL})
    families = {"<i>mixed": ["a", "n0", MARKUP_LABEL], "noise": "n2*"}
    source = select(frame, "y", given="b", families=families)._repr_html_()
    page.set_content(
        source if has_scripts else re.sub(r"<script>.*?</script>", "", source, flags=re.S)
    )
    row = page.locator("tr", has_text="<i>mixed (3)")
    assert "a" not in page.locator("td.nbb-label summary").all_inner_texts()
    assert MARKUP_LABEL not in row.inner_text()
    row.locator("summary").click()
    assert MARKUP_LABEL in row.inner_text()
    assert "a: Controlling for b, y rises" in row.inner_text()
    assert page.evaluate("window.injected") is None
    assert sum(map(int, page.locator(".nbb-count b").all_inner_texts())) == 42
    if has_scripts:
        page.get_by_label("Find a column").fill("n27")
        expect(page.locator("td.nbb-label")).to_have_attribute("title", "noise (11)")
        assert "n27" in page.locator("tbody").inner_text()


def test_rows_stay_on_one_line_in_a_narrow_window(page):
    page.set_viewport_size({"width": 360, "height": 768})
    frame = make_signal_table(noise_count=3).add_prefix("gene_expression_")
    page.set_content(select(frame, "gene_expression_y")._repr_html_())
    assert max(row.bounding_box()["height"] for row in page.locator("tbody tr").all()) < 30
    assert page.locator(".nbb-scroll").evaluate("area => area.scrollWidth <= area.clientWidth")
