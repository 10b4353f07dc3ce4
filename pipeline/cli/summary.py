"""What a run prints when it ends, from the manifest alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from sparsefx.schemas.errors import printable, quote
from sparsefx.schemas.manifest import Manifest


def describe_form(form: Mapping[str, Any]) -> str:
    """As in `sparse float32 [batch, 2320]`."""
    shape = ", ".join(["batch", *map(str, form["shape"])])
    return f"{'sparse ' * form['sparse']}{form['dtype']} [{shape}]"


def summarize(out: object, manifest: Manifest) -> str:
    return "\n".join(map(printable, _lines(out, manifest)))


def _lines(out: object, manifest: Manifest) -> Iterator[str]:
    yield f"Wrote {out}"
    yield "  rows: " + ", ".join(f"{split} {entry['rows']:,}" for split, entry in manifest["splits"].items())
    for part, role in (("features", "feature"), ("labels", "label")):
        for name, form in manifest[part].items():
            values = manifest["layouts"].get(name, {}).get("values")
            yield f"  {role} {name}: {describe_form(form)}" + (f", {values:,} values" if values else "")
    for name, layout in manifest["layouts"].items():
        if "first_row" in layout:
            words = " ".join("<unknown>" if word is None else word for word in layout["first_row"])
            yield f"  {name}, first row as words: {words}"
        if coverage := manifest["profile"].get(name, {}).get("train", {}).get("coverage"):
            shares = f"{coverage['terms']:.1%} of terms and {coverage['tokens']:.1%} of tokens"
            yield f"  {name}, coverage: {shares} have a vector"
            if coverage["commonest_missing"]:
                yield "    commonest without one: " + ", ".join(map(quote, coverage["commonest_missing"]))
    if episodes := manifest.get("episodes"):
        yield "  episodes: " + ", ".join(
            f"{split} {entry['rows']:,}" for split, entry in episodes["splits"].items()
        )
    if means := manifest.get("means"):
        yield f"  means: {', '.join(means['features'])}, for {means['groups']:,} groups"
    if serving := manifest.get("serving"):
        yield f"  serving/ takes: {', '.join(serving['inputs'])}"
