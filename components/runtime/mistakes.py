"""Brings a `SparsefxError` back from a worker in another process.

A remote runner gives the driver only the text of a traceback. So the worker writes the error's class and
message into a file, from which the driver raises it again. `Runner.each` does that for its work. Any other
transform that may raise such an error wraps its function in `noted`.
"""

import contextlib
import contextvars
import functools
import sys
import uuid
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

from sparsefx.components.io import files
from sparsefx.components.io.stores import StoreError
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FOLDER: contextvars.ContextVar[str | None] = contextvars.ContextVar("mistakes", default=None)
"""Where the workers of the pipeline that is being built write. It is None unless they are remote."""


@contextlib.contextmanager
def noting(folder: str | None) -> Iterator[None]:
    """On a worker, writes down a `SparsefxError` that passes. `folder` is what `FOLDER` was on the driver."""
    try:
        yield
    except SparsefxError as error:
        if folder:
            note = [
                type(error).__module__,
                type(error).__name__,
                str(error),
                getattr(error, "read_key", None),
            ]
            # A failure to write the note must not hide the error from the runner's own report.
            with contextlib.suppress(OSError, StoreError):
                files.write_json(files.join(folder, f"{uuid.uuid4().hex}.json"), note)
        raise


def noted(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Wraps each call of a function in `noting`. The function must not be a generator."""
    folder = FOLDER.get()

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with noting(folder):
            return function(*args, **kwargs)

    return call if folder else function


def read_noted(folder: str) -> SparsefxError | None:
    """One of the errors that workers wrote down, if there is any."""
    for path in files.glob(folder, "*.json"):
        module, name, message, read_key = files.read_json(path)
        error_type = getattr(sys.modules.get(module), name, None)
        is_known = isinstance(error_type, type) and issubclass(error_type, SparsefxError)
        error = error_type(message) if error_type and is_known else SparsefxError(message)
        return error.with_read_key(read_key) if isinstance(error, SparsefxValueError) else error
    return None
