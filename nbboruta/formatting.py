"""Format numbers for tables, plots and messages."""

import math

# Three significant digits would need an exponent in this range, so all integer digits are shown.
_MIN_INTEGER_FORMAT, _MAX_INTEGER_FORMAT = 1e3, 1e9
# Scores in this range share three decimal places, which makes them easy to compare.
_MIN_FIXED_POINT_SCORE, _MAX_FIXED_POINT_SCORE = 1e-3, 10
_MIN_GROUPED_VALUE = 10_000  # a year has no thousands separator
_EXACT_DIGITS = 12  # shows a rounded value in full, but not its floating-point error
_UNROUNDED_DIGITS = 6
_MAX_DECIMAL_PLACES = 300  # rounding scales by 10**places, which must be finite


def format_number(value: float, decimal_places: int | None = None, *, sign: bool = False) -> str:
    """Format to `decimal_places`, or by default to three significant digits. NaN gives "".

    `sign=True` prefixes a positive value with "+".

    >>> format_number(0.012345), format_number(12345.6), format_number(0.5, 2, sign=True)
    ('0.0123', '12,346', '+0.50')
    """
    if math.isnan(value):
        return ""
    sign_option = "+" if sign else ""
    if decimal_places is not None:
        return f"{value:{sign_option}.{decimal_places}f}"
    if _MIN_INTEGER_FORMAT <= abs(value) < _MAX_INTEGER_FORMAT:
        return f"{value:{sign_option},.0f}"
    return f"{value:{sign_option}.3g}"


def format_score(score: float, *, sign: bool = False) -> str:
    """Format a model's score for a sentence, in which NaN must be visible.

    >>> format_score(0.5), format_score(-0.00002), format_score(31.416, sign=True)
    ('0.500', '-2e-05', '+31.4')
    """
    is_fixed_point = _MIN_FIXED_POINT_SCORE <= abs(score) < _MAX_FIXED_POINT_SCORE
    return format_number(score, 3 if is_fixed_point else None, sign=sign) or "nan"


def format_rounded_number(value: float, step: float = 0) -> str:
    """Format a data value, rounded to the leading digit of `step` unless `step` is 0.

    >>> format_rounded_number(2024), format_rounded_number(12345.678, step=0.5)
    ('2024', '12,345.7')
    """
    if step:
        value = round(value, compute_decimal_places(step))
    separator = "," if abs(value) >= _MIN_GROUPED_VALUE else ""
    digits = _EXACT_DIGITS if step or value % 1 == 0 else _UNROUNDED_DIGITS
    return f"{value + 0.0:{separator}.{digits}g}"  # adding 0.0 turns -0.0 into 0.0


def compute_decimal_places(step: float) -> int:
    """Return the `ndigits` for `round` that resolves a difference of `step` > 0."""
    return min(-math.floor(math.log10(step)), _MAX_DECIMAL_PLACES)
