"""How a result stands to earlier ones: where it gives an id a new meaning, and which fits it extends."""

from collections.abc import Iterator, Mapping

from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.stored import fitted_features
from sparsefx.components.records.manifest import fit_of
from sparsefx.components.records.output import Output
from sparsefx.components.records.vocabulary import FUNCTION_VOCABULARIES, parse_terms, read_terms
from sparsefx.components.steps.example_gen.extending import Base, moved_terms
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import from_json

_SHOWN = 3
_VOCABULARIES = ("vocabulary/", f"transform_graph/{FUNCTION_VOCABULARIES}/")


def moved_ids(out: str, new: Manifest, sources: Mapping[str, str]) -> str | None:
    """A warning, if the `new` result changes the meaning of an id in `out`. `sources` has its files."""
    try:
        moves = dict(_moves_since(Output.open(out), new, sources))
    except SparsefxValueError:  # There is no earlier result, or a damaged one.
        return None
    if not moves:
        return None
    shown = "; ".join(f"{quote(name)}: {how}" for name, how in list(moves.items())[:_SHOWN])
    fix = "Set `extends` to keep them."
    if (new.config or {}).get("extends"):
        fix = "`extends` keeps only the ids of the folder that it names."
    return (
        f"ids have moved, so a model that was trained on the earlier {out} does not fit this one. "
        f"{shown}{f'; and {len(moves) - _SHOWN:,} more' * (len(moves) > _SHOWN)}. {fix}"
    )


def _moves_since(output: Output, new: Manifest, sources: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each name whose ids have moved, and how. Where a name comes twice, the later one says more."""
    old = output.manifest
    if old.config is None or new.config is None:
        return
    before, options = old.config["features"], new.config["features"]
    labels, layouts = {*old.labels, *new.labels}, old.layouts or {}
    for name, fitted in fitted_features(parse_stored(options), new.layouts or {}, "").items():
        is_alike = before.get(name, {}).get("kind") == options[name]["kind"] and name not in labels
        if is_alike and (how := fitted.moved_since(from_json(fitted.layout_type, layouts[name]))):
            yield name, how
    for path, checksum in new.checksums.items():
        is_changed = path.startswith(_VOCABULARIES) and old.checksums.get(path, checksum) != checksum
        if is_changed and (how := moved_terms(parse_terms(output.read(path)), read_terms(sources[path]))):
            yield path.rpartition("/")[2].removesuffix(".txt"), how


def extended_fits(out: str, new: Manifest, sources: Mapping[str, str]) -> dict[str, dict[str, int]] | None:
    """The earlier fits whose ids the `new` result keeps, with their labels' sizes. `sources` has its files.

    The ids are compared, since a fit may keep them without `extends`, and one in TFX names no folder.
    """
    config, fits = new.config or {}, dict[str, dict[str, int]]()
    if config.get("preprocessing_fn") and new.added is None:
        return None  # Only a run that extends another makes sure that its function fits no ids.
    features = parse_stored(config["features"])
    for folder in dict.fromkeys(filter(None, [out, config.get("extends")])):
        try:
            earlier = (output := Output.open(folder)).manifest
            Base.of_output(output).extended(features, list(new.labels))
            keeps_ids = _has_all(new, earlier) and not any(_moves_since(output, new, sources))
        except SparsefxValueError:  # There is no fit or a damaged one, or its ids have other rules.
            continue
        if keeps_ids:
            classes = {name: label.ids for name, label in earlier.labels.items() if label.ids}
            fits |= (earlier.extended_fits or {}) | {fit_of(earlier) or "": classes}
    fits.pop(new.fit or "", None)
    return fits or None


def _has_all(new: Manifest, earlier: Manifest) -> bool:
    """Whether `new` lacks nothing of `earlier`. A feature that went and came back would have new ids."""

    def has_vocabulary(manifest: Manifest, name: str) -> bool:
        return f"vocabulary/{name}.txt" in manifest.checksums

    raw = earlier.layouts or {}
    return (
        earlier.label == new.label
        and earlier.features.keys() <= new.features.keys()
        and raw.keys() <= (new.layouts or {}).keys()
        and all(has_vocabulary(earlier, name) == has_vocabulary(new, name) for name in raw)
    )
