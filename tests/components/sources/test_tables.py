"""Tables as corpora and other programs ship them."""

import csv
import datetime
import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sparsefx.components import limits
from sparsefx.components.columns import cells
from sparsefx.schemas.errors import SparsefxError, SparsefxWarning, collecting_warnings
from tests.components.sources.reading import batches, numbers, reading, rows, values

pytestmark = pytest.mark.filterwarnings("error::sparsefx.schemas.errors.SparsefxWarning")

SMS = "ham\tsee you soon\nspam\twin a prize\nham\ton my way\nham\tcall me\n"


def test_columns_name_a_table_with_no_header(write):
    path = write("sms", SMS)
    found, read = reading(path, names=["y", "text"])
    assert found == pd.read_csv(path, sep="\t", names=["y", "text"]).to_dict("list")
    assert (read.files[0].header, read.files[0].rows) == (0, 4)
    with pytest.raises(SparsefxError, match='no column "text"(.|\n)*read.columns'):
        values(path, ["text"])
    with pytest.raises(SparsefxError, match="line 1: .* has 2 cell.*`read.columns` 3"):
        values(path, names=["y", "text", "more"])


def test_columns_give_way_to_a_header_of_the_same_names_and_replace_one_that_is_pointed_at(write):
    assert values(write("a.csv", "text\nfig\n"), names=["y", "text"]) == {"text": ["fig"]}
    assert rows(write("b.csv", "x\na,b\n1,2\n"), ["p", "q"], names=["p", "q"], header_row=2) == [["1", "2"]]


def test_stray_quotes_that_pair_up_merge_no_rows(write):
    path = write("a.tsv", 'text\ty\n"fig\ta\nkiwi\tb\n5 inches is 5"\tc\nlime\td\n')
    expected = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE).to_dict("list")
    with pytest.warns(SparsefxWarning, match="line 2: .*read.quote"):
        assert values(path) == expected
    assert values(path, quote="none") == expected
    assert values(path, quote='"') == pd.read_csv(path, sep="\t").to_dict("list")
    with pytest.raises(SparsefxError, match="line 3: .*\n.*read.quote"):
        values(write("b.tsv", 'text\ty\nlime\td\n"fig\ta\n5"\tc\n'))


@pytest.mark.parametrize("lead", [0, 50])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", 'a\tb\n"x\ny"\t1\n', [["x\ny", "1"]]),
        ("a.tsv", 'a\tb\ty\n"fig\tkiwi"\t1\n', [['"fig', 'kiwi"', "1"]]),
        ("a.tsv", 'a\tb\n"x"\t"So", he said\n', [['"x"', '"So", he said']]),
        ("a.csv", 'text,y\n"a 5\\" nail, bent",1\n', [['a 5" nail, bent', "1"]]),
        ("a.csv", 'text,y\n"5\\" nail, bent",x\n', [['5" nail, bent', "x"]]),
        ("a.csv", 'text,y\n"a 5\\" nail",C:\\dir\n', [['a 5" nail', "C:\\dir"]]),
        ("a.csv", 'text,y\n"x,\\",1\n', [["x,\\", "1"]]),
        ("a.tsv", 'text\ty\n"a 5\\" nail"\t1\n', [['a 5" nail', "1"]]),
        ("a.csv", 'text,y\n"Hi" he said,"a, b"\n', [['"Hi" he said', "a, b"]]),
    ],
)
def test_quoting_is_found_however_late_it_shows(write, small_blocks, lead, name, content, expected):
    header, body = content.split("\n", 1)
    path = write(name, f"{header}\n{(header.upper() + chr(10)) * lead}{body}")
    assert rows(path)[lead:] == expected


def test_quoting_by_read_keys(write):
    assert rows(write("a.csv", "a,b\n'x, \"y''s',1\n"), quote="'") == [["x, \"y's", "1"]]
    assert rows(write("a.csv", "a,b\nx\\,y\\\\,\\\nz\n"), quote="none", escape="\\") == [["x,y\\", "\nz"]]
    with pytest.warns(SparsefxWarning, match="read.escape"):
        assert rows(write("a.csv", 'a,b\n"\\"x\\\\",1\n')) == [['"x\\', "1"]]


def test_a_message_quotes_the_line_as_it_is(write):
    with pytest.raises(SparsefxError, match='line 3: `5" nail,1,2` has 3 cell'):
        values(write("a.csv", 'a,b\n6" nail,1\n5" nail,1,2\n'))


def test_cells_under_no_name(write):
    with pytest.warns(SparsefxWarning, match="under no name in 1 row.*line 3"):
        assert rows(write("a.csv", "v1,v2,,,\na,fig,,,\nb,kiwi,more,text,\n")) == [
            ["a", "fig"],
            ["b", "kiwi"],
        ]


@pytest.mark.parametrize("content", ["color,n\nred, 1\n", "n,color\n1, red\n", 'n,color\n1, "red"\n'])
def test_spaces_after_the_commas_of_the_rows_alone(write, content):
    with collecting_warnings():
        assert rows(write("a.csv", content), ["color", "n"]) == [["red", "1"]]


@pytest.mark.parametrize(
    ("content", "read"),
    [
        ('n,t\n"1,234.50",a\n"2,000",b\n7,c\n', {}),
        ("n;t\n1.234,50;a\n2.000;b\n7;c\n", {}),
        ('n,t\n"1.234,50",a\n2.000,b\n7,c\n', {}),
        ("n;t\n1 234,50;a\n2\u202f000;b\n7;c\n", {}),
        ("n\tt\n1'234.50\ta\n2'000\tb\n7\tc\n", {}),
        ("n;t\n1234,5;a\n2.000;b\n7;c\n", {"thousands": "."}),
        ('n,t\n1234.5,a\n"2,000",b\n7,c\n', {"thousands": ","}),
    ],
)
def test_separators_of_thousands(write, content, read):
    path = write("a.csv", content)
    assert numbers(path, "n", **read).tolist() == [1234.5, 2000, 7]
    assert cells.number_type(next(batches(path, **read))["n"]) == "float"


@pytest.mark.parametrize("body", ['"1,234"', "1 234", '"1,23.5"', '"1,234.5"\n"1.234,5"'])
def test_a_separator_that_leaves_doubt_is_never_a_missing_number(write, body):
    with pytest.raises(SparsefxError, match="read.thousands"):
        numbers(write("a.csv", f"n\n{body}\n"), "n", lenient=True)


def test_a_mark_that_earlier_rows_contradict_is_refused(write, small_blocks):
    with pytest.raises(SparsefxError, match="read.thousands"):
        numbers(write("a.csv", "n;t\n" + "1.234;a\n" * 20 + "1.234,50;a\n"), "n")


def test_a_long_first_cell(write):
    long = "a, b, fig\n" * 130_000
    assert rows(write("a.csv", f'text,y\n"{long}",1\nb,2\n')) == [[long, "1"], ["b", "2"]]


def test_windows_1252_whose_first_accent_comes_after_megabytes(write):
    with pytest.warns(SparsefxWarning, match="Windows-1252"):
        found, read = reading(write("a.csv", b"a,b\n" + (b"x" * 997 + b",y\n") * 9000 + b"caf\xe9,y\n"))
    assert (found["a"][-1], read.files[0].encoding) == ("café", "cp1252")


@pytest.mark.parametrize("shift", range(4))
def test_a_first_character_beyond_ascii_on_the_edge_of_a_block(write, small_blocks, shift):
    text = "x" * (69 + shift) + "😀"
    assert values(write("a.csv", f"a\n{text}\n")) == {"a": [text]}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, cells_by_row in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells_by_row:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_and_typed_cells(tmp_path):
    table = [
        ["Sales\nof 2024"],
        [],
        ["the\nday", "text", "n"],
        [datetime.datetime(2024, 1, 5), 'a,\n"b"', 1.5],
        [datetime.datetime(2024, 1, 6, 7, 8, 9), "007", None],
    ]
    path = workbook(tmp_path / "a.xlsx", sales=table)
    found, read = reading(path)
    assert found == {
        "the\nday": ["2024-01-05", "2024-01-06 07:08:09"],
        "text": ['a,\n"b"', "007"],
        "n": ["1.5", ""],
    }
    assert (read.files[0].sheet, read.files[0].header, read.files[0].delimiter) == ("sales", 3, None)
    np.testing.assert_array_equal(numbers(path, "n", lenient=True, decimal=","), [1.5, np.nan])
    with pytest.raises(SparsefxError, match='a.xlsx, row 5: column "n" is empty'):
        numbers(path, "n")


def test_a_workbook_of_several_sheets_or_past_the_limit(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", one=[["a"], [1]], two=[["a"], [2]])
    with pytest.raises(SparsefxError, match='read.sheet.*"one", "two"'):
        values(path)
    assert values(path, sheet="two") == {"a": ["2"]}
    assert values(path, sheet="two", names=["x"]) == {"x": ["a", "2"]}
    with pytest.raises(SparsefxError, match='Did you mean "two"'):
        values(path, sheet="twoo")
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 1000)
    with pytest.raises(SparsefxError, match="limit.*\n.*CSV or Parquet"):
        values(path)


ALPHABETS = ['ab "', 'ab\t\n"', 'aaabbb ,;|\t\n\r"\\', "aж日😀ש,\n", 'abcdefgh"\t', 'a"\\,']
STYLES = {
    "minimal": {},
    "all": {"quoting": csv.QUOTE_ALL},
    "escaped": {"doublequote": False, "escapechar": "\\"},
    "escaped, all": {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL},
    "none": {"quoting": csv.QUOTE_NONE, "quotechar": None},
}


def written(table, delimiter, style, by_pandas=False):
    if by_pandas:
        frame = pd.DataFrame(table[1:], columns=table[0])
        return frame.to_csv(index=False, sep=delimiter, lineterminator="\r\n", **STYLES[style])
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, **STYLES[style]).writerows(table)
    return file.getvalue()


def random_table(rng, delimiter, style):
    alphabet = [c for c in rng.choice(ALPHABETS) if style != "none" or c not in delimiter + "\r\n"]
    width, table = rng.randint(1, 4), []
    for _ in range(rng.choice([1, 2, 3, 8, 30])):
        row = ["".join(rng.choices(alphabet, k=rng.choice([0, 1, 2, 3, 8]))) for _ in range(width)]
        # A row of blank cells is skipped, and a space after every delimiter is no part of a cell.
        row[0] = row[0] if "".join(row).strip(delimiter + " \t\r\n") else "a"
        table.append([cell if table else cell.lstrip(" ") or "a" for cell in row])
    return [[f"c{n}" for n in range(width)], *table]


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 300), marks=pytest.mark.slow)])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("delimiter", ",\t;|")
def test_random_tables_come_back_or_a_key_is_named(write, monkeypatch, delimiter, style, seeds):
    keys = {"quote": "none" if style == "none" else '"', "escape": STYLES[style].get("escapechar")}
    plain = 0
    for seed in seeds:
        rng = random.Random(f"{delimiter}{style}{seed}")
        monkeypatch.setattr("sparsefx.components.io.streams.BATCH_BYTES", rng.choice([50, 1 << 22, 1 << 22]))
        header, *expected = table = random_table(rng, delimiter, style)
        text = written(table, delimiter, style, by_pandas=seed % 2)
        path = write("a.tsv" if delimiter == "\t" else "a.csv", text)
        assert rows(path, header, delimiter=delimiter, **keys) == expected, seed
        found = None
        with collecting_warnings() as told:
            try:
                found = rows(path, header)
            except SparsefxError as error:
                told.append(str(error))
        plain += found == expected and not (told and style in ("minimal", "all"))
        # Where another table is written as these very bytes, no reader can tell the two apart.
        twins = [
            written([header, *(found or ())], d, s) for d in (delimiter, ",") for s in STYLES if s != "none"
        ]
        assert found == expected or any("read." in message for message in told) or text in twins, seed
    assert plain > len(seeds) * (0.85 if style in ("minimal", "all") else 0.3)
