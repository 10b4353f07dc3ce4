"""Reading a component's artifact, or an output folder, which the next run may replace at any moment.

Every file is checked against the one manifest that was read first. So a reader has one result, or an error.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, NoReturn, Self, TypeVar

from sparsefx.components.io import files
from sparsefx.components.io.checksums import find_damage
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Manifest

from .locating import Stored, locate
from .manifest import (
    KEPT,
    MANIFEST,
    REPLACED,
    STAGED,
    kept_name,
    manifest_beside,
    manifest_path,
    parse_manifest,
)

T = TypeVar("T")

_ATTEMPTS = 10


class NoOutput(SparsefxValueError):
    """A folder holds no result."""


@dataclasses.dataclass(frozen=True)
class Output:
    """One result in an output folder."""

    name: str
    """The folder, as the user gave it."""
    root: str
    """Where the result's files are."""
    manifest: Manifest = dataclasses.field(compare=False)
    identity: bytes
    """The manifest's bytes."""

    @classmethod
    def open(cls, out: Stored) -> Self:
        if (output := cls.find(out)).manifest.exported:
            raise NoOutput(
                f"{output.name} is an exported model.\n  Name the folder that `sparsefx run` wrote."
            )
        if output.manifest.predicted:
            raise NoOutput(
                f"{output.name} holds predictions.\n  Read it as Parquet, as with pd.read_parquet."
            )
        return output

    @classmethod
    def find(cls, out: Stored) -> Self:
        """Opens whatever has a manifest there. Unlike `open`, it takes an exported model or predictions."""
        folder = files.absolute(name := locate(out).path)
        # A publication that ends between the first two looks has put the manifest back.
        looks = [(root, manifest_path) for root in (folder, files.join(folder, STAGED), folder)]
        for root, manifest_of in [*looks, (folder, manifest_beside)]:
            if root == folder or files.exists(files.join(folder, REPLACED)):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    data = files.read_bytes(path := manifest_of(root))
                    shown = files.join(name, MANIFEST) if path.endswith(f"/{MANIFEST}") else path
                    return cls(name, root, parse_manifest(data, shown), data)
        cause = f"has no {MANIFEST}" if files.exists(folder) else "does not exist"
        raise NoOutput(
            f"{name} {cause}.\n  Name the folder that `sparsefx run` wrote, or an artifact of our components."
        )

    def require(self, what: str, *holders: str) -> None:
        """Refuses an artifact that is not among the `holders` of `what`. The error suggests the first two."""
        if (artifact := self.manifest.artifact) and artifact.name not in holders:
            others = " or ".join(f"`{holder}`" for holder in holders[:2]) or "an output folder"
            raise SparsefxValueError(
                f"{self.name} is the artifact `{artifact.name}`, which has no {what}.\n  Pass {others}."
            )

    def place_of(self, name: str) -> str:
        """The path, from the root, of the file that the manifest lists under a name."""
        folder, _, rest = name.partition("/")
        places = self.manifest.artifact.folders if self.manifest.artifact else {}
        return places[folder] + rest if folder in places else name

    @functools.cached_property
    def _kept(self) -> set[str]:
        return set(files.list_dir(files.join(self.root, KEPT))) if files.is_url(self.root) else set()

    def path_of(self, name: str) -> str:
        """A listed file's path. On a store it is that of the copy which no later run replaces, if any."""
        is_kept = name in self.manifest.checksums and kept_name(self.manifest, name) in self._kept
        place = f"{KEPT}/{kept_name(self.manifest, name)}" if is_kept else self.place_of(name)
        return files.join(self.root, place)

    def checked_path(self, name: str, *, content: bool = True) -> str:
        """The path of a file, checked against the manifest. Without `content`, only its size is checked."""
        path, entry = self.path_of(name), self.manifest.checksums.get(name)
        if damage := find_damage(path, entry, content=content) if entry else "is not in the manifest":
            self.refuse(name, damage)
        return path

    @contextlib.contextmanager
    def opened(self, name: str, lasting: str | None = None) -> Iterator[IO[bytes]]:
        """Opens a file and then checks its content, so that no other file can take its place in between."""
        path = lasting or self.checked_path(name, content=False)
        with io.BytesIO(files.read_bytes(path)) if files.is_url(path) else open(path, "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.manifest.checksums[name].sha256:
                self.refuse(name, "has changed since it was written")
            file.seek(0)
            yield file

    @contextlib.contextmanager
    def on_disk(self, start: str) -> Iterator[str]:
        """A local folder that holds the checked files whose names begin with `start`, under those names."""
        names = [name for name in self.manifest.checksums if name.startswith(start)]
        if not files.is_url(self.root) and not self.manifest.artifact:
            for name in names:
                self.checked_path(name)
            yield self.root
            return
        with tempfile.TemporaryDirectory() as folder:
            for name in names:
                files.write_bytes(files.join(folder, name), self.read(name))
            yield folder

    def read(self, name: str) -> bytes:
        with self.opened(name) as file:
            return file.read()

    def lasting_path(self, name: str) -> str | None:
        """A path under which a shard outlasts the next runs, if the folder has one."""
        kept = files.join(files.absolute(self.name), KEPT, kept_name(self.manifest, name))
        return kept if kept == self.path_of(name) or files.is_same(kept, self.path_of(name)) else None

    def is_current(self) -> bool:
        return self.open(self.name) == self

    def refuse(self, name: str, damage: str) -> NoReturn:
        path = files.join(self.name, self.place_of(name))
        raise SparsefxValueError(f"{path} {damage}.\n  Copy the folder again, or run the pipeline again.")


def from_output(out: Stored, load: Callable[[Output], T], kind: type[Output] = Output) -> T:
    """What `load` makes of the folder's result. If a run publishes meanwhile, it starts again."""
    for _ in range(_ATTEMPTS):
        output = kind.open(out)
        try:
            loaded = load(output)
        except (SparsefxValueError, FileNotFoundError):
            if output.is_current():
                raise
        else:
            if output.is_current():
                return loaded
    raise SparsefxValueError(f"{output.name} is replaced faster than it can be opened.\n  Open a copy of it.")


def read_manifest(out: Stored) -> Manifest:
    return Output.open(out).manifest
