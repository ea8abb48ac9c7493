"""The magic and the panel in a browser, with a running kernel."""

import re
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
TUTORIAL = "03_control_panel.ipynb"
ROUND_PATTERN = re.compile(r"Round (\d+) of")


def run_cells(page, first, last):
    expect(
        page.locator(
            ".jp-Notebook-ExecutionIndicator[data-status=idle], .jp-NotebookKernelStatus"
        ).first
    ).to_be_attached()
    for index in range(first, last + 1):
        cell = page.locator(".jp-Notebook .jp-CodeCell").nth(index)
        # A key pressed before the kernel has connected is lost, so press until the cell runs.
        for _ in range(60):
            cell.locator(".cm-content").click()
            page.keyboard.press("Control+Enter")
            page.wait_for_timeout(500)
            if re.search(r"[\d*]", cell.locator(".jp-InputPrompt").inner_text()):
                break


def open_completer(page):
    """JupyterLab discards a completion reply that takes over a second, so press Tab again."""
    item = page.locator(".jp-Completer-item")
    for _ in range(10):
        page.keyboard.press("Tab")
        with suppress(AssertionError):
            expect(item).to_be_visible(timeout=5000)
            break
    return item


def wait_for_table_update(view):
    expect(view).to_contain_text(ROUND_PATTERN)
    table = view.locator("table").first
    expect(table).to_contain_text(re.compile(r"[1-9] / [1-9]"))
    expect(table).not_to_have_text(table.text_content())


def test_magic_output_updates_live_and_persists_after_reload(open_notebook):
    page = open_notebook(
        "lab",
        "%%boruta --target y --out reduced --importance compute_slow_importance --n-jobs 1 "
        "--rule two-step --model lightgbm --max-rounds 14\ndf",
    )
    run_cells(page, 0, 1)
    output = page.locator(".jp-CodeCell").nth(1).locator(".jp-OutputArea")
    wait_for_table_update(output)
    first_image_source = output.locator("img").first.get_attribute("src")
    expect(output).to_contain_text("Finished after")
    expect(output.locator("img:visible")).not_to_have_attribute("src", first_image_source)
    expect(page.locator(".jp-CodeCell").nth(1).locator(".jp-InputPrompt")).to_contain_text("2")
    with page.expect_response(
        lambda response: response.request.method == "PUT" and "contents" in response.url
    ):
        page.keyboard.press("Control+s")
    page.reload()
    expect(output).to_contain_text("2 confirmed")
    output.get_by_role("button", name="Effects").click()
    expect(output.locator("img:visible")).to_have_attribute("alt", "The effects plot")
    output.get_by_label("Find a column").press_sequentially("n7")  # also JupyterLab shortcuts
    expect(output.locator("tbody tr")).to_have_text([re.compile("^n7")])


def test_panel_runs_stops_resumes_and_exports(open_notebook):
    page = open_notebook(
        "lab",
        "panel = nbboruta.panel(importance=compute_slow_importance, n_jobs=1, rule='classic', "
        "model='lightgbm', max_rounds=14)\npanel",
        "print('got', *reduced, df.shape[1])",
        "print('same', get_ipython().run_cell(panel.cell).result.equals(reduced))",
    )
    run_cells(page, 0, 1)
    panel = page.locator(".nbb-panel")

    def click_button(name):
        panel.get_by_role("button", name=name, exact=True).click()

    click_button("Run")
    expect(panel.locator(".nbb-error")).to_contain_text("needs a target")
    panel.get_by_label("Target", exact=True).select_option(label="y")
    expect(panel).to_contain_text("Classification")
    click_button("Run")
    wait_for_table_update(panel)
    click_button("Stop")
    expect(panel).to_contain_text("Stopped after")
    click_button("Continue")
    expect(panel).to_contain_text("Finished after")
    click_button("Export")
    expect(panel).to_contain_text("reduced now holds 400 rows and 3 columns")
    panel.get_by_label("Variable").fill("df")
    panel.get_by_role("button", name="Export").dblclick()
    expect(panel).to_contain_text("The variable df exists.")
    run_cells(page, 2, 3)
    expect(page.locator(".jp-Notebook")).to_contain_text("got a b y 13")
    expect(page.locator(".jp-Notebook")).to_contain_text("same True")


def test_tab_completion_and_untrusted_tutorial_rendering(open_notebook):
    tutorial = nbformat.read(Path(__file__).parents[2] / "example_notebooks" / TUTORIAL, 4)
    page = open_notebook(
        "lab", "df['net price'] = 1", "kept = %boruta df --target ", *tutorial.cells
    )
    run_cells(page, 0, 1)
    cells = page.locator(".jp-Notebook .jp-CodeCell")
    expect(cells.nth(1).locator(".jp-InputPrompt")).to_contain_text("2")
    cells.nth(2).locator(".cm-content").click()
    page.keyboard.press("End")
    page.keyboard.type("net")
    open_completer(page).click()
    expect(cells.nth(2).locator(".cm-content")).to_have_text(
        "kept = %boruta df --target 'net price'"
    )
    page.set_viewport_size({"width": 1400, "height": 4000})
    image = page.get_by_alt_text("The importance plot")
    expect(image).not_to_have_js_property("naturalWidth", 0)
    page.get_by_text("Effects plot").click()
    expect(page.get_by_alt_text("The effects plot")).to_be_visible()
    run_cells(page, 3, 3)  # the tutorial's first code cell
    expect(cells.nth(3).locator(".nbb-panel")).to_contain_text("Classification")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "background"), [("notebook", True), ("voila", True), ("lab", False)]
)
def test_panel_runs_in_other_hosts(open_notebook, host, background):
    page = open_notebook(
        host,
        f"nbboruta.panel(df, 'y', importance=compute_slow_importance, background={background})",
    )
    if host != "voila":
        run_cells(page, 0, 1)
    panel = page.locator(".nbb-panel")
    panel.get_by_role("button", name="Run", exact=True).click()
    wait_for_table_update(panel)
    expect(panel).to_contain_text("Finished after")
    expect(panel.locator("img.nbb-plot").first).to_be_visible()


def assert_fits(view, max_height):
    assert view.bounding_box()["height"] <= max_height
    scroll_area = view.locator(".nbb-scroll").first
    assert scroll_area.evaluate("area => area.scrollWidth <= area.clientWidth")


def assert_keys_stay_in(dropdown):
    """JupyterLab's shortcut "r" would turn the cell into a raw cell."""
    dropdown.click()
    dropdown.press("Escape")
    dropdown.press("r")
    expect(dropdown.locator("option:checked")).to_have_text("rejected")
    assert dropdown.page.locator(".jp-RawCell").count() == 0


def test_panel_and_magic_fit_a_laptop_screen_and_keep_their_keys(open_notebook):
    page = open_notebook(
        "lab",
        "wide = make_signal_table(noise_count=30).add_prefix('a_long_column_name_')\n"
        "nbboruta.panel(wide, 'a_long_column_name_y')",
        "%boruta wide --target a_long_column_name_y --out reduced",
    )
    page.set_viewport_size({"width": 1366, "height": 768})
    run_cells(page, 0, 1)
    panel = page.locator(".nbb-panel")
    panel.get_by_label("Method", exact=True).hover()
    expect(panel.get_by_text("The selection method.")).to_be_visible()
    panel.get_by_role("button", name="Test options").click()
    expect(panel.get_by_text("It replaces error_rate.")).to_be_visible()
    panel.get_by_role("button", name="Run", exact=True).click()
    expect(panel.locator("img.nbb-plot").first).to_be_visible()
    assert_fits(panel, 1000)
    assert_keys_stay_in(panel.get_by_label("Show"))

    # No `%%boruta` cell has run yet, so the panel must have loaded the table's script itself.
    panel.get_by_role("tab", name="Compare").click()
    panel.get_by_role("button", name="Compare", exact=True).click()
    panel.get_by_label("Find a column").fill("n27")
    expect(panel.locator("td.nbb-label:visible")).to_have_text("a_long_column_name_n27")

    run_cells(page, 2, 2)
    output = page.locator(".jp-CodeCell").nth(2).locator(".jp-OutputArea")
    expect(output).to_contain_text("Finished after")
    assert_fits(output, 750)
    assert_keys_stay_in(output.get_by_label("Decision"))
