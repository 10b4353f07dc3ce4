"""Vocabulary files: one term a line, with backslashes and line breaks escaped and nothing stripped."""

import os
import re
from collections.abc import Iterable

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from .output import Output, from_output

_UNESCAPED = {"n": "\n", "r": "\r", "\\": "\\"}


def write_terms(path: str, terms: Iterable[str]) -> None:
    lines = (term.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r") + "\n" for term in terms)
    files.write_bytes(path, "".join(lines).encode())


def read_terms(path: str) -> list[str]:
    return parse_terms(files.read_bytes(path))


def parse_terms(data: bytes) -> list[str]:
    lines = data.decode().split("\n")[:-1]
    return [unescape(line) if "\\" in line else line for line in lines]


def unescape(line: str) -> str:
    return re.sub(r"\\([nr\\])", lambda match: _UNESCAPED[match[1]], line)


def load_vocabulary(out: str | os.PathLike[str], name: str) -> list[str]:
    """The terms, categories or labels of `name` in an output folder: item i is column or id i.

    Args:
        out: An output folder.
        name: A feature or a label.

    Example:
        >>> intents = load_vocabulary("out", "intent")
        >>> len(intents)
        2
    """
    return from_output(out, lambda output: _vocabulary_of(output, name))


def _vocabulary_of(output: Output, name: str) -> list[str]:
    out, manifest = output.name, output.manifest
    path = f"vocabulary/{name}.txt"
    if path not in manifest.checksums:
        known = [os.path.basename(p)[:-4] for p in manifest.checksums if p.startswith("vocabulary/")]
        hint = suggest(name, known) if known else "None of its features has one."
        raise SparsefxValueError(f"{out} has no vocabulary for {quote(name)}. {hint}")
    return parse_terms(output.read(path))
