"""The base of every set of options: frozen, strictly typed, and with errors that a user can act on."""

import os
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Self

import pydantic

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest


def resolve_path(path: str, info: pydantic.ValidationInfo) -> str:
    """An absolute path. A relative one starts at the config file's folder, where there is one."""
    return files.absolute(path, (info.context or {}).get("base", ""))


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


FilePath = Annotated[str, pydantic.BeforeValidator(_path_as_text), pydantic.AfterValidator(resolve_path)]


class Options(pydantic.BaseModel):
    """Nothing is coerced, so `1` and `1.0` stay apart, and an unknown key is an error.

    A validator reports a mistake by raising ValueError with a sentence for the user.
    """

    model_config = pydantic.ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _take_keys(cls, given: Any) -> Any:
        return cls.by_field(given) if isinstance(given, dict) else given

    @classmethod
    def by_field(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The keys that a user wrote, arranged as the model's fields. An unknown key is a ValueError."""
        return _known(given, cls.model_fields)

    @classmethod
    def parse(cls, given: Any, where: str = "", base: str = "") -> Self:
        """The options in a mapping, or a `SparsefxError` that starts with `where`."""
        try:
            return cls.model_validate(given, context={"base": base})
        except pydantic.ValidationError as error:
            problems = "\n  ".join(_explain(error, given))
            raise SparsefxValueError(f"{where}: {problems}" if where else problems) from None

    def paths(self) -> list[str]:
        """The files that these options name. A step reruns when the content of one changes."""
        return []

    def without(self, *keys: str) -> Self:
        """A copy in which these options are as if they had not been given."""
        kept = self.model_fields_set.difference(keys)
        return self.model_construct(**{key: value for key, value in self if key in kept})

    def to_dict(self) -> dict[str, Any]:
        """The keys that were given, as `parse` takes them back. Python callables stay as they are."""
        return {key: _as_given(value) for key, value in self if key in self.model_fields_set}


class FlatOptions(Options):
    """Options in groups. A group is a field that holds options, whose keys are written beside the others."""

    @classmethod
    def groups(cls) -> dict[str, type[Options]]:
        types = {name: field.annotation for name, field in cls.model_fields.items()}
        return {name: group for name, group in types.items() if type(group) is type(Options) and group}

    @classmethod
    def option_names(cls) -> list[str]:
        groups = cls.groups()
        inner = [key for group in groups.values() for key in group.model_fields]
        return [*inner, *(key for key in cls.model_fields if key not in groups)]

    @classmethod
    def by_field(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = _known(given, cls.option_names())
        for name, group in cls.groups().items():
            given[name] = {key: given.pop(key) for key in group.model_fields if key in given}
        return given

    def paths(self) -> list[str]:
        return [path for name in self.groups() for path in getattr(self, name).paths()]

    def to_dict(self) -> dict[str, Any]:
        given = super().to_dict()
        grouped = {key: value for name in self.groups() for key, value in given.pop(name, {}).items()}
        return given | grouped


def _known(given: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    for key in given:
        if key not in keys:
            raise ValueError(f"unknown key {quote(key)}. {suggest(key, keys)}")
    return {key: _plain(value) for key, value in given.items()}


def _as_given(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_given(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_as_given, value))
    return value.to_dict() if isinstance(value, Options) else value


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own, as a parameter grid often holds them."""
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value


def _explain(error: pydantic.ValidationError, given: Any) -> Iterator[str]:
    """One line for each wrong key, where pydantic gives one for each branch of a union."""
    by_key: dict[str, list[Any]] = {}
    for problem in error.errors(include_url=False):
        keys, value = [], given
        for part in problem["loc"]:
            if isinstance(value, dict) and (part in value or problem["type"] == "missing"):
                keys.append(str(part))
                value = value.get(part)
            elif isinstance(value, list | tuple) and isinstance(part, int) and part < len(value):
                keys.append(str(part))
                value = value[part]
        by_key.setdefault(".".join(keys), []).append(problem)
    deepest = [key for key in by_key if not any(other.startswith(key + ".") for other in by_key)]
    for key in deepest[:5]:
        problems = by_key[key]
        if ours := [p for p in problems if p["type"] == "value_error"]:
            message = str(ours[0]["ctx"]["error"])
        elif problems[0]["type"] == "missing":
            message = "is required. Add it."
        else:
            wanted = dict.fromkeys(p["msg"].removeprefix("Input should be ") for p in problems)
            value = problems[0]["input"]
            shown = quote(value) if isinstance(value, str) else quote(value)[1:-1]
            message = f"{shown} is not allowed here. Expected {' or '.join(wanted)}."
            if "a valid string" in wanted and isinstance(value, bool | int | float):
                message += " Put it in quotes to make it a word."
        yield f"{key}: {message}" if key else message
