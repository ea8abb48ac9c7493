"""Parsing and formatting of magic flags."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbboruta import InputError
from nbboruta.options import flags
from nbboruta.options.definition import OPTIONS
from nbboruta.options.kinds import (
    BooleanKind,
    ChoiceKind,
    ColumnListKind,
    ColumnOrArrayKind,
    FamiliesKind,
    NumberKind,
    StringKind,
)
from nbboruta.options.validation import validate_options

SPECIAL_CHARACTER_LABELS = ["--k", "a b", 'it\'s "so"', "#", "a #b", "a,b", "x\ny", "\\d", "$x"]
AMBIGUOUS_LABELS = ["1", 1, "(1)", ""]
LABEL_STRATEGY = (
    st.sampled_from(SPECIAL_CHARACTER_LABELS + AMBIGUOUS_LABELS)
    | st.text(max_size=6)
    | st.integers()
    | st.tuples(st.text(max_size=3), st.integers())
)


def build_value_strategy(kind, columns):
    if isinstance(kind, NumberKind):
        high = min(kind.high, 1e9)
        if kind.is_integer:
            return st.integers(int(max(kind.low, -1e9)), int(high))
        return st.floats(kind.low, high, exclude_min=True, exclude_max=True)
    if isinstance(kind, ChoiceKind):
        return st.sampled_from(kind.choices)
    strategy_by_kind = {
        BooleanKind: st.booleans(),
        StringKind: st.just("neg_log_loss"),
        ColumnListKind: st.lists(st.sampled_from(columns), min_size=1, max_size=3).map(tuple),
        FamiliesKind: st.sampled_from([("lag_*",), ("a b*", "--x?")]),
        ColumnOrArrayKind: st.sampled_from(columns),
    }
    return strategy_by_kind[type(kind)]


@given(st.lists(LABEL_STRATEGY, min_size=1, max_size=8, unique=True), st.data())
def test_options_round_trip_through_flags(columns, data):
    names = data.draw(st.lists(st.sampled_from(list(OPTIONS)), unique=True, max_size=8))
    options = {name: data.draw(build_value_strategy(OPTIONS[name].kind, columns)) for name in names}
    target = data.draw(st.sampled_from(columns))
    resolver = flags.ArgumentResolver(columns, {})
    line = resolver.format_flags({"target": target, **options})
    expression, arguments = flags.parse_line(line, ["target"])
    assert "\n" not in line
    assert expression == ""
    assert validate_options(resolver.parse_options(arguments)) == options
    assert resolver.resolve_column_or_variable(*arguments["target"]) == target


def test_parse_line_preserves_quotes_and_strips_comment():
    line = """df.drop(columns=["a --b"]) --target="my col" --keep item# C:\\x # why"""
    expression, arguments = flags.parse_line(line, ["target"])
    assert expression == 'df.drop(columns=["a --b"])'
    assert arguments == {"target": ["my col"], "keep": ["item#", "C:\\x"]}


def test_column_list_accepts_labels_commas_and_variables():
    resolver = flags.ArgumentResolver(["a", "b", 3], {"names": ["a", "b"]})
    assert resolver.parse_value("keep", ["a,3"]) == ["a", 3]
    assert resolver.parse_value("keep", ["names", "3"]) == ["a", "b", 3]


def test_abbreviated_flag_is_rejected_with_suggestion():
    with pytest.raises(InputError, match="Did you mean '--max-rounds'"):
        flags.parse_line("--max-round 3")
