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
    """`marks` and `measures` are by column, in the order of the rows."""

    @classmethod
    def of(cls, marks: Iterable[Marks], measures: Iterable[tuple[str, tuple[str, str]]]) -> Self:
        notations = cls(by_column := collections.defaultdict(list), measured := collections.defaultdict(list))
        for of_file in marks:
            by_column[of_file.column].append(of_file)
        for name, measure in measures:
            measured[name].append(Unit(*measure))
        return notations

    def decide(self, name: str, column_type: ColumnType, others: Sequence[Marks]) -> ColumnType:
        """A column's type for the fit to store. `others` are the marks of all columns of numbers."""
        if column_type.kind == "time":
            zones = {zone.name for zone in self.measures[name] if not zone.example}
            column_type = dataclasses.replace(
                column_type, fitted_zone=zones.pop() or None if len(zones) == 1 else None
            )
        elif column_type.kind == "number":
            if unit := common_unit([unit for unit in self.measures[name] if unit.example]):
                check_unit(unit, None)
            column_type = dataclasses.replace(column_type, unit=unit.name if unit else "")
        if column_type.kind != "number" and column_type.format not in UNITS:
            return column_type
        refuse_wrong_guess(of_column := self.marks[name])
        return with_marks(column_type, of_column, others)

    def shown_by(self, names: Iterable[str]) -> list[Marks]:
        """The first of each pair of marks that some columns have."""
        first: dict[tuple[str, str | None], Marks] = {}
        for marks in (marks for name in names for marks in self.marks[name]):
            first.setdefault((marks.decimal, marks.thousands), marks)
        return list(first.values())

    def check(self, types: Mapping[str, ColumnType]) -> None:
        """Refuses new data whose units or marks conflict. Each file may have marks of its own."""
        for name in (name for name, column_type in types.items() if column_type.kind == "number"):
            common_unit([unit for unit in self.measures[name] if unit.name and unit.example])
            by_file = collections.defaultdict(list)
            for marks in self.marks[name]:
                by_file[marks.path].append(marks)
            for spans in by_file.values():
                refuse_wrong_guess(spans)
