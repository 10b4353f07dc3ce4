"""Tables and sentences, for a terminal."""

from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from sparsefx.schemas.errors import printable

from .tables import Table


def as_text(parts: Iterable[Table | str]) -> str:
    console = Console(highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    with console.capture() as captured:
        for part in parts:
            console.print(_text(part) if isinstance(part, str) else _table(part))
            console.line()
    return "\n".join(line.rstrip() for line in captured.get().rstrip().split("\n"))


def _text(text: str) -> Text:
    """A string that rich prints as it is, without reading markup and emoji codes in it."""
    return Text(printable(text))


def _table(given: Table) -> rich.table.Table:
    table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, head in enumerate(given.head):
        table.add_column(_text(head), justify="right" if given.numbers and i else "left", overflow="fold")
    for row in given.rows:
        table.add_row(*map(_text, row))
    return table
