"""Stored means: the groups as JSON, and for each feature a matrix with one row a group."""

import io
import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from .locating import Stored
from .output import Output, from_output

GROUPS = "groups.json"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def sort_groups(names: Iterable[str]) -> list[Any]:
    """The groups in order, as numbers if all are integers. `007` is a word, and stays apart from `7`."""
    names = list(names)
    return sorted(map(int, names)) if all(map(_INTEGER.fullmatch, names)) else sorted(names)


def write_matrix(folder: str, name: str, matrix: Any) -> None:
    buffer, sparse = io.BytesIO(), scipy.sparse.issparse(matrix)
    if sparse:
        scipy.sparse.save_npz(buffer, matrix, compressed=False)
    else:
        np.save(buffer, matrix, allow_pickle=False)
    files.write_bytes(files.join(folder, f"{name}.npz" if sparse else f"{name}.npy"), buffer.getbuffer())


def load_means(out: Stored, name: str) -> tuple[list[Any], Any]:
    """Loads the means of one feature in each group of rows.

    Args:
        out: An output folder whose config has `means`, or the artifact `means`.
        name: One of the features listed under `means`.

    Returns:
        The sorted groups, and their float64 means with one row a group: a CSR matrix if the feature is
        sparse, and else an array.

    Examples:
        >>> groups, means = load_means("out", "words")
        >>> means.shape[0] == len(groups)
        True
    """
    return from_output(out, lambda output: _means_of(output, name))


def _means_of(output: Output, name: str) -> tuple[list[Any], Any]:
    out, manifest = output.name, output.manifest
    output.require("means", "means")
    if manifest.means is None:
        raise SparsefxValueError(f"{out} has no means.\n  Add `means` to the config, and run it again.")
    if name not in (known := manifest.means.features):
        raise SparsefxValueError(f"{out} has no means of {quote(name)}. {suggest(name, known)}")
    sparse = f"means/{name}.npz" in manifest.checksums
    with output.opened(f"means/{name}.npz" if sparse else f"means/{name}.npy") as file:
        matrix = scipy.sparse.load_npz(file) if sparse else np.load(file, allow_pickle=False)
    return json.loads(output.read(f"means/{GROUPS}")), matrix
