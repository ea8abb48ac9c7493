"""The manual's examples run, its reference is current, and the tutorials execute."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
from forked_processes import execute_notebook

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def collect_stderr(notebook):
    printed = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.text for output in printed if output.get("name") == "stderr"]


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_page_examples_run_without_warnings(page, tmp_path):
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, extract_examples(page)))
    )
    execute_notebook(notebook, tmp_path)
    assert collect_stderr(notebook) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", ["options.md", "reference.md"])
def test_generated_page_is_current(page):
    expected = runpy.run_path(str(ROOT / "docs" / "generate.py"))["render_pages"]()[page]
    assert (ROOT / "docs" / page).read_text("utf-8") == expected, "Run python docs/generate.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "example_notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_tutorial_has_static_outputs_and_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    saved = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("image/png" in data for data in saved)
    assert "widgets" not in notebook.metadata
    assert not any("widget-view" in kind for data in saved for kind in data)
    execute_notebook(notebook, tmp_path)
    assert collect_stderr(notebook) == []
