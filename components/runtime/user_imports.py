"""Loads a user's function with its local modules as they stand now, and leaves the caller's as they were."""

import contextlib
import importlib
import importlib.machinery
import linecache
import os
import sys
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, quote

from .user_code import IMPORTING, explain, imports_dynamically, is_local_file, local_files


def local_modules() -> dict[str, str]:
    """The file of each imported module that is not installed. A namespace package gets a made-up path."""
    paths = {}
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if (path := attributes.get("__file__")) is None and "__path__" in attributes:
            with contextlib.suppress(KeyError, TypeError, StopIteration):
                path = os.path.join(next(iter(attributes["__path__"])), "__init__.py")
        if isinstance(path, str) and is_local_file(path) and top_name(name) not in ("__main__", "sparsefx"):
            paths[name] = os.path.abspath(path)
    return paths


def top_name(module: str) -> str:
    return module.partition(".")[0]


@contextlib.contextmanager
def importing_apart(set_aside: Collection[str], finder: Any) -> Iterator[None]:
    """Inside the block, `finder` finds modules and those `set_aside` are imported anew. It is all undone."""
    with IMPORTING:
        theirs = {name: sys.modules.pop(name) for name in set_aside if name in sys.modules}
        before, path, entries = local_modules(), sys.path, list(sys.path)
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), finder)
        # A module that is loaded by its path has no `SourceLoader`, and would leave bytecode behind.
        wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = wrote_none
            for name in local_modules().keys() - before.keys():
                sys.modules.pop(name, None)
            sys.modules.update(theirs)
            sys.meta_path.remove(finder)
            # An installed library stays imported, and needs what it has added of its own.
            libraries = [e for e in sys.path if e not in entries and not is_local_file(f"{e}/__init__.py")]
            sys.path, path[:] = path, entries + libraries


class SourceLoader(importlib.machinery.SourceFileLoader):
    """Ignores bytecode, which would pass for current after an edit that keeps the size within one second."""

    def get_code(self, fullname: str) -> types.CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _SourceFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or not is_local_file(spec.origin or "") or top_name(name) == "sparsefx":
            return None
        spec.loader = SourceLoader(name, str(spec.origin))
        return spec


@contextlib.contextmanager
def loaded(function: Any) -> Iterator[Callable[..., Any] | None]:
    """Loads a `file.py:function` as its files stand now. A callable is given back as it is.

    Modules that a notebook has imported are set aside meanwhile, since their files may have changed.
    One thread at a time is inside.
    """
    with IMPORTING:
        if not isinstance(function, str):
            yield function
            return
        path, _, name = function.rpartition(":")
        importlib.invalidate_caches()
        linecache.clearcache()
        folder, sources = os.path.dirname(path), local_files(path)
        with importing_apart(_in_reach(folder, sources), _SourceFinder()):
            sys.path.insert(0, folder)
            yield _function_in(path, name)


def _in_reach(folder: str, sources: list[str]) -> list[str]:
    """The imported modules that these sources may ask for, with the rest of their packages."""
    modules = local_modules()
    if imports_dynamically(sources):
        return list(modules)
    # Another folder's module would stand in for a neighbour of the same name.
    tops = {name.removesuffix(".py") for name in files.list_dir(folder)}
    tops |= {top_name(name) for name, file in modules.items() if file in sources}
    return [name for name in modules if top_name(name) in tops]


def _function_in(path: str, name: str) -> Callable[..., Any]:
    module = types.ModuleType("sparsefx_user_code")
    module.__file__ = path
    try:
        sys.modules[module.__name__] = module
        exec(compile(files.read_bytes(path), path, "exec"), vars(module))
    except Exception as error:
        raise explain(error) from error
    finally:
        # Out of sys.modules, its functions are pickled whole, and workers need no copy of the file.
        del sys.modules[module.__name__]
    if not callable(function := getattr(module, name, None)):
        raise SparsefxValueError(
            f"{path}: {quote(name)} is not a function.\n  Name one that the file defines."
        )
    return function
