"""Walks over nests. Specs, tf.data and tables differ only in what counts as structure."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .struct import is_namedtuple

Path = tuple[Any, ...]
"""The keys that lead from a nest's root to one of its nodes."""


@dataclasses.dataclass(frozen=True)
class Walker:
    """`children` gives a node's parts by key, or None for a leaf. `rebuild` makes a node from new parts."""

    children: Callable[[Any], Mapping[Any, Any] | None]
    rebuild: Callable[[Any, dict[Any, Any]], Any]

    def leaves(self, node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
        if (children := self.children(node)) is None:
            yield path, node
        else:
            for key, child in children.items():
                yield from self.leaves(child, (*path, key))

    def map(self, function: Callable[[Path, Any], Any], node: Any, path: Path = ()) -> Any:
        """The same structure, with `function(path, leaf)` for each leaf."""
        children = self.children(node)  # AutoGraph gets here from a tf.function, and warns about `:=`.
        if children is None:
            return function(path, node)
        mapped = {key: self.map(function, child, (*path, key)) for key, child in children.items()}
        return self.rebuild(node, mapped)

    def align(
        self, node: Any, other: Any, match: Callable[[Path, Any, Any], Iterable[Any]], path: Path = ()
    ) -> list[Any]:
        """The part of `other` at each leaf of `node`. `match` gives its parts in the order of a node's."""
        if (children := self.children(node)) is None:
            return [other]
        pairs = zip(children.items(), match(path, node, other), strict=True)
        return [leaf for (key, child), part in pairs for leaf in self.align(child, part, match, (*path, key))]


def parts_of(node: Any, by_name: bool = True) -> Mapping[Any, Any] | None:
    """The parts of a mapping, list or tuple. A namedtuple's go by name, or else by position."""
    if by_name and is_namedtuple(node):
        return node._asdict()
    if isinstance(node, Mapping):
        return node
    return dict(enumerate(node)) if isinstance(node, list | tuple) else None


def as_tuple(node: tuple[Any, ...], parts: dict[Any, Any]) -> tuple[Any, ...]:
    return type(node)(*parts.values()) if is_namedtuple(node) else tuple(parts.values())


def flat_key(path: Path) -> str:
    """The keys of a path joined by slashes, as in `a/b`."""
    return functools.reduce(lambda start, key: f"{start}/{key}" if start else str(key), path, "")


def _of_same_type(node: Any, parts: dict[Any, Any]) -> Any:
    if node is None:
        return None
    if isinstance(node, defaultdict):
        return defaultdict(node.default_factory, parts)
    if isinstance(node, Mapping):
        return type(node)(parts)  # type: ignore[call-arg]
    return as_tuple(node, parts) if is_namedtuple(node) else type(node)(parts.values())


SPECS = Walker(lambda node: {} if node is None else parts_of(node), _of_same_type)
"""Mappings, lists and tuples are structure, and keep their types. None is a structure without leaves."""
