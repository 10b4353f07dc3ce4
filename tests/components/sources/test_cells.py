import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

from sparsefx.components.columns import cells
from sparsefx.components.columns.arrays import make_column, numbered, sparse_rows
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.types import parse, parse_plain
from sparsefx.schemas.errors import SparsefxError
from sparsefx.schemas.layouts import ColumnType

NAN = np.nan


def column(values, **details):
    return make_column("c", pa.array(values), "f", numbered(0, len(values)), **{"untyped": True, **details})


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([1.0, NAN, None, 1e-7], ["1.0", None, None, "1e-07"]),
        (np.array([0.1], np.float32), ["0.1"]),
        ([True, None], ["True", None]),
        ([7, None], ["7", None]),
        (["é".encode(), None], ["é", None]),
    ],
)
def test_as_text(values, text):
    assert cells.as_text(column(values)) == pa.array(text, pa.large_string())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["007", " +2 ", "-9007199254740993"], np.array([7, 2, -9007199254740993])),
        (["1e5", ".5", "5.", "−1"], np.array([1e5, 0.5, 5, -1])),
        (["1" + "0" * 20, "1e999"], np.array([1e20, np.inf])),
        (["0.5", "", "n/a", None, "k. A.", "nan"], np.array([0.5, NAN, NAN, NAN, NAN, NAN])),
        (["True", "false"], np.array([1, 0])),
        (["[1, 2]", "[ 3  4]"], np.array([[1, 2], [3, 4]])),
        (["[[1], [2]]", ""], np.array([[[1], [2]], [[NAN], [NAN]]])),
        ([[1, None], None], np.array([[1, NAN], [NAN, NAN]])),
        (np.array([2**64 - 1], np.uint64), np.array([2.0**64])),
    ],
)
def test_as_numbers(values, expected):
    np.testing.assert_array_equal(
        cells.as_numbers(column(values), lenient=True, fix=""), expected, strict=True
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "n/a"], 'holds "n/a", which is not a number.\n  Fill it.'),
        ([1.0, NAN], "is empty.\n  Fill it."),
        ([[1, 2], [1, None]], "is empty"),
        ([[1, 2], [1]], "has 1 values, and an earlier row 2"),
        (["[1]", "[1 ... 9]"], "shortened"),
        (["[1, 2]", "[1,, 2]"], "gap"),
        (["[1]", "[2"], "not a number"),
        ([b"1", b"\xff"], "not UTF-8"),
    ],
)
def test_a_bad_cell_is_named(values, message):
    with pytest.raises(SparsefxError, match=f'f, row 2: column "c" .*{message}'):
        cells.as_numbers(column(values), lenient=False, fix="Fill it.")


def test_number_type():
    kinds = [
        cells.number_type(column(v))
        for v in (["1", ""], ["1", "2.0"], ["1", "true"], ["0.5", "nan"], [[0.5]])
    ]
    assert kinds == ["int", "float", None, None, "float"]
    assert cells.number_type(column(["1"], untyped=False)) is None


@pytest.mark.parametrize("values", [[[1, 14], None, [22]], ["[1, 14]", "[]", "22"], ["1 14", "", "[22.0]"]])
def test_as_ids(values):
    assert [part.tolist() for part in cells.as_ids(column(values))] == [[0, 2, 2, 3], [1, 14, 22]]


@pytest.mark.parametrize("cell", ["1 -2", "1.5", "the cat"])
def test_what_is_no_id(cell):
    with pytest.raises(SparsefxError, match="row 2"):
        cells.as_ids(column(["1 2 3", cell]))


@pytest.mark.parametrize("seed", range(10))
def test_entries_are_sorted_and_summed_as_scipy_does(seed):
    rng = np.random.default_rng(seed)
    indptr = np.cumsum([0, *rng.integers(0, 5, 20)])
    indices, data = rng.integers(0, 6, indptr[-1]), rng.integers(1, 200, indptr[-1]).astype(np.uint8)
    found = cells.as_entries(
        Column("c", sparse_rows(indptr, indices, data)[3:], "f", numbered(0, 17), width=6)
    )
    expected = scipy.sparse.csr_matrix((data.astype(int), indices, indptr), (20, 6))[3:]
    expected.sum_duplicates()
    assert [a.tolist() for a in found[:3]] == [
        a.tolist() for a in (expected.indptr, expected.indices, expected.data)
    ]


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_outside_the_width(index):
    rows = [{"size": 3, "indices": [], "values": []}, {"size": 3, "indices": [index], "values": [1.0]}]
    with pytest.raises(SparsefxError, match=f"row 2: .*index {index}"):
        cells.as_entries(column(rows))


PLAIN = [["0", "7", "-3"], ["1.0", "2.0"], ["0.5", "-1.25", "3"], ["1e3", " 4 ", "+5", "−6"], ["0"]]
GAPS, ODD = (
    ["", None, "NA", " null"],
    ["$5", "18%", "true", "x", "0x10", "inf", "[1]", "2024-01-31", str(2**60)],
)


@pytest.mark.parametrize("seed", range(40))
def test_columns_that_are_parsed_together_are_as_each_is_alone(seed):
    random, decimal, columns, odd = np.random.default_rng(seed), ".,"[seed % 4 == 0], [], set()
    for at in range(8):
        pool = PLAIN[random.integers(len(PLAIN)) if seed % 5 else 0] + GAPS[: random.integers(5) * (at % 2)]
        texts = [cell and cell.replace(".", decimal) for cell in random.choice(np.array(pool, object), 5)]
        if seed % 2 and random.random() < 0.3:
            texts[random.integers(5)] = str(random.choice(ODD))
            odd.add(at)
        columns.append(column(pa.array(texts, pa.large_string()), decimal=decimal))
    together = dict(parse_plain(columns))
    assert together.keys() == set(range(8)) - odd
    for at, found in together.items():
        alone = parse(columns[at], ColumnType(kind="number", gaps="any"), "")
        assert (found.values, found.measure) == (alone.values, alone.measure)


@pytest.mark.parametrize("kind", [pa.int8(), pa.uint64(), pa.bool_(), pa.float32(), pa.float64()], ids=str)
def test_typed_columns_that_are_parsed_together_are_as_each_is_alone(kind):
    rows = [[0, 1, 1], [None, 0, 1], [0, 0, 0], [None, None, None], [0.5, 1, NAN], [0, NAN, 1]]
    columns = [column(pa.array(row).cast(kind)) for row in rows[: 6 if pa.types.is_floating(kind) else 4]]
    together = [found for _, found in parse_plain(columns)]
    alone = [parse(given, ColumnType(kind="number", gaps="any"), "") for given in columns]
    assert [(x.values, x.measure) for x in together] == [(x.values, x.measure) for x in alone]
