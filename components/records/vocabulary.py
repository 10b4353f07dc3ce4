"""Vocabulary files: one term a line, with backslashes and line breaks escaped and nothing stripped."""

import re
from collections.abc import Iterable

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from .locating import Stored, locate
from .manifest import stage_of
from .output import NoOutput, Output, from_output

FUNCTION_VOCABULARIES = "function_vocabulary"
"""The folder, in a TransformGraph, of the vocabularies that tf.Transform fitted for the user's function."""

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


def load_vocabulary(out: Stored, name: str, *, stage: str | None = None) -> list[str]:
    """Loads the terms, categories or classes of a feature or a label. Item i is column or id i.

    Args:
        out: An output folder, or an artifact of `SparseExampleGen` or `SparseTransform`.
        name: A feature, a label, or the `vocab_filename` of a vocabulary in `preprocessing_fn`.
        stage: Pass "raw" for the vocabulary of a feature whose ids or columns `preprocessing_fn` changes.
            It then names those that the function gets.

    Examples:
        >>> intents = load_vocabulary("out", "intent")
        >>> len(intents)
        2
    """
    try:
        return from_output(out, lambda output: vocabulary_of(output, name, stage))
    except NoOutput:
        # A Vocabulary that was copied without the manifest beside it is plain files.
        if files.exists(path := files.join(files.absolute(locate(out).path), f"{name}.txt")):
            return read_terms(path)
        raise


def vocabulary_of(output: Output, name: str, stage: str | None) -> list[str]:
    out, manifest = output.name, output.manifest
    output.require("vocabularies", "vocabulary", "transform_graph", "transformed_examples", "examples")
    final = stage != "raw" and stage_of(manifest, stage) == "transformed"
    folders = [f"transform_graph/{FUNCTION_VOCABULARIES}"] * final + ["vocabulary"]
    paths = {
        path.removeprefix(f"{folder}/").removesuffix(".txt"): path
        for folder in folders
        for path in manifest.checksums
        if path.startswith(f"{folder}/")
    }
    if name not in paths:
        hint = suggest(name, paths) if paths else "None of its features has one."
        raise SparsefxValueError(f"{out} has no vocabulary for {quote(name)}. {hint}")
    if final and name in manifest.features and manifest.features[name].vocabulary_outdated:
        raise SparsefxValueError(
            f"{out}: `preprocessing_fn` gives {quote(name)} other ids or columns than its vocabulary names.\n"
            '  Pass stage="raw" for the names of those that the function gets.'
        )
    return parse_terms(output.read(paths[name]))
