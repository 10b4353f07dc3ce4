"""How all files together wrote each column: its marks, its unit and its zone. A fit stores that."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from sparsefx.components.columns.marks import Marks, refuse_wrong_guess, with_marks
from sparsefx.components.columns.times import UNITS
from sparsefx.components.columns.units import Unit, check_unit, common_unit
from sparsefx.schemas.layouts import ColumnType


@dataclasses.dataclass(frozen=True)
class Notations:
    marks: Mapping[str, list[Marks]]
    measures: Mapping[str, list[Unit]]
    """Both are by column, in the order of the rows."""

    @classmethod
    def of(cls, marks: Iterable[Marks], measures: Iterable[tuple[str, tuple[str, str]]]) -> Self:
        found = cls(by_column := collections.defaultdict(list), measured := collections.defaultdict(list))
        for one in marks:
            by_column[one.column].append(one)
        for name, measure in measures:
            measured[name].append(Unit(*measure))
        return found

    def decide(self, name: str, kind: ColumnType, others: Sequence[Marks]) -> ColumnType:
        """A column's type for the fit to store. `others` are those that all columns of numbers show."""
        if kind.kind == "time":
            zones = {zone.name for zone in self.measures[name] if not zone.example}
            kind = dataclasses.replace(kind, fitted_zone=zones.pop() or None if len(zones) == 1 else None)
        elif kind.kind == "number":
            if unit := common_unit([unit for unit in self.measures[name] if unit.example]):
                check_unit(unit, None)
            kind = dataclasses.replace(kind, unit=unit.name if unit else "")
        if kind.kind != "number" and kind.format not in UNITS:
            return kind
        refuse_wrong_guess(own := self.marks[name])
        return with_marks(kind, own, others)

    def shown_by(self, names: Iterable[str]) -> list[Marks]:
        """The first of each pair of marks that some columns have."""
        first: dict[tuple[str, str | None], Marks] = {}
        for marks in (marks for name in names for marks in self.marks[name]):
            first.setdefault((marks.decimal, marks.thousands), marks)
        return list(first.values())

    def check(self, types: Mapping[str, ColumnType]) -> None:
        """For new data, in which each file may have marks of its own."""
        for name in (name for name, kind in types.items() if kind.kind == "number"):
            common_unit([unit for unit in self.measures[name] if unit.name and unit.example])
            by_file = collections.defaultdict(list)
            for marks in self.marks[name]:
                by_file[marks.path].append(marks)
            for spans in by_file.values():
                refuse_wrong_guess(spans)
