"""A user's `file.py:function`: the files that it imports, found without running it."""

import ast
import contextlib
import functools
import importlib.machinery
import os
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable, Iterator

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, printable, quote, suggest

from . import private_apis

IMPORTING = threading.RLock()
"""Held while a user's function is loaded, which changes `sys.path` and `sys.modules` for all threads."""

_DYNAMIC = {"import_module", "__import__", "importlib", "addsitedir", "sys.path", "sys.modules", "exec"}


def local_files(path: str) -> list[str]:
    """`path`, and every file outside the installed packages that its import statements lead to."""
    if not files.exists(path):
        raise SparsefxValueError(f"preprocessing_fn: there is no file {path}.\n  Check the path.")
    reached, waiting = {path}, [path]
    with IMPORTING:
        roots = [os.path.dirname(path), *(os.path.abspath(entry) for entry in sys.path)]
    while waiting:
        for name, search in _imports(waiting.pop(), roots, strict=len(reached) == 1):
            for origin in _origins(name, search):
                if origin not in reached:
                    reached.add(origin)
                    waiting.append(origin)
    return sorted(reached)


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
        if spec is None or (spec.origin and not is_local_file(spec.origin)):
            return
        if spec.origin:
            yield spec.origin
        search = list(spec.submodule_search_locations or ())


def is_local_file(path: str) -> bool:
    return path.endswith(".py") and not path.startswith(_installed())


@functools.cache
def _installed() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return tuple(os.path.join(folder, "") for folder in folders)


def imports_dynamically(paths: Iterable[str]) -> bool:
    """Whether these files may import more than their import statements show."""
    return bool(_names(_nodes(paths)) & _DYNAMIC)


def words_in(paths: Iterable[str]) -> set[str]:
    """The identifiers and the strings in these files."""
    nodes = _nodes(paths)
    words = _names(nodes) | {node.value for node in nodes if isinstance(node, ast.Constant)}
    return {word for word in words if isinstance(word, str)}


def _nodes(paths: Iterable[str]) -> list[ast.AST]:
    nodes: list[ast.AST] = []
    for path in paths:
        with contextlib.suppress(SyntaxError, ValueError):
            nodes += ast.walk(ast.parse(files.read_bytes(path)))
    return nodes


def _names(nodes: list[ast.AST]) -> set[str | None]:
    """The identifiers in the nodes, and each attribute of `sys` as `sys.name`, whatever its alias."""
    aliases = {node.asname or "sys" for node in nodes if isinstance(node, ast.alias) and node.name == "sys"}
    names = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name", "module")}
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in aliases:
            names.add(f"sys.{node.attr}")
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def explain(error: Exception) -> SparsefxError:
    """An error in a user's code as one short message, with the last line of theirs that it passed."""
    passed = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    frames = [*(private_apis.frames_before_autograph(error) or passed)]
    if isinstance(error, SyntaxError):
        frames.append((str(error.filename), error.lineno))
    ours = os.path.dirname(__file__)
    theirs = [(file, line) for file, line in frames if is_local_file(file) and os.path.dirname(file) != ours]
    where = "{}, line {}".format(*theirs[-1]) if theirs else "preprocessing_fn"
    message = printable(str(error).strip().split("\n")[0][:300])
    return SparsefxValueError(
        f"{where}: {type(error).__name__}: {message}\n  Mend the function. `--debug` shows the traceback."
    )
