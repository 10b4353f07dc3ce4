"""How the input was read, as the manifest and the report give it."""

from collections.abc import Sequence

from .record import record

LISTED_SKIPS = 100


@record
class FileReading:
    """How one file was read, as detected or as set. A setting that its format does not have is None."""

    path: str | None
    """None for data in memory."""
    format: str
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    sheet: str | None = None
    header: int | None = None
    """The line of a table's header, or 0 where `read.columns` stands in for it."""
    rows: int
    """The number of rows, skipped ones included."""


@record
class SkippedRow:
    place: str
    cause: str


@record
class Reading:
    """How each of some files was read, and the rows that `bad_rows: skip` left out."""

    files: tuple[FileReading, ...] = ()
    skipped: int = 0
    first_skipped: tuple[SkippedRow, ...] = ()
    spaced: bool | None = None
    """Whether the spaces after a table's delimiters were dropped. An older fit does not say."""

    @classmethod
    def of(cls, parts: Sequence["Reading"]) -> "Reading":
        return cls(
            files=tuple(file for part in parts for file in part.files),
            skipped=sum(part.skipped for part in parts),
            first_skipped=tuple(row for part in parts for row in part.first_skipped)[:LISTED_SKIPS],
            spaced=any(part.spaced for part in parts),
        )

    def warning(self) -> str:
        first = self.first_skipped[0]
        count = f"skipped {self.skipped:,} bad row(s), as `read.bad_rows` asks"
        return f"{count}. The first is {first.place}: {first.cause}"
