"""A nest of specs with an encoder for each leaf, and clients' values checked against it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote
from sparsefx.schemas.struct import is_namedtuple
from sparsefx.schemas.structure import map_leaves

from .binding import Form, GatherEncoder
from .encoders import Encoder
from .rounds import is_tfmot
from .sums import Value


class Layout:
    def __init__(self, value_spec: Any, encoders: Any) -> None:
        self._nest = map_leaves(lambda key, leaf: Form.of(leaf, _name("value_spec", key)), value_spec)
        found: list[tuple[str, Form]] = []
        map_leaves(lambda key, form: found.append((key, form)), self._nest)
        if not found:
            raise SparsefxValueError("value_spec holds no spec.\n  Pass the specs of one client's value.")
        self.keys, self.forms = [key for key, _ in found], [form for _, form in found]
        map_leaves(_check_encoder, encoders)
        if _children(encoders) is not None:
            given = _align(self._nest, encoders, "encoders")
        elif len(found) == 1 or encoders is None:
            given = [encoders] * len(found)
        else:
            raise SparsefxValueError(
                f"there is one encoder for {len(found)} tensors.\n"
                "  Pass an encoder for each, in the structure of value_spec."
            )
        self.encoders = [_bind(*leaf) for leaf in zip(self.keys, self.forms, given, strict=True)]

    def read(self, value: Any, what: str) -> list[Value]:
        leaves = zip(self.keys, self.forms, _align(self._nest, value, what), strict=True)
        return [form.read(part, _name(what, key)) for key, form, part in leaves]

    def pack(self, leaves: Sequence[Any]) -> Any:
        remaining = iter(leaves)
        return map_leaves(lambda *_: next(remaining), self._nest)


def read_weight(given: Any, what: str) -> float:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or array.ndim:
        raise SparsefxTypeError(f"{what} is {quote(given)}.\n  Give each value one number as its weight.")
    if not 0 <= (weight := float(array)) < np.inf:
        raise SparsefxValueError(f"{what} is {weight}.\n  Give a finite weight of 0 or more.")
    return weight


def check_total(clients: int, weight: float) -> None:
    if not clients:
        raise SparsefxValueError("there are no clients, and so no mean.\n  Pass at least one value.")
    if not 0 < weight < np.inf:
        raise SparsefxValueError(f"the weights sum to {weight:g}.\n  Make their sum positive and finite.")


def _name(root: str, key: str) -> str:
    return f"{root} at {quote(key)}" if key else root


def _children(node: Any) -> Mapping[Any, Any] | None:
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    return node if isinstance(node, Mapping) else None


def _align(nest: Any, given: Any, what: str) -> list[Any]:
    """What `given` has at each leaf of `nest`. Below a leaf, a list is a tensor."""
    if (wanted := _children(nest)) is None:
        return [] if nest is None else [given]
    if is_namedtuple(nest) and isinstance(given, Mapping):
        wanted = nest._asdict()
    found = given._asdict() if is_namedtuple(given) and isinstance(nest, Mapping) else _children(given)
    if found is None or set(found) != set(wanted):
        has = (
            f"is one {type(given).__name__}" if found is None else f"has the parts {quote(list(found), 200)}"
        )
        raise SparsefxValueError(
            f"{what} {has}, where value_spec has {quote(list(wanted), 200)}.\n  Give both one structure."
        )
    return [leaf for key, child in wanted.items() for leaf in _align(child, found[key], what)]


def _check_encoder(key: str, encoder: Any) -> None:
    if not isinstance(encoder, Encoder | GatherEncoder) and not is_tfmot(encoder):
        raise SparsefxTypeError(
            f"{quote(encoder)} is not an encoder.\n  Pass one such as `identity()` for each tensor."
        )


def _bind(key: str, form: Form, encoder: Any) -> Any:
    _check_encoder(key, encoder)
    if isinstance(encoder, Encoder):
        return GatherEncoder(encoder, form)
    if (bound := Form.of(encoder.input_tensorspec, "the encoder's spec")) != form:
        raise SparsefxTypeError(
            f"{_name('value_spec', key)} is {form}, and its encoder is for {bound}.\n"
            "  Bind the encoder to that spec."
        )
    return encoder
