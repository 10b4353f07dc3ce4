"""What the batches of one column add up to."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_text, to_numpy
from sparsefx.components.columns.categories import are_lists, as_lists, flattened, is_listed, spell
from sparsefx.components.columns.cells import as_entries, is_filled, with_units
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.hashing import hash_texts
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.units import SECONDS, Unit, check_unit, common_unit
from sparsefx.components.features.giveaways import Cells
from sparsefx.components.features.image import image_size, read_images
from sparsefx.components.features.recognition import DURATION_NAME, UNSPACED, WORDS, ColumnSummary, shortened
from sparsefx.components.io import buffers
from sparsefx.schemas.errors import SparsefxError

from .dates import TimeScanner
from .gap_marks import SENTINELS
from .together import Spelled, spell_together

SAMPLE = 1000
"""The most cells that are kept of one column."""

# A URL is not among them, since looking at a table must fetch nothing.
_IMAGE = rb"\x89PNG|\xff\xd8\xff|(?!.*://).{1,300}\.(?i:png|jpe?g)$"
_FLOAT32 = float(np.finfo(np.float32).max)
_SENTINELS = np.sort(SENTINELS)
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
        """The cells of the sampled rows, if the column has one value a row."""
        self.no_time: str | None = None
        """The first cell that keeps the column from being times."""
        self._times, self._units, self._picks = TimeScanner(self), dict[str, Unit](), list[Any]()
        self._hashes: dict[str, int] = {}
        """For each picked cell that was shortened, the hash of its whole text."""
        self._refused: Column | None = None
        """The cell that keeps the column from being dense. `finish` puts the reason into words."""

    @property
    def may_be_numbers(self) -> bool:
        """Once a column has shown itself to be words, parsing it as numbers is wasted."""
        is_open = self.others <= self.numbers + SAMPLE or 0 < len(self.words) <= WORDS
        return is_open and not (self.listed and self.holds_words)

    def add(self, column: Column, spelled: Spelled | None, in_train: np.ndarray, picked: np.ndarray) -> None:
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
                self._add_cells(column, spelled, in_train, picked)
        except SparsefxError as error:
            self.unusable = _in_one_line(error)

    def finish(self, sampled: np.ndarray, is_label: bool) -> None:
        """`sampled` says which of the picked rows are the sample."""
        if self._refused and self.numbers:
            self.not_dense = str(_parsed(self._refused))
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
        if sum(len(texts) for texts, _, _ in self._picks) == len(sampled) and not self.listed:
            texts, *parts = zip(*self._picks, strict=True)
            self._sampled = pa.concat_arrays(texts).filter(sampled).dictionary_encode()
            gaps, numbers = (np.concatenate(part)[sampled] for part in parts)
            amounts = numbers if self.is_numbers else None
            # Of two classes that are as frequent, that with the lower hash counts as the usual one.
            keys = np.unique(self.hashes(), return_inverse=True)[1] if is_label else self._sampled.indices
            self.cells = Cells(np.asarray(keys), ~gaps, amounts, self.times is not None)
        self._picks.clear()

    def hashes(self) -> np.ndarray:
        """The hashes by which a run would split the sampled rows. They are costly, and seldom needed."""
        pairs = zip(to_numpy(self._sampled.dictionary), hash_texts(self._sampled.dictionary), strict=True)
        return np.array([self._hashes.get(*pair) for pair in pairs], np.uint64)[self._sampled.indices]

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

    def _add_cells(
        self, column: Column, spelled: Spelled | None, in_train: np.ndarray, picked: np.ndarray
    ) -> None:
        if not spelled and (self.listed or not self.filled) and are_lists(column):
            column = column if (lists := as_lists(column)).untyped else lists
        if not spelled and not is_listed(column):
            spelled = next(spell_together([column], picked))
        items, self.listed = column.values, self.listed or not spelled
        while isinstance(items, pa.LargeListArray | pa.ListArray | pa.FixedSizeListArray):
            items = items.flatten()
        self.holds_words |= is_text(items.type) and items.null_count < len(items)
        filled = spelled.filled if spelled else to_numpy(column.values.is_valid())
        if spelled:
            self._add_text(spelled.text if filled.all() else spelled.text.filter(filled))
        elif is_text(items.type) and not is_listed(flattened(column)[0]):
            cells, rows = flattened(column)
            filled = np.bincount(rows[has_text := is_filled(cells)], minlength=len(column)) > 0
            self._add_text(spell(cells).filter(has_text))
        numbers = self._add_numbers(column, spelled, filled, in_train) if self.may_be_numbers else None
        if spelled:
            if (short := shortened(spelled.picks)) != spelled.picks:
                self._hashes.update(zip(to_numpy(short), hash_texts(spelled.picks), strict=True))
            amounts = np.full(len(picked), np.nan) if numbers is None or numbers.ndim > 1 else numbers[picked]
            self._picks.append((short, spelled.are_picks_gaps, amounts.astype(np.float64)))
        if self.others and spelled and not self.has_terms:
            # Unicode's classes take milliseconds to compile.
            is_ascii = buffers.contents(spelled.text)[0].max(initial=0) < 128
            term = r"\w\w" if is_ascii else r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]"
            self.has_terms = bool((matches(spelled.text, term) & in_train).any())
        self.filled += int(np.count_nonzero(filled))
        self.filled_in_train += int(np.count_nonzero(filled & in_train))

    def _add_text(self, text: pa.Array) -> None:
        self.counts.add(text)
        if len(self.sample) < SAMPLE:
            spread = to_numpy(text)[:: max(len(text) // (SAMPLE // 4), 1)].tolist()
            self.sample += [cell[:400] for cell in spread]
            self.sample_words += len(re.findall(r"[^\t\n\f\r ]+", joined := " ".join(spread)))
            self.sample_unspaced += 0 if joined.isascii() else len(re.findall(UNSPACED, joined))
        if not self.listed:
            self._times.add(text)

    def _add_numbers(
        self, column: Column, spelled: Spelled | None, filled: np.ndarray, train: np.ndarray
    ) -> np.ndarray | None:
        text = spelled.text if spelled else None
        parsed: tuple[np.ndarray, list[Unit]] | str
        if spelled and spelled.refused_row is not None:
            self._refused = self._refused if self.not_dense else column.take(np.array([spelled.refused_row]))
            parsed = "it holds words."
        elif spelled and spelled.numbers is not None:
            # A plain 0 is the same in any unit, so the example of plain numbers is the first other one.
            telling = [] if "" in self._units else np.flatnonzero(np.abs(spelled.numbers) > 0)[:1].tolist()
            parsed = spelled.numbers, [Unit("", column.holding(row)) for row in telling]
        else:
            parsed = _parsed(column)
        if isinstance(parsed, str):
            self.not_dense = self.not_dense or parsed
            numeric = int((filled if text is None else matches(text, _NUMBER_LIKE)).sum())
            numeric *= text is None or not (numeric and matches(text, _DOTTED).any())
            self.numbers, self.others = self.numbers + numeric, self.others + int(filled.sum()) - numeric
            return None
        values, units = parsed
        self._units = {unit.name: unit for unit in units} | self._units
        absent = np.isnan(values).reshape(len(column), -1)
        numeric = ~absent.all(axis=1)
        self.numbers += int(numeric.sum())
        self.numbers_in_train += int((~absent.any(axis=1) & train).sum())
        if absent.any():
            self.gaps = self.gaps or column.where(int(absent.any(axis=1).argmax()))
            if text is not None and (filled & ~numeric).any():
                words = text.filter(filled & ~numeric)
                self.others += int((~matches(words, GAP)).sum())
                if len(self.words) <= WORDS:
                    self.words |= dict.fromkeys(
                        pc.utf8_trim_whitespace(words).unique()[: WORDS + 1].to_pylist()
                    )
        if (known := values[~np.isnan(values)]).size:
            self.shapes.add(values.shape[1:])
            self.low, self.high = min(self.low, float(known.min())), max(self.high, float(known.max()))
            is_usual = _SENTINELS.take(np.searchsorted(_SENTINELS, known), mode="clip") != known
            self.sentinels.update(known[~is_usual].tolist())
            usual, (low, high) = known[is_usual].astype(np.float64), self.usual_range
            self.usual_range = float(usual.min(initial=low)), float(usual.max(initial=high))
            self.whole = self.whole and bool((known == np.floor(known)).all())
        if max(-self.low, self.high) > _FLOAT32:
            self.not_dense = self.not_dense or f"{column.path} holds a number too large for float32."
        if len(self.shapes) > 1:
            self.not_dense = self.not_dense or "its rows differ in length."
        return values


def _parsed(column: Column) -> tuple[np.ndarray, list[Unit]] | str:
    """A column's numbers and their units, or why it has none."""
    try:
        return with_units(column, lenient=True, fix="")
    except SparsefxError as error:
        return _in_one_line(error)


def _holds_images(column: Column) -> bool:
    """Whether its first cells are images, or their paths."""
    if not is_text(column.values.type):
        return False
    cells = (cell.as_buffer() for cell in column.values[:20])
    fitting = (bool(re.match(_IMAGE, cell.to_pybytes())) for cell in cells if cell)
    return next(fitting, False) and all(fitting)


def _in_one_line(error: Exception) -> str:
    return " ".join(line.strip() for line in str(error).split("\n")).strip()
