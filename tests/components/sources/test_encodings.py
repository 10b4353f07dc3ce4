"""A file gives the text that was saved, or a refusal that names `read.encoding`."""

import pytest

from sparsefx.components.sources.options import NewReadOptions
from sparsefx.components.sources.plan import plan_source, read_part
from sparsefx.schemas.errors import SparsefxError
from tests.components.sources.reading import reading, values

pytestmark = pytest.mark.filterwarnings("error")

TEXTS = {
    "cp1251": "Это очень хороший товар и я рекомендую его всем своим друзьям",
    "koi8-r": "Это очень хороший товар и я рекомендую его всем своим друзьям",
    "cp1250": "Świetna jakość i szybka wysyłka więc polecam każdemu z całego serca",
    "iso8859-2": "Świetna jakość i szybka wysyłka więc polecam każdemu z całego serca",
    "gbk": "这个产品非常好 我很喜欢 质量也不错 下次还会再买",
    "cp932": "これはとても良い商品です また買いたいと思います",
    "cp1253": "Το προϊόν είναι πολύ καλό και το συνιστώ σε όλους",
    "cp1252": "Le café était très bon mais le service reste à améliorer señor",
    "mac-roman": "Le café était très bon mais le service reste à améliorer",
}
ENGLISH = ["the parcel came on time"] * 500


def table(texts, encoding):
    return "".join(f"{text},{n}\n" for n, text in enumerate(["text", *texts])).encode(encoding)


@pytest.mark.parametrize("encoding", TEXTS)
@pytest.mark.parametrize("above", [[], ENGLISH], ids=["alone", "below English"])
@pytest.mark.parametrize("words", [4, 20])
def test_the_right_text_or_a_refusal(write, encoding, above, words):
    texts = [*above, " ".join(TEXTS[encoding].split()[:words])]
    path = write("a.csv", table(texts, encoding))
    try:
        assert values(path)["text"] == texts
    except SparsefxError as error:
        assert error.read_key == "encoding" and "read.encoding" in str(error)
        assert words == 4 or encoding in ("cp1250", "iso8859-2", "mac-roman")
    assert values(path, encoding=encoding)["text"] == texts


@pytest.mark.parametrize(
    "text", ["£5", "é", "café", "5 €", "½ cup", "it’s £5", "Müller", "São Paulo", "25°C"]
)
def test_a_little_windows_1252(write, small_blocks, text):
    found, read = reading(write("a.csv", table([*ENGLISH[:9], text], "cp1252")))
    assert (found["text"][-1], read.files[0].encoding) == (text, "cp1252")


def test_early_letters_that_two_encodings_share_settle_nothing(write, small_blocks):
    with pytest.raises(SparsefxError, match='cp1252 reads "Wa³êsa", and cp1250 reads "Wałęsa"'):
        values(write("a.csv", table(["Kraków", *ENGLISH[:9], "Wałęsa"], "cp1250")))


@pytest.mark.parametrize("text", ["école café", "Привет мир", "这个产品"])
def test_utf8_that_begins_with_a_cut_character(write, text):
    with pytest.raises(SparsefxError, match="line 2: not valid utf-8.\n.*read.encoding"):
        values(write("a.csv", b"text\n" + text.encode()[1:] + b"\n"))


@pytest.mark.parametrize(("text", "encoding"), [("я", "cp1251"), ("я", "utf-8"), (TEXTS["gbk"], "gbk")])
def test_new_data_has_the_fitted_encoding_unless_it_shows_another(write, text, encoding):
    options = NewReadOptions.parse({"fitted": {"encoding": "cp1251"}})
    (part,) = plan_source([write("a.txt", table([text], encoding))], options, ["text"])
    assert next(read_part(part))["text"].values.to_pylist() == [text]


def test_new_data_that_speaks_against_the_fitted_encoding_is_refused(write):
    path = write("a.csv", table(["Łódź", "Wałęsa", "Gdańsk", "Wrocław", "Białystok"], "cp1250"))
    with pytest.raises(SparsefxError, match="in doubt.*\n.*read.encoding"):
        plan_source([path], NewReadOptions.parse({"fitted": {"encoding": "cp1252"}}), ["text"])
