import csv
import io
import random

import pandas as pd
import pytest

from sparsefx.components import limits
from sparsefx.components.columns import cells
from sparsefx.components.sources.options import NewReadOptions
from sparsefx.components.sources.plan import plan_source, read_part
from sparsefx.schemas.errors import SparsefxError, SparsefxWarning, collecting_warnings
from tests.components.sources.reading import batches, numbers, reading, values

CLEAN = 'text,price\n"café, au lait",3.5\nNA,10\n"a ""b""",-0.25\n'
TEXTS = ["café, au lait", "NA", 'a "b"']
SEMICOLONS = 'text;price\ncafé, au lait;3,5\nNA;10\n"a ""b""";-0,25\n'

FORMS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": 'text\tprice\ncafé, au lait\t3.5\nNA\t10\na "b"\t-0.25\n',
    "sep line": "sep=;\n" + SEMICOLONS,
    "titles": "Prices\nExported today\n\n" + CLEAN,
    "padded titles": "Prices;\n;\n" + SEMICOLONS,
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "trailing delimiters below the header": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "header spelled otherwise": CLEAN.replace("text,price", " Text , PRICE"),
    "index": pd.read_csv(io.StringIO(CLEAN), keep_default_na=False).to_csv(),
    "another order": 'price,text\n3.5,"café, au lait"\n10,NA\n-0.25,"a ""b"""\n',
    "spaces after delimiters": 'price, text\n3.5, "café, au lait"\n10, NA\n-0.25, a "b"\n',
    "spaces but before quotes": 'n, price, text\n1, 3.5,"café, au lait"\n2, 10, NA\n3, -0.25,"a ""b"""\n',
    "no last newline": CLEAN[:-1],
    "spaces around quotes": CLEAN.replace('"café, au lait",', ' "café, au lait" , '),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(write, form):
    path = write("données [1] b.csv", FORMS[form])
    assert values(path, ["text"]) == {"text": TEXTS}
    assert numbers(path, "price").tolist() == [3.5, 10, -0.25]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CLEAN.replace("NA,", ",\nNA,"), "1 blank row.*line 3"),
        (CLEAN.replace("NA,", "text,price\nNA,"), "repeated, first on line 3"),
    ],
)
def test_skipped_rows_are_told(write, content, warning):
    with pytest.warns(SparsefxWarning, match=warning):
        assert values(write("a.csv", content))["text"] == TEXTS


@pytest.mark.parametrize(
    ("footer", "count"),
    [
        ("Total,13.25\n", 1),
        ('\n"Grand Total:",13.25\n\n,\n', 1),
        ("Summe,13.25\nSource: the shop,\nPrinted today\n", 3),
    ],
)
def test_a_total_is_refused_until_its_rows_are_counted(write, small_blocks, footer, count):
    path = write("a.csv", CLEAN + footer)
    for too_few in [None, *range(1, count)]:
        with pytest.raises(SparsefxError, match=f"a total.\n.*read.footer_rows` to {count} ") as caught:
            values(path, footer_rows=too_few)
        assert caught.value.read_key == "footer_rows"
    assert values(path, footer_rows=count)["text"] == TEXTS


def test_footer_rows_are_the_last_that_hold_something(write, small_blocks):
    path = write("a.csv", "n,m\n" + "".join(f"{n},1\n" for n in range(40)) + "\nTotal,40\n\n")
    for count in (0, 1, 2, 17, 41, 50):
        expected = [*map(str, range(40)), "Total"][: max(41 - count, 0)]
        assert values(path, footer_rows=count).get("n", []) == expected


@pytest.mark.parametrize(
    "body", ["Total,60", "a,1\nTotal,60\nb,2", "a,b\ntotal,good", "a,1\nTotal Recall,1990"]
)
def test_a_row_that_is_no_total(write, body):
    assert len(values(write("a.csv", f"x,y\n{body}\n"))["x"]) == body.count("\n") + 1


@pytest.mark.parametrize("read", [{}, {"delimiter": "::"}])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_two_colons(write, small_blocks, read, count):
    lines = ["1::Film (1999)::Drama|War", '2::"Cats"::Musical', "3::Fly, The: 2::A|B", '4::"Up::x'][:count]
    expected = {name: [line.split("::")[n] for line in lines] for n, name in enumerate("abc")}
    assert values(write("a.dat", "\n".join(lines)), names=list("abc"), **read) == expected
    found, how = reading(write("b.dat", "\n".join(["a::b::c", *lines])), **read)
    assert (found, how.files[0].delimiter) == (expected, "::")


def test_two_colons_in_the_cells_of_another_table(write):
    assert values(write("a.csv", "std::sort,1\nstd::map,2\n"), names=["f", "n"])["n"] == ["1", "2"]


@pytest.mark.parametrize("text", ["a,b\n1,2\n,\n3,4\n,\n", "a\n1\n\n3\n\n"])
def test_a_blank_row_never_shifts_the_answers_for_new_data(write, text):
    def read(**keys):
        (part,) = plan_source([write("a.csv", text)], NewReadOptions(**keys), ["a"])
        with collecting_warnings():
            return [cell for batch in read_part(part) for cell in batch["a"].values.to_pylist()]

    with pytest.raises(SparsefxError, match="line 3: the row is blank.\n.*read.bad_rows"):
        read()
    assert read(bad_rows="skip") == ["1", "3"]


def test_notes_where_the_fitted_table_had_a_footer(write):
    options = NewReadOptions.parse({"fitted": {"footer": True}})
    (part,) = plan_source([write("a.csv", "a,b\n1,2\nSource: the shop,\n")], options, ["a"])
    with pytest.raises(SparsefxError, match="line 3: .*a note.*\n.*read.footer_rows` to 1"):
        list(read_part(part))


NUMBERS = "".join(f"{20 + n % 50},{n * 10.5},{n % 2}\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Q1,Q2,Y\nage,income,left\n" + NUMBERS, 2),
        ("Q1,Q2,Y\nYour age?,Your pay?,Left?\n{id: 1},{id: 2},{id: 3}\n" + NUMBERS, 3),
        ("Q1,Y\nreview,stars\n" + "".join(f"text {n},{n % 5}\n" for n in range(200)), 2),
        ("Q1,Y\nDo you agree?,Why?\n" + "yes,price\nno,taste\n" * 100, 2),
    ],
    ids=["names", "questions and ids", "one column of numbers", "no numbers"],
)
def test_a_second_header_is_refused(write, text, line):
    path, names = write("a.csv", text), text.split("\n")[0].split(",")
    with pytest.raises(SparsefxError, match=f"line {line}: .*second header.\n.*read.header_row` to {line}"):
        values(path, ["Y"])
    assert len(values(path, ["Y"], header_row=line, names=names)["Y"]) == 200
    assert len(values(path, ["Y"], header_row=1)["Y"]) == 199 + line


@pytest.mark.parametrize("first", ["n/a,?,", "old,1e5,1", "many,few,0"])
def test_an_odd_first_row_is_no_second_header(write, first):
    assert len(values(write("a.csv", f"a,b,c\n{first}\n{NUMBERS}"))["a"]) == 201


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"x\ny",1\n1,2,3\n', r"line 4: .* has 3 cell\(s\), and the header 2"),
        ("a,b\n1,2\n1\n3,4\n", "line 3"),
        ('a,b\n1,2\n3,"cut sh', "line 3: the quote"),
        ('a,b\n"open,1\nx,2\n"y",3\n', "line 2: the quote"),
        ("a,b\nééé,1\n".encode() + b"\xe9,2\n", "line 3: .*utf-8.*\n.*encoding"),
        ("a,a\n1,2\n", "2 columns named"),
        ("aa,b\n1,2\n", 'no column "a".\n  Did you mean "aa"'),
        ("x,y\n1,2\na,3\n", 'no column "a"'),
        ("a,b\np, q,x\nr, s,y\n", "line 2: .* has 3 cell"),
        ("a\nfig\nwell,\nkiwi\n", "line 3: .*\n.*read.delimiter"),
        ("", "is empty"),
    ],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(SparsefxError, match=message):
        values(write("a.csv", content), ["a"])


def test_read_keys_settle_what_is_ambiguous(write):
    path = write("a.csv", "x y\nn m\n1,234 ž\n".encode("cp1250"))
    read = {"delimiter": " ", "header_row": 2, "encoding": "cp1250"}
    assert values(path, **read) == {"n": ["1,234"], "m": ["ž"]}
    with pytest.raises(SparsefxError, match='line 3: column "n".*\n.*decimal'):
        numbers(path, "n", lenient=True, **read)
    assert numbers(path, "n", decimal=",", **read).tolist() == [1.234]


def test_unquoted_tsv_keeps_its_quotes(write, small_blocks):
    texts = ['"Hi" he said', '5" nail', '"never closed', "plain"] + ["more"] * 20
    assert values(write("a.tsv", "t\tn\n" + "".join(f"{t}\t1\n" for t in texts)))["t"] == texts


@pytest.mark.parametrize("title", ["Report\n\n", "Report\nExported: 3 May, 10:00\n\n"])
@pytest.mark.parametrize("table", ["text\na\nb\n", "text,n\na,1\nb,2\n"])
def test_the_wanted_names_show_a_header_that_the_shape_does_not(write, title, table):
    assert values(write("a.csv", title + table), ["text"]) == {"text": ["a", "b"]}


def test_one_column(write):
    assert values(write("a.csv", 'text\na; b\n""\nc; d\ne\n\n')) == {"text": ["a; b", "", "c; d", "e"]}


def test_types_are_not_taken_from_the_first_rows(write):
    path = write("a.csv", "text,label\n" + "007,1\n1e5,2\n" * 50_000 + "true,other\n")
    found = list(batches(path))
    assert [cells.number_type(batch["label"]) for batch in found] == ["int", None]
    assert set(values(path)["text"]) == {"007", "1e5", "true"}
    assert found[-1]["label"].positions[-1] == 100_002


@pytest.mark.parametrize("seed", range(40))
def test_whatever_the_csv_module_writes_across_the_edges_of_blocks(write, small_blocks, seed):
    rng, file = random.Random(seed), io.StringIO()
    rows = [
        [str(n), *("".join(rng.choices('ab é€,;"\n\r\t', k=rng.randint(0, 9))) for _ in "xy")]
        for n in range(40)
    ]
    writer = csv.writer(
        file,
        delimiter=rng.choice(",;\t"),
        quoting=csv.QUOTE_ALL if seed % 2 else csv.QUOTE_MINIMAL,
        lineterminator=rng.choice(["\n", "\r"]) if seed % 2 else "\r\n",
    )
    writer.writerows([["n", "x", "y"], *rows])
    path = write("a.csv", file.getvalue().encode(rng.choice(["utf-8", "utf-16"])))
    assert [list(row) for row in zip(*values(path).values(), strict=True)] == rows
    reader = csv.reader(io.StringIO(file.getvalue(), newline=""), writer.dialect)
    lines = [reader.line_num + 1 for _ in reader][:-1]
    assert [line for batch in batches(path) for line in batch["n"].positions] == lines


@pytest.mark.parametrize("cell", ["x" * 500, '"' + "x\n" * 250])
def test_a_row_past_the_limit(write, small_blocks, monkeypatch, cell):
    monkeypatch.setattr(limits, "CELL_BYTES", 100)
    with pytest.raises(SparsefxError, match="line 3: the row is longer than the limit"):
        values(write("a.csv", f"a,b\n1,2\n1,{cell}\n"), delimiter=",", header_row=1)


@pytest.mark.parametrize("name", ["banking77/train.csv", "wordnet/glosses.csv.gz"])
def test_real_files_agree_with_pandas(real_data, name):
    assert values(real_data / name) == pd.read_csv(
        real_data / name, dtype=str, keep_default_na=False
    ).to_dict("list")
