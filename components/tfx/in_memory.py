"""Data and vectorizers in memory, on their way into a pipeline's root.

A component is made before its pipeline, so they are first written to the process's temporary folder. They
move on when a runner names the root, where a cluster reaches them and their paths are the same in every run.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.io.checksums import version_of
from sparsefx.components.io.scratch import process_folder
from sparsefx.components.records.folder import INPUTS
from sparsefx.components.runtime import private_apis


class HoldsSettings(private_apis.ToldOfPipelineRoot):
    """A component whose parameter `settings` is JSON that may name files in the temporary folder."""

    exec_properties: dict[str, Any]

    def set_settings(self, settings: Mapping[str, Any]) -> None:
        self.exec_properties["settings"] = self._unmoved_settings = json.dumps(settings)

    def use_root(self, root: str) -> None:
        def moved(quoted: re.Match[str]) -> str:
            source, target = json.loads(quoted[0]), files.join(files.absolute(root), INPUTS, quoted[1])
            if not files.exists(target) or version_of(target) != version_of(source):
                files.remove(target)
                files.link(source, target)
            return json.dumps(target)

        start = json.dumps(files.join(process_folder(), ""))[:-1]
        self.exec_properties["settings"] = re.sub(
            re.escape(start) + r'(\w+\.\w+)"', moved, self._unmoved_settings
        )
