"""The cost of the reasons, and the panel's latency."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from interfaces import time_cell
from jupyter_client import BlockingKernelClient
from jupyter_client.manager import start_new_kernel
from tables import make_genes_table, make_graded_table

from nbboruta import select

SETUP_CELL = """
%load_ext nbboruta
import ipywidgets, nbboruta
from nbboruta.frontends.control_panel.widget_factories import iter_descendants
from tables import make_genes_table
wide = make_genes_table(0, 200, 5000)[0]
panel = nbboruta.panel(wide, "y")
widgets = {getattr(w, "description", ""): w for w in iter_descendants(panel)}
buttons = {w.description: w for w in iter_descendants(panel) if isinstance(w, ipywidgets.Button)}
[plots] = [w for w in iter_descendants(panel) if isinstance(w, ipywidgets.ToggleButtons)]
"""
# The order matters: each action depends on the state that the previous ones leave.
PANEL_ACTIONS = {
    "Exclude a column": "widgets['Exclude'].value = 7",
    "Run": "buttons['Run'].click()",
    "Next page": "buttons['Next'].click()",
    "Sort": "widgets['Sort by'].value = 'name'",
    "Find": "widgets['Find'].value = '12'",
    "Another plot": "plots.index = 1",
    "The last plot": "plots.index = len(plots.options) - 1",
    "Keep": "widgets['Features'].value = 30; buttons['Keep'].click()",
    "Compact": "buttons['Compact'].click()",
    "The slider": "widgets['Size'].index = 4",
    "Select top k": "buttons['Select top k'].click()",
    "Export": "buttons['Export'].click()",
    "Save": "widgets['Report'].value = {report!r}; buttons['Save'].click()",
}


def time_reasons() -> None:
    """The default rule describes only the selected columns, and a filter describes all."""
    for frame, _ in (make_graded_table(0), make_genes_table(0, 200, 5000)):
        for method in ("boruta", "f-test"):
            durations = []
            for _ in range(3):
                result = select(frame, "y", method=method, progress="off")
                start = time.perf_counter()
                _ = result.reasons
                durations.append(time.perf_counter() - start)
            shape = f"{len(frame):,} x {frame.shape[1] - 1:,}"
            print(f"{shape}: reasons for {method} {statistics.median(durations):.3f} s")


def time_panel_actions(client: BlockingKernelClient) -> None:
    with tempfile.TemporaryDirectory() as output_directory:
        for name, template in PANEL_ACTIONS.items():
            cell = template.format(report=f"{output_directory}/report.html")
            print(f"200 x 5,000: {name} {time_cell(client, cell, silent=True).seconds:.2f} s")
            time_cell(client, "panel.wait(); assert panel.error is None, panel.error", silent=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    time_reasons()
    manager, client = start_new_kernel(cwd=str(Path(__file__).parent))
    time_cell(client, SETUP_CELL)
    time_panel_actions(client)
    manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
