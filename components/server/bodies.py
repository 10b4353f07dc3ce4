"""The JSON of TF Serving's `:predict`: from a body to rows as `predict` takes them, and from outputs back."""

import base64
import binascii
import dataclasses
import difflib
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from sparsefx.components import limits
from sparsefx.components.columns.arrays import ABSENT, MAX_AXES
from sparsefx.components.columns.times import UNITS
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.export.signatures import as_padded, padding_of
from sparsefx.components.features.image import Image, image_size
from sparsefx.components.records.tensors import to_tensor
from sparsefx.components.sources.input_file import matcher
from sparsefx.schemas.errors import quote, warn

REQUEST = "the request"
"""What a message calls the source of the rows."""

_NOTED_KEYS = 100
"""The most unknown field names that are checked for a misspelling, each once."""
_PLAIN_NUMBER = re.compile(r"-?\d*(\.\d\d?)?")
"""A number that can be read without other cells to show its decimal mark."""
_SPELLED_NUMBER = "a number whose marks are in doubt"


class Refused(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclasses.dataclass(frozen=True)
class Question:
    """One request."""

    rows: list[dict[str, Any]]
    """Each row's cells under the names of the model's columns. Gaps are left out."""
    by_row: bool
    """Whether it has `instances`, and not `inputs`."""
    types: dict[str, frozenset[Any]] | None
    """The types of each column's cells, or None if the request must be read alone. Only requests with the
    same types are joined, since a cell may be read otherwise beside other types, as 2 is beside 2.5."""

    def response(self, outputs: Mapping[str, Any], start: int) -> bytes:
        """The response's body. `outputs` are arrays or CSR matrices, in which its rows begin at `start`."""
        columns: dict[str, Any] = {}
        for name, values in outputs.items():
            rows = values[start : start + len(self.rows)]
            if isinstance(rows, np.ndarray):
                columns[name] = rows
            else:
                columns |= {part: x.numpy() for part, x in as_padded({name: to_tensor(rows)}).items()}
        answers: Any = columns
        if len(columns) == 1:
            (answers,) = columns.values()
        elif self.by_row:
            answers = [{name: columns[name][row] for name in columns} for row in range(len(self.rows))]
        body = {"predictions" if self.by_row else "outputs": answers}
        return orjson.dumps(body, _as_json, orjson.OPT_SERIALIZE_NUMPY)


def _as_json(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value.tolist()


class BodyReader:
    """Reads the requests to one model."""

    def __init__(self, model: ExportedModel) -> None:
        self._inputs, self._types = model.description.inputs, model.feed.types
        features = getattr(model.feed, "features", ())
        self._images = {field.feature.column for field in features if isinstance(field.feature, Image)}
        self._fields = {column: (column, "") for column in self._inputs}
        """For each field name: its column, and for a sparse one whether it is "indices" or "values"."""
        for column, form in self._inputs.items():
            parts = ["indices", "values"] if form.sparse else [""]
            self._fields |= {name: (column, part) for name, part in zip(form.arguments, parts, strict=True)}
        self._like, self._passed_over = matcher(*self._fields), set[str]()
        classes = sum(len(target.classes or ()) for target in model.description.targets)
        self.most_rows = max(min(limits.REQUEST_ROWS, limits.REQUEST_SCORES // max(classes, 1)), 1)

    def read(self, body: bytes | bytearray) -> Question:
        try:
            given = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise Refused(f"the body is not JSON: {error}.") from None
        if not isinstance(given, dict) or ("instances" in given) == ("inputs" in given):
            raise Refused('the body must be an object with "instances" (rows) or with "inputs" (columns).')
        if (signature := given.get("signature_name")) not in (None, "", "serving_default"):
            raise Refused(f'the signature {quote(signature)} is not served. Use "serving_default".')
        by_row = "instances" in given
        instances = given["instances"] if by_row else self._transposed(given["inputs"])
        if not isinstance(instances, list) or not instances:
            raise Refused(f'"{"instances" if by_row else "inputs"}" must hold a list of one row or more.')
        self._check_count(len(instances))
        unknown: set[str] = set()
        rows = [self._row(number, instance, unknown) for number, instance in enumerate(instances, 1)]
        types: dict[str, set[Any]] = {}
        for row in rows:
            for column, cell in row.items():
                types.setdefault(column, set()).add(self._type(column, cell))
        for key in list(unknown - self._passed_over)[: _NOTED_KEYS - len(self._passed_over)]:
            self._passed_over.add(key)
            absent = (name for name, (column, _) in self._fields.items() if column not in types)
            for name in difflib.get_close_matches(key, list(absent), 1, 0.75):
                warn(f"a request has the field {quote(key)}, which is no input. Did you mean {quote(name)}?")
        is_alone = any(_SPELLED_NUMBER in of_column for of_column in types.values())
        return Question(rows, by_row, None if is_alone else {c: frozenset(types[c]) for c in types})

    def _check_count(self, rows: int) -> None:
        if rows > self.most_rows:
            raise Refused(
                f"{REQUEST} has {rows:,} rows, over the limit of {self.most_rows:,}. Send fewer.", 413
            )

    def _transposed(self, inputs: Any) -> Any:
        if not isinstance(inputs, dict):
            return inputs
        columns = {name: cells for name, cells in inputs.items() if isinstance(cells, list)}
        for name, cells in inputs.items():
            if name not in columns and cells is not None and self._like(name):
                raise Refused(f"the input {quote(name)} must be a list, with a value for each row.")
        if len(lengths := {len(cells): name for name, cells in columns.items()}) > 1:
            (rows, name), (others, other), *_ = lengths.items()
            raise Refused(f"the input {quote(name)} has {rows:,} rows, and {quote(other)} has {others:,}.")
        self._check_count(max(lengths, default=0))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _row(self, number: int, instance: Any, unknown: set[str]) -> dict[str, Any]:
        """One instance as a row of cells. The keys that name no input are added to `unknown`."""
        if not isinstance(instance, dict) or instance.keys() == {"b64"}:
            if len(self._inputs) > 1:
                names = ", ".join(map(quote, list(self._inputs)[:5]))
                raise Refused(f"{REQUEST}, row {number}: must be an object, with such fields as {names}.")
            instance = dict.fromkeys(self._inputs, instance)
        keys: dict[tuple[str, str], str] = {}
        for key in instance:
            if key in self._fields:
                keys[self._fields[key]] = key
            elif len(fields := {self._fields[name] for name in self._like(key)}) == 1:
                keys.setdefault(fields.pop(), key)
            else:
                unknown.add(key[:100])
        row: dict[str, Any] = {}
        for (column, part), key in keys.items():
            cell = instance[key]
            if part:
                cell = {p: instance.get(keys.get((column, p))) for p in ("indices", "values")}
            try:
                if (cell := self._cell(column, cell)) is not None:
                    row[column] = cell
            except Refused as error:
                raise Refused(f"{REQUEST}, row {number}: field {quote(key)} {error}", error.status) from None
        return row

    def _cell(self, column: str, value: Any) -> Any:
        """A value as `predict` would be given it: with no base64 and no padding, and None for a gap."""
        form = self._inputs[column]
        if column in self._images:
            # To `predict` a text is an image's path, and no client may have the server open a file.
            if not (isinstance(value, dict) and image_size(image := _from_base64(value))):
                raise Refused('holds no image. Send a JPEG or a PNG, as {"b64": "…"}.')
            return image
        if form.sparse and isinstance(value, dict):
            return _entries(value)
        cell = _plain(value)
        if form.shape == [None] and isinstance(cell, list):
            padding = padding_of(form.dtype)
            return [item for item in cell if item != padding]
        return None if cell == ABSENT or cell != cell else cell

    def _type(self, column: str, cell: Any) -> Any:
        column_type = self._types[column]
        if isinstance(cell, list):
            item_types = frozenset(self._type(column, item) for item in cell if item is not None)
            return _SPELLED_NUMBER if _SPELLED_NUMBER in item_types else item_types
        if isinstance(cell, str) and column_type.kind not in ("text", "list"):
            is_date = column_type.kind == "time" and column_type.format not in UNITS
            return str if is_date or _PLAIN_NUMBER.fullmatch(cell) else _SPELLED_NUMBER
        is_exact = type(cell) is int and column_type.kind == "number" and abs(cell) < 2**53
        return float if is_exact else type(cell)


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, list):
        if depth >= MAX_AXES:
            raise Refused("is nested too deeply.")
        return [_plain(item, depth + 1) for item in value] if {list, dict} & set(map(type, value)) else value
    if isinstance(value, dict):
        try:
            value = _from_base64(value).decode()
        except UnicodeDecodeError:
            raise Refused("holds bytes that are not UTF-8.") from None
    if isinstance(value, str) and len(value) > limits.REQUEST_TEXT:
        raise Refused(f"is over the limit of {limits.REQUEST_TEXT:,} characters.", 413)
    return value


def _from_base64(value: dict[str, Any]) -> bytes:
    if value.keys() != {"b64"} or not isinstance(value["b64"], str):
        raise Refused('holds an object. Only bytes are one, as {"b64": "…"}.')
    try:
        return base64.b64decode(value["b64"].encode(errors="replace"), b"-_")
    except binascii.Error:
        raise Refused("holds no valid base64.") from None


def _entries(given: dict[str, Any]) -> dict[str, list[Any]] | None:
    """A sparse row, without the padding that has the index -1."""
    indices, values = given.get("indices"), given.get("values")
    if indices is None and values is None and given.keys() == {"indices", "values"}:
        return None
    try:
        given_pairs = zip(indices, values, strict=True)  # type: ignore[arg-type]
        pairs = [(float(index), float(value)) for index, value in given_pairs if index != -1]
        if not isinstance(indices, list) or any(i != int(i) or abs(i) > 2**53 for i, _ in pairs):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise Refused("needs a list of whole `indices`, and a list of as many numbers as `values`.") from None
    return {"indices": [int(index) for index, _ in pairs], "values": [value for _, value in pairs]}
