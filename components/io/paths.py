"""The files of a source."""

import glob
import os
import re

from sparsefx.schemas.errors import SparsefxValueError, printable, suggest

from . import files

Source = list[str] | dict[str, list[str]]
"""Absolute paths; or column names with the files that hold them, whose rows match by position."""

TABLE = "table"
"""The key, in a mapping, of the files that bring all of their columns."""


def expand(pattern: str) -> list[str]:
    """The path itself if it exists, else the sorted matches of it as a glob."""
    if files.exists(pattern):
        return [pattern]
    # A folder such as "data [2024]" is meant as it is written, even where a glob follows it.
    folder = os.path.dirname(pattern)
    while not files.is_url(pattern) and folder != os.path.dirname(folder) and not files.exists(folder):
        folder = os.path.dirname(folder)
    literal = "" if files.is_url(pattern) else folder
    if matches := files.glob(glob.escape(literal) + pattern[len(literal) :]):
        return matches
    rest = pattern[len(folder) :].lstrip("/")
    near = files.list_dir(folder) if folder and files.is_dir(folder) else []
    hint = suggest(rest.partition("/")[0], near) if near and folder != "/" else "Check the path."
    problem = "matches no file" if re.search(r"[*?[]", rest) else "does not exist"
    raise SparsefxValueError(f"{printable(pattern)} {problem}.\n  {hint}")


def visible_files(folder: str) -> list[str]:
    """The files under a folder, by their paths from it, without what file managers and Spark leave there."""
    litter = re.compile(r"(^|/)(\.|(Thumbs\.db|desktop\.ini|_SUCCESS|_(common_)?metadata)$|__MACOSX/)")
    return [name for name in files.walk(folder) if not litter.search(name)]


def source_files(source: Source) -> list[str]:
    """Every file whose content matters, with folders walked."""
    paths = [path for group in source.values() for path in group] if isinstance(source, dict) else source
    found = []
    for path in paths:
        found += [files.join(path, name) for name in visible_files(path)] if files.is_dir(path) else [path]
    return found
