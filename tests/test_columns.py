import io
import re

import numpy as np
import pandas as pd
import pytest

from ppl_em import DataError, DataWarning, columns
from ppl_em.tables.reading import read_table
from ppl_em.tables.rows import renumbered, row_numbers

N = 40
ANSWERS = ["yes", "no"] * (N // 2)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("ID", [7, 7, *range(100, 100 + 2 * (N - 2), 2)], "an identifier"),
        ("ResponseId", [f"R_{i % 30}" for i in range(N)], "an identifier"),
        ("Respondent", [None, *np.arange(1, N) ** 2], "an identifier"),
        ("编号", range(N), "an identifier"),
        ("k", range(1, N + 1), "an identifier"),
        ("who", [f"p{i}" for i in range(N)], "an identifier"),
        ("sent", pd.date_range("2024-01-01", periods=N), "a date or time"),
        ("sent", ["1/2/2024 9:30:00"] * N, "a date or time"),
        ("Comments", ["Fine", "Too long", *[None] * (N - 2)], "free text"),
        ("why", [f"it was number {i}" if i % 4 == 0 else None for i in range(N)], "free text"),
        ("Is there anything else to add?", ["No thanks"] * 3 + [None] * (N - 3), "free text"),
        ("unasked", [None] * N, "empty"),
    ],
)
def test_columns_that_are_not_data_are_left_out_aloud_unless_named(name, cells, role):
    data = pd.DataFrame({name: cells, "q": ANSWERS})
    with pytest.warns(DataWarning, match=re.escape(f"`{name}` is left out: it is {role}")):
        assert columns.chosen(data, None) == ["q"]
    assert columns.chosen(data, [name.lower()]) == [name]
    assert columns.identifiers(data) == [name] * (role == "an identifier")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("paid", ANSWERS),
        ("share", [f"{i}.5%" for i in range(N)]),
        ("deaths", [*range(1, N), 0]),
        ("x", [*(np.arange(N - 1) + 0.5), "oops"]),
        ("q", ["I agree with it strongly", "I do not agree at all"] * (N // 2)),
        ("How often do you post comments online?", ["less than once a week", "every single day"] * (N // 2)),
        ("subject", ["maths", "art"] * (N // 2)),
    ],
)
def test_data_are_kept(name, cells):
    assert columns.chosen(pd.DataFrame({name: cells}), None) == [name]


@pytest.mark.parametrize(("name", "cells"), [("Party ID", ANSWERS), ("ref", np.arange(N) ** 2)])
def test_a_doubtful_identifier_is_modelled_aloud(name, cells):
    with pytest.warns(DataWarning, match="may be an identifier"):
        assert columns.chosen(pd.DataFrame({name: cells}), None) == [name]


def test_items_leave_out_constants_and_measurements():
    data = pd.DataFrame({"consent": ["Yes", "yes"] * (N // 2), "age": np.arange(N) % 30, "q": ANSWERS})
    with pytest.warns(DataWarning) as caught:
        assert columns.items(data, None) == ["q"]
    assert "same in every row" in str(caught[0].message) and "30 values" in str(caught[1].message)


def test_no_column_left():
    with pytest.warns(DataWarning), pytest.raises(DataError, match="`id` is an identifier"):
        columns.chosen(pd.DataFrame({"id": [1, 2]}), None)


def test_levels_take_the_commonest_spelling_and_a_categoricals_order():
    with pytest.warns(DataWarning, match="'YES' as 'yes'"):
        codes, labels = columns.levels(pd.DataFrame({"q": ["YES", "yes\xa0", "no", "yes"]}), " Q")
    assert (codes.tolist(), labels) == ([1, 1, 0, 1], ["no", "yes"])
    ordered = pd.Categorical(["high", "low"], ["low", "unused", "high"], ordered=True)
    codes, labels = columns.levels(pd.DataFrame({"q": ordered}), "q")
    assert (codes.tolist(), labels) == ([1, 0], ["low", "high"])


def test_dates_are_not_numbers():
    with pytest.raises(DataError, match="where a number is needed"):
        columns.numbers(pd.DataFrame({"on": pd.date_range("2024-01-01", periods=3)}), "on")


@pytest.mark.filterwarnings("ignore::ppl_em.DataWarning")
@pytest.mark.parametrize("handed_on", [lambda table: table, renumbered, lambda table: table.reset_index(drop=True)])
def test_a_bad_cell_is_found_in_the_file(handed_on):
    table = read_table(io.BytesIO(b"Title\n\nx,y\n1,2\n,\n,3\n\n2,oops\n3,4\n")).dropna(how="all")
    with pytest.warns(DataWarning, match="`x`: row 6"):
        rows = columns.with_covariates(handed_on(table), ["x"])
    with pytest.raises(DataError, match="Row 8 of the column `y` holds 'oops'"):
        columns.numbers(rows, "y")


def test_rows_keep_their_numbers_when_picked_and_repeated():
    picked = renumbered(pd.DataFrame({"x": range(9)}).iloc[[4, 4, 5, 6, 1]])
    assert picked.index.tolist() == [0, 1, 2, 3, 4] and row_numbers(picked.iloc[1:]).tolist() == [5, 6, 7, 2]


@pytest.mark.parametrize("dtype", ["int8", "int64", "Int64", "float64", "str"])
def test_whole_numbers_are_the_same_levels_however_they_are_stored(dtype):
    codes, labels = columns.levels(pd.DataFrame({"item": [10, -3, 2, 10, 0]}).astype(dtype), "item")
    assert (list(codes), labels) == ([3, 0, 2, 3, 1], ["-3", "0", "2", "10"])


def test_other_encodings_of_a_letter_are_the_same_level():
    cells = ["caf\u00e9", "cafe\u0301", "\uff43\uff41\uff46\u00e9", "cafe"]
    codes, labels = columns.levels(pd.DataFrame({"drink": cells}), "drink")
    assert (list(codes), labels) == ([1, 1, 1, 0], ["cafe", "caf\u00e9"])
