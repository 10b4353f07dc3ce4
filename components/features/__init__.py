"""One file a kind of feature: its options, its encoding, its transform and its serving side."""

from typing import Annotated, Any

import pydantic

from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from .base import Feature, Fitted
from .category import Category
from .dense import Dense
from .embedding import Embedding
from .image import Image
from .label import as_label
from .sparse import Sparse
from .text import Text

__all__ = ["KINDS", "AnyFeature", "Feature", "Fitted", "as_label", "parse_feature"]

Kind = Text | Sparse | Dense | Category | Embedding | Image
KINDS: dict[str, type[Feature]] = {kind.model_fields["kind"].default: kind for kind in Kind.__args__}

AnyFeature = Annotated[Feature, pydantic.GetPydanticSchema(lambda _, handler: handler(Kind))]


def parse_feature(name: str, given: Any, base: str = "") -> Feature:
    """A feature from its entry in a config. `column` defaults to the name."""
    if not isinstance(given, dict) or "kind" not in given:
        raise SparsefxValueError(f"{name}: has no `kind`. Write it as in `{name}: {{kind: text}}`.")
    kind = given["kind"]
    if not isinstance(kind, str) or kind not in KINDS:
        raise SparsefxValueError(f"{name}: unknown kind {quote(kind)}. {suggest(kind, KINDS)}")
    return KINDS[kind].parse({"column": name, **given}, name, base)
