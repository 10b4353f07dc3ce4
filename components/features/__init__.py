"""One file a kind of feature, and the list of kinds. `base.py` says what a kind provides."""

from typing import Any

from sparsefx.schemas.errors import SparsefxValueError, quote, suggest

from .base import Feature
from .bucket import Bucket
from .category import Category
from .cross import Cross
from .datetime import Datetime
from .dense import Dense
from .embedding import Embedding
from .image import Image
from .raw import Raw
from .sequence import Sequence
from .sparse import Sparse
from .target import Target
from .text import Text

KINDS: dict[str, type[Feature]] = {
    kind.model_fields["kind"].default: kind
    for kind in (
        Datetime,
        Text,
        Sparse,
        Dense,
        Category,
        Bucket,
        Cross,
        Sequence,
        Target,
        Embedding,
        Image,
        Raw,
    )
}
"""The kinds by name. `init` offers a column to them in this order."""


def parse_feature(name: str, given: Any, base: str = "") -> Feature:
    """A feature from its entry in a config. `column` defaults to the name."""
    if not isinstance(given, dict) or "kind" not in given:
        raise SparsefxValueError(f"{name}: has no `kind`. Write it as in `{name}: {{kind: text}}`.")
    kind = given["kind"]
    if not isinstance(kind, str) or kind not in KINDS:
        raise SparsefxValueError(f"{name}: unknown kind {quote(kind)}. {suggest(kind, KINDS)}")
    for key in given:
        owners = [f"`{other}`" for other, options in KINDS.items() if key in options.option_names()]
        if owners and key not in KINDS[kind].option_names():
            listed = " and ".join(filter(None, [", ".join(owners[:-1]), owners[-1]]))
            raise SparsefxValueError(
                f"{name}: a `{kind}` has no option {quote(key)}. It is one of {listed}. "
                "Leave it out, or change the kind."
            )
    return KINDS[kind].parse({"column": name, **given}, name, base)
