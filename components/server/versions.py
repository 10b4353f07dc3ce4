"""Which model is being served, and how a newer one takes its place."""

import contextlib
import re
import weakref
from typing import Any

from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2

from sparsefx.components.export.description import EXTRA
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.export.folder import model_copy
from sparsefx.components.io import files
from sparsefx.components.records.manifest import PRIVATE
from sparsefx.components.sources.options import RequestReadOptions
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, warn

from .bodies import BodyReader


class Version:
    """One loaded model. It has its own copy of the files for as long as any request holds on to it."""

    def __init__(self, path: str, number: int) -> None:
        self.path, self.number = path, number
        with contextlib.ExitStack() as copy:
            self.model = ExportedModel(folder := copy.enter_context(model_copy(path)), path)
            self.model.warm_up()
            self.signature = _signature(folder)
            weakref.finalize(self, copy.pop_all().close)
        self.bodies = BodyReader(self.model)
        self.read = RequestReadOptions.parse(self.model.description.read | {"bad_rows": "error"})


def _signature(folder: str) -> dict[str, Any]:
    saved = saved_model_pb2.SavedModel.FromString(files.read_bytes(files.join(folder, "saved_model.pb")))
    return json_format.MessageToDict(
        saved.meta_graphs[0].signature_def["serving_default"],
        always_print_fields_with_no_presence=True,
        preserving_proto_field_name=True,
    )


class Versions:
    """An exported model, which is version 1; or numbered folders of them, of which the highest serves."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._current: Version | None = None
        self._tried: dict[str, object] = {}
        """By path, the `_stamps` of the current model and of those that could not be loaded."""
        self.refresh()

    @property
    def current(self) -> Version:
        assert self._current
        return self._current

    def refresh(self) -> bool:
        """Loads a newer model, and says whether there was one. It raises only while none is served."""
        serving, candidates = self._current, self._candidates()
        for number, path in candidates:
            try:
                if self._tried.get(path) != (stamps := _stamps(path)):
                    self._tried[path] = stamps
                    self._current = Version(path, number)
                    if serving and serving.path != path:
                        self._tried.pop(serving.path, None)
                    return True
            except Exception as error:
                if not serving and path == candidates[-1][1]:
                    raise
                cause: object = error
                if not isinstance(error, SparsefxValueError):  # An outage or a full disk may pass.
                    self._tried.pop(path, None)
                    cause = f"{path} cannot be read: {error}"
                warn(str(cause).split("\n")[0] + " It is not served.")
            if serving and serving.path == path:
                break
        return False

    def _candidates(self) -> list[tuple[int, str]]:
        """The number and the path of each version, with the highest first."""
        names: list[str] = []
        with contextlib.suppress(OSError, SparsefxError):
            names = files.list_dir(self.root)
        numbered = [
            (int(name), files.join(self.root, name)) for name in names if re.fullmatch("[0-9]+", name)
        ]
        return sorted(numbered, reverse=True) if numbered and EXTRA not in names else [(1, self.root)]


def _stamps(path: str) -> object:
    """The stamps of all of a model's files, so that one which was still being copied is tried again."""
    try:
        return files.stamps([files.join(path, n) for n in files.walk(path) if not n.startswith(PRIVATE)])
    except (FileNotFoundError, NotADirectoryError):
        return {}
