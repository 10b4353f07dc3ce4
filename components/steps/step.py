"""What a step declares. Both orchestrators, the cache and publishing know a step by this alone.

A step's module is imported to check a config, so what needs Beam or TensorFlow is imported in `run`.
"""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sparsefx.components.config.model import Config
from sparsefx.components.io import files
from sparsefx.components.options import Options
from sparsefx.components.records.folder import written_by_us
from sparsefx.components.records.manifest import MANIFEST
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Checksum, Manifest

if TYPE_CHECKING:
    from sparsefx.components.runtime.runner import Runner as Runner
else:
    Runner = Any  # A config is checked without importing Beam.

Folders = Mapping["Artifact", str]

CARRIED = "carried"
"""In a TFX artifact: the files of other artifacts without which it could not be used alone."""


@dataclasses.dataclass(frozen=True)
class Artifact:
    """A folder that one step writes, and that later steps or the user read."""

    name: str
    tfx_type: str
    """The name of one of TFX's standard artifact types, or of one of ours."""
    places: Mapping[str, str | None] = dataclasses.field(default_factory=dict, compare=False)
    """For a prefix of its paths, what replaces it in the output folder. None keeps those files out."""
    carries: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    """Under TFX it takes along the output folder's other files whose names start with one of these."""

    def place_of(self, path: str) -> str | None:
        """A file's path in the output folder. By default it is in a folder of the artifact's name."""
        if path == MANIFEST or path.startswith(f"{CARRIED}/"):
            return None
        for start, place in self.places.items():
            if path.startswith(start):
                return None if place is None else place + path.removeprefix(start)
        return f"{self.name}/{path}"


class Step(Options):
    """Its fields are its settings. It sees no more of the config, so its cache key cannot miss a setting."""

    name: ClassVar[str]
    inputs: ClassVar[tuple[Artifact, ...]] = ()
    outputs: ClassVar[tuple[Artifact, ...]]
    imports: ClassVar[tuple[str, ...]] = ()
    """The modules with TensorFlow that `run` needs. They may be imported while an earlier step works."""
    unkeyed: ClassVar[tuple[str, ...]] = ("output", "extends")
    """The settings that decide only what `check` refuses, or `base`. They are no part of the cache key."""

    output: str | None = None
    """The folder that the run publishes into, whose files are never an input."""

    @classmethod
    def of(cls, config: Config) -> Self | None:
        """The step with its settings from a config, or None if the config lacks a key that it requires."""
        required = (key for key, field in cls.model_fields.items() if field.is_required())
        return cls.taking(config) if all(getattr(config, key) is not None for key in required) else None

    @classmethod
    def taking(cls, checked: Options, **changes: Any) -> Self:
        """The step with those of `checked`'s keys that it has fields for. Nothing is parsed again."""
        kept = checked.model_fields_set & cls.model_fields.keys()
        return cls.model_construct(**{key: getattr(checked, key) for key in kept} | changes)

    @functools.cached_property
    def files(self) -> list[str]:
        """`paths`, listed once for the checks, the cache key and the run."""
        paths, is_ours = self.paths(), written_by_us(self.output)
        are_files = files.for_each(lambda path: files.exists(path) and not files.is_dir(path), paths)
        for path, is_file in zip(paths, are_files, strict=True):
            if is_ours(path):
                raise SparsefxValueError(
                    f"{path} is an input, and this run would replace it with its own output.\n"
                    "  Name another output folder, or copy the input out of this one."
                )
            if not is_file:
                raise SparsefxValueError(
                    f"{path} is not a file.\n  A relative path starts at the config's folder."
                )
        return paths

    @property
    def holds_functions(self) -> bool:
        """Whether a setting is a Python object, such as a tokenizer, and no plain value."""
        others: list[object] = []
        json.dumps(self.to_dict(), default=others.append)
        return bool(others)

    @property
    def is_cacheable(self) -> bool:
        """Whether its settings, files and inputs are all that its result depends on."""
        return True

    def check(self) -> None:
        """Finds, before any step runs, the mistakes that need neither Beam nor TensorFlow."""

    def base(self, outputs: Folders | None = None) -> str | None:
        """A digest of the earlier result that it extends, if it does; or of its own in `outputs`.

        It is no part of the cache key, since a result that is extended by the same rows stays as it is.
        """
        return None

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> Mapping[str, Checksum] | None:
        """Fills the empty `outputs`. Returns the files that it read beyond its `paths`, if there are any."""
        raise NotImplementedError

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        """The manifest, with what it has to say of this step's outputs."""
        return manifest
