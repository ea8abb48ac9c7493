"""Wrong separators, misplaced headers, totals rows and empty rows."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import get_decisions_and_hits, make_signal_table

from nbboruta import InputError, select

pytestmark = pytest.mark.filterwarnings("error")


def read_csv_text(text, **read_options):
    return pd.read_csv(StringIO(text), **read_options)


@pytest.mark.parametrize(
    ("write_options", "expected_argument"),
    [
        ({"sep": ";"}, 'sep=";"'),
        ({"sep": ";", "decimal": ","}, 'sep=";"'),
        ({"sep": "\t"}, r'sep="\t"'),
        ({"sep": "|"}, 'sep="|"'),
    ],
)
def test_wrong_separator_error_names_the_argument(write_options, expected_argument):
    frame = make_signal_table(row_count=50)
    unsplit_table = read_csv_text(frame.to_csv(index=False, **write_options))
    for target in ("y", frame.y.to_numpy()):
        with pytest.raises(InputError) as error_info:
            select(unsplit_table, target)
        assert expected_argument in str(error_info.value)


@pytest.mark.parametrize(
    ("preamble", "header_line"),
    [
        ("Sales report,,,,,,,,\n", 1),
        ("Sales report\n\n", 1),
        ("Report,,,,,,,,\n,,,,,,,,\nExported,2024-01-31,,,,,,,\n", 3),
        ("Inputs,,,,Others,,,,Outcome\n", 1),
    ],
)
def test_title_parsed_as_header_error_names_the_line(preamble, header_line):
    frame = make_signal_table(row_count=50)
    text = preamble + frame.to_csv(index=False)
    with pytest.raises(InputError, match=f"header={header_line}"):
        select(read_csv_text(text), "y")
    assert list(read_csv_text(text, header=header_line)) == list(frame)


def test_header_parsed_as_data_error_names_the_line():
    text = make_signal_table(row_count=50).to_csv(index=False)
    with pytest.raises(InputError, match="header=0"):
        select(read_csv_text(text, header=None), "y")
    with pytest.raises(InputError, match="header=1"):
        select(read_csv_text("Sales report,,,,,,,,\n" + text), method="variance")


def test_label_containing_a_separator_is_accepted():
    frame = make_signal_table().rename(columns={"a": "distance, km; rounded"})
    assert select(frame.iloc[:, :1], frame.y).confirmed == ["distance, km; rounded"]
    with pytest.raises(InputError, match="There is no column 'distance'"):
        select(frame, "distance")


def make_sales_table():
    frame = (make_signal_table(row_count=80, task="regression") + 10).round(2)
    return frame.assign(shop=np.resize(["north", "south"], 80), n0=np.arange(80) % 3)


@pytest.mark.parametrize(
    "append_totals",
    [
        lambda frame: pd.concat([frame, frame.sum(numeric_only=True).to_frame("Total").T]),
        lambda frame: pd.concat([frame, frame.sum(numeric_only=True).to_frame(80).T]),
        lambda frame: pd.concat([frame, frame.sum().to_frame("Total").T]),
        lambda frame: pd.concat([frame, pd.DataFrame({"n0": ["TOTAL:"], "y": [frame.y.sum()]})]),
        lambda frame: read_csv_text(
            frame.to_csv(index=False)
            + ",,,,,,,,,\n"
            + ",".join(f"{total:.1f}" for total in frame.sum(numeric_only=True))
            + ",All shops\n,,,,,,,,,\n"
        ),
    ],
)
def test_totals_row_is_excluded(append_totals):
    expected, table = select(make_sales_table(), "y"), append_totals(make_sales_table())
    result = select(table, "y")
    assert get_decisions_and_hits(result) == get_decisions_and_hits(expected)
    np.testing.assert_allclose(result.X, expected.X)
    assert (len(result.y), len(result.data)) == (80, len(table))
    assert any("totals" in note for note in result.notes)


def test_ordinary_last_row_is_kept():
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.poisson(0.3, (12, 5))) for _ in range(40)]
    tables += [
        make_sales_table().sort_values("y"),
        pd.concat([make_sales_table(), make_sales_table().tail(1).assign(y=1e4)]),
    ]
    tables += [make_sales_table().assign(shop=np.resize(["partial", "total"], 80))]
    for table in tables:
        assert len(select(table, method="variance").X) == len(table)


@pytest.mark.parametrize("options", [{"target": "y"}, {"method": "variance"}])
def test_empty_rows_are_excluded(options):
    lines = make_sales_table().to_csv(index=False).splitlines()
    lines[40:40] = [",,,,,,,,,"] * 2
    result = select(read_csv_text("\n".join([*lines, ",,,,,,,,,"])), **options)
    expected = select(make_sales_table(), **options)
    assert (get_decisions_and_hits(result), len(result.X)) == (get_decisions_and_hits(expected), 80)
    assert set(result.notes) - set(expected.notes) == {"Excluded 3 empty rows."}
