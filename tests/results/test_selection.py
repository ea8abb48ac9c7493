import pickle

import pytest
from synthetic_tables import (
    SIGNAL_COLUMNS,
    get_decisions_and_hits,
    make_grouped_table,
    make_signal_table,
)

from nbboruta import InputError, select
from nbboruta.workflows.sanity_check import run_sanity_check

pytestmark = pytest.mark.filterwarnings("error", "ignore::nbboruta.DataWarning")


def test_keep_and_drop_change_selected_but_not_decisions():
    frame = make_signal_table().assign(name=[f"person {row}" for row in range(400)])
    result = select(frame, "y", keep=["n0", "name"], drop=["a"])
    assert get_decisions_and_hits(result) == get_decisions_and_hits(select(frame, "y"))
    assert result.selected == list(result.X) == ["b", "n0", "name"]
    assert result.table.note["a"] == "dropped by your choice"
    assert result.choose(keep=["a"], drop=["name"]).selected == [*SIGNAL_COLUMNS, "n0"]


def test_excluded_columns_are_not_candidates():
    assert "a" not in select(make_signal_table(), "y", exclude="a").table.index
    with pytest.raises(InputError, match="Choose one"):
        select(make_signal_table(), "y", exclude=["a"], keep=["a"])


def test_top_selects_the_first_k_rows():
    result = select(make_signal_table(), "y")
    assert set(result.top(3).selected) == set(result.top(3).table.index[:3]) > set(SIGNAL_COLUMNS)
    assert result.top(3).data.shape == (400, 4)
    with pytest.raises(InputError, match="k takes an integer"):
        result.top(0)


def test_prune_keeps_the_best_of_each_group():
    frame = (
        make_signal_table(row_count=1000)
        .assign(noisy_a=lambda frame: frame.a + 0.5 * frame.n0)
        .drop(columns="n0")
    )
    result = select(frame, "y", prune=0.8)
    assert (result.confirmed, result.selected) == ([*SIGNAL_COLUMNS, "noisy_a"], SIGNAL_COLUMNS)
    assert result.redundant == [["a", "noisy_a"]]


def test_history_renames_a_shadow_column_on_label_conflict():
    history = select(make_signal_table().rename(columns={"a": "shadow_max"}), "y").history
    assert (history["shadow_max"] > history["shadow_max_"]).all()


def test_pickle_round_trip_preserves_X():
    result = select(make_signal_table(), "y")
    assert pickle.loads(pickle.dumps(result)).X.equals(result.X)


def test_sanity_check_reports_null_model_and_groups():
    assert run_sanity_check(select(make_signal_table(), "y")).endswith(" scores 0.5.")
    assert "Nothing predicts" in run_sanity_check(
        select(make_signal_table().drop(columns=SIGNAL_COLUMNS), "y")
    )
    assert "held-out groups" in run_sanity_check(
        select(make_grouped_table(0), "y", groups="subject")
    )
