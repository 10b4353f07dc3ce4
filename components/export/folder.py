"""Putting an exported model in its place, once it is whole."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator

from sparsefx.components.io import files
from sparsefx.components.records.folder import writing_to
from sparsefx.schemas.errors import SparsefxValueError

from .description import DESCRIPTION, EXTRA

_GRAPH = "saved_model.pb"
_PARTS = {_GRAPH, "fingerprint.pb", "variables", "assets", EXTRA}


@contextlib.contextmanager
def replacing_model(path: str) -> Iterator[str]:
    """A new local folder, which takes the place of `path` if the block ends without an error."""
    _check_ours(path)
    with tempfile.TemporaryDirectory() as scratch:
        yield (staged := os.path.join(scratch, "model"))
        _check_ours(path)
        with writing_to(path):
            if files.is_url(path) or os.path.ismount(path) or files.is_same(path, os.getcwd()):
                _refill(staged, path)
            else:
                _exchange(staged, os.path.realpath(path))


def _check_ours(path: str) -> None:
    if not files.exists(path):
        return
    if files.is_dir(path):
        names = set(files.list_dir(path)) - {".DS_Store"}
        if not names or (names <= _PARTS and files.exists(files.join(path, DESCRIPTION))):
            return
    raise SparsefxValueError(
        f"{path} holds something else than an exported model.\n  Name a new or empty folder."
    )


def _exchange(staged: str, path: str) -> None:
    parent, name = os.path.split(path)
    new, old = (os.path.join(parent, f".{name}.{uuid.uuid4().hex}.{end}") for end in ("partial", "old"))
    try:
        files.link_tree(staged, new)
        if os.path.exists(path):
            os.rename(path, old)
        os.rename(new, path)
    finally:
        if os.path.exists(old) and not os.path.exists(path):
            os.rename(old, path)
        files.remove(new)
        files.remove(old)


def _refill(staged: str, path: str) -> None:
    """For a folder that cannot be renamed. It has no graph meanwhile, so that nothing loads half a model."""
    names = sorted(files.walk(staged), key=lambda name: (name != DESCRIPTION, name == _GRAPH))
    for name in sorted(_PARTS, key=lambda name: (name != _GRAPH, name == EXTRA)):
        files.remove(files.join(path, name))
    for name in names:
        files.link(files.join(staged, name), files.join(path, name))
