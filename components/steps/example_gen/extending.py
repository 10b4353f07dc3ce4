"""The ids of an earlier result: read for `extends`, and compared with those of a new one."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.base import AnyFitted, Feature
from sparsefx.components.features.context import Earlier, refuse_change
from sparsefx.components.io import files
from sparsefx.components.records.output import Output
from sparsefx.components.records.vocabulary import parse_terms
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.record import Json, from_json, record

from .contents import RawContents


@record
class Fit:
    options: Json | None
    """None for a label that is no feature."""
    is_label: bool
    layout: Json
    vocabulary: str | None
    """The SHA-256 of its vocabulary, if it has one."""


@dataclasses.dataclass(frozen=True)
class Base:
    """What an output folder, or a vocabulary artifact, has fitted."""

    fits: Mapping[str, Fit]
    read: Callable[[str], bytes]
    """Gives the bytes of a feature's vocabulary."""

    @classmethod
    def of_output(cls, output: Output) -> Self:
        manifest = output.manifest
        output.require("vocabularies", "vocabulary", "transform_graph", "transformed_examples", "examples")
        if manifest.config is None or manifest.layouts is None:
            raise SparsefxValueError(
                f"extends: {output.name} holds examples, but was not fitted.\n  Name the output of a run."
            )
        fits = {
            name: Fit(
                options=manifest.config["features"].get(name),
                is_label=name in manifest.label_names,
                layout=layout,
                vocabulary=checksum.sha256
                if (checksum := manifest.checksums.get(f"vocabulary/{name}.txt"))
                else None,
            )
            for name, layout in manifest.layouts.items()
        }
        return cls(fits, lambda name: output.read(f"vocabulary/{name}.txt"))

    @classmethod
    def of_artifact(cls, folder: str) -> Self:
        if not files.exists(path := _fits_path(folder)):
            raise SparsefxValueError(
                f"extends: {folder} is no vocabulary of this release's SparseExampleGen.\n"
                "  Name that run's output folder under `extends` in the config, this once."
            )
        fits = files.read_record(path, dict[str, Fit])

        def read(name: str) -> bytes:
            file = files.join(folder, f"{name}.txt")
            data = files.read_bytes(file) if files.exists(file) else b""
            if hashlib.sha256(data).hexdigest() != fits[name].vocabulary:
                raise SparsefxValueError(f"extends: {file} has changed since it was written.\n  Restore it.")
            return data

        return cls(fits, read)

    @property
    def digest(self) -> str:
        ids = {name: [fit.layout, fit.vocabulary] for name, fit in self.fits.items()}
        return hashlib.sha256(json.dumps(ids, sort_keys=True).encode()).hexdigest()

    def terms(self, name: str) -> list[str]:
        return parse_terms(self.read(name)) if self.fits[name].vocabulary else []

    def extended(self, features: Mapping[str, Feature], labels: Sequence[str]) -> list[str]:
        """The names of the `features` that have ids here. Refuses options that change what an id means."""
        names = []
        for name in filter(self.fits.__contains__, features):
            fit, feature = self.fits[name], features[name]
            before = parse_stored({name: fit.options})[name] if fit.options else None
            if not (before.id_options() if before else fit.is_label):
                continue
            where = f"{'label' if name in labels else 'feature'} {quote(name)}"
            if fit.is_label != (name in labels):
                refuse_change(where, f"it was {'the' if fit.is_label else 'no'} label")
            if before and not (feature.kind == "label" and fit.vocabulary):
                _refuse_other_options(where, before, feature)
            elif feature.kind != "label" and (feature.kind != "category" or not fit.vocabulary):
                refuse_change(where, "it was no feature")
            names.append(name)
        return names

    def earlier(self, name: str) -> Earlier:
        return Earlier(self.fits[name].layout, self.terms(name))


def _fits_path(vocabulary: str) -> str:
    """The file of fits lies beside the artifact, in which users' programs expect vocabularies alone."""
    return f"{vocabulary.rstrip('/')}.json"


def moved_terms(before: Sequence[str], now: Sequence[str]) -> str | None:
    moved = sum(old != new for old, new in zip(before, now, strict=False)) + len(before[len(now) :])
    return f"{moved:,} of its {len(before):,} ids stand for something else, or are gone" if moved else None


def _refuse_other_options(where: str, before: Feature, now: Feature) -> None:
    def shown(value: Any) -> str:
        return "a function" if callable(value) else quote(json.dumps(value, ensure_ascii=False))[1:-1]

    old, new = ({"kind": feature.kind} | feature.id_options() for feature in (before, now))
    for key in (key for key in old if key in new):
        if old[key] != new[key] and not (callable(old[key]) and callable(new[key])):
            refuse_change(where, f"`{key}` was {shown(old[key])}, and is {shown(new[key])}")


def count_added(base: Base, extended: Sequence[AnyFitted]) -> dict[str, int]:
    """How many terms each vocabulary gained. Refuses a given one that moves an id."""
    added = {}
    for fitted in extended:
        terms = fitted.context.vocabulary.to_pylist() if base.fits[fitted.name].vocabulary else []
        earlier = from_json(fitted.layout_type, base.fits[fitted.name].layout)
        if moved := moved_terms(base.terms(fitted.name), terms) or fitted.moved_since(earlier):
            refuse_change(fitted.context.where, moved)
        if terms:
            added[fitted.name] = fitted.layout.vocabulary_size - earlier.vocabulary_size
    return added


def write_fits(contents: RawContents, folder: str) -> None:
    fits = {
        name: Fit(
            options=None if contents.options[name]["kind"] in ("label", "weight") else contents.options[name],
            is_label=name in contents.labels,
            layout=layout,
            vocabulary=files.checksum(path)
            if files.exists(path := files.join(folder, f"{name}.txt"))
            else None,
        )
        for name, layout in contents.layouts.items()
    }
    files.write_json(_fits_path(folder), fits)
