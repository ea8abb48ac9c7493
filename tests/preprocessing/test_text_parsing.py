"""Numbers, dates and categories stored as text, in `select` and in `transform`."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import (
    SIGNAL_COLUMNS,
    get_codes,
    get_columns,
    get_decisions_and_hits,
    make_signal_table,
)

from nbboruta import InputError, select

pytestmark = pytest.mark.filterwarnings("error")
SWAP_DECIMAL_MARKS = str.maketrans(",.", ".,")


def select_with_column(column, **options):
    """Run a fast filter with `column` as `a`, which `keep` always selects."""
    return select(make_signal_table().assign(a=column), "y", method="f-test", keep=["a"], **options)


def make_numbers(seed=0):
    return (make_signal_table(seed).a * 900).round(2)


def make_dates(seed=0):
    day_offsets = (make_signal_table(seed).a * 200).round()
    return pd.Timestamp("2021-06-01") + pd.to_timedelta(day_offsets, "D")


def encode_new_values(result, values):
    return result.transform(make_signal_table(1).head(len(values)).assign(a=values), encoded=True).a


@pytest.mark.parametrize(
    "format_number",
    [
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:.2f}%".format,
        "{:.2f} kg".format,
        "{:+.2f}°C".format,
        "{:.2f} m²".format,
        "{:.2f} mg/dL".format,
        "{:.6e} km/h".format,
        "CHF {:_.2f}".format,
        lambda value: f"{value:.2f}".replace(".", ","),
        lambda value: f"{value:,.2f} €".translate(SWAP_DECIMAL_MARKS),
        lambda value: f"R$ {value:,.2f}".translate(SWAP_DECIMAL_MARKS),
        lambda value: (
            f"{value:,.2f}".replace(",", "\u202f").replace(".", ",").replace("-", "\u2212")
        ),
        lambda value: f"(£{-value:,.2f})" if value < 0 else f"£{value:,.2f}",
        lambda value: f"-${-value:,.2f}" if value < 0 else f"${value:,.2f}",
        lambda value: f"{abs(value):.2f}{'-' * (value < 0)}",
        lambda value: f"{value:.2f} {'Years' if value > 1 else 'year' if value > -500 else ''}",
    ],
)
def test_formatted_numbers_are_parsed(format_number):
    def format_column(numbers):
        return numbers.map(format_number).str.replace("_", "'")

    result = select_with_column(format_column(make_numbers()))
    np.testing.assert_allclose(result.X.a, make_numbers())
    assert any("'a': numbers held as text" in note for note in result.notes)
    np.testing.assert_allclose(
        encode_new_values(result, format_column(make_numbers(1))), make_numbers(1)
    )
    np.testing.assert_allclose(encode_new_values(result, make_numbers(1)), make_numbers(1))


@pytest.mark.parametrize(
    ("text_format", "minimum"), [("{:,}", 0), ("{:,} €", 0), ("{:,} €", 10_000)]
)
def test_point_as_thousands_separator_is_inferred(text_format, minimum):
    numbers = make_numbers().abs().astype(int) + minimum
    text = numbers.map(text_format.format).str.translate(SWAP_DECIMAL_MARKS)
    assert select_with_column(text).X.a.tolist() == numbers.tolist()


def test_formatted_columns_give_the_decisions_of_numeric_columns():
    frame = make_signal_table().assign(a=make_numbers(), b=(make_signal_table().b * 200).round())
    timestamps = pd.Timestamp("2021-06-01") + pd.to_timedelta(frame.b, "D")
    formatted = frame.assign(a=frame.a.map("${:,.2f}".format), b=timestamps.dt.strftime("%d/%m/%Y"))
    assert get_decisions_and_hits(select(formatted, "y")) == get_decisions_and_hits(
        select(frame, "y")
    )


def test_transform_uses_the_fitted_format():
    european = select_with_column(
        make_numbers().map("{:,.2f}".format).str.translate(SWAP_DECIMAL_MARKS)
    )
    assert encode_new_values(european, ["1.234", "1,234"]).tolist() == [1234, 1.234]
    for text_format, day in (("%d/%m/%Y", "2021-04-03"), ("%m/%d/%Y", "2021-03-04")):
        result = select_with_column(make_dates().dt.strftime(text_format))
        for new_values in (["03/04/2021"], [day], pd.to_datetime([day])):
            assert encode_new_values(result, new_values).item() == pd.Timestamp(day).timestamp()


@pytest.mark.parametrize(
    "unit_formats",
    [("{} kg", "{} lb"), ("${}", "€{}"), ("{}%", "{}"), ("{}k", "{}"), ("{} ms", "{} m")],
)
@pytest.mark.parametrize("decimals", [0, 2])
def test_column_with_mixed_units_is_skipped(unit_formats, decimals):
    numbers = (make_signal_table().a * 8 + 70).round(decimals)
    text = [unit_formats[row % 20 == 0].format(number) for row, number in numbers.items()]
    result = select(make_signal_table().assign(a=text), "y", method="f-test")
    assert result.skipped == ["a"]
    assert any("more than one unit" in note for note in result.notes)


def test_thousands_separator_parsed_as_decimal_point_is_reported():
    areas = (make_signal_table().a * 300 + 1200).round()
    result = select(make_signal_table().assign(a=areas.where(areas < 1000, areas / 1000)), "y")
    assert result.skipped == []
    assert get_columns(result, "thousands_separator") == {"a"}
    assert 'thousands="."' in result.table.note["a"]
    with_sentinel = make_signal_table().assign(a=(areas / 1000).mask(areas < 800, 999))
    assert "thousands_separator" not in get_codes(select(with_sentinel, "y"))


@pytest.mark.parametrize(
    "text_format",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%Y.%m.%d", "%d %b %Y", "%d%b%Y"),
        *("%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"),
    ],
)
def test_local_date_formats_are_parsed(text_format):
    timestamps = make_dates() + pd.to_timedelta(np.arange(400) % 24 * ("%M" in text_format), "h")
    text = timestamps.dt.strftime(text_format)
    for formatted_text in (
        text,
        text.str.replace(r"\b0(\d/)", r"\1", regex=True).mask(text.index == 3, "?"),
    ):
        expected = select_with_column(timestamps.mask(formatted_text == "?")).X.a
        assert select_with_column(formatted_text).X.a.equals(expected)


def test_dates_with_ambiguous_field_order_are_skipped():
    ambiguous = (
        make_dates().map(lambda day: day.replace(day=day.day % 12 + 1)).dt.strftime("%d/%m/%Y")
    )
    inconsistent = (
        make_dates()
        .dt.strftime("%d/%m/%Y")
        .mask(make_dates().index % 2 == 0, make_dates().dt.strftime("%m/%d/%Y"))
    )
    text_by_message = {
        "day and month could be in either order": ambiguous,
        "some the month": inconsistent,
    }
    text_by_message["the year may come first"] = make_dates().dt.strftime("%y-%m-%d")
    for message, text in text_by_message.items():
        result = select(make_signal_table().assign(a=text), "y", method="f-test")
        assert result.skipped == ["a"]
        assert any(message in note for note in result.notes)
    unambiguous = select_with_column(ambiguous.mask(ambiguous.index == 399, "25/04/2021"))
    assert unambiguous.X.a[0] == pd.to_datetime(ambiguous[0], format="%d/%m/%Y").timestamp()


@pytest.mark.parametrize("step", [0.25, 1e-6])
def test_censored_values_become_bounds_and_markers_become_missing(step):
    values = (make_signal_table().a / step).round() * step
    text = values.astype(str)
    censored = select_with_column(text.mask(values < -1, "<-1").mask(values > 2, ">= 2"))
    np.testing.assert_allclose(censored.X.a, values.clip(-1, 2))
    with_markers = select_with_column(text.mask(values < -1, "LOW").mask(values > 2, "HIGH"))
    np.testing.assert_allclose(with_markers.X.a, values.where(values.between(-1, 2)))
    assert encode_new_values(with_markers, ["LOW", "1.5"]).isna().tolist() == [True, False]


@pytest.mark.parametrize(
    "levels",
    [
        ["4.1", "4.10", "4.2", "4.9"],
        [f"{major}.{minor}" for major in (3, 4) for minor in range(15)],
        [f"1.{minor}.{patch}" for minor in range(6) for patch in range(8, 14)],
        [f"{row}{seat}" for row in range(1, 12) for seat in "ABC"],
        [f"0{code}" for code in range(1000, 1030)],
        [f"192.168.100.{host}" for host in range(100, 130)],
        [
            f"{day} {month}"
            for day in range(1, 5)
            for month in ("Jan", "Feb", "Mar", "Apr", "May", "Jun")
        ],
        ["Marketing 2020", "Marketing 2021"],
        ["0", "1", "2", "3", "3+"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["1st", "2nd", "3rd"],
        ["1", "2", "3", "other"],
        ["AA", "Aa", "aa"],
        ["AA", "Aa", "aa", "?"],
    ],
)
def test_codes_with_digits_are_categories(levels):
    text = np.resize(levels, 400)
    assert select_with_column(text).X.a.tolist() == text.tolist()


def test_case_and_typography_variants_are_merged():
    clean = pd.Series(np.where(make_signal_table().a > 0, "Café d'or", "No"))
    variants = clean.copy()
    variants[::7], variants[1::9] = (
        clean[::7].str.upper(),
        clean[1::9].str.replace(" ", "\xa0") + ".",
    )
    variants[2::11] = [
        unicodedata.normalize("NFD", label).replace("'", "\u2019") for label in clean[2::11]
    ]
    for column in (variants, variants.astype("category")):
        result = select_with_column(column)
        assert result.X.a.tolist() == clean.tolist()
        assert any("letter case" in note for note in result.notes)
    assert encode_new_values(select_with_column(clean), ["NO", "no"]).tolist() == ["No", "No"]
    assert select_with_column(variants, categorical=["a"]).X.a.tolist() == variants.tolist()


@pytest.mark.parametrize(
    ("training_values", "new_values"),
    [
        (make_numbers(), ["low", "high"]),
        (make_numbers(), ["1.5"] * 399 + ["1,5"]),
        (make_numbers(), make_dates()),
        (make_numbers().map("${}".format), ["€12.5"]),
        (make_numbers().map("{}%".format), ["0.12"]),
        (make_numbers().map("{:,.2f} kg".format), ["1.234,50 kg"]),
        (make_dates(), [2021, 2022]),
        (make_dates(), ["25/04/2021"]),
        (make_dates(), make_dates() - make_dates(1)),
        (make_dates().dt.strftime("%d/%m/%Y"), make_dates(1).dt.strftime("%m/%d/%Y")),
        (make_dates() - make_dates(1), [5, 6]),
        (np.resize(["low", "high"], 400), [0, 1]),
        (np.resize(["low", "high"], 400), np.resize(["L", "H"], 50)),
        (pd.cut(make_numbers(), 3, labels=["S", "M", "L"]), make_numbers(1)),
    ],
)
def test_transform_raises_on_incompatible_format(training_values, new_values):
    with pytest.raises(InputError, match="'a' held"):
        encode_new_values(select_with_column(training_values), new_values)


def test_transform_encodes_missing_values_and_unseen_levels_as_nan():
    for training_values in (make_numbers(), make_dates(), np.resize(["low", "high"], 400)):
        for missing_values in ([None, None], [np.nan], ["", "n/a"], [pd.NaT]):
            assert (
                encode_new_values(select_with_column(training_values), missing_values).isna().all()
            )
    with pytest.warns(UserWarning, match="'a' held the levels"):
        assert (
            encode_new_values(select_with_column(np.resize(["low", "high"], 400)), ["mid"])
            .isna()
            .all()
        )


def test_skipped_column_is_encoded_when_choose_keeps_it():
    frame = make_signal_table().assign(
        code=[f"x{index}z" for index in range(400)],
        tags=[[0] * (index % 3) for index in range(400)],
    )
    result = select(frame, "y")
    kept = result.choose(keep=["code", "tags"])
    assert list(kept.X) == kept.selected == [*SIGNAL_COLUMNS, "code", "tags"]
    assert kept.X.tags.nunique() == 3
    with pytest.raises(InputError, match="'code' was skipped"):
        result.copy_without_rows().choose(keep=["code"]).transform(frame, encoded=True)
