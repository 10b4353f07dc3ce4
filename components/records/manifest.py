"""Reading an output folder's manifest, and checking its files against that."""

from sparsefx.components.io import files
from sparsefx.components.io.checksums import find_damage
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.manifest import FORMAT_VERSION, Manifest
from sparsefx.schemas.record import from_json

MANIFEST = "manifest.json"
SCHEMA_FILES = {"raw": "schema/schema.pbtxt", "transformed": "transformed_examples/schema.pbtxt"}


def read_manifest(out: str) -> Manifest:
    path = files.join(out, MANIFEST)
    if not files.exists(path):
        cause = f"has no {MANIFEST}" if files.exists(out) else "does not exist"
        raise SparsefxValueError(f"{out} {cause}.\n  Name the folder that `sparsefx run` wrote.")
    try:
        stored = files.read_json(path)
        if (version := stored["format_version"]) <= FORMAT_VERSION:
            return from_json(Manifest, stored)
    except (ValueError, KeyError, TypeError):
        raise SparsefxValueError(
            f"{path} is damaged, or not from sparsefx.\n  Run the pipeline again."
        ) from None
    raise SparsefxValueError(
        f"{path} has format_version {version}, and this sparsefx reads up to {FORMAT_VERSION}.\n"
        "  Upgrade sparsefx."
    )


def check_file(out: str, manifest: Manifest, name: str, *, content: bool = True) -> None:
    path = files.join(out, name)
    entry = manifest.checksums.get(name)
    if damage := find_damage(path, entry, content=content) if entry else "is not in the manifest":
        raise SparsefxValueError(f"{path} {damage}.\n  Copy the folder again, or run the pipeline again.")


def stage_of(manifest: Manifest, stage: str | None) -> str:
    """The stage that was asked for, or for None the latest that the folder has."""
    transformed = SCHEMA_FILES["transformed"] in manifest.checksums
    if stage is None:
        return "transformed" if transformed else "raw"
    if not isinstance(stage, str) or stage not in SCHEMA_FILES:
        raise SparsefxValueError(f"unknown stage {quote(stage)}. {suggest(stage, SCHEMA_FILES)}")
    if stage == "transformed" and not transformed:
        raise SparsefxValueError('the folder has no transformed examples.\n  Pass stage="raw".')
    if stage == "raw" and SCHEMA_FILES["raw"] not in manifest.checksums:
        raise SparsefxValueError("the folder has no raw examples.\n  Leave out `stage`.")
    return stage
