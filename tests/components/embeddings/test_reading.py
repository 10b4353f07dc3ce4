import bz2
import gzip
import lzma
import random
import warnings
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from sparsefx.components import limits
from sparsefx.components.embeddings.reading import file_of, read_vectors
from sparsefx.components.io import streams
from sparsefx.schemas.errors import SparsefxValueError, SparsefxWarning

WORDS = ["the", ". . .", "no\xa0break", "route 66", "7", "\x85", "жук"]
VECTORS = np.arange(21, dtype=np.float32).reshape(7, 3) / 4 - 1
LINES = [f"{word} {' '.join(map(str, row))}" for word, row in zip(WORDS, VECTORS, strict=True)]
TEXT = "\n".join(LINES) + "\n"


def read(tmp_path, content, keep=None):
    path = tmp_path / "vectors"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_vectors(str(path), None if keep is None else keep.__contains__)


def binary(words, vectors, end=b""):
    entries = (word + b" " + row.tobytes() + end for word, row in zip(words, vectors, strict=True))
    return b"%d %d\n" % vectors.shape + b"".join(entries)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "7 3\n" + TEXT,
        TEXT.rstrip("\n"),
        TEXT.replace("\n", "  \n"),
        TEXT.replace("\n", "\r"),
        ("7 3\n" + TEXT).replace("\n", " \r\n"),
        "\n" + TEXT.replace("\n", "\n\n"),
        TEXT.replace("the ", "the\t").replace("жук ", "жук  "),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        gzip.compress(TEXT.encode(), mtime=0),
    ],
    ids=range(11),
)
def test_text_is_read_whole(tmp_path, content):
    words, vectors = read(tmp_path, content)
    assert words == WORDS and vectors.dtype == np.float32
    np.testing.assert_array_equal(vectors, VECTORS)


@pytest.mark.parametrize("form", ["text", "headless", "binary"])
@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2"])
def test_files_that_gensim_writes(tmp_path, monkeypatch, form, suffix):
    models = pytest.importorskip("gensim.models")
    monkeypatch.setattr(streams, "BATCH_BYTES", 1000)
    rng = np.random.default_rng(0)
    written = models.KeyedVectors(7)
    written.add_vectors(
        [f"wörd{i}" for i in range(300)], rng.normal(size=(300, 7)) * 10.0 ** rng.integers(-9, 9, 7)
    )
    path = str(tmp_path / f"vectors{suffix}")
    written.save_word2vec_format(path, binary=form == "binary", write_header=form != "headless")
    expected = models.KeyedVectors.load_word2vec_format(
        path, binary=form == "binary", no_header=form == "headless"
    )
    words, vectors = read_vectors(path)
    assert words == expected.index_to_key
    np.testing.assert_array_equal(vectors, expected.vectors)
    words, vectors = read_vectors(path, keep={"wörd299", "absent", "wörd3"}.__contains__)
    assert words == ["wörd3", "wörd299"]
    np.testing.assert_array_equal(vectors, expected[words])


def test_keeping_nothing_keeps_the_width(tmp_path):
    assert read(tmp_path, TEXT, keep=[])[1].shape == (0, 3)


def test_a_first_word_that_is_a_number_is_no_header(tmp_path):
    assert read(tmp_path, "2 3\ncat 0.5\n")[0] == ["2", "cat"]


def test_members_of_an_archive(tmp_path):
    path = str(tmp_path / "glove.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("in/3d.txt", TEXT)
    assert read_vectors(path)[0] == read_vectors(f"{path}/in/3d.txt")[0] == WORDS
    assert file_of(f"{path}/in/3d.txt") == path
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("1d.txt", "a 1.0")
    with pytest.raises(SparsefxValueError, match=r'(?s)holds 2 files.*"1d.txt"'):
        read_vectors(path)
    with pytest.raises(SparsefxValueError, match='Did you mean "1d.txt"'):
        read_vectors(f"{path}/1d.text")


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_a_word_cut_in_mid_character_is_left_out(tmp_path, end):
    with pytest.warns(SparsefxWarning, match='entry 2: the word "жу'):
        words, vectors = read(tmp_path, binary([b"a", "жук".encode()[:-1], b"c"], VECTORS[:3], end))
    assert words == ["a", "c"]
    np.testing.assert_array_equal(vectors, VECTORS[[0, 2]])


def test_a_repeated_word_keeps_its_first_vector(tmp_path):
    with pytest.warns(SparsefxWarning, match='line 3: the word "a"'):
        assert read(tmp_path, "a 1.0\nb 2.0\na 3.0\n")[1].tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1.0 2.0\nb 3.0\nc 5.0 6.0", "line 2: has 1 numbers"),
        ("a 1.0\nb 3.0 4.0\nc 5.0 6.0", "line 1: has 1 numbers"),
        ("2 3\na 1.0 2.0\nb 3.0 4.0 5.0", "line 2: has 2 numbers"),
        ("2 3\na 1.0\nb 3.0", "line 2: has 1 numbers"),
        ("a 1.0 2.0\nb  3.0", "line 2: has 1 numbers"),
        ("a 1.0 2.0\n. . . 3.0", "line 2: has 1 numbers"),
        ("a 1.0 2.0\nb 3.0 4.0 5.0", "line 2: has 3 numbers"),
        ("a 1.0 2.0\nb 3.0 x", 'line 2: "x" is not'),
        ("a 1.0 2.0\nb nan 1.0", 'line 2: "nan" is not'),
        ("a 1.0 2.0\nb 1e40 1.0", 'line 2: "1e40" is not'),
        ("3 2\na 1.0 2.0\n", "promises 3 vectors, and it holds 1"),
        ("a 0,5 0,25\n", "decimal points"),
        ("", "is empty"),
        (binary([b"a", b"b"], VECTORS[:2])[:-1], "entry 2: the file ends"),
        (binary([b"a"], np.float32([[0, np.inf]])), "entry 1: holds NaN or infinity"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-12], "cannot be read"),
        (b"\x80\x04\x95", "pickle"),
        (b"\xba\x16\x4f\x2f\x0c", r"\.vec"),
    ],
    ids=range(18),
)
def test_faulty_files(tmp_path, content, message):
    with pytest.raises(SparsefxValueError, match=message):
        read(tmp_path, content)


def test_a_short_line_is_an_error_even_if_it_is_not_kept(tmp_path):
    with pytest.raises(SparsefxValueError, match="line 8"):
        read(tmp_path, TEXT + "cut 0.5", keep=["the"])


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELL_BYTES", 1 << 20)
    with pytest.raises(SparsefxValueError, match="the limit"):
        read(tmp_path, gzip.compress(TEXT.encode() + b"x" * (9 << 20)))


@pytest.mark.parametrize("rounds", [1500, pytest.param(60_000, marks=pytest.mark.slow)])
def test_damaged_files_load_or_are_refused(tmp_path, rounds):
    with zipfile.ZipFile(tmp_path / "seed.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("v.txt"), TEXT, zipfile.ZIP_DEFLATED)
    seeds = [TEXT.encode(), b"7 3\n" + TEXT.encode(), binary([b"a", b"b", b"c"], VECTORS[:3], b"\n")]
    seeds += [gzip.compress(seeds[1], mtime=0), (tmp_path / "seed.zip").read_bytes(), TEXT.encode("utf-16")]
    pieces = [b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\xff", b"-", b"e", b"9" * 12, b"\x0c"]
    loaded = 0
    for seed in range(rounds):
        rng = random.Random(seed)
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 5, 999])] = rng.choice([*pieces, rng.randbytes(1)])
        try:
            with warnings.catch_warnings(action="ignore", category=SparsefxWarning):
                words, vectors = read(tmp_path, bytes(data))
        except SparsefxValueError as error:
            assert str(tmp_path) in str(error) and len(str(error)) < 1000, seed
        else:
            loaded += 1
            assert len(set(words)) == len(vectors) and np.isfinite(vectors).all(), seed
    assert 0 < loaded < rounds


def test_the_glove_slice(real_data):
    path = real_data / "glove" / "glove.6B.50d.slice.txt"
    rows = [line.split(" ") for line in path.read_text(encoding="utf-8").splitlines()]
    words, vectors = read_vectors(str(path))
    assert words == [row[0] for row in rows]
    np.testing.assert_array_equal(vectors, np.float32([row[1:] for row in rows]))


@pytest.mark.parametrize(
    "pack", [lambda data: bz2.compress(data, 1), lzma.compress, lambda data: pa.compress(data, "zstd", True)]
)
def test_any_packing(tmp_path, pack):
    assert read(tmp_path, pack(TEXT.encode()))[0] == WORDS


def test_a_header_lets_a_word_end_in_a_number(tmp_path):
    words, vectors = read(tmp_path, "2 2\nroute 66 1 0\nfig 2 3\n")
    assert (words, vectors.tolist()) == (["route 66", "fig"], [[1, 0], [2, 3]])


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("word", ["new york", "a b", "the cat", "in new york", "São Paulo"])
def test_a_binary_word_with_a_space_is_refused(tmp_path, word, end):
    vectors = np.random.default_rng(0).normal(size=(3, 20)).astype(np.float32)
    with pytest.raises(SparsefxValueError, match="entry 2: the word .* holds a space"):
        read(tmp_path, binary([b"a", word.encode(), b"c"], vectors, end))


def test_numbers_that_begin_like_a_word_are_numbers(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(20_000, 4)).astype(np.float32)
    np.testing.assert_array_equal(
        read(tmp_path, binary([b"w%d" % n for n in range(20_000)], vectors))[1], vectors
    )
