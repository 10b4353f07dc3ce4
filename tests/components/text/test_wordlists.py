import pytest

from sparsefx.components.records.vocabulary import write_terms
from sparsefx.components.text.options import CountOptions
from sparsefx.components.text.vocabulary import check_stop_words, given_vocabulary
from sparsefx.components.text.wordlists import stop_words
from sparsefx.schemas.errors import SparsefxValueError, SparsefxWarning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("text", ["thé\nand\n", "thé\r\nand", "thé\rand\r", " thé \nand\t\n\n \n"])
def test_lists_as_editors_save_them(tmp_path, encoding, text):
    path = tmp_path / "words.txt"
    path.write_bytes(text.encode(encoding))
    assert stop_words(CountOptions(stop_words=path)) == ["and", "thé"]
    assert given_vocabulary(CountOptions(vocabulary=path)).to_pylist() == ["thé", "and"]


def test_a_list_in_windows_1252(tmp_path):
    (tmp_path / "v.txt").write_bytes(b"aa\nth\xe9\n")
    assert given_vocabulary(CountOptions(vocabulary=tmp_path / "v.txt")).to_pylist() == ["aa", "thé"]


def test_a_written_vocabulary_keeps_its_spaces_and_line_breaks(tmp_path):
    terms = [" ", " a", "a\n", "\\n", "\r", "\u2028", "a\t"]
    write_terms(str(tmp_path / "v.txt"), terms)
    assert given_vocabulary(CountOptions(analyzer="char", vocabulary=tmp_path / "v.txt")).to_pylist() == terms


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"aa\n\nbb\n", "line 2: is empty"),
        ("v.txt", b"aa\t31\n", "line 1: .* tab"),
        ("v.txt", b"aa\naa\n", "twice"),
        ("v.txt", b"", "is empty"),
        ("v.txt", "é\n".encode() + b"th\xe9\n", "line 2: not valid utf-8"),
        ("v.json", b'{"aa": 1}', "no term for column 0"),
        ("v.json", b"[1]", "neither a list"),
        ("v.json", b"[", "not JSON"),
    ],
)
def test_bad_vocabulary_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SparsefxValueError, match=message):
        given_vocabulary(CountOptions(vocabulary=tmp_path / name))


def test_a_language_other_than_english_is_no_file():
    with pytest.raises(SparsefxValueError, match="no file .*german"):
        stop_words(CountOptions(stop_words="german"))


def test_terms_that_cannot_match_are_pointed_out():
    with pytest.warns(SparsefxWarning, match='"Paris" has capitals'):
        given_vocabulary(CountOptions(vocabulary=["rome", "Paris"]))
    with pytest.warns(SparsefxWarning, match='becomes "don"'):
        check_stop_words(CountOptions(stop_words=["the", "a", "Don't"]), "here")


def test_an_empty_file_of_stop_words_is_an_error(tmp_path):
    (tmp_path / "stop.txt").write_text("\n")
    with pytest.raises(SparsefxValueError, match="is empty"):
        stop_words(CountOptions(stop_words=tmp_path / "stop.txt"))
