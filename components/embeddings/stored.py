"""The table of an `embedding` feature in an output folder: `<name>.npy`, and its words in `<name>.txt`."""

from collections.abc import Mapping

import numpy as np

from sparsefx.components.io import files, streams
from sparsefx.components.records.vocabulary import write_terms

RESERVED = ("<pad>", "<unk>")
"""The names of the first two rows, which are zeros. With them, line i of the words is row i."""


def write_table(folder: str, name: str, rows: Mapping[str, int], vectors: np.ndarray) -> None:
    """Stores words after the reserved rows, each with its row of `vectors`, without copying the table."""
    shape, order = (len(RESERVED) + len(rows), vectors.shape[1]), np.fromiter(rows.values(), np.int64)
    with files.writing(files.join(folder, f"{name}.npy")) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        file.write(bytes(4 * len(RESERVED) * shape[1]))
        for part in np.array_split(order, 1 + vectors.nbytes // streams.BATCH_BYTES):
            file.write(vectors[part].astype("<f4").tobytes())
    write_terms(files.join(folder, f"{name}.txt"), [*RESERVED, *rows])


def read_table(folder: str, name: str) -> np.ndarray:
    """The vectors, with the reserved rows."""
    with files.open_read(files.join(folder, f"{name}.npy")) as file:
        return np.lib.format.read_array(file, allow_pickle=False)
