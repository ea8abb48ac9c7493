"""Migrate pickles that hold an object's `__dict__` to the plain data of format 3.

Those are all pickles of format 1, and the evaluations and comparisons of format 3. A nested record
is identified by the field that holds it and is read only through `vars`, whatever its class.
"""

import numpy as np
import pandas as pd

from nbboruta.results.serialization.records import Document

# Format 1 did not record which words stood for a missing value, so nearly any share may.
_MAX_UNPARSED_FRACTION = 0.99


def migrate_attributes(root_tag: str, attributes: Document) -> Document:
    if root_tag == "comparison":
        return _copy_fields(attributes, "results", "quorum")
    if root_tag == "evaluation":
        state = _copy_fields(attributes, "result", "scoring", "by_size", "stability")
        return state | {"folds": _complete_folds(attributes["folds"])}
    return _convert_result(attributes)


def _complete_folds(folds: pd.DataFrame) -> pd.DataFrame:
    """Format 1 had no baseline by gain, and no test-to-train ratio: assume that of k-fold."""
    if "overlap" in folds:
        return folds
    return folds.assign(gain=np.nan, overlap=1 / max(len(folds) - 1, 1))


def _convert_result(result: Document) -> Document:
    state = _copy_fields(result, "seconds", "limit", "sanity", "evaluation")
    options = vars(result["settings"])
    state["settings"] = {"$": "Options"} | _copy_fields(options, *options)
    state["schema"] = _convert_schema(vars(result["schema"]))
    state["snapshot"] = _convert_snapshot(vars(result["snapshot"]))
    state["dataset"] = result["dataset"] and _convert_dataset(vars(result["dataset"]))
    if findings := result["known_findings"]:
        state["known_findings"] = _copy_record("Findings", findings, "stand_ins", "leaks")
    return state


def _convert_schema(schema: Document) -> Document:
    return {
        "$": "Schema",
        "candidates": [_convert_column(vars(column)) for column in schema["candidates"]],
        "role_columns": _encode_containers(schema["passengers"]),
    } | _copy_fields(schema, "target", "task", "n_rows", "n_groups", "notes")


def _convert_column(column: Document) -> Document:
    encoder = column["encoder"]
    if encoder is not None:
        encoder = _copy_record("Encoder", encoder, "kind", "levels", "pooled", "offset")
        if "taken as missing" in column["note"]:
            encoder["stray_share"] = _MAX_UNPARSED_FRACTION
    return {"$": "Candidate", "encoder": encoder} | _copy_fields(column, "label", "slot", "note")


def _convert_snapshot(snapshot: Document) -> Document:
    arrays = ("decisions", "importance", "merit", "favoured")
    others = ("done", "total", "statistics", "stand_ins", "resolved", "score_name")
    return {
        "$": "Snapshot",
        "status": {"$": "Status", "value": str(snapshot["status"])},
        "history": [
            _copy_record("Round", record, "importance", "bars", "shadows", "hits")
            for record in snapshot["history"]
        ],
        "steps": [
            _copy_record("Step", record, "columns", "score", "spread", "by_fold")
            for record in snapshot["steps"]
        ],
    } | _copy_fields(snapshot, *arrays, *others)


def _convert_dataset(dataset: Document) -> Document:
    row_fields = ("rows", "weights", "groups", "time")
    problem = _copy_record("Problem", dataset["problem"], "columns", "levels", *row_fields)
    target = None
    if dataset["target"] is not None:
        target = _convert_target(vars(dataset["target"]), dataset["labelled_rows"])
        problem["outcome"] = _convert_target(vars(dataset["target"]), problem["rows"])
        if target["$"] == "Classes":  # the problem has only the classes that occur in its rows
            present, codes = np.unique(problem["outcome"]["values"], return_inverse=True)
            problem["outcome"] |= {"values": codes, "labels": target["labels"][present]}
    return {
        "$": "Dataset",
        "schema": _convert_schema(vars(dataset["schema"])),
        "problem": problem,
        "target": target,
    } | _copy_fields(dataset, "table", "labelled_rows")


def _convert_target(target: Document, rows: np.ndarray) -> Document:
    record, values = _copy_fields(target, "name"), target["values"][rows]
    if target["classes"] is None:
        return record | {"$": "Amounts", "values": values}
    return record | {"$": "Classes", "values": values.astype(int), "labels": target["classes"]}


def _copy_record(tag: str, record: object, *names: str) -> Document:
    return {"$": tag} | _copy_fields(vars(record), *names)


def _copy_fields(attributes: Document, *names: str) -> Document:
    return {name: _encode_containers(attributes[name]) for name in names if name in attributes}


def _encode_containers(value: object) -> object:
    if type(value) is tuple:
        return [_encode_containers(item) for item in value]
    if type(value) is list:
        return {"$": "list", "items": _encode_containers(tuple(value))}
    if type(value) is dict:
        return {"$": "dict", "items": _encode_containers(tuple(value.items()))}
    return value
