"""Errors and warnings about things that a user can mend."""

import contextlib
import contextvars
import difflib
import warnings
from collections.abc import Iterable, Iterator
from typing import Self


class SparsefxError(Exception):
    """A mistake in a call, a config or data. The message says where, what, and how to mend it.

    Examples:
        >>> try:
        ...     load_specs("out", stage="cooked")
        ... except SparsefxError as error:
        ...     print(isinstance(error, ValueError))
        True
    """


class SparsefxValueError(SparsefxError, ValueError):
    """A `SparsefxError` where Python habit expects a ValueError."""

    read_key: str | None = None
    """The key of `read` that the message advises, so that `apply` and `predict` can say where to give it."""

    def with_read_key(self, key: str | None) -> Self:
        self.read_key = key
        return self


class SparsefxTypeError(SparsefxError, TypeError):
    """A `SparsefxError` where Python habit expects a TypeError."""


class SparsefxWarning(UserWarning):
    """Warns of something that gave a result, but perhaps not the one that you meant.

    Examples:
        >>> import warnings
        >>> from sparsefx.components import Vectorizer
        >>> with warnings.catch_warnings(record=True, action="always", category=SparsefxWarning) as caught:
        ...     _ = Vectorizer(analyzer=str.split).fit(["fig kiwi"])
        >>> print(caught[0].message)
        Vectorizer: `analyzer` is a Python function, so texts take the slower exact path.
    """


_collected: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("warnings", default=None)


def warn(message: str, stacklevel: int = 1) -> None:
    """Adds to the warnings that a step is collecting, or else issues a `SparsefxWarning`."""
    if (collected := _collected.get()) is None:
        warnings.warn(message, SparsefxWarning, stacklevel=stacklevel + 1)
    elif message not in collected:
        collected.append(message)


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Collects the distinct messages that this thread gives to `warn` inside the block."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def quote(value: object, limit: int = 60) -> str:
    """A user's value as a message shows it: quoted, cut short, and with no control characters."""
    text = str(value)
    if len(text) > limit:
        text = text[:limit] + "…"
    return f'"{printable(text)}"'


def printable(text: str) -> str:
    """`text` with escapes in place of the characters that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def suggest(word: object, known: Iterable[object]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else the list of them."""
    names = [str(name) for name in known]
    if nearest := difflib.get_close_matches(str(word), names, n=1):
        return f"Did you mean {quote(nearest[0])}?"
    shown = ", ".join(quote(name, 30) for name in names[:20]) + (", …" if len(names) > 20 else "")
    return f"Choose from: {shown}."
