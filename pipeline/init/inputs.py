"""Which split each file belongs to, and which files stand side by side, from their names."""

import itertools
import os
import re
from collections.abc import Sequence

from sparsefx.components.io import files
from sparsefx.components.io.paths import TABLE, Source, expand
from sparsefx.components.sources.formats import MATRIX
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import column_names

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["eval", "evaluation", "val", "valid", "validation", "dev"], "eval"),
    **dict.fromkeys(["test", "testing", "tst", "holdout"], "test"),
}


def find_sources(data: Sequence[str], read: ReadOptions) -> dict[str, Source]:
    """The source of each split, with `train` first."""
    named = [path for given in data for path in expand(files.absolute(given))]
    paths = list(dict.fromkeys(inner for path in named for inner in _split_files(path)))
    # A folder that holds all of the files, whatever its name, does not tell them apart.
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    splits = {path: _split_of(path.split("/")[shared:]) for path in paths}
    has_train = "train" in splits.values()
    if not has_train and None not in splits.values():
        return {"train": _source(paths, read)}
    groups: dict[str, list[str]] = {"train": []}
    for path, split in splits.items():
        # Beside files that say they are for training, no other may slip into it.
        other = "_".join(_words(_stem(path)))[:50] or "other"
        groups.setdefault(split or (other if has_train else "train"), []).append(path)
    if set(groups) == {"train", "test"}:
        groups["eval"] = groups.pop("test")
    return {split: _source(group, read) for split, group in groups.items()}


def _split_files(path: str) -> list[str]:
    """A folder's entries that are named for splits, if `train` is among them; else the path itself."""
    inside = files.list_dir(path) if files.is_dir(path) else []
    splits = {name: split for name in inside if name[0] != "." and (split := _split_of([name]))}
    return [files.join(path, name) for name in splits] if "train" in splits.values() else [path]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def _split_of(parts: Sequence[str]) -> str | None:
    words = (word for part in reversed(parts) for word in reversed(_words(part)))
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)


def _source(paths: list[str], read: ReadOptions) -> Source:
    """A list, or a mapping where bare arrays such as X.npz and y.npy are different columns."""
    columns: dict[str, list[str]] = {}
    for path in paths:
        bare = len(paths) > 1 and column_names([path], read) == [MATRIX]
        words = [w for w in re.findall(r"[A-Za-z]+", _stem(path)) if w.lower() not in (*_SPLIT_WORDS, "of")]
        columns.setdefault("_".join(words) or MATRIX if bare else TABLE, []).append(path)
    return columns if len(columns) > 1 else paths
