import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skdrift._table import TableReader, read_numbers

nan = np.nan


def frame(values):
    return pd.DataFrame({"t": range(len(values)), "v": values})


def fit(values):
    return TableReader("t").fit(frame(values))


@pytest.mark.parametrize(
    "values, expected",
    [
        (["16,853", "1,234,567"], [16853, 1234567]),
        (["16,853", "1,200", "999"], [16853, 1200, 999]),
        (["16.853", "1.200", "999"], [16853, 1200, 999]),
        (["16,853", "2,5"], [16.853, 2.5]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1.234", "n/a", "-", "", None], [1.234, nan, nan, nan, nan]),
        (["1 234,5", "1\u202f000", "1’000"], [1234.5, 1000, 1000]),
        (["12,34,567"], [1234567]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "6"], [1200.5, -3, -4, -5, 6]),
        (["3,50 €", "−2 €", "7-"], [3.5, -2, -7]),
        (["66.71K", "1.234M", "3B", "950"], [66710, 1234e3, 3e9, 950]),
        (["$5m", "($1.5K)", " $-  ", "$2bn"], [5e6, -1500, 0, 2e9]),
        (["5 m", "7 M"], [5, 7]),
        (["12%", "2.5 %"], [0.12, 0.025]),
        (["12.5 kg", "3 KG"], [12.5, 3]),
        ([" 7 ", "+1e3", ".5", "'8"], [7, 1000, 0.5, 8]),
        (["TRUE", " false", None], [1, 0, nan]),
        ([1, "2", Decimal("2.5"), True, pd.NA], [1, 2, 2.5, 1, nan]),
        (["01:30", "1 days 00:00:01"], [5400, 86401]),
        ([dt.time(1, 30), None], [5400, nan]),
        (pd.to_timedelta(["90min", None]), [5400, nan]),
        (pd.array([True, None], dtype="boolean"), [1, nan]),
        (pd.array([1, None], dtype="int8[pyarrow]"), [1, nan]),
        (pd.arrays.SparseArray([0, 2]), [0, 2]),
    ],
)
def test_numbers(values, expected):
    assert_array_equal(read_numbers(values, "v"), expected)
    reader, X = fit(values), frame(values)
    assert reader.category_names_ == []
    assert_array_equal(reader.transform(pd.concat([X] * 9)).numbers.T, [expected * 9])
    for row, value in enumerate(expected):
        assert_array_equal(reader.transform(X[row : row + 1]).numbers, [[value]])


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", " {} ", "£{}", "{} EUR"]),
)
def test_formatted_amounts(cents, marks, template):
    style = str.maketrans(",.", marks)
    texts = [template.format(f"{c / 100:,.2f}".translate(style)) for c in cents]
    assert_array_equal(read_numbers(texts, "v"), np.array(cents) / 100)


@pytest.mark.parametrize(
    "values, message",
    [
        (["16,853", "12,001"], "'16,853', which could be 16.853 or 16853.*thousands="),
        (["1.234 €"], "could be"),
        (["$5", "€5", "$6"], "'€5'"),
        ([*"12345" * 5, "thre"], "'thre'.*astype"),
        ([str(n) for n in range(20)] + ["ask"] * 20, "'ask'"),
        ([1.0, -np.inf], "infinite at position 1"),
        (["1", "inf"], "infinite"),
        (["01/02/2024", "03/04/2024"], "either way round"),
        ([1j, 2j], ""),
    ],
)
def test_unclear_columns_are_refused(values, message):
    with pytest.raises(ValueError, match=f"'v'.*{message}"):
        TableReader("t").fit_transform(frame(values))


@pytest.mark.parametrize("values", [[{"a": 1}] * 2, [[1, 2]] * 20, [None, (1, 2)] * 9])
def test_nested_cells_are_refused(values):
    with pytest.raises(TypeError, match="'v'.*a string, a number or a date"):
        TableReader("t").fit_transform(frame(values))


def test_numbers_may_become_text_after_fit():
    reader = fit([1.0, 2.0])
    later = frame(["1,5", "1.234", "$1,000.00", "?", "yes"])
    assert_array_equal(reader.transform(later).numbers.T, [[1.5, 1.234, 1000, nan, 1]])
    for value in "16,853", "red", "5 kg", "5%":
        with pytest.raises(ValueError, match=f"'v'.*{value}"):
            reader.transform(frame(["1,5", value]))


@pytest.mark.parametrize(
    "values",
    [
        ["0800", "2607", "2607"],
        pd.Categorical([1, 2, 2]),
        pd.Categorical(["1,5", "2", "2"]),
        ["0", "1", "2", "3+", "3+"],
        ["0"] * 999 + ["a", "b"],
        ["1.2.10", "1.3.11"],
        ["18-25", "26-35"],
        ["may", "jun"],
        ["None", "None"],
    ],
)
def test_categories_stay_categories(values):
    reader = fit(values)
    assert (reader.numeric_names_, reader.category_names_) == ([], ["v"])


def test_digits_of_one_width_are_both_a_number_and_a_code():
    reading = fit(["2607", "2906"] * 2).transform(frame([2906, "SW1"]))
    assert_array_equal(reading.numbers.T, [[2906, nan]])
    assert_array_equal(reading.codes.T, [[1, -1]])


def test_categories_ignore_spaces_and_case():
    reader = fit(["New York", " new  YORK", "Zürich", None, ""])
    later = frame(["NEW\xa0YORK ", "Zu\u0308rich", "Oslo", None, "N/A", "ｚüｒｉｃｈ."])
    assert_array_equal(reader.transform(later).codes.T, [[0, 1, -1, -1, -1, 1]])


@pytest.mark.parametrize(
    "later", [[800, 7], [800.0, 7.0], ["0800", "7.0"], pd.Categorical([800, 7])]
)
@pytest.mark.parametrize("copies", [1, 9])
def test_categories_ignore_dtype(later, copies):
    X = pd.concat([frame(later)] * copies)
    codes = fit(pd.Categorical([7, 7, 800])).transform(X).codes
    assert_array_equal(codes.T, [[1, 0] * copies])


@pytest.mark.parametrize(
    "values", [["2 Jan 1970", None], ["1970-01-02", "-"], [dt.date(1970, 1, 2), None]]
)
def test_other_dates_are_seconds(values):
    assert_array_equal(fit(values).transform(frame(values)).numbers.T, [[86400, nan]])


def test_an_empty_column_may_hold_anything_later():
    assert np.isnan(fit([nan, nan]).transform(frame(["red"])).numbers).all()


MIXED = pd.DataFrame(
    {
        "number": [1.5, nan, 3] * 4,
        "t": pd.date_range("2024-01-01", periods=12),
        "word": ["a", None, "b"] * 4,
        "flag": [True, False, True] * 4,
        "wait": pd.to_timedelta([1, None, 3] * 4, "h"),
        "since": pd.to_datetime(["2020-01-01", None, "2021-01-01"] * 4, utc=True),
    }
)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object),
        lambda X: X.astype(str).mask(X.isna()),
        lambda X: X.astype({"word": "category"}),
        pl.DataFrame,
        lambda X: pl.DataFrame(X).cast({"word": pl.Enum(["b", "a"])}),
        lambda X: pl.DataFrame(X).cast({"number": pl.Decimal(5, 1)}),
        pa.table,
        lambda X: X.to_dict("records"),
        lambda X: X.to_dict("list"),
        pd.DataFrame.to_numpy,
        lambda X: X.to_numpy().tolist(),
    ],
)
def test_containers_read_alike(convert):
    expected = TableReader(1).fit_transform(MIXED)
    for reader in TableReader(1).fit(MIXED), TableReader(1).fit(convert(MIXED)):
        for n in 1, 2, 12:
            for got, want in zip(
                reader.transform(convert(MIXED[:n])), expected, strict=True
            ):
                assert_array_equal(got, want[:n])


def test_columns_are_matched_by_name():
    reader = TableReader(1).fit(MIXED)
    shuffled = MIXED.iloc[:, ::-1]
    for got, want in zip(
        reader.transform(shuffled), reader.transform(MIXED), strict=True
    ):
        assert_array_equal(got, want)
    with pytest.raises(ValueError, match=r"lacks.*\['word'\]"):
        reader.transform(MIXED.drop(columns="word"))
    with pytest.raises(ValueError, match="several columns named 'word'"):
        reader.transform(MIXED.rename(columns={"flag": "word"}))


def test_polars_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import polars as pl
from skdrift._table import TableReader
X = pl.DataFrame({"t": ["2024-01-01", "2024-01-02"] * 9, "c": ["a", None] * 9})
X = X.with_columns(pl.col("t").str.to_datetime(time_zone="UTC"), d=pl.col("c").cast(pl.Categorical))
assert TableReader(None).fit_transform(X).codes[:2].tolist() == [[0, 0], [-1, -1]]
"""  # noqa: E501
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "odd",
    [
        np.arange(12, dtype=np.float32) / 3,
        np.arange(12) > 5,
        np.arange(12).astype("m8[s]"),
        pd.array([None, *range(11)], dtype="Int64"),
        [f"{k}.5" for k in range(11)] + ["n/a"],
        list("abc") * 4,
    ],
)
def test_a_frame_wider_than_long_reads_as_a_long_one_does(odd):
    X = pd.DataFrame(np.arange(12 * 15).reshape(12, 15)).add_prefix("x").assign(odd=odd)
    long = pd.concat([X, X])
    reader = TableReader("x0").fit(long)
    for part, expected in zip(reader.read(X), reader.read(long), strict=True):
        assert_array_equal(part, None if expected is None else expected[:12])


def test_integer_codes_can_be_declared_categories():
    reading = TableReader("t", categorical=[1]).fit_transform(frame([7, 9, 9]))
    assert (reading.numbers.size, reading.codes.T.tolist()) == (0, [[1, 0, 0]])


def test_columns_named_by_integers_are_matched_by_name():
    X = pd.DataFrame([[0, 10, 20], [1, 11, 21]])
    reading = TableReader(0).fit(X).transform(X[[2, 0, 1]])
    assert (reading.numbers.tolist(), reading.t.tolist()) == (
        [[10, 20], [11, 21]],
        [0, 1],
    )


def test_one_record_is_one_row():
    assert fit([1, 2]).transform({"v": 5, "t": 3}).numbers.tolist() == [[5]]


def test_a_long_code_survives_in_a_row_of_floats():
    X = pd.DataFrame({"t": [0.5, 1.5], "code": [2**60, 2**60 + 1]})
    assert TableReader("t", [1]).fit(X).transform(X[1:]).codes.tolist() == [[1]]
