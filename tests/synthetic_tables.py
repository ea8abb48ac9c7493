"""Tables with a known answer."""

import numpy as np
import pandas as pd

SIGNAL_COLUMNS = ["a", "b"]


def make_signal_table(seed=0, row_count=400, noise_count=6, task="binary"):
    """`a` and `b` drive `y`; the columns n0, n1... do not."""
    rng = np.random.default_rng(seed)
    names = [*SIGNAL_COLUMNS, *(f"n{i}" for i in range(noise_count))]
    frame = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=names)
    score = frame.a + frame.b + 0.5 * rng.normal(size=row_count)
    targets = {
        "binary": (score > 0).astype(int),
        "multiclass": pd.cut(score, [-99, -0.7, 0.7, 99], labels=["low", "mid", "top"]).astype(str),
        "regression": score,
    }
    return frame.assign(y=targets[task])


def make_grouped_table(seed, sizes=(25,) * 40):
    """The label and twenty noise columns are constant for each subject."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(len(sizes)), sizes)
    frame = pd.DataFrame(rng.normal(size=(len(sizes), 20))[subject]).add_prefix("n")
    y = rng.permutation(np.arange(len(sizes)) % 2)[subject]
    return frame.assign(signal=y + rng.normal(size=len(subject)), y=y, subject=subject)


def make_random_walk_table(seed, row_count=1000):
    """The target and twenty noise columns are independent random walks."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 20)).cumsum(axis=0)).add_prefix("n")
    signal = rng.normal(size=row_count)
    return frame.assign(
        signal=signal, y=rng.normal(size=row_count).cumsum() + 3 * signal, t=range(row_count)
    )


def compute_random_importance(model, X, y):
    """An importance that is random whatever the columns hold, so no feature is ever decided."""
    return np.random.default_rng(abs(int(np.asarray(X)[0] @ np.arange(X.shape[1]) * 1e6))).random(
        X.shape[1]
    )


def get_decisions_and_hits(result):
    return result.table[["decision", "hits", "rounds"]].to_numpy().tolist()


def get_codes(result):
    return {diagnostic.code for diagnostic in result.diagnostics}


def get_columns(result, code):
    """The labels named by the diagnostics with this code."""
    return {label for item in result.diagnostics if item.code == code for label in item.columns}
