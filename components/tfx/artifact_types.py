"""The types of our artifacts that TFX has no standard one for."""

from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.steps.step import Artifact

from .installation import require_tfx

require_tfx()
with keeping_keras():
    from tfx import types
    from tfx.types import standard_artifacts


class Vocabulary(types.Artifact):
    """The TFX artifact type of vocabularies: a folder with `<name>.txt` for each feature or label with terms.

    Examples:
        >>> from tfx.types import Channel
        >>> earlier = Channel(type=Vocabulary)  # For a Resolver, whose output goes to `extends`.
    """

    TYPE_NAME = "sparsefx.Vocabulary"


class Means(types.Artifact):
    TYPE_NAME = "sparsefx.Means"


class Manifest(types.Artifact):
    """A copy of the manifest that was published."""

    TYPE_NAME = "sparsefx.Manifest"


def artifact_type(artifact: Artifact) -> type[types.Artifact]:
    ours = {"Vocabulary": Vocabulary, "Means": Means}
    return ours.get(artifact.tfx_type) or getattr(standard_artifacts, artifact.tfx_type)
