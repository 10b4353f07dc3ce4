"""Lists of words that people write: stop words and vocabularies."""

import re

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.components.io.decoding import Text
from sparsefx.components.io.streams import naming_damage
from sparsefx.schemas.errors import SparsefxValueError

from .options import TokenOptions


def read_text(path: str, setting: str, limit: int = limits.CELL_BYTES) -> str:
    """A file's text, with `\\n` for every kind of line end."""
    if not files.exists(path) or files.is_dir(path):
        other = ", `english`" if setting == "stop_words" else ""
        raise SparsefxValueError(f"{setting}: there is no file {path}.\n  Give a file{other} or a list.")
    with naming_damage(path):
        text = Text(path).whole(limit, f"Give `{setting}` a shorter list.").decode()
    return re.sub(r"\r+\n|\r", "\n", text)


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
