"""Builds the manual as a site, with an API reference from the docstrings. A broken link is an error."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).parents[1]
PACKAGES = (
    "sparsefx.pipeline",
    "sparsefx.components",
    "sparsefx.components.tfx",
    "sparsefx.components.beam",
    "sparsefx.components.aggregation",
    "sparsefx.schemas",
)


def returned_classes(package: ModuleType) -> list[str]:
    """The full names of the package's classes that users get from its functions, and never import."""
    public = [getattr(package, name) for name in package.__all__]
    returned = {getattr(thing, "__annotations__", {}).get("return") for thing in public}.difference(public)
    names = (f"{cls.__module__}.{cls.__name__}" for cls in returned if isinstance(cls, type))
    return sorted(name for name in names if name.startswith(package.__name__))


def gather(folder: Path) -> None:
    """Lays the pages out as the repository does, so that their links work in both places."""
    pages, source = folder / "pages", folder / "sparsefx"
    skipped = shutil.ignore_patterns("__pycache__", "build_site.py", "zensical.toml")
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, pages / name, ignore=skipped)
    for name in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, pages)
    # mkdocstrings reads the source without importing it, from a folder that has the package's name.
    for name in ("pipeline", "components", "schemas"):
        shutil.copytree(ROOT / name, source / name, ignore=skipped)
    shutil.copy(ROOT / "__init__.py", source)
    shutil.copy(ROOT / "docs" / "zensical.toml", folder)

    (pages / "api").mkdir()
    for package in map(importlib.import_module, PACKAGES):
        names = [f"{package.__name__}.{name}" for name in sorted(package.__all__, key=str.lower)]
        entries = [f"::: {name}" for name in names + returned_classes(package)]
        page = "\n\n".join([f"# {package.__name__}", package.__doc__ or "", *entries])
        (pages / "api" / f"{package.__name__}.md").write_text(page, encoding="utf-8")


def build(folder: Path) -> int:
    """Writes the site into `folder/site`, and returns the builder's exit status."""
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--strict"], cwd=folder)


if __name__ == "__main__":
    shutil.rmtree(working := ROOT / "build" / "docs", ignore_errors=True)
    gather(working)
    sys.exit(build(working))
