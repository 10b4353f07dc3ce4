"""A part of one file that a worker reads on its own."""

import dataclasses

SPAN_BYTES = 32 << 20
"""About what one worker takes of a file."""


@dataclasses.dataclass(frozen=True)
class Span:
    start: int
    stop: int
    """In bytes of a text, and in row groups of a Parquet file."""
    before: int
    """The lines or rows before it."""
    is_last: bool
    quoted: bool = False
    """Whether a table's first rows show that its quotes are quoting."""
