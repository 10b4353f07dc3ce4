"""Tables as corpora and other programs ship them."""

import csv
import datetime
import functools
import io
import random
import re
import zipfile
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sparsefx.components import limits
from sparsefx.components.columns import cells
from sparsefx.components.sources.options import NewReadOptions
from sparsefx.components.sources.plan import plan_source, read_part
from sparsefx.pipeline.init import write_config
from sparsefx.schemas.errors import SparsefxError, SparsefxWarning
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
    with pytest.raises(SparsefxError, match="line 2: .*\n.*read.quote"):
        values(path)
    assert values(path, quote="none") == expected
    assert values(path, quote='"') == pd.read_csv(path, sep="\t").to_dict("list")
    with pytest.raises(SparsefxError, match="line 3: .*\n.*read.quote"):
        values(write("b.tsv", 'text\ty\nlime\td\n"fig\ta\n5"\tc\n'))


def test_quotes_that_fit_both_readings_are_refused_unless_another_row_tells(write, small_blocks):
    text = 'n,t,y\n1,"Big Al,a\n2,plain,b\n3,nail 5",a\n4,last,b\n'
    frame = pd.DataFrame({"t": ["a\tb\nc\td\ne", "f"], "n": [1, 2]})
    tabs = write("a.tsv", frame.to_csv(sep="\t", index=False))
    for path in (write("a.csv", text), tabs, write("b.csv", 't\n"Big Al\nnail 5"\n')):
        with pytest.raises(SparsefxError, match="line 2: .*\n.*read.quote") as caught:
            values(path)
        assert caught.value.read_key == "quote"
    assert len(rows(write("a.csv", text), quote="none")) == 4
    assert len(rows(write("a.csv", text + "5,x,b\n" * 20 + '6,"x, y",a\n'))) == 23


def test_a_first_row_with_one_name_of_columns_is_refused(write):
    path = write("a.csv", "text,fig\nimage,kiwi\n")
    with pytest.raises(SparsefxError, match="line 1: .*\n.*read.header_row"):
        values(path, names=["kind", "text"])
    assert values(path, names=["kind", "text"], header_row=0)["text"] == ["fig", "kiwi"]
    assert values(path, names=["kind", "text"], header_row=1)["text"] == ["kiwi"]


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
        ("a.tsv", 'text\ty\n"saved, by Excel"\t1\n', [["saved, by Excel", "1"]]),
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
    with pytest.raises(SparsefxError, match="read.escape"):
        rows(path := write("a.csv", 'a,b\n"\\"x\\\\",1\n'))
    assert rows(path, escape="\\") == [['"x\\', "1"]]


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


def rewritten(path, *pairs):
    """The workbook as a program other than openpyxl would have saved it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, functools.reduce(lambda xml, pair: re.sub(*pair, xml), pairs, text))
    return path


def test_a_formula_is_its_stored_result_or_is_refused(tmp_path):
    def saved(name, *pairs):
        return rewritten(workbook(tmp_path / name, one=[["a", "b"], [1.5, 2], [3, "=A3-3"]]), *pairs)

    zero, by_excel = (r"</f><v ?(/>|></v>)", "</f><v>0</v>"), (' fullCalcOnLoad="1"', "")
    for path in (saved("openpyxl.xlsx"), saved("xlsxwriter.xlsx", zero)):
        with pytest.raises(SparsefxError, match='row 3: column "b" holds a formula.*\n.*recalculate'):
            values(path)
        assert values(path, ["a"]) == {"a": ["1.5", "3"]}
    assert values(saved("excel.xlsx", zero, by_excel))["b"] == ["2", "0"]
    assert values(saved("text.xlsx", ('<c r="B3"', '<c r="B3" t="str"'), by_excel))["b"] == ["2", ""]


def test_a_workbook_with_a_carriage_return_and_a_hidden_sheet(tmp_path):
    path = workbook(tmp_path / "a.xlsx", lists=[["b"], [2]], one=[["a"], ["x_x000D_\ny"], ["z"]])
    rewritten(path, ('(name="lists"[^>]*)state="visible"', r'\1state="hidden"'))
    assert values(path) == {"a": ["x\r\ny", "z"]}
    assert values(path, sheet="lists") == {"b": ["2"]}


def test_strict_open_xml_is_called_so(tmp_path):
    strict = ("schemas.openxmlformats.org/spreadsheetml/2006/main", "purl.oclc.org/ooxml/spreadsheetml/main")
    with pytest.raises(SparsefxError, match="Strict Open XML.\n  Save it as an ordinary workbook"):
        values(rewritten(workbook(tmp_path / "a.xlsx", one=[["a"], [1]]), strict))


def test_init_opens_a_workbook_once_and_a_changed_one_again(tmp_path):
    path = workbook(tmp_path / "a.xlsx", one=[["size", "label"], *([n / 2, "ab"[n % 2]] for n in range(30))])
    with mock.patch("openpyxl.load_workbook", wraps=openpyxl.load_workbook) as load:
        write_config([str(path)], "label", str(tmp_path / "a.yaml"))
    assert load.call_count == 1
    assert values(workbook(path, one=[["a"], [1]])) == {"a": ["1"]}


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
    "not numbers": {"quoting": csv.QUOTE_NONNUMERIC},
    "none, escaped": {"quoting": csv.QUOTE_NONE, "escapechar": "\\"},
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
def test_random_tables_come_back_or_are_refused_with_a_key(write, monkeypatch, delimiter, style, seeds):
    keys = {"quote": "none" if style.startswith("none") else '"', "escape": STYLES[style].get("escapechar")}
    plain = 0
    for seed in seeds:
        rng = random.Random(f"{delimiter}{style}{seed}")
        monkeypatch.setattr("sparsefx.components.io.streams.BATCH_BYTES", rng.choice([50, 1 << 22, 1 << 22]))
        header, *expected = table = random_table(rng, delimiter, style)
        text = written(table, delimiter, style, by_pandas=seed % 2)
        path = write("a.tsv" if delimiter == "\t" else "a.csv", text)
        assert rows(path, header, delimiter=delimiter, **keys) == expected, seed
        try:
            found = rows(path, header)
        except SparsefxError as error:
            assert error.read_key, seed
            continue
        plain += found == expected
        # Where another table is written as these very bytes, no reader can tell the two apart.
        quoting = [name for name in STYLES if not name.startswith("none")]
        twins = [written([header, *found], d, s) for d in (delimiter, ",") for s in quoting]
        assert found == expected or text in twins, seed
    # Backslashes are mostly in doubt, and quoting seldom is.
    least = {"none, escaped": 0.05, "escaped": 0.2, "escaped, all": 0.3, "none": 0.3}.get(style, 0.85)
    assert plain > len(seeds) * least


@pytest.mark.parametrize("body, cells", [('1,"a"\n2,"b"', ["a", "b"]), ('1,"a "\n2,b', ["a ", "b"])])
def test_the_quotes_that_a_person_types_are_quoting(write, body, cells):
    assert values(write("a.csv", f"n,t\n{body}\n"))["t"] == cells


@pytest.mark.parametrize("header, cell", [("n,job", " Private"), ("n, job", "Private")])
def test_only_its_header_shows_that_a_new_file_has_spaces_which_the_fit_lacked(write, header, cell):
    options = NewReadOptions.parse({"fitted": {"spaced": False}})
    (part,) = plan_source([write("a.csv", f"{header}\n30, Private\n")], options, ["job"])
    assert next(read_part(part))["job"].values.to_pylist() == [cell]


def test_a_quoted_delimiter_beside_an_empty_last_column(write):
    assert rows(write("a.csv", 'a,y,z\n"34,034",0,\n5,1,\n')) == [["34,034", "0", ""], ["5", "1", ""]]


def test_a_wide_table_is_read_in_larger_batches(write):
    row = ",".join(["1"] * 2000) + "\n"
    path = write("a.csv", ",".join(f"c{n}" for n in range(2000)) + "\n" + row * 40)
    with mock.patch("sparsefx.components.io.streams.BATCH_BYTES", 1 << 16):
        assert [len(batch["c0"]) for batch in batches(path, ["c0"])] == [13, 17, 10]
        assert [len(batch["c0"]) for batch in batches(path)] == [20, 20]


def test_each_of_many_columns_shows_the_marks_that_it_shows_alone(write):
    late = ["1.5", "1,5", "1.234,5", "1,234.5", "1 234,5", "$1,234", "€5,50", "2'500.25"]
    columns = {
        f"c{n}": ["7"] * (n % 2) * 70 + [cell] + ["7"] * (1 - n % 2) * 70 for n, cell in enumerate(late)
    }
    path = write("a.tsv", pd.DataFrame(columns).to_csv(sep="\t", index=False))
    together = [(column.decimal, column.thousands) for column in next(batches(path)).values()]
    alone = [next(batches(path, [name]))[name] for name in columns]
    assert together == [(column.decimal, column.thousands) for column in alone]
    assert [decimal for decimal, _ in together] == list(".,,.,.,.")
