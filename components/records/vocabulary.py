"""Vocabulary files: one term a line, with backslashes and line breaks escaped and nothing stripped."""

import os
import re
from collections.abc import Iterable

from sparsefx.components.io import files
from sparsefx.components.records.manifest import check_file, read_manifest
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

_UNESCAPED = {"n": "\n", "r": "\r", "\\": "\\"}


def write_terms(path: str, terms: Iterable[str]) -> None:
    lines = (term.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r") + "\n" for term in terms)
    files.write_bytes(path, "".join(lines).encode())


def read_terms(path: str) -> list[str]:
    lines = files.read_bytes(path).decode().split("\n")[:-1]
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
    out = os.fspath(out)
    manifest = read_manifest(out)
    path = f"vocabulary/{name}.txt"
    if path not in manifest.checksums:
        known = [os.path.basename(p)[:-4] for p in manifest.checksums if p.startswith("vocabulary/")]
        hint = suggest(name, known) if known else "None of its features has one."
        raise SparsefxValueError(f"{out} has no vocabulary for {quote(name)}. {hint}")
    check_file(out, manifest, path)
    return read_terms(files.join(out, path))
