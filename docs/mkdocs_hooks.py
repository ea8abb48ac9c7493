"""Add the repository's root pages and the tutorials to the site that `mkdocs build` writes."""

import re
from pathlib import Path

from mkdocs.structure.files import File
from nbconvert import HTMLExporter

ROOT = Path(__file__).parents[1]
ROOT_PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")


def on_files(files, config):
    for name in ROOT_PAGES:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for path in sorted((ROOT / "example_notebooks").glob("*.ipynb")):
        page, _ = HTMLExporter().from_filename(path)
        page = re.sub(r'href="\.\./docs/([\w-]+)\.md', r'href="../\1.html', page)
        page = re.sub(r'(href="\w+)\.ipynb', r"\1.html", page)
        files.append(File.generated(config, f"example_notebooks/{path.stem}.html", content=page))
    return files


def on_page_markdown(markdown, **_):
    """The site has the root pages and those of docs/ in one directory."""
    markdown = re.sub(r'(\]\(|src=")(docs/|\.\./)', r"\1", markdown)
    return re.sub(r"(\]\([\w/]+)\.ipynb", r"\1.html", markdown)
