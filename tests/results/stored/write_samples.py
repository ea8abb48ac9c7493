"""Write samples of today's stored format. Run it for a new format, and never for a released one.

python tests/results/stored/write_samples.py
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import nbboruta
from nbboruta.results.serialization.schema import FORMAT_VERSION

ROW_COUNT = 150


def make_sample_table():
    rng = np.random.default_rng(0)
    paid, days, plan, level, noise = rng.normal(size=(5, ROW_COUNT))
    joined = pd.Timestamp("2021-06-01") + pd.to_timedelta((days * 200).round(), "D")
    columns = {
        "paid: total": [f"${value:,.2f}" for value in paid * 900 + 5000],
        "joined": joined.strftime("%d/%m/%Y"),
        "plan": np.where(plan > 0, np.resize(["Gold", "Gold", "gold"], ROW_COUNT), "basic"),
        "level": np.where(level < -1.5, "LOW", level.round(2).astype(str)),
        "noise": noise.round(2),
        "name": [f"person {row}" for row in range(ROW_COUNT)],
        "y": np.where(paid + days + np.sign(plan) > 0, "yes", "no"),
    }
    return pd.DataFrame(columns)


def write_samples(directory):
    directory.mkdir(exist_ok=True)
    make_sample_table().to_csv(directory / "table.csv", index=False)
    table = pd.read_csv(directory / "table.csv")
    options = {"compact": True, "keep": ["level"], "progress": "off"}
    result = nbboruta.select(table, "y", **options)
    selector = nbboruta.Selector(encoded=True, **options).fit(table.drop(columns="y"), table.y)
    result.save(directory / "result.json")
    (directory / "result.pkl").write_bytes(pickle.dumps(result))
    (directory / "selector.pkl").write_bytes(pickle.dumps(selector))
    frame = table[["paid: total", "noise", "y"]]
    evaluation = nbboruta.evaluate(frame, "y", method="f-test", k=1, cv=2)
    comparison = nbboruta.compare(frame, "y", ["f-test"], k=1)
    (directory / "evaluation.pkl").write_bytes(pickle.dumps(evaluation))
    (directory / "comparison.pkl").write_bytes(pickle.dumps(comparison))
    result.X.to_csv(directory / "encoded.csv", index=False)
    lists = ("confirmed", "tentative", "rejected", "skipped", "selected")
    expected = {name: getattr(result, name) for name in lists} | {
        "notes": [diagnostic.message for diagnostic in result.schema.diagnostics],
        "codes": [diagnostic.code for diagnostic in result.schema.diagnostics],
        "importance": result.table.importance.dropna().to_dict(),
        "rounds": len(result.history),
        "curve": result.curve.score.tolist(),
        "score_all": evaluation.score_all,
        "votes": comparison.votes.to_dict(),
    }
    (directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    write_samples(Path(__file__).with_name(f"format_{FORMAT_VERSION}"))
