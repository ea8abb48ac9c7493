"""Compare nbboruta with its peers: `uv run benchmarks/run.py [--quick]`.

Trials run sequentially. Each is appended to a log, and logged trials are skipped, so an
interrupted comparison can be resumed.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

from contenders import CONTENDERS, NBBORUTA_VARIANTS, PEERS
from report import print_report
from tables import HELD_OUT_TABLES, TABLES, TUNING_TABLES

BENCHMARK_DIRECTORY = Path(__file__).parent
OUTPUT_DIRECTORY = BENCHMARK_DIRECTORY.parent / "build" / "benchmarks"
QUICK_CONTENDERS = ["nbboruta", "bankai-boruta", "f-test"]
MAX_ERROR_LENGTH = 120


def install_peers(environment: Path) -> Path:
    """Create or update the peers' virtual environment, and return its interpreter."""
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "--python", "3.14", environment], check=True)
    command = ["uv", "pip", "install", "--quiet", "--python", python]
    command += ["-r", BENCHMARK_DIRECTORY / "peers.txt"]
    command += ["--overrides", BENCHMARK_DIRECTORY / "overrides.txt"]
    subprocess.run(command, check=True)
    return python


def run_trials(
    python: Path | str, contender: str, table: str, seeds: list[int], timeout: float
) -> list[dict]:
    """Return the metrics or the failure for each seed. `timeout` is in seconds per seed."""
    command = [python, BENCHMARK_DIRECTORY / "trial.py", contender, table, *map(str, seeds)]
    try:
        process = subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=timeout * len(seeds),
            cwd=OUTPUT_DIRECTORY,
        )
    except subprocess.TimeoutExpired:
        return [{"failure": f"over {timeout:g} s"}] * len(seeds)
    if process.returncode:
        error_lines = process.stderr.strip().splitlines() or ["killed"]
        return [{"failure": error_lines[-1][:MAX_ERROR_LENGTH]}] * len(seeds)
    return json.loads(process.stdout.splitlines()[-1])


def parse_arguments() -> argparse.Namespace:
    default_tables = list(TUNING_TABLES | HELD_OUT_TABLES)
    if "NBBORUTA_DATA" not in os.environ:
        default_tables.remove("madelon")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the fastest contenders")
    parser.add_argument("--contenders", nargs="+", choices=list(CONTENDERS))
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=default_tables)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--timeout", type=float, default=300, help="seconds per trial")
    parser.add_argument("--log", type=Path, default=OUTPUT_DIRECTORY / "trials.jsonl")
    parser.add_argument("--peers-env", type=Path, default=OUTPUT_DIRECTORY / "peers")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    args.log.touch()
    logged_records = map(json.loads, args.log.read_text().splitlines())
    completed = {
        (record["contender"], record["table"], record["seed"]) for record in logged_records
    }
    peer_python = install_peers(args.peers_env)
    contenders = args.contenders or (QUICK_CONTENDERS if args.quick else ["nbboruta", *PEERS])
    for table, contender in product(args.tables, contenders):
        seeds = [seed for seed in range(args.seeds) if (contender, table, seed) not in completed]
        if not seeds:
            continue
        python = sys.executable if contender in NBBORUTA_VARIANTS else peer_python
        outcomes = run_trials(python, contender, table, seeds, args.timeout)
        for seed, outcome in zip(seeds, outcomes, strict=True):
            record = {"contender": contender, "table": table, "seed": seed} | outcome
            with args.log.open("a") as log:
                print(json.dumps(record), file=log)
            print(record, file=sys.stderr)
    print_report(args.log)


if __name__ == "__main__":
    main()
