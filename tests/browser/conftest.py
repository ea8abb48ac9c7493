"""Fixtures that start a Jupyter server on loopback and a browser.

The browser is Chromium, or Firefox with NBBORUTA_BROWSER=firefox. Playwright 1.66 sends a WebDriver
BiDi command that Firefox 153 and 157 lack, so Firefox needs `uv run --with playwright==1.63.0`.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import nbformat
import pytest

TOKEN = "tests"
TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1
ROUTES_BY_HOST = {
    "lab": "lab/workspaces/{name}/tree/{name}.ipynb",
    "notebook": "notebooks/{name}.ipynb",
    "voila": "voila/render/{name}.ipynb",
}
EXECUTABLES_BY_BROWSER = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
SETUP_CELL = """%load_ext nbboruta
import time, nbboruta
from synthetic_tables import make_signal_table
df = make_signal_table(noise_count=10)
def compute_slow_importance(model, X, y):
    time.sleep(0.4)
    return model.feature_importances_
"""


@pytest.fixture(scope="session")
def browser():
    name = os.environ.get("NBBORUTA_BROWSER", "chromium")
    path = next(filter(None, map(shutil.which, EXECUTABLES_BY_BROWSER[name])), None)
    if path is None:
        pytest.skip(f"no {name} on PATH, so the browser tests did not run")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        # This channel drives a stock Firefox. The default one needs Playwright's patched build.
        channel = "moz-firefox" if name == "firefox" else None
        yield getattr(playwright, name).launch(executable_path=path, channel=channel)


@pytest.fixture(scope="session")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("jupyter")


@pytest.fixture(scope="session")
def server_url(server_directory):
    """Start one server for every host, since Notebook and Voila are server extensions."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={TOKEN}"]
    # The server would otherwise fetch news and update checks.
    command += [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    jupyter_directories = {
        f"JUPYTER_{name}_DIR": str(server_directory / name)
        for name in ("CONFIG", "DATA", "RUNTIME")
    }
    python_path = os.pathsep.join(str(Path(__file__).resolve().parents[level]) for level in (1, 2))
    env = os.environ | jupyter_directories | {"PYTHONPATH": python_path}
    with subprocess.Popen(command, cwd=server_directory, env=env) as server:
        try:
            wait_for_port(port)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def jupyter_context(browser, server_url):
    """One context for every test, so that the browser caches the compiled scripts."""
    with browser.new_context(base_url=server_url) as context:
        yield context


@pytest.fixture
def open_notebook(jupyter_context, server_directory):
    """Return a function that opens SETUP_CELL and further cells in a host of ROUTES_BY_HOST."""
    page = jupyter_context.new_page()
    page.set_viewport_size({"width": 1400, "height": 2000})
    page.set_default_timeout(TIMEOUT_SECONDS * 1000)
    # After a slow start, Jupyter may cover the notebook with a dialog.
    page.add_locator_handler(
        page.locator(".jp-Dialog .jp-mod-accept"), lambda button: button.click()
    )

    def open_notebook(host, *cells):
        notebook = nbformat.v4.new_notebook(
            cells=[
                nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell
                for cell in (SETUP_CELL, *cells)
            ]
        )
        notebook.metadata.kernelspec = {
            "name": "python3",
            "display_name": "Python 3",
            "language": "python",
        }
        name = uuid.uuid4().hex
        nbformat.write(notebook, server_directory / f"{name}.ipynb")
        page.goto(f"{ROUTES_BY_HOST[host].format(name=name)}?token={TOKEN}")
        return page

    yield open_notebook
    page.close()


def wait_for_port(port):
    for _ in range(round(TIMEOUT_SECONDS / POLL_INTERVAL_SECONDS)):
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return
        except OSError:
            time.sleep(POLL_INTERVAL_SECONDS)
    raise TimeoutError(f"The server did not start within {TIMEOUT_SECONDS} seconds")
