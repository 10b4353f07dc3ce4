"""The names that features and splits can have, which are also those of files."""

import re
from typing import Any

from sparsefx.schemas.errors import SparsefxValueError, quote


def check_name(name: Any, what: str = "feature") -> str:
    if not isinstance(name, str):
        raise ValueError(f"the name {quote(name)[1:-1]} is not a string. Put it in quotes.")
    if not name.isprintable() or re.search(r"[/$\\]|^\.*$", name) or len(name.encode()) > 150:
        raise ValueError(
            f"{quote(name)} cannot name a {what}: a name is short and holds no /, \\ or $. "
            "Give a feature another name, and set its `column`."
        )
    return name


def check_split_name(name: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
        raise SparsefxValueError(f"{quote(name)} cannot name a split. Use letters, digits, - and _.")


def plain_name(header: str) -> str:
    """A header as a name that suits a file, a Keras layer and a Python argument."""
    return re.sub(r"\W+", "_", header)[:32].strip("_") or "column"


def free_name(stem: str, taken: set[str]) -> str:
    """`stem`, with a number where `taken` has it already. It is added to `taken`."""
    name, number = stem, 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name.casefold())
    return name
