"""Each form in which a table is saved gives the values of the clean one, or a message with the cause."""

import datetime
import decimal
import io
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from ppl_em import DataError, DataWarning
from ppl_em.tables import limits
from ppl_em.tables.inline import inline_table, looks_inline
from ppl_em.tables.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore::ppl_em.DataWarning")

CLEAN = "group,size,n\nab,1.5,3\nNone,1234.25,40\nab,,5\n"
VALUES = {"group": ["ab", "None", "ab"], "size": [1.5, 1234.25, None], "n": [3, 40, 5]}
ROWS = [list(VALUES), *map(list, zip(*VALUES.values(), strict=True))]


def read(content, **options):
    return read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def values(table):
    table = table.dropna(how="all").astype(object)
    return table.where(table.notna(), None).to_dict("list")


def said(table):
    return " ".join(table.attrs["notices"])


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def old_workbook(rows):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for (row, column), cell in np.ndenumerate(np.array(rows, object)):
        sheet.write(row, column, cell)
    return saved(book.save)


def saved(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


FORMS = {
    "clean": (CLEAN, ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "bars": (CLEAN.replace(",", "|"), ""),
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "`size` are read with a decimal comma"),
    "quoted decimal commas": (CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'), "decimal comma"),
    "thousands commas": (CLEAN.replace("1234.25", '"1,234.25"'), ""),
    "thousands points": ("group;size;n\nab;1,5;3\nNone;1.234,25;40\nab;;5\n", "decimal comma"),
    "thousands spaces": (CLEAN.replace("1234", "1\u202f234"), ""),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), ""),
    "byte order mark": (CLEAN.encode("utf-8-sig"), ""),
    "UTF-16": (CLEAN.replace(",", "\t").encode("utf-16"), ""),
    "Windows lines": (CLEAN.replace("\n", "\r\n"), ""),
    "old Mac lines": (CLEAN.replace("\n", "\r"), ""),
    "spaces": (CLEAN.replace(",", " , ").replace("ab", "\xa0ab\u200b"), ""),
    "full-width digits": (CLEAN.replace("1.5", "１．５"), ""),
    "title": ("Survey of 2024\n\n" + CLEAN, "title above the header: row 1 ('Survey of 2024')"),
    "padded titles": ("Survey,,\nExported,today,\n" + CLEAN, "rows 1 and 2"),
    "empty rows": ("\n" + CLEAN.replace("40\n", "40\n,,\n\n") + ",,\n", "No values in row 5"),
    "empty columns": ("".join(f",{line},,\n" for line in CLEAN.splitlines()), ""),
    "note": (CLEAN + "\nSource: our own, 2024\n", "below the table: row 6"),
    "total": (CLEAN + "Total,1235.75,48\nAll figures are provisional,,\n", "below the table: rows 5 and 6"),
    "repeated header": (CLEAN.replace("40\n", "40\ngroup,size,n\n"), "repeat of the header: row 4"),
    **{word: (CLEAN.replace(",,", f",{word},"), f"{word!r} are read as missing") for word in ("NA", "#N/A", ".", "-")},
    "Excel": (workbook(data=ROWS), ""),
    "Excel 97": (old_workbook(ROWS), ""),
    "Excel with a title": (workbook(data=[[], [None, "Survey"], [], *([None, *row] for row in ROWS)]), "row 2"),
    "Excel with spare sheets": (workbook(blank=[], hidden=[["a"], [1]], data=ROWS), ""),
    "Excel with numbers as text": (workbook(data=[ROWS[0], ["ab", "1,5", "3"], *ROWS[2:]]), "decimal comma"),
    "Parquet": (saved(pd.DataFrame(VALUES, index=[7, 3, 9]).to_parquet), ""),
    "Stata": (saved(pd.DataFrame(VALUES).to_stata, version=118, write_index=False), ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_values_and_says_what_it_did(form):
    content, notice = FORMS[form]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = read(content)
    assert values(table) == VALUES
    assert notice in said(table) if notice else not said(table)
    assert [(w.category, str(w.message)) for w in caught] == [(DataWarning, n) for n in table.attrs["notices"]]


@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize(
    ("encoding", "name", "labels"),
    [
        ("gb18030", "性别", ["男", "女"]),
        ("gb18030", "answer", ["非常满意", "一般"]),
        ("cp1252", "réponse", ["très bien", "déçu"]),
        ("cp1252", "Größe", ["Don’t know", "5 €"]),
        ("utf-8", "组", ["é", "是"]),
        ("utf-16-le", "group", ["é", "a"]),
    ],
)
def test_encodings(encoding, name, labels, repeats):
    table = read((f"{name},x\n" + f"{labels[0]},1\n{labels[1]},2\n" * repeats).encode(encoding))
    assert values(table) == {name: labels * repeats, "x": [1, 2] * repeats}
    assert ("--encoding" in said(table)) == (not encoding.startswith("utf"))


@pytest.mark.parametrize(
    ("content", "options", "expected", "notice"),
    [
        ("x\n1,5\n2\n3,25\n", {}, {"x": [1.5, 2, 3.25]}, "decimal comma"),
        ("x\n1,500\n2,250\n", {"decimal": ","}, {"x": [1.5, 2.25]}, ""),
        ("x\n1,500\n2,250\n", {"decimal": "."}, {"x": [1500, 2250]}, ""),
        ("x;y\n1.500;0,5\n2.250;1,25\n", {}, {"x": [1500, 2250], "y": [0.5, 1.25]}, "`x` and `y`"),
        ("x,y\n1.500,−2.e3\n", {}, {"x": [1.5], "y": [-2000]}, ""),
        ("Waiting times\n\nx\n1\n2\n", {}, {"x": [1, 2]}, "title"),
        ("Author,Me\n\nx,y\n1,2\n", {}, {"x": [1], "y": [2]}, "title"),
        ("a,b\nyes,no\n\nno,yes\n", {}, {"a": ["yes", "no"], "b": ["no", "yes"]}, ""),
        (",x\n0,5\n1,6\n", {}, {"unnamed A": [0, 1], "x": [5, 6]}, ""),
        ("2020,2021\n5,6\n", {"header_row": 1}, {"2020": [5], "2021": [6]}, ""),
        ("q,q,q (2)\n1,2,3\n", {}, {"q": [1], "q (3)": [2], "q (2)": [3]}, "Several columns are called `q`"),
        ("x,y\n1,2\n3\n4,5\n", {}, {"x": [1, 3, 4], "y": [2, None, 5]}, "fewer cells than names in row 3"),
        ("x,y,\n1,2,\n3,4,odd\n5,6,\n7,8,\n", {}, {"x": [1, 3, 5, 7], "y": [2, 4, 6, 8]}, "Column C is left out"),
        ("x;g\n1,5;a\noops;a\n2;a\n", {}, {"x": [1.5, "oops", 2], "g": ["a"] * 3}, "'oops' in row 3"),
        ("zip,t\n007,+\n7,-\n", {}, {"zip": ["007", "7"], "t": ["+", "-"]}, ""),
        ("c,x\nNA,-99\nEU,1\n", {"missing": ["-99"]}, {"c": ["NA", "EU"], "x": [None, 1]}, ""),
        ("x y\n1 2\n", {"delimiter": " "}, {"x": [1], "y": [2]}, ""),
        ("да\n1\n".encode("cp1251"), {"encoding": "cp1251"}, {"да": [1]}, ""),
        ("x,g\ncm,kind\n" + "1,a\n" * 12, {}, {"x": [1] * 12, "g": ["a"] * 12}, "more of the header: row 2"),
        ("x\n1\n2\n3\n4\n10\n", {}, {"x": [1, 2, 3, 4, 10]}, "perhaps totals: row 6"),
        ("g,x\na,1\nSubtotal,1\nb,2\n", {}, {"g": ["a", "Subtotal", "b"], "x": [1, 1, 2]}, "perhaps totals: row 3"),
        ("q,x\nGood,1\nAverage,2\n", {}, {"q": ["Good", "Average"], "x": [1, 2]}, "perhaps totals: row 3"),
        ("q,why\nyes,\n,I could not say\n", {}, {"q": ["yes", None], "why": [None, "I could not say"]}, ""),
        ("id,q\nR1,yes\nR2,\n", {}, {"id": ["R1", "R2"], "q": ["yes", None]}, ""),
        (workbook(a=[["x"], [1]], b=[["y"], [2]]), {"sheet": "B"}, {"y": [2]}, ""),
        (workbook(a=[["x"], [1]], b=[["y"], [2]]), {"sheet": 2}, {"y": [2]}, ""),
        (workbook(a=[["x"], [1.234], ["#N/A"], ["#DIV/0!"], [2]]), {}, {"x": [1.234, "#DIV/0!", 2]}, "in row 4"),
        (workbook(a=[["x", "on"], [True, datetime.date(2024, 1, 2)]]), {}, {"x": ["TRUE"], "on": ["2024-01-02"]}, ""),
        (saved(pd.DataFrame({"x": [decimal.Decimal("1.5")], "l": [[1]]}).to_parquet), {}, {"x": [1.5]}, "`l` is left"),
    ],
    ids=lambda value: repr(value)[:24] if isinstance(value, str) else "",
)
def test_particular_tables(content, options, expected, notice):
    table = read(content, **options)
    assert values(table) == expected
    assert notice in said(table) if notice else not said(table)


def test_rows_are_numbered_as_in_the_file_and_gaps_are_kept():
    assert read("Title\n\nx,y\n1,2\n\n,\n3,4\n").index.tolist() == [4, 6, 7]
    assert read(workbook(a=[[], ["x"], [1], [], [2]]))["x"].fillna(0).to_dict() == {3: 1, 4: 0, 5: 2}
    assert read("x\n1\n2\n")["x"].dtype == int


def test_stata_labels_and_missing_codes(tmp_path):
    table = pd.DataFrame({"all": [2, 1, 2], "ends": [1, 2, 3], "code": np.array([5, 77, 6], np.int8)})
    labels = {"all": {1: "low", 2: "high"}, "ends": {1: "never", 3: "always"}}
    content = saved(table.to_stata, value_labels=labels, write_index=False, time_stamp=datetime.datetime(2020, 1, 1))
    # In a column of bytes, 102 is the code `.a`.
    assert content.count(b"\0\0\0M") == 1
    (tmp_path / "old.dta").write_bytes(content.replace(b"\0\0\0M", b"\0\0\0f"))
    found = read_table(tmp_path / "old.dta")
    assert values(found) == {"all": ["high", "low", "high"], "ends": [1, 2, 3], "code": [5, None, 6]}
    assert list(found["all"].cat.categories) == ["low", "high"] and "`ends` keeps its codes" in said(found)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "is empty"),
        ("x,y\n", {}, "no rows"),
        ("125\n18\n20\n34\n", {}, "Add a header"),
        ("x,y\n1,2\n1,5,2\n", {}, "Row 3 has 3 cells, but the header, row 1, has 2"),
        ("x,,z\n1,2,3\n4,5,6\n", {}, "Column B has data, but no name"),
        ('x,y\n1,2\n3,"a\n4,b\n', {}, "Row 3 cannot be split"),
        ("x\n1,500\n2,250\n", {}, "Row 2 of the column `x` holds 1,500.*--decimal"),
        ("x;y\n7;1\n1.500;2\n", {}, "Row 3 of the column `x` holds 1.500.*--decimal"),
        (CLEAN + "a\0,1,2", {"encoding": "utf-8"}, "Line 5 holds a null"),
        (CLEAN, {"header_row": 9}, "past the end"),
        (CLEAN, {"sheet": "a"}, "is for a workbook"),
        (CLEAN, {"encoding": "nonsense"}, "--encoding"),
        (CLEAN, {"delimiter": ";;"}, "one character"),
        (bytes(range(32)) * 9, {}, "not text"),
        (workbook(first=ROWS, second=ROWS), {}, "first and second. Choose one with `--sheet`"),
        (workbook(first=ROWS), {"sheet": "other"}, "The sheets are first"),
        (workbook(first=ROWS)[:900], {}, "cannot be opened as a workbook"),
        (b"\xd0\xcf\x11\xe0 broken", {}, "cannot be opened as a workbook"),
        (FORMS["Parquet"][0][:200], {}, "cannot be read as Parquet"),
        (FORMS["Stata"][0][:300], {}, "cannot be read as a Stata file"),
        ("x," * 10_001, {"delimiter": ","}, "limit is 10,000"),
    ],
    ids=lambda value: repr(value)[:24] if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, options, cause):
    with pytest.raises(DataError, match=cause):
        read(content, **options)


def test_a_large_file_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.MOST_BYTES + 1)
    monkeypatch.setattr("pathlib.Path.open", None)
    with pytest.raises(DataError, match="limit of 500 MB"):
        read_table(tmp_path / "large.csv")


def test_a_small_workbook_that_would_be_huge_is_refused(monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ1000000"] = 1
    monkeypatch.setattr("ppl_em.tables.workbook.CalamineWorkbook", None)
    with pytest.raises(DataError, match="1,000,000 rows by 702 columns"):
        read(saved(book.save))
    with zipfile.ZipFile(file := io.BytesIO(workbook(a=ROWS)), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2_000_000))
    monkeypatch.setattr(limits, "MOST_BYTES", 1_000_000)
    with pytest.raises(DataError, match="Unpacked, the workbook is over"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("125,18,20,34", {"value": [125, 18, 20, 34]}),
        ("125, 18, 20, 34", {"value": [125, 18, 20, 34]}),
        ("-1.500 2.5", {"value": [-1.5, 2.5]}),
        ("H T H", {"value": ["H", "T", "H"]}),
        ("A=186, O = 284", {"A": [186], "O": [284]}),
    ],
)
def test_typed_values(text, expected):
    assert looks_inline(text) and values(inline_table(text)) == expected


@pytest.mark.parametrize("name", ["survey", "survey.csv", "my survey", "a,b.xlsx", "data/1,2", "2024"])
def test_a_file_name_is_not_taken_for_values(name):
    assert not looks_inline(name)


@pytest.mark.parametrize(("text", "cause"), [("1,250 18", "a comma might"), ("1,,2", "lacking"), ("a=1,2", "a name")])
def test_doubtful_values_are_refused(text, cause):
    with pytest.raises(DataError, match=cause):
        inline_table(text)
