"""Turn a log of trials into the tables and the figure of docs/benchmarks.md."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from tables import HELD_OUT_TABLES, SIMULATION_TABLES, TABLES

PLOT_STYLES = {  # colour and marker
    "nbboruta": ("#009E73", "o"),
    "bankai-boruta": ("#D55E00", "D"),
    "BorutaPy-forest": ("#0072B2", "^"),
}
PLOT_TITLES = {"seconds": "Seconds", "f1": "F1", "false_positives": "False positives"}


def read_trials(log: Path) -> pd.DataFrame:
    trials = pd.read_json(log, lines=True)
    trials = trials.reindex(columns=trials.columns.union(["failure"]))
    denominator = trials["true_positives"] + trials["false_positives"] + trials["relevant"]
    f1 = 2 * trials["true_positives"] / denominator
    # An empty selection is correct for a table with no relevant features.
    return trials.assign(f1=f1.mask(denominator == 0, 1.0))


def format_results_by_table(trials: pd.DataFrame) -> str:
    """Each cell has the mean seconds, true positives and false positives."""
    contenders = list(trials["contender"].unique())
    rows = []
    for table in TABLES:
        table_trials = trials[trials["table"] == table]
        if table_trials.empty:
            continue
        marker = "†" if table in HELD_OUT_TABLES else ""
        cells = [
            _format_cell(table_trials[table_trials["contender"] == name]) for name in contenders
        ]
        rows.append([f"{table}{marker} ({table_trials['relevant'].max():.0f})", *cells])
    return format_markdown_table(["Table (relevant)", *contenders], rows)


def _format_cell(trials: pd.DataFrame) -> str:
    if trials.empty:
        return ""
    if trials["failure"].notna().any():
        return trials["failure"].dropna().iloc[0].split(": ")[-1]
    means = trials[["seconds", "true_positives", "false_positives"]].mean()
    return f"{means.seconds:.2f} s, {means.true_positives:.3g}, {means.false_positives:.2g}"


def format_peer_comparison(trials: pd.DataFrame) -> str:
    """Compare each peer with nbboruta on the tables and seeds that both completed."""
    completed = trials[trials["failure"].isna() & ~trials["table"].isin(list(SIMULATION_TABLES))]
    nbboruta_trials = completed[completed["contender"] == "nbboruta"]
    is_peer = ~completed["contender"].str.startswith("nbboruta")
    rows = []
    for peer, peer_trials in completed[is_peer].groupby("contender"):
        paired = peer_trials.merge(
            nbboruta_trials, on=["table", "seed"], suffixes=("", "_nbboruta")
        )
        by_table = paired.groupby("table").mean(numeric_only=True)
        # Later seeds reuse the memory of the first, so the mean would understate the peak.
        memory_columns = ["megabytes", "megabytes_nbboruta"]
        by_table[memory_columns] = paired.groupby("table")[memory_columns].max()
        time_ratios = by_table["seconds"] / by_table["seconds_nbboruta"]
        geometric_mean = np.exp(np.log(time_ratios).mean())
        row = [peer, str(len(by_table)), str(len(paired))]
        row += [f"{geometric_mean:.3g}", f"{time_ratios.min():.3g}"]
        means = by_table.mean()
        for metric, digits in (("f1", 3), ("false_positives", 2), ("megabytes", 0)):
            row.append(f"{means[metric]:.{digits}f} ({means[metric + '_nbboruta']:.{digits}f})")
        rows.append(row)
    header = ["Peer", "Tables", "Trials", "Time ratio", "Minimum ratio"]
    header += ["F1 (nbboruta)", "False positives (nbboruta)", "Peak MB (nbboruta)"]
    return format_markdown_table(header, rows)


def format_markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def save_figure(trials: pd.DataFrame, path: Path) -> None:
    means = trials.groupby(["contender", "table"]).mean(numeric_only=True)
    tables = list(means.loc["nbboruta"].sort_values("seconds").index)
    figure = Figure(figsize=(9, 1.2 + 0.22 * len(tables)), layout="constrained")
    subplots = figure.subplots(1, len(PLOT_TITLES), sharey=True)
    for axes, (metric, title) in zip(subplots, PLOT_TITLES.items(), strict=True):
        for name, (colour, marker) in PLOT_STYLES.items():
            if name in means.index:
                values = means.loc[name][metric].reindex(tables)
                axes.plot(values, tables, marker, color=colour, alpha=0.8, markersize=5, label=name)
        axes.set(title=title, xscale="log" if metric == "seconds" else "linear")
        axes.grid(axis="y", alpha=0.3)
    handles, labels = subplots[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def print_report(log: Path) -> None:
    trials = read_trials(log)
    print(format_results_by_table(trials))
    if "nbboruta" in set(trials["contender"]):
        figure_path = log.with_suffix(".png")
        save_figure(trials, figure_path)
        print(f"\n{format_peer_comparison(trials)}\n\nThe figure is in {figure_path}")
