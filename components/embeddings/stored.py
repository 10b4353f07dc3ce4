"""The table of an `embedding` feature in an output folder: `<name>.npy`, and its words in `<name>.txt`."""

import io
from collections.abc import Sequence

import numpy as np

from sparsefx.components.io import files
from sparsefx.components.records.vocabulary import read_terms, write_terms

RESERVED = ("<pad>", "<unk>")
"""What stands for the first two rows, which are zeros, so that line i of the words is row i."""


def write_table(folder: str, name: str, words: Sequence[str], vectors: np.ndarray) -> None:
    """Stores real words and their vectors after the reserved rows."""
    shape = (len(RESERVED) + len(words), vectors.shape[1])
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    file.write(bytes(4 * len(RESERVED) * shape[1]))
    file.write(np.ascontiguousarray(vectors, "<f4").reshape(len(words) * shape[1]).data)
    files.write_bytes(files.join(folder, f"{name}.npy"), file.getbuffer())
    write_terms(files.join(folder, f"{name}.txt"), [*RESERVED, *words])


def read_table(folder: str, name: str) -> tuple[list[str], np.ndarray]:
    """The words and the vectors, both with the reserved rows."""
    with files.open_read(files.join(folder, f"{name}.npy")) as file:
        vectors = np.lib.format.read_array(file, allow_pickle=False)
    return read_terms(files.join(folder, f"{name}.txt")), vectors
