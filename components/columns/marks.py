"""Which of point and comma is a column's decimal mark, and what separates its thousands.

Only a cell such as `2.500` can be read in two ways. The first of these that knows decides it: `read`, the
column's other cells in that file, the file's other columns of numbers, the fit, and the file's format.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.io import buffers
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.record import record

from .alignment import Stack
from .column import Batch, Column
from .numerals import SEPARATORS, grouped, matches
from .times import UNITS
from .units import split_amounts

_OTHER = {".": ",", ",": "."}
_NUMBER = ColumnType(kind="number")
_AMOUNT = r"^\D{0,8}[\d.,'’ \x{a0}\x{202f}]*\d([eE][+-]?\d+)?\D{0,8}$"
_NUMERAL = r"^\s*[+\-−]?(?:{})(?:[eE][+-]?\d+)?\s*$"


def _fraction(mark: str) -> str:
    """The pattern of a number in which `mark` cannot separate thousands."""
    return _NUMERAL.format(
        rf"\d*[{mark}](\d\d?|\d{{4,}})|(0\d*|\d{{4,}})?[{mark}]\d+|\d+[{mark}]\d+[eE][+-]?\d+"
    )


def _separated(mark: str, thousands: str) -> str:
    """The pattern of a number that shows both marks. Four groups between points may be an address."""
    twice = {".,": r"|[1-9]\d{0,2}(,\d{2,3})+,\d{3}", ",.": r"|[1-9]\d{0,2}\.\d{3}\.\d{3}"}.get(
        mark + thousands, ""
    )
    return _NUMERAL.format(rf"{grouped(SEPARATORS[thousands])}[{mark}]\d+{twice}")


class _Shown(NamedTuple):
    """The marks that a column's own cells show."""

    decimal: str | None = None
    thousands: str | None = None
    doubtful: str = ""
    """The marks of the cells that can be read in two ways."""


def _shown(columns: Mapping[str, pa.Array]) -> dict[str, _Shown]:
    """As `_shown_by_all`, but faster: it reads past a column's first cells only if they leave a doubt."""
    data = {name: buffers.contents(cells)[0].tobytes() for name, cells in columns.items()}
    heads = {name: columns[name][:64] for name in data if b"," in data[name] or b"." in data[name]}
    plain = Stack({name: heads[name] for name in heads if b"," not in data[name] and b" " not in data[name]})
    pointed = plain.having(matches(plain.cells, _fraction(".")))
    first = _shown_by_all({name: heads[name] for name in heads if name not in pointed})

    def may_add(name: str, seen: _Shown) -> bool:
        """Whether later cells may show more. Once the decimal mark is known, only a separator is left."""
        return not seen.decimal or (
            not seen.thousands and any(x.encode() in data[name] for x in (_OTHER[seen.decimal], " "))
        )

    rest = {name: columns[name] for name in first if len(columns[name]) > 64 and may_add(name, first[name])}
    return dict.fromkeys(pointed, _Shown(".")) | first | _shown_by_all(rest)


def _shown_by_all(columns: Mapping[str, pa.Array]) -> dict[str, _Shown]:
    """The marks that each column's cells show. Where they conflict one wins, and parsing refuses the rest."""
    stack, shown = Stack(columns), dict.fromkeys(columns, _Shown())
    if not columns or not (is_amount := matches(stack.cells, _AMOUNT)).any():
        return shown
    coded = stack.cells.filter(is_amount).dictionary_encode()
    cells, places, rows = coded.dictionary, coded.indices.to_numpy(), np.flatnonzero(is_amount)

    def having(pattern: str) -> set[str]:
        return stack.having(rows[matches(cells, pattern)[places]])

    # Nobody writes dollars with three digits after a decimal comma.
    money = having(r"^\W*[$£¥₹]\W*\d+,\d{3}\W*$")
    has_unit = ~matches(cells, r"^[\d\s.,'’+\-−eE]*$")
    cells = pc.replace_with_mask(cells, has_unit, split_amounts(cells.filter(has_unit))[0])
    doubtful = {mark: having(rf"^\s*[+\-−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$") for mark in _OTHER}
    pairs = (pair for pair in itertools.product(_OTHER, SEPARATORS) if pair[0] != pair[1])
    signs: list[tuple[str, str | None, set[str]]] = [(*pair, having(_separated(*pair))) for pair in pairs]
    signs += [*((mark, None, having(_fraction(mark))) for mark in _OTHER), (".", None, money)]
    for name in columns:
        decimal, thousands = next((sign[:2] for sign in signs if name in sign[2]), (None, None))
        shown[name] = _Shown(decimal, thousands, "".join(mark for mark in _OTHER if name in doubtful[mark]))
    return shown


def usual_mark(cells: Iterable[str], delimiter: str) -> str:
    """The decimal mark that a table's first cells, or else its delimiter, suggest. It is only a fallback."""
    sample = pa.array(cells, pa.large_string())
    shown = [mark for mark in _OTHER if matches(sample, _fraction(mark)).any()]
    return shown[0] if len(shown) == 1 else "," if delimiter == ";" else "."


@record
class Marks:
    """The decimal mark and the thousands separator of one column in one file."""

    path: str
    column: str
    decimal: str
    thousands: str | None
    is_guess: bool
    """Whether the file did not show the decimal mark, so that a doubtful cell was read by a guess."""
    is_borrowed: bool
    """Whether only other columns showed the decimal mark."""


@dataclasses.dataclass
class FileMarks:
    """Gives the batches of one file their marks. A mark that has decided a cell stays for the whole file."""

    decimal: str | None
    thousands: str | None
    """The decimal mark and the thousands separator that `read` states."""
    types: Mapping[str, ColumnType]
    """The columns' types, with the marks of the fit if there is one. If empty, any may hold numbers."""
    has_typed_numbers: bool
    """Whether the format has numbers that reach us spelled with a point, whatever the fit's cells had."""
    found: dict[str, Marks] = dataclasses.field(default_factory=dict)

    def settle(self, batch: Batch) -> Batch:
        """The batch with each column's marks decided. It comes with the reader's `usual_mark` on each."""
        dates = {
            name
            for name, column_type in self.types.items()
            if column_type.kind == "time" and column_type.format not in UNITS
        }
        texts = {
            n: c.values for n, c in batch.items() if n not in dates and c.values.type == pa.large_string()
        }
        spelled = {name: cells for name, cells in texts.items() if self._may_be_spelled(batch[name])}
        shown = dict.fromkeys(texts, _Shown()) | _shown_by_all(spelled)
        shown |= _shown({name: cells for name, cells in texts.items() if name not in spelled})
        mark_of = {name: seen.decimal for name, seen in shown.items() if seen.decimal}
        mark_of |= {name: marks.decimal for name, marks in self.found.items() if not marks.is_guess}
        types = self.types or dict.fromkeys(batch, _NUMBER)
        numbers = {name: column_type for name, column_type in types.items() if column_type.kind == "number"}
        of_numbers = _only({mark_of[name] for name in mark_of.keys() & numbers})
        changed = _only(
            {mark_of[name] for name in mark_of.keys() & numbers if mark_of[name] != numbers[name].decimal}
        )
        settled = {}
        for name, seen in shown.items():
            # Beside columns of numbers with points, a label such as `1,2` is more likely a list.
            decimal = mark_of.get(name) or changed if name in numbers else of_numbers or mark_of.get(name)
            marks = self._marks(batch[name], seen, self.decimal or decimal)
            if seen.decimal or seen.doubtful:
                self.found[name] = marks
            if (marks.decimal, marks.thousands) != (batch[name].decimal, batch[name].thousands):
                settled[name] = dataclasses.replace(
                    batch[name], decimal=marks.decimal, thousands=marks.thousands
                )
        return batch | settled

    def _may_be_spelled(self, column: Column) -> bool:
        return self.has_typed_numbers and column.untyped

    def _marks(self, column: Column, seen: _Shown, decimal: str | None) -> Marks:
        before, fitted = self.found.get(column.name), self.types.get(column.name, _NUMBER)
        if before and decimal != before.decimal:
            return before
        mark = decimal or fitted.decimal or column.decimal
        candidates = (
            self.thousands,
            before.thousands if before else None,
            seen.thousands if seen.decimal == mark else None,
            _OTHER[mark] if decimal and _OTHER[mark] in seen.doubtful else None,
            fitted.thousands if mark == fitted.decimal else None,
        )
        thousands = next(filter(None, candidates), None)
        if thousands == "." and "." in seen.doubtful and self._may_be_spelled(column) and not self.decimal:
            thousands = None  # Its 2.125 may be a typed fraction, so it is refused.
        return Marks(
            path=column.path,
            column=column.name,
            decimal=mark,
            thousands=thousands,
            is_guess=not decimal,
            is_borrowed=bool(decimal) and not seen.decimal and (not before or before.is_borrowed),
        )


def _only(values: set[str]) -> str | None:
    return next(iter(values)) if len(values) == 1 else None


def with_marks(
    column_type: ColumnType, of_column: Sequence[Marks], others: Sequence[Marks] = ()
) -> ColumnType:
    """The type with the marks of the first `of_column`, or else those `others` share."""
    if not (files := of_column or (others if _only({marks.decimal for marks in others}) else ())):
        return column_type
    decimal = files[0].decimal
    thousands = (marks.thousands for marks in files if marks.thousands and marks.decimal == decimal)
    return dataclasses.replace(column_type, decimal=decimal, thousands=next(thousands, None))


def refuse_wrong_guess(files: Sequence[Marks]) -> None:
    """Refuses a column whose decimal mark was guessed in one file or span, where another shows the other."""
    shown = {marks.decimal: marks.path for marks in files if not marks.is_guess}
    for guess in (marks for marks in files if marks.is_guess and _OTHER[marks.decimal] in shown):
        other = _OTHER[guess.decimal]
        raise SparsefxValueError(
            f"{guess.path}: column {quote(guess.column)} holds such numbers as 2.500 or 2,500, and no cell "
            f'near them shows its decimal mark. In {shown[other]} that is "{other}".\n'
            "  Set `read.decimal`, or save all files one way."
        ).with_read_key("decimal")
