"""From the steps' folders to the output folder, with its manifest and its report."""

import importlib.metadata
import os
from collections.abc import Mapping, Sequence
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.folder import PRIVATE, claim, replace_content
from sparsefx.components.records.manifest import MANIFEST
from sparsefx.components.records.shards import CONTENTS
from sparsefx.components.runtime.cache import read_seal
from sparsefx.components.steps.catalog import STEPS, Folders
from sparsefx.components.steps.example_gen.contents import FITTED, storable_options

_WORKING_FILES = ("tallies/", "columns/", CONTENTS)
_AT_THE_TOP = (f"{FITTED}/", "serving/", "vocabulary/")

Files = dict[str, tuple[str, dict[str, Any]]]
"""By its path in the output folder, where each file is now and its checksum."""


def publish(config: Mapping[str, Any], folders: Folders, out: str) -> None:
    seals = [read_seal(folders[step.outputs[0]]) for step in STEPS.values() if step.outputs[0] in folders]
    found: Files = {}
    for seal in seals:
        for name, checksums in seal["checksums"].items():
            found |= published_files(name, folders[name], checksums)
    contents = {
        name: files.read_json(files.join(folder, CONTENTS))
        for name, folder in folders.items()
        if files.exists(files.join(folder, CONTENTS))
    }
    raw, final = contents["examples"], contents["transformed_examples"]
    forms = {
        name: {"kind": raw["options"].get(name, {}).get("kind")} | form | _coverage(raw["profile"].get(name))
        for name, form in final["forms"].items()
    }
    manifest = {
        "sparsefx_version": importlib.metadata.version("sparsefx"),
        "config": storable_options(config),
        "splits": list_stages(raw["splits"], final["splits"]),
        "label": config.get("label"),
        "features": {name: form for name, form in forms.items() if name not in raw["labels"]},
        "labels": {name: forms[name] for name in raw["labels"]},
        "layouts": raw["layouts"],
        "profile": raw["profile"],
        "warnings": list(dict.fromkeys(message for seal in seals for message in seal["warnings"])),
    }
    if final["serving"]:
        manifest["serving"] = final["serving"]
    if episodes := contents.get("episodes"):
        splits = {split: e | {"shards": _shards("episodes", e)} for split, e in episodes["splits"].items()}
        manifest["episodes"] = episodes | {"splits": splits}
    if "means" in contents:
        manifest["means"] = contents["means"]
    last = files.join(out, MANIFEST)
    published = os.path.getmtime(last) if os.path.exists(last) else 0
    steps = [{"name": s["step"], "seconds": s["seconds"], "cached": s["ended"] < published} for s in seals]
    write_output(out, manifest, found, steps)


def published_files(name: str, folder: str, checksums: Mapping[str, Any]) -> Files:
    """Those of a step's files that belong to the format."""
    found = {}
    for path, entry in checksums.items():
        if path.startswith(_AT_THE_TOP):
            found[path.removeprefix(f"{FITTED}/")] = files.join(folder, path), entry
        elif not path.startswith(_WORKING_FILES):
            found[f"{name}/{path}"] = files.join(folder, path), entry
    return found


def list_stages(raw: Mapping[str, Any], transformed: Mapping[str, Any]) -> dict[str, Any]:
    return {
        split: entry
        | {
            "shards": {
                "raw": _shards("examples", entry),
                "transformed": _shards("transformed_examples", transformed[split]),
            }
        }
        for split, entry in raw.items()
    }


def write_output(
    out: str, manifest: dict[str, Any], found: Files, steps: Sequence[Mapping[str, Any]]
) -> None:
    from .report import render_report

    with claim(out):
        report = files.join(out, PRIVATE, "report.html")
        files.write_bytes(report, render_report(manifest, steps).encode())
        found = dict(sorted({**found, "report.html": (report, describe_file(report))}.items()))
        checksums = {path: entry for path, (_, entry) in found.items()}
        replace_content(
            out, {path: source for path, (source, _) in found.items()}, manifest | {"checksums": checksums}
        )
        files.remove(report)


def _shards(folder: str, split: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "path": f"{folder}/{shard['path']}",
            "rows": shard["rows"],
            "unpacked_bytes": shard["unpacked_bytes"],
        }
        for shard in split["shards"]
    ]


def _coverage(profile: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (profile or {}).get("train", {}).items() if key == "coverage"}
