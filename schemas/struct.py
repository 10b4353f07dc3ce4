"""A flat mapping with `a/b` keys that can also be walked by attribute."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from .errors import SparsefxTypeError, SparsefxValueError, quote, suggest


class TensorSpecStruct(MutableMapping[str, Any]):
    """An ordered mapping of specs or tensors, in which `s["a/b"]`, `s["a"]["b"]` and `s.a.b` are one leaf.

    `s.a` is a live view: a change to it is a change to `s`. A mapping or namedtuple that is assigned
    is copied in leaf by leaf. tf.nest and tf.data take a struct as they take a dict.

    Args:
        *args: A mapping, a namedtuple, or (key, value) pairs.
        **kwargs: More leaves or parts, by key.

    Examples:
        >>> specs = TensorSpecStruct(features={"age": ExtendedTensorSpec([])})
        >>> list(specs)
        ['features/age']
        >>> specs.features.age is specs["features/age"]
        True
    """

    __slots__ = ("_empty_parts", "_leaves", "_prefix")
    _leaves: dict[str, Any]
    _empty_parts: set[str]
    _prefix: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._share({}, set(), "")
        self.update(*(arg._asdict() if is_namedtuple(arg) else arg for arg in args), **kwargs)

    def _share(self, leaves: dict[str, Any], empty_parts: set[str], prefix: str) -> None:
        object.__setattr__(self, "_leaves", leaves)
        object.__setattr__(self, "_empty_parts", empty_parts)
        object.__setattr__(self, "_prefix", prefix)

    def _under(self, path: str) -> list[str]:
        return [key for key in self._leaves if key.startswith(path + "/")]

    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str):
            raise KeyError(key)
        path = self._prefix + key
        if path in self._leaves:
            return self._leaves[path]
        if path not in self._empty_parts and not self._under(path):
            raise KeyError(key)
        view = TensorSpecStruct()
        view._share(self._leaves, self._empty_parts, path + "/")
        return view

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str) or not key:
            raise SparsefxTypeError(f'{quote(key)} cannot be a key.\n  Use a string such as "a" or "a/b".')
        path = self._prefix + key
        parents = [path[:end] for end, character in enumerate(path) if character == "/"]
        for parent in parents:
            if parent in self._leaves:
                raise SparsefxValueError(
                    f"{quote(parent)} is a leaf, so it cannot hold {quote(path)}.\n  Rename one of them."
                )
        value = value._asdict() if is_namedtuple(value) else value
        # Read before anything is deleted, since `value` may be a view of the part that it replaces.
        items = list(value.items()) if isinstance(value, Mapping) else None
        for old in self._under(path):
            del self._leaves[old]
        self._empty_parts.difference_update([path, *parents])
        if items is None:
            self._leaves[path] = value
            return
        self._leaves.pop(path, None)
        self._empty_parts.add(path)
        for inner, leaf in items:
            self[f"{key}/{inner}"] = leaf

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        path = self._prefix + key
        self._empty_parts.discard(path)
        for old in [path] if path in self._leaves else self._under(path):
            del self._leaves[old]

    def __iter__(self) -> Iterator[str]:
        return iter([key[len(self._prefix) :] for key in self._leaves if key.startswith(self._prefix)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in self.__slots__:
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError:
            hint = suggest(name, self._parts()) if self else "It is empty."
            raise AttributeError(f"the struct has no {quote(self._prefix + name)}. {hint}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(TensorSpecStruct, name):
            raise AttributeError(f"{quote(name)} is a method of the struct. Write struct[{quote(name)}].")
        self[name] = value

    def __delattr__(self, name: str) -> None:
        try:
            del self[name]
        except KeyError:
            raise AttributeError(f"the struct has no {quote(self._prefix + name)}.") from None

    def _parts(self) -> list[str]:
        return list(dict.fromkeys(key.partition("/")[0] for key in self))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._parts()]

    def to_dict(self) -> dict[str, Any]:
        """The leaves in a plain dict with flat keys, which is what Keras takes."""
        return dict(self.items())

    def __reduce__(self) -> tuple[Any, ...]:
        empty = [
            part.removeprefix(self._prefix) for part in self._empty_parts if part.startswith(self._prefix)
        ]
        return TensorSpecStruct, ({**{part: {} for part in sorted(empty)}, **self.to_dict()},)

    def __repr__(self) -> str:
        return f"TensorSpecStruct({self.to_dict()!r})"


def is_namedtuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_asdict")
