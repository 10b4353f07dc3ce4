"""What the batches of one column add up to."""

import re
import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_text, to_numpy
from sparsefx.components.columns.categories import are_lists, as_lists, flattened, is_listed, spell
from sparsefx.components.columns.cells import as_entries, with_units
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.hashing import hash_texts
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.units import SECONDS, Unit, check_unit, common_unit
from sparsefx.components.features.giveaways import Cells
from sparsefx.components.features.image import image_size, read_images
from sparsefx.components.features.recognition import DISTINCT, DURATION_NAME, UNSPACED, WORDS, ColumnSummary
from sparsefx.schemas.errors import SparsefxError

from .dates import TimeScanner
from .gap_marks import SENTINELS

SAMPLE = 1000
"""The most cells that are kept of one column."""

# A URL is not among them, since looking at a table must fetch nothing.
_IMAGE = rb"\x89PNG|\xff\xd8\xff|(?!.*://).{1,300}\.(?i:png|jpe?g)$"
_FLOAT32 = float(np.finfo(np.float32).max)
_NUMBER_LIKE = (
    r"^[\s(+\-−\p{Sc}]*[.,]?[0-9][0-9\s.,'’]*([eE][+-]?[0-9]+)?[\s)%\p{Sc}]*$|^\s*\[[0-9\s\[\]+\-.,eE]*$"
)
_DOTTED = r"\d\.\d{1,2}\.\d|\d\.\d+\.\d{1,2}\b"
"""A version or an address, whose points cannot separate thousands."""


class ColumnScanner(ColumnSummary):
    """Adds batches to a column's summary."""

    def __init__(self, name: str, columns: int) -> None:
        super().__init__(name, columns)
        self.cells: Cells | None = None
        """Those of the sampled rows, if it has one value a row."""
        self.no_time: str | None = None
        """The first cell that keeps it from being times."""
        self._times, self._units, self._picks = TimeScanner(self), dict[str, Unit](), list[Any]()

    def add(self, column: Column, in_train: np.ndarray, picked: np.ndarray) -> None:
        """`picked` are the rows that may end in the sample."""
        self.rows += len(column)
        if self.unusable:
            return
        try:
            if column.is_sparse:
                self._add_entries(column)
            elif self.image or (self.rows == len(column) and _holds_images(column)):
                self._add_images(column)
            else:
                self._add_cells(column, in_train, picked)
        except SparsefxError as error:
            self.unusable = _in_one_line(error)

    def finish(self, sampled: np.ndarray) -> None:
        """`sampled` says which of the picked rows are the sample."""
        try:
            unit = common_unit(list(self._units.values()))
            self.unit = unit.name if unit else ""
            if unit:
                check_unit(unit, None)
        except SparsefxError as error:
            self.not_dense = self.not_dense or _in_one_line(error)
            if self.unit:  # Such as `1990s` and `19m`, which may be no durations.
                self.numbers, self.others = 0, self.others + self.numbers
        self.times, self.no_time = None if self.listed else self._times.times(), self._times.first_stray
        if self.unit == SECONDS and not self.not_dense and (self.no_time or self.is_named(DURATION_NAME)):
            self.times = None
        if sum(len(keys) for keys, _, _ in self._picks) == len(sampled) and not self.listed:
            keys, filled, numbers = (np.concatenate(part)[sampled] for part in zip(*self._picks, strict=True))
            self.cells = Cells(keys, filled, numbers if self.is_numbers else None, self.times is not None)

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

    def _add_cells(self, column: Column, in_train: np.ndarray, picked: np.ndarray) -> None:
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
                self._times.add(text.filter(has_text))
        # Once a column has shown itself to be words, parsing it as numbers is wasted.
        numbers = None
        if (self.others <= self.numbers + SAMPLE or 0 < len(self.words) <= WORDS) and not (
            self.listed and self.holds_words
        ):
            numbers = self._add_numbers(column, None if is_listed(column) else text, filled, in_train)
        if text is not None and not is_listed(column):
            some = text.take(picked).fill_null("")
            amounts = np.full(len(picked), np.nan) if numbers is None or numbers.ndim > 1 else numbers[picked]
            self._picks.append((hash_texts(some), ~matches(some, GAP), amounts.astype(np.float64)))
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
    ) -> np.ndarray | None:
        try:
            values, units = with_units(column, lenient=True, fix="")
        except SparsefxError as error:
            self.not_dense = self.not_dense or _in_one_line(error)
            numeric = int((filled if text is None else matches(text, _NUMBER_LIKE)).sum())
            numeric *= text is None or not matches(text, _DOTTED).any()
            self.numbers, self.others = self.numbers + numeric, self.others + int(filled.sum()) - numeric
            return None
        self._units = {unit.name: unit for unit in units} | self._units
        absent = np.isnan(values).reshape(len(column), -1)
        numeric = ~absent.all(axis=1)
        self.numbers += int(numeric.sum())
        self.numbers_in_train += int((~absent.any(axis=1) & train).sum())
        if absent.any():
            self.gaps = self.gaps or column.where(int(absent.any(axis=1).argmax()))
            if text is not None:
                words = text.filter(filled & ~numeric)
                self.others += int((~matches(words, GAP)).sum())
                if len(self.words) <= WORDS:
                    self.words |= dict.fromkeys(
                        pc.utf8_trim_whitespace(words).unique()[: WORDS + 1].to_pylist()
                    )
        if (known := values[~np.isnan(values)]).size:
            self.shapes.add(values.shape[1:])
            self.low, self.high = min(self.low, float(known.min())), max(self.high, float(known.max()))
            is_usual = ~np.isin(known, SENTINELS)
            self.sentinels.update(
                dict(zip(*(x.tolist() for x in np.unique(known[~is_usual], return_counts=True)), strict=True))
            )
            usual, (low, high) = known[is_usual].astype(np.float64), self.usual_range
            self.usual_range = float(usual.min(initial=low)), float(usual.max(initial=high))
            self.whole = self.whole and bool((known == np.floor(known)).all())
        if max(-self.low, self.high) > _FLOAT32:
            self.not_dense = self.not_dense or f"{column.path} holds a number too large for float32."
        if len(self.shapes) > 1:
            self.not_dense = self.not_dense or "its rows differ in length."
        return values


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
