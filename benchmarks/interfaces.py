"""The latency of each interface in a real kernel: `uv run benchmarks/interfaces.py`."""

import argparse
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from jupyter_client import BlockingKernelClient
from jupyter_client.manager import start_new_kernel
from report import format_markdown_table

SETUP_CELL = """
import nbboruta
from nbboruta.datasets import customers
from tables import make_genes_table, make_graded_table, make_tall_table
"""
TABLE_EXPRESSIONS = {
    "2,000 x 200": "make_graded_table(0)[0]",
    "100,000 x 200": "make_tall_table(0, 100_000)[0]",
    "200 x 5,000": "make_genes_table(0, 200, 5000)[0]",
    "200,000 x 15, text": "customers(200_000).rename(columns={'churn': 'y'})",
}
CELLS = {
    "`select`": "result = nbboruta.select(df, 'y', progress='off')",
    "The magic": "%boruta df --target y --out reduced",
    "The panel: open and run": "p = nbboruta.panel(df, 'y'); p.run(); p.wait(); p.close()",
    "`BorutaSelector`": "_ = nbboruta.BorutaSelector().fit_transform(df.drop(columns='y'), df.y)",
    "`shap`": "_ = nbboruta.select(df, 'y', importance='shap', progress='off')",
    "`permutation`": "_ = nbboruta.select(df, 'y', importance='permutation', progress='off')",
    "`result.X`": "_ = result.X",
    "The table and the plot": "_ = result.choose()._repr_html_(), result.plot().render_png()",
}
OVERHEAD_RUN_COUNT = 9


class CellTiming(NamedTuple):
    seconds: float
    seconds_to_first_display: float  # NaN if the cell displays nothing


def time_cell(client: BlockingKernelClient, cell: str, silent: bool = False) -> CellTiming:
    display_times = []

    def record_display_time(message: dict) -> None:
        if message["msg_type"] == "display_data":
            display_times.append(time.perf_counter() - start)

    start = time.perf_counter()
    reply = client.execute_interactive(cell, silent=silent, output_hook=record_display_time)
    assert reply["content"]["status"] == "ok", reply["content"]
    return CellTiming(time.perf_counter() - start, min(display_times, default=float("nan")))


def time_magic_overhead(client: BlockingKernelClient) -> None:
    """Alternate the two cells in a warm kernel, so that both see the same machine load."""
    cells = CELLS["`select`"], CELLS["The magic"]
    runs = [[time_cell(client, cell).seconds for cell in cells] for _ in range(OVERHEAD_RUN_COUNT)]
    select_seconds, magic_seconds = map(statistics.median, zip(*runs, strict=True))
    print(
        f"2,000 x 200, median of {OVERHEAD_RUN_COUNT}: `select` {select_seconds:.2f} s, the magic "
        f"{magic_seconds:.2f} s, overhead {magic_seconds - select_seconds:.2f} s\n"
    )


def time_interfaces(client: BlockingKernelClient) -> None:
    rows = [[name] for name in CELLS]
    for expression in TABLE_EXPRESSIONS.values():
        time_cell(client, f"df = {expression}")
        for row, cell in zip(rows, CELLS.values(), strict=True):
            row.append(f"{time_cell(client, cell).seconds:.2f}")
    print(format_markdown_table(["Seconds", *TABLE_EXPRESSIONS], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overhead", action="store_true", help="only the magic against `select`")
    arguments = parser.parse_args()
    manager, client = start_new_kernel(cwd=str(Path(__file__).parent))
    print(f"%load_ext: {time_cell(client, '%load_ext nbboruta').seconds:.2f} s")
    time_cell(client, f"{SETUP_CELL}df = {TABLE_EXPRESSIONS['2,000 x 200']}")
    seconds, display_seconds = time_cell(client, CELLS["The magic"])
    print(f"The first magic: {seconds:.2f} s, first display after {display_seconds:.2f} s\n")
    time_magic_overhead(client)
    if not arguments.overhead:
        time_interfaces(client)
    manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
