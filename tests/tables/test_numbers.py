from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abc_lab.errors import UsageError
from abc_lab.wording import format_number
from tests.tables.support import dat_rows, run, table_of


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (0.355, 2, "0.36"),
        ((0.51 + 0.20) / 2, 2, "0.36"),
        (1.005, 2, "1.01"),
        (0.3549999, 2, "0.35"),
        (2.5, 0, "3"),
        (-2.5, 0, "-3"),
        (-0.001, 2, "0.00"),
        (123456789012345.0, 1, "123456789012345.0"),
        (np.int64(2**60 + 1), 0, str(2**60 + 1)),
        (1e22, 0, "1" + "0" * 22),
        (float("inf"), 2, "inf"),
        (float("nan"), 2, "n/a"),
        (None, 2, "n/a"),
    ],
)
def test_rounding_is_half_up_in_decimal(value, digits, text):
    assert format_number(value, digits) == text


@given(st.lists(st.integers(0, 500_000), min_size=1, max_size=8))
def test_a_mean_rounds_as_it_would_on_paper(hundredths):
    exact = (Decimal(sum(hundredths)) / len(hundredths)).quantize(1, ROUND_HALF_UP) / 100
    mean = sum(each / 100 for each in hundredths) / len(hundredths)
    assert format_number(mean) == f"{exact:.2f}"


def test_tiny_times_get_more_digits():
    table = table_of([run("i", "a", 0.00123), run("i", "b", 0.0045)])
    assert "0.0012 (0)   0.0045 (0)" in str(table)
    assert "<0.01 (0)" in table.to_text(digits=2)


def test_one_tiny_time_among_large_ones_is_not_zero():
    table = table_of([run("i", "a", 0.00123), run("i", "b", 4.0), run("i", "c", 9.0)])
    assert "<0.01 (0)   4.00 (0)" in str(table)
    assert dat_rows(table.to_dat())[0][2:5] == ["0.0012", "0", "4.00"]


@pytest.mark.parametrize("digits", [-1, 1.5, "2", 99])
def test_bad_digits_are_refused(digits):
    with pytest.raises(UsageError, match="digits"):
        table_of([run("i", "a")]).to_text(digits=digits)
