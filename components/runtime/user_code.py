"""A user's `file.py:function`: the local files that it depends on, and the function as they stand now."""

import ast
import contextlib
import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import site
import sys
import sysconfig
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, printable, quote, suggest

from . import private_apis


def local_files(path: str) -> list[str]:
    """`path`, and every file outside the installed packages that its import statements lead to."""
    if not files.exists(path):
        raise SparsefxValueError(f"preprocessing_fn: there is no file {path}.\n  Check the path.")
    found, waiting = {path}, [path]
    roots = [os.path.dirname(path), *(os.path.abspath(entry) for entry in sys.path)]
    while waiting:
        for name, search in _imports(waiting.pop(), roots, strict=len(found) == 1):
            for origin in _origins(name, search):
                if origin not in found:
                    found.add(origin)
                    waiting.append(origin)
    return sorted(found)


def check_defined(function: str) -> None:
    """Refuses, without running the file, a function that nothing in it can define."""
    path, _, name = function.rpartition(":")
    nodes = list(ast.walk(ast.parse(files.read_bytes(path))))
    named = {getattr(node, field, None) for node in nodes for field in ("name", "asname", "id")}
    if not named & {name, "*"}:
        known = [node.name for node in nodes if isinstance(node, ast.FunctionDef)]
        raise SparsefxValueError(f"{path} has no function {quote(name)}. {suggest(name, known)}")


def _imports(path: str, roots: list[str], strict: bool) -> Iterator[tuple[str, list[str]]]:
    try:
        tree = ast.parse(files.read_bytes(path), path)
    except (SyntaxError, ValueError) as error:
        if strict:
            raise explain(error) from error
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, roots) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            search = [os.path.normpath(os.path.join(path, *[".."] * node.level))] if node.level else roots
            yield from ((".".join(filter(None, [node.module, alias.name])), search) for alias in node.names)


def _origins(name: str, search: list[str]) -> Iterator[str]:
    """The local files of a dotted name and of the packages above it, found without running any."""
    for part in name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, search) if part != "sparsefx" else None
        if spec is None or (spec.origin and not _is_local(spec.origin)):
            return
        if spec.origin:
            yield spec.origin
        search = list(spec.submodule_search_locations or ())


def _is_local(path: str) -> bool:
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return path.endswith(".py") and not path.startswith(tuple(os.path.join(p, "") for p in installed))


def _modules_by_file() -> dict[str, str]:
    paths = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    return {
        name: os.path.abspath(path)
        for name, path in paths.items()
        if isinstance(path, str)
        and _is_local(path)
        and name.partition(".")[0] not in ("__main__", "sparsefx")
    }


@contextlib.contextmanager
def loaded(function: Any) -> Iterator[tuple[Callable[..., Any] | None, list[str]]]:
    """The function, and a list that on leaving holds the local files which it came to import.

    Modules that a notebook has imported are set aside meanwhile, since their files may have changed.
    """
    imported: list[str] = []
    if not isinstance(function, str):
        yield function, imported
        return
    path, _, name = function.rpartition(":")
    importlib.invalidate_caches()
    linecache.clearcache()
    folder, sources = os.path.dirname(path), local_files(path)
    stale = [
        m for m, file in _modules_by_file().items() if file in sources or os.path.dirname(file) == folder
    ]
    set_aside = {module: sys.modules.pop(module) for module in stale}
    before, wrote_bytecode, sys.dont_write_bytecode = _modules_by_file(), sys.dont_write_bytecode, True
    for source in sources:
        # Bytecode passes for current after an edit that keeps the size, within the same second.
        with contextlib.suppress(OSError):
            os.remove(importlib.util.cache_from_source(source))
    sys.path.insert(0, folder)
    try:
        yield _function_in(path, name), imported
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = wrote_bytecode
        for module, file in _modules_by_file().items():
            if module not in before:
                imported.append(file)
                del sys.modules[module]
        sys.modules.update(set_aside)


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


def explain(error: Exception) -> SparsefxError:
    """An error in a user's code as one short message, with the last line of theirs that it passed."""
    passed = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    frames = [*(private_apis.frames_before_autograph(error) or passed)]
    if isinstance(error, SyntaxError):
        frames.append((str(error.filename), error.lineno))
    theirs = [(file, line) for file, line in frames if _is_local(file) and file != __file__]
    where = "{}, line {}".format(*theirs[-1]) if theirs else "preprocessing_fn"
    message = printable(str(error).strip().split("\n")[0][:300])
    return SparsefxValueError(
        f"{where}: {type(error).__name__}: {message}\n  Mend the function. `--debug` shows the traceback."
    )
