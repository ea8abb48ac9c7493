"""Read back what a figure draws."""

import numpy as np
import pytest
from matplotlib.text import Text


def get_texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def assert_importance_is_plotted(result):
    """Every confirmed feature has a row, and each row marks that feature's own score."""
    [axes] = result.plot("importance").axes
    if len(result.history):
        plotted_scores = axes.collections[-1].get_offsets()[:, 0]
        expected_scores = result.history.median()
    else:
        plotted_scores = [bar.get_width() for bar in axes.patches]
        expected_scores = result.table.importance.fillna(0)
    plotted = dict(zip((text.get_text() for text in axes.texts), plotted_scores, strict=True))
    table = result.table
    if "family" in table:  # a family has one row, under its name
        table = table[table.family.isna()]
    labels = [label for label in table.index if label in plotted]
    assert labels
    assert set(table.index[table.decision == "confirmed"]) <= set(labels)
    actual_scores = np.array([plotted[label] for label in labels])
    assert actual_scores == pytest.approx(expected_scores[labels].to_numpy())
