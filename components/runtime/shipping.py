"""Takes a user's function to a worker in another process, with the sources of its local modules.

cloudpickle's `register_pickle_by_value` does not serve: an import inside the function still looks for the
module on the worker. Beam's staging leaves it to a container's start to install the files.
"""

import contextlib
import dataclasses
import hashlib
import importlib.util
import linecache
import os
import pickle
import pickletools
import sys
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, quote

from . import mistakes, private_apis
from .user_code import explain, is_local_file, local_files, words_in
from .user_imports import SourceLoader, importing_apart, local_modules, top_name


class Source(NamedTuple):
    path: str
    """Where the file is on the driver."""
    text: bytes


class Portable:
    """A function that Beam can pickle while it is loaded. In this process it comes back as itself."""

    def __init__(self, function: Callable[..., Any], leaves_process: bool) -> None:
        self._function, self._leaves_process = function, leaves_process
        self._token = uuid.uuid4().hex
        self._callers = {
            name for name in local_modules() if not isinstance(sys.modules[name].__loader__, SourceLoader)
        }
        _at_home[self._token] = self

    def opened(self) -> contextlib.AbstractContextManager[Callable[..., Any]]:
        """The function, for as long as its modules can be imported."""
        return contextlib.nullcontext(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._leaves_process:
            return _arrive, (self._token, b"", {}, [], {}, None)
        pickled, modules = private_apis.pickled_by_beam(self._function), local_modules()
        # tf.Transform traces the function before Beam pickles it, so what it imports lazily is here by now.
        named = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
        used = {file for name, file in modules.items() if name in named or name not in self._callers}
        used |= {path for file in used if os.path.exists(file) for path in local_files(file)}
        tops = {top_name(name) for name, file in modules.items() if file in used}
        sources = {name: _read(file) for name, file in modules.items() if top_name(name) in tops}
        # AutoGraph reads the source of a function, also of one that is pickled whole.
        whole = [_read(word) for word in named if os.path.isabs(word) and is_local_file(word)]
        words = named | words_in(filter(os.path.exists, used))
        # A lone `_` is more likely a separator than the shell's variable.
        variables = [word for word in words if len(word) > 1 and word.isidentifier()]
        environment = _digests(variables) if words & {"environ", "getenv"} else {}
        return _arrive, (self._token, pickled, sources, whole, environment, mistakes.FOLDER.get())


def _digests(variables: Iterable[str]) -> dict[str, str]:
    """A digest of each environment variable, set or not. Only digests travel, since values may be secrets."""
    return {name: hashlib.sha256(ascii(os.environ.get(name)).encode()).hexdigest() for name in variables}


def _read(path: str) -> Source:
    return Source(path, files.read_bytes(path) if os.path.exists(path) else b"")


_at_home: weakref.WeakValueDictionary[str, Portable] = weakref.WeakValueDictionary()


def _arrive(token: str, *parts: Any) -> Any:
    return _at_home.get(token) or _Arrived(*parts)


@dataclasses.dataclass(eq=False)
class _Arrived:
    """A `Portable` on a worker. Its modules exist only during a call, so no other job can meet them."""

    pickled: bytes
    sources: dict[str, Source]
    whole: list[Source]
    """The files of the functions that are pickled whole."""
    environment: dict[str, str]
    notes: str | None
    """The folder in which the driver looks for this worker's errors."""

    @contextlib.contextmanager
    def opened(self) -> Iterator[Callable[..., Any]]:
        with mistakes.noting(self.notes), importing_apart(self.sources, self):
            self._check_environment()
            for path, text in [*self.sources.values(), *self.whole]:
                lines = importlib.util.decode_source(text).splitlines(keepends=True)
                linecache.cache[path] = (len(text), None, lines, path)
            try:
                yield pickle.loads(self.pickled)
            except SparsefxError:
                raise
            except Exception as error:
                raise explain(error) from error

    def _check_environment(self) -> None:
        if differing := _digests(self.environment).items() - self.environment.items():
            raise SparsefxValueError(
                f"preprocessing_fn: its code names the environment variable {quote(min(differing)[0])}, "
                "which has another value on the workers.\n  Set the same there, or read it at the top of the "
                "function's file, from where its value goes along."
            )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if (source := self.sources.get(name)) is None:
            return None
        return importlib.util.spec_from_file_location(name, source.path, loader=_Loader(name, source))


class _Loader(SourceLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self._text = source.text

    def get_data(self, path: str) -> bytes:
        return self._text if path == self.path else super().get_data(path)
