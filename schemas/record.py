"""Records: frozen values with named fields, which are stored as JSON objects."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypeVar, cast, dataclass_transform

import pydantic

T = TypeVar("T")

Json = dict[str, Any]
"""A record as it is stored, until the code that knows its type reads it with `from_json`."""


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,))
def record(cls: type[T]) -> type[T]:
    return dataclasses.dataclass(frozen=True, kw_only=True)(cls)


def to_json(value: Any) -> Any:
    """Records as dicts, with their fields in order. A field that is at its default is left out."""
    if dataclasses.is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: to_json(inner) for field, inner in given if inner != field.default}
    if isinstance(value, Mapping):
        return {key: to_json(inner) for key, inner in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value


def from_json(kind: type[T], stored: Any) -> T:
    """The reverse of `to_json`. It ignores unknown keys, and raises ValueError for a wrong value."""
    return _adapter(cast(Any, kind)).validate_python(stored)


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)
