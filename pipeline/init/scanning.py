"""One streamed pass over all rows, which keeps a bounded amount about each column."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_text, to_numpy
from sparsefx.components.columns.categories import are_lists, as_lists, flattened, is_listed, spell
from sparsefx.components.columns.cells import as_entries, as_numbers
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches
from sparsefx.components.features.context import Context, Rows
from sparsefx.components.features.image import image_size, read_images
from sparsefx.components.features.label import Label
from sparsefx.components.features.recognition import DISTINCT, UNSPACED, ColumnSummary
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.runtime import progress
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import column_names, plan_source, read_part
from sparsefx.components.sources.row_keys import ROW_KEY, RowKeys
from sparsefx.components.steps.example_gen.splitting import assign_splits
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError

from .dates import narrow_formats

SHARES = {"train": 0.8, "eval": 0.2}
SAMPLE = 1000
"""The most cells that are kept of one column."""

# A URL is not among them, since looking at a table must fetch nothing.
_IMAGE = rb"\x89PNG|\xff\xd8\xff|(?!.*://).{1,300}\.(?i:png|jpe?g)$"
_FLOAT32 = float(np.finfo(np.float32).max)
_NUMBER_LIKE = r"^[\s\[\]()+\-−.,'’]*[0-9][0-9\s\[\]()+\-−.,'’eE]*$"
_DOTTED = r"\d\.\d{1,2}\.\d|\d\.\d+\.\d{1,2}\b"
"""A version or an address, whose points cannot separate thousands."""


class ColumnScanner(ColumnSummary):
    """Adds batches to a column's summary."""

    def add(self, column: Column, in_train: np.ndarray) -> None:
        self.rows += len(column)
        if self.unusable:
            return
        try:
            if column.is_sparse:
                self._add_entries(column)
            elif self.image or (self.rows == len(column) and _holds_images(column)):
                self._add_images(column)
            else:
                self._add_cells(column, in_train)
        except SparsefxError as error:
            self.unusable = _in_one_line(error)

    def _add_entries(self, column: Column) -> None:
        rows = as_entries(column)
        values, width = rows.values, rows.width
        self.sparse = True
        self.filled += len(values)
        self.shapes |= {(width,)} if width else set()
        if not (np.abs(values) <= _FLOAT32).all():
            self.unusable = f"{column.path} holds NaN, or a number too large for float32."
        elif len(self.shapes) > 1:
            self.unusable = "its files differ in width. Make all of them with one fitted vectorizer."

    def _add_images(self, column: Column) -> None:
        for _, image in read_images(column):
            self.image = self.image or image_size(image)
        self.filled += len(column)

    def _add_cells(self, column: Column, in_train: np.ndarray) -> None:
        if are_lists(column) and not (lists := as_lists(column)).untyped and (self.listed or not self.filled):
            column = lists
        self.listed |= is_listed(column)
        items = column.values
        while isinstance(items, pa.LargeListArray | pa.ListArray | pa.FixedSizeListArray):
            items = items.flatten()
        self.holds_words |= is_text(items.type) and items.null_count < len(items)
        text, filled = None, to_numpy(column.values.is_valid())
        if not is_listed(column) or (is_text(items.type) and not is_listed(flattened(column)[0])):
            cells, rows = flattened(column)
            text = spell(cells)
            has_text = to_numpy(pc.binary_length(pc.utf8_trim_whitespace(text)), 0) > 0
            filled = np.bincount(rows[has_text], minlength=len(column)) > 0
            self._add_text(text.filter(has_text))
            if not self.listed:
                narrow_formats(self, text.filter(has_text))
        # Once a column has shown itself to be words, parsing it as numbers is wasted.
        if self.others <= self.numbers + SAMPLE and not (self.listed and self.holds_words):
            self._add_numbers(column, None if is_listed(column) else text, filled, in_train)
        if self.others and text is not None and not is_listed(column) and not self.has_terms:
            self.has_terms = bool((matches(text, r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]") & in_train).any())
        self.filled += int(filled.sum())
        self.filled_in_train += int((filled & in_train).sum())

    def _add_text(self, text: pa.Array) -> None:
        if len(self.counts) <= DISTINCT:
            cells, counts = (part.to_pylist() for part in pc.value_counts(text)[: DISTINCT + 1].flatten())
            self.counts.update(dict(zip(map(_shortened, cells), counts, strict=True)))
        if len(self.sample) < SAMPLE:
            spread = text.take(np.arange(0, len(text), max(len(text) // (SAMPLE // 4), 1)))
            self.sample += pc.utf8_slice_codeunits(spread, 0, 400).to_pylist()
            self.sample_words += pc.sum(pc.count_substring_regex(spread, r"\S+"), min_count=0).as_py()
            self.sample_unspaced += pc.sum(pc.count_substring_regex(spread, UNSPACED), min_count=0).as_py()

    def _add_numbers(
        self, column: Column, text: pa.Array | None, filled: np.ndarray, train: np.ndarray
    ) -> None:
        try:
            values = as_numbers(column, lenient=True, fix="")
        except SparsefxError as error:
            self.not_dense = self.not_dense or _in_one_line(error)
            numeric = int((filled if text is None else matches(text, _NUMBER_LIKE)).sum())
            numeric *= text is None or not matches(text, _DOTTED).any()
            self.numbers, self.others = self.numbers + numeric, self.others + int(filled.sum()) - numeric
            return
        absent = np.isnan(values).reshape(len(column), -1)
        numeric = ~absent.all(axis=1)
        self.numbers += int(numeric.sum())
        self.numbers_in_train += int((~absent.any(axis=1) & train).sum())
        if absent.any():
            self.gaps = self.gaps or column.where(int(absent.any(axis=1).argmax()))
            if text is not None:
                self.others += int((filled & ~numeric & ~matches(text, GAP)).sum())
        if (known := values[~np.isnan(values)]).size:
            self.shapes.add(values.shape[1:])
            self.low, self.high = min(self.low, float(known.min())), max(self.high, float(known.max()))
            self.whole = self.whole and bool((known == np.floor(known)).all())
        if max(-self.low, self.high) > _FLOAT32:
            self.not_dense = self.not_dense or f"{column.path} holds a number too large for float32."
        if len(self.shapes) > 1:
            self.not_dense = self.not_dense or "its rows differ in length."


def _shortened(cell: str) -> str:
    """Bounds the memory, and keeps apart the texts that start alike."""
    return cell if len(cell) <= 200 else f"{cell[:200]}{zlib.crc32(cell.encode())}"


def _holds_images(column: Column) -> bool:
    """Whether its first cells are images, or their paths."""
    if not is_text(column.values.type):
        return False
    cells = [cell for cell in column.values[:20].cast(pa.large_binary()).to_pylist() if cell]
    return bool(cells) and all(re.match(_IMAGE, cell) for cell in cells)


def _in_one_line(error: Exception) -> str:
    return " ".join(line.strip() for line in str(error).split("\n")).strip()


def list_columns(sources: Mapping[str, Source], read: ReadOptions) -> dict[str, str | None]:
    """The columns of `train`, each with the reason why it cannot be read, if there is one."""
    names = list(dict.fromkeys(column_names(sources["train"], read)))
    if not names:
        raise SparsefxValueError(
            f"{source_files(sources['train'])[0]} has no columns.\n  Name a file with data."
        )
    if _first_problem(sources, read, names) is None:
        return dict.fromkeys(names)
    problems = {name: _first_problem(sources, read, [name]) for name in names}
    if all(problems.values()):
        raise SparsefxValueError(problems[names[0]])
    return {name: problem and problem.split("\n")[0] for name, problem in problems.items()}


def _first_problem(sources: Mapping[str, Source], read: ReadOptions, names: list[str]) -> str | None:
    try:
        for source in sources.values():
            next(_batches(source, read, names), None)
    except SparsefxError as error:
        return str(error)
    return None


def scan_columns(
    sources: Mapping[str, Source],
    read: ReadOptions,
    names: Sequence[str],
    label: str | None,
    keys: RowKeys | None,
) -> list[ColumnScanner]:
    """Refuses what would stop any run: a damaged file, an empty split, or a row without its label.

    `keys` are those of a single source, which the config will divide.
    """
    scanners = [ColumnScanner(name) for name in names]
    labelled, label_scans = Label(column=label or ""), []
    context = Context(label or "", "", labelled.inputs())
    progress.listener().phase_started("reading", None)
    for split, source in sources.items():
        start = 0
        for batch in _batches(source, read, names, keys):
            rows = len(batch[names[0]])
            if keys:
                in_train = assign_splits(batch[ROW_KEY].values.to_numpy(), SHARES, 0) == 0
            else:
                in_train = np.full(rows, split == "train")
            for scanner in scanners:
                scanner.add(batch[scanner.name], in_train)
            label_scans += [labelled.scan(Rows(batch, context))] if label else []
            start += rows
            progress.listener().advanced(rows)
        if not start:
            first = source_files(source)[0]
            raise SparsefxValueError(f"{first} has no rows.\n  Name a file with data, or leave it out.")
    if label:
        labelled.fit(label_scans, context)
    return scanners


def _batches(
    source: Source, read: ReadOptions, names: Sequence[str], keys: RowKeys | None = None
) -> Iterator[Batch]:
    for part in plan_source(source, read, names):
        yield from read_part(part, keys)
