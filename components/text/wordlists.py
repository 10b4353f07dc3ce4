"""Lists of words that people write: stop words and vocabularies."""

import codecs
import re

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError

from .options import TokenOptions


def read_text(path: str, setting: str, limit: int = limits.CELL_BYTES) -> str:
    """A file of UTF-8, or of UTF-16 with a byte order mark, with `\\n` for every kind of line end."""
    if not files.exists(path) or files.is_dir(path):
        other = ", `english`" if setting == "stop_words" else ""
        raise SparsefxValueError(f"{setting}: there is no file {path}.\n  Give a file{other} or a list.")
    if files.size(path) > limit:
        raise SparsefxValueError(f"{path}: is over {limit >> 20} MB, the limit for `{setting}`.")
    data = files.read_bytes(path)
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SparsefxValueError(f"{path}, line {line}: is not UTF-8.\n  Save the file as UTF-8.") from None
    # UTF-16 without a byte order mark is valid UTF-8, with a NUL beside each ASCII character.
    if text.count("\0") > max(1, len(text) // 4):
        raise SparsefxValueError(f"{path}: is not UTF-8 text.\n  Save the file as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff") if encoding == "utf-8" else text)


def stop_words(options: TokenOptions) -> list[str]:
    if options.stop_words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return sorted(ENGLISH_STOP_WORDS)
    if isinstance(options.stop_words, str):
        lines = read_text(options.stop_words, "stop_words").split("\n")
        if words := {line.strip() for line in lines} - {""}:
            return sorted(words)
        raise SparsefxValueError(f"{options.stop_words}: is empty.\n  List a stop word on each line.")
    return sorted(set(options.stop_words or ()))
