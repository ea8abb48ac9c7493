import math

import pytest

from nbboruta.formatting import format_number, format_rounded_number, format_score


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0, "0"), (0.12345, "0.123"), (-1234.5, "-1,234"), (2e9, "2e+09"), (math.nan, "")],
)
def test_format_number_uses_three_significant_digits(value, expected):
    assert format_number(value) == expected


@pytest.mark.parametrize(
    ("score", "expected"),
    [(0.5, "+0.500"), (-1e-4, "-0.0001"), (2500, "+2,500"), (math.nan, "nan")],
)
def test_format_score_with_sign(score, expected):
    assert format_score(score, sign=True) == expected


@pytest.mark.parametrize(
    ("value", "step", "expected"),
    [(-0.001, 0.1, "0"), (0.1 + 0.2, 0, "0.3"), (12345, 100, "12,300")],
)
def test_format_rounded_number_rounds_to_the_step(value, step, expected):
    assert format_rounded_number(value, step) == expected
