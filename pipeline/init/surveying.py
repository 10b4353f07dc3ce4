"""Reads the data until it knows how a run must: which rows to leave out, what is a gap, and how to split."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from sparsefx.components.columns.column import BadRow
from sparsefx.components.features.recognition import FEW_ROWS, Proposal
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import PartReader, column_names, plan_source, read_part
from sparsefx.components.sources.row_keys import RowKeys
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, collecting_warnings, warn

from .choices import choose_all, choose_split, has_rare_class
from .gap_marks import marks_of_feature, marks_of_label
from .scanning import Scanned, scan

_LONGEST_FOOTER = 10
_THIN = 1000
"""A column with fewer cells might have none in `train`, if the rows are divided in another way."""


@dataclasses.dataclass
class Survey:
    sources: Mapping[str, Source]
    names: Sequence[str]
    label: str | None
    read: dict[str, Any]
    """The config's `read`, so far."""
    keys: RowKeys | None
    """The row keys of a single source. None for several, or for too few rows to divide."""
    split_by: str | None = None
    split_reason: str = ""
    stratify: str | None = None
    marks: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    unreadable: dict[str, str] = dataclasses.field(default_factory=dict)
    """The columns that some file lacks or cannot give, each with the reason."""
    choices: dict[str, Proposal] = dataclasses.field(default_factory=dict)
    """The proposal for each column but the label."""

    def run(self) -> Scanned:
        """Most data is read once. Each finding that changes the rows has it read again."""
        while True:
            names = [name for name in self.names if name not in self.unreadable]
            with collecting_warnings() as warnings:
                try:
                    read = ReadOptions.parse(self.read)
                    scanned = scan(
                        self.sources, read, names, self.label, self.keys, self.split_by, self.stratify
                    )
                except SparsefxError as error:
                    if not self._get_past(error):
                        raise
                    continue
            chosen = choose_all(scanned.columns, self.label) | {
                n: Proposal(why) for n, why in self.unreadable.items()
            }
            self.choices = {name: chosen[name] for name in self.names if name != self.label}
            if not (self._add_marks(scanned) or self._divide(scanned)):
                for message in warnings:
                    warn(message)
                self._state_decimal(scanned)
                return scanned

    def _state_decimal(self, scanned: Scanned) -> None:
        """Sets `decimal` if only unused columns showed the mark, since a run will not read those."""
        dense = {name for name, choice in self.choices.items() if choice.kind == "dense"}
        used = [marks for marks in scanned.marks if marks.column in {*dense, self.label}]
        is_shown = any(marks.column in dense and not marks.is_borrowed for marks in used)
        if not is_shown and (needy := [marks for marks in used if marks.is_borrowed and marks.thousands]):
            self.read.setdefault("decimal", needy[0].decimal)

    def _add_marks(self, scanned: Scanned) -> bool:
        added = {}
        for name, column in scanned.columns.items():
            marks = (
                marks_of_label(column) if name == self.label else marks_of_feature(column, self.choices[name])
            )
            if new := [mark for mark in marks if mark not in self.marks.get(name, ())]:
                added[name], self.marks[name] = new, self.marks.get(name, []) + new
        if added:
            given = self.read.get("na_values") or {}
            given = given if isinstance(given, dict) else dict.fromkeys(self.names, given)
            self.read["na_values"] = given | {name: [*given.get(name, ()), *added[name]] for name in added}
        return bool(added)

    def _divide(self, scanned: Scanned) -> bool:
        """Chooses how to split. Returns whether that changes `train` enough to read the data again."""
        if not self.keys or self.split_by:
            return False
        if scanned.rows < FEW_ROWS or scanned.rows_in_train in (0, scanned.rows):
            self.keys = None
            return True
        if self.stratify:
            return False
        self.split_by, self.split_reason = choose_split(scanned.columns, self.choices, self.label)
        if self.label and not self.split_by and has_rare_class(scanned.columns[self.label]):
            self.stratify = self.label
        is_thin = any(0 < column.known < _THIN for column in scanned.columns.values())
        return bool(self.split_by or self.stratify) and is_thin

    def _get_past(self, error: SparsefxError) -> bool:
        """Changes how the data is read so as to avoid the error, and returns whether that was possible."""
        if isinstance(error, BadRow) and error.column == self.label and "bad_rows" not in self.read:
            self.read["bad_rows"] = "skip"
            return True
        if getattr(error, "read_key", None) == "footer_rows":
            return "footer_rows" not in self.read and self._find_footer()
        if self.unreadable:
            return False
        problems = {name: str(problem) for name in self.names if (problem := self._first_problem(name))}
        if len(problems) in (0, len(self.names)):
            return False
        self.unreadable = {name: problem.split("\n")[0] for name, problem in problems.items()}
        if self.label in problems:
            fix = "Name only files whose rows have the label."
            raise SparsefxValueError(f"--label: {self.unreadable[self.label]}\n  {fix}")
        return True

    def _first_problem(self, name: str) -> SparsefxError | None:
        # A footer is no column's fault.
        read = ReadOptions.parse({"footer_rows": 0} | self.read)
        try:
            for source in self.sources.values():
                next((batch for part in plan_source(source, read, [name]) for batch in read_part(part)), None)
        except SparsefxError as error:
            return error
        return None

    def _find_footer(self) -> bool:
        """`footer_rows` holds for all files, so each must end in as many rows that are no data."""
        lengths = {
            path: self._footer_of(path) for source in self.sources.values() for path in source_files(source)
        }
        longest, shortest = max(lengths, key=lengths.__getitem__), min(lengths, key=lengths.__getitem__)
        if lengths[longest] != lengths[shortest]:
            raise SparsefxValueError(
                f"{longest} ends in a total, and {shortest} does not end alike.\n"
                "  Delete the total. If it is data, pass `--read footer_rows=0`."
            )
        self.read["footer_rows"] = lengths[longest]
        return True

    def _footer_of(self, path: str) -> int:
        for rows in range(_LONGEST_FOOTER):
            read = ReadOptions.parse(self.read | {"bad_rows": "skip", "footer_rows": rows or None})
            try:
                for part in plan_source([path], read, column_names([path], read)[:1]):
                    sum(1 for _ in PartReader(part).batches())
            except SparsefxValueError as error:
                if error.read_key != "footer_rows":
                    raise
            else:
                return rows
        return 0
