"""A feature's name and its files: its vocabulary, and the copies of the files that its options name."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

import pyarrow as pa

from sparsefx.components.io import files
from sparsefx.components.records.vocabulary import read_terms, write_terms
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.record import Json

T = TypeVar("T")

_loading = threading.RLock()


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A feature as the result that a run extends has it."""

    layout: Json
    terms: list[str]
    """Its vocabulary, if it has one."""


@dataclasses.dataclass
class Context:
    name: str
    folder: str
    """Holds `vocabulary/`, `embeddings/` and `assets/`."""
    new_label: bool = False
    """Whether only labels read it, and the data is new, so that an empty cell is an unlabelled row."""
    parts: Sequence[Any] = ()
    """The fitted features that it is `made_of`."""
    earlier: Earlier | None = None
    """For `infer`: the ids that must keep their meaning. Workers do not get it."""
    _loaded: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "earlier": None, "_loaded": {}}

    def once(self, key: str, load: Callable[[], T]) -> T:
        """What `load` gives, kept for this worker's later batches."""
        if key not in self._loaded:
            with _loading:
                if key not in self._loaded:
                    self._loaded[key] = load()
        return self._loaded[key]

    @property
    def where(self) -> str:
        return f"feature {quote(self.name)}"

    @property
    def vocabulary(self) -> pa.LargeStringArray:
        return self.terms_at(self._vocabulary_path)

    def terms_at(self, path: str) -> pa.LargeStringArray:
        return self.once(path, lambda: pa.array(read_terms(path), pa.large_string()))

    def write_vocabulary(self, terms: Iterable[str]) -> None:
        write_terms(self._vocabulary_path, terms)

    def asset_path(self, key: str, original: str) -> str:
        return files.join(self.folder, "assets", self.name, key + os.path.splitext(original)[1])

    @property
    def _vocabulary_path(self) -> str:
        return files.join(self.folder, "vocabulary", f"{self.name}.txt")


def refuse_change(where: str, problem: str) -> NoReturn:
    raise SparsefxValueError(
        f"{where}: `extends` cannot keep its ids, since {problem}.\n"
        "  Change that back, give it a new name, or leave out `extends` and train a new model."
    )
