"""One file a kind of feature, and the list of kinds. `base.py` says what a kind provides."""

from typing import Any

from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from .base import Feature
from .category import Category
from .dense import Dense
from .embedding import Embedding
from .image import Image
from .sparse import Sparse
from .text import Text

KINDS: dict[str, type[Feature]] = {
    kind.model_fields["kind"].default: kind for kind in (Text, Sparse, Dense, Category, Embedding, Image)
}
"""`init` asks them in this order."""


def parse_feature(name: str, given: Any, base: str = "") -> Feature:
    """A feature from its entry in a config. `column` defaults to the name."""
    if not isinstance(given, dict) or "kind" not in given:
        raise SparsefxValueError(f"{name}: has no `kind`. Write it as in `{name}: {{kind: text}}`.")
    kind = given["kind"]
    if not isinstance(kind, str) or kind not in KINDS:
        raise SparsefxValueError(f"{name}: unknown kind {quote(kind)}. {suggest(kind, KINDS)}")
    return KINDS[kind].parse({"column": name, **given}, name, base)
