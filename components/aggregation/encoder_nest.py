"""A nest of specs with an encoder for each leaf, and clients' values checked against it."""

from collections.abc import Mapping, Sequence
from typing import Any

from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote
from sparsefx.schemas.walker import SPECS, Path, flat_key, parts_of

from .binding import ArraySpec, GatherEncoder
from .encoders import Encoder, is_tfmot
from .sums import Value


class EncoderNest:
    def __init__(self, value_spec: Any, encoders: Any) -> None:
        self._nest = SPECS.map(lambda path, leaf: ArraySpec.of(leaf, _name("value_spec", path)), value_spec)
        self._leaves = dict(SPECS.leaves(self._nest))
        self.specs = list(self._leaves.values())
        if not self.specs:
            raise SparsefxValueError("value_spec holds no spec.\n  Pass the specs of one client's value.")
        for _, encoder in SPECS.leaves(encoders):
            _check_encoder(encoder)
        if parts_of(encoders) is not None:
            given = self._align(encoders, "encoders")
        elif len(self.specs) == 1 or encoders is None:
            given = [encoders] * len(self.specs)
        else:
            raise SparsefxValueError(
                f"there is one encoder for {len(self.specs)} tensors.\n"
                "  Pass an encoder for each, in the structure of value_spec."
            )
        self.encoders = list(map(_bind, self._leaves, self.specs, given))

    def read(self, value: Any, what: str) -> list[Value]:
        leaves = zip(self._leaves.items(), self._align(value, what), strict=True)
        return [spec.read(part, _name(what, path)) for (path, spec), part in leaves]

    def pack(self, leaves: Sequence[Any]) -> Any:
        remaining = iter(leaves)
        return SPECS.map(lambda *_: next(remaining), self._nest)

    def _align(self, value: Any, what: str) -> list[Any]:
        """What `value` has at each leaf. Below a leaf, a list is a tensor."""

        def match(_: Path, node: Any, given: Any) -> list[Any]:
            by_name = isinstance(node, Mapping) or isinstance(given, Mapping)
            if (wanted := parts_of(node, by_name)) is None:
                return []
            if (parts := parts_of(given, by_name)) is not None and set(parts) == set(wanted):
                return [parts[key] for key in wanted]
            type_name = type(given).__name__
            has = f"is one {type_name}" if parts is None else f"has the parts {quote(list(parts), 200)}"
            raise SparsefxValueError(
                f"{what} {has}, where value_spec has {quote(list(wanted), 200)}.\n  Give both one structure."
            )

        return SPECS.align(self._nest, value, match)


def _name(root: str, path: Path) -> str:
    return f"{root} at {quote(key)}" if (key := flat_key(path)) else root


def _check_encoder(encoder: Any) -> None:
    if not isinstance(encoder, Encoder | GatherEncoder) and not is_tfmot(encoder):
        raise SparsefxTypeError(
            f"{quote(encoder)} is not an encoder.\n  Pass one such as `identity()` for each tensor."
        )


def _bind(path: Path, spec: ArraySpec, encoder: Any) -> Any:
    _check_encoder(encoder)
    if isinstance(encoder, Encoder):
        return GatherEncoder(encoder, spec)
    if (bound := ArraySpec.of(encoder.input_tensorspec, "the encoder's spec")) != spec:
        raise SparsefxTypeError(
            f"{_name('value_spec', path)} is {spec}, and its encoder is for {bound}.\n"
            "  Bind the encoder to that spec."
        )
    return encoder
