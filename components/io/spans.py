"""A part of one file that a worker reads on its own."""

import dataclasses

SPAN_BYTES = 32 << 20
"""About how many bytes of a file one worker takes."""


@dataclasses.dataclass(frozen=True)
class Span:
    start: int
    stop: int
    """`start` and `stop` count bytes in a text, and row groups in a Parquet file."""
    before: int
    """How many lines or rows come before the span."""
    is_last: bool
    quoted: bool = False
    """Whether a table's first rows show that its quotes are quoting."""
