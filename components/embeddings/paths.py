"""Paths of vector files, which can lead into an archive: `glove.6B.zip/glove.6B.50d.txt`."""

import re

from sparsefx.components.io import files


def file_of(path: str) -> str:
    """The real file behind a path: the archive, for a member of one."""
    for match in re.finditer(r"\.zip(?=/)", path, re.IGNORECASE):
        archive = path[: match.end()]
        if files.exists(archive) and not files.is_dir(archive):
            return archive
    return path
