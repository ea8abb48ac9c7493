"""The magic in an IPython kernel process."""

import re
import time
from pathlib import Path

import nbformat
import pytest
from forked_processes import execute_notebook, start_kernel

from nbboruta.frontends.output_area import format_resume_code

TIMEOUT_SECONDS = 60
SETUP_CELL = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})
%load_ext nbboruta
import nbboruta
from synthetic_tables import compute_random_importance, make_signal_table
df = make_signal_table()
"""


def execute_cells(directory, *sources):
    """Execute SETUP_CELL and `sources`, and return the outputs of each source."""
    cells = [nbformat.v4.new_code_cell(source) for source in (SETUP_CELL, *sources)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    execute_notebook(notebook, directory)
    return [[output.get("data", output) for output in cell.outputs] for cell in notebook.cells[1:]]


def execute_code(client, source):
    """Execute `source`, assert that it succeeds, and return its IOPub messages."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        messages = []
        reply = client.execute_interactive(source, output_hook=messages.append)["content"]
        # A kernel continues to abort requests for a short time after an error.
        if reply["status"] != "aborted" or time.monotonic() > deadline:
            break
    assert reply["status"] == "ok", reply
    return messages


def get_bundles(messages, message_type):
    return [
        message["content"]["data"] for message in messages if message["msg_type"] == message_type
    ]


def wait_for_output(client, pattern):
    """Read IOPub messages until one matches `pattern`. Fail if the cell ends first."""
    while True:
        message = client.get_iopub_msg(timeout=TIMEOUT_SECONDS)
        content = message["content"]
        if re.search(pattern, str(content)):
            return
        assert content.get("execution_state") != "idle", f"No output matched {pattern!r}"


@pytest.fixture
def kernel():
    with start_kernel() as (manager, client):
        execute_code(client, SETUP_CELL)
        yield manager, client


def test_saved_notebook_contains_static_table_and_plot(tmp_path):
    magic_outputs, print_outputs, select_outputs, quiet_outputs = execute_cells(
        tmp_path,
        "%%boruta --target y --out reduced\ndf",
        "print(list(reduced))",
        "nbboruta.select(df, 'y')",
        "%boruta df --target y --progress off --out quiet",
    )
    assert "Finished after" in magic_outputs[0]["text/html"]
    assert any("image/png" in output for output in magic_outputs)
    assert print_outputs[0]["text"] == "['a', 'b', 'y']\n"
    assert sum("<table" in output.get("text/html", "") for output in select_outputs) == 1
    assert quiet_outputs == []


@pytest.mark.slow
def test_repeated_runs_leak_no_results_widgets_threads_or_memory(tmp_path):
    cell = """
import gc, threading, warnings, weakref, psutil, ipywidgets

warnings.simplefilter("ignore", nbboruta.DataWarning)  # two rounds confirm nothing

def measure_resources(run_count):
    references = []
    for run_index in range(run_count):
        frame = make_signal_table(row_count=300, noise_count=3).assign(padding="x" * 5000)
        if run_index % 15 == 0:
            panel = nbboruta.panel(frame, "y", max_rounds=1)
            panel.run()
            references.append(weakref.ref(panel.wait()))
            panel.close()
        else:
            options = {"max_rounds": 2, "progress": run_index % 15 == 1}
            references.append(weakref.ref(nbboruta.select(frame, "y", **options)))
    gc.collect()
    widgets = [item for item in gc.get_objects() if isinstance(item, ipywidgets.Widget)]
    return {
        "results": sum(reference() is not None for reference in references),
        "widgets": sum(bool(widget.comm) for widget in widgets),
        "threads": threading.active_count(),
        "megabytes": psutil.Process().memory_info().rss / 2**20,
    }

before, after = measure_resources(15), measure_resources(30)
print(after["results"], after["widgets"], after["threads"] <= before["threads"],
      after["megabytes"] - before["megabytes"] < 20)
"""
    [[*_, print_output]] = execute_cells(tmp_path, cell)
    assert print_output["text"].split() == ["0", "0", "True", "True"]


def test_consoles_receive_final_result_and_notebooks_receive_live_plots(kernel):
    """Spyder and qtconsole show `display_data` messages, and ignore `update_display_data`."""
    _, client = kernel
    cell = """
import time
def compute_slow_importance(model, X, y):
    time.sleep(0.25)
    return model.feature_importances_
%boruta df --target y --importance compute_slow_importance --rule classic --model lightgbm \\
    --max-rounds 20 --min-rounds 20 --alpha 1e-9 --n-jobs 1 --out reduced"""
    messages = execute_code(client, cell)
    initial_bundles = get_bundles(messages, "display_data")
    assert any("of 8 columns selected for y" in bundle["text/plain"] for bundle in initial_bundles)
    assert any("image/png" in bundle for bundle in initial_bundles)
    pages = {bundle["text/html"] for bundle in get_bundles(messages, "update_display_data")}
    assert sum("<img" in page and "Round " in page for page in pages) >= 2


def test_interrupt_keeps_completed_rounds_and_aborts_queued_cells(kernel):
    manager, client = kernel
    # With this importance and alpha the run stays undecided, so it cannot end before the interrupt.
    client.execute(
        "%boruta df --target y --rule classic --model lightgbm --alpha 1e-300 "
        "--importance compute_random_importance --max-rounds 900 --min-rounds 900 "
        "--out reduced --result run"
    )
    client.execute("queued = 1")
    wait_for_output(client, r"Round \d+ of")
    manager.interrupt_kernel()
    wait_for_output(client, re.escape(format_resume_code("run", "reduced")))
    replies = [client.get_shell_msg(timeout=TIMEOUT_SECONDS)["content"] for _ in range(2)]
    assert [reply["status"] for reply in replies] == ["error", "aborted"]
    assertions = """
assert "reduced" not in dir() and "queued" not in dir()
assert run is nbboruta.partial_result() and run.status == "interrupted"
assert len(run.resume(rounds=1).history) == len(run.history) + 1
"""
    execute_code(client, assertions)
