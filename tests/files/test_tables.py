import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equilib import ScenarioError, limits, read_columns, read_text
from equilib.files import read_bytes, read_text_column, write_atomically

CLEAN = "day,price,load\n1,3.5,1200\n2,-0.25,13400.5\n"
VALUES = [[3.5, 1200], [-0.25, 13400.5]]


def saved(folder, content):
    path = folder / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("day", "journée").encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", "\n,,,,,\n"),
        CLEAN.replace("price,load", " Price ,LOAD"),
        "Synthetic data, price, load, and more\n\n" + CLEAN,
        "price,,\n" + CLEAN,
        '"A title on\ntwo lines"\n' + CLEAN,
        '"day","price","load"\n"1, Monday","3.5","1,200"\n"2\nTuesday","-0.25","13,400.5"',
        "day;price;load\n1;3,5;1.200\n2;-0,25;13.400,5\n",
        "day\tprice\tload\n1\t3,5 €\t1\u00a0200\n2\t-0,25 €\t13\u00a0400,5\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_values(tmp_path, content):
    assert read_columns(saved(tmp_path, content), ["price", "load"]).tolist() == VALUES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["°C\n1\n", "a\n½\n", "Ä,Ö\n1,2\n", "x\n£5\n"])
def test_short_text_keeps_its_letters(tmp_path, text, encoding):
    assert read_text(saved(tmp_path, text.encode(encoding))) == text


def test_a_row_is_not_empty_if_any_column_is_filled(tmp_path):
    values = read_columns(saved(tmp_path, "day,note,price\n1,,2\n,é,\n, ,\n"), ["price"])
    np.testing.assert_array_equal(values, [[2], [np.nan]])


def test_a_backslash_that_toml_read_as_an_escape_is_named(tmp_path):
    with pytest.raises(ScenarioError, match="in place of each backslash"):
        read_bytes(tmp_path / "data\new.csv")


def test_one_column_of_decimal_commas(tmp_path):
    assert read_columns(saved(tmp_path, "price\n3,5\n4\n"), ["price"]).tolist() == [[3.5], [4]]


def test_other_columns_settle_the_decimal_mark(tmp_path):
    assert read_columns(saved(tmp_path, "price\tload\n3,5\t1.200\n"), ["load"]).tolist() == [[1200]]


def test_blank_cells_are_nan(tmp_path):
    values = read_columns(saved(tmp_path, "a,b\n1,\n,2\n3,N/A\n4\n"), ["a", "b"])
    np.testing.assert_array_equal(values, [[1, np.nan], [np.nan, 2], [3, np.nan], [4, np.nan]])


def test_letter_case_tells_two_columns_apart(tmp_path):
    assert read_columns(saved(tmp_path, "p,P\n1,2\n"), ["P", "p"]).tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\nday,price\n1,2\n\n2,about 3\n", "line 6, column 'price': 'about 3' is not a finite number"),
        ("day,price\n1,inf\n", "line 2.*not a finite number"),
        ('day,price\n1,"1,500"\n', "line 2.*'1,500' is ambiguous. Write 1500, or 1,5000"),
        ("day;price\n1;1.500\n", "'1.500' is ambiguous"),
        ("day;price\n1;1,5\n2;2.5\n", "line 3.*'2.5'"),
        ("day,price\n1,3\n2,3,5\n", "line 3: there are more cells"),
        ("day,price\n" + "1,3\n" * 300 + "2,3,5\n", "line 302"),
        ('day,price\n1,"3\n2,4\n', "quotation marks"),
        ("day,prise\n1,3\n", "Did you mean 'prise'"),
        ("1,3\n2,4\n", "A header row must name price"),
        ("day;price\n1;1,5\n2;-inf\n3;x\n", "line 3.*not a finite number"),
        ("price,price\n1,3\n", "2 columns named 'price'"),
        ("day,price\n1,3\n2,4\nTotal,7\n", "line 4.*row of totals"),
        ("day,price\n", "no rows"),
        ("", "is empty"),
        (b"PK\x03\x04\x00\x00\x81", "not a text file.*spreadsheet as CSV"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(ScenarioError, match=message):
        read_columns(saved(tmp_path, content), ["price"])


def test_text_keeps_its_spelling(tmp_path):
    assert read_text_column(saved(tmp_path, "id\n007\n NA \nZürich\n"), "id") == ["007", "NA", "Zürich"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    dialect=st.sampled_from([",.", "\t.", ";,"]),
)
def test_written_numbers_read_back_exactly(tmp_path_factory, rows, dialect):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as stream:
        cells = [[repr(value).replace(".", dialect[1]) for value in row] for row in rows]
        csv.writer(stream, delimiter=dialect[0]).writerows([["a", "b"], *cells])
    assert read_columns(path, ["a", "b"]).tolist() == [list(row) for row in rows]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["", "a\n", "a,b\n", "b;a\n"]), st.text('a1,;."\n\r\t -e\x0c\u00a0', max_size=20))
def test_any_text_gives_numbers_or_a_message(tmp_path_factory, header, body):
    try:
        values = read_columns(saved(tmp_path_factory.getbasetemp(), header + body), ["a"])
    except ScenarioError:
        return
    assert values.shape[1:] == (1,)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(ScenarioError, match="larger than the limit"):
        read_bytes(saved(tmp_path, CLEAN), limit=10)
    monkeypatch.setattr(limits, "ARRAY_ENTRIES", 5)
    with pytest.raises(ScenarioError, match="limit of 5 cells"):
        read_columns(saved(tmp_path, CLEAN), ["price"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "result.json"
    write_atomically(path, "old")

    def full_disk(self, data):
        self.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full_disk)
    with pytest.raises(ScenarioError, match="No space left"):
        write_atomically(path, "new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.json", "old")]
